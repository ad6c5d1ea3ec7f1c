"""Making a day's plan from the history."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, WEEK
from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    days_known,
    highest,
    peaks,
    quantile,
    row,
    scaled,
)
from monitor.engine.series.forecast.cycles import remove_cycle
from monitor.engine.series.forecast.days import WEEKDAYS, Days, day_types, level_days, like_days, pooled
from monitor.engine.series.forecast.history import DOWN, HIGH, JUMP, LOW, MEAN, bins_of, grid_of
from monitor.engine.series.forecast.plan import BIN, LEAST_WEIGHT
from monitor.engine.series.forecast.precedents import TIMES, monthly
from monitor.engine.series.forecast.ranges import ORDINARY, Day, fill_ranges
from monitor.engine.series.forecast.seasons import (
    MAX_CYCLES,
    WORTH_IT,
    Seasons,
    cleaned,
    compare,
    decompose,
    smoothed,
)

MOST_DAYS = 8 * WEEKDAYS
TWO_DAYS = 1.9
"""A daily curve needs this many: the second day's plan is made before it is quite over."""
EPOCH_WEEKDAY, FRIDAY = 3, 4
"""From Friday on, a series' first weekend may be as quiet as its nights."""


class Outlook(NamedTuple):
    """What the rules say of the days to come."""

    seasons: Seasons
    likes: dict[int, int]
    """For a day in the calendar, the weekday that it is to be like. Monday is 0."""


class Fit(NamedTuple):
    """Values are less the history's anchor."""

    bins: NDArray[np.void]
    level: float
    extent: tuple[float, float]
    reach: tuple[float, float] = (0.0, 0.0)
    """How far residuals and jumps ordinarily go."""
    slope: float = 0.0
    """A day."""
    strayed: float = 0.0
    """How far the last third of a day lay from the fit."""
    daily: bool = False
    weekly: bool = False
    proportional: bool = False


