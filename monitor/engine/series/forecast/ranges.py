"""The range around the curve: room for timing, habits and precedents, and the noise beyond that.

Rows are days. Each choice between a plain and a detailed account of the habits goes to the one that holds
the series' own days in the narrower range.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    above,
    copy,
    days_known,
    filled,
    fmax,
    highest,
    known,
    less,
    lift,
    median,
    peaks,
    quantile,
    scaled,
    shifts,
    table,
    widened,
)
from monitor.engine.series.forecast.history import DOWN, HIGH, JUMP, LOW, MEAN, UP
from monitor.engine.series.forecast.jobs import owed_jobs
from monitor.engine.series.forecast.precedents import JUMPS, recurring
from monitor.engine.series.forecast.rings import halve
from monitor.engine.series.forecast.seasons import Days, like_days

JOB_HEIGHT = 4.0
"""A job stands this many times higher than most of the day's steps."""
LEAST_SCATTER = 0.4
"""Of the usual jump, since the curve has fitted some of the noise. With few bins, it is twice that."""
PRECEDENT_SIZE = 1.7
"""A departure is a precedent only if it went this many times as far as the series usually does."""
FEW_BINS = 12
"""A day of fewer bins is too coarse to have hours of its own."""
SLACKS = (8, 3, 1)
"""The quarter hours by which a habit may come early or late. Failing all three, it may come at any time."""
WILD_DAY = 0.85
"""A range must hold the day at this rank, counted from the calmest, so that a few incidents do not count."""
LOCAL_GAIN = 1.3
"""Less slack must make the range this much narrower, and more so while there are few days."""
ORDINARY_BLOCK = 0.6
"""The rank of the six hours whose peak is the unit of noise."""
LEAST_LOOSE = 0.15
"""A habit may be exceeded by as much as it varies between days, and by this share at least."""
QUIETEST = 0.2
"""No hour's noise is less than this share of the day's, or a blip in a still hour would widen all others."""


@kernel
def fill_ranges(
    out: NDArray,
    history: tuple[Days, Days, Days],
    curve: Values,
    weekdays: Rows,
    levels: Values,
    months: Rows,
    quietest: float,
    grain: float,
    unit: float,
) -> None:
    """`history` holds all days, the latest of the planned day's type, and the latest of any type.

    The range reaches down to `quietest` at least.
    """
    (days, own, every), bins = history, len(curve)
    own = like_days(own, np.full(1, 1.0), own.shape[1], JUMP) if highest(own[JUMP].ravel()) >= 0 else every
    for day in range(own.shape[1] if bins < FEW_BINS and own.shape[1] > 3 else 0):
        for i in range(bins):  # the step from one bin to the next is mostly season
            own[JUMP, day, i] = abs(own[MEAN, day, i] - own[MEAN, day - 1, i])
    noise = noise_profile(own[JUMP], (every if own.shape[1] < 4 else own)[JUMP], levels, grain)

    # A quarter hour early or late is always allowed. An hour, as after a clock change, is allowed to the
    # broad curve, which leaves out short jobs.
    hour, quarter = bins // 24, bins // 72
    broad = median(shifts(curve, max(2 * hour, 1), max(2 * hour, 1)), lower=False)
    timing = (_room(curve, -1.0, quarter), _room(curve, 1.0, quarter))
    jobs = widened(less(curve, broad), quarter)
    jump, slack = usual_jumps(own[JUMP], noise, grain)
    has_jobs = slack < bins // 12 or highest(less(jobs, scaled(noise, JOB_HEIGHT))) > 0
    owed = owed_jobs(own[HIGH], broad) if has_jobs else np.full(bins, 0.0)
    sharp = less(lift(scaled(timing[DOWN], 1.0), timing[UP]), np.full(bins, 2 * quantile(noise, 0.5)))

    seen = recurring(days, weekdays, less(curve, broad))
    lift(seen.ravel(), months.ravel())
    for side in range(2):
        sign = 2.0 * side - 1
        line = less(curve, scaled(timing[side], -sign))
        habit, scatter = habit_and_noise(own[LOW + side], own[MEAN], sign, line, sharp, noise)
        lift(scatter, scaled(jump, LEAST_SCATTER * (1 + (bins < FEW_BINS))))
        if side == UP:
            _allow_jobs(jump, habit, scatter, own[JUMP])
        leeway = _room(broad, sign, hour + quarter)
        for i in range(bins):
            slot, least = out[i], max(scatter[i], LEAST_LOOSE / 2 * jobs[i])
            precedent = seen[side, i] if seen[side, i] > PRECEDENT_SIZE * (habit[i] + least) else 0.0
            weekend = curve[i] - quietest if side == DOWN else 0.0
            slot.leeway[side] = halve(max(max(leeway[i], weekend), timing[side][i] + precedent) / unit)
            slot.habit[side] = halve((timing[side][i] + habit[i]) / unit)
            slot.noise[side] = halve(max(least, LEAST_LOOSE * precedent) / unit)
    for i in range(bins):
        out[i].jump = halve((seen[JUMPS, i] if seen[JUMPS, i] > PRECEDENT_SIZE * jump[i] else jump[i]) / unit)
        out[i].owed = halve(owed[i] / unit)


