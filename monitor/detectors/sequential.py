"""Sequential exception (Arning, Agrawal and Raghavan, 1996), with variance as the dissimilarity.

The exceptions are the smallest subset whose removal most reduces the variance. The two aims are weighed
as a likelihood: removing members gains `count * log(variance before / variance after)`, and each costs a
fixed price. So one member pays for itself at about `sqrt(price)` standard deviations, several that would
mask each other go together, and a set with no exceptions loses nothing.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel

_ROUNDS = 20


@kernel
def exception_set(points: NDArray, price: float, floor: float) -> tuple[NDArray, NDArray, float]:
    """Which rows are exceptions, then the centre and the standard deviation of the rest.

    The rows are finite, and their columns are in like units. Most rows are always kept. `floor` is a
    standard deviation below which reductions stop counting, and is included in the one returned.
    """
    count, width = points.shape
    centre = np.empty(width)
    for column in range(width):
        values = points[:, column].astype(np.float64)
        order = np.argsort(values)
        centre[column] = (values[order[(count - 1) // 2]] + values[order[count // 2]]) / 2
    exception = np.zeros(count, np.bool_)
    scatter, kept = 0.0, count
    for _ in range(_ROUNDS):
        order = np.argsort(squared_distances(points, centre))
        kept, scatter = _best_cut(points, order, price, floor, centre)
        settled = True
        for rank in range(count):
            settled &= exception[order[rank]] == (rank >= kept)
            exception[order[rank]] = rank >= kept
        if settled:
            break
    return exception, centre, np.sqrt(scatter / (max(kept - 1, 1) * width) + floor * floor)


@kernel
def squared_distances(points: NDArray, centre: NDArray) -> NDArray[np.float64]:
    found = np.zeros(len(points))
    for row in range(len(points)):
        for column in range(len(centre)):
            found[row] += (points[row, column] - centre[column]) ** 2
    return found


@kernel
def _best_cut(
    points: NDArray, order: NDArray, price: float, floor: float, centre: NDArray
) -> tuple[int, float]:
    """How many rows to keep, in the order given, and their scatter. Their mean goes into `centre`."""
    count, width = points.shape
    cells = count * width
    mean = np.zeros(width)
    scatter, best_cost, best_kept, best_scatter = 0.0, np.inf, count, 0.0
    for kept in range(1, count + 1):
        for column in range(width):
            value = points[order[kept - 1], column]
            step = value - mean[column]
            mean[column] += step / kept
            scatter += step * (value - mean[column])
        if 2 * kept > count:
            cost = cells * np.log(scatter / cells + floor * floor) + (count - kept) * price
            if cost <= best_cost:
                best_cost, best_kept, best_scatter = cost, kept, scatter
                for column in range(width):
                    centre[column] = mean[column]
    return best_kept, best_scatter
