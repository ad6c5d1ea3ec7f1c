"""Methods that assume no distribution: local outlier factor, distance-based outliers, isolation forest."""

import math

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import MonitorError
from monitor.core.jit import kernel
from monitor.detectors.forest import MAX_SAMPLE, forest_scores, grow_forest, new_forest
from monitor.detectors.lof import mean_reach, outlier_factor
from monitor.tables.method import Columns, Options, Verdict, upper_fence
from monitor.tables.neighbors import Neighborhoods, distinct, k_distances, neighborhoods

_NEIGHBORS = 20
_MOST_PAIRS = 100_000_000
"""The limit on distinct rows times neighbours."""
_LOF_THRESHOLD = 1.5
_FOREST_THRESHOLD = 0.6


def lof(columns: Columns, options: Options) -> Verdict:
    points, place, weight, k = _prepared(columns, options)
    found = neighborhoods(points, weight, k)
    # More than k equal rows are infinitely dense. They get the table's mean k-distance instead, in
    # which a heap counts for no more rows than it takes to make one.
    floor = float(np.average(found.k_distance, weights=np.minimum(weight, k + 1))) or 1.0
    score = _factors(found, weight, floor)[place]
    return Verdict(score, score > _LOF_THRESHOLD)


def distance(columns: Columns, options: Options) -> Verdict:
    """Fewer than k rows lie within dmin of a row exactly when its k-distance is more than dmin."""
    points, place, weight, k = _prepared(columns, options)
    score = k_distances(points, weight, k)[place]
    return Verdict(score, score > upper_fence(score, float(np.quantile(score, 0.9)) / 10))


def iforest(columns: Columns, options: Options) -> Verdict:
    by_column = np.ascontiguousarray(columns.numbers.T)
    rows = len(columns.numbers)
    forest = new_forest(options.trees, min(rows, MAX_SAMPLE))
    grow_forest(*forest, by_column, rows, MAX_SAMPLE, options.seed)
    score = forest_scores(*forest, by_column)
    return Verdict(score, score > _FOREST_THRESHOLD)


def _prepared(columns: Columns, options: Options) -> tuple[NDArray, NDArray, NDArray, int]:
    """What `distinct` gives, and the number of neighbours."""
    numbers, others = columns.numbers, len(columns.numbers) - 1
    if options.standardize:
        numbers = numbers / numbers.std(axis=0)
    if options.share is not None:
        k = others - max(math.ceil(round(options.share * others, 6)), 1) + 1
    else:
        k = options.neighbors or max(min(_NEIGHBORS, len(numbers) // 4), 1)
    if k > others:
        raise MonitorError(f"{k:,} neighbors need {k + 1:,} complete rows, and there are {others + 1:,}")
    points, place, weight = distinct(numbers)
    if len(points) * k > _MOST_PAIRS:
        most = _MOST_PAIRS // len(points)
        raise MonitorError(f"{k:,} neighbors are too many for {len(points):,} rows; the most is {most:,}")
    return points, place, weight, k


@kernel
def _factors(found: Neighborhoods, weight: NDArray, floor: float) -> NDArray[np.float64]:
    count = len(weight)
    reaches, factors = np.empty(count), np.empty(count)
    theirs, copies = np.empty(count), np.empty(count, np.int64)
    for own in range(count):
        size = _gather(found, weight, own, found.k_distance, theirs, copies)
        for i in range(size):
            theirs[i] = theirs[i] or floor
        distances = found.distance[found.start[own] : found.stop[own]]
        reaches[own] = mean_reach(distances, theirs, 0.0 if found.k_distance[own] else floor, copies)
    for own in range(count):
        size = _gather(found, weight, own, reaches, theirs, copies)
        factors[own] = outlier_factor(reaches[own], theirs[:size], copies)
    return factors


@kernel
def _gather(
    found: Neighborhoods, weight: NDArray, own: int, values: NDArray, theirs: NDArray, copies: NDArray
) -> int:
    """List the values of a point's neighbours and the rows that each stands for. Returns how many."""
    size = found.stop[own] - found.start[own]
    for i in range(size):
        other = found.point[found.start[own] + i]
        theirs[i], copies[i] = values[other], weight[other] - (other == own)
    return size
