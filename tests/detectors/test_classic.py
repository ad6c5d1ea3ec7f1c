"""Mahalanobis distance, cosine dissimilarity and sequential exception, against scipy and brute force."""

import itertools

import numpy as np
import pytest
from scipy.spatial import distance as reference

from monitor import outliers
from monitor.detectors.sequential import exception_set
from monitor.engine.categories.mix import cosine_dissimilarity
from monitor.engine.groups.relations import mahalanobis


def correlated(rows=200, width=4):
    random = np.random.default_rng(0)
    points = random.normal(size=(rows, width)) @ random.normal(size=(width, width))
    return points - points.mean(axis=0)


def distances(offsets):
    return outliers(offsets, "mahalanobis")["score"].to_numpy()


def test_mahalanobis_agrees_with_scipy():
    offsets = correlated()
    expected = reference.cdist(offsets, np.zeros((1, 4)), "mahalanobis", VI=np.linalg.inv(np.cov(offsets.T)))
    assert distances(offsets) == pytest.approx(expected[:, 0])


def test_mahalanobis_ignores_units_constants_and_copies():
    offsets = correlated()
    dressed = np.column_stack([offsets * [1e-9, 1, 1e9, 1], np.zeros(200), 3 * offsets[:, 1]])
    assert distances(dressed) == pytest.approx(distances(offsets))


def test_the_pull_of_each_column_solves_the_ridged_system():
    covariance, offset, pull = np.cov(correlated().T), np.array([0.1, -2, 9, 0.1]), np.empty(4)
    mahalanobis(offset, np.linalg.inv(covariance + 0.5 * np.eye(4)), pull)
    assert pull == pytest.approx(np.linalg.solve(covariance + 0.5 * np.eye(4), offset))


def test_cosine_agrees_with_scipy():
    for first, second in np.random.default_rng(0).poisson(3, (20, 2, 6)).astype(float):
        assert cosine_dissimilarity(first, second) == pytest.approx(reference.cosine(first, second))
    assert cosine_dissimilarity(np.zeros(3), np.ones(3)) == 1
    assert cosine_dissimilarity(np.zeros(3), np.zeros(3)) == 0


@pytest.mark.parametrize("seed", range(10))
def test_the_exception_set_is_the_best_of_all_subsets(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=10)
    values[: seed % 4] += random.choice([-15, 15], seed % 4)

    def cost(removed):
        rest = np.delete(values, removed)
        return 10 * np.log(rest.var() * len(rest) / 10 + 0.3**2) + 9 * len(removed)

    subsets = [list(subset) for size in range(5) for subset in itertools.combinations(range(10), size)]
    exception, centre, spread = exception_set(values[:, None], 9.0, 0.3)
    assert np.flatnonzero(exception).tolist() == min(subsets, key=cost)
    assert centre[0] == pytest.approx(values[~exception].mean())
    assert spread == pytest.approx(np.hypot(values[~exception].std(ddof=1), 0.3))


def test_identical_members_are_no_exceptions():
    assert not exception_set(np.ones((5, 1)), 9.0, 0.0)[0].any()
