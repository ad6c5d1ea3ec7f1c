"""How far a series usually strays from its curve, and how much that depends on the time of day.

Arrays are by day and bin. Each choice between a plain and a detailed account goes to the one that holds
the series' own days in the narrower range.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.engine.series.forecast.arrays import (
    Values,
    days_known,
    filled,
    highest,
    median,
    quantile,
    shifts,
    widened,
)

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
JOB_HEIGHT = 4.0
"""A job stands this many times higher than most of the day's steps."""
JOB_HOURS = 3
"""It is looked for over this long, and expected only if it ran on each of a week of like days."""


def noise_profile(jumps: Values, more_jumps: Values, levels: Values | None, grain: float) -> Values:
    """The noise through the day: by the hour as `more_jumps` have it, the same at all hours, or halfway.

    Noise that grows with the curve's `levels` follows them through a ramp, which an average would blur.
    """
    bins = jumps.shape[1]
    scale, hours = np.ones(bins) if levels is None else levels, max(bins // 12, 1)
    by_hour = np.maximum(scale * median(shifts(median(more_jumps) / scale, hours, hours)), grain)
    known = by_hour == by_hour
    flat = np.full(bins, by_hour[known].mean() if known.any() else grain)
    if bins < 12 or np.isfinite(jumps).any(axis=1).sum() < 2:
        return flat
    by_hour = widened(np.where(known, by_hour, flat), bins // (48 if levels is None else 96))
    return min((flat, np.sqrt(flat * by_hour), by_hour), key=lambda profile: _width(jumps, profile))


def usual_jumps(jumps: Values, noise: Values, grain: float) -> tuple[Values, int]:
    """The largest jump of an ordinary six hours, through the day; and the slack in its timing."""
    profile, slack = _narrowest(jumps, noise, _width(jumps, noise))
    return np.fmax(profile * _block_peak(jumps / profile), grain), slack


def habit_and_noise(
    extremes: Values, means: Values, curve: Values, timing: Values, sharp: NDArray[np.bool_], noise: Values
) -> tuple[Values, Values]:
    """How far above `curve + timing` the series often goes, and how far its points scatter beyond that."""
    bins, line = len(curve), curve + timing
    excess = extremes - line
    at_any_time = np.fmax(_usual_peak(excess, bins), noise)
    _, slack = _narrowest(excess, noise, min(_width(excess, noise), _width(excess, at_any_time)))
    # Lone spikes at no fixed time are noise. Only a level that is held makes a habit of them.
    seen = excess if slack < bins else means - line
    peak = np.maximum(
        np.minimum(filled(_usual_peak(seen, slack)), filled(_usual_peak(extremes, slack)) - line), 0
    )
    habit = np.minimum(peak, 2 * np.maximum(peak - noise, 0))
    if sharp.any():  # the curve's bins round off an edge
        habit = np.where(sharp, np.maximum(habit, filled(_usual_peak(extremes, 1)) - line), habit)
    varies = max(quantile(highest(seen / (habit + noise)), 0.75) - 1, 0)
    loose = min(varies + LEAST_LOOSE + 1 / (2 * len(means)), 1.0)
    return habit, np.fmax(noise * np.fmax(_block_peak((excess - habit) / noise), 1.0), loose * habit)


def owed_jobs(high: Values, means: Values, grain: float) -> Values:
    """For each bin: the height of a job that came and went in the hours before it, on every recent day."""
    bins = high.shape[1]
    whole = np.flatnonzero(np.isfinite(high).sum(axis=1) > 0.9 * bins)[-7:]
    if len(whole) < 4:
        return np.zeros(bins)
    high, means, window, margin = high[whole], means[whole], JOB_HOURS * bins // 24 + 1, bins // 32
    before = np.roll(means, 1, axis=1)
    ground = np.fmax(np.roll(means, window, axis=1), before)
    heights = np.fmax.reduce(shifts(high, window - margin, -1 - margin // 2 * 2)) - ground
    least, step = np.fmin.reduce(heights), max(quantile(np.abs(high - before), 0.75), grain)
    return np.where((least > JOB_HEIGHT * step) & (least > 0.7 * median(heights)), least, 0.0)


def _usual_peak(excess: Values, slack: int) -> Values:
    """For each bin: the highest value within `slack` bins, on the median day."""
    bins = excess.shape[1]
    if 2 * slack + 1 < bins:
        return median(widened(excess, slack), lower=True)
    if (
        np.isfinite(excess).any(axis=1).sum() < 4 and bins % 4 == 0
    ):  # too few days to vote, so their quarters do
        return np.full(bins, quantile(highest(excess.reshape(-1, bins // 4)), 0.75))
    return np.full(bins, quantile(highest(excess), 0.5))


def _block_peak(ratios: Values) -> float:
    """The highest value in an ordinary six hours, or in twelve bins if that is longer."""
    size, values = max(ratios.shape[1] // 4, 12), ratios[ratios == ratios]
    if len(values) < 2 * size:
        return quantile(values, 0.9)
    return quantile(values[len(values) % size :].reshape(-1, size).max(axis=1), ORDINARY_BLOCK)


def _width(excess: Values, profile: Values) -> float:
    """The logarithm of how wide a range of this shape must be, on average, to hold a wild day."""
    worst = quantile(highest(excess / profile), WILD_DAY)
    return float(np.log(profile).sum() / len(profile) + np.log(worst if worst > 1 else 1.0))


def _narrowest(excess: Values, floor: Values, width: float) -> tuple[Values, int]:
    """The `_usual_peak` that is narrower than `width`, with its slack; or else `floor` and a whole day."""
    days, bins = excess.shape
    best, gain = (floor, bins), np.log(LOCAL_GAIN) * (1 + 6 / days)
    if bins < 12 or days_known(excess) < 1.5 or width - gain < np.log(floor).sum() / bins:
        return best
    for slack in dict.fromkeys(max(round(quarters * bins / 96), 1) for quarters in SLACKS):
        peak = np.maximum(filled(_usual_peak(excess, slack)), floor)
        if (narrower := _width(excess, peak)) + gain < width:
            # One bin more, since the days so far need not have shown the earliest and the latest.
            width, best = narrower, (widened(peak, bins // 96), slack + bins // 96)
    return best
