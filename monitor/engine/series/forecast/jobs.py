"""Short jobs that keep a daily timetable: noticing that one has not run."""

import numpy as np

from monitor.core.jit import kernel
from monitor.engine.series.forecast.arrays import Rows, Values, fmax, less, quantile, row
from monitor.engine.series.forecast.history import MEAN, UP, History
from monitor.engine.series.forecast.rings import bin_at

JOB_DAYS, JOB_BINS = 5, 4
"""A job that ran on so many like days within the last so many bins owes half of its least height."""
MISSED_SHARE = 0.25
"""With so much of that missing, it has not run."""
SEARCHED_BINS = 12
"""It is looked for over this many."""


@kernel
def owed_jobs(highs: Rows, broad: Values) -> Values:
    """A job is owed at once if it has always begun in the same half hour, and otherwise two bins later."""
    bins = len(broad)
    least, most, owed = row(bins, np.inf), row(bins, 0.0), row(bins, 0.0)
    if bins < 2 * SEARCHED_BINS or len(highs) < JOB_DAYS:
        return owed
    for day in range(len(highs)):
        heights = less(highs[day], broad)
        for i in range(bins):
            top = 0.0
            for ago in range(1, JOB_BINS + 1):
                top = fmax(top, heights[i - ago])
            least[i], most[i] = min(least[i], top), max(most[i], top)
    at_any_time = quantile(most, 0.5)
    for i in range(bins):
        owed[i] = max(least[i - 2], least[i] - most[i - 2]) / 2 * (least[i] > 2 * at_any_time)
    return owed


@kernel
def missing_share(history: History, owed: float) -> float:
    """By what share the last bins' highest point falls short of what is owed."""
    means, extremes = history.means, history.extremes
    top, ground = means.filling[MEAN] + extremes.filling[UP], np.inf
    for number in range(means.newest - 1, means.newest - 1 - SEARCHED_BINS * (owed > 0), -1):
        mean = bin_at(means, MEAN, number)
        high = mean + bin_at(extremes, UP, number)
        if np.isnan(high):
            return 0.0
        top, ground = max(top, high), min(ground, mean)
    return max(1 - (top - ground) / owed, 0.0) if owed > 0 else 0.0
