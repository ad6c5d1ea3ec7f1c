"""A category unit's hot loop: tally points in windows of a minute, and judge each window as it closes."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MINUTE, SECOND
from monitor.core.counters import is_counter
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.categories.mix import (
    FORGET,
    WARM_UP_WINDOWS,
    Mix,
    Source,
    accept_mix,
    is_first_day,
    judge_mix,
    learn_mix,
    surprise_of,
)
from monitor.engine.composite import members
from monitor.engine.composite.members import ATTENTION, VERDICT, Feed, Point
from monitor.engine.runtime.incidents import Change, is_disturbed
from monitor.engine.runtime.intake import Fate, refusal, take_in
from monitor.engine.runtime.lifecycle import Need
from monitor.engine.runtime.tail import observe, update_limit

WINDOW = MINUTE
LIMIT_EVERY = 60
DOUBTFUL = 0.5
"""A mix so far towards its limit is not learned, or a shift in sparse events would be before it paged."""
SHIFT = -1


@kernel
def run(
    heads: NDArray, sources: NDArray, cells: NDArray, fields: NDArray, feed: Feed, start: int
) -> tuple[int, int]:
    head, (slots, points, clock, rows) = heads[0], feed
    for position in range(start, len(points)):
        point = points[position]
        slot = slots[point.series]
        if members.needs_attention(head, sources, slot, point.time):
            return position, ATTENTION
        if slot < 0:
            point.fate = -slot
            continue
        source = sources[slot]
        point.fate = _refusal(head, source, point)
        if point.fate != Fate.SCORED:
            continue
        closes = head.points > 0 and point.time // WINDOW > head.first // WINDOW
        if closes and _close_window(head, cells, fields, rows):
            return position, VERDICT
        weight = _weight(source, point)
        members.hear_member(head, source, head.intake, max(point.time, clock))
        if head.points == 0:
            head.first, head.window_muted = point.time, False
        head.time = max(head.time, point.time)
        head.points += 1
        head.window_muted |= head.rule.muted
        counted = weight > 0 and not (head.rule.muted or source.rule.muted)
        if counted and _tally(head, cells, source.cells[: len(fields)], weight, rows):
            return position + 1, VERDICT
    return len(points), Need.NOTHING.value


@kernel
def _refusal(head: Mix, source: Source, point: Point) -> int:
    """Events may share a timestamp, so a repeated one counts, unless older points have just come again."""
    fate = refusal(source, point)
    if fate == Fate.DUPLICATE and not head.rewound and not is_counter(source.intake):
        return Fate.SCORED.value
    head.rewound = fate == Fate.LATE or (head.rewound and point.time <= head.time)
    return fate


@kernel
def _weight(source: Source, point: Point) -> float:
    """A counter's increase, or any other value as it is. A counter that has just begun counts once."""
    elapsed = point.time - source.intake.last_time
    if source.intake.received and elapsed == 0:
        return point.value
    value = members.take_reading(source, point)
    if not is_counter(source.intake):
        return value
    return min(point.value, 1.0) if np.isnan(value) else value * elapsed / SECOND


@kernel
def _tally(head: Mix, cells: NDArray, fed: NDArray, weight: float, rows: NDArray) -> bool:
    """A surprising value is judged at once, not when its window closes. True if an event is due."""
    head.evidence += max(weight, 1.0)
    largest, stranger = 0.0, SHIFT
    for field, number in enumerate(fed):
        cell = cells[number]
        if cell.weight == 0 and cell.surprise == 0:
            if head.time - cell.last_seen >= FORGET:
                cell.familiar = 0
            surprise = surprise_of(head, cells, fed, field)
            if surprise * head.rule.sensitivity > 1 and head.windows >= WARM_UP_WINDOWS:
                cell.surprise = surprise
                cell.familiar += 1
            if cell.surprise > largest:
                largest, stranger = cell.surprise, number
        cell.weight += weight
        cell.last_seen = head.time
    if stranger == SHIFT or head.incident.firing:
        return False
    head.stranger = stranger
    return _show(head, rows, largest, State.NORMAL)


@kernel
def _close_window(head: Mix, cells: NDArray, fields: NDArray, rows: NDArray) -> bool:
    total = 0.0
    for cell in cells:
        total += cell.weight * (cell.field == 0)
    distance = judge_mix(head, cells, fields, total) if total else 0.0
    head.stranger = SHIFT
    for number, cell in enumerate(cells):
        if cell.weight and cell.surprise > distance:
            distance, head.stranger = cell.surprise, number
    excuse = State.NORMAL if head.windows >= WARM_UP_WINDOWS else State.LEARNING
    changed = _show(head, rows, distance, State.CALENDAR if head.window_muted else excuse)

    strange = head.stranger != SHIFT and is_disturbed(head.incident)
    if head.change == Change.NEW_NORMAL:
        accept_mix(head, cells)
    elif total and not (strange or head.window_muted) and members.may_learn(head.incident):
        learn_mix(head, cells, total, distance < DOUBTFUL or excuse == State.LEARNING or is_first_day(head))
        for field in fields:
            if members.may_calibrate(head.incident):
                observe(field.tail, np.sqrt(field.dissimilarity))
            if head.windows % LIMIT_EVERY == 0:
                update_limit(field.tail, head.time)
    for cell in cells:
        cell.weight = 0.0
        cell.surprise *= head.incident.points > 0
    take_in(head.intake, head.time, 0.0)
    head.points, head.evidence = 0, 0.0
    return changed


@kernel
def _show(head: Mix, rows: NDArray, distance: float, excuse: State) -> bool:
    """A unit has one row for any one time."""
    if head.shown_at == head.time:
        return False
    head.shown_at = head.time
    members.show_distance(head, rows[head.written], distance)
    return members.conclude(head, head, rows, head.time, distance, excuse)
