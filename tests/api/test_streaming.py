import pickle

import numpy as np
import pytest
from river import anomaly, checks, datasets, preprocessing
from sklearn import neighbors

import monitor

DETECTORS = [monitor.LocalOutlierFactor, monitor.IsolationForest]


def stream(count, seed=0):
    """Points of five features, with whether each is an outlier."""
    random = np.random.default_rng(seed)
    odd = np.arange(count) % 40 == 39
    points = random.normal(size=(count, 5)) + 6 * odd[:, None] * random.choice([-1, 1], (count, 5))
    return [(dict(zip("abcde", row, strict=True)), y) for row, y in zip(points.tolist(), odd, strict=True)]


def taught(detector, points):
    for x in points:
        detector.learn_one(x)
    return detector


@pytest.mark.parametrize("kind", DETECTORS)
def test_rivers_estimator_checks(kind, monkeypatch):
    """river would download the data set that it checks on, so it is given a generated one."""
    monkeypatch.setattr(datasets.CreditCard, "take", lambda self, count: iter(stream(count // 3)))
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


@pytest.mark.parametrize("kind", DETECTORS)
def test_in_a_pipeline_behind_a_scaler_and_a_filter(kind):
    model = preprocessing.StandardScaler() | anomaly.QuantileFilter(kind(), q=0.95)
    scores = {False: [], True: []}
    for position, (x, odd) in enumerate(stream(600)):
        x["a"] *= 1e6
        if position > 200:
            scores[odd].append(model.score_one(x))
        model.learn_one(x)
    assert min(scores[True]) > max(scores[False])


def test_lof_sees_only_its_window_and_agrees_with_scikit_learn():
    points = [x for x, _ in stream(350)]
    detector = taught(monitor.LocalOutlierFactor(10, window_size=100), points[:330])
    rows = [list(x.values()) for x in points]
    peer = neighbors.LocalOutlierFactor(n_neighbors=10, novelty=True).fit(rows[230:330])
    assert [detector.score_one(x) for x in points[330:]] == pytest.approx(-peer.score_samples(rows[330:]))


@pytest.mark.parametrize("kind", DETECTORS)
def test_a_new_level_becomes_ordinary(kind):
    noise = np.random.default_rng(0).normal(size=500)
    detector = taught(kind(window_size=200), ({"v": v} for v in noise))
    before = detector.score_one({"v": 50})
    taught(detector, ({"v": v + 50} for v in noise))
    assert detector.score_one({"v": 50}) < 0.7 * min(before, detector.score_one({"v": 0}))


@pytest.mark.parametrize("kind", DETECTORS)
def test_gaps_and_infinities_spoil_nothing(kind):
    points = [x for x, _ in stream(260)]
    for x, bad in zip(points[::7], [None, np.nan, np.inf, -1e300] * 2, strict=False):
        x["b"] = bad
    detector = taught(kind(), [{}, {}, *points])
    ordinary, gap, far = (detector.score_one(dict.fromkeys("abcde", v)) for v in (0.1, None, np.inf))
    assert gap == pytest.approx(ordinary, rel=0.1)
    assert 1.3 * ordinary < far < np.inf


@pytest.mark.parametrize("kind", DETECTORS)
def test_text_is_refused_and_leaves_no_trace(kind):
    detector = taught(kind(), (x for x, _ in stream(50)))
    before = pickle.dumps(detector)
    with pytest.raises(ValueError, match="eu-west"):
        detector.learn_one({"a": 1, "region": "eu-west"})
    assert pickle.dumps(detector) == before


def test_lof_notices_a_new_category_and_a_break_from_a_constant():
    model = preprocessing.OneHotEncoder() | monitor.LocalOutlierFactor()
    taught(model, ({"status": status} for status in ["ok", "cached"] * 100))
    assert model.score_one({"status": "ok"}) == 1
    assert model.score_one({"status": "error"}) > 5
    assert taught(monitor.LocalOutlierFactor(), [{"errors": 0}] * 100).score_one({"errors": 5}) > 5


@pytest.mark.parametrize("kind", DETECTORS)
def test_churning_features_are_forgotten(kind):
    detector = taught(kind(window_size=50), ({f"user{i}": 1} for i in range(500)))
    size = detector._raw_memory_usage
    assert taught(detector, ({f"page{i}": 1} for i in range(1500)))._raw_memory_usage < 1.2 * size


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (monitor.LocalOutlierFactor, {"n_neighbors": 1000}),
        (monitor.LocalOutlierFactor, {"floor": 0}),
        (monitor.IsolationForest, {"sample_size": 257}),
        (monitor.IsolationForest, {"n_trees": 0}),
    ],
)
def test_impossible_parameters_are_named(kind, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        kind(**params)
