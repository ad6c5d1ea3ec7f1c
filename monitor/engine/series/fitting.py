"""Fitting a series' model: up to three seasons, each on what the last one left, and then the trend."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, WEEK
from monitor.core.jit import kernel
from monitor.engine.series.cycles import finite_median, row_medians, running_median
from monitor.engine.series.forecast import profile_at, season_at, store_profile
from monitor.engine.series.history import Grid, grid_of, move_anchor
from monitor.engine.series.learn import forget_errors
from monitor.engine.series.routines import find_bursts, fit_noise
from monitor.engine.series.seasons import Folded, likely_period

Seasons = tuple[int, ...] | None
"""The periods that a rule has fixed, or None to find them."""

LONGEST_SHORT = 4 * HOUR
SEARCH_SPAN = 2 * WEEK
WORTH_IT = 0.9
"""A season must bring the error on unseen cycles down to this share."""
DIVISOR_HANDICAP, ODD_HANDICAP = 0.9, 1.2
"""Against the day, a period that divides it wins a tie, and any other must be clearly better."""
LASTING_TIME = 2 * HOUR
LASTING_SIZE = 6.0
"""Last week is a precedent where it departed for that long, by this many median deviations."""
LASTING_MARGIN = 1.25
_NEAR_WORST = 3.2
"""For normal errors, the 99th percentile over the mean."""


def periods(model: np.void) -> tuple[int, ...]:
    names = ("short", "long") if model["tentative"] else ("short", "long", "weekly")
    return tuple(int(model[name]["period"]) for name in names if model[name]["period"])


def fit(series: np.void, time: int, seasons: Seasons) -> None:
    model, history = series["model"], series["history"]
    coarse = grid_of(history["coarse"])
    recent = coarse.latest(DAY)
    centre = finite_median(recent.values)
    if np.isnan(centre):
        return
    before, old_seasons = periods(model), seasons_over(model, recent.moments)
    rest = _fit_seasons(model, grid_of(history["fine"]), coarse, seasons)

    model["level"] += model["slope"] * min(time - model["level_at"], WEEK)
    model["level"] += finite_median(old_seasons - seasons_over(model, recent.moments))
    model["level_at"], model["slope"] = time, 0.0 if seasons == () else _slope(rest)
    if periods(model) != before:
        rest = rest.latest(WEEK)
        rest = rest.less(model["slope"] * (rest.moments - rest.moments[-1]))
        now = rest.latest(max(min(DAY, time - int(series["normal_since"])), 2 * rest.width))
        if np.isfinite(level := finite_median(now.values)):
            model["level"] = history["anchor"] + level
        if set(periods(model)) - set(before):
            forget_errors(series, _typical_error(rest))
    fit_noise(
        model["noise"], grid_of(history["jumps"]), int(series["intake"]["step"]), series["spread"]["least"]
    )
    find_bursts(model, coarse)
    move_anchor(history, centre)


def _fit_seasons(model: np.void, fine: Grid, coarse: Grid, seasons: Seasons) -> Grid:
    """Gives what the seasons leave of the coarse history."""
    fixed, weekly = seasons is not None, seasons is None or WEEK in seasons
    _fit_best(model["short"], fine, _candidates(seasons, fine, 0, LONGEST_SHORT), fixed)
    rest = _without(model["short"], coarse, fine.width)
    _fit_best(model["long"], rest, _candidates(seasons, rest, LONGEST_SHORT, WEEK - 1), fixed)
    rest = _without(model["long"], rest, rest.width)
    if model["tentative"]:
        model["weekly"]["period"] = 0
    _fit_best(model["weekly"], rest, [WEEK] if weekly else [], fixed)
    rest = _without(model["weekly"], rest, rest.width)
    model["tentative"] = weekly and WEEK - 2 * DAY <= rest.span < 2 * WEEK and rest.width <= DAY
    if model["tentative"]:
        _tolerate_last_week(model["weekly"], rest.latest(WEEK))
    return rest


def _candidates(seasons: Seasons, grid: Grid, above: int, up_to: int) -> list[int]:
    if seasons is not None:
        return sorted((season for season in seasons if above < season <= up_to), reverse=True)[:1]
    found = likely_period(grid.latest(SEARCH_SPAN), above + 1, min(up_to, WEEK // 2))
    usual = [DAY] if above < DAY <= up_to else []
    return usual + ([found] if found and above < found <= up_to and found % DAY else [])


def _fit_best(profile: np.void, grid: Grid, candidates: list[int], fixed: bool) -> None:
    """Store the candidate that forecasts best, if any is worth having."""

    def cost(trial: Folded) -> float:
        handicap = ODD_HANDICAP if DAY % trial.period else DIVISOR_HANDICAP
        return trial.cost * (1.0 if trial.period == DAY else handicap)

    def is_worthy(trial: Folded) -> bool:
        """A gain on few bins may be luck. A season that is in use stays while it gains at all."""
        return trial.error < (
            1.0 if trial.period == in_use else min(WORTH_IT, 1 - 2 / np.sqrt(trial.matrix.size))
        )

    in_use, profile["period"] = int(profile["period"]), 0
    usable = [period for period in candidates if 2 * grid.width <= period <= grid.span // 2]
    trials = [Folded(grid, period, len(profile["values"])) for period in usable]
    if worthy := [trial for trial in trials if fixed or is_worthy(trial)]:
        best = min(worthy, key=cost)
        store_profile(profile, best.period, best.fit())


def _tolerate_last_week(profile: np.void, week: Grid) -> None:
    """Until two weeks can be compared, what lasted for hours a week ago may happen again."""
    lasting = running_median(week.values - finite_median(week.values), max(LASTING_TIME // week.width, 1))
    lasting[~(np.abs(lasting) > LASTING_SIZE * finite_median(np.abs(lasting)))] = 0
    values = np.zeros(WEEK // week.width)
    values[(week.first + np.arange(len(lasting))) % len(values)] = LASTING_MARGIN * lasting
    store_profile(profile, WEEK, values)


def _typical_error(rest: Grid) -> float:
    """The mean error as the near-worst suggests it: one incident does not count, but a daily miss does."""
    errors = np.abs(rest.values[np.isfinite(rest.values)] - finite_median(rest.values))
    return float(np.sort(errors)[-min(2 + len(errors) // 100, len(errors))]) / _NEAR_WORST


def _slope(rest: Grid) -> float:
    """The least of the slopes between four stretches of the recent past, if they all point one way."""
    values = rest.latest(max(8 * DAY, 32 * rest.width)).values
    stretch = len(values) // 4
    if stretch < 4 or rest.span < 2 * DAY:  # so short a rise may be one side of a cycle
        return 0.0
    slopes = np.diff(row_medians(values[-4 * stretch :].reshape(4, stretch))) / (stretch * rest.width)
    if not ((slopes > 0).all() or (slopes < 0).all()):
        return 0.0
    return float(slopes[np.abs(slopes).argmin()])


def _without(profile: np.void, grid: Grid, part: int) -> Grid:
    return grid.less(_binned(profile, grid.moments, grid.width, part)) if profile["period"] else grid


@kernel
def _binned(profile: np.void, moments: NDArray, width: int, part: int) -> NDArray:
    """A profile's mean over each bin of `width`, sampled every `part`."""
    means, parts = np.zeros(len(moments)), width // part
    for i in range(len(moments)):
        for j in range(parts):
            means[i] += profile_at(profile, moments[i] + (2 * j + 1 - parts) * part // 2) / parts
    return means


@kernel
def seasons_over(model: np.void, moments: NDArray) -> NDArray:
    values = np.empty(len(moments))
    for i in range(len(moments)):
        values[i] = season_at(model, moments[i])
    return values
