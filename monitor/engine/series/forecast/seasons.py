"""A season's curve from its past cycles, by STL."""

import numpy as np

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    above,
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
"""In median deviations from the other cycles. What lies beyond is replaced before STL sees it."""


class Season:
    """`cycles[cycle, bin]` is a history without its trend, oldest first, with two cycles or more."""

    def __init__(self, cycles: Rows) -> None:
        self._clean, self._reach, self.error, plain_error = _compare(cycles)
        self.helps = self.error < WORTH_IT * plain_error

    def curve(self) -> Values:
        """STL's latest cycle, smoothed as far as that helps on unseen cycles."""
        from statsmodels.tsa.seasonal import STL  # slow to import, and many commands never fit

        values, bins = self._clean.ravel(), self._clean.shape[1]
        if bins < 2:
            return np.array([quantile(values, 0.5)])
        # Outliers and gaps are gone, so one plain pass does what several robust ones would.
        # Only the last cycle is used, so its smoothers may jump from one end to the other.
        jumps = dict.fromkeys(("seasonal_jump", "low_pass_jump", "trend_jump"), len(values))
        fit = STL(values, bins, MAX_CYCLES + 1, seasonal_deg=0, **jumps).fit(inner_iter=1, outer_iter=0)
        cycle = fit.seasonal[-bins:]
        return _smoothed(cycle + (values.sum() / len(values) - cycle.sum() / bins), self._reach)


@kernel
def _compare(cycles: Rows) -> tuple[Rows, int, float, float]:
    """Gives the cycles without outliers or gaps, and the best reach to smooth over.

    Then the mean error when each half of the cycles so forecasts the other, and that of a flat line.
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
            error = _error(cycles, _smoothed(forecasts[0], reach), _smoothed(forecasts[1], reach))
            best, least = (reach, error) if error < least else (best, least)
    return _cleaned(cycles, flat), best, least, _error(cycles, row(bins, flat), row(bins, flat))


@kernel
def _error(cycles: Rows, even: Values, odd: Values) -> float:
    errors = table(len(cycles), len(even))
    for cycle in range(len(cycles)):
        forecast = odd if cycle % 2 else even
        for i in range(len(even)):
            errors[cycle, i] = abs(cycles[cycle, i] - forecast[i])
    return mean(errors.ravel())


@kernel
def _cleaned(cycles: Rows, flat: float) -> Rows:
    count, bins = cycles.shape
    clean = table(count + 1, bins)
    copy(cycles.ravel(), clean.ravel())
    for i in range(bins):
        seen = 0
        for cycle in range(count):
            seen += cycles[cycle, i] == cycles[cycle, i]
        clean[count, i] = flat if seen == 2 else np.nan  # one of the two may be an incident
    usual = filled(median(clean, lower=False), 0.0)
    deviations = above(cycles, usual, row(bins, 1.0)).ravel()
    for i in range(len(deviations)):
        deviations[i] = abs(deviations[i]) if deviations[i] else np.nan
    most = OUTLIER * quantile(deviations, 0.5)
    for cycle in range(count):
        for i in range(bins):
            clean[cycle, i] = cycles[cycle, i] if deviations[cycle * bins + i] <= most else usual[i]
    return clean[:count]


@kernel
def _smoothed(cycle: Values, reach: int) -> Values:
    """By a triangular moving average."""
    around, result = shifts(cycle, reach, reach), row(len(cycle), 0.0)
    for shift in range(len(around)):
        weight = (reach + 1 - abs(shift - reach)) / (reach + 1) ** 2
        for i in range(len(cycle)):
            result[i] += weight * around[shift, i]
    return result
