"""The history as a table of days, made ready for STL: brought to one level, and sorted into types."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    copy,
    filled,
    highest,
    known,
    less,
    mean,
    median,
    quantile,
    row,
    scaled,
    table,
)
from monitor.engine.series.forecast.history import JUMP, LOW, MEAN
from monitor.engine.series.forecast.seasons import MAX_CYCLES, WORTH_IT, departures, usual_cycle

Days = NDArray[np.float64]
"""By column of the history, day and bin. The last day is the one that is forecast."""

WEEKDAYS = 7
PROPORTIONAL_NOISE = 1.4
"""A series scales with its level if its highest values are this much noisier than its lowest."""
MOST_GAIN = 16
"""No day is scaled by more than this."""
LIKENESS = 1.5
"""Two weekdays are of one type if they differ by at most this many times what weeks differ by."""


@kernel
def level_days(days: Days, zero: float) -> tuple[float, float, bool]:
    """Bring all days to the level of the last, by the median of the week around each.

    `zero` is where the value 0 lies. Gives that level, the slope a day, and whether the series scales.
    """
    count, bins = days.shape[1], days.shape[2]
    means, usual = days[MEAN].ravel(), filled(median(days[MEAN]), 0.0)
    changes = known(less(means[bins:], means))[-MAX_CYCLES * bins :]
    steady = len(changes) > 2 and quantile(changes, 0.25) * quantile(changes, 0.75) > 0
    slope = quantile(changes, 0.5) if steady else 0.0
    rest, levels = departures(days[MEAN], usual.reshape(1, bins)), row(count, mean(usual))
    for day in range(count):
        for i in range(bins):
            rest[day, i] -= slope * ((i + 0.5) / bins - 0.5)
        levels[day] += mean(rest[day]) / 2 + quantile(rest[day], 0.5) / 2
    trend = _running_median(levels, slope)
    if count > 2 * WEEKDAYS + 1:  # without what is usual for each weekday, one odd day cannot tip the median
        by_weekday = _by_weekday(less(levels, trend), row(1, 0.0), True)
        trend = _running_median(departures(levels.reshape(count, 1), by_weekday).ravel(), slope)
    level = trend[-1]
    proportional = (quantile(trend, 0.0) - zero) * MOST_GAIN > highest(trend) - zero and _scales(days, zero)
    for day in range(count):
        for i in range(bins):
            then = trend[day] + slope * ((i + 0.5) / bins - 0.5)
            gain = (level - zero) / max(then - zero, (level - zero) / MOST_GAIN) if proportional else 1.0
            shift = zero * (1 - gain) if proportional else level - then
            days[JUMP, day, i] *= gain
            for column in range(JUMP):
                days[column, day, i] = days[column, day, i] * gain + shift
    return level, slope, proportional


@kernel
def _running_median(levels: Values, slope: float) -> Values:
    """For each day, the median of the nearest week of days that are known."""
    line = row(len(levels), 0.0)
    for day in range(len(line)):
        line[day] = slope * (day + 1 - len(line))
    trend = less(levels, line)
    flat, place = known(trend), 0
    for day in range(len(trend)):
        if trend[day] == trend[day]:
            around = flat[max(min(place - WEEKDAYS // 2, len(flat) - WEEKDAYS), 0) :][:WEEKDAYS]
            trend[day], place = median(around.reshape(len(around), 1))[0], place + 1
    return less(filled(trend, 0.0), scaled(line, -1.0))


@kernel
def _scales(days: Days, zero: float) -> bool:
    if highest(scaled(days[LOW].ravel(), -1.0)) > abs(zero) / 256 - zero:  # negative, beyond rounding
        return False
    means, quiet, loud = days[MEAN].ravel(), scaled(days[JUMP].ravel(), 1.0), scaled(days[JUMP].ravel(), 1.0)
    low, high = quantile(means, 0.25), quantile(means, 0.75)
    for i in range(len(means)):
        quiet[i], loud[i] = quiet[i] if means[i] <= low else np.nan, loud[i] if means[i] >= high else np.nan
    return quantile(loud, 0.5) > PROPORTIONAL_NOISE * quantile(quiet, 0.5)


@kernel
def day_types(means: Rows, by_weekday: bool) -> tuple[Rows, Rows]:
    """Weights that average each weekday with those of its type, and each weekday's rough curve.

    The last weekday is the last day's. Where all are alike, there is only one.
    """
    count, bins = means.shape
    usual = usual_cycle(like_days(means, row(1, 1.0)))
    if by_weekday and count > 2 * WEEKDAYS:
        weekdays, changes = _by_weekday(means.ravel(), usual, False), row(count - WEEKDAYS, 0.0)
        for day in range(len(changes)):
            changes[day] = _distance(means[day], means[day + WEEKDAYS])
        most = LIKENESS**2 * quantile(changes, 0.5) * (1 + 2 / bins) / 2
        alike = table(WEEKDAYS, WEEKDAYS)
        for one in range(WEEKDAYS):
            for other in range(WEEKDAYS):
                alike[one, other] = not _distance(weekdays[one], weekdays[other]) > most
        if mean(alike.ravel()) < 1:
            for one in range(WEEKDAYS):
                for i in range(bins):
                    weekdays[one, i] = weekdays[one, i] if weekdays[one, i] == weekdays[one, i] else usual[i]
            curves, week = pooled(weekdays, alike), means[-(WEEKDAYS if bins > 1 else 4 * WEEKDAYS) - 1 :]
            if _misfit(week, curves) < WORTH_IT * _misfit(week, usual.reshape(1, bins)):
                return alike, curves
    return row(1, 1.0).reshape(1, 1), usual.reshape(1, bins)


@kernel
def _misfit(days: Rows, curves: Rows) -> float:
    gaps = departures(days, curves).ravel()
    return _distance(gaps, row(len(gaps), 0.0))


@kernel
def pooled(weekdays: Rows, alike: Rows) -> Rows:
    curves = row(weekdays.size, 0.0).reshape(weekdays.shape)
    for one in range(len(weekdays)):
        for other in range(len(weekdays)):
            weight = alike[one, other] / (len(alike) * mean(alike[one]))
            for i in range(weekdays.shape[1]):
                curves[one, i] += weight * weekdays[other, i]
    return curves


@kernel
def _by_weekday(values: Values, usual: Values, always: bool) -> Rows:
    """Each weekday's median. The usual day votes `always`, or only to break a tie."""
    bins = len(usual)
    weeks = table((len(values) - 1) // (WEEKDAYS * bins) + 2, WEEKDAYS * bins)
    copy(values, weeks.ravel()[weeks.size - len(values) :])
    for i in range(WEEKDAYS * bins):
        odd = False
        for week in range(len(weeks)):
            odd ^= weeks[week, i] == weeks[week, i]
        weeks[0, i] = usual[i % bins] if always or not odd else np.nan
    return median(weeks).reshape(WEEKDAYS, bins)


@kernel
def _distance(one: Values, other: Values) -> float:
    gaps = less(one, other)
    for i in range(len(gaps)):
        gaps[i] *= gaps[i]
    return mean(gaps)


@kernel
def like_days(rows: Rows, alike: Values) -> Rows:
    """The latest rows that are known, of the weekdays that are `alike`; the newest first."""
    chosen, count = table(MAX_CYCLES, rows.shape[1]), 0
    for day in range(len(rows) - 1, -1, -1):
        if count < MAX_CYCLES and alike[(day - len(rows)) % len(alike)] and highest(rows[day]) > -np.inf:
            copy(rows[day], chosen[count])
            count += 1
    return chosen[:count]
