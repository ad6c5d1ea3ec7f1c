"""The single-series kernels against slow and obvious twins."""

import numpy as np
import pandas as pd
import pytest

from monitor.core.clock import DAY, MINUTE
from monitor.engine.runtime.incidents import CALM, INCIDENT, QUIET_POINTS, Change, advance_incident
from monitor.engine.series import tails
from monitor.engine.series.cycles import consensus, finite_median, running_median, smoothed
from monitor.engine.series.features import FEATURES, NOISE, UP
from monitor.engine.series.history import HISTORY, Grid, grid_of, lay_grid, remember
from monitor.engine.series.seasons import Folded, likely_period
from tests.support.signals import MONDAY, random

SEEDS = pytest.mark.parametrize("seed", range(5))


def holed(rng, shape):
    return np.where(rng.random(shape) < 0.2, np.nan, rng.integers(-5, 6, shape) / 2)


@SEEDS
def test_medians_skip_gaps(seed):
    values = holed(random(seed), 200)

    for count in range(4, 200, 7):
        assert finite_median(values[:count]) == np.nanmedian(values[:count])
    rolled = pd.Series(values).rolling(9, center=True, min_periods=1).median()
    np.testing.assert_array_equal(running_median(values, 4), rolled)


@SEEDS
def test_consensus_is_the_median_with_ties_broken_towards_zero(seed):
    matrix = holed(random(seed), (6, 50))

    def twin(column):
        votes = [vote for cycle, vote in enumerate(column) if cycle != 2 and np.isfinite(vote)]
        return np.median(votes if len(votes) % 2 else [*votes, 0])

    assert consensus(matrix, 2).tolist() == [twin(column) for column in matrix.T]


def test_smoothing_wraps_around_the_cycle():
    assert smoothed(np.array([4.0, 0, 0, 0, 0]), 1).tolist() == [2, 1, 0, 0, 1]


@SEEDS
def test_a_ring_holds_the_means_of_the_latest_bins(seed):
    rng, history = random(seed), np.zeros(1, HISTORY)[0]
    lay_grid(history, 20_000, MONDAY, 1e9)
    moments = MONDAY - history["origin"] + np.cumsum(rng.choice([20_000, 600_000], 4000, p=[0.98, 0.02]))
    values = 1e9 + rng.normal(size=len(moments))
    for moment, value in zip(moments, values, strict=True):
        remember(history, moment, value, 0.0)

    grid = grid_of(history["fine"])

    means = pd.Series(values - 1e9).groupby(moments // MINUTE).mean()
    assert grid.end == moments[-1] // MINUTE
    np.testing.assert_allclose(grid.values, means.reindex(range(grid.first, grid.end)), atol=1e-5)


@pytest.mark.parametrize("points", [30, 700, 5000])
def test_the_reach_is_read_from_the_ranks_of_block_peaks(points):
    sizes, state = random(points).exponential(1, points), np.zeros(1, tails.TAILS)[0]
    tails.clear_tails(state)
    for size in sizes:
        tails.observe(state, np.full(FEATURES, size))
        tails.close_full_block(state, DAY)
    tails.read_reach(state, np.full(FEATURES, 1e-9), DAY)

    length = state["block_points"]
    peaks = np.sort(sizes[: points // length * length].reshape(-1, length).max(axis=1)[-tails.BLOCKS :])[::-1]
    middle = peaks[int(tails.REACH_FROM * len(peaks)) : int(tails.REACH_TO * len(peaks))]
    widening = (tails.FULL_BLOCK / length) ** tails.SHORT_BLOCK_POWER
    assert state["reach"][NOISE, UP] == pytest.approx(widening * middle.mean(), 1e-5)


@pytest.mark.parametrize("minutes", [7, 45, 60, 97.5, 200])
def test_a_period_is_found_and_its_profile_fitted(minutes):
    grid = Grid(12345, MINUTE, np.zeros(719))
    clean = 10 * np.sin(2 * np.pi * grid.moments / (minutes * MINUTE))
    grid = grid.less(-clean - 0.01 * np.arange(719) - random(1).normal(0, 0.5, 719))

    period = likely_period(grid, 1, 240 * MINUTE)

    assert period == pytest.approx(minutes * MINUTE, rel=0.01)
    profile = Folded(grid, int(minutes * MINUTE), 240).fit()
    phases = (np.arange(len(profile)) + 0.5) / len(profile)
    np.testing.assert_allclose(profile, 10 * np.sin(2 * np.pi * phases), atol=1)


@SEEDS
def test_noise_has_no_period(seed):
    assert likely_period(Grid(0, MINUTE, random(seed).normal(size=719)), 1, 240 * MINUTE) is None


@SEEDS
def test_an_incident_starts_above_one_and_ends_after_a_calm(seed):
    scores, incident = (
        random(seed).choice([0.1, 0.9, 2], 3000, p=[0.92, 0.05, 0.03]),
        np.zeros(1, INCIDENT)[0],
    )
    expected, firing = [], False
    for i, score in enumerate(scores):
        recovered = firing and scores[max(i - QUIET_POINTS + 1, 0) : i + 1].max() <= CALM
        expected.append(
            Change.RECOVERED if recovered else Change.FIRED if score > 1 and not firing else Change.NONE
        )
        firing = (firing or score > 1) and not recovered

    assert [advance_incident(incident, i * MINUTE, score, 0) for i, score in enumerate(scores)] == expected
