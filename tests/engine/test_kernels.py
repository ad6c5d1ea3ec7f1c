"""The single-series kernels against slow and obvious twins."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from monitor.core.clock import MINUTE
from monitor.core.records import dtype_of
from monitor.engine.runtime.incidents import CALM, INCIDENT, QUIET_POINTS, Change, advance_incident
from monitor.engine.series.forecast import arrays
from monitor.engine.series.forecast.cycles import folded, likely_period
from monitor.engine.series.forecast.history import History, coarse_grid, lay_grid, move_anchor, remember
from monitor.engine.series.forecast.rings import Grid, bins_of, store_grid
from monitor.engine.series.forecast.seasons import day_types, decompose, level_days
from tests.support.signals import MONDAY, random

SEEDS = pytest.mark.parametrize("seed", range(5))


def holed(rng, shape):
    return np.where(rng.random(shape) < 0.2, np.nan, rng.integers(-5, 6, shape) / 2)


@SEEDS
def test_the_arithmetic_skips_gaps(seed):
    rows = holed(random(seed), (9, 50))

    np.testing.assert_array_equal(arrays.median(rows, False), np.nanmedian(rows, axis=0))
    np.testing.assert_array_equal(arrays.median(rows, True), np.nanquantile(rows, 0.5, 0, method="lower"))
    for values in (rows.ravel(), rows[0] + random(seed).random(50), rows[0, :1] * 0 + 1, np.ones(7)):
        for share in (0.0, 0.03, 0.5, 0.7, 1.0):
            twin = pd.Series(values).quantile(share, "lower")
            np.testing.assert_equal(arrays.quantile(values, share), twin)
    around = pd.Series(np.tile(rows[0], 3)).rolling(7, center=True, min_periods=1).max()[50:100]
    np.testing.assert_array_equal(arrays.widened(rows[0], 3), around)
    joined = pd.Series(rows[0]).interpolate(limit_direction="both")
    np.testing.assert_allclose(arrays.filled(rows[0], 0.0), joined, atol=1e-12)


@SEEDS
def test_the_history_holds_each_bins_mean_and_extremes(seed):
    rng, history = random(seed), np.zeros(1, dtype_of(History))[0]
    history["anchor"] = 1e9
    lay_grid(history, 20_000, MONDAY)
    moments = MONDAY - history["origin"] + np.cumsum(rng.choice([20_000, 3_000_000], 4000, p=[0.98, 0.02]))
    values, jumps = rng.normal(size=len(moments)), rng.random(len(moments))
    for count, (moment, value, jump) in enumerate(zip(moments, values, jumps, strict=True)):
        remember(history, moment, 1e9 + value, jump, 0.0)
        if count == 1234:
            move_anchor(history, 0.5)

    grid = coarse_grid(history)

    bins = pd.DataFrame({"value": values - 0.5, "jump": jumps}).groupby(moments // (15 * MINUTE))
    twin = pd.concat([bins.value.mean(), bins.value.min(), bins.value.max(), bins.jump.max()], axis=1)
    assert (grid.first, grid.end - 1) == (twin.index[0], twin.index[-1])
    (mean, low, high, jump), twins = grid.bins, twin.reindex(range(grid.first, grid.end)).to_numpy().T
    np.testing.assert_allclose(mean, twins[0], rtol=3e-3, atol=2e-3)
    sizes = [twins[0] - twins[1], twins[2] - twins[0], twins[3]]
    np.testing.assert_allclose([mean - low, high - mean, jump], sizes, rtol=0.018, atol=1e-3)


@SEEDS
def test_a_ring_of_sizes_gives_back_what_was_stored_whatever_their_scale(seed):
    rng, ring = random(seed), np.zeros(1, dtype_of(History))[0]["extremes"]
    sizes = rng.exponential(1, (3, 1000)).clip(0.01) * np.repeat(10.0 ** rng.integers(-9, 12, 25), 40)
    sizes[:, 1:] *= rng.choice([1, 0, np.nan], 999, p=[0.8, 0.1, 0.1])
    grid = Grid(40 * int(rng.integers(10**4)), MINUTE, sizes)

    store_grid(ring, grid)

    np.testing.assert_allclose(bins_of(ring, grid.first, grid.end), sizes, rtol=0.018)
    assert np.isnan(bins_of(ring, grid.first - 1000, grid.first)).all()


@SEEDS
def test_weekends_are_told_from_working_days_under_a_trend(seed):
    rng, count = random(seed), 22 + seed
    working = np.arange(count) % 7 < 5
    means = 100 + np.outer(np.where(working, 50, 10), np.sin(np.arange(96) * np.pi / 96))
    means += 2 * np.arange(count * 96).reshape(-1, 96) / 96 + rng.normal(size=means.shape)
    days = np.array([means, means, means, np.ones_like(means)])

    slope, _ = level_days(days, 0.0)

    assert slope == pytest.approx(2, rel=0.1)
    assert day_types(days, True)[0][-1].tolist() == (working == working[-1])[-7:].tolist()


@pytest.mark.parametrize("slope", [0, 0.02])
def test_stl_gives_the_latest_trend_and_cycle(slope):
    cycle = 10 * np.sin(np.arange(7 * 24) * 2 * np.pi / 24) * np.repeat([1, 1, 1, 1, 1, 0.2, 0.2], 24)
    line = 50 + slope * np.arange(4 * len(cycle))

    trend, season = decompose(
        line + np.tile(cycle, 4) + random().normal(0, 0.2, len(line)), len(cycle), slope > 0
    )

    assert trend == pytest.approx(line[-1], abs=0.3)
    np.testing.assert_allclose(season, cycle, atol=0.6)


@pytest.mark.parametrize("minutes", [7, 45, 60, 97.5, 200])
def test_a_period_is_found_and_its_curve_fitted(minutes):
    grid = Grid(12345, MINUTE, np.zeros((1, 719)))
    clean = 10 * np.sin(2 * np.pi * grid.moments / (minutes * MINUTE))
    grid.bins[0] = clean + 0.01 * np.arange(719) + random(1).normal(0, 0.5, 719)

    period = likely_period(grid, 1, 240 * MINUTE)

    assert period == pytest.approx(minutes * MINUTE, rel=0.01)
    curve = folded(grid, int(minutes * MINUTE)).curve()
    phases = (np.arange(len(curve)) + 0.5) / len(curve)
    np.testing.assert_allclose(curve - curve.mean(), 10 * np.sin(2 * np.pi * phases), atol=1)


@SEEDS
def test_noise_has_no_period(seed):
    assert likely_period(Grid(0, MINUTE, random(seed).normal(size=(1, 719))), 1, 240 * MINUTE) is None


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


def test_the_rehearsal_compiles_the_plan_and_not_the_loop(tmp_path):
    command = [sys.executable, "-m", "monitor.engine.series.rehearsal"]
    subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)

    compiled = {path.name.split("-")[0] for path in tmp_path.rglob("*.nbi")}
    assert {"ranges.fill_ranges", "seasons.compare", "seasons.smoothed", "arrays.filled"} <= compiled
    assert "loop.run" not in compiled
