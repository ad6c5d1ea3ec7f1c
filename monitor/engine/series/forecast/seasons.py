"""Trend and season by STL, and whether a season is worth having. Days are first levelled and given types."""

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
    median,
    peaks,
    quantile,
    scaled,
    shifts,
    table,
)
from monitor.engine.series.forecast.history import JUMP, MEAN

Seasons = tuple[int, ...] | None
"""The periods that a rule has fixed, or None to find them."""

MAX_CYCLES = 14
"""A curve is fitted on this many cycles at most, so that it follows a pattern that changes."""
WORTH_IT = 0.9
"""A curve must bring the error on cycles that it has not seen down to this share."""
OUTLIER = 4.0
"""In median deviations. What lies beyond is replaced before STL sees it."""
Days = NDArray[np.float64]
"""By column of the history, day and bin. The last day is the one that is forecast."""
WEEKDAYS = 7
STEADY_DAYS = 4
"""A slope is believed once every part of this many days has moved the same way, at a similar pace."""
PROPORTIONAL_NOISE = 1.4
"""A series scales with its level if its highest values are this much noisier than its lowest."""
LIKENESS = 1.5
"""Two weekdays are of one type if they differ by at most this many times what weeks differ by."""


def decompose(values: Values, period: int, sloped: bool) -> tuple[float, Values]:
    """STL's latest trend and cycle. The values have no gaps or outliers, so no pass need be robust."""
    from statsmodels.tsa.seasonal import STL  # slow to import, and many commands never fit

    # Only the latest trend and cycle are used, so the smoothers may jump from one end to the other.
    jumps = dict.fromkeys(("seasonal_jump", "low_pass_jump", "trend_jump"), len(values))
    span = max(len(values), period + 1) | 1
    stl = STL(values, period, MAX_CYCLES + 1, span, seasonal_deg=0, trend_deg=int(sloped), **jumps)
    fit = stl.fit(inner_iter=1 + sloped, outer_iter=0)  # one pass leaves a little of a slope in the season
    return fit.trend[-1], fit.seasonal[-period:]


class Season:
    """`cycles[cycle, bin]` is a history without its trend, oldest first, with two cycles or more."""

    def __init__(self, cycles: Rows) -> None:
        self._cycles = cycles
        self.reach, self.error, plain_error = compare(cycles)
        self.helps = self.error < WORTH_IT * plain_error

    def curve(self) -> Values:
        clean = cleaned(self._cycles, usual_cycle(self._cycles).reshape(1, -1)).ravel()
        return smoothed(decompose(clean, self._cycles.shape[1], False)[1], self.reach)


