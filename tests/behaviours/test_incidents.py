"""What must page, how often, and how it ends."""

import numpy as np
import pytest

from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from tests.support.replay import KEY, replay
from tests.support.signals import Signal, day, flat, random, wave

LEARNED = day(3)
STEPS = pytest.mark.parametrize("step", [MINUTE, 5 * MINUTE])


@pytest.mark.parametrize(
    ("step", "duration", "unit"),
    [(MINUTE, 20 * MINUTE, 1), (5 * MINUTE, 5 * MINUTE, 1e-3), (5 * MINUTE, HOUR, 1e6), (HOUR, 2 * HOUR, 1)],
)
def test_a_peak_that_falls_to_the_nightly_level_pages_once(step, duration, unit):
    usual, begin = wave(12 * DAY, step, daily_growth=1.5), day(10, 12)
    nightly = usual.value[usual.during(day(10), step)][0]
    signal = usual.changed(begin, duration, nightly).noisy(2).mapped(lambda value: value * unit)

    outcome = replay(signal)

    [page] = outcome.pages(LEARNED)
    assert begin <= outcome.offset(page.at) < begin + 3 * step
    assert outcome.end_of(page).resolution == "recovered"


@pytest.mark.parametrize(
    ("step", "errors"), [(MINUTE, 500), (5 * MINUTE, 500), (HOUR, 500), (5 * MINUTE, 1e12)]
)
def test_errors_after_a_week_of_none_page_with_finite_scores(step, errors):
    outcome = replay(flat(8 * DAY, step, 0).changed(WEEK, 3 * step, errors))

    assert outcome.paged_at() == [WEEK]
    assert np.isfinite(outcome.rows()["score"]).all()
    for column in ("lof", "iforest"):  # a point that is not judged has neither
        assert np.array_equal(np.isfinite(outcome.rows()[column]), np.array(outcome.states()) != "learning")


@pytest.mark.parametrize(("copies", "share", "unit"), [(400, 0.8, 1), (900, 0.95, 1), (3000, 0.5, 1000)])
def test_a_value_near_a_much_repeated_one_is_normal_and_a_far_one_pages(copies, share, unit):
    count = round(copies / share)
    usual = np.where(random(1).random(count) < share, 0.1, random(2).uniform(0.1, 0.2, count))
    value = np.concatenate([usual, [0.103], np.full(30, 0.1), [80]]) * unit
    signal = Signal(np.arange(len(value)) * MINUTE, value)

    outcome = replay(signal)

    assert outcome.states(count * MINUTE, MINUTE) == ["normal"]
    assert outcome.paged_at(count * MINUTE) == [signal.offset[-1]]


@pytest.mark.parametrize("points", [1, 10])
@pytest.mark.parametrize(
    "mean",
    [
        pytest.param(flat(9 * DAY, MINUTE, 20), id="steady 20"),
        pytest.param(flat(9 * DAY, 5 * MINUTE, 5000), id="steady 5000"),
        pytest.param(wave(9 * DAY, 5 * MINUTE, level=222, swing=200), id="22 at night, 422 by day"),
    ],
)
def test_traffic_that_drops_to_zero_pages(mean, points):
    begin, duration = day(9), points * int(mean.offset[1])

    outcome = replay(mean.counted().changed(begin, duration, 0))

    assert len(outcome.pages(begin, duration)) == 1


@pytest.mark.parametrize(
    ("step", "hour"), [*((5 * MINUTE, hour) for hour in range(0, 24, 3)), (MINUTE, 10.5)]
)
def test_a_long_outage_is_one_alert_and_is_not_learned(step, hour):
    """Between them the outages cover a whole day, and so whichever moments the models are rebuilt at."""
    usual, begin, duration = wave(10 * DAY, step), day(8, hour), 3 * HOUR

    outcome = replay(usual.noisy(2).changed(begin, duration, lambda value: 0.2 * value))

    [page] = outcome.pages(LEARNED)
    end = outcome.end_of(page)
    assert outcome.rows(begin + 2 * step, duration - 2 * step)["firing"].all()
    assert end.resolution == "recovered"
    assert outcome.offset(end.ends_at) >= begin + duration - step
    for start in (begin, begin + DAY):
        expected = outcome.rows(start, duration)["expected"]
        np.testing.assert_allclose(expected, usual.value[usual.during(start, duration)], rtol=0.1)


@pytest.mark.parametrize(
    ("step", "swing", "shift"),
    [(MINUTE, 0, 40), (5 * MINUTE, 0, -40), (5 * MINUTE, 30, 500), (15 * MINUTE, 30, 60)],
)
def test_a_lasting_step_pages_once_and_becomes_the_new_normal(step, swing, shift):
    begin, spike = day(8, 9), day(11, 14)
    signal = wave(12 * DAY, step, swing=swing).noisy(2).changed(begin, WEEK, lambda value: value + shift)

    outcome = replay(signal.changed(spike, step, lambda value: value + 40))

    shifted, spiked = outcome.pages(LEARNED)
    end = outcome.end_of(shifted)
    assert begin <= outcome.offset(shifted.at) < begin + 3 * step
    assert end.resolution == "new_normal"
    assert outcome.offset(end.at) - begin >= 6 * HOUR
    assert outcome.offset(spiked.at) == spike


