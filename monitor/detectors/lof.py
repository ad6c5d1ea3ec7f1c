"""Local outlier factor (Breunig et al., 2000) over a sliding window.

A window is two arrays: `columns[dimension, slot]` of any numeric type, and `k_distances[slot]`,
a cache in which a negative entry means "not known". Ties enlarge a neighbourhood, as in the paper.

Repeated values would give infinite densities, so distances have a floor: a point with `k` others
within the floor is as dense as a point can be, and its factor is 1. Such points cost one scan.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel

UNKNOWN = -1.0
NOT_A_MEMBER = -1


@kernel
def window_put(columns: NDArray, k_distances: NDArray, count: int, slot: int, point: NDArray) -> None:
    """Store a point in a window of `count` points: in the next free slot, or over an old point."""
    squares = np.empty(count, k_distances.dtype)
    if slot < count:
        _forget_near(columns, k_distances, slot, squares)
    for dimension in range(len(point)):
        columns[dimension, slot] = point[dimension]
    _forget_near(columns, k_distances, slot, squares)
    k_distances[slot] = UNKNOWN


@kernel
def window_lof(
    columns: NDArray, k_distances: NDArray, count: int, point: NDArray, k: int, floor: float, member: int
) -> float:
    """The factor of a point that is new (`NOT_A_MEMBER`) or is stored in the slot `member`.

    `floor` must be positive. The factor is 1 until the window holds more than `k` points.
    """
    if count <= k:
        return 1.0
    k_distances = k_distances[:count]
    reach, neighbours = _mean_reach(columns, k_distances, point, k, floor, member)
    if not len(neighbours):
        return 1.0
    total = 0.0
    for slot in neighbours:
        theirs = floor
        if k_distances[slot] > floor:
            theirs = _mean_reach(columns, k_distances, columns[:, slot], k, floor, slot)[0]
        total += reach / theirs
    return total / len(neighbours)


@kernel
def _mean_reach(
    columns: NDArray, k_distances: NDArray, point: NDArray, k: int, floor: float, member: int
) -> tuple[float, NDArray]:
    """The inverse of a point's density, and its neighbours unless it is dense. Fills the cache for them."""
    squares, theirs = np.empty_like(k_distances), np.empty_like(k_distances)
    _measure(columns, point, member, squares)
    limit, neighbours, size, total = _kth_smallest(squares, k), np.empty(len(squares), np.int64), 0, 0.0
    if np.sqrt(limit) <= floor:
        return floor, neighbours[:0]
    for slot in range(len(squares)):
        if squares[slot] <= limit:
            if k_distances[slot] < 0:
                _measure(columns, columns[:, slot], slot, theirs)
                k_distances[slot] = np.sqrt(_kth_smallest(theirs, k))
            total += max(np.sqrt(squares[slot]), k_distances[slot], floor)
            neighbours[size], size = slot, size + 1
    return total / size, neighbours[:size]


@kernel
def _kth_smallest(squares: NDArray, k: int) -> float:
    best = np.full(k, np.inf, squares.dtype)
    for square in squares:
        if square < best[k - 1]:
            place = k - 1
            while place > 0 and best[place - 1] > square:
                best[place] = best[place - 1]
                place -= 1
            best[place] = square
    return best[k - 1]


@kernel
def _forget_near(columns: NDArray, k_distances: NDArray, slot: int, squares: NDArray) -> None:
    """Forget the k-distances that the coming or going of the point in `slot` can change."""
    _measure(columns, columns[:, slot], NOT_A_MEMBER, squares)
    for other in range(len(squares)):
        known = k_distances[other]
        k_distances[other] = UNKNOWN if np.sqrt(squares[other]) <= known else known


@vector_kernel
def _measure(columns: NDArray, point: NDArray, member: int, squares: NDArray) -> None:
    """Squared distances to the first `len(squares)` points, in the precision of `squares`."""
    real = squares.dtype.type
    for slot in range(len(squares)):
        squares[slot] = 0
    for dimension in range(len(point)):
        column, coordinate = columns[dimension], real(point[dimension])
        for slot in range(len(squares)):
            gap = real(column[slot]) - coordinate
            squares[slot] += gap * gap
    if member >= 0:
        squares[member] = np.inf
