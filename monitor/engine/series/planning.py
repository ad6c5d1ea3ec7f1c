"""Making a series' plan for a day from its history: when, how, and how one plan hands over to the next.

The moments depend on the series alone, so they are the same in every run.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, WEEK
from monitor.engine.series.forecast.arrays import Rows, Values, days_known, quantile
from monitor.engine.series.forecast.cycles import fit_cycle, remove_cycle
from monitor.engine.series.forecast.expect import RECENT_POINTS, SETTLING
from monitor.engine.series.forecast.history import JUMP, MEAN, move_anchor, with_extremes
from monitor.engine.series.forecast.plan import BIN, LEAST_WEIGHT, PLAN_BINS
from monitor.engine.series.forecast.precedents import TIMES, monthly
from monitor.engine.series.forecast.ranges import FEW_BINS, fill_ranges
from monitor.engine.series.forecast.rings import bins_of, grid_of, halved, restored
from monitor.engine.series.forecast.seasons import (
    MAX_CYCLES,
    OUTLIER,
    WEEKDAYS,
    Season,
    Seasons,
    cleaned,
    day_types,
    decompose,
    level_days,
    like_days,
    pooled,
    smoothed,
)
from monitor.engine.series.signals import BRIEF, HEIGHT, HELD, LASTING, RESIDUAL, STUCK

LEAD = HOUR
"""Tomorrow's plans are made during this last stretch of today, so that a fleet's work is spread out."""
YOUNG, YOUNG_EVERY = 2 * DAY, 6 * HOUR
"""A series younger than the first has its plan made again as often as the second."""
CYCLE_EVERY = 4
"""A grown series is searched for a new cycle at one plan in this many."""
MOST_DAYS = 8 * WEEKDAYS
TWO_DAYS = 1.9
"""A daily curve needs this many: the second day's plan is made before it is quite over."""
EPOCH_WEEKDAY, FRIDAY = 3, 4
WEEKEND_DIP = 0.25
"""From Friday on, a series' first weekend may lie below its nights by this share of the day's span."""
LEAST_HEIGHT = 0.02
"""Noise that grows with the curve is taken to fall no lower than it is at this share of the curve's span."""


class Outlook(NamedTuple):
    """What the rules say of the days to come."""

    seasons: Seasons
    likes: dict[int, int]
    """For a day in the calendar, the weekday that it is to be like. Monday is 0."""


class Fit(NamedTuple):
    bins: NDArray[np.void]
    level: float
    slope: float = 0.0
    """A day."""
    daily: bool = False
    weekly: bool = False
    proportional: bool = False


def make_plan(series: np.void, moment: int, outlook: Outlook) -> bool:
    """Plan the day of `moment`, or the next one if that is about to begin. False if nothing is known yet."""
    plan, history, intake = series["plan"], series["history"], series["intake"]
    width, age = int(history["means"]["width"]), int(intake["last_time"] - intake["first_time"])
    length = max(width, DAY)
    bins, day = length // width, moment // length + int(moment < plan["end"] <= moment + LEAD)
    if not _follow_with_anchor(series):
        plan["due"] = moment + width
        return False
    before = bool(plan["cycle"]["trusted"]), bool(plan["daily"])
    with np.errstate(all="ignore"):
        if age < YOUNG or plan["cycle"]["period"] or plan["made"] % CYCLE_EVERY == 0:
            fit_cycle(plan["cycle"], history, outlook.seasons)
        fit = fit_day(series, day, outlook)
    days_on = ((day + 1) * length - int(plan["end"])) / length if plan["end"] else 0
    new_season = fit.daily and age < 2 * YOUNG and before != (plan["cycle"]["trusted"], fit.daily)
    if new_season and series["windows"]["blocks"][0]:
        _forget_unseasoned(series)
    rise = float(series["level"]["offset"]) if new_season else fit.level - fit.slope * days_on - plan["level"]
    _hand_over(series, fit, rise)
    if new_season:  # it also serves for the rest of today
        plan["bins"].put(np.arange((day - 1) * bins, day * bins) % PLAN_BINS, fit.bins)
    plan["bins"].put(np.arange(day * bins, (day + 1) * bins) % PLAN_BINS, fit.bins)
    plan["level"], plan["slope"], plan["proportional"] = fit.level, fit.slope, fit.proportional
    plan["daily"], plan["weekly"] = fit.daily, fit.weekly
    plan["end"], plan["made"] = (day + 1) * length, plan["made"] + 1
    plan["restless"] = history["means"]["unit"] * restored(fit.bins["habit"].min(axis=0))
    due = plan["end"] - (1 + series["seed"] % LEAD if width < HOUR else 0)
    plan["due"] = min(due, young_due(series, moment)) if age < YOUNG else due
    return True


