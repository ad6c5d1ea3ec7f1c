"""The history as a table of days, made ready for STL: brought to one level, and sorted into types."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    above,
    copy,
    filled,
    highest,
    known,
    less,
    mean,
    median,
    peaks,
    quantile,
    row,
    scaled,
    table,
)
from monitor.engine.series.forecast.history import JUMP, MEAN
from monitor.engine.series.forecast.seasons import MAX_CYCLES, WORTH_IT, departures, usual_cycle

Days = NDArray[np.float64]
"""By column of the history, day and bin. The last day is the one that is forecast."""

WEEKDAYS = 7
STEADY_DAYS = 4
"""A slope is believed once every part of this many days has moved the same way, at a similar pace."""
PROPORTIONAL_NOISE = 1.4
"""A series scales with its level if its highest values are this much noisier than its lowest."""
LIKENESS = 1.5
"""Two weekdays are of one type if they differ by at most this many times what weeks differ by."""


@kernel
def level_days(days: Days, zero: float) -> tuple[float, bool]:
    """Bring all days to the level of the last, by the median of the week around each.

    So neither a weekend nor an outage bends the trend. `zero` is where the value 0 lies, or NaN for a series
    that has been negative. Gives the slope a day, and whether the series scales with its level.
    """
    count, bins = days.shape[1], days.shape[2]
    usual = filled(median(days[MEAN], lower=False), 0.0)
    rest = above(days[MEAN], usual, row(bins, 1.0)).ravel()
    low, high = quantile(rest, 0.03), quantile(rest, 0.97)
    for i in range(len(rest)):
        rest[i] = low if rest[i] < low else high if rest[i] > high else rest[i]
    levels = less(_means(rest, count), row(count, -mean(usual)))
    slope = _slope(_means(rest, count if bins % 4 else 4 * count), levels)
    trend = _trend(levels, slope)
    if count > 2 * WEEKDAYS + 1:  # without what is usual for each weekday, one odd day cannot tip the median
        by_weekday = _by_weekday(less(levels, trend), row(1, 0.0), always=True)
        for day in range(count):
            levels[day] -= by_weekday[(day - count) % WEEKDAYS, 0]
        trend = _trend(levels, slope)
    level = trend[-1]
    proportional = quantile(trend, 0.0) - zero > (highest(trend) - zero) / 8 and _noise_grows(days)
    for day in range(count):
        for i in range(bins):
            then = trend[day] + slope * ((i + 0.5) / bins - 0.5)
            gain = (level - zero) / max(then - zero, (level - zero) / 16) if proportional else 1.0
            shift = zero * (1 - gain) if proportional else level - then
            days[JUMP, day, i] *= gain
            for column in range(JUMP):
                days[column, day, i] = days[column, day, i] * gain + shift
    return slope, proportional


@kernel
def _means(values: Values, parts: int) -> Values:
    means, length = row(parts, 0.0), len(values) // parts
    for part in range(parts):
        means[part] = mean(values[part * length : (part + 1) * length])
    return means


@kernel
def _trend(levels: Values, slope: float) -> Values:
    """For each day, the median of the nearest days that are known."""
    line = row(len(levels), 0.0)
    for day in range(len(line)):
        line[day] = slope * (day + 1 - len(line))
    trend = less(levels, line)
    flat, place = known(trend), 0
    for day in range(len(trend)):
        if trend[day] == trend[day]:
            around = flat[max(min(place - WEEKDAYS // 2, len(flat) - WEEKDAYS), 0) :][:WEEKDAYS]
            trend[day], place = median(around.reshape(len(around), 1), lower=False)[0], place + 1
    return less(filled(trend, 0.0), scaled(line, -1.0))


@kernel
def _slope(parts: Values, levels: Values) -> float:
    """`parts` are the levels of each day's quarters, or again of whole days."""
    each = len(parts) // len(levels)
    for changes, count in (
        (less(parts[each:], parts), max(STEADY_DAYS * each, WEEKDAYS)),
        (scaled(less(levels[WEEKDAYS:], levels), 1 / WEEKDAYS), WEEKDAYS + 2),
    ):
        latest = known(changes)[-count:]
        middle = quantile(latest, 0.5)
        enough = len(latest) == count or (len(latest) >= 3 and len(levels) <= STEADY_DAYS + 2)
        paces = scaled(latest, 1 / middle)
        if enough and middle and quantile(paces, 0.0) > 1 / 3 and highest(paces) < 3:
            return middle
    return 0.0