@STEPS
@pytest.mark.parametrize("point", [3, 25, 200])
def test_a_spike_while_learning_leaves_no_echo_and_hides_no_outage(step, point):
    usual, spike, outage = wave(10 * DAY, step), point * step, day(10, 15)
    signal = usual.noisy(2).changed(spike, step, lambda value: 100 * value).changed(outage, HOUR, 5)

    outcome = replay(signal)

    for echo in (spike + DAY, spike + 2 * DAY):
        assert not outcome.pages(echo - HOUR, 2 * HOUR)
        assert outcome.rows(echo - HOUR, 2 * HOUR)["expected"].max() < 1.2 * usual.value.max()
    assert outcome.paged_at(LEARNED) == [outage]


@STEPS
@pytest.mark.parametrize("size", [30, -30, 1000])
@pytest.mark.parametrize("days", [(6, 7, 8), (5, 8, 11)], ids=["days running", "days apart"])
def test_the_same_incident_pages_each_time(step, size, days):
    begins = [day(number, hour) for number, hour in zip(days, (4, 15, 10), strict=True)]
    signal = wave(days[-1] * DAY, step).noisy(2)
    for begin in begins:
        signal = signal.changed(begin, 20 * MINUTE, lambda value: value + size)

    paged = replay(signal).paged_at(LEARNED)

    assert len(paged) == 3
    assert all(0 <= at - begin < 20 * MINUTE for at, begin in zip(paged, begins, strict=True))


@pytest.mark.parametrize(
    ("step", "swing", "duration", "size"),
    [
        (MINUTE, 50, 4 * HOUR, 30),
        (MINUTE, 0, 12 * HOUR, 30),
        (5 * MINUTE, 50, 12 * HOUR, 40),
        (5 * MINUTE, 0, 6 * HOUR, -30),
    ],
)
def test_a_leak_pages_before_it_is_absorbed(step, swing, duration, size):
    begin = day(8, 5)
    signal = wave(begin + duration, step, swing=swing).noisy(2)

    outcome = replay(signal.changed(begin, duration, lambda value: value + np.linspace(0, size, len(value))))

    assert len(outcome.pages(begin)) == 1


@STEPS
@pytest.mark.parametrize("swing", [0, 20])
def test_a_lively_series_that_freezes_pages(step, swing):
    usual, begin, duration = wave(8 * DAY, step, swing=swing), day(8, 10.5), 3 * HOUR
    plausible = usual.value[usual.during(begin, duration)].mean() + 0.37

    outcome = replay(usual.noisy(5).changed(begin, duration, plausible))

    assert len(outcome.pages(begin, duration)) == len(outcome.pages(LEARNED)) == 1


@STEPS
@pytest.mark.parametrize("swing", [0, 50])
def test_noise_that_triples_pages(step, swing):
    usual, begin, duration = wave(8 * DAY, step, swing=swing), day(8, 9), 60 * step
    louder = usual.noisy(6, seed=1).value[usual.during(begin, duration)]

    outcome = replay(usual.noisy(2).changed(begin, duration, louder))

    assert len(outcome.pages(begin, duration)) == len(outcome.pages(LEARNED)) == 1


@pytest.mark.parametrize("step", [30 * SECOND, MINUTE, 5 * MINUTE])
def test_a_score_that_hovers_around_one_is_one_incident(step):
    begin = day(4, 9)
    usual = flat(begin + 6 * HOUR, step).noisy(2)
    hovering = _values_that_hover(usual, begin, HOUR)

    outcome = replay(usual.changed(begin, HOUR, hovering))

    above = outcome.rows(begin, HOUR)["score"] > 1
    assert np.count_nonzero(above[1:] & ~above[:-1]) >= 2, "the score did not hover"
    [page] = outcome.pages(begin)
    assert outcome.end_of(page).resolution == "recovered"


def _values_that_hover(signal, begin, duration):
    """Feel for the values that put the score now a little above 1 and now a little below."""
    engine = replay(signal.only(signal.offset < begin)).engine
    [unit] = engine.units()

    def score(state, time, value):
        engine.release(unit)
        engine.load(unit, state)
        return engine.process(Batch.of([KEY], [time], [value])).rows["score"][0]

    values = []
    for i, time in enumerate(signal.time[signal.during(begin, duration)]):
        state, wanted = engine.dump(unit), 1.15 if i % 4 == 0 else 0.85
        values.append(min(np.arange(80.1, 125, 3), key=lambda v: abs(score(state, time, v) - wanted)))
        score(state, time, values[-1])
    return np.array(values)


@STEPS
def test_a_failure_at_the_same_hour_pages_three_nights_running(step):
    begins, signal = [day(night, 2) for night in (12, 13, 14)], flat(15 * DAY, step, 0.3)
    for begin in begins:
        signal = signal.changed(begin, 40 * MINUTE, 150)

    assert replay(signal.counted()).paged_at(LEARNED) == begins
