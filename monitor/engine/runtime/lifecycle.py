"""The life of a watched series, in compiled code: it is heard, falls silent, and is at last forgotten."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.core.records import Record
from monitor.engine.feedback.lessons import Feedback
from monitor.engine.runtime.incidents import Change, Incident
from monitor.engine.runtime.intake import Fate, Intake
from monitor.engine.runtime.policy import Rule
from monitor.engine.traces import TRACED

SILENCE_STEPS = 10
SILENCE_TIME = 5 * MINUTE
"""Unless a rule says otherwise, a series is silent once it has missed both."""
KEEP_AT_LEAST, KEEP_AT_MOST = 6 * HOUR, 15 * DAY
KEEP_LIVES = 3
"""A silent series' model is kept for this many times its age, within those bounds.

So a series that exists only in working hours outlasts its first night.
"""
KEEP_STRAY = 26 * HOUR
"""A lone point waits this long for a second. One dated on the hour, as weekly ones are, waits longer."""


class Need(IntEnum):
    """Why a loop has stopped: after the point for a change in its incident, otherwise before it."""

    NOTHING = 0
    FIRED = Change.FIRED
    RECOVERED = Change.RECOVERED
    NEW_NORMAL = Change.NEW_NORMAL
    SILENCE = 4  # the point ends a silence that nobody has noticed yet
    WAKING = 5
    SCHEDULE = 6
    NEW_KIND = 7  # a gauge has turned out a counter, or the reverse
    OWN = 8  # from here on, the numbers are for each kind of unit to use


class Watched(Record):
    """The fields that the runtime needs. Each kind of unit adds its own."""

    heard: int  # the stream's clock when the last point came
    due: int  # when it falls silent or, once it has, is forgotten
    live: bool
    rule: Rule
    intake: Intake
    incident: Incident
    silence: Incident


class Scored(Watched):
    """What can be given to `track`."""

    feedback: Feedback


class Run(NamedTuple):
    """What the compiled loop of a pool of single series works on."""

    slots: NDArray
    """Of each of the batch's series; negative if it has none."""
    rows: NDArray
    fates: NDArray
    traced: NDArray
    order: NDArray
    """The rows to score, sorted by series."""

    @classmethod
    def of(cls, slots: NDArray, rows: NDArray, order: NDArray) -> "Run":
        return cls(slots, rows, np.full(len(rows), Fate.UNSEEN, np.uint8), np.zeros(len(rows), TRACED), order)


@kernel
def need_before(record: Watched, time: int) -> int:
    """What the runtime must do before a series may take a point."""
    if time > record.due:
        return Need.SILENCE.value
    if record.intake.received and not record.live:
        return Need.WAKING.value
    return Need.SCHEDULE.value if time >= record.rule.until else Need.NOTHING.value


@kernel
def hear(record: Watched, pace: Intake, heard: int) -> None:
    """Put off a series' silence, by a patience that suits the intake `pace`."""
    patience = record.rule.no_data or max(SILENCE_TIME, SILENCE_STEPS * pace.step, 3 * pace.usual_gap)
    record.live, record.heard, record.due = True, heard, heard + patience


@kernel
def hear_again(records: NDArray, slot: int) -> None:
    """For a rule that may have changed the patience. Python passes an array far faster than a record."""
    record = records[slot]
    hear(record, record.intake, record.heard)


def kept_for(record: np.void, at_least: int) -> int:
    """How long a series is remembered once it has fallen silent."""
    intake = record["intake"]
    lived = min(KEEP_LIVES * (intake["last_time"] - intake["first_time"]), KEEP_AT_MOST)
    if intake["received"] < 2:
        lived = KEEP_STRAY if intake["last_time"] % HOUR else KEEP_AT_MOST
    if record["silence"]["firing"]:
        lived = KEEP_AT_MOST
    return int(max(lived, at_least, 3 * SILENCE_STEPS * intake["step"]))
