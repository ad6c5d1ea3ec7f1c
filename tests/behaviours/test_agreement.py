"""The band, the score and the sentence tell one story, whatever the unit."""

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from tests.support.replay import replay
from tests.support.signals import day, flat, wave, working_week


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
def test_a_point_scores_above_one_where_it_leaves_the_band(usual):
    signal = usual.changed(day(16, 12), 15 * MINUTE, lambda value: value * 2)
    signal = signal.changed(day(17, 14), HOUR, lambda value: value * 0.4)

    outcome = replay(signal)

    rows = outcome.rows(day(15))
    outside = (rows["value"] < rows["lower"]) | (rows["value"] > rows["upper"])
    assert outside.sum() >= 15
    assert (rows["score"][outside] >= 1).all()
    assert (rows["score"][~outside & ~rows["firing"]] <= 1).all()
    assert outcome.paged_at(day(15)) == [day(16, 12), day(17, 14)]
    for page in outcome.pages(day(15)):
        assert not page.lower <= page.value <= page.upper
        assert "inside the range" not in page.summary
