import numpy as np
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from monitor.detectors.forest import (
    LEAF,
    forest_score,
    forest_scores,
    grow_forest,
    new_forest,
)
from tests.detectors import naive


def grown(points, trees=20, sample=64, seed=0):
    forest = new_forest(trees, sample)
    grow_forest(*forest, np.ascontiguousarray(points.T), len(points), sample, seed)
    return forest


def lumpy(rows):
    """With ties, a constant column and a heap of equal rows."""
    points = np.random.default_rng(0).normal(size=(rows, 3)).round(1) * [1, 0, 10]
    points[::4] = 0
    return points


def test_every_node_describes_the_points_that_reach_it():
    points = lumpy(64)
    features, splits, sizes = grown(points)

    def check(tree, node, members):
        assert sizes[tree, node] == len(members) > 0
        if node >= features.shape[1]:
            return
        if features[tree, node] == LEAF:
            assert (members == members[0]).all()
            return
        values, (low, cut, high) = members[:, features[tree, node]], splits[tree, node]
        assert values.min() == low <= cut < high == values.max()
        check(tree, 2 * node, members[values <= cut])
        check(tree, 2 * node + 1, members[values > cut])

    for tree in range(len(features)):
        check(tree, 1, points)


@pytest.mark.parametrize("beyond", [False, True])
def test_scores_agree_with_the_naive_twin(beyond):
    forest = grown(lumpy(300))
    for point in 3 * lumpy(40):
        assert forest_score(*forest, point, beyond) == pytest.approx(
            naive.forest_score(*forest, point, beyond)
        )


@pytest.mark.parametrize("sample", [2, 5, 64, 256])
def test_scoring_in_bulk_changes_nothing(sample):
    points = lumpy(700)
    forest = grown(points, sample=sample)
    one_by_one = [forest_score(*forest, point, False) for point in points]
    assert forest_scores(*forest, np.ascontiguousarray(points.T)) == pytest.approx(one_by_one)


def test_only_the_credit_tells_far_from_just_past_the_edge():
    forest = grown(np.linspace(0, 1, 64)[:, None])
    near, far = np.array([1.01]), np.array([100.0])
    assert forest_score(*forest, near, False) == forest_score(*forest, far, False)
    assert forest_score(*forest, near, True) + 0.1 < forest_score(*forest, far, True)


def test_the_seed_decides_the_forest():
    first, again, other = (grown(lumpy(300), seed=seed)[1] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_auc_and_scores_match_scikit_learn_over_seeds():
    ours, theirs = [], []
    truth = np.arange(1500) < 75
    for seed in range(6):
        random = np.random.default_rng(seed)
        points = random.normal(size=(1500, 6)) * np.where(truth, 1.7, 1)[:, None]
        scores = forest_scores(*grown(points, 100, 256, seed), np.ascontiguousarray(points.T))
        peer = -IsolationForest(random_state=seed).fit(points).score_samples(points)
        ours.append((roc_auc_score(truth, scores), scores.mean()))
        theirs.append((roc_auc_score(truth, peer), peer.mean()))
    assert 0.8 < np.mean(theirs, axis=0)[0] < 0.97  # hard enough to tell forests apart
    assert np.mean(ours, axis=0) == pytest.approx(np.mean(theirs, axis=0), abs=0.01)
