"""Rules, reloads, and what an alert says."""

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, WEEK
from monitor.core.matcher import Matcher
from monitor.core.scores import State
from monitor.core.text import figures
from monitor.web.page import DETECTORS
from tests.support.replay import KEY, replay
from tests.support.signals import day, flat, random, wave

STEP = 5 * MINUTE
USUAL = wave(8 * DAY, STEP).noisy(2)
BEGIN = day(7, 9)
SPIKED = USUAL.changed(BEGIN, 3 * STEP, 400)


def batch_of(signal):
    return Batch.of([KEY] * len(signal.value), signal.time, signal.value)


@pytest.mark.parametrize(
    ("shape", "change"),
    [
        ("spike", lambda value: value + 60),
        ("dip", lambda value: value - 60),
        ("shift", lambda value: value + np.minimum(4 * np.arange(len(value)), 16)),
        ("drift", lambda value: value + np.linspace(0, 30, len(value))),
        ("frozen", lambda value: np.full(len(value), 100.5)),
        (
            "noisy",
            lambda value: 100 + 5 * (-1.0) ** np.arange(len(value)) + random(1).normal(0, 0.3, len(value)),
        ),
    ],
)
def test_an_alert_names_its_shape_and_what_each_detector_saw(shape, change):
    [page] = replay(flat(8 * DAY, STEP).noisy(2).changed(BEGIN, 7 * HOUR, change)).pages(BEGIN)

    assert page.shape == shape
    assert page.summary.startswith(f"{shape.capitalize()}: {KEY} is ")
    assert {"lof", "iforest"} < page.detectors.keys() <= DETECTORS.keys()
    assert ("inside the range, but" in page.summary) == (page.lower <= page.value <= page.upper)


def test_a_lone_value_scores_above_one_only_outside_the_band():
    """Only a first weekend's band has room for a sudden dip, and the alert then says so."""
    outcome = replay(USUAL.mapped(lambda value: value + random(2).standard_t(2, len(value))))
    high = outcome.rows()[outcome.rows()["score"] > 1]

    inside = high[(high["lower"] <= high["value"]) & (high["value"] <= high["upper"])]
    explained = [page for page in outcome.pages(day(5), 3 * DAY) if "inside the range, but" in page.summary]
    assert len(high) > len(inside) == len(explained)


def test_the_score_keeps_growing_with_the_size_of_the_anomaly():
    sizes = (30, 100, 1000, 1e6)

    scores = [replay(USUAL.changed(BEGIN, STEP, 135 + size)).rows(BEGIN, STEP)["score"][0] for size in sizes]

    assert scores[0] > 1
    assert (np.diff(np.log(scores)) > 0.5).all()


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        ((0.12345, 1234.5), ["0.123", "1,230"]),
        ((5.72e9, 3e6), ["5.72G", "3M"]),
        ((100.01, 100.02), ["100.01", "100.02"]),
    ],
)
def test_figures_are_short_but_distinct(numbers, texts):
    assert figures(*numbers) == texts


@pytest.mark.parametrize("level", [1, 3, 0.25])
def test_a_steady_gauge_pages_whenever_it_falls_to_zero_now_and_then(level):
    signal, begins = flat(5 * WEEK, STEP, level), [day(number, number % 24) for number in range(3, 35, 5)]
    for begin in begins:
        signal = signal.changed(begin, 2 * STEP, 0)

    assert replay(signal).paged_at() == begins


def test_for_holds_back_a_short_anomaly_and_dates_a_long_one_from_its_start():
    later = BEGIN + DAY
    outcome = replay(SPIKED.changed(later, HOUR, 400), rules=[{"for": "20m"}])

    [page] = outcome.pages(day(3))
    assert outcome.states(BEGIN, 3 * STEP) == ["pending"] * 3
    assert (outcome.offset(page.starts_at), outcome.offset(page.at)) == (later, later + 20 * MINUTE)


def test_severity_and_runbook_come_from_the_rule():
    assert replay(SPIKED).pages(BEGIN)[0].severity == "warning"

    [page] = replay(SPIKED, rules=[{"severity": "critical", "runbook": "https://wiki/x"}]).pages(BEGIN)

    assert (page.severity, page.runbook) == ("critical", "https://wiki/x")


def test_a_rule_multiplies_the_sensitivity():
    signal = USUAL.changed(BEGIN, STEP, lambda value: value + 40)

    assert replay(signal).pages(BEGIN)
    assert not replay(signal, rules=[{"sensitivity": 0.1}]).pages(BEGIN)
    assert replay(signal, sensitivity=10, rules=[{"sensitivity": 0.1}]).pages(BEGIN)


