"""The state that every composite unit and member has, and the compiled way in for their points."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from monitor.core.counters import reconsider_kind
from monitor.core.jit import kernel
from monitor.core.records import Byte, Int32, Record, dtype_of
from monitor.core.scores import Row, State
from monitor.engine.runtime.incidents import Change, Incident, is_disturbed, track
from monitor.engine.runtime.intake import Intake, reading, take_in
from monitor.engine.runtime.lifecycle import Scored, Watched, hear
from monitor.engine.runtime.schedule import FOREVER

UNKNOWN, NO_ROOM = -1, -2
"""In place of a member's slot."""
LARGEST_SCORE = 1e6
BRIEF_POINTS = 2
"""So much of an anomaly is learned, so that blips that recur stop paging and an outage never does."""


class Point(Record):
    time: int
    value: float
    series: Int32
    fate: Byte
    # What a group's channel's own model makes of it.
    firing: bool
    expected: float
    score: float
    stray: float  # from `expected`, where the band's further edge is 1


class Subject(Scored):
    row: int  # where its latest row is, until `change` has been reported
    change: Byte


class Head(Subject):
    """A unit's own record. It counts the batch's rows so far, and is due no later than any member."""

    written: int
    live_members: int


class Member(Watched):
    row: int
    change: Byte
    restarted: bool  # what was learned of it is void: it is new, or turned out a counter


POINT = dtype_of(Point)


class Stop(IntEnum):
    """Why a unit's loop has stopped."""

    NOTHING = 0
    ATTENTION = 1  # the next point has no slot, or has passed a deadline
    VERDICT = 2  # an incident has changed, or a model is due


@kernel
def needs_attention(head: Head, members: NDArray, slot: int, time: int) -> bool:
    if time > head.due:
        head.due = FOREVER
        for member in members:
            head.due = min(head.due, member.due)
    if time > head.due or time >= head.rule.until or slot == UNKNOWN:
        return True
    return slot >= 0 and time >= members[slot].rule.until


@kernel
def take_reading(member: Member, point: Point) -> float:
    """A gauge's value or a counter's rate; NaN at a counter's start or reset."""
    member.restarted |= reconsider_kind(member.intake, point.value)
    value = reading(member.intake, point.time, point.value)
    take_in(member.intake, point.time, point.value)
    return value


@kernel
def hear_member(head: Head, member: Member, pace: Intake, heard: int) -> None:
    head.live_members += not member.live
    hear(member, pace, heard)
    head.due = min(head.due, member.due)


@kernel
def conclude(head: Head, subject: Subject, rows: NDArray, time: int, distance: float, excuse: State) -> bool:
    """Finish the next row, and move the subject's incident on. True if an event is due.

    `distance` is 1 at the limit of the usual. With an `excuse` other than `NORMAL` it cannot page.
    """
    row = rows[head.written]
    subject.row = head.written
    head.written += 1
    row.time = time
    change = track(subject, row, min(distance * subject.rule.sensitivity, LARGEST_SCORE), excuse)
    subject.change = change.value
    return change != Change.NONE


@kernel
def show_distance(head: Head, row: Row, distance: float) -> None:
    """A unit with no one value of its own shows its distance from the usual, and the limit as its band."""
    row.value, row.expected = distance, 0.0
    row.lower, row.upper = 0.0, 1 / head.rule.sensitivity
    row.lof = row.iforest = np.nan


@kernel
def may_learn(incident: Incident) -> bool:
    return not is_disturbed(incident) or incident.points <= BRIEF_POINTS


@kernel
def may_calibrate(incident: Incident) -> bool:
    """Not during a recovery either, when averages still carry the anomaly."""
    return incident.points <= BRIEF_POINTS
