"""The band, the score and the sentence tell one story, whatever the unit."""

import re

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from tests.support.replay import replay
from tests.support.signals import day, flat, random, wave, working_week


@pytest.mark.parametrize("seed", range(3))
def test_whole_bytes_and_fractions_of_megabytes_page_alike(seed):
    burst = day(2, 20)
    in_bytes = flat(2 * DAY, MINUTE, 2e6).skewed(0.6, seed).changed(burst, 5 * MINUTE, 2e8).mapped(np.round)

    outcome = replay({"dirty_bytes": in_bytes, "dirty_mb": in_bytes.mapped(lambda value: value / 1e6)})

    assert outcome.paged_at(key="dirty_bytes") == outcome.paged_at(key="dirty_mb")
    assert burst in outcome.paged_at(key="dirty_mb")


@pytest.mark.parametrize(("step", "duration"), [(5 * SECOND, 20 * MINUTE), (MINUTE, 2 * DAY)])
def test_a_target_that_goes_down_was_expected_to_be_one(step, duration):
    signal = flat(duration + 30 * step, step, 1).changed(duration, 30 * step, 0)

    [page] = replay({"up": signal}).pages()

    assert page.summary.endswith("up is 0, expected 1.")


@pytest.mark.parametrize(
    "usual",
    [
        pytest.param(flat(18 * DAY, 5 * MINUTE).noisy(3), id="level"),
        pytest.param(wave(18 * DAY, 5 * MINUTE).skewed(0.04), id="daily"),
        pytest.param(working_week(18 * DAY, 5 * MINUTE, 500, 1500).counted(), id="weekly counts"),
    ],
)
def test_the_band_holds_the_ordinary_points_and_no_anomaly_moves_it(usual):
    signal = usual.changed(day(16, 12), 15 * MINUTE, lambda value: value * 2)
    signal = signal.changed(day(17, 14), HOUR, lambda value: value * 0.4)

    outcome = replay(signal)

    rows = outcome.rows(day(15))
    outside = (rows["value"] < rows["lower"]) | (rows["value"] > rows["upper"])
    changed = (signal.value != usual.value)[-len(rows) :]
    assert outside[changed].all() and outside[~changed].mean() < 0.01
    calm = replay(usual).rows(day(15))
    np.testing.assert_allclose(rows["upper"] - rows["lower"], calm["upper"] - calm["lower"], rtol=0.15)
    assert (rows["score"][~outside & ~rows["firing"]] <= 1).all()
    assert outcome.paged_at(day(15)) == [day(16, 12), day(17, 14)]
    for page in outcome.pages(day(15)):
        assert not page.lower <= page.value <= page.upper
        assert "inside the range" not in page.summary


@pytest.mark.parametrize("seed", range(12))
def test_shape_band_and_sentence_agree(seed):
    """On series that move between modes, stop, freeze and leap."""
    rng = random(seed)
    signal = wave(6 * DAY, 5 * MINUTE, 3000, rng.choice([0, 1500])).skewed(rng.choice([0, 0.01, 0.2]), seed)
    for begin in np.sort(rng.integers(DAY, 6 * DAY - HOUR, 14)):
        factor, duration = rng.choice([0, 0.5, 0.8, 1.5, 30]), rng.choice([5, 40, 600]) * MINUTE
        frozen = rng.random() < 0.2
        signal = signal.changed(begin, duration, lambda v, by=factor, still=frozen: v[0] if still else v * by)

    outcome = replay(signal.mapped(np.round) if seed % 2 else signal)

    rows = outcome.rows(DAY)
    assert (rows["lower"] <= rows["expected"]).all() and (rows["expected"] <= rows["upper"]).all()
    assert outcome.pages()
    for page in outcome.pages():
        said = re.match(r"(\w+): traffic is (\S+), expected (\S+?)(?: to (\S+?))?\.(?: |$)", page.summary)
        value, lower, upper = (
            float((text or said[3]).replace(",", "").replace("M", "e6")) for text in said.groups()[1:]
        )
        inside = page.lower <= page.value <= page.upper
        assert said[1].lower() == page.shape
        assert inside == (lower <= value <= upper) == ("inside the range, but" in page.summary)
        assert page.shape != "spike" or page.value > page.upper
        assert page.shape != "dip" or page.value < page.lower
