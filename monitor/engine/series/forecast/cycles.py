"""A cycle other than the day: finding its period, fitting it, and deciding whether to trust it."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from monitor.core.clock import DAY, HOUR, MINUTE, WEEK
from monitor.engine.series.forecast.arrays import Rows, Values, filled, quantile
from monitor.engine.series.forecast.history import HIGH, LOW, MEAN
from monitor.engine.series.forecast.plan import CYCLE_BINS
from monitor.engine.series.forecast.rings import Grid, grid_of, halved, restored
from monitor.engine.series.forecast.seasons import MAX_CYCLES, WORTH_IT, Season, Seasons

LONGEST_SHORT = 4 * HOUR
"""Periods up to this are looked for in the minutes, and longer ones in the quarter hours."""
LEAST_CORRELATION = 0.3
"""A period is tried if the history resembles itself this much at that distance."""
KEPT_TIME = 0.92
"""A fit has kept time with the one before if they correlate this well.

A heap that is collected at uneven intervals looks periodic for some hours, but does not keep time.
"""
MOST_PROOFS = 4
_ROUND_PERIODS = (DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 5 * MINUTE, MINUTE)


def fit_cycle(cycle: np.void, history: np.void, seasons: Seasons) -> None:
    """A cycle gains a proof each time that it has kept time, and loses half of them each time it has not."""
    before = cycle.copy()
    for ring, above, up_to in (("minutes", 0, LONGEST_SHORT), ("means", LONGEST_SHORT, WEEK // 2)):
        grid, short = grid_of(history[ring]), ring == "minutes"
        fixed = [season for season in seasons or () if above < season <= up_to and season != DAY]
        period = max(fixed, default=None) if seasons is not None else likely_period(grid, above + 1, up_to)
        if not period or not 2 * grid.width <= period <= grid.span // 2 or (period % DAY == 0 and not fixed):
            continue
        season = folded(grid, period)
        if season.helps and not short and grid.span >= 2 * DAY >= 4 * grid.width:
            # The day's curve could hold a period that divides it, but the cycle is then the plainer account.
            season.helps = season.error < folded(grid, DAY).error * WORTH_IT ** (2 if DAY % period else -1)
        if fixed or season.helps:
            curve = season.curve()
            cycle["period"], cycle["bins"] = period, len(curve)
            cycle["values"][: len(curve)] = halved((curve - curve.mean()) / history["means"]["unit"])
            kept = _kept_time(before, cycle, grid)
            cycle["proofs"] = min(before["proofs"] + 1, MOST_PROOFS) if kept else before["proofs"] // 2
            cycle["trusted"] = bool(fixed) or cycle["proofs"] > short
            return
    cycle["proofs"] //= 2  # an incident may have hidden it
    cycle["trusted"] = seasons is None and cycle["proofs"] == MOST_PROOFS // 2
    cycle["period"] *= cycle["trusted"]


def cycle_over(cycle: np.void, first: int, end: int, width: int) -> Values:
    """The cycle's mean over each of these bins, in the history's unit."""
    period, values = int(cycle["period"]), restored(cycle["values"][: cycle["bins"]])
    area = np.append(0, np.cumsum(values, dtype=float)) * period / len(values)
    edges = np.arange(first, end + 1) * width % period
    return np.diff(np.interp(edges, np.linspace(0, period, len(area)), area)) / width


def remove_cycle(timeline: Rows, cycle: np.void, first: int, width: int, unit: float) -> None:
    """From each column of the history, whose bins begin with the one numbered `first`."""
    end = first + timeline.shape[1]
    parts = min(max(width * int(cycle["bins"]) // int(cycle["period"]), 1), 15)
    over = unit * cycle_over(cycle, first * parts, end * parts, width // parts).reshape(-1, parts).T.copy()
    timeline[MEAN] -= over.mean(axis=0)
    timeline[LOW] -= over.min(axis=0)
    timeline[HIGH] -= over.max(axis=0)


def _kept_time(before: np.void, cycle: np.void, grid: Grid) -> bool:
    if not before["period"]:
        return False
    first = grid.end - 2 * int(cycle["period"]) // grid.width
    then, now = (cycle_over(each, first, grid.end, grid.width) for each in (before, cycle))
    return bool(then @ now > KEPT_TIME * np.sqrt((then @ then) * (now @ now)))


def folded(grid: Grid, period: int) -> Season:
    """The latest whole cycles, from phase 0, less their moving average."""
    bins, values = min(round(period / grid.width), CYCLE_BINS), filled(grid.bins[MEAN], 0.0)
    calm = np.clip(values, quantile(values, 0.01), quantile(values, 0.99))
    values = grid.bins[MEAN] - uniform_filter1d(calm, round(period / grid.width), mode="reflect")
    end, count = grid.end * grid.width * bins // period, min(grid.span // period, MAX_CYCLES) * bins
    cycles = np.interp((np.arange(end - count, end) + 0.5) * period / bins, grid.moments, values)
    return Season(np.roll(cycles.reshape(-1, bins), end % bins, axis=1))


def likely_period(grid: Grid, shortest: int, longest: int) -> int | None:
    """The shortest period at which the grid clearly resembles itself, rounded if it is nearly round."""
    count = grid.bins.shape[1]
    first, last = max(shortest // grid.width, 2), min(longest // grid.width, count // 3)
    if last < first or count < 24:
        return None
    values = filled(grid.bins[MEAN], 0.0)
    values -= uniform_filter1d(values, last | 1, mode="nearest")  # leaves out what is slower
    limit = np.partition(np.abs(values), -count // 100 - 1)[-count // 100 - 1]
    if limit <= 0:
        return None
    length = -(-2 * count // 512) * 512  # quick to transform, and long enough not to wrap around
    spectrum = np.fft.rfft(np.maximum(np.minimum(values / limit, 1), -1), length)
    correlation = np.fft.irfft(spectrum * spectrum.conj(), length)[:count]
    correlation /= correlation[0] * (1 - np.arange(count) / count)
    before, at, after = (correlation[first + shift : last + 1 + shift] for shift in (-1, 0, 1))
    peaks = first + np.flatnonzero((at > before) & (at >= after))
    rise = correlation - np.maximum(np.minimum.accumulate(correlation), 0)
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