def test_an_ignored_series_is_not_kept():
    outcome = replay({KEY: SPIKED, "other": USUAL}, rules=[{"match": KEY, "ignore": True}])

    assert outcome.engine.units() == ["series:other"]
    assert outcome.result.ignored == [KEY]


def test_values_outside_the_valid_range_are_refused_and_the_band_stays_inside():
    outcome = replay(SPIKED, rules=[{"valid_range": {"min": 40, "max": 160}}])

    assert outcome.result.refused == {"out_of_range": 3}
    assert not outcome.pages(BEGIN)
    assert np.nanmin(outcome.rows()["lower"]) == 40
    assert np.nanmax(outcome.rows()["upper"]) == 160


def test_the_valid_range_of_a_counter_is_that_of_its_rate():
    total = flat(DAY, MINUTE, 600).counted().mapped(lambda value: 1e6 + np.cumsum(value))

    outcome = replay(total, rules=[{"type": "counter", "valid_range": {"max": 100}}])

    assert len(outcome.rows()) == len(total.value) - 1


def test_a_series_whose_points_are_all_refused_takes_no_room():
    assert replay(flat(HOUR, MINUTE, np.nan)).engine.units() == []


@pytest.mark.parametrize(("fixed", "found"), [([], ()), (["12h"], (12 * HOUR,)), (["1h", "1d"], (HOUR, DAY))])
def test_fixed_seasons_replace_the_search(fixed, found):
    assert replay(USUAL, rules=[{"seasons": fixed}]).engine.describe(KEY).seasons == found


def test_a_weekly_maintenance_window_mutes_both_anomalies_and_silence():
    window = {"at": "10:00", "lasts": "2h", "days": ["sun"]}
    rules = [{"timezone": "Europe/Berlin", "no_data": "20m", "calendar": [window]}]

    outcome = replay(SPIKED.only(~SPIKED.during(BEGIN + HOUR, HOUR)), rules=rules)

    assert not outcome.events("firing", day(3)) + outcome.pages(kind="no_data")
    assert outcome.states(BEGIN - STEP, 2 * STEP) == ["normal", "calendar"]
    assert outcome.states(BEGIN - DAY, STEP) == ["normal"]


def test_a_plan_is_made_each_day_and_forests_are_counted():
    refits = replay(wave(2 * WEEK, STEP).noisy(2).changed(day(10), STEP, 500)).result.refits

    assert 14 <= refits["stl"] <= 24
    assert refits["forest"] >= 1


class TestWhileFiring:
    @pytest.fixture
    def outcome(self):
        return replay(SPIKED.only(SPIKED.offset <= BEGIN))

    def test_a_reload_that_ignores_the_series_resolves_its_alert(self, outcome):
        [end] = outcome.engine.reconfigure(parse_settings({"rules": [{"ignore": True}]})).events

        assert (end.id, end.status) == (outcome.pages(BEGIN)[0].id, "resolved")

    def test_relearning_resolves_the_alert_and_starts_again(self, outcome):
        assert not outcome.engine.relearn(Matcher("other")).events

        [end] = outcome.engine.relearn(Matcher(KEY)).events

        assert (end.id, end.resolution) == (outcome.pages(BEGIN)[0].id, "new_normal")
        assert (
            outcome.engine.process(batch_of(SPIKED.only(SPIKED.offset > BEGIN))).rows["state"][0]
            == State.LEARNING
        )

    def test_a_new_zone_and_severity_leave_the_season_and_the_open_alert_alone(self, outcome):
        outcome.engine.reconfigure(
            parse_settings({"rules": [{"timezone": "Asia/Tokyo", "severity": "info"}]})
        )

        [end] = outcome.engine.process(batch_of(SPIKED.only(SPIKED.offset > BEGIN))).events

        assert (end.resolution, end.severity) == ("recovered", "warning")


def test_a_muted_series_keeps_a_band_and_its_no_data_alert_but_does_not_page():
    signal = SPIKED.only(~SPIKED.during(BEGIN + DAY, 2 * HOUR))

    outcome = replay(signal, rules=[{"mute": True, "no_data": "1h"}])

    assert not outcome.pages() and len(outcome.pages(kind="no_data")) == 1
    assert outcome.states(BEGIN, STEP) == ["muted"]
    assert outcome.rows(BEGIN, STEP)["value"] > outcome.rows(BEGIN, STEP)["upper"]
    assert set(outcome.states(BEGIN - DAY, DAY)) == {"normal"}
