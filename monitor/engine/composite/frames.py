"""Aligning members in time. A frame holds at most one reading of each member.

It closes once every live member is in it or, failing that, at the first point of the next step.
So it needs no grid and no timer: members may be sampled at different moments or steps, and one that
is missing costs a step's delay. A point that comes after its frame has closed is refused as late.
"""

from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.core.records import Record
from monitor.engine.composite.members import (
    NO_ROOM,
    Head,
    Member,
    Stop,
    hear_member,
    needs_attention,
    take_reading,
)
from monitor.engine.runtime.intake import Fate, refusal, take_in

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
def gather(
    head: FramedHead, members: NDArray, slots: NDArray, points: NDArray, start: int, clock: int
) -> tuple[int, Stop]:
    """Take points in until a frame is ready for its `VERDICT`. Gives the position of the next point."""
    frame = head.frame
    for position in range(start, len(points)):
        point = points[position]
        slot = slots[point.series]
        if needs_attention(head, members, slot, point.time):
            return position, Stop.ATTENTION
        if slot == NO_ROOM:
            continue
        member = members[slot]
        point.fate = refusal(member, point)
        if point.fate != Fate.SCORED:
            continue
        late = head.intake.received > 0 and point.time <= head.intake.last_time
        if frame.size and not late and _is_past(frame, member, point.time):
            return position, Stop.VERDICT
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
            return position + 1, Stop.VERDICT
    return len(points), Stop.NOTHING


@kernel
def close_frame(head: FramedHead, members: NDArray) -> None:
    take_in(head.intake, head.frame.time, 0.0)
    head.frame.size = 0
    for member in members:
        member.framed = False


@kernel
def _is_past(frame: Frame, member: FramedMember, time: int) -> bool:
    return member.framed or (frame.step > 0 and time - frame.first >= SPAN * frame.step)
