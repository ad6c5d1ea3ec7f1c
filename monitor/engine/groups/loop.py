"""A group's hot loop: gather a frame, judge it, learn from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.composite.frames import close_frame, gather
from monitor.engine.composite.members import Stop, conclude, may_learn, show_distance
from monitor.engine.groups.neighbours import judge_neighbours
from monitor.engine.groups.relations import calibrate_relations, judge_relations
from monitor.engine.groups.state import FEATURES, JITTER, JUMP, LEVEL, MEMORY, RESIDUAL
from monitor.engine.runtime.incidents import Change
from monitor.engine.runtime.policy import excuse_for
from monitor.engine.runtime.tail import clear_tail, update_limit

RECENT, UNREST = 0.3, 0.25
"""How fast the averages behind the jump and the jitter move."""
FORECAST_AGE = 3 * DAY
"""A younger channel's forecast changes too much as it learns, so its residual is just its level."""
BIAS_TIME, BIAS_FRAMES, BIAS_SHARE = 3 * HOUR, 36, 1 / 64
"""The residual is taken against its average over the longer of these, or that share of a young life."""
FIRST_FIT, FIT_EVERY = 32, 64
"""In frames remembered. A young group is fitted each time it has grown by a quarter."""
SPACING = 4 * MINUTE
"""A full memory takes frames no closer than this, so that it comes to span days whatever the step."""


@kernel
def run(
    heads: NDArray,
    channels: NDArray,
    precisions: NDArray,
    tails: NDArray,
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
        for slot in range(len(channels)):
            _measure(head, channels[slot], tails[slot])
        changed = _judge(head, channels, precisions, tails, columns, rows)
        if head.change == Change.NEW_NORMAL:
            _accept_new_normal(head, channels)
        if not head.frame.muted:
            _remember(head, channels, may_learn(head.incident))
            calibrate_relations(head, channels, tails)
        close_frame(head, channels)
        if changed or is_fit_due(head):
            return position, Stop.VERDICT.value


@kernel
def is_fit_due(head: Any) -> bool:
    return head.learned >= max(FIRST_FIT, head.fitted_on + min(head.fitted_on // 4, FIT_EVERY))


@kernel
def update_limits(tails: NDArray, time: int) -> None:
    for tail in tails:
        update_limit(tail, time)


@kernel
def _measure(head: Any, channel: Any, tails: NDArray) -> None:
    """Bring a channel's features up to this frame.

    A change counts only as far as both the level and the residual show it. So a refitted forecast
    makes no jump, and neither does an edge that the forecast knows of.
    """
    muted = head.frame.muted or channel.muted
    channel.present = channel.framed and not muted and np.isfinite(channel.value - channel.expected)
    channel.oddness = 0.0
    if not channel.present:
        return
    if channel.restarted:
        _begin(channel, tails)
    features, level = channel.features, channel.value - channel.anchor
    if not channel.forecast_used and head.frame.time - channel.intake.first_time >= FORECAST_AGE:
        channel.forecast_used, channel.bias = True, 0.0
        channel.last_residual = channel.recent_residual = channel.value - channel.expected
    residual = channel.value - channel.expected if channel.forecast_used else level
    change = min(abs(level - features[LEVEL]), abs(residual - channel.last_residual))
    by_level, by_residual = level - channel.recent_level, residual - channel.recent_residual
    features[JUMP] = by_level if abs(by_level) < abs(by_residual) else by_residual
    features[LEVEL], features[RESIDUAL] = level, residual - channel.bias
    features[JITTER] += UNREST * (change - features[JITTER])
    channel.last_residual = residual
    channel.recent_level += RECENT * by_level
    channel.recent_residual += RECENT * by_residual
    channel.age += 1
    if may_learn(head.incident):
        span = min(BIAS_SHARE * channel.age, max(BIAS_TIME / max(channel.intake.step, 1), BIAS_FRAMES))
        channel.bias += features[RESIDUAL] / max(span, 1 / RECENT)
    channel.excused = (
        excuse_for(channel.rule, channel.value - channel.expected, channel.expected) != State.NORMAL
    )


@kernel
def _begin(channel: Any, tails: NDArray) -> None:
    channel.restarted = channel.fitted = channel.forecast_used = False
    channel.memory[:] = np.nan
    channel.departure[:] = 0.0
    channel.run_up[:] = 0.0
    channel.features[:] = 0.0
    channel.anchor, channel.recent_level, channel.age = channel.value, 0.0, 0
    channel.bias = channel.last_residual = channel.recent_residual = 0.0
    for view in tails:
        for tail in view:
            clear_tail(tail)


@kernel
def _judge(
    head: Any, channels: NDArray, precisions: NDArray, tails: NDArray, columns: NDArray, rows: NDArray
) -> bool:
    row = rows[head.written]
    excuse = State.CALENDAR if head.frame.muted else State.NORMAL if head.fitted_on else State.LEARNING
    show_distance(head, row, 0.0)
    if excuse == State.NORMAL:
        head.by_relations = judge_relations(head, channels, precisions, tails)
        head.by_neighbours = judge_neighbours(head, channels, columns, row)
        row.value = max(head.by_relations, head.by_neighbours)
    changed = conclude(head, head, rows, head.frame.time, row.value, excuse)
    if head.change == Change.FIRED:
        head.covered = _is_covered(head, channels)
    row.firing &= not head.covered
    return changed


@kernel
def blame(head: Any, channel: Any) -> float:
    """A channel's weight in the latest verdict."""
    return channel.strain**2 if head.by_relations >= head.by_neighbours else channel.oddness


@kernel
def _is_covered(head: Any, channels: NDArray) -> bool:
    """Whether a channel that is among the most to blame is paging by itself."""
    most = covering = 0.0
    for channel in channels:
        most = max(most, blame(head, channel))
        if channel.present and channel.may_cover and channel.firing_alone:
            covering = max(covering, blame(head, channel))
    return covering > most / 2


@kernel
def _remember(head: Any, channels: NDArray, trusted: bool) -> None:
    if head.incident.points <= 1:
        head.remembered_before = head.remembered
    if head.remembered >= MEMORY and head.frame.time - head.remembered_at < SPACING:
        return
    for channel in channels:
        for feature in range(FEATURES):
            known = channel.features[feature] if channel.present else np.nan
            channel.memory[feature, head.remembered % MEMORY] = known
    head.trusted[head.remembered % MEMORY] = trusted
    head.remembered += 1
    head.learned += trusted
    head.remembered_at = head.frame.time


@kernel
def _accept_new_normal(head: Any, channels: NDArray) -> None:
    """Trust the incident's frames, and have the models fitted on them at once."""
    for frame in range(head.remembered_before, head.remembered):
        head.trusted[frame % MEMORY] = True
    head.learned = head.fitted_on + FIT_EVERY
    for channel in channels:
        channel.departure[:] = 0.0
