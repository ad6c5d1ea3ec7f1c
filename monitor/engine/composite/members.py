"""The state that every composite unit and member has, and the compiled way in for their points.

Groups and fleets align their members in frames, each with at most one reading of each member. A frame
closes once every live member is in it or, failing that, at the first point of the next step. So it needs
no grid and no timer: members may be sampled at different moments or steps, and one that is missing costs
a step's delay. A point that comes after its frame has closed is refused as late.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.counters import reconsider_kind
from monitor.core.jit import kernel
from monitor.core.records import Byte, Int32, Record, dtype_of
from monitor.core.scores import Row, State
from monitor.engine.runtime.incidents import Change, Incident, is_disturbed, track
from monitor.engine.runtime.intake import UNKNOWN, Fate, Intake, reading, refusal, take_in
from monitor.engine.runtime.lifecycle import Need, Scored, Watched, hear
from monitor.engine.runtime.policy import FOREVER

ATTENTION, VERDICT = range(Need.OWN, Need.OWN + 2)
"""The next point has no slot, or has passed a deadline. An incident has changed, or a model is due."""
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
Feed = tuple[NDArray, NDArray, int, NDArray]
"""For a unit's loop: each series' slot, the unit's points, the clock before them, and room for rows."""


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


SPAN = 0.9
"""A frame spans less than this share of a step, which leaves room for jitter."""


class Frame(Record):
    first: int
    time: int  # of its latest point
    step: int  # of its fastest member
    size: int
    muted: bool


class FramedHead(Head):
    frame: Frame


class FramedMember(Member):
    value: float
    expected: float
    own_score: float
    own_stray: float
    framed: bool
    muted: bool
    firing_alone: bool


@kernel
def gather(head: FramedHead, members: NDArray, feed: Feed, start: int) -> tuple[int, int]:
    """Take points in until a frame is ready for its `VERDICT`. Gives the position of the next point."""
    frame, (slots, points, clock, _) = head.frame, feed
    for position in range(start, len(points)):
        point = points[position]
        slot = slots[point.series]
        if needs_attention(head, members, slot, point.time):
            return position, ATTENTION
        if slot < 0:
            point.fate = -slot
            continue
        member = members[slot]
        point.fate = refusal(member, point)
        if point.fate != Fate.SCORED:
            continue
        late = head.intake.received > 0 and point.time <= head.intake.last_time
        past = member.framed or (frame.step > 0 and point.time - frame.first >= SPAN * frame.step)
        if frame.size and past and not late:
            return position, VERDICT
        value, awaited = take_reading(member, point), member.live
        hear_member(head, member, member.intake, max(point.time, clock))
        if late:
            point.fate = Fate.LATE if awaited else Fate.UNRATED
            continue
        if frame.size == 0:
            frame.first = frame.time = point.time
            frame.step, frame.muted = member.intake.step, False
        frame.time, frame.step = max(frame.time, point.time), min(frame.step, member.intake.step)
        frame.size += 1
        frame.muted |= head.rule.muted
        member.framed, member.muted = True, member.rule.muted
        member.value, member.expected, member.firing_alone = value, point.expected, point.firing
        member.own_score, member.own_stray = point.score / member.rule.sensitivity, point.stray
        if frame.size >= head.live_members and awaited:  # where one is new or back, others may follow
            return position + 1, VERDICT
    return len(points), Need.NOTHING.value


@kernel
def close_frame(head: FramedHead, members: NDArray) -> None:
    take_in(head.intake, head.frame.time, 0.0)
    head.frame.size = 0
    for member in members:
        member.framed = False
