"""Taking a series' points in: which are refused, its step, whether it is a counter, how fine it is."""

from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import SECOND
from monitor.core.counters import is_counter
from monitor.core.jit import kernel
from monitor.core.records import Byte, Int32, Record

if TYPE_CHECKING:
    from monitor.engine.runtime.lifecycle import Watched

LARGEST_VALUE = 1e30
STEP_SAMPLE = 7
"""The step is the median of this many intervals."""
PAIRED = 2.2
"""If the next longer interval is this many times the median, points come in pairs, and it is the step."""
MOST_DECIMALS = 3
"""A counter with no more decimals than this moves in ticks, such as hundredths of a second."""
STEP_CHANGE = 1.8
STEP_CHANGE_POINTS = 24
"""The step has changed when so many intervals in a row are off by that factor, in one direction."""


class Intake(Record):
    first_time: int
    last_time: int
    last_raw: float
    received: int
    unrated_time: int  # how long a counter has gone without a rate, and its rise meanwhile
    unrated_rise: float
    intervals: Annotated[NDArray[np.int64], STEP_SAMPLE]
    step: int
    usual_gap: int  # the longest recent interval
    off_step: Int32  # intervals in a row that were too long, or if negative too short
    rises: Int32
    falls: Int32
    kind: Byte
    decimals: Byte  # the most that a value has had
    fractional: bool
    negative: bool


class Reading(Protocol):
    time: int
    value: float


class Fate(IntEnum):
    """What became of a point. The names of the refusals are what users see."""

    SCORED = 0
    UNRATED = 1  # a counter's first point or its reset, or a point that is not this pool's
    UNSEEN = 2  # by this pool's loop
    NOT_FINITE = 3
    OUT_OF_RANGE = 4
    DUPLICATE = 5
    LATE = 6
    INTERNAL_ERROR = 7
    SERIES_LIMIT = 8
    GROUP_CHANNELS = 9
    UNREPORTED = 10  # plus the `Change` that it caused, whose event is still to be made


UNKNOWN = -Fate.UNSEEN.value
"""In place of a slot, a series that has none has the negative of its points' fate."""


@kernel
def refusal(series: "Watched", row: Reading) -> int:
    if not np.isfinite(row.value):
        return Fate.NOT_FINITE.value
    intake = series.intake
    if intake.received and row.time <= intake.last_time:
        return Fate.DUPLICATE.value if row.time == intake.last_time else Fate.LATE.value
    value = reading(intake, row.time, row.value)
    if abs(row.value) > LARGEST_VALUE or value < series.rule.lowest or value > series.rule.highest:
        return Fate.OUT_OF_RANGE.value
    return Fate.SCORED.value


@kernel
def reading(intake: Intake, time: int, raw: float) -> float:
    """The value to judge: a gauge's own, or a counter's rate a second.

    A counter gives NaN at its start, at a reset, and until half a step has passed: a second scraper may
    come moments after the first, and a rate over moments is noise.
    """
    if not is_counter(intake):
        return raw
    interval = time - intake.last_time + intake.unrated_time
    if intake.received == 0 or raw < intake.last_raw or 2 * interval < intake.step:
        return np.nan
    return (raw - intake.last_raw + intake.unrated_rise) * SECOND / interval


@kernel
def one_count(intake: Intake) -> float:
    """What a single event adds to the reading of a counter, or of a gauge of whole numbers; otherwise 0."""
    if is_counter(intake) and intake.decimals <= MOST_DECIMALS:
        return SECOND / max(intake.step, 1) / 10.0**intake.decimals
    return 0.0 if intake.fractional else 1.0


@kernel
def take_in(intake: Intake, time: int, raw: float) -> bool:
    """Record a point's arrival. True if the step has just been found, or found to have changed."""
    interval, seen = time - intake.last_time, intake.received
    waits = seen > 0 and raw >= intake.last_raw and np.isnan(reading(intake, time, raw))
    intake.unrated_time = intake.unrated_time + interval if waits else 0
    intake.unrated_rise = intake.unrated_rise + raw - intake.last_raw if waits else 0.0
    intake.last_time, intake.last_raw = time, raw
    intake.received += 1
    intake.fractional |= raw != np.floor(raw)
    while intake.fractional and intake.decimals <= MOST_DECIMALS:
        ticks = raw * 10.0**intake.decimals
        if abs(ticks - np.rint(ticks)) < 1e-3:
            break
        intake.decimals += 1
    intake.negative |= raw < 0
    if seen == 0:
        intake.first_time = time
        return False
    intake.intervals[(seen - 1) % STEP_SAMPLE] = interval
    intake.usual_gap = max(min(interval, 2 * max(intake.usual_gap, intake.step)), intake.usual_gap * 63 // 64)
    if interval > STEP_CHANGE * intake.step:
        intake.off_step = max(intake.off_step, 0) + 1
    elif interval * STEP_CHANGE < intake.step:
        intake.off_step = min(intake.off_step, 0) - 1
    else:
        intake.off_step = 0
    if seen > STEP_SAMPLE and abs(intake.off_step) < STEP_CHANGE_POINTS:
        return False
    sample = intake.intervals[: min(seen, STEP_SAMPLE)]
    middle, longer = ranked(sample, len(sample) // 2), ranked(sample, len(sample) * 2 // 3)
    intake.step, intake.off_step = longer if longer > PAIRED * middle else middle, 0
    return seen >= STEP_SAMPLE


@kernel
def ranked(values: np.ndarray, rank: int) -> Any:
    """The value that sorting a few would put in this place."""
    for candidate in values:
        below = within = 0
        for value in values:
            below += value < candidate
            within += value <= candidate
        if below <= rank < within:
            return candidate
    return values[0]
