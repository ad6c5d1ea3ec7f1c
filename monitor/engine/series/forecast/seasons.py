"""A season's curve from its past cycles, by STL."""

from functools import cache

import numpy as np

from monitor.engine.series.forecast.arrays import Values, filled, median, quantile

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

    def __init__(self, cycles: Values) -> None:
        flat, smoothers = quantile(cycles, 0.5), _smoothers(cycles.shape[1])
        tied = (cycles == cycles).sum(axis=0) == 2  # one of the two may be an incident
        self.cycles, self.usual = cycles, median(np.vstack([cycles, np.where(tied, flat, np.nan)]))
        halves = cycles[0::2], cycles[1::2]
        errors = np.zeros(len(smoothers))
        for seen, unseen in (halves, halves[::-1]):
            errors += np.nansum(
                np.abs(unseen - (smoothers @ filled(median(seen), flat))[:, None]), axis=(1, 2)
            )
        self._smoother = smoothers[errors.argmin()]
        self.error = float(errors.min() / max(np.isfinite(cycles).sum(), 1))
        """The mean error when each half of the cycles forecasts the other."""
        self.plain_error = float(np.nansum(np.abs(cycles - flat)) / max(np.isfinite(cycles).sum(), 1))
        self.helps = self.error < WORTH_IT * self.plain_error

    def curve(self) -> Values:
        """STL's latest cycle, smoothed as far as that helps on unseen cycles."""
        from statsmodels.tsa.stl._stl import STL  # slow to import, and many commands never fit

        usual, bins = filled(self.usual), len(self.usual)
        if bins < 2:
            return usual
        deviation = np.abs(self.cycles - usual)
        clean = np.where(deviation <= OUTLIER * quantile(deviation[deviation > 0], 0.5), self.cycles, usual)
        # Outliers and gaps are gone, so one plain pass does what several robust ones would.
        jump = max(bins // 2, 1)
        stl = STL(
            clean.ravel(),
            bins,
            MAX_CYCLES + 1,
            seasonal_deg=0,
            trend_jump=jump,
            low_pass_jump=jump,
            seasonal_jump=7,
        )
        cycle = stl.fit(inner_iter=1, outer_iter=0).seasonal[-bins:]
        return self._smoother @ (cycle - cycle.mean() + clean.mean())


@cache
def _smoothers(bins: int) -> Values:
    """Triangular moving averages around a cycle, as matrices, from none at all to a wide one."""
    apart = np.abs((np.arange(bins)[:, None] - np.arange(bins) + bins // 2) % bins - bins // 2)
    weights = np.array([np.maximum(reach + 1 - apart, 0) for reach in (0, 1, 2, 4) if reach <= bins // 8])
    return weights / weights.sum(axis=2, keepdims=True)
