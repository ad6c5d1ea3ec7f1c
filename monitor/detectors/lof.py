"""Local outlier factor (Breunig et al., 2000) over a sliding window.

A window is two arrays: `columns[dimension, slot]` of any numeric type, and `k_distances[slot]`,
a cache in which a negative entry means "not known". Ties enlarge a neighbourhood, as in the paper.

Repeated values would give infinite densities, so distances have a floor: a point with `k` others
within the floor is as dense as a point can be, and its factor is 1. Such points cost part of one scan.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel

UNKNOWN = -1.0
NOT_A_MEMBER = -1
_STRETCH = 8


@kernel
def mean_reach(distances: NDArray, k_distances: NDArray, floor: float) -> float:
    """The inverse of a point's density, from its distance to each neighbour and their k-distances."""
    total, dense = 0.0, True
    for i in range(len(distances)):
        total += max(distances[i], k_distances[i], floor)
        dense &= distances[i] <= floor
    return floor if dense else total / len(distances)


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
    if count <= k or _is_dense(columns, count, point, k, floor, member):
        return 1.0
    squares = np.empty(count, k_distances.dtype)
    _measure(columns, point, member, squares)
    neighbours, distances = _neighbourhood(squares, k)
    reach = _reach(columns, k_distances, neighbours, distances, k, floor, squares)
    reaches = np.empty(len(neighbours))
    for i, slot in enumerate(neighbours):
        reaches[i] = floor
        if k_distances[slot] > floor:
            _measure(columns, columns[:, slot], slot, squares)
            theirs, their_distances = _neighbourhood(squares, k)
            reaches[i] = _reach(columns, k_distances, theirs, their_distances, k, floor, squares)
    return (reach / reaches).mean()


@kernel
def _is_dense(columns: NDArray, count: int, point: NDArray, k: int, floor: float, member: int) -> bool:
    """Whether `k` others lie within the floor. An ordinary point finds them among the first few."""
    near = 0
    for first in range(0, count, _STRETCH):
        for slot in range(first, min(first + _STRETCH, count)):
            square = 0.0
            for dimension in range(len(point)):
                gap = float(columns[dimension, slot]) - point[dimension]
                square += gap * gap
            near += square <= floor * floor and slot != member
        if near >= k:
            return True
    return False


@kernel
def _reach(
    columns: NDArray,
    k_distances: NDArray,
    neighbours: NDArray,
    distances: NDArray,
    k: int,
    floor: float,
    squares: NDArray,
) -> float:
    """A neighbourhood's mean reach. Fills the cache for the neighbours on the way."""
    known = np.empty(len(distances), distances.dtype)
    for i, slot in enumerate(neighbours):
        if k_distances[slot] < 0:
            _measure(columns, columns[:, slot], slot, squares)
            k_distances[slot] = np.sqrt(_kth_smallest(squares, k))
        known[i] = k_distances[slot]
    return mean_reach(distances, known, floor)


@kernel
def _neighbourhood(squares: NDArray, k: int) -> tuple[NDArray, NDArray]:
    limit = _kth_smallest(squares, k)
    size = _count_within(squares, limit)
    slots, distances = np.empty(size, np.int64), np.empty(size, squares.dtype)
    found = 0
    for slot in range(len(squares)):
        if squares[slot] <= limit:
            slots[found], distances[found] = slot, np.sqrt(squares[slot])
            found += 1
    return slots, distances


@kernel
def _kth_smallest(squares: NDArray, k: int) -> float:
    best = np.empty(k, squares.dtype)
    for place in range(k):
        best[place] = np.inf
    limit = best[k - 1]
    for square in squares:
        if square < limit:
            place = k - 1
            while place > 0 and best[place - 1] > square:
                best[place] = best[place - 1]
                place -= 1
            best[place] = square
            limit = best[k - 1]
    return limit


@kernel
def _count_within(squares: NDArray, limit: float) -> int:
    count = 0
    for slot in range(len(squares)):
        count += squares[slot] <= limit
    return count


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
