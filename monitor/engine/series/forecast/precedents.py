"""Room for what is no habit yet, but has happened at this time on the last days, weeks or months."""

from datetime import date, timedelta
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    copy,
    envelope,
    fmax,
    less,
    lift,
    scaled,
    shifts,
    table,
    widened,
)
from monitor.engine.series.forecast.history import DOWN, HIGH, JUMP, LOW, MEAN, MONTH_DAYS, MONTH_SLOTS, UP
from monitor.engine.series.forecast.rings import bins_of
from monitor.engine.series.forecast.seasons import WEEKDAYS, Days

JUMPS = UP + 1
"""Precedents have three rows: below the curve, above it, and the jumps."""
TIMES = 3
"""So many days make a precedent. An incident therefore pages on three nights running."""
_EPOCH = date(1970, 1, 1)


@kernel
def recurring(days: Days, usual: Rows, jobs: Values) -> Rows:
    """What all of the last few days reached, or for most of an hour both of the last two weeks.

    A series too young for that goes by the days that it has had, and by one week if that lasted for hours.
    `usual` are the weekdays' curves.
    """
    bins = len(jobs)
    reach, hour = (2 * bins + 47) // 94, bins // 24  # each may come half an hour early or late
    seen, reached = table(3, bins), table(2 + TIMES, bins)
    for kind in range(3):
        for place, ago in enumerate((WEEKDAYS, 2 * WEEKDAYS, 1, 2, TIMES)):
            copy(widened(_departure(days, usual, ago, kind, LOW + kind), reach), reached[place])
        week = _departure(days, usual, WEEKDAYS, kind, MEAN)
        two_weeks = _departure(days, usual, 2 * WEEKDAYS, kind, MEAN)
        held, held_before = _held(week, hour // 4, reach), _held(two_weeks, hour // 4, reach)
        held_for_hours = _held(week, hour, reach)
        for i in range(bins):
            # At a coarse step, two such days are one anomaly.
            daily = fmax(reached[2, i], 0.0) if hour else 0.0
            for ago in range(2, min(TIMES + 1, days.shape[1])):
                unborn = ago + 1 == days.shape[1] and np.isnan(reached[ago + 1, i])
                daily = daily if unborn else min(daily, fmax(reached[ago + 1, i], 0.0))
            weekly = 2 * held_for_hours[i]
            if reached[1, i] == reached[1, i]:
                weekly = min(reached[1, i], 2 * min(held[i], held_before[i]))
            seen[kind, i] = max(daily, min(fmax(reached[0, i], 0.0), weekly), 0.0)
    if days.shape[1] > 1:  # a job that did not run yesterday has been paged for, and may have moved
        yesterday, lacked = usual[-2 % len(usual)], 0.0
        missing, gone = widened(less(yesterday, days[LOW, -2]), 1), less(yesterday, days[HIGH, -2])
        for i in range(bins):
            seen[DOWN, i] = max(seen[DOWN, i], min(fmax(missing[i], 0.0), jobs[i]))
            lacked = max(lacked, min(fmax(gone[i], 0.0), jobs[i]))
        arrived = widened(_departure(days, usual, 1, UP, HIGH), reach)
        for i in range(bins):
            if lacked / 2 < arrived[i] < TIMES * lacked:
                seen[UP, i], seen[JUMPS, i] = max(seen[UP, i], arrived[i]), max(seen[JUMPS, i], arrived[i])
    return seen


@kernel
def _departure(days: Days, usual: Rows, ago: int, kind: int, column: int) -> Values:
    """How far a column of the history went beyond the usual curve, so many days before the last."""
    bins = days.shape[2]
    found = np.full(bins, np.nan)
    if ago >= days.shape[1]:
        return found
    if column == JUMP:
        return days[JUMP, -1 - ago]
    for side in range(2):
        if kind != 1 - side:  # a jump may go to either side
            edge = widened(scaled(usual[(-1 - ago) % len(usual)], 2.0 * side - 1), bins // 72)
            lift(found, less(scaled(days[column, -1 - ago], 2.0 * side - 1), edge))
    return found


@kernel
def _held(departure: Values, half: int, reach: int) -> Values:
    """What it stayed above for `half` bins on either side, at about each time."""
    least = envelope(shifts(scaled(lift(np.full(len(departure), 0.0), departure), -1.0), half, half))
    return widened(scaled(least, -1.0), half + reach + 1)


def monthly(departures: np.void, day: int, bins: int) -> Rows:
    """The departures that came on the corresponding day of both last months."""
    first = (day - MONTH_DAYS) * MONTH_SLOTS
    past = bins_of(departures, first, day * MONTH_SLOTS)
    if np.isnan(past[DOWN, : 11 * MONTH_SLOTS + 1]).all():
        return np.zeros((3, bins))
    pairs = past.reshape(2, -1, MONTH_SLOTS)[:, _days_back(day)]
    found = np.fmax.reduce(pairs.min(axis=2), axis=1, initial=0.0)
    if bins < MONTH_SLOTS:
        found[:] = found.max(axis=1, keepdims=True)
    return np.vstack([found, found.max(axis=0)]).take(np.arange(bins) * MONTH_SLOTS // bins, axis=1)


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