def _forget_unseasoned(series: np.void) -> None:
    """What departed from no season says little of the series' ways, unless it came suddenly."""
    series["spread"]["points"], windows = RECENT_POINTS // 2, series["windows"]
    peaks = windows["peaks"][..., : windows["blocks"][0]]
    gradual = [HEIGHT, RESIDUAL, HELD, BRIEF, LASTING, STUCK]
    low = np.sort(peaks[:, gradual])[..., peaks.shape[-1] // 2, None]
    peaks[:, gradual] = np.minimum(peaks[:, gradual], low)
    windows["fitted"] = windows["grown"] = 0


def young_due(series: np.void, moment: int) -> int:
    return moment + YOUNG_EVERY - int(series["seed"]) % LEAD


def _follow_with_anchor(series: np.void) -> bool:
    """Move the anchor if the series has gone far from it. False if the history is empty."""
    ring = series["history"]["means"]
    end = int(ring["newest"]) + 1
    means = bins_of(ring, end - 2 * PLAN_BINS, end)[MEAN]
    centre = quantile(means, 0.5)
    if abs(centre) > OUTLIER * quantile(np.abs(means - centre), 0.9):
        move_anchor(series["history"], centre)
        series["plan"]["bins"]["curve"] -= centre
    return bool(centre == centre)


def _hand_over(series: np.void, fit: Fit, rise: float) -> None:
    """Where the plan's level has risen the way that the offset points, it takes over that much of it.

    During an incident and after a new normal, it makes up for all of it, so the expected value stays put.
    """
    level, bins = series["level"], series["plan"]["bins"]
    taken = min(max(rise, min(level["offset"], 0)), max(level["offset"], 0))
    settling = series["intake"]["last_time"] - level["moved_at"] < SETTLING
    taken = rise if series["episode"]["firing"] or settling else taken
    level["offset"], level["former"] = level["offset"] - taken, level["former"] - taken
    if taken:  # the old plan has some bins still to run
        weight = (bins["curve"] + series["history"]["anchor"]) / fit.level if fit.proportional else 1.0
        bins["curve"] += taken * np.maximum(weight, LEAST_WEIGHT)


def fit_day(series: np.void, day: int, outlook: Outlook) -> Fit:
    """Days are numbered in local time."""
    history, cycle = series["history"], series["plan"]["cycle"]
    grid, zero, seasons = grid_of(history["means"]), -float(history["anchor"]), outlook.seasons
    bins, unit = max(DAY // grid.width, 1), float(history["means"]["unit"])
    out, first, end = np.zeros(bins, BIN), max(grid.first // bins, day - MOST_DAYS) * bins, (day + 1) * bins
    timeline = with_extremes(history, grid, first, end)
    if not np.fmin.reduce(timeline[:JUMP], None) < np.fmax.reduce(timeline[:JUMP], None):  # a constant
        out["curve"] = constant = quantile(grid.bins[MEAN], 0.5)
        return Fit(out, constant - zero)
    if cycle["trusted"]:
        remove_cycle(timeline, cycle, first, grid.width, unit)
    days, by_weekday = timeline.reshape(len(timeline), -1, bins), seasons is None or WEEK in seasons
    slope, proportional = level_days(days, np.nan if series["intake"]["negative"] else zero)
    alike, rough = day_types(days, by_weekday and grid.width <= DAY)

    weekday, weekly = (day + EPOCH_WEEKDAY) % WEEKDAYS, len(alike) > 1
    like, most = outlook.likes.get(day, weekday), MAX_CYCLES if bins >= FEW_BINS else MOST_DAYS
    kind = (like - weekday - 1) % len(alike)
    own, every = like_days(days, alike[kind], most, MEAN), like_days(days, np.full(1, 1.0), most, MEAN)
    own = own if own.shape[1] > 1 else every
    wanted = bins > 1 and days_known(own[MEAN]) > TWO_DAYS and (by_weekday or DAY in (seasons or ()))
    season = Season(own[MEAN]) if wanted else None
    daily = bool(season and (season.helps or seasons))

    known = min(max(grid.end - first, 1), timeline.shape[1])
    flat = np.full((1, bins), quantile(every[MEAN].ravel(), 0.5))
    level, curves = _trend_and_seasons(days[MEAN], known, slope, alike, rough if daily or weekly else flat)
    curve = np.full(bins, curves[kind].sum() / bins if weekly else level)
    curve = smoothed(curves[kind], season.reach) if season and daily else curve
    curves = curves if weekly else curve[None]

    proportional &= (daily or weekly) and level > zero
    grows = daily and proportional and bins > 24
    heights = np.maximum(curve - zero, LEAST_HEIGHT * (curve.max() - curve.min())) if grows else curve[:0]
    months = monthly(history["months"], day, bins) if grid.width <= DAY else np.zeros((3, bins))
    unseen = _may_be_quiet(days[MEAN, -WEEKDAYS - 1 :: -WEEKDAYS], curve) or (like != weekday and not weekly)
    weekend = by_weekday and grid.width <= DAY and like >= FRIDAY and unseen
    quietest = _weekend_low(curve, zero) if weekend else np.inf
    grain = max(float(series["spread"]["grain"]), 1e-30)
    fill_ranges(out, (days, own, every), curve, curves, heights, months, quietest, grain, unit)
    _fill_curve(out, curve, slope, zero if proportional else np.nan, level, unit)
    return Fit(out, level - zero, slope, daily, weekly, proportional)


def _may_be_quiet(weeks: Rows, curve: Values) -> bool:
    """Whether this weekday has not been seen, or only once and well below the curve."""
    low = len(weeks) == 1 and quantile(curve - weeks[0], 0.5) > WEEKEND_DIP / 2 * np.ptp(curve) > 0
    return bool(low or np.isnan(weeks).all())


def _weekend_low(curve: Values, zero: float) -> float:
    """A weekend that has not been learned may be quieter than the nights, but never near nothing."""
    night = float(curve.min())
    return night - min(WEEKEND_DIP * float(curve.max() - night), abs(night - zero) / 2)


def _trend_and_seasons(means: Rows, known: int, slope: float, alike: Rows, rough: Rows) -> tuple[float, Rows]:
    """By STL, over the week if days have types: the trend at the last day's noon, and each weekday's curve.

    So many bins are `known`. Outliers are told by the `rough` curves.
    """
    count, bins = means.shape
    if count <= TIMES and np.ptp(rough) == 0:  # too little for STL
        return rough[0, 0], rough
    span = known if len(alike) > 1 else min(known, MAX_CYCLES * max(bins, 4))
    line = slope * ((np.arange(known - span, known) + 0.5) / bins - count + 0.5)
    values = cleaned(means, rough).ravel()[known - span : known] + line
    trend, season = decompose(values, max(len(alike) * bins, 2), bool(slope))
    level, turn = trend - line[-1], (means.size - known) % len(season)
    week = np.concatenate([season[turn:], season[:turn]])[: len(alike) * bins].reshape(-1, bins)
    return level, level + pooled(week, alike)


def _fill_curve(out: NDArray, curve: Values, slope: float, zero: float, level: float, unit: float) -> None:
    """`zero` is NaN unless the curve scales with the level."""
    around = np.concatenate([curve[:1], curve, curve[-1:]])
    if slope:
        rise = slope * ((np.arange(-1, len(curve) + 1) + 0.5) / len(curve) - 0.5)
        around += rise * ((around - zero) / (level - zero) if zero == zero else 1)
    out["curve"], steps, slopes = around[1:-1], (around[1:] - around[:-1]) / (2 * unit), out["slope"]
    slopes[:, 0], slopes[:, 1] = halved(-steps[:-1]), halved(steps[1:])
