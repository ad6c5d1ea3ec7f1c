"""A group's hot loop: gather a frame, judge it, learn from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.composite.frames import close_frame, gather
from monitor.engine.composite.members import Stop, conclude, show_distance
from monitor.engine.groups.breadth import judge_breadth, note_onset
from monitor.engine.groups.habits import beyond_habit
from monitor.engine.groups.relations import judge_relations
from monitor.engine.groups.state import (
    BY_BREADTH,
    BY_RELATIONS,
    BY_UNREST,
    FEATURES,
    FINDINGS,
    LASTING,
    LEVEL,
    MEMORY,
    UNREST,
)
from monitor.engine.groups.unrest import judge_unrest
from monitor.engine.runtime.incidents import CALM, Change, is_disturbed
from monitor.engine.runtime.policy import excuse_for

UNREST_RATE = 0.1
UNREST_AGE = 3 * DAY
"""Unrest cannot page before the group has seen a working day, and has had time to form habits."""
FIRST_FIT, FIT_EVERY = 32, 64
"""In frames remembered. A young group is fitted each time it has grown by a quarter."""
SPACING = 13 * MINUTE
"""Between remembered frames, once the group is old. A prime, so that they meet every phase of a job."""


@kernel
def run(
    heads: NDArray,
    channels: NDArray,
    precision: NDArray,
    columns: NDArray,
    slots: NDArray,
    points: NDArray,
    position: int,
    clock: int,
    rows: NDArray,
) -> tuple[int, int]:
    head = heads[0]
    while True:
        position, stop = gather(head, channels, slots, points, position, clock)
        if stop != Stop.VERDICT:
            return position, stop.value
        for channel in channels:
            _measure(head, channel)
        changed = _judge(head, channels, precision, columns, rows)
        if head.change == Change.NEW_NORMAL:
            _accept_new_normal(head)
        if not head.frame.muted:
            _remember(head, channels, not is_disturbed(head.incident))
        close_frame(head, channels)
        if changed or is_fit_due(head):
            return position, Stop.VERDICT.value


@kernel
def is_fit_due(head: Any) -> bool:
    return head.learned >= max(FIRST_FIT, head.fitted_on + min(head.fitted_on // 4, FIT_EVERY))


@kernel
def strongest(head: Any) -> int:
    """The finding to report: the plainest that is past its limit, or else the largest."""
    best = 0
    for finding in range(FINDINGS):
        if head.findings[finding] > 1:
            return finding
        best = finding if head.findings[finding] > head.findings[best] else best
    return best


@kernel
def _measure(head: Any, channel: Any) -> None:
    """Bring a channel's features up to this frame."""
    channel.present = (
        channel.framed and not (head.frame.muted or channel.muted) and np.isfinite(channel.value)
    )
    for finding in range(FINDINGS):
        channel.blame[finding] = 0.0
    if not channel.present:
        return
    if channel.restarted:
        _begin(channel)
    features, level = channel.features, channel.value - channel.anchor
    channel.move, features[LEVEL] = level - features[LEVEL], level
    features[UNREST] += UNREST_RATE * (abs(channel.move) - features[UNREST])
    if channel.departed and channel.own_score <= CALM and channel.fitted:  # a spike leaves no unrest behind
        features[UNREST] = min(features[UNREST], channel.centre[UNREST])
    channel.departed = channel.own_score > (CALM if channel.departed else 1.0)
    departure = channel.value - channel.expected
    channel.excused = excuse_for(channel.rule, departure, channel.expected) != State.NORMAL


@kernel
def _begin(channel: Any) -> None:
    channel.restarted = channel.fitted = channel.departed = False
    channel.anchor, channel.blip = channel.value, 0.0
    for feature in range(FEATURES):
        channel.features[feature] = 0.0
        for frame in range(MEMORY):
            channel.memory[feature, frame] = np.nan
    for age in range(LASTING):
        channel.gaps[age] = 0.0


@kernel
def _judge(head: Any, channels: NDArray, precision: NDArray, columns: NDArray, rows: NDArray) -> bool:
    row, time, findings = rows[head.written], head.frame.time, head.findings
    excuse = State.CALENDAR if head.frame.muted else State.NORMAL if head.fitted_on else State.LEARNING
    show_distance(head, row, 0.0)
    if excuse == State.NORMAL:
        local = time + head.rule.offset
        findings[BY_BREADTH], unaccepted = judge_breadth(head, channels)
        relations = judge_relations(head, channels, precision)
        findings[BY_RELATIONS] = min(relations, beyond_habit(head.relation_habits, local, relations))
        unrest = judge_unrest(head, channels, columns, row, local)
        findings[BY_UNREST] = unrest if time - head.intake.first_time >= UNREST_AGE else 0.0
        row.value = max(findings[BY_BREADTH], findings[BY_RELATIONS], findings[BY_UNREST])
        head.incident.outage = unaccepted and not head.incident.changed  # no new normal before the channels'
    changed = conclude(head, head, rows, time, row.value, excuse)
    if head.change == Change.FIRED:
        note_onset(channels)
        head.covered = _is_covered(head, channels)
    row.firing &= not head.covered
    return changed


@kernel
def _is_covered(head: Any, channels: NDArray) -> bool:
    """Whether a channel that is among the most to blame is paging by itself."""
    most = covering = 0.0
    finding = strongest(head)
    for channel in channels:
        most = max(most, channel.blame[finding])
        if channel.present and channel.may_cover and channel.firing_alone:
            covering = max(covering, channel.blame[finding])
    return covering > most / 4


@kernel
def _remember(head: Any, channels: NDArray, trusted: bool) -> None:
    """Frames are kept further apart as the group ages, so that the memory spans most of its life."""
    time = head.frame.time
    if head.incident.points == 1:  # the frames that led up to it are no better
        head.remembered_before = max(head.remembered - (LASTING - 1), 0)
        for frame in range(head.remembered_before, head.remembered):
            head.trusted[frame % MEMORY] = False
    spacing = min(2 * (time - head.intake.first_time) // MEMORY, SPACING) if head.remembered else 0
    if time - head.remembered_at < spacing:
        return
    for channel in channels:
        for feature in range(FEATURES):
            known = channel.features[feature] if channel.present else np.nan
            channel.memory[feature, head.remembered % MEMORY] = known
    head.trusted[head.remembered % MEMORY] = trusted
    head.remembered += 1
    head.learned += trusted
    head.remembered_at = max(head.remembered_at + spacing, time - spacing)


@kernel
def _accept_new_normal(head: Any) -> None:
    """Trust the incident's frames, and have the models fitted on them at once."""
    for frame in range(head.remembered_before, head.remembered):
        head.trusted[frame % MEMORY] = True
    head.learned = head.fitted_on + FIT_EVERY
