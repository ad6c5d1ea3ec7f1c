"""Trend and season by STL, and whether a season is worth having."""

import numpy as np

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    copy,
    filled,
    mean,
    median,
    quantile,
    row,
    shifts,
    table,
)

Seasons = tuple[int, ...] | None
"""The periods that a rule has fixed, or None to find them."""

MAX_CYCLES = 14
"""A curve is fitted on this many cycles at most, so that it follows a pattern that changes."""
WORTH_IT = 0.9
"""A curve must bring the error on cycles that it has not seen down to this share."""
OUTLIER = 4.0
"""In median deviations. What lies beyond is replaced before STL sees it."""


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
    return best, least, _error(cycles, row(bins, flat), row(bins, flat))


@kernel
def _error(cycles: Rows, even: Values, odd: Values) -> float:
    errors = table(len(cycles), len(even))
    for cycle in range(len(cycles)):
        forecast = odd if cycle % 2 else even
        for i in range(len(even)):
            errors[cycle, i] = abs(cycles[cycle, i] - forecast[i])
    each = row(len(cycles), 0.0)
    for cycle in range(len(cycles)):
        each[cycle] = mean(errors[cycle])
    typical = quantile(each, 0.5)
    for cycle in range(len(cycles)):  # a day of outage says little about the season
        each[cycle] = OUTLIER * typical if each[cycle] > OUTLIER * typical > 0 else each[cycle]
    return mean(each)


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
    around, result = shifts(cycle, reach, reach), row(len(cycle), 0.0)
    for shift in range(len(around)):
        weight = (reach + 1 - abs(shift - reach)) / (reach + 1) ** 2
        for i in range(len(cycle)):
            result[i] += weight * around[shift, i]
    return result
