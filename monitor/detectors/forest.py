"""Isolation forest (Liu, Ting and Zhou, 2008) in flat arrays.

Each tree is a binary heap: the root is node 1, and node n has the children 2n and 2n + 1.
A forest of height h is three arrays:

- `features[tree, 2**h]`, signed integers: the dimension that a node cuts, or `LEAF`;
- `splits[tree, 2**h, 3]`, in the data's type: the node's lowest value, its cut and its highest;
- `sizes[tree, 2**(h + 1)]`, integers: how many sampled points reached a node.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel

LEAF = -1
LOW, CUT, HIGH = range(3)
MAX_SAMPLE = 256

_HARMONIC = np.log(np.arange(2, MAX_SAMPLE)) + np.euler_gamma
_AVERAGE_PATH = np.r_[0.0, 0.0, 1.0, 2 * _HARMONIC - 2 + 2 / np.arange(3, MAX_SAMPLE + 1)]
"""The paper's c(n): the mean depth at which a tree of n points isolates one."""
_DEPTH = np.floor(np.log2(np.arange(2 * MAX_SAMPLE).clip(1)))


def new_forest(trees: int, sample: int) -> tuple[NDArray, NDArray, NDArray]:
    """The three arrays on their own, for float64 data, as tall as the paper has them for this sample."""
    nodes = 2 ** (sample - 1).bit_length()
    features, sizes = np.zeros((trees, nodes), np.int32), np.zeros((trees, 2 * nodes), np.int32)
    return features, np.zeros((trees, nodes, 3)), sizes


@kernel
def grow_forest(
    features: NDArray,
    splits: NDArray,
    sizes: NDArray,
    columns: NDArray,
    count: int,
    sample: int,
    seed: int,
    tries: int = 1,
) -> None:
    """Rebuild every tree from `sample` of the first `count` points of `columns[dimension, slot]`.

    A node cuts the widest of so many random dimensions. The paper `tries` one.
    """
    sample = min(sample, count, MAX_SAMPLE)
    random = np.full(1, seed, np.uint64)
    slots = np.arange(count)
    starts = np.empty(sizes.shape[1], np.int64)  # a node's members lie together in `slots`, from here
    for tree in range(len(features)):
        _draw(slots, sample, random)
        for node in range(sizes.shape[1]):
            sizes[tree, node] = 0
        sizes[tree, 1], starts[1] = sample, 0
        for node in range(1, features.shape[1]):
            features[tree, node] = LEAF
            if sizes[tree, node] > 1:
                members, split = slots[starts[node] : starts[node] + sizes[tree, node]], splits[tree, node]
                features[tree, node] = feature = _choose_cut(columns, members, split, random, tries)
                if feature != LEAF:
                    left = _partition(columns[feature], members, split[CUT])
                    sizes[tree, 2 * node], sizes[tree, 2 * node + 1] = left, len(members) - left
                    starts[2 * node], starts[2 * node + 1] = starts[node], starts[node] + left


@kernel
def forest_score(features: NDArray, splits: NDArray, sizes: NDArray, point: NDArray, beyond: bool) -> float:
    """The paper's score: near 1 is an outlier, 0.5 and below is ordinary; 0.5 before the first build.

    A plain forest scores "just past the edge" and "far past it" alike. With `beyond`, each node
    credits the chance that a cut between its range and the point would have isolated the point.
    """
    if sizes[0, 1] < 2:
        return 0.5
    total = 0.0
    for tree in range(len(features)):
        node, together = 1, 1.0
        while node < features.shape[1] and features[tree, node] != LEAF:
            value = point[features[tree, node]]
            total += together
            if beyond:
                low, high = float(splits[tree, node, LOW]), float(splits[tree, node, HIGH])
                together *= (high - low) / (max(high, value) - min(low, value))
            node = 2 * node + (value > splits[tree, node, CUT])
        total += together * _AVERAGE_PATH[sizes[tree, node]]
    return _score(total, sizes)


@kernel
def forest_scores(features: NDArray, splits: NDArray, sizes: NDArray, columns: NDArray) -> NDArray:
    """`forest_score` without `beyond`, for every point of `columns[dimension, slot]`.

    The points go down one tree together, a level at a time, so that no step waits for the one before.
    """
    totals, nodes = np.zeros(columns.shape[1]), np.empty(columns.shape[1], np.uint32)
    for tree in range(len(features)):
        nodes[:] = 1
        for _ in range(int(np.log2(features.shape[1]))):
            for i in range(len(nodes)):
                node = nodes[i]
                feature = features[tree, node]
                right = columns[np.uint32(max(feature, 0)), i] > splits[tree, node, CUT]
                nodes[i] += (feature != LEAF) * (node + right)
        for i in range(len(nodes)):
            totals[i] += _DEPTH[nodes[i]] + _AVERAGE_PATH[sizes[tree, nodes[i]]]
    for i in range(len(totals)):
        totals[i] = _score(totals[i], sizes)
    return totals


@kernel
def _score(total_path: float, sizes: NDArray) -> float:
    return 2.0 ** (-total_path / len(sizes) / _AVERAGE_PATH[sizes[0, 1]])


@kernel
def _draw(slots: NDArray, sample: int, random: NDArray) -> None:
    """Move a random sample to the front."""
    for i in range(sample):
        other = i + int(_uniform(random) * (len(slots) - i))
        slots[i], slots[other] = slots[other], slots[i]


@kernel
def _choose_cut(columns: NDArray, members: NDArray, split: NDArray, random: NDArray, tries: int) -> int:
    """Fill `split` for a dimension in which the members differ, and return it."""
    dimensions, chosen, widest = len(columns), LEAF, 0.0
    for attempt in range(2 * dimensions):  # at random, and failing that in turn
        feature = int(_uniform(random) * dimensions) if attempt < dimensions else attempt - dimensions
        low = high = columns[feature, members[0]]
        for slot in members:
            low, high = min(low, columns[feature, slot]), max(high, columns[feature, slot])
        if float(high) - float(low) > widest:
            chosen, widest, split[LOW], split[HIGH] = feature, float(high) - float(low), low, high
        if chosen != LEAF and attempt + 1 >= tries:
            split[CUT] = split[LOW] + _uniform(random) * widest
            if split[CUT] >= split[HIGH]:  # rounded up in storing
                split[CUT] = split[LOW]
            break
    return chosen


@kernel
def _partition(column: NDArray, members: NDArray, cut: float) -> int:
    """Move the members at or below the cut to the front, and count them."""
    left = 0
    for i in range(len(members)):
        slot = members[i]
        members[i], members[left] = members[left], slot
        left += column[slot] <= cut
    return left


@kernel
def _uniform(state: NDArray) -> float:
    """The next number in [0, 1) from a SplitMix64 generator, which leaves no global state behind."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
