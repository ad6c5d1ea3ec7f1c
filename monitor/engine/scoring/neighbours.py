"""LOF among a window's blocks, in one view of a few signals.

The distance between two points is their largest difference in any signal. Coordinates are bytes, so
distances are too, and one instruction handles dozens of blocks.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.core.records import Bytes, Record, Single

BLOCKS = 48
NEIGHBOURS = 0.3
"""LOF's k, as a share of the blocks. A few incidents among them therefore excuse no other."""
NEAREST = 3
"""The least k. So many blocks that reached as far make a point familiar."""
FLOOR = 4
"""No reach counts as less, or equal blocks would be infinitely dense."""
FURTHEST = 254
"""The highest coordinate. One more marks the distance to a block that does not count."""
_PARTS = 256


class View(Record):
    k_distances: Annotated[Bytes, BLOCKS]
    reaches: Annotated[NDArray[np.uint16], BLOCKS]  # the mean of each block's, in `_PARTS` to a step
    fitted: bool
    at_origin: Single  # the origin's factor, or 0 until it is asked for
    origin_distance: Single


@kernel
def outlier_factor(view: View, blocks: Bytes, point: Bytes, count: int, gaps: Bytes) -> tuple[float, int]:
    """A point's factor and its k-distance, among the first `count` of `blocks[signal, block]`.

    `gaps` is room to work in, with a row for each block and one more.
    """
    k = max(int(NEIGHBOURS * count), NEAREST)
    _measure(blocks, point, count, gaps[BLOCKS], True)
    limit = _kth(gaps[BLOCKS], k)
    if limit <= FLOOR:  # it is as dense as a point can be
        return 1.0, limit
    if not view.fitted:
        _fit(view, blocks, count, k, gaps)
    reach, density = _neighbourhood(view, gaps[BLOCKS], limit)
    return reach * density, limit


@kernel
def beyond_nearest(blocks: Bytes, point: Bytes, count: int, gaps: Bytes) -> int:
    """How far a point exceeds the `NEAREST` blocks that it exceeds least."""
    _measure(blocks, point, count, gaps[BLOCKS], False)
    return _kth(gaps[BLOCKS], NEAREST)


@kernel
def _fit(view: View, blocks: Bytes, count: int, k: int, gaps: Bytes) -> None:
    view.fitted = True
    for block in range(count):
        _measure(blocks, blocks[:, block], count, gaps[block], True)
        gaps[block, block] = FURTHEST + 1
        view.k_distances[block] = max(_kth(gaps[block], k), FLOOR)
    for block in range(count):
        limit = view.k_distances[block]
        reach = _neighbourhood(view, gaps[block], limit)[0] if limit > FLOOR else FLOOR
        view.reaches[block] = _PARTS * reach + 0.5


@kernel
def _measure(blocks: Bytes, point: Bytes, count: int, gaps: Bytes, both_ways: bool) -> None:
    for block in range(len(gaps)):
        gaps[block] = 0 if block < count else FURTHEST + 1
    for signal in range(len(point)):
        own = point[signal]
        for block in range(len(gaps)):
            other = blocks[signal, block]
            gap = np.uint8((max(own, other) if both_ways else own) - min(own, other))
            gaps[block] = max(gaps[block], gap)


@kernel
def _kth(gaps: Bytes, k: int) -> int:
    """The k-th smallest, found a bit at a time."""
    found = 0
    for bit in range(7, -1, -1):
        trial, below = np.uint8(found | 1 << bit), np.uint8(0)
        for block in range(len(gaps)):
            below = np.uint8(below + (gaps[block] < trial))
        found = int(trial) if below < k else found
    return found


@vector_kernel
def _neighbourhood(view: View, gaps: Bytes, limit: int) -> tuple[float, float]:
    """The mean reach to the neighbours, and their mean density. Ties count in."""
    reach = density = count = np.float32(0)
    for block in range(len(gaps)):
        inside = np.float32(gaps[block] <= np.uint8(limit))
        reach += inside * np.float32(max(gaps[block], view.k_distances[block]))
        density += inside * np.float32(_PARTS) / np.float32(max(view.reaches[block], np.uint16(1)))
        count += inside
    return float(reach / count), float(density / count)
