"""Room for what is no habit yet, but has happened at this time on the last days, weeks or months."""

from datetime import date, timedelta
from functools import lru_cache

import numpy as np

from monitor.engine.series.forecast.arrays import Values, shifts, widened
from monitor.engine.series.forecast.history import MONTH_SLOTS, Grid

_EPOCH = date(1970, 1, 1)


def recurring(extremes: Values, means: Values) -> Values:
    """What both of the last two days reached, or for most of an hour both of the last two weeks.

    In the second week one precedent is enough, if it lasted for hours. The arrays are by side, day and
    bin, and end with the day that is forecast.
    """
    bins = extremes.shape[-1]
    reach, hour = round(bins / 47), bins // 24  # each may come half an hour early or late
    yesterday, two_days, week, two_weeks = widened(_days_ago(extremes, [1, 2, 7, 14]), reach)
    weeks = _days_ago(means, [7, 14])
    held, held_for_hours = (
        widened(np.minimum.reduce(shifts(weeks, half, half)), half + reach + 1) for half in (hour // 4, hour)
    )
    weekly = np.where(
        two_weeks == two_weeks, np.minimum(two_weeks, 2 * held.min(axis=0)), 2 * held_for_hours[0]
    )
    daily = np.minimum(yesterday, two_days) if hour else 0  # at a coarse step, two such days are one anomaly
    return np.fmax(np.fmax(daily, np.minimum(week, weekly)), 0)


def _days_ago(days: Values, counts: list[int]) -> Values:
    unknown = np.full_like(days[:, 0], np.nan)
    return np.array([days[:, -1 - count] if count < days.shape[1] else unknown for count in counts])


def monthly(departures: Grid, day: int, bins: int) -> Values:
    """For each side, and as a jump: the departure that came on the corresponding day of both last months."""
    if departures.first > (day - 55) * MONTH_SLOTS:
        return np.zeros((3, bins))
    today, found = _EPOCH + timedelta(day), np.zeros((2, MONTH_SLOTS))
    for earlier in zip(_counterparts(today, 1), _counterparts(today, 2), strict=True):
        if all(earlier):
            starts = [(then - _EPOCH).days * MONTH_SLOTS for then in earlier if then]
            seen = [departures.between(start, start + MONTH_SLOTS) for start in starts]
            found = np.fmax(found, np.minimum(*seen))
    if bins < MONTH_SLOTS:
        found[:] = found.max(axis=1, keepdims=True)
    return np.vstack([found, found.max(axis=0)])[:, np.arange(bins) * MONTH_SLOTS // bins]


@lru_cache(16)
def _counterparts(today: date, back: int) -> list[date | None]:
    """An earlier month's day in the same place: by date, weekday or working day, from either end."""
    year, month = divmod(today.year * 12 + today.month - 1 - back, 12)
    this, that = _days_of(today.year, today.month), _days_of(year, month + 1)
    found: list[date | None] = []
    for weekdays in (range(7), range(5), [today.weekday()]):
        ours, theirs = ([day for day in days if day.weekday() in weekdays] for days in (this, that))
        for way in (1, -1):
            place = ours[::way].index(today) if today in ours else len(theirs)
            found.append(theirs[::way][place] if place < len(theirs) else None)
    return found


def _days_of(year: int, month: int) -> list[date]:
    return [day for number in range(31) if (day := date(year, month, 1) + timedelta(number)).month == month]
