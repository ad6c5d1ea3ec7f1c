"""The state that every composite unit and member has, and the compiled way in for their points."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.counters import reconsider_kind
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.runtime.incidents import INCIDENT, Change, advance_incident, incident_state, is_disturbed
from monitor.engine.runtime.policy import RULE_FIELDS
from monitor.engine.runtime.schedule import FOREVER
from monitor.engine.series.intake import INTAKE, reading, take_in
from monitor.engine.series.loop import SILENCE_STEPS, SILENCE_TIME

UNKNOWN, NO_ROOM = -1, -2
"""In place of a member's slot."""
LARGEST_SCORE = 1e6
BRIEF_POINTS = 2
"""So much of an anomaly is learned, so that blips that recur stop paging and an outage never does."""

POINT = np.dtype(
    [
        ("time", np.int64),
        ("value", np.float64),
        ("series", np.int32),
        ("fate", np.uint8),
        # What a group's channel's own model makes of it.
        ("firing", np.bool_),
        ("expected", np.float64),
        ("score", np.float64),
    ],
    align=True,
)

_SUBJECT = [
    ("rule", np.dtype(RULE_FIELDS, align=True)),
    ("incident", INCIDENT),
    ("intake", INTAKE),
    ("due", np.int64),  # when silence next calls for attention; a unit's is never later than its members'
    ("row", np.int64),  # where its latest row is, until `change` has been reported
    ("change", np.uint8),
]
HEAD_FIELDS = [*_SUBJECT, ("written", np.int64), ("live", np.int64)]
"""A unit's own record. It counts the batch's rows so far, and the members that are not silent."""
MEMBER_FIELDS = [*_SUBJECT, ("live", np.bool_), ("restarted", np.bool_)]
"""A member has `restarted` when what was learned of it is void: it is new, or turned out a counter."""


class Need(IntEnum):
    """Why a unit's loop has stopped."""

    NOTHING = 0
    ATTENTION = 1  # the next point has no slot, or has passed a deadline
    VERDICT = 2  # an incident has changed, or a model is due


@kernel
def needs_attention(head: Any, members: NDArray, slot: int, time: int) -> bool:
    if time > head.due:
        head.due = FOREVER
        for member in members:
            head.due = min(head.due, member.due)
    if time > head.due or time >= head.rule.until or slot == UNKNOWN:
        return True
    return slot >= 0 and time >= members[slot].rule.until


@kernel
def take_reading(member: Any, point: Any) -> float:
    """A gauge's value or a counter's rate; NaN at a counter's start or reset."""
    member.restarted |= reconsider_kind(member.intake, point.value)
    value = reading(member.intake, point.time, point.value)
    take_in(member.intake, point.time, point.value)
    return value


@kernel
def hear(head: Any, member: Any, pace: Any, heard: int) -> None:
    """Put off the member's silence, by a patience that suits the intake `pace`."""
    head.live += not member.live
    member.live = True
    member.due = heard + max(SILENCE_TIME, SILENCE_STEPS * pace.step, 3 * pace.usual_gap)
    head.due = min(head.due, member.due)


@kernel
def excuse_for(rule: Any, departure: float, expected: float) -> State:
    """Why a rule lets this departure pass; `NORMAL` if it does not."""
    if departure * rule.direction < 0:
        return State.WRONG_DIRECTION
    if abs(departure) < max(rule.min_absolute, rule.min_relative * abs(expected)):
        return State.TOO_SMALL
    return State.NORMAL


@kernel
def conclude(head: Any, subject: Any, rows: NDArray, time: int, distance: float, excuse: State) -> bool:
    """Finish the next row, and move the subject's incident on. True if an event is due.

    `distance` is 1 at the limit of the usual. With an `excuse` other than `NORMAL` it cannot page.
    """
    row = rows[head.written]
    subject.row = head.written
    head.written += 1
    score = min(distance * subject.rule.sensitivity, LARGEST_SCORE)
    counts = excuse == State.NORMAL
    change = advance_incident(subject.incident, time, score if counts else 0.0, subject.rule.hold)
    idle = excuse == State.LEARNING or excuse == State.CALENDAR
    row.time, row.firing = time, subject.incident.firing
    row.score = 0.0 if idle else score if counts else min(score, 1.0)
    row.state = excuse if idle or (score > 1 and not counts) else incident_state(subject.incident)
    subject.change = change.value
    return change != Change.NONE


@kernel
def show_distance(head: Any, row: Any, distance: float) -> None:
    """A unit with no one value of its own shows its distance from the usual, and the limit as its band."""
    row.value, row.expected = distance, 0.0
    row.lower, row.upper = 0.0, 1 / head.rule.sensitivity
    row.lof = row.iforest = np.nan


@kernel
def may_learn(incident: Any) -> bool:
    return not is_disturbed(incident) or incident.points <= BRIEF_POINTS


@kernel
def may_calibrate(incident: Any) -> bool:
    """Not during a recovery either, when averages still carry the anomaly."""
    return incident.points <= BRIEF_POINTS
