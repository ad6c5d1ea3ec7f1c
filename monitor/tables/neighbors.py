"""Exact nearest neighbours among distinct, weighted points, from scipy's k-d tree.

A point's weight is the number of rows that it stands for, so a heap of equal rows costs one point.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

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


def distinct(rows: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
    """The distinct rows, the place of each row among them, and their weights."""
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