@kernel
def compare(cycles: Rows) -> tuple[int, float, float]:
    """The best reach to smooth over, and the error when each half of the cycles so forecasts the other.

    Then the error of a flat line.
    """
    count, bins = cycles.shape
    flat, forecasts = quantile(cycles.ravel(), 0.5), table(2, bins)
    for odd in range(2):
        half = table(count // 2 + 1, bins)
        for cycle in range(odd, count, 2):
            copy(cycles[cycle], half[cycle // 2])
        copy(filled(median(half, lower=False), flat), forecasts[1 - odd])
    best, least = 0, np.inf
    for reach in (0, 1, 2, 4):
        if reach <= bins // 8:
            error = _error(cycles, smoothed(forecasts[0], reach), smoothed(forecasts[1], reach))
            best, least = (reach, error) if error < least else (best, least)
    return best, least, _error(cycles, np.full(bins, flat), np.full(bins, flat))


@kernel
def _error(cycles: Rows, even: Values, odd: Values) -> float:
    errors = table(len(cycles), len(even))
    for cycle in range(len(cycles)):
        forecast = odd if cycle % 2 else even
        for i in range(len(even)):
            errors[cycle, i] = abs(cycles[cycle, i] - forecast[i])
    each = np.full(len(cycles), 0.0)
    for cycle in range(len(cycles)):
        each[cycle] = np.nanmean(errors[cycle])
    typical = quantile(each, 0.5)
    for cycle in range(len(cycles)):  # a day of outage says little about the season
        each[cycle] = OUTLIER * typical if each[cycle] > OUTLIER * typical > 0 else each[cycle]
    return np.nanmean(each)


@kernel
def usual_cycle(cycles: Rows) -> Values:
    """The median. Where only two cycles are known one may be an incident, so a flat line votes too."""
    count, bins = cycles.shape
    votes, flat = table(count + 1, bins), quantile(cycles.ravel(), 0.5)
    copy(cycles.ravel(), votes.ravel())
    for i in range(bins):
        seen = 0
        for cycle in range(count):
            seen += cycles[cycle, i] == cycles[cycle, i]
        votes[count, i] = flat if seen == 2 else np.nan
    return filled(median(votes, lower=False), flat)


@kernel
def cleaned(cycles: Rows, usual: Rows) -> Rows:
    """With gaps and outliers replaced. The rows of `usual` take turns, and its last is for the last cycle."""
    clean = departures(cycles, usual)
    sizes = table(len(cycles), cycles.shape[1]).ravel()
    for i, gap in enumerate(clean.ravel()):
        sizes[i] = abs(gap) if gap else np.nan
    most = OUTLIER * quantile(sizes, 0.5)
    for cycle in range(len(cycles)):
        line = usual[(cycle - len(cycles)) % len(usual)]
        for i in range(len(line)):
            clean[cycle, i] = cycles[cycle, i] if abs(clean[cycle, i]) <= most else line[i]
    return clean


@kernel
def departures(cycles: Rows, usual: Rows) -> Rows:
    gaps = table(len(cycles), cycles.shape[1])
    for cycle in range(len(cycles)):
        line = usual[(cycle - len(cycles)) % len(usual)]
        for i in range(len(line)):
            gaps[cycle, i] = cycles[cycle, i] - line[i]
    return gaps


@kernel
def smoothed(cycle: Values, reach: int) -> Values:
    """By a triangular moving average."""
    around, result = shifts(cycle, reach, reach), np.full(len(cycle), 0.0)
    for shift in range(len(around)):
        weight = (reach + 1 - abs(shift - reach)) / (reach + 1) ** 2
        for i in range(len(cycle)):
            result[i] += weight * around[shift, i]
    return result


@kernel
def level_days(days: Days, zero: float) -> tuple[float, bool]:
    """Bring all days to the level of the last, by the median of the week around each.

    So neither a weekend nor an outage bends the trend. `zero` is where the value 0 lies, or NaN for a series
    that has been negative. Gives the slope a day, and whether the series scales with its level.
    """
    count, bins = days.shape[1], days.shape[2]
    usual = filled(median(days[MEAN], lower=False), 0.0)
    rest = above(days[MEAN], usual, np.full(bins, 1.0)).ravel()
    low, high = quantile(rest, 0.03), quantile(rest, 0.97)
    for i in range(len(rest)):
        rest[i] = low if rest[i] < low else high if rest[i] > high else rest[i]
    levels = less(_means(rest, count), np.full(count, -np.nanmean(usual)))
    slope = _slope(_means(rest, count if bins % 4 else 4 * count), levels)
    trend = _trend(levels, slope)
    if count > 2 * WEEKDAYS + 1:  # without what is usual for each weekday, one odd day cannot tip the median
        by_weekday = _by_weekday(less(levels, trend), np.full(1, 0.0), always=True)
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
    means, length = np.full(parts, 0.0), len(values) // parts
    for part in range(parts):
        means[part] = np.nanmean(values[part * length : (part + 1) * length])
    return means


@kernel
def _trend(levels: Values, slope: float) -> Values:
    """For each day, the median of the nearest days that are known."""
    line = np.full(len(levels), 0.0)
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
    return float(np.nanmean(gaps))


@kernel
def day_types(days: Days, by_weekday: bool) -> tuple[Rows, Rows]:
    """For each weekday: which weekdays are of its type, as 1 or 0; and its rough curve.

    The last weekday is the last day's. Where all are alike, there is only one.
    """
    means, (count, bins) = days[MEAN], days[MEAN].shape
    usual = usual_cycle(like_days(days, np.full(1, 1.0), MAX_CYCLES, MEAN)[MEAN])
    if by_weekday and count > 2 * WEEKDAYS:
        weekdays, changes = _by_weekday(means.ravel(), usual, always=False), np.full(count - WEEKDAYS, 0.0)
        for day in range(len(changes)):
            changes[day] = _distance(means[day], means[day + WEEKDAYS])
        most = LIKENESS**2 * quantile(changes, 0.5) * (1 + 2 / bins) / 2
        alike = table(WEEKDAYS, WEEKDAYS)
        for one in range(WEEKDAYS):
            for other in range(WEEKDAYS):
                alike[one, other] = not _distance(weekdays[one], weekdays[other]) > most
        if np.nanmean(alike.ravel()) < 1:
            for one in range(WEEKDAYS):
                for i in range(bins):
                    weekdays[one, i] = weekdays[one, i] if weekdays[one, i] == weekdays[one, i] else usual[i]
            curves, week = pooled(weekdays, alike), means[-(WEEKDAYS if bins > 1 else 4 * WEEKDAYS) - 1 :]
            if _fits_better(week, curves, usual.reshape(1, bins)):
                return alike, curves
    return np.full(1, 1.0).reshape(1, 1), usual.reshape(1, bins)


@kernel
def _fits_better(days: Rows, curves: Rows, plain: Rows) -> bool:
    """The largest errors are capped, or one great event would decide."""
    ours, theirs = departures(days, curves).ravel(), departures(days, plain).ravel()
    for i in range(len(ours)):
        ours[i], theirs[i] = ours[i] ** 2, theirs[i] ** 2
    most = quantile(theirs, 0.95)
    for i in range(len(ours)):
        ours[i], theirs[i] = most if ours[i] > most else ours[i], most if theirs[i] > most else theirs[i]
    return np.nanmean(ours) < WORTH_IT * np.nanmean(theirs)


@kernel
def pooled(weekdays: Rows, alike: Rows) -> Rows:
    """Each weekday's curve, averaged with those of its type."""
    curves = np.full(weekdays.size, 0.0).reshape(weekdays.shape)
    for one in range(len(weekdays)):
        for other in range(len(weekdays)):
            weight = alike[one, other] / (len(alike) * np.nanmean(alike[one]))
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
    chosen = np.full(len(days) * count * days.shape[2], 0.0).reshape(len(days), count, days.shape[2])
    for day in range(len(wanted) - 1, -1, -1):
        if count and wanted[day] == wanted[day]:
            count -= 1
            for each in range(len(days)):
                copy(days[each, day], chosen[each, count])
    return chosen
