"""Methods that assume no distribution: local outlier factor, distance-based outliers, isolation forest."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import MonitorError
from monitor.detectors.forest import MAX_SAMPLE, forest_scores, grow_forest, new_forest
from monitor.tables.method import Columns, Options, Verdict, upper_fence
from monitor.tables.neighbors import Neighborhoods, distinct, neighborhoods

_NEIGHBORS = 20
_MOST_PAIRS = 100_000_000
"""The limit on distinct rows times neighbours."""
_LOF_THRESHOLD = 1.5
_FOREST_THRESHOLD = 0.6


def lof(columns: Columns, options: Options) -> Verdict:
    points, place, weight, k = _prepared(columns, options)
    found = list(neighborhoods(points, weight, k))
    k_distance = _k_distances(found, len(points))
    # More than k equal rows are infinitely dense. They get the table's mean k-distance instead, in
    # which a heap counts for no more rows than it takes to make one.
    k_distance[k_distance == 0] = np.average(k_distance, weights=np.minimum(weight, k + 1)) or 1.0
    reach, factor = np.empty(len(points)), np.empty(len(points))
    for part in found:
        reach[part.own] = np.average(np.maximum(part.distance, k_distance[part.other]), 1, part.copies)
    for part in found:
        factor[part.own] = np.average(reach[part.own, None] / reach[part.other], 1, part.copies)
    score = factor[place]
    return Verdict(score, score > _LOF_THRESHOLD)


def distance(columns: Columns, options: Options) -> Verdict:
    """Fewer than k rows lie within dmin of a row exactly when its k-distance is more than dmin."""
    points, place, weight, k = _prepared(columns, options)
    score = _k_distances(neighborhoods(points, weight, k), len(points))[place]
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


def _k_distances(found: Iterable[Neighborhoods], count: int) -> NDArray[np.float64]:
    k_distance = np.empty(count)
    for part in found:
        k_distance[part.own] = part.k_distance
    return k_distance
