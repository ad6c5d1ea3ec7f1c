"""Exact nearest neighbours among distinct, weighted points, by a k-d tree whose leaves are scanned in bulk.

A point's weight is the number of rows that it stands for, so a heap of equal rows costs one point.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel, vector_kernel

_LEAF = 64
_TIE = 1 + 1e-11
"""Squared distances within this ratio are equal but for rounding, as 0.3 - 0.2 and 0.2 - 0.1 are."""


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


def distinct(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
    """The distinct rows, the place of each row among them, and their weights."""
    rows = np.ascontiguousarray(rows + 0.0)  # so that -0.0 has the bytes of 0.0
    as_bytes = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1])))[:, 0]
    _, first, place, weight = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    return rows[first], place, weight


def k_distances(points: NDArray[np.float64], weight: NDArray[np.intp], k: int) -> NDArray[np.float64]:
    """How far each point is from its `k`-th nearest other row."""
    return _search(_build(points), weight, k, False)[0]


def neighborhoods(points: NDArray[np.float64], weight: NDArray[np.intp], k: int) -> Neighborhoods:
    """All that lies within each point's k-distance: with ties, more than `k` rows."""
    return Neighborhoods(*_search(_build(points), weight, k, True))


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
def _search(tree: Tree, weight: NDArray, k: int, keep: bool) -> tuple:
    """The fields of `Neighborhoods`. Points are taken leaf by leaf, so that what they scan stays cached."""
    count = len(weight)
    k_distance, start, stop = np.empty(count), np.zeros(count, np.int64), np.zeros(count, np.int64)
    point = np.empty(count * min(k, count) if keep else 0, np.int32)
    distance = np.empty(len(point))
    nearest, met, met_square = np.empty(k), np.empty(count, np.int32), np.empty(count)
    stored = 0
    for leaf in range(tree.point.shape[0]):
        for slot in range(tree.point.shape[1]):
            own = tree.point[leaf, slot]
            if own < 0:
                continue
            found = _visit(tree, weight, own, tree.leaves[leaf, :, slot].copy(), nearest, met, met_square)
            k_distance[own] = np.sqrt(nearest[0])
            start[own] = stored
            for i in range(found if keep else 0):
                if met_square[i] <= nearest[0] * _TIE:
                    if stored == len(point):
                        point, distance = _grown(point), _grown(distance)
                    point[stored], distance[stored] = met[i], np.sqrt(met_square[i])
                    stored += 1
            stop[own] = stored
    return k_distance, start, stop, point, distance


@kernel
def _visit(
    tree: Tree, weight: NDArray, own: int, query: NDArray, nearest: NDArray, met: NDArray, met_square: NDArray
) -> int:
    """Fill the heap `nearest` with the least squared distances, and list every point that came close."""
    leaves, width, slots = tree.leaves.shape
    squares = np.empty(slots)
    nodes, gaps = np.empty(64, np.int64), np.empty(64)
    nearest[:] = bound = np.finfo(np.float64).max / 2
    nodes[0], gaps[0], pending, found = 1, 0.0, 1, 0
    while pending:
        pending -= 1
        node = nodes[pending]
        if gaps[pending] > bound * _TIE:
            continue
        if node < leaves:
            left, right = (
                _gap(tree.low, tree.high, 2 * node, query),
                _gap(tree.low, tree.high, 2 * node + 1, query),
            )
            nodes[pending], gaps[pending] = 2 * node + (left <= right), max(left, right)
            nodes[pending + 1], gaps[pending + 1] = 2 * node + (left > right), min(left, right)
            pending += 2
            continue
        leaf = node - leaves
        squares[:] = 0.0
        for column in range(width):
            coordinate = query[column]
            for slot in range(slots):
                squares[slot] += (tree.leaves[leaf, column, slot] - coordinate) ** 2
        close = 0
        for slot in range(slots):
            close += squares[slot] <= bound
        for slot in range(slots if close else 0):
            if squares[slot] <= bound:
                other = tree.point[leaf, slot]
                copies = weight[other] - (other == own)
                met[found], met_square[found] = other, squares[slot]
                found += copies > 0
                while copies and squares[slot] < nearest[0]:
                    _replace_largest(nearest, squares[slot])
                    copies -= 1
                bound = nearest[0] * _TIE
    return found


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
