"""What should be there and is not: a job that did not run, and a service that has died."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY, HOUR, WEEK
from monitor.core.jit import kernel
from monitor.engine.runtime.intake import one_count
from monitor.engine.series.forecast.history import DOWN, HIGH, LOW, MEAN, bin_at
from monitor.engine.series.forecast.plan import PLAN_BINS
from monitor.engine.series.forecast.ranges import JOB_HOURS
from monitor.engine.series.signals.spread import RARELY

MISSED_SHARE = 0.7
"""The share of a job's height that must be missing."""
VANISHED_COUNT = 14.0
"""A count of 0 is anomalous where more than this is expected: for Poisson counts, one in a million."""
VANISHED_SPREADS = 3.5
"""Any other 0 is, where the usual range lies this many spreads above it."""
ABSENCE_MARGIN = 3.0
"""Either must be this many times the absences that the series has had lately."""
SURE = 0.04
"""The forecast may be out by this many of the series' swings, so less than that is not expected for sure."""
DEAD = 0.05
"""A series that pages below this share of its usual range is dead, until it reaches twice that."""


@kernel
def missed_job(series: Any, time: int) -> float:
    """At the first point of a bin: above 1 if a job is overdue, and no alert has covered that."""
    means, extremes = series.history.means, series.history.extremes
    owed, episode = series.plan.bins[means.newest % PLAN_BINS].owed, series.episode
    if owed <= 0 or (time - episode.starts_at < 2 * JOB_HOURS * HOUR and not episode.points):
        return 0.0
    top, ground = -np.inf, np.inf
    for number in range(means.newest - JOB_HOURS * HOUR // means.width - 1, means.newest):
        high = bin_at(extremes, HIGH - LOW, number)
        if np.isnan(high):
            return 0.0
        top, ground = max(top, high), min(ground, bin_at(means, MEAN, number))
    return max(1 - (top - ground) / owed, 0.0) / MISSED_SHARE


@kernel
def vanishing(series: Any) -> float:
    """The score if this value is exactly 0: above 1 where that cannot be chance, and is no habit.

    For a count, a run of zeros adds up what was expected in it, so that a thin stream is seen to stop.
    """
    if series.intake.negative or series.spread.zeros > 0.8:
        return 0.0
    expected, steady = series.expected, series.spread.changing < RARELY
    count = one_count(series.intake) * (0.5 if steady else VANISHED_COUNT)
    noise = 0.0 if steady and count else VANISHED_SPREADS * series.spread.size[0] * expected.noise[DOWN]
    return (series.absent * (count > 0) + _surely(series)) / max(
        count, noise, ABSENCE_MARGIN * series.usual_absence
    )


@kernel
def _surely(series: Any) -> float:
    return max(series.expected.usual[DOWN] - SURE * series.spread.swing, 0.0)


@kernel
def follow_zeros(series: Any, value: float) -> None:
    """An absence becomes usual at once if it did not page, and otherwise slowly."""
    if value == 0 and (not series.absent or one_count(series.intake)):
        if not series.absent or not series.disturbed_points:
            series.absent_unpaged += _surely(series)
        series.absent += _surely(series)
    elif value != 0 and series.absent:
        share = 1 / 7 if series.episode.points else 1.0
        series.usual_absence += share * max(series.absent_unpaged - series.usual_absence, 0.0)
        series.absent = series.absent_unpaged = 0.0
    series.usual_absence *= 1 - min(series.intake.step / WEEK, 0.01)


@kernel
def follow_death(series: Any, time: int, value: float, anomalous: bool) -> bool:
    """Whether the series has collapsed to about nothing, and stayed there."""
    low = series.expected.usual[DOWN]
    if not 0 <= value <= min(series.dead_below, series.expected.value / 2):
        series.dead_below = 0.0
    known = value == 0 or time - series.intake.first_time > DAY
    if anomalous and known and not series.dead_below and not series.intake.negative and value <= DEAD * low:
        series.dead_below = 2 * DEAD * low
    return series.dead_below > 0
