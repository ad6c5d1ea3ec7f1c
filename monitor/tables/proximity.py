"""Methods that assume no distribution: local outlier factor, distance-based outliers, isolation forest."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from monitor.core.errors import MonitorError
from monitor.detectors.forest import MAX_SAMPLE, forest_scores, grow_forest, new_forest
from monitor.tables.columns import Columns, Options, Verdict, upper_fence

_NEIGHBORS = 20
_MOST_PAIRS = 100_000_000
"""The limit on distinct rows times neighbours."""
_LOF_THRESHOLD = 1.5
_FOREST_THRESHOLD = 0.6
_LEAF = 64
_TIE = 1 + 5e-12
"""Distances within this ratio are equal but for rounding, as 0.3 - 0.2 and 0.2 - 0.1 are."""
_PAIRS_AT_ONCE = 1 << 20


class Neighborhoods(NamedTuple):
    """For each of some points, a row of those nearest to it."""

    own: NDArray[np.intp]
    k_distance: NDArray[np.float64]
    other: NDArray[np.int32]
    distance: NDArray[np.float64]
    copies: NDArray[np.int32]
    """The rows that each counts for: none past the k-distance, and one less if it is the point itself."""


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


def distinct(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
    """The distinct rows, each row's place among them, and their weights: a heap of rows costs one point."""
    rows = np.ascontiguousarray(rows + 0.0)  # so that -0.0 has the bytes of 0.0
    as_bytes = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    _, first, place, weight = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    return rows[first], place, weight


def neighborhoods(points: NDArray[np.float64], weight: NDArray[np.intp], k: int) -> Iterator[Neighborhoods]:
    """All that lies within each point's k-distance: with ties, more than `k` rows."""
    order = KDTree(points, _LEAF).indices  # neighbours then lie together in memory, which is much faster
    tree, pending, asked = KDTree(points[order], _LEAF), order, k + 2
    while len(pending):
        asked, tied = min(asked, len(points)), []
        for own in np.array_split(pending, 1 + len(pending) * asked // _PAIRS_AT_ONCE):
            distance, found = tree.query(points[own], range(1, asked + 1), workers=-1)
            other = order[found].astype(np.int32)
            copies = (weight[other] - (other == own[:, None])).astype(np.int32)
            k_distance = distance[np.arange(len(own)), (copies.cumsum(axis=1) >= k).argmax(axis=1)]
            within = distance <= _TIE * k_distance[:, None]
            whole = ~within[:, -1] | (asked == len(points))
            copies[~within] = 0
            yield Neighborhoods(*(each[whole] for each in (own, k_distance, other, distance, copies)))
            tied.append(own[~whole])
        pending, asked = np.concatenate(tied), 2 * asked
