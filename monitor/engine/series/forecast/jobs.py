"""Short jobs: noticing that a daily one has not run, and expecting a new one that comes at even intervals."""

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.records import Record
from monitor.engine.runtime.intake import Intake
from monitor.engine.series.forecast.arrays import Rows, Values, fmax, less, quantile
from monitor.engine.series.forecast.history import MEAN, UP, History
from monitor.engine.series.forecast.precedents import TIMES
from monitor.engine.series.forecast.rings import bin_at

JOB_DAYS, JOB_BINS = 5, 4
"""A job that ran on so many like days within the last so many bins owes half of its least height."""
MISSED_SHARE = 0.25
"""With so much of that missing, it has not run."""
SEARCHED_BINS = 12
"""It is looked for over this many."""
SLACK = 1 / 8
"""The share of the interval by which one may come early or late."""


@kernel
def owed_jobs(highs: Rows, broad: Values) -> Values:
    """A job is owed at once if it has always begun in the same half hour, and otherwise two bins later."""
    bins = len(broad)
    least, most, owed = np.full(bins, np.inf), np.full(bins, 0.0), np.full(bins, 0.0)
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


class Repeats(Record):
    times: int  # in a row
    interval: int
    began: int  # the latest
    seen: int  # its last point so far
    length: int  # of the longest
    peak: float  # of the latest; negative for a dip
    room: float  # the further of the last two peaks


@kernel
def _is_precedent(repeats: Repeats, intake: Intake) -> bool:
    """A series that is no older than the first two cannot have shown a third."""
    unknown = repeats.began - intake.first_time < TIMES * repeats.interval and repeats.interval < DAY
    return repeats.times >= TIMES - unknown and repeats.room * repeats.peak > 0


@kernel
def room_for_repeat(repeats: Repeats, intake: Intake, time: int) -> float:
    """How far the series may go now, if a repeat is due or under way."""
    if not _is_precedent(repeats, intake):
        return 0.0
    step = intake.step
    since, slack = time - repeats.began, SLACK * repeats.interval + step
    return repeats.room if since <= repeats.length + step or abs(since - repeats.interval) <= slack else 0.0


@kernel
def follow_repeats(repeats: Repeats, intake: Intake, time: int, residual: float, anomalous: bool) -> None:
    room, since, step = room_for_repeat(repeats, intake, time), time - repeats.began, intake.step
    if _is_precedent(repeats, intake) and since < 2 * repeats.interval:
        if anomalous or not room or residual / room < 1 / TIMES:  # only a repeat keeps it going
            return
    elif not anomalous:
        return
    if time - repeats.seen > max(TIMES * step, repeats.length):
        punctual = abs(since - repeats.interval) <= SLACK * repeats.interval + step
        if punctual and since < DAY - DAY * SLACK and residual * repeats.peak > 0:
            repeats.times, repeats.interval = repeats.times + 1, (since + repeats.interval) // 2
        else:
            repeats.times, repeats.interval, repeats.length = TIMES - 1, since, 0
        repeats.began, repeats.room, repeats.peak = time, repeats.peak, 0.0
    repeats.seen = time
    if repeats.times <= TIMES:
        repeats.length = min(max(repeats.length, time - repeats.began), repeats.interval // 2)
    repeats.peak = residual if abs(residual) > abs(repeats.peak) else repeats.peak
    repeats.room = repeats.peak if abs(repeats.peak) > abs(repeats.room) and not anomalous else repeats.room
