"""Slow, obvious twins of the compiled detectors."""

import numpy as np

WORKED_EXAMPLE = {
    "a": (2, 3, 1.079074),
    "b": (2, 4, 0.954161),
    "c": (1, 4, 0.954161),
    "d": (1, 3, 1.054009),
    "e": (2, 2, 0.928108),
    "f": (3, 2, 1.065164),
    "g": (8, 7, 0.979569),
    "h": (8, 6, 1.078228),
    "i": (7, 7, 0.939810),
    "j": (7, 6, 1.078228),
    "k": (8, 5, 0.939810),
    "l": (100, 2, 49.136692),
    "m": (8, 20, 1.021985),
    "n": (8, 19, 1.108329),
    "o": (7, 18, 1.021985),
    "p": (7, 17, 0.932414),
    "q": (8, 21, 0.932414),
}
"""Two coordinates and the local outlier factor at k = 4. A tie gives point a five neighbours."""


class Lof:
    """The paper's definitions over a full matrix of distances, which are no less than `floor`."""

    def __init__(self, points, k, floor=0.0):
        self.points, self.k, self.floor = np.asarray(points, float), k, floor
        self.distances = np.array([self.measure(point) for point in self.points])
        np.fill_diagonal(self.distances, np.inf)
        self.k_distances = np.sort(self.distances, axis=1)[:, k - 1]

    def measure(self, point):
        return np.sqrt(((self.points - point) ** 2).sum(axis=1))

    def neighbours(self, distances):
        return np.flatnonzero(distances <= np.sort(distances)[self.k - 1])

    def density(self, distances):
        near = self.neighbours(distances)
        if distances[near].max() <= self.floor:
            return 1 / self.floor
        return 1 / np.mean([max(self.k_distances[i], distances[i], self.floor) for i in near])

    def factor(self, distances):
        near = self.neighbours(distances)
        if distances[near].max() <= self.floor:
            return 1.0
        return np.mean([self.density(self.distances[i]) for i in near]) / self.density(distances)

    def of_members(self):
        return [self.factor(distances) for distances in self.distances]

    def of_new(self, point):
        return self.factor(self.measure(point))


def average_path(size):
    if size <= 2:
        return max(size - 1, 0)
    return 2 * (np.log(size - 1) + np.euler_gamma) - 2 * (size - 1) / size


def forest_score(features, splits, sizes, point, beyond):
    def path(tree, node):
        if node >= features.shape[1] or features[tree, node] < 0:
            return average_path(sizes[tree, node])
        value, (low, cut, high) = point[features[tree, node]], splits[tree, node]
        stays = (high - low) / (max(high, value) - min(low, value)) if beyond else 1
        return 1 + stays * path(tree, 2 * node + int(value > cut))

    return 2 ** -(np.mean([path(tree, 1) for tree in range(len(features))]) / average_path(sizes[0, 1]))