def fit_day(history: np.void, cycle: np.void, day: int, outlook: Outlook, step: int, grain: float) -> Fit:
    """Days are numbered in local time."""
    grid, zero, seasons = grid_of(history["means"]), -float(history["anchor"]), outlook.seasons
    bins = max(DAY // grid.width, 1)
    out, first, end = np.zeros(bins, BIN), max(grid.first // bins, day - MOST_DAYS) * bins, (day + 1) * bins
    timeline = np.concatenate([grid.between(first, end), bins_of(history["extremes"], first, end)])
    days = timeline.reshape(len(timeline), -1, bins)
    if not np.fmin.reduce(timeline[:JUMP], None) < np.fmax.reduce(timeline[:JUMP], None):
        constant = quantile(grid.bins[MEAN], 0.5)
        out["curve"], out["noise"], out["jump"] = constant, 1, 1
        return Fit(out, constant, (constant, constant))
    extent = _extent(days)
    if cycle["trusted"]:
        remove_cycle(timeline, cycle, first, grid.width)
    latest = timeline[MEAN, : max(grid.end - first, 1)].copy()
    by_weekday = (seasons is None or WEEK in seasons) and grid.width <= DAY
    _, slope, proportional = level_days(days, zero)
    alike, rough = day_types(days[MEAN], by_weekday)
    weekday, weekly = (day + EPOCH_WEEKDAY) % WEEKDAYS, len(alike) > 1
    like = outlook.likes.get(day, weekday)
    kind = (like - weekday - 1) % len(alike)
    own, smoothing, daily = like_days(days[MEAN], alike[kind]), 0, False
    if bins > 1 and days_known(own) > TWO_DAYS and (seasons is None or DAY in seasons or WEEK in seasons):
        smoothing, error, plain_error = compare(own)
        daily = bool(seasons) or error < WORTH_IT * plain_error

    level, curves = _trend_and_seasons(
        days[MEAN], len(latest), slope, alike, rough if daily or weekly else None
    )
    curve = smoothed(curves[kind], smoothing) if daily else np.full(bins, curves[kind].sum() / bins)
    proportional &= (daily or weekly) and level > zero
    months = monthly(history["months"], day, bins) if grid.width <= DAY else np.zeros((2, bins))
    planned = Day(curve, curves, alike[kind], months, zero if proportional else np.nan)
    reach = fill_ranges(out, days, planned, grid.width / step, grain)
    if by_weekday and like >= FRIDAY:
        unseen = np.isnan(days[MEAN, -WEEKDAYS - 1 :: -WEEKDAYS]).all() or (like != weekday and not weekly)
        out["leeway"][:, DOWN] = np.maximum(out["leeway"][:, DOWN], unseen * (curve - curve.min()))
    strayed = _fill_curve(out, planned, latest, days.shape[1], slope, level)
    return Fit(out, level, extent, reach, slope, strayed, daily, weekly, proportional)


def _trend_and_seasons(
    means: Rows, known: int, slope: float, alike: Rows, rough: Rows | None
) -> tuple[float, Rows]:
    """By STL, over the week if days have types: the trend at the last day's noon, and each weekday's curve.

    So many bins are `known`. Outliers are told by the `rough` curves, and there are none without a season.
    """
    count, bins = means.shape
    flat = np.full((1, bins), quantile(like_days(means, np.ones(1)).ravel(), 0.5)) if rough is None else rough
    if rough is None and count <= TIMES:
        return flat[0, 0], flat
    span = known if len(alike) > 1 else min(known, MAX_CYCLES * bins)
    line = slope * ((np.arange(known - span, known) + 0.5) / bins - count + 0.5)
    values = cleaned(means, flat).ravel()[known - span : known] + line
    # One pass leaves a little of a slope in the season.
    trend, season = decompose(values, max(len(alike) * bins, 2), WEEKDAYS * bins, 2 if slope else 1)
    level, turn = trend[-1] - line[-1], (means.size - known) % len(season)
    if rough is None:
        return level, np.full((1, bins), level)
    return level, level + pooled(np.concatenate([season[turn:], season[:turn]]).reshape(-1, bins), alike)


@kernel
def _extent(days: Days) -> tuple[float, float]:
    lows, highs = scaled(days[LOW].ravel(), -1.0), scaled(days[HIGH].ravel(), 1.0)
    if np.isnan(highest(highs)):  # the means reach further back
        lows, highs = scaled(days[MEAN].ravel(), -1.0), days[MEAN].ravel()
    shape = days[MEAN].shape
    return -quantile(peaks(lows.reshape(shape)), ORDINARY), quantile(peaks(highs.reshape(shape)), ORDINARY)


@kernel
def _fill_curve(out: NDArray, day: Day, latest: Values, count: int, slope: float, level: float) -> float:
    """Gives how far the last third of a day of the `latest` values strayed from the fit."""
    bins, curves, zero = len(out), day.curves, day.zero
    fitted, strays = row(count * bins + 1, 0.0), row(max(bins // 3, 3), np.nan)
    for place in range(max(min(len(latest) - len(strays), (count - 1) * bins - 1), 0), len(fitted)):
        shown = min(place, len(fitted) - 2)
        value = curves[(shown // bins - count) % len(curves), shown % bins]
        value = day.curve[shown % bins] if shown >= (count - 1) * bins else value
        weight = max((value - zero) / (level - zero), LEAST_WEIGHT) if zero == zero else 1.0
        fitted[place] = value + weight * slope * ((place + 0.5) / bins - count + 0.5)
        if 0 < len(latest) - place <= len(strays):
            strays[len(latest) - place - 1] = (latest[place] - fitted[place]) / weight
    for i in range(bins):
        place = (count - 1) * bins + i
        out[i].curve = fitted[place]
        out[i].slope[0] = (fitted[place - 1] - fitted[place]) / 2 if i else 0.0
        out[i].slope[1] = (fitted[place + 1] - fitted[place]) / 2
    return quantile(strays, 0.5)
