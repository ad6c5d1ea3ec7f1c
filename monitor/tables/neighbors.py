"""Exact nearest neighbours among distinct, weighted points.

A point's weight is the number of rows that it stands for, so a heap of equal rows costs one point.
Candidates come from a k-d tree or, where the tree cannot rule much out, from a matrix product that bounds
every distance from below. Either way the distances that count are computed from differences.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel

_LEAF = 64
_TIE = 1 + 1e-11
"""Squared distances within this ratio are equal but for rounding, as 0.3 - 0.2 and 0.2 - 0.1 are."""
_FAR = np.finfo(np.float64).max / 2
_QUERIES_AT_ONCE = 128
_PROBES = 32
_PRODUCT_COST = 4.0, 0.1
"""For a pair of points, and for each of their columns; scanning one column of one point in a leaf costs 1."""
_RUN = 64


class Tree(NamedTuple):
    """A complete binary tree: node `i` has the children `2i` and `2i + 1`, and node 1 is the root."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    """The corners of each node's box."""
    leaves: NDArray[np.float64]
    """Leaf, column, slot. Unused slots lie at infinity."""
    point: NDArray[np.int32]
    """Leaf, slot: the point held there, or -1."""


class Neighborhoods(NamedTuple):
    """Point `p` has the neighbours `point[start[p]:stop[p]]`, itself among them if it has copies."""

    k_distance: NDArray[np.float64]
    start: NDArray[np.int64]
    stop: NDArray[np.int64]
    point: NDArray[np.int32]
    distance: NDArray[np.float64]


class _Candidates(NamedTuple):
    """One query's search so far."""

    nearest: NDArray[np.float64]
    """A heap of the k least squared distances, the largest first."""
    point: NDArray[np.int32]
    square: NDArray[np.float64]
    """Every point that was among the nearest when it was met, and its squared distance."""


