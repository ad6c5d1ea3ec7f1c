"""Making a day's plan from the history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, WEEK
from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    copy,
    days_known,
    fmax,
    highest,
    known,
    less,
    lift,
    mean,
    median,
    peaks,
    quantile,
    row,
    scaled,
    shifts,
    table,
    widened,
)
from monitor.engine.series.forecast.cycles import cycle_over
from monitor.engine.series.forecast.days import Days, day_types, latest_days, remove_trend
from monitor.engine.series.forecast.history import DOWN, HIGH, JUMP, LOW, MEAN, UP, bins_of, grid_of
from monitor.engine.series.forecast.plan import BIN
from monitor.engine.series.forecast.precedents import JUMPS, monthly, recurring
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
    grid, zero = grid_of(history["means"]), -float(history["anchor"])
    bins = max(DAY // grid.width, 1)
    out, first, end = np.zeros(bins, BIN), max(grid.first // bins, day - MOST_DAYS) * bins, (day + 1) * bins
    timeline = np.concatenate([grid.between(first, end), bins_of(history["extremes"], first, end)])
    if not np.fmin.reduce(timeline[:JUMP], None) < np.fmax.reduce(timeline[:JUMP], None):  # a constant
        out["curve"] = constant = quantile(grid.bins[MEAN], 0.5)
        return Fit(out, constant - zero, 0.0)
    if cycle["trusted"]:
        timeline[:JUMP] -= cycle_over(cycle, first, end, grid.width)
    days = timeline.reshape(4, -1, bins)
    by_weekday = (seasons is None or WEEK in seasons) and grid.width <= DAY
    (level, slope, proportional), own, every, weekdays, enough = _sort_days(days, zero, by_weekday)

    wanted = enough and bins > 1 and (seasons is None or DAY in seasons or WEEK in seasons)
    season = Season(own[MEAN]) if wanted else None
    daily, weekly = bool(season and (season.helps or seasons)), len(weekdays) > 0
    curve = season.curve() if season and daily else np.full(bins, quantile(own[MEAN].ravel(), 0.5))

    grows = daily and proportional and bins > 24
    levels = np.maximum(curve - zero, (curve.max() - curve.min()) / 50) if grows else curve[:0]
    months = monthly(history["months"], day, bins) if grid.width <= DAY else np.zeros((3, bins))
    first_weekend = by_weekday and (day + 3) % 7 >= 4 and np.isnan(days[MEAN, -8::-7]).all()  # from Friday
    fill_ranges(out, (days, own, every), curve, weekdays, levels, months, bool(first_weekend), grain)
    _fill_curve(out, curve, slope, zero if proportional else np.nan, level)
    level = level if daily or weekly or slope else curve[0]
    return Fit(out, level - zero, slope, daily, weekly, proportional and (daily or weekly))


@kernel
def _sort_days(days: Days, zero: float, by_weekday: bool) -> tuple[tuple, Days, Days, Rows, bool]:
    """Remove the trend, and give it. Then the latest days of the last day's type, and of any type.

    Then the weekdays' usual curves, if they are not all alike; and whether a curve can be fitted.
    """
    count, bins = days.shape[1], days.shape[2]
    trend, most = remove_trend(days, zero), MAX_CYCLES if bins >= 12 else MOST_DAYS
    wanted, weekdays = peaks(days[MEAN]), table(0, bins)
    own = every = latest_days(days, wanted, most)
    if by_weekday and count > 2 * 7:
        alike, curves = day_types(days[MEAN])
        for day in range(count):
            wanted[day] = wanted[day] if alike[(day - count) % 7] else np.nan
        if mean(alike) < 1:
            own, weekdays = latest_days(days, wanted, most) if len(known(wanted)) > 1 else every, curves
    return trend, own, every, weekdays, days_known(own[MEAN]) > 1.9


@kernel
def fill_ranges(
    out: NDArray,
    history: tuple[Days, Days, Days],
    curve: Values,
    weekdays: Rows,
    levels: Values,
    months: Rows,
    first_weekend: bool,
    grain: float,
) -> None:
    """`history` holds all days, and the two selections of `_sort_days`."""
    (days, own, every), bins = history, len(curve)
    recent = peaks(own[JUMP])
    own = latest_days(own, recent, len(recent)) if len(known(recent)) else every
    for day in range(own.shape[1] if bins < 12 and own.shape[1] > 3 else 0):
        for i in range(bins):  # the step from one bin to the next is mostly season
            own[JUMP, day, i] = abs(own[MEAN, day, i] - own[MEAN, day - 1, i])
    noise = noise_profile(own[JUMP], (every if own.shape[1] < 4 else own)[JUMP], levels, grain)

    # A quarter hour early or late is always allowed. An hour, as after a clock change, is allowed to the
    # broad curve, which leaves out short jobs.
    hour, quarter = bins // 24, bins // 72
    broad = median(shifts(curve, max(2 * hour, 1), max(2 * hour, 1)), lower=False)
    timing = (_room(curve, -1.0, quarter), _room(curve, 1.0, quarter))
    jobs = widened(less(curve, broad), quarter)
    jump, slack = usual_jumps(own[JUMP], noise, grain)
    has_jobs = slack < bins // 12 or highest(less(jobs, scaled(noise, JOB_HEIGHT))) > 0
    owed = owed_jobs(own[HIGH], own[MEAN], grain) if has_jobs else row(bins, 0.0)
    sharp = less(lift(scaled(timing[DOWN], 1.0), timing[UP]), row(bins, 2 * quantile(noise, 0.5)))

    usual = table(7, bins)
    for weekday in range(7):
        copy(weekdays[weekday] if len(weekdays) else curve, usual[weekday])
    seen, night = recurring(days, usual, less(curve, broad)), quantile(curve, 0.0)
    lift(seen.ravel(), months.ravel())
    for side in range(2):
        sign = 2.0 * side - 1
        line = less(curve, scaled(timing[side], -sign))
        habit, scatter = habit_and_noise(own[LOW + side], own[MEAN], sign, line, sharp, noise)
        if bins < 12:  # so few points that the curve has fitted some of their noise
            lift(scatter, scaled(jump, 0.8))
        if side == UP:
            _allow_jobs(jump, habit, scatter, own[JUMP])
        leeway = _room(broad, sign, hour + quarter)
        for i in range(bins):
            slot, least = out[i], max(scatter[i], LEAST_LOOSE / 2 * jobs[i])
            precedent = seen[side, i] if seen[side, i] > PRECEDENT_SIZE * (habit[i] + least) else 0.0
            weekend = curve[i] - night if first_weekend and side == DOWN else 0.0  # as quiet as the night
            slot.leeway[side] = max(max(leeway[i], weekend), timing[side][i] + precedent)
            slot.habit[side], slot.noise[side] = (
                timing[side][i] + habit[i],
                max(least, LEAST_LOOSE * precedent),
            )
    for i in range(bins):
        out[i].jump = seen[JUMPS, i] if seen[JUMPS, i] > PRECEDENT_SIZE * jump[i] else jump[i]
        out[i].owed = owed[i]


@kernel
def _room(curve: Values, sign: float, reach: int) -> Values:
    """How much further to one side the curve lies within so many bins."""
    return less(widened(scaled(curve, sign), reach), scaled(curve, sign))


@kernel
def _allow_jobs(jump: Values, habit: Values, scatter: Values, jumps: Rows) -> None:
    """A job may begin anywhere in its range."""
    tall, largest = (
        JOB_HEIGHT * quantile(less(habit, scaled(scatter, -1.0)), 0.5),
        quantile(peaks(jumps), 0.5),
    )
    for i in range(len(jump)):
        if habit[i] > tall:
            jump[i] = fmax(jump[i], largest if not habit[i] < largest else habit[i])


def _fill_curve(out: NDArray, curve: Values, slope: float, zero: float, level: float) -> None:
    """`zero` is NaN unless the curve scales with the level."""
    around = np.concatenate([curve[:1], curve, curve[-1:]])
    if slope:
        rise = slope * ((np.arange(-1, len(curve) + 1) + 0.5) / len(curve) - 0.5)
        around += rise * ((around - zero) / (level - zero) if zero == zero else 1)
    out["curve"], steps, slopes = around[1:-1], (around[1:] - around[:-1]) / 2, out["slope"]
    slopes[:, 0], slopes[:, 1] = -steps[:-1], steps[1:]
