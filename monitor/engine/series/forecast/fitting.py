"""Making a day's plan from the history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, WEEK
from monitor.engine.series.forecast.arrays import (
    SIGNS,
    Values,
    days_known,
    highest,
    median,
    quantile,
    shifts,
    widened,
)
from monitor.engine.series.forecast.cycles import cycle_over
from monitor.engine.series.forecast.days import Trend, day_types, remove_trend
from monitor.engine.series.forecast.history import DOWN, HIGH, JUMP, LOW, MEAN, UP, coarse_grid, grid_of
from monitor.engine.series.forecast.plan import BIN
from monitor.engine.series.forecast.precedents import monthly, recurring
from monitor.engine.series.forecast.ranges import (
    JOB_HEIGHT,
    LEAST_LOOSE,
    habit_and_noise,
    noise_profile,
    owed_jobs,
    usual_jumps,
)
from monitor.engine.series.forecast.seasons import MAX_CYCLES, Season, Seasons

MOST_DAYS = 8 * 7
PRECEDENT_SIZE = 1.7
"""A departure is a precedent only if it went this many times as far as the series usually does."""


class Fit(NamedTuple):
    bins: NDArray[np.void]
    level: float
    slope: float
    """A day."""
    daily: bool = False
    weekly: bool = False
    proportional: bool = False


def fit_day(history: np.void, cycle: np.void, day: int, seasons: Seasons, grain: float) -> Fit:
    """Days are numbered in local time."""
    grid, zero = coarse_grid(history), -float(history["anchor"])
    bins = max(DAY // grid.width, 1)
    out, first = np.zeros(bins, BIN), max(grid.first // bins, day - MOST_DAYS) * bins
    timeline = grid.between(first, (day + 1) * bins)
    if not np.fmin.reduce(timeline[:JUMP], None) < np.fmax.reduce(timeline[:JUMP], None):  # a constant
        out["curve"] = constant = quantile(grid.bins[MEAN], 0.5)
        return Fit(out, constant - zero, 0.0)
    if cycle["trusted"]:
        timeline[:JUMP] -= cycle_over(cycle, first, (day + 1) * bins, grid.width)
    days = timeline.reshape(4, -1, bins)
    trend = remove_trend(days, zero)

    by_weekday = (seasons is None or WEEK in seasons) and grid.width <= DAY
    like, usual = day_types(days[MEAN]) if by_weekday else (np.ones(days.shape[1], bool), days[MEAN])
    known = np.isfinite(days[MEAN]).any(axis=1)
    most = MAX_CYCLES if bins >= 12 else MOST_DAYS
    every = days[:, np.flatnonzero(known)[-most:]]
    own = days[:, np.flatnonzero(like & known)[-most:]] if (like & known).sum() > 1 else every
    curve, daily = _curve(own[MEAN], seasons)
    weekly = not like.all()

    timing, leeway, broad = _slack_in_time(curve)
    recent = np.isfinite(own[JUMP]).any(axis=1)
    own = own[:, recent] if recent.any() else every
    if bins < 12 and own.shape[1] > 3:  # the step from one bin to the next is mostly season
        own[JUMP] = np.abs(own[MEAN] - np.roll(own[MEAN], 1, axis=0))
    levels = (
        np.maximum(curve - zero, np.ptp(curve) / 50) if daily and trend.proportional and bins > 24 else None
    )
    noise = noise_profile(own[JUMP], (every if own.shape[1] < 4 else own)[JUMP], levels, grain)
    _fill_ranges(out, own, noise, curve, timing, widened(curve - broad, bins // 72), grain)
    seen = _precedents(days, usual if weekly else np.broadcast_to(curve, usual.shape), curve - broad)
    if grid.width <= DAY:
        seen = np.fmax(seen, monthly(grid_of(history["months"]), day, bins))
    seen[~(seen > PRECEDENT_SIZE * np.vstack([(out["habit"] + out["noise"]).T - timing, out["jump"]]))] = 0
    leeway = np.maximum(leeway, timing + seen[:2])
    weekdays = (day + 3 - np.arange(len(known))[::-1]) % 7  # from Monday
    if by_weekday and weekdays[-1] >= 4 and not known[:-1][weekdays[:-1] == weekdays[-1]].any():
        leeway[DOWN] = np.maximum(
            leeway[DOWN], curve - curve.min()
        )  # a first weekend may be as quiet as the night
    out["leeway"], out["jump"] = leeway.T, np.maximum(out["jump"], seen[2])
    out["noise"] = np.maximum(out["noise"], LEAST_LOOSE * seen[:2].T)
    _fill_curve(out, curve, trend, zero)
    level = trend.level if daily or weekly or trend.slope else curve[0]
    return Fit(out, level - zero, trend.slope, daily, weekly, trend.proportional and (daily or weekly))


def _curve(means: Values, seasons: Seasons) -> tuple[Values, bool]:
    """The usual day, and whether it is anything but flat."""
    if means.shape[1] > 1 and days_known(means) > 1.9 and (seasons is None or {DAY, WEEK} & {*seasons}):
        season = Season(means)
        if season.helps or seasons:
            return season.curve(), True
    return np.full(means.shape[1], quantile(means, 0.5)), False


def _slack_in_time(curve: Values) -> tuple[Values, Values, Values]:
    """For each side: the room to come a quarter hour early or late, and an hour, as after a clock change.

    The hour applies only to the curve without its short jobs, which is the third result.
    """
    hour, quarter = len(curve) // 24, len(curve) // 72
    broad = median(shifts(curve, max(2 * hour, 1), max(2 * hour, 1)))
    timing = widened(SIGNS * curve, quarter) - SIGNS * curve
    return timing, np.maximum(timing, widened(SIGNS * broad, hour + quarter) - SIGNS * broad), broad


def _fill_ranges(
    out: NDArray, own: Values, noise: Values, curve: Values, timing: Values, jobs: Values, grain: float
) -> None:
    out["jump"], slack = usual_jumps(own[JUMP], noise, grain)
    if slack < len(curve) // 12 or (jobs > JOB_HEIGHT * noise).any():
        out["owed"] = owed_jobs(own[HIGH], own[MEAN], grain)
    sharp = timing.max(axis=0) > 2 * quantile(noise, 0.5)
    for side, (sign,) in enumerate(SIGNS):
        habit, out["noise"][:, side] = habit_and_noise(
            sign * own[LOW + side], sign * own[MEAN], sign * curve, timing[side], sharp, noise
        )
        out["habit"][:, side] = timing[side] + habit
        if len(curve) < 12:  # so few points that the curve has fitted some of their noise
            out["noise"][:, side] = np.maximum(out["noise"][:, side], 0.8 * out["jump"])
    tall = out["habit"][:, UP] - timing[UP]
    if (
        job := tall > JOB_HEIGHT * quantile(tall + out["noise"][:, UP], 0.5)
    ).any():  # it may begin anywhere there
        out["jump"][job] = np.fmax(out["jump"], np.minimum(tall, quantile(highest(own[JUMP]), 0.5)))[job]
    out["noise"] = np.maximum(out["noise"], LEAST_LOOSE / 2 * jobs[:, None])


def _precedents(days: Values, usual: Values, jobs: Values) -> Values:
    """How far below and above their `usual` curves, and by what jumps, earlier days went at this time."""
    days, usual = days[:, -15:], usual[-15:]
    edges = widened(SIGNS[:, None] * usual, days.shape[2] // 72)
    extremes, means = SIGNS[:, None] * days[LOW : HIGH + 1] - edges, SIGNS[:, None] * days[MEAN] - edges
    seen = recurring(np.concatenate([extremes, days[JUMP:]]), np.concatenate([means, np.fmax(*means)[None]]))
    if len(usual) > 1:  # a job that did not run yesterday has been paged for, and may have moved
        seen[DOWN] = np.fmax(seen[DOWN], np.minimum(widened(usual[-2] - days[LOW, -2], 1), jobs))
    return seen


def _fill_curve(out: NDArray, curve: Values, trend: Trend, zero: float) -> None:
    rise = trend.slope * ((np.arange(-1, len(curve) + 1) + 0.5) / len(curve) - 0.5)
    around = np.concatenate([curve[:1], curve, curve[-1:]])
    around += rise * ((around - zero) / (trend.level - zero) if trend.proportional else 1)
    out["curve"], steps = around[1:-1], np.diff(around) / 2
    out["slope"][:, 0], out["slope"][:, 1] = -steps[:-1], steps[1:]