def distinct(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
    """The distinct rows, the place of each row among them, and their weights."""
    rows = np.ascontiguousarray(rows + 0.0)  # so that -0.0 has the bytes of 0.0
    as_bytes = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    _, first, place, weight = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    return rows[first], place, weight


def k_distances(points: NDArray[np.float64], weight: NDArray[np.intp], k: int) -> NDArray[np.float64]:
    """How far each point is from its `k`-th nearest other row."""
    found = np.empty(len(points))
    for queries, k_distance, *_ in _search(points, weight, k):
        found[queries] = k_distance
    return found


def neighborhoods(points: NDArray[np.float64], weight: NDArray[np.intp], k: int) -> Neighborhoods:
    """All that lies within each point's k-distance: with ties, more than `k` rows."""
    queries, k_distance, size, point, distance = map(
        np.concatenate, zip(*_search(points, weight, k), strict=True)
    )
    place, stop = np.argsort(queries), np.cumsum(size)
    return Neighborhoods(k_distance[place], (stop - size)[place], stop[place], point, distance)


def _search(points: NDArray[np.float64], weight: NDArray[np.intp], k: int) -> Iterator[tuple[NDArray, ...]]:
    """Blocks of queries, each with what `_collect` finds. They go leaf by leaf, to reuse what is cached."""
    count, width = points.shape
    tree = _build(points)
    order = tree.point[tree.point >= 0]
    no_bounds = np.empty((0, 0), np.float32)
    probes = order[:: count // _PROBES + 1].copy()
    scanned = _collect(tree, points, weight, k, probes, no_bounds, 1.0)[-1] / len(probes) / count
    by_product = scanned * width > _PRODUCT_COST[0] + _PRODUCT_COST[1] * width
    bounds, unit = _lower_bounds(points) if by_product else (lambda queries: no_bounds, 1.0)
    for first in range(0, count, _QUERIES_AT_ONCE):
        queries = order[first : first + _QUERIES_AT_ONCE]
        yield queries, *_collect(tree, points, weight, k, queries, bounds(queries), unit)[:-1]


def _lower_bounds(points: NDArray[np.float64]) -> tuple[Callable[[NDArray], NDArray[np.float32]], float]:
    """A function from queries to no more than their squared distances to all points; and its unit.

    It is `|p|² + |q|² - 2pq` in single precision, with the lengths shortened by the most that rounding adds.
    """
    offsets = points - np.median(points, axis=0)
    scale = abs(offsets).max() / 2.0**40
    offsets /= scale
    squares = (offsets**2).sum(axis=1) * (1 - 2 * (points.shape[1] + 8) * float(np.finfo(np.float32).eps))
    squares -= 2.0**-100  # and by what underflow can lose
    ones = np.ones(len(points))
    left = np.column_stack([-2 * offsets, squares, ones]).astype(np.float32)
    right = np.column_stack([offsets, ones, squares]).astype(np.float32).T
    products = np.empty((_QUERIES_AT_ONCE, len(points)), np.float32)
    return lambda queries: np.matmul(left[queries], right, out=products[: len(queries)]), scale**2


def _build(points: NDArray[np.float64]) -> Tree:
    count, width = points.shape
    leaves = 1 << ((count - 1) // _LEAF).bit_length()
    tree = Tree(
        np.zeros((2 * leaves, width)),
        np.zeros((2 * leaves, width)),
        np.full((leaves, width, -(-count // leaves)), np.inf),
        np.full((leaves, -(-count // leaves)), -1, np.int32),
    )
    pending = [(1, np.arange(count), np.ascontiguousarray(points.T))]
    while pending:
        node, members, columns = pending.pop()
        tree.low[node], tree.high[node] = columns.min(axis=1), columns.max(axis=1)
        if node >= leaves:
            tree.leaves[node - leaves, :, : len(members)] = columns
            tree.point[node - leaves, : len(members)] = members
        else:
            half = len(members) // 2
            order = np.argpartition(columns[columns.var(axis=1).argmax()], half)
            for child, part in enumerate((order[:half], order[half:]), 2 * node):
                pending.append((child, members[part], columns.take(part, axis=1)))
    return tree


@kernel
def _collect(
    tree: Tree, points: NDArray, weight: NDArray, k: int, queries: NDArray, bounds: NDArray, unit: float
) -> tuple:
    """The queries' k-distances and neighbour counts; their neighbours and distances; the points scanned."""
    met = _Candidates(np.empty(k), np.empty(len(points), np.int32), np.empty(len(points)))
    k_distance, size = np.empty(len(queries)), np.zeros(len(queries), np.int64)
    point = np.empty(len(queries) * min(k, len(points)), np.int32)
    distance = np.empty(len(point))
    stored = scanned = 0
    for query, own in enumerate(queries):
        met.nearest[:] = _FAR
        if len(bounds):
            found = _sift(points, weight, own, bounds[query], unit, met)
        else:
            found, leaves = _descend(tree, weight, own, points[own], met)
            scanned += leaves * tree.point.shape[1]
        k_distance[query] = np.sqrt(met.nearest[0])
        for i in range(found):
            if met.square[i] <= met.nearest[0] * _TIE:
                if stored == len(point):
                    point, distance = _grown(point), _grown(distance)
                point[stored], distance[stored] = met.point[i], np.sqrt(met.square[i])
                size[query] += 1
                stored += 1
    return k_distance, size, point[:stored], distance[:stored], scanned


@kernel
def _descend(tree: Tree, weight: NDArray, own: int, query: NDArray, met: _Candidates) -> tuple[int, int]:
    """Search the tree, nearer branches first. Returns the numbers of candidates and of leaves scanned."""
    leaves, width, slots = tree.leaves.shape
    squares = np.empty(slots)
    nodes, gaps = np.empty(64, np.int64), np.empty(64)
    nodes[0], gaps[0], pending = 1, 0.0, 1
    found, scanned, bound = 0, 0, _FAR
    while pending:
        pending -= 1
        node = nodes[pending]
        if gaps[pending] > bound * _TIE:
            continue
        if node < leaves:
            left = _gap(tree.low, tree.high, 2 * node, query)
            right = _gap(tree.low, tree.high, 2 * node + 1, query)
            nodes[pending], gaps[pending] = 2 * node + (left <= right), max(left, right)
            nodes[pending + 1], gaps[pending + 1] = 2 * node + (left > right), min(left, right)
            pending += 2
            continue
        leaf = node - leaves
        scanned += 1
        squares[:] = 0.0
        for column in range(width):
            coordinate = query[column]
            for slot in range(slots):
                squares[slot] += (tree.leaves[leaf, column, slot] - coordinate) ** 2
        for slot in range(slots if _any_within(squares, bound) else 0):
            if squares[slot] <= bound:
                other = tree.point[leaf, slot]
                found = _offer(met, found, other, squares[slot], weight[other] - (other == own))
                bound = met.nearest[0] * _TIE
    return found, scanned


@kernel
def _sift(points: NDArray, weight: NDArray, own: int, bounds: NDArray, unit: float, met: _Candidates) -> int:
    """Measure the points whose lower bounds do not rule them out. Returns the number of candidates."""
    found, bound = 0, np.inf
    for first in range(0, len(bounds), _RUN):
        if _any_within(bounds[first : first + _RUN], bound):
            for other in range(first, min(first + _RUN, len(bounds))):
                if bounds[other] <= bound:
                    square = _gap(points, points, other, points[own])
                    found = _offer(met, found, other, square, weight[other] - (other == own))
                    bound = met.nearest[0] * _TIE / unit
    return found


@kernel
def _any_within(values: NDArray, bound: float) -> bool:
    within = False
    for i in range(len(values)):
        within |= values[i] <= bound
    return within


@kernel
def _offer(met: _Candidates, found: int, point: int, square: float, copies: int) -> int:
    met.point[found], met.square[found] = point, square
    for _ in range(copies):
        if square >= met.nearest[0]:
            break
        _replace_largest(met.nearest, square)
    return found + (copies > 0)


@vector_kernel
def _gap(low: NDArray, high: NDArray, node: int, query: NDArray) -> float:
    """The squared distance from a point to a node's box."""
    total = 0.0
    for column in range(len(query)):
        total += (query[column] - min(max(query[column], low[node, column]), high[node, column])) ** 2
    return total


@kernel
def _replace_largest(heap: NDArray, value: float) -> None:
    place, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= value:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = value


@kernel
def _grown(array: NDArray) -> NDArray:
    larger = np.empty(len(array) * 3 // 2 + 1, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger
