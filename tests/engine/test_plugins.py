"""River detectors that a rule adds to a series' ensemble."""

import numpy as np
import pytest
from river.base import AnomalyDetector

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE
from monitor.core.errors import MonitorError
from monitor.engine.engine import Engine

START = 1_740_000_000_000


class Alarm(AnomalyDetector):
    """Scores 10 on the point of a given number, or fails there."""

    def __init__(self, at=300, fault=None):
        self.at, self.fault, self.seen = at, fault, 0

    def learn_one(self, x):
        self.seen += 1

    def score_one(self, x):
        if self.seen != self.at:
            return 4.9
        if self.fault == "raise":
            raise RuntimeError("out of order")
        return {None: 10, "nan": np.nan, "text": "high", "inf": np.inf}[self.fault]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setattr("river.anomaly.Alarm", Alarm, raising=False)


def settings(*plugins, **rule):
    return parse_settings({"rules": [{"match": "a", "plugins": list(plugins), **rule}]})


def alarm(**params):
    return {"class": "river.anomaly.Alarm", "params": params, "threshold": 5, "warm_up": 100}


def points(count=600):
    """Two quiet series, `a` and `b`."""
    time = START + MINUTE * np.arange(count).repeat(2)
    return Batch.of(["a", "b"] * count, time, np.random.default_rng(0).uniform(49, 51, 2 * count))


def story(*results):
    return [
        (event.series, event.status, (event.starts_at.timestamp() * 1000 - START) // MINUTE)
        for result in results
        for event in result.events
    ]


def test_a_plugin_pages_for_its_series_alone_and_the_incident_ends():
    result = Engine(settings(alarm())).process(points())
    assert story(result) == [("a", "firing", 300), ("a", "resolved", 300)]
    assert result.events[0].detectors["plugin"] > 1
    assert "plug-in" in result.events[0].summary
    assert story(Engine(settings()).process(points())) == []


def test_it_cannot_page_while_it_warms_up():
    assert story(Engine(settings(alarm(at=99))).process(points())) == []


@pytest.mark.parametrize("fault", ["raise", "text"])
def test_a_failing_plugin_stops_nothing_and_is_tried_again(fault, caplog):
    batch = points(1600)
    result = Engine(settings(alarm(at=150, fault=fault), alarm())).process(batch)
    assert len(result.rows) == len(batch)
    assert story(result) == [("a", "firing", 300), ("a", "resolved", 300)]
    assert result.refits["plugin_failed"] == 2
    assert len([record for record in caplog.records if "Alarm failed on a" in record.message]) == 1


@pytest.mark.parametrize(("fault", "events"), [("nan", 0), ("inf", 2)])
def test_scores_stay_finite(fault, events):
    result = Engine(settings(alarm(fault=fault))).process(points())
    assert np.isfinite(result.rows["score"]).all()
    assert len(result.events) == events


def test_its_learning_lasts_through_a_reload_and_a_restart():
    first, rest = points().take(slice(400)), points().take(slice(400, None))
    running, restarted = Engine(settings(alarm())), Engine(settings(alarm()))
    running.process(first)
    for unit in running.units():
        restarted.load(unit, running.dump(unit))
    running.reconfigure(settings(alarm(), severity="critical"))
    assert story(running.process(rest))[0] == ("a", "firing", 300)
    assert story(restarted.process(rest))[0] == ("a", "firing", 300)


def test_removing_it_lets_its_incident_end():
    engine = Engine(settings(alarm()))
    fired = engine.process(points().take(slice(602)))
    engine.reconfigure(settings())
    rest = engine.process(points().take(slice(602, None)))
    assert story(fired, rest) == [("a", "firing", 300), ("a", "resolved", 300)]


@pytest.mark.parametrize(
    "plugin",
    [
        {"class": "river.anomaly.HalfSpaceTrees", "params": {"n_trees": 25}, "threshold": 0.99},
        {"class": "river.anomaly.GaussianScorer", "threshold": 0.999999},
        {"class": "monitor.LocalOutlierFactor", "threshold": 5},
        {
            "class": "river.anomaly.PredictiveAnomalyDetection",
            "params": {"predictive_model": {"class": "river.linear_model.LinearRegression"}, "n_std": 20},
            "threshold": 0.99,
        },
    ],
    ids=lambda plugin: plugin["class"],
)
def test_real_detectors_see_a_spike_whatever_the_batching(plugin):
    batch = points(800)
    batch.value[2 * 700] += 30
    whole, engine = Engine(settings(plugin)).process(batch), Engine(settings(plugin))
    parts = [engine.process(batch.take(slice(i, i + 333))) for i in range(0, len(batch), 333)]
    assert story(whole) == [("a", "firing", 700), ("a", "resolved", 700)]
    assert whole.events[0].detectors["plugin"] > 1
    assert [event for part in parts for event in part.events] == whole.events


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ({"class": "river.anomaly.Nothing"}, "cannot import the plug-in 'river.anomaly.Nothing'"),
        ({"class": "builtins.print"}, "not a river anomaly detector class"),
        ({"class": "river.preprocessing.StandardScaler"}, "not a river anomaly detector class"),
        ({"class": "river.anomaly.LODA", "params": {"bins": 3}}, "unexpected keyword argument 'bins'"),
        (alarm(at={"class": "builtins.dict"}), "not a river estimator class"),
    ],
)
def test_a_bad_plugin_is_refused_with_the_configuration(plugin, message):
    with pytest.raises(MonitorError, match=message + r".*rules\[0\]"):
        settings({"threshold": 1} | plugin)


@pytest.mark.parametrize(("direction", "events"), [("up", 2), ("down", 0)])
def test_the_rules_direction_applies_to_it(direction, events):
    batch = points()
    batch.value[2 * 300] = 50.9
    assert len(Engine(settings(alarm(), direction=direction)).process(batch).events) == events
