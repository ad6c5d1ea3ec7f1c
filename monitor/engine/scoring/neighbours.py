"""LOF among the window's blocks, in a view of three signals.

Only excess counts as distance: a point is no distance from a block that peaked at least as high in all
three. The loops run over whole rows of small integers, so that they vectorise.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel
from monitor.core.records import Bytes, Record, Single, Singles

BLOCKS = 48
VIEW = 3
NEIGHBOURS = 3
"""So many like blocks make a point familiar. The same incident therefore pages three times."""
NEAR = 4
"""No reach counts as less than this, or equal blocks would be infinitely dense."""
_FAR, _ZERO = 2**24, np.float32(0)

Squares = Annotated[NDArray[np.int32], BLOCKS]


class View(Record):
    k_distances: Annotated[Singles, BLOCKS]
    densities: Annotated[Singles, BLOCKS]
    at_origin: Single


@kernel
def fit_view(view: View, columns: Bytes, first: int, squares: NDArray) -> None:
    """The view's signals are the `columns` from the `first`. `squares` has one place for each block."""
    origin = -1  # blocks at the origin are all alike
    for densities in (False, True):
        for block in range(len(squares)):
            x, y, z = columns[first, block], columns[first + 1, block], columns[first + 2, block]
            origin = origin if x | y | z or origin >= 0 else block
            if not x | y | z and block != origin:
                view.k_distances[block], view.densities[block] = NEAR, view.densities[origin]
                continue
            _measure(columns, first, x, y, z, squares)
            squares[block] = _FAR
            if densities:
                view.densities[block] = 1 / _neighbourhood(view, squares, _kth(squares))[0]
            else:
                view.k_distances[block] = max(np.sqrt(_kth(squares)), NEAR)
    view.at_origin = outlier_factor(view, columns, first, 0, 0, 0, squares)[0]


@kernel
def outlier_factor(
    view: View, columns: Bytes, first: int, x: int, y: int, z: int, squares: NDArray
) -> tuple[float, float]:
    """A new point's factor, and its k-distance."""
    _measure(columns, first, x, y, z, squares)
    limit = _kth(squares)
    reach, density = _neighbourhood(view, squares, limit)
    return reach * density, np.sqrt(limit)


@kernel
def _measure(columns: Bytes, first: int, x: int, y: int, z: int, squares: NDArray) -> None:
    for block in range(len(squares)):
        dx = max(np.float32(x) - np.float32(columns[first, block]), _ZERO)
        dy = max(np.float32(y) - np.float32(columns[first + 1, block]), _ZERO)
        dz = max(np.float32(z) - np.float32(columns[first + 2, block]), _ZERO)
        squares[block] = np.int32(dx * dx + dy * dy + dz * dz)


@kernel
def _kth(squares: NDArray) -> int:
    limit = np.int32(0)
    while True:
        above, within = np.int32(_FAR), np.int32(0)
        for block in range(len(squares)):
            above = min(above, squares[block] if squares[block] > limit else np.int32(_FAR))
            within = np.int32(within + (squares[block] <= limit))
        if within >= NEIGHBOURS or limit == _FAR:
            return int(limit)
        limit = above


@vector_kernel
def _neighbourhood(view: View, squares: NDArray, limit: int) -> tuple[float, float]:
    """The mean reach to the neighbours, and their mean density. Ties count in."""
    reach = density = count = _ZERO
    for block in range(len(squares)):
        inside = np.float32(squares[block] <= np.int32(limit))
        reach += inside * max(np.sqrt(np.float32(squares[block])), view.k_distances[block])
        density += inside * view.densities[block]
        count += inside
    return float(reach / count), float(density / count)
