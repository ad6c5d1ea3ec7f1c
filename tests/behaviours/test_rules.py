"""Counters, rules that hold a page back, and series that come and go."""

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from tests.support.replay import replay
from tests.support.signals import Signal, day, flat, wave

LEARNED = day(3)


@pytest.mark.parametrize(("step", "level"), [(MINUTE, 100), (5 * MINUTE, 20_000)])
@pytest.mark.parametrize(
    ("key", "rules"),
    [("requests_total", []), ("requests", [{"match": "requests", "type": "counter"}]), ("requests", [])],
    ids=["by its name", "declared", "plainly monotonic"],
)
def test_a_counter_is_judged_on_its_rate_and_may_reset(key, rules, step, level):
    stall = day(8, 12)
    rate = wave(8 * DAY, step, level, swing=level / 2).noisy(level / 50).changed(stall, 4 * step, level / 10)
    total = np.cumsum(np.rint(rate.value * step / SECOND))
    for reset in (day(2, 3), day(5, 12), day(6, 20), day(6, 21)):
        row = reset // step
        total[row:] -= total[row] - round(0.3 * (total[row] - total[row - 1]))  # restarted between samples

    outcome = replay({key: Signal(rate.offset, total)}, rules=rules)

    assert outcome.paged_at(LEARNED) == [stall]
    assert not outcome.pages(day(2, 3), HOUR)
    np.testing.assert_allclose(
        outcome.rows(day(7), DAY, key)["value"], rate.value[rate.during(day(7), DAY)], 1e-3
    )


@pytest.mark.parametrize("step", [MINUTE, 15 * MINUTE])
@pytest.mark.parametrize(
    ("rule", "held_back", "paging", "reason"),
    [
        ({"direction": "up"}, 0, 200, "wrong_direction"),
        ({"direction": "down"}, 200, 0, "wrong_direction"),
        ({"min_deviation": {"absolute": 60}}, 140, 200, "too_small"),
        ({"min_deviation": {"relative": 0.6}}, 60, 0, "too_small"),
    ],
    ids=["up", "down", "absolute", "relative"],
)
def test_a_rule_that_holds_a_page_back_is_named_in_the_state(step, rule, held_back, paging, reason):
    first, second = day(4, 6), day(5, 15)
    signal = flat(5 * DAY, step).noisy(2).changed(first, 3 * step, held_back).changed(second, step, paging)

    outcome = replay(signal, rules=[rule])

    assert outcome.paged_at(LEARNED) == [second]
    assert outcome.states(first, 3 * step) == [reason] * 3
    assert replay(signal).paged_at(LEARNED) == [first, second]


def pods(step, stop):
    """Three pods, of which `a` stops."""
    signals = {f'cpu{{pod="{pod}"}}': flat(stop + DAY, step).noisy(2, seed) for seed, pod in enumerate("abc")}
    key = next(iter(signals))
    return key, signals | {key: signals[key].only(signals[key].offset < stop)}


@pytest.mark.parametrize("step", [30 * SECOND, 5 * MINUTE])
class TestOneSeriesStops:
    STOP = day(2, 9)

    def test_it_retires_silently_by_default(self, step):
        key, signals = pods(step, self.STOP)

        outcome = replay(signals)

        assert not outcome.pages(kind="no_data")
        assert not outcome.pages(self.STOP, key=key)
        assert outcome.result.retired == [key]

    def test_it_alerts_once_where_a_rule_asks(self, step):
        key, signals = pods(step, self.STOP)

        outcome = replay(signals, rules=[{"match": "cpu", "no_data": "20m"}])

        [alert] = outcome.pages(kind="no_data")
        assert alert.series == key
        assert abs(outcome.offset(alert.at) - (self.STOP + 20 * MINUTE)) <= 2 * step

    def test_it_alerts_once_where_an_incident_is_open(self, step):
        key, signals = pods(step, self.STOP)
        signals[key] = signals[key].changed(self.STOP - 5 * step, WEEK, lambda value: value + 100)

        outcome = replay(signals)

        [page] = outcome.pages(self.STOP - 5 * step, key=key)
        [alert] = outcome.pages(kind="no_data")
        assert alert.series == key
        assert not [e for e in outcome.events("resolved") if e.id == page.id and e.resolution == "recovered"]


@pytest.mark.parametrize(("step", "limit"), [(MINUTE, 12), (15 * SECOND, 40)])
def test_churn_past_the_series_limit_evicts_the_idle_and_keeps_the_firing(step, limit):
    """A few new pods replace the last every two hours, which fits. Then a flood of them does not."""
    outage, flood = day(2, 18), day(2, 19)
    steady = flat(2 * DAY, step).noisy(2).changed(outage, 3 * HOUR, lambda value: value - 80)
    signals = {"steady": steady}

    def add_pods(name, count, begin, duration):
        for i in range(count):
            life = flat(duration, step).noisy(2, len(signals))
            signals[f'cpu{{pod="{name}-{i}"}}'] = Signal(life.offset + begin, life.value)

    for begin in range(0, outage, 2 * HOUR):
        add_pods(begin // HOUR, limit // 4, begin, 2 * HOUR)
    churned = list(signals)
    add_pods("flood", 3 * limit, flood, HOUR)

    outcome = replay(signals, limits={"series": limit}, signals=False)

    assert len(churned) > 3 * limit
    assert all(len(outcome.rows(key=key)) == len(signals[key].value) for key in churned)
    assert len(outcome.engine.units()) <= limit
    [page] = outcome.pages(outage, key="steady")
    assert outcome.end_of(page).resolution == "recovered"
    sent = sum(len(signal.value) for signal in signals.values())
    assert outcome.result.refused.total() == sent - len(outcome.result.rows) > 0
    [alert] = outcome.pages(kind="pipeline")
    assert flood <= outcome.offset(alert.at) < flood + HOUR
    assert "limits.series" in alert.summary


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("offset", [-3, 3])
def test_a_frozen_value_pages_whatever_the_direction(direction, offset):
    signal = flat(6 * DAY, MINUTE).noisy(5).changed(day(6, 9), 3 * HOUR, 100.37 + offset)

    [page] = replay(signal, rules=[{"direction": direction}]).pages(LEARNED)

    assert page.shape == "frozen"
