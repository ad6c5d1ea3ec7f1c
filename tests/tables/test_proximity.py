"""LOF, distance-based outliers and the forest on tables."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale

from monitor import MonitorError, outliers
from monitor.tables.proximity import distinct, neighborhoods
from tests.detectors import naive


def scores(data, method="lof", **options):
    return outliers(data, method, **options)["score"].to_numpy()


@pytest.mark.parametrize(("rows", "width", "k"), [(3, 1, 1), (65, 1, 64), (2000, 3, 20), (700, 40, 150)])
def test_lof_agrees_with_scikit_learn(rows, width, k):
    points = np.random.default_rng(rows).standard_t(3, (rows, width))
    expected = -LocalOutlierFactor(n_neighbors=k).fit(points).negative_outlier_factor_
    assert scores(points, neighbors=k) == pytest.approx(expected)


def test_lof_standardises_only_when_asked():
    points = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1000]
    for standardize, given in ((False, points), (True, scale(points))):
        expected = -LocalOutlierFactor().fit(given).negative_outlier_factor_
        assert scores(points, standardize=standardize) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_ties_and_copies_agree_with_the_naive_twin_in_any_unit(seed):
    points = np.random.default_rng(seed).integers(-7, 7, (300, 2))
    expected = naive.Lof(points, 9).of_members()
    assert scores(points, neighbors=9) == pytest.approx(expected)
    assert scores(points / 10 + 3, neighbors=9) == pytest.approx(expected)  # where ties are inexact


@pytest.mark.parametrize("apart", [0, 1e3, 1e9])
def test_the_search_is_exact_where_single_precision_is_not(apart):
    points = np.random.default_rng(0).integers(3, size=(300, 12)).astype(float)
    points[:100] += apart
    points[0] *= 1e60 if apart == 1e3 else 1
    points[1:4] = points[4:7]
    assert scores(points, neighbors=5)[1:] == pytest.approx(naive.Lof(points, 5).of_members()[1:])


def test_heaps_of_equal_rows_are_ordinary_and_take_no_memory():
    random = np.random.default_rng(0)
    points = np.vstack([[[9, 9], [0.003, 0]], random.normal(size=(1000, 2)), np.zeros((100_000, 2))])
    found = scores(points)
    assert found.argmax() == 0
    assert 3 < found[0] < 1000
    assert found[1] < 1.5
    assert found[-1] == pytest.approx(1)
    few, _, weight = distinct(points)
    assert sum(part.other.size for part in neighborhoods(few, weight, 20)) < 30 * 1000


@pytest.mark.parametrize("method", ["lof", "distance", "iforest"])
def test_a_few_rows_apart_from_one_heap_are_outliers(method):
    found = outliers([500, 501, 502] + [0.0, -0.0] * 500, method)
    assert np.flatnonzero(found["outlier"]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("share", "dmin"), [(0.9, 1.0), (0.99, 0.5), (1.0, 0.2), (0.5, 2.5)])
def test_distance_follows_its_definition(share, dmin):
    points = np.random.default_rng(0).normal(size=(301, 2))
    points[:30] = points[30:60]
    expected = (cdist(points, points) > dmin).sum(axis=1) >= round(share * 300)
    assert 0 < expected.sum() < 301
    assert (outliers(points, "distance", share=share, threshold=dmin)["outlier"] == expected).all()


def test_distance_scores_are_k_distances():
    points = np.random.default_rng(0).normal(size=(500, 4))
    assert scores(points, "distance", neighbors=7) == pytest.approx(np.sort(cdist(points, points))[:, 7])


def test_the_forests_auc_is_within_a_hundredth_of_scikit_learns():
    truth = np.arange(2000) < 100
    points = np.random.default_rng(0).lognormal(size=(2000, 8)) * np.where(truth, 2, 1)[:, None]
    ours = [roc_auc_score(truth, scores(points, "iforest", seed=seed)) for seed in range(8)]
    peers = [IsolationForest(random_state=seed).fit(points) for seed in range(8)]
    theirs = [roc_auc_score(truth, -peer.score_samples(points)) for peer in peers]
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=0.01)
    assert len(set(ours)) == 8


def test_too_many_neighbours_are_refused():
    with pytest.raises(MonitorError, match="10 neighbors need 11 complete rows, and there are 10"):
        outliers(np.arange(10), neighbors=10)
    with pytest.raises(MonitorError, match="the most is 5,000"):
        outliers(np.arange(20_000), neighbors=15_000)
