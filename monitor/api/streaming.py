"""The sliding-window LOF and the isolation forest, as river anomaly detectors."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river.base import AnomalyDetector

from monitor.detectors.forest import MAX_SAMPLE, forest_score, grow_forest, new_forest
from monitor.detectors.lof import NOT_A_MEMBER, UNKNOWN, window_lof, window_put

_LARGEST = 1e100
"""Magnitudes are held below this, so that their squares can be summed."""
_RESCALES_PER_WINDOW = 8
_FOREST_WARM_UP = 32
_CONSTANT_SPREAD = 1e-3
"""The spread assumed for a window of equal points, as a share of their size."""

Features = Mapping[Hashable, Any]


class _Windowed(AnomalyDetector):
    """Keeps the latest points, whatever their features. As elsewhere in river, an absent feature is 0.

    Until it is ready it scores 0, as river's filters expect: they would keep it from ever learning if it
    gave any other constant.
    """

    def __init__(self, window_size: int, period: int, warm_up: int) -> None:
        self.window_size = window_size
        self._period = period
        self._warm_up = warm_up
        self._names: list[Hashable] = []
        self._columns = np.zeros((0, window_size))
        self._seen = 0

    @property
    def ready(self) -> bool:
        """Whether enough points have been learned for scores to mean anything."""
        return self._seen >= self._warm_up

    @property
    def _count(self) -> int:
        return min(self._seen, self.window_size)

    def _widened(self, x: Features) -> tuple[list[Hashable], NDArray[np.float64]]:
        """The names and the window, with room for any new features."""
        new = x.keys() - self._names
        if not new:
            return self._names, self._columns
        return self._names + sorted(new, key=repr), np.pad(self._columns, ((0, len(new)), (0, 0)))

    def _point(self, x: Features, names: list[Hashable]) -> NDArray[np.float64]:
        """A value that is None or NaN is taken to be the window's median."""
        point = np.array([x.get(name, 0.0) for name in names], np.float64)
        if not math.hypot(*point.tolist()) < _LARGEST:
            for i in np.flatnonzero(np.isnan(point)):
                known = i < len(self._columns) and self._seen
                point[i] = np.median(self._columns[i, : self._count]) if known else 0.0
            point = point.clip(-_LARGEST, _LARGEST)
        return point

    def learn_one(self, x: Features) -> None:
        names, columns = self._widened(x)
        point = self._point(x, names)
        self._names, self._columns = names, columns
        self._store(self._seen % self.window_size, point)
        self._seen += 1
        if self._seen % self._period == 0 or (self._seen < self._period and self._seen.bit_count() == 1):
            live = self._columns.any(axis=1)  # a feature that has left the window is forgotten
            self._names = [names[i] for i in np.flatnonzero(live)]
            self._columns = self._columns[live]
            self._refresh()

    def _store(self, slot: int, point: NDArray[np.float64]) -> None:
        self._columns[:, slot] = point

    def _refresh(self) -> None:
        """Called once a period, and within the first whenever the number of points doubles."""
        raise NotImplementedError


class LocalOutlierFactor(_Windowed):
    """Local outlier factor (Breunig et al., 2000) over a sliding window.

    A score near 1 is ordinary, and 2 means half as dense as the point's neighbours. The score is 0 until
    more than `n_neighbors` points have been learned. Features should be in like units. Time per point
    grows with the window times the number of features.

    Parameters
    ----------
    n_neighbors
        The size of a neighbourhood. Ties enlarge it.
    window_size
        How many of the latest points are kept.
    floor
        Distances below this share of the window's spread count as equal, so that repeated values do not
        make their surroundings outliers. The spread is the median distance from the median.

    Examples
    --------
    >>> detector = LocalOutlierFactor(n_neighbors=3)
    >>> for value in (1, 2, 3, 4, 5, 6):
    ...     detector.learn_one({"load": value})
    >>> detector.score_one({"load": 3.5}) < 1.5 < detector.score_one({"load": 20})
    True
    """

    def __init__(self, n_neighbors: int = 20, window_size: int = 1000, floor: float = 0.05) -> None:
        if not 1 <= n_neighbors < window_size:
            raise ValueError("n_neighbors must be at least 1, and less than window_size")
        if not floor > 0:
            raise ValueError("floor must be positive")
        super().__init__(window_size, max(window_size // _RESCALES_PER_WINDOW, 1), n_neighbors + 1)
        self.n_neighbors = n_neighbors
        self.floor = floor
        self._k_distances = np.full(window_size, UNKNOWN)
        self._spread = 1.0

    def score_one(self, x: Features) -> float:
        if not self.ready:
            return 0.0
        names, columns = self._widened(x)
        point, floor = self._point(x, names), self.floor * self._spread
        window = columns, self._k_distances, self._count
        return window_lof(*window, point, self.n_neighbors, floor, NOT_A_MEMBER)

    def _store(self, slot: int, point: NDArray[np.float64]) -> None:
        window_put(self._columns, self._k_distances, self._count, slot, point)

    def _refresh(self) -> None:
        points = self._columns[:, : self._count].T
        centre = np.median(points, axis=0)
        distances = np.linalg.norm(points - centre, axis=1)
        size = np.linalg.norm(centre) or 1.0
        self._spread = float(np.median(distances) or distances.mean() or _CONSTANT_SPREAD * size)


class IsolationForest(_Windowed):
    """Isolation forest (Liu, Ting and Zhou, 2008), rebuilt from a sliding window at intervals.

    A score near 1 is an outlier, and 0.5 or below is ordinary. The score is 0 until 32 points have
    been learned. Features need no scaling. One that was constant at the last rebuild is not looked at.

    Parameters
    ----------
    n_trees
        The number of trees.
    sample_size
        How many points each tree is grown from, at most 256.
    window_size
        How many of the latest points are kept.
    rebuild_every
        The number of points between rebuilds.
    extrapolate
        Whether the score keeps growing beyond the range seen. In the paper's forest it does not.
    seed
        Equal seeds and points give equal scores.

    Examples
    --------
    >>> detector = IsolationForest()
    >>> for value in range(100):
    ...     detector.learn_one({"load": value % 10})
    >>> detector.score_one({"load": 5}) < 0.6 < detector.score_one({"load": 50})
    True
    """

    def __init__(
        self,
        n_trees: int = 100,
        sample_size: int = MAX_SAMPLE,
        window_size: int = 1000,
        rebuild_every: int = 250,
        extrapolate: bool = True,
        seed: int = 0,
    ) -> None:
        if not 2 <= sample_size <= MAX_SAMPLE:
            raise ValueError(f"sample_size must be from 2 to {MAX_SAMPLE}")
        if min(n_trees, rebuild_every, window_size - 1) < 1:
            raise ValueError("n_trees and rebuild_every must be at least 1, and window_size at least 2")
        super().__init__(window_size, rebuild_every, _FOREST_WARM_UP)
        self.n_trees = n_trees
        self.sample_size = sample_size
        self.rebuild_every = rebuild_every
        self.extrapolate = extrapolate
        self.seed = seed
        self._forest = new_forest(n_trees, min(sample_size, window_size))

    def score_one(self, x: Features) -> float:
        if not self.ready:
            return 0.0
        return forest_score(*self._forest, self._point(x, self._names), self.extrapolate)

    def _refresh(self) -> None:
        seed = int(np.random.default_rng([self.seed % 2**64, self._seen]).integers(2**63))
        grow_forest(*self._forest, self._columns, self._count, self.sample_size, seed)
