"""Finding a cycle in a history, testing it on cycles that it has not seen, and fitting it with STL."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.engine.series.cycles import consensus, finite_median, holdout_errors, row_medians, smoothed
from monitor.engine.series.history import Grid

Values = NDArray[np.float64]

MAX_CYCLES = 14
HELD_OUT = 7
SEASONAL = 15
"""STL's seasonal window, in cycles."""
OUTLIER = 4.0
"""In median deviations from the other cycles. What lies beyond is replaced before STL sees it."""
LEAST_CORRELATION = 0.3
_ROUND_PERIODS = (DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 5 * MINUTE, MINUTE)


class Folded:
    """A grid cut into whole cycles that end now, less a trend through the cycles' levels."""

    def __init__(self, grid: Grid, period: int, max_bins: int) -> None:
        self.period, bins = period, min(round(period / grid.width), max_bins)
        cycles = min(grid.span // period, MAX_CYCLES)
        end = grid.end * grid.width * bins // period
        self._shift = end % bins
        if bins * grid.width == period:
            values = grid.values[-cycles * bins :]
        else:
            values = np.interp(
                (np.arange(end - cycles * bins, end) + 0.5) * period / bins, grid.moments, grid.values
            )
        self.raw = values.reshape(cycles, bins)
        self.trend = _trend(self.raw)
        self.trend = _trend(self.raw - consensus(self.raw - self.trend, -1))
        self.matrix = self.raw - self.trend
        self._reaches = np.array([reach for reach in (0, 1, 2, 4, 8) if reach <= bins // 8])

    @cached_property
    def _errors(self) -> Values:
        return holdout_errors(self.matrix, self._reaches, HELD_OUT)

    @cached_property
    def error(self) -> float:
        """The error on unseen cycles, as a share of the error without a season."""
        total = self._errors.sum(axis=0)
        return float(total[1:].min() / total[0]) if total[0] > 0 else 1.0

    @cached_property
    def cost(self) -> float:
        """The error a bin, counting what the trend between cycles has absorbed. Compares periods."""
        rises = np.diff(self.trend[:, self.trend.shape[1] // 2])
        return float(self._errors.mean(axis=0)[1:].min() + np.abs(rises - rises.mean()).mean() / 2)

    def fit(self) -> Values:
        """STL's latest seasonal cycle, smoothed as far as that helps, in the order of its phase."""
        from statsmodels.tsa.stl._stl import STL  # slow to import, and many commands never fit

        bins = self.matrix.shape[1]
        usual = consensus(self.matrix, -1)
        deviation = np.abs(self.matrix - usual)
        limit = OUTLIER * finite_median(deviation[deviation > 0])
        clean = np.where(deviation <= limit, self.matrix, usual)
        # Outliers and gaps are gone, so one plain pass does what several robust ones would.
        jump = max(bins // 4, 1)
        stl = STL(
            clean.ravel(),
            period=bins,
            seasonal=SEASONAL,
            seasonal_deg=0,
            trend_jump=jump,
            low_pass_jump=jump,
            seasonal_jump=3,
        )
        cycle = stl.fit(inner_iter=1, outer_iter=0).seasonal[-bins:]
        reach = self._reaches[self._errors.sum(axis=0)[1:].argmin()]
        return np.roll(smoothed(cycle - cycle.mean(), reach), self._shift)


def _trend(matrix: Values) -> Values:
    """A broken line through the cycles' medians. Its ends go on at the usual slope."""
    cycles, bins = matrix.shape
    levels = row_medians(matrix)
    known = np.flatnonzero(np.isfinite(levels))
    if len(known) == 0:
        return np.zeros_like(matrix)
    levels = levels[known]
    slope = finite_median(np.diff(levels) / np.diff(known)) if len(known) > 1 else 0.0
    places = (np.arange(cycles * bins) + 0.5) / bins - 0.5
    return (np.interp(places, known, levels - slope * known) + slope * places).reshape(cycles, bins)


def likely_period(grid: Grid, shortest: int, longest: int) -> int | None:
    """The shortest period at which the grid clearly resembles itself, rounded if it is nearly round."""
    values, count = grid.values, len(grid.values)
    first, last = max(shortest // grid.width, 2), min(longest // grid.width, count // 3)
    known = np.isfinite(values)
    if last < first or known.sum() < 24:
        return None
    if not known.all():
        values = np.interp(np.arange(count), np.flatnonzero(known), values[known])
    values = values - ndimage.uniform_filter1d(values, last | 1, mode="nearest")  # leaves out what is slower
    size = np.abs(values)
    limit = np.partition(size, -count // 100 - 1)[-count // 100 - 1]
    if limit <= 0:
        return None
    length = fft.next_fast_len(2 * count, real=True)
    correlation = fft.irfft(np.abs(fft.rfft(np.clip(values / limit, -1, 1), length)) ** 2, length)[:count]
    correlation /= correlation[0] * (1 - np.arange(count) / count)
    lags = np.arange(first, last + 1)
    rise = correlation - np.maximum(np.minimum.accumulate(correlation), 0)
    peaks = lags[(correlation[lags] > correlation[lags - 1]) & (correlation[lags] >= correlation[lags + 1])]
    if len(peaks) == 0 or rise[peaks].max() < LEAST_CORRELATION:
        return None
    lag = float(peaks[(rise[peaks] >= 0.8 * rise[peaks].max()).argmax()])
    multiple = 1
    while multiple * lag * 1.1 < count * 0.7:  # each later peak pins the period down further
        reach = max(round(lag / 8), 1)
        near = np.arange(max(round(multiple * lag) - reach, 1), round(multiple * lag) + reach + 1)
        hill = np.maximum(correlation[near] - correlation[near].min(), 1e-9) ** 2
        lag = float(near @ hill / hill.sum()) / multiple
        multiple *= 2
    period, doubt = lag * grid.width, max(lag / 40, 0.7) * grid.width / max(multiple // 2, 1)
    rounded = (round(period / unit) * unit for unit in (*_ROUND_PERIODS, grid.width))
    return next((near for near in rounded if abs(near - period) <= doubt), round(period))
