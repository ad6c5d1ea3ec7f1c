"""The range around the curve: room for timing and precedents, and how noise varies through the day."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    copy,
    fmax,
    highest,
    less,
    lift,
    mean,
    median,
    quantile,
    row,
    scaled,
    shifts,
    widened,
)
from monitor.engine.series.forecast.days import WEEKDAYS, Days, like_days
from monitor.engine.series.forecast.history import DOWN, HIGH, JUMP, LOW, MEAN, UP
from monitor.engine.series.forecast.jobs import absences, arrivals, owed_jobs
from monitor.engine.series.forecast.precedents import LOOKED_BACK, recurring
from monitor.engine.series.forecast.seasons import departures

HOURS = 24
NOISE_HOURS = 2
"""The noise at a time is that of so many hours before and after it."""
QUIETEST = 0.2
"""No hour's noise is less than this share of the day's."""
FEW_POINTS = 12
"""A profile of noise that rests on so many points is half believed."""
ORDINARY = 0.75
"""What this share of the last week's bins stayed within is plain noise."""
PRECEDENT_SIZE = 1.5
"""A precedent goes this many times as far."""
JOB_LOOSENESS = 0.33
"""A job may exceed its curve by this share."""


class Day(NamedTuple):
    """What the fit knows of the day that is planned."""

    curve: Values
    curves: Rows
    """Of all weekdays."""
    alike: Values
    """Which of them are of its type."""
    months: Rows
    """For each side, its precedents in the last months."""
    zero: float
    """NaN unless the noise grows with the curve's height above it."""


@kernel
def fill_ranges(out: NDArray, days: Days, day: Day, points: float, grain: float) -> tuple[float, float]:
    """A bin has so many `points`. Gives how far residuals and jumps ordinarily reach."""
    curve, bins = day.curve, len(out)
    hour, half = bins // HOURS, (bins + HOURS) // (2 * HOURS)
    quarter, heights = (hour + 1) // 4, row(bins, 1.0)
    if points < 2:  # a jump from before the season was known is mostly season
        gaps, jumps = departures(days[MEAN], day.curves).ravel(), days[JUMP].ravel()
        for i in range(1, len(gaps)):
            step = PRECEDENT_SIZE * abs(gaps[i] - gaps[i - 1])
            jumps[i] = step if step < jumps[i] else jumps[i]
    usual = np.exp(mean(np.log(_noise(like_days(days[JUMP], row(1, 1.0)), heights, points, grain))))
    if quarter and day.zero == day.zero:
        heights = widened(less(curve, row(bins, day.zero)), 1)
        lift(heights, row(bins, max(QUIETEST**2 * highest(heights), grain)))
    noise = _noise(like_days(days[JUMP], day.alike), heights, points, grain)
    # The broad curve leaves out short jobs. It may move by an hour, as it does when the clocks change.
    broad = median(shifts(curve, max(NOISE_HOURS * hour, 1)))
    jobs, sudden = widened(less(curve, broad), quarter), lift(scaled(day.months[DOWN], 1.0), day.months[UP])
    widest = lacked = 0.0
    for side in range(2):
        sign = 2.0 * side - 1
        means = _reached(days[MEAN], day.curves, sign, half)
        extremes = _reached(days[LOW + side], day.curves, sign, half)
        held, reached = lift(recurring(means), day.months[side]), recurring(extremes)
        timing = lift(_room(curve, sign, quarter), _room(broad, sign, hour + quarter))
        scatter = _ordinary(extremes, noise)
        if side == DOWN:
            absent, lacked = absences(means, jobs)
            lift(timing, absent)
        moved, widest = arrivals(means, lacked * side), max(widest, scatter)
        for i in range(bins):
            least = PRECEDENT_SIZE * scatter * noise[i]
            if min(moved[i], lacked) > least:
                held[i] = max(held[i], moved[i])
                reached[i] = sudden[i] = fmax(reached[i], extremes[-2, i])
            held[i] = held[i] if held[i] > least else 0.0
            beyond = reached[i] - held[i] + JOB_LOOSENESS * max(jobs[i], 0.0)
            out[i].leeway[side], out[i].noise[side] = (
                max(timing[i], held[i]),
                max(noise[i], beyond / scatter) / usual,
            )
    past = _reached(days[JUMP], row(bins, 0.0).reshape(1, bins), 1.0, half)
    jumps, scatter = lift(recurring(past), sudden), _ordinary(past, noise)
    owed = owed_jobs(like_days(days[HIGH], day.alike), broad)
    for i in range(bins):
        out[i].jump, out[i].owed = max(noise[i], jumps[i] / scatter) / usual, owed[i]
    return widest * usual, scatter * usual


@kernel
def _reached(days: Rows, curves: Rows, sign: float, reach: int) -> Rows:
    """How far each day went to one side of its curve, within `reach` bins of each time."""
    gaps = departures(days[-LOOKED_BACK - 1 :], curves)
    for day in range(len(gaps)):
        if highest(gaps[day]) > -np.inf:
            copy(widened(scaled(gaps[day], sign), reach), gaps[day])
    return gaps


@kernel
def _noise(jumps: Rows, heights: Values, points: float, grain: float) -> Values:
    bins = jumps.shape[1]
    reach, local = max(NOISE_HOURS * bins // HOURS, 1), median(jumps)
    for i in range(bins):
        local[i] /= heights[i]
    local = widened(median(shifts(local, reach)), reach // (2 * NOISE_HOURS))
    flat, evidence = fmax(mean(local), grain / mean(heights)), len(jumps) * points * reach
    for i in range(bins):
        share = max(local[i] / flat, QUIETEST) if local[i] == local[i] else 1.0
        local[i] = max(heights[i] * flat * share ** (evidence / (evidence + FEW_POINTS)), grain)
    return local


@kernel
def _ordinary(reached: Rows, noise: Values) -> float:
    """How many times the noise the last week reached at most times."""
    ratios = scaled(reached[-WEEKDAYS - 1 :].ravel(), 1.0)
    for i in range(len(ratios)):
        ratios[i] /= noise[i % len(noise)]
    return fmax(quantile(ratios, ORDINARY), 1.0 if len(noise) > HOURS else 2.0)


@kernel
def _room(curve: Values, sign: float, reach: int) -> Values:
    """How much further to one side the curve lies within so many bins."""
    return less(widened(scaled(curve, sign), reach), scaled(curve, sign))