@kernel
def _room(curve: Values, sign: float, reach: int) -> Values:
    """How much further to one side the curve lies within so many bins."""
    return less(widened(scaled(curve, sign), reach), scaled(curve, sign))


@kernel
def _allow_jobs(jump: Values, habit: Values, scatter: Values, jumps: Rows) -> None:
    """A job may begin anywhere in its range."""
    tall = JOB_HEIGHT * quantile(less(habit, scaled(scatter, -1.0)), 0.5)
    largest = quantile(peaks(jumps), 0.5)
    for i in range(len(jump)):
        if habit[i] > tall:
            jump[i] = fmax(jump[i], largest if not habit[i] < largest else habit[i])


@kernel
def noise_profile(jumps: Rows, more_jumps: Rows, levels: Values, grain: float) -> Values:
    """The noise through the day: by the hour as `more_jumps` have it, the same at all hours, or halfway.

    Noise that grows with the curve's `levels` is never the same at all hours, and follows them through a
    ramp, which an average would blur. There are none if it does not.
    """
    bins = jumps.shape[1]
    scale, hours = levels if len(levels) else np.full(bins, 1.0), max(bins // 12, 1)
    by_hour = median(_ratios(more_jumps, scale), lower=False)
    by_hour = median(shifts(by_hour, hours, hours), lower=False)
    for i in range(bins):
        by_hour[i] = grain if scale[i] * by_hour[i] < grain else scale[i] * by_hour[i]
    flat = np.full(bins, fmax(float(np.nanmean(by_hour)), grain))
    if bins < FEW_BINS or len(known(peaks(jumps))) < 2:
        return flat
    for i in range(bins):
        by_hour[i] = max(by_hour[i], QUIETEST * flat[i]) if by_hour[i] == by_hour[i] else flat[i]
    by_hour, halfway = widened(by_hour, bins // (96 if len(levels) else 48)), np.full(bins, 0.0)
    for i in range(bins):
        halfway[i] = np.sqrt(flat[i] * by_hour[i])
    plain, between, detailed = _width(jumps, flat), _width(jumps, halfway), _width(jumps, by_hour)
    plain = np.inf if len(levels) else plain
    return flat if plain <= min(between, detailed) else halfway if between <= detailed else by_hour


@kernel
def usual_jumps(jumps: Rows, noise: Values, grain: float) -> tuple[Values, int]:
    """The largest jump of an ordinary six hours, through the day; and the slack in its timing."""
    profile, slack = _narrowest(jumps, noise, _width(jumps, noise))
    return lift(scaled(profile, _block_peak(_ratios(jumps, profile))), np.full(len(noise), grain)), slack


@kernel
def habit_and_noise(
    extremes: Rows, means: Rows, sign: float, line: Values, sharp: Values, noise: Values
) -> tuple[Values, Values]:
    """How far past the `line` the series often goes on one side, and how far its points scatter beyond that.

    The curve has an edge where `sharp` is positive.
    """
    bins = len(line)
    side = np.full(bins, sign)
    values, excess = _ratios(extremes, side), above(extremes, line, side)
    at_any_time = lift(_usual_peak(excess, bins), noise)
    slack = _narrowest(excess, noise, min(_width(excess, noise), _width(excess, at_any_time)))[1]
    # Lone spikes at no fixed time are noise. Only a level that is held makes a habit of them.
    seen = excess if slack < bins else above(means, line, side)
    habit, usual = filled(_usual_peak(seen, slack), 0.0), filled(_usual_peak(values, slack), 0.0)
    nearby = filled(_usual_peak(values, 1), 0.0) if highest(sharp) > 0 else usual
    for i in range(bins):
        peak = min(habit[i], usual[i] - sign * line[i])
        habit[i] = max(min(peak, 2 * (peak - noise[i])), 0.0)
        if sharp[i] > 0:  # the curve's bins round off an edge
            habit[i] = max(habit[i], nearby[i] - sign * line[i])
    varies = quantile(peaks(_ratios(seen, less(habit, scaled(noise, -1.0)))), 0.75) - 1
    loose = min(fmax(varies, 0.0) + LEAST_LOOSE + 1 / (2 * len(means)), 1.0)
    scatter = scaled(noise, fmax(_block_peak(above(excess, habit, noise)), 1.0))
    return habit, lift(scatter, scaled(habit, loose))


@kernel
def _ratios(rows: Rows, unit: Values) -> Rows:
    return above(rows, np.full(len(unit), 0.0), unit)


@kernel
def _usual_peak(excess: Rows, slack: int) -> Values:
    """For each bin: the highest value within `slack` bins, on the median day."""
    days, bins = excess.shape
    if 2 * slack + 1 < bins:
        wide = table(days, bins)
        for day in range(days):
            copy(widened(excess[day], slack), wide[day])
        return median(wide, lower=True)
    tops = known(peaks(excess))
    if len(tops) < 4 and bins % 4 == 0:  # too few days to vote, so their quarters do
        return np.full(bins, quantile(peaks(excess.ravel().reshape(4 * days, bins // 4)), 0.75))
    return np.full(bins, quantile(tops, 0.5))


@kernel
def _block_peak(ratios: Rows) -> float:
    """The highest value in an ordinary six hours, or in twelve bins if that is longer."""
    size, values = max(ratios.shape[1] // 4, 12), known(ratios.ravel())
    if len(values) < 2 * size:
        return quantile(values, 0.9)
    return quantile(peaks(values[len(values) % size :].reshape(len(values) // size, size)), ORDINARY_BLOCK)


@kernel
def _width(excess: Rows, profile: Values) -> float:
    """The logarithm of how wide a range of this shape must be, on average, to hold a wild day."""
    total = 0.0
    for i in range(len(profile)):
        total += np.log(profile[i])
    return total / len(profile) + np.log(fmax(quantile(peaks(_ratios(excess, profile)), WILD_DAY), 1.0))


@kernel
def _narrowest(excess: Rows, floor: Values, width: float) -> tuple[Values, int]:
    """The `_usual_peak` that is narrower than `width`, with its slack; or else `floor` and a whole day."""
    days, bins = excess.shape
    best, best_slack, gain = floor, bins, np.log(LOCAL_GAIN) * (1 + 6 / days)
    if bins >= FEW_BINS and width - gain >= _width(excess[:0], floor) and days_known(excess) >= 1.5:
        for quarters in SLACKS:
            slack = max(int(np.rint(quarters * bins / 96)), 1)
            peak = lift(filled(_usual_peak(excess, slack), 0.0), floor)
            narrower = _width(excess, peak)
            if narrower + gain < width:
                # One bin more, since the days so far need not have shown the earliest and the latest.
                width, best, best_slack = narrower, widened(peak, bins // 96), slack + bins // 96
    return best, best_slack
