"""A group's hot loop: gather a frame, judge it, learn from it."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.composite.members import VERDICT, Feed, close_frame, conclude, gather, show_distance
from monitor.engine.groups.relations import judge_relations
from monitor.engine.groups.signals import LASTING, MEMORY, Channel, Group, measure, weigh
from monitor.engine.runtime.incidents import Change, is_disturbed
from monitor.engine.runtime.policy import excuse_for
from monitor.engine.scoring.combiner import Scorer, leave_trace
from monitor.engine.scoring.window import admit, encode, slide

FIRST_FIT, FIT_EVERY = 32, 64
"""In frames remembered. A young group is fitted each time it has grown by a quarter."""
SPACING = 13 * MINUTE
"""Between remembered frames, once the group is old. A prime, so that they meet every phase of a job."""


@kernel
def run(
    heads: NDArray, channels: NDArray, precision: NDArray, combiner: tuple, feed: Feed, position: int
) -> tuple[int, int]:
    head, (scorers, trace), rows = heads[0], combiner, feed[-1]
    while True:
        position, need = gather(head, channels, feed, position)
        if need != VERDICT:
            return position, need
        for channel in channels:
            _take_in(head, channel)
        changed = _judge(head, channels, precision, rows, scorers[0])
        leave_trace(scorers[0], trace, head.written - 1)
        if head.change == Change.NEW_NORMAL:
            _accept_new_normal(head, channels)
        if not head.frame.muted:
            _remember(head, channels, not is_disturbed(head.incident))
        close_frame(head, channels)
        if changed or is_fit_due(head):
            return position, VERDICT


@kernel
def is_fit_due(head: Group) -> bool:
    return head.learned >= max(FIRST_FIT, head.fitted_on + min(head.fitted_on // 4, FIT_EVERY))


@kernel
def _take_in(head: Group, channel: Channel) -> None:
    muted = head.frame.muted or channel.muted
    channel.present = channel.framed and not muted and np.isfinite(channel.value)
    channel.strain = 0.0
    if not channel.present:
        return
    if channel.restarted:
        channel.restarted = channel.fitted = False
        channel.anchor, channel.levels[:], channel.gaps[:] = channel.value, np.nan, 0.0
    channel.accepted &= channel.firing_alone
    excuse = excuse_for(channel.rule, channel.value - channel.expected, channel.expected)
    channel.excused = excuse != State.NORMAL


@kernel
def _judge(head: Group, channels: NDArray, precision: NDArray, rows: NDArray, scorer: Scorer) -> bool:
    row, time = rows[head.written], head.frame.time
    show_distance(head, row, 0.0)
    if head.frame.muted:
        return conclude(head, head, rows, time, 0.0, State.CALENDAR)
    gap = judge_relations(head, channels, precision) if head.fitted_on else 0.0
    seen, away = measure(head, channels, gap, scorer), 0
    encode(scorer)
    ready = head.fitted_on > 0 and head.window.points >= FIRST_FIT // 2
    if ready:
        row.value = weigh(head, seen, row, scorer)
    for channel in channels:
        away += channel.present and channel.firing_alone and channel.own_score >= 1
    head.incident.outage = 2 * away > seen and not head.incident.changed  # no new normal before the channels'
    changed = conclude(head, head, rows, time, row.value, State.NORMAL if ready else State.LEARNING)
    admit(head.window, scorer)
    if not head.incident.firing:
        slide(head.window, head.intake.step, head.change >= Change.RECOVERED)
    if head.change == Change.FIRED:
        _lay_blame(head, channels)
    row.firing &= not head.covered
    return changed


@kernel
def _lay_blame(head: Group, channels: NDArray) -> None:
    """The incident is covered if a channel that is among the most to blame is paging by itself."""
    most = covering = 0.0
    for channel in channels:
        strain = channel.strain**2 * (1 + min(channel.own_score, 1.0))
        blame = strain if head.diverged else channel.own_stray**2
        channel.blame = blame if channel.present and not channel.excused else 0.0
        most = max(most, channel.blame)
        if channel.may_cover and channel.firing_alone:
            covering = max(covering, channel.blame)
    head.covered = covering > most / 4


@kernel
def _remember(head: Group, channels: NDArray, trusted: bool) -> None:
    """Frames are kept further apart as the group ages, so that the memory spans most of its life."""
    time = head.frame.time
    if head.incident.points == 1:  # the frames that led up to it are no better
        head.remembered_before = max(head.remembered - (LASTING - 1), 0)
        for frame in range(head.remembered_before, head.remembered):
            head.trusted[frame % MEMORY] = False
    spacing = min(2 * (time - head.intake.first_time) // MEMORY, SPACING) if head.remembered else 0
    if time - head.remembered_at < spacing:
        return
    place = head.remembered % MEMORY
    for channel in channels:
        channel.levels[place] = channel.value - channel.anchor if channel.present else np.nan
    head.trusted[place] = trusted
    head.remembered += 1
    head.learned += trusted
    head.remembered_at = max(head.remembered_at + spacing, time - spacing)


@kernel
def _accept_new_normal(head: Group, channels: NDArray) -> None:
    """Trust the incident's frames, and have the models fitted on them at once."""
    for frame in range(head.remembered_before, head.remembered):
        head.trusted[frame % MEMORY] = True
    head.learned = head.fitted_on + FIT_EVERY
    for channel in channels:
        channel.accepted = channel.firing_alone
