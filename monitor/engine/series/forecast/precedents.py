"""What has happened at this time again and again: every few days, every week or every month."""

from datetime import date, timedelta
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import Rows, Values, fmax, lift, row
from monitor.engine.series.forecast.days import WEEKDAYS
from monitor.engine.series.forecast.history import DOWN, MONTH_DAYS, MONTH_SLOTS, bins_of

TIMES, WEEKLY_TIMES = 3, 2
"""So many make a precedent. An incident therefore pages on three nights running."""
LOOKED_BACK = 4 * WEEKDAYS
_EPOCH = date(1970, 1, 1)


@kernel
def recurring(reached: Rows) -> Values:
    """What evenly spaced earlier days all reached at each time.

    A series too young to have had enough days or weeks goes by those that it has had.
    """
    last, bins = len(reached) - 1, reached.shape[1]
    seen, least = row(bins, 0.0), row(bins, 0.0)
    for apart in range(1, 2 * WEEKDAYS + 1):
        times = TIMES if apart % WEEKDAYS else WEEKLY_TIMES
        times = min(times, last // apart) if apart in (1, WEEKDAYS) else times
        if 0 < times * apart <= last:
            for ago in range(apart, times * apart + 1, apart):
                for i in range(bins):
                    then = fmax(reached[last - ago, i], 0.0)
                    least[i] = then if ago == apart or then < least[i] else least[i]
            lift(seen, least)
    return seen


def monthly(departures: np.void, day: int, bins: int) -> Rows:
    """For each side, the departures that came on the corresponding day of both last months."""
    past = bins_of(departures, (day - MONTH_DAYS) * MONTH_SLOTS, day * MONTH_SLOTS)
    if np.isnan(past[DOWN, : past.shape[1] // 4]).all():
        return np.zeros((2, bins))
    pairs = past.reshape(2, -1, MONTH_SLOTS)[:, _days_back(day)]
    found = np.fmax.reduce(pairs.min(axis=2), axis=1, initial=0.0)
    if bins < MONTH_SLOTS:
        found[:] = found.max(axis=1, keepdims=True)
    return found.take(np.arange(bins) * MONTH_SLOTS // bins, axis=1)


@lru_cache(128)
def _days_back(day: int) -> NDArray[np.int64]:
    """Pairs of corresponding days in the last two months, counted from this one."""
    today = _EPOCH + timedelta(day)
    pairs = zip(_counterparts(today, 1), _counterparts(today, 2), strict=True)
    back = [[(one - today).days, (two - today).days] for one, two in pairs if one and two]
    return np.array(back, np.int64).reshape(-1, 2)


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
