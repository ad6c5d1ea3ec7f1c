"""The history as a table of days: without its trend, and sorted into types such as weekday and weekend."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.engine.series.forecast.arrays import Values, filled, mean, median, quantile
from monitor.engine.series.forecast.history import JUMP, LOW, MEAN

LEVEL_DAYS = 7
"""The trend is the median of this many days, so that neither a weekend nor an outage moves it."""
STEADY_DAYS = 4
"""A slope is believed once every part of this many days has moved the same way, at a similar pace."""
PROPORTIONAL_NOISE = 1.4
"""A series scales with its level if its highest values are this much noisier than its lowest."""
LIKENESS = 1.5
"""Two weekdays are of one type if they differ by at most this many times what weeks differ by."""


@dataclass(frozen=True)
class Trend:
    level: float
    """The mean of the last day."""
    slope: float
    """A day."""
    proportional: bool


def remove_trend(days: Values, zero: float) -> Trend:
    """Bring `days[column, day, bin]` to the level of the last day. `zero` is where the value 0 lies."""
    count, bins = days.shape[1:]
    usual = filled(median(days[MEAN]))
    rest = days[MEAN] - usual
    rest = np.clip(rest, quantile(rest, 0.03), quantile(rest, 0.97))
    levels = mean(rest) + usual.mean()
    slope = _slope(rest, levels)
    line = slope * np.arange(1 - count, 1)
    known = np.flatnonzero(levels == levels)
    starts = np.clip(np.arange(len(known)) - LEVEL_DAYS // 2, 0, max(len(known) - LEVEL_DAYS, 0))
    window = starts + np.arange(min(LEVEL_DAYS, len(known)))[:, None]
    around = (levels - line)[known][window]
    trend = np.interp(np.arange(count), known, median(around)) + line
    if count > 2 * 7 + 1:  # without what is usual for each weekday, one odd day cannot tip the median
        weeks = np.r_[np.full(-count % 7, np.nan), levels - trend].reshape(-1, 7)
        levels = levels - np.tile(median(np.vstack([weeks, np.zeros(7)])), len(weeks))[-count:]
        trend = np.interp(np.arange(count), known, median((levels - line)[known][window])) + line
    level = float(trend[-1])
    proportional = trend.min() - zero > (trend.max() - zero) / 8 and _noise_grows(days, zero)
    trend = trend[:, None] + slope * ((np.arange(bins) + 0.5) / bins - 0.5)
    if proportional:
        days[:JUMP] -= zero
        days *= (level - zero) / np.maximum(trend - zero, (level - zero) / 16)
        days[:JUMP] += zero
    else:
        days[:JUMP] += level - trend
    return Trend(level, slope, proportional)


def _slope(rest: Values, levels: Values) -> float:
    parts = mean(rest.reshape(len(rest), 4, -1)) if rest.shape[1] % 4 == 0 else levels[:, None]
    daily, weekly = (parts[1:] - parts[:-1]).ravel(), (levels[7:] - levels[:-7]) / 7
    for changes, count in ((daily, max(STEADY_DAYS * parts.shape[1], LEVEL_DAYS)), (weekly, LEVEL_DAYS + 2)):
        changes = changes[changes == changes][-count:]
        middle = quantile(changes, 0.5)
        enough = len(changes) == count or (len(changes) >= 3 and len(rest) <= STEADY_DAYS + 2)
        if enough and middle and 1 / 3 < (changes / middle).min() <= (changes / middle).max() < 3:
            return middle
    return 0.0


def _noise_grows(days: Values, zero: float) -> bool:
    low, high = quantile(days[MEAN], 0.2), quantile(days[MEAN], 0.8)
    quiet, loud = (quantile(days[JUMP][part], 0.5) for part in (days[MEAN] <= low, days[MEAN] >= high))
    return loud > PROPORTIONAL_NOISE * quiet and not quantile(days[LOW], 0) < zero - 1e-6 * abs(zero)


def day_types(means: Values) -> tuple[NDArray[np.bool_], Values]:
    """Which of `means[day, bin]` are of the last day's type, and each day's usual curve."""
    count, bins = means.shape
    usual = median(means)
    if count <= 2 * 7:
        return np.ones(count, bool), np.broadcast_to(usual, means.shape)
    weeks = np.full((-(-count // 7) * 7, bins), np.nan)
    weeks[-count:] = means
    weeks = weeks.reshape(-1, 7 * bins)
    # With an even number of weeks, the usual day has the casting vote.
    vote = np.where((weeks == weeks).sum(axis=0) % 2, np.nan, np.tile(usual, 7))
    weekdays = median(np.vstack([weeks, vote])).reshape(7, bins)
    weekly_change = quantile(mean((means[7:] - means[:-7]) ** 2), 0.5) * (1 + 2 / bins)
    alike = ~(mean((weekdays[:, None] - weekdays) ** 2) > LIKENESS**2 * weekly_change / 2)
    curves = alike @ np.where(weekdays == weekdays, weekdays, usual) / alike.sum(axis=1, keepdims=True)
    weekday = np.arange(-count, 0) % 7
    return alike[-1, weekday], curves[weekday]