@kernel
def _noise_grows(days: Days) -> bool:
    means, quiet, loud = days[MEAN].ravel(), scaled(days[JUMP].ravel(), 1.0), scaled(days[JUMP].ravel(), 1.0)
    low, high = quantile(means, 0.2), quantile(means, 0.8)
    for i in range(len(means)):
        quiet[i], loud[i] = quiet[i] if means[i] <= low else np.nan, loud[i] if means[i] >= high else np.nan
    return quantile(loud, 0.5) > PROPORTIONAL_NOISE * quantile(quiet, 0.5)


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
    return median(weeks, lower=False).reshape(WEEKDAYS, bins)


@kernel
def _distance(one: Values, other: Values) -> float:
    gaps = less(one, other)
    for i in range(len(gaps)):
        gaps[i] *= gaps[i]
    return mean(gaps)


@kernel
def day_types(days: Days, by_weekday: bool) -> tuple[Rows, Rows]:
    """For each weekday: which weekdays are of its type, as 1 or 0; and its rough curve.

    The last weekday is the last day's. Where all are alike, there is only one.
    """
    means, (count, bins) = days[MEAN], days[MEAN].shape
    usual = usual_cycle(like_days(days, row(1, 1.0), MAX_CYCLES, MEAN)[MEAN])
    if by_weekday and count > 2 * WEEKDAYS:
        weekdays, changes = _by_weekday(means.ravel(), usual, always=False), row(count - WEEKDAYS, 0.0)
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
            if _fits_better(week, curves, usual.reshape(1, bins)):
                return alike, curves
    return row(1, 1.0).reshape(1, 1), usual.reshape(1, bins)


@kernel
def _fits_better(days: Rows, curves: Rows, plain: Rows) -> bool:
    """The largest errors are capped, or one great event would decide."""
    ours, theirs = departures(days, curves).ravel(), departures(days, plain).ravel()
    for i in range(len(ours)):
        ours[i], theirs[i] = ours[i] ** 2, theirs[i] ** 2
    most = quantile(theirs, 0.95)
    for i in range(len(ours)):
        ours[i], theirs[i] = most if ours[i] > most else ours[i], most if theirs[i] > most else theirs[i]
    return mean(ours) < WORTH_IT * mean(theirs)


@kernel
def pooled(weekdays: Rows, alike: Rows) -> Rows:
    """Each weekday's curve, averaged with those of its type."""
    curves = row(weekdays.size, 0.0).reshape(weekdays.shape)
    for one in range(len(weekdays)):
        for other in range(len(weekdays)):
            weight = alike[one, other] / (len(alike) * mean(alike[one]))
            for i in range(weekdays.shape[1]):
                curves[one, i] += weight * weekdays[other, i]
    return curves


@kernel
def like_days(days: Days, alike: Values, most: int, column: int) -> Days:
    """The latest days of the weekdays that are `alike`, of those for which the column is known."""
    wanted = peaks(days[column])
    for day in range(len(wanted)):
        wanted[day] = wanted[day] if alike[(day - len(wanted)) % len(alike)] else np.nan
    count = min(len(known(wanted)), most)
    chosen = row(len(days) * count * days.shape[2], 0.0).reshape(len(days), count, days.shape[2])
    for day in range(len(wanted) - 1, -1, -1):
        if count and wanted[day] == wanted[day]:
            count -= 1
            for each in range(len(days)):
                copy(days[each, day], chosen[each, count])
    return chosen
