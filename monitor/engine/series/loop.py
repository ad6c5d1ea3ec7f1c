"""The hot loop. It runs through a batch until a point needs something that only Python can do."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.counters import reconsider_kind
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.runtime.incidents import Change, advance_incident
from monitor.engine.series.forecast import expected_at
from monitor.engine.series.intake import reading, take_in
from monitor.engine.series.judge import judge
from monitor.engine.series.learn import begin
from monitor.engine.series.neighbours import DIMENSIONS

LARGEST_VALUE = 1e30
SILENCE_STEPS = 10
SILENCE_TIME = 5 * MINUTE
"""Unless a rule says otherwise, a series is silent once it has missed both."""
KEEP_AT_LEAST, KEEP_AT_MOST = 6 * HOUR, 15 * DAY
"""A silent series' model is kept as long as the series lived, within these bounds."""


class Fate(IntEnum):
    """What became of a point. The names of the refusals are what users see."""

    SCORED = 0
    UNRATED = 1  # a counter's first point, or its reset
    NOT_FINITE = 2
    OUT_OF_RANGE = 3
    DUPLICATE = 4
    LATE = 5


class Need(IntEnum):
    """Why the loop has stopped: after the point for a change in its incident, otherwise before it."""

    NOTHING = 0
    FIRED = Change.FIRED
    RECOVERED = Change.RECOVERED
    NEW_NORMAL = Change.NEW_NORMAL
    SILENCE = 4  # the point ends a silence that nobody has noticed yet
    WAKING = 5
    SCHEDULE = 6
    NEW_STEP = 7
    NEW_KIND = 8
    REFIT = 9
    PLUGIN = 10


@kernel
def run(
    fleet: NDArray,
    due: NDArray,
    slots: NDArray,
    rows: NDArray,
    fates: NDArray,
    order: NDArray,
    start: int,
    clock: int,
) -> tuple[int, int]:
    """Judge `rows[order[start:]]`, which hold a series, a time and a raw value.

    Gives the position at which it stopped, and the `Need`.
    """
    point = np.empty(DIMENSIONS, np.float32)
    for position in range(start, len(order)):
        at = order[position]
        row = rows[at]
        slot = slots[row.series]
        series = fleet[slot]
        fates[at] = refusal(series, row)
        if fates[at] != Fate.SCORED:
            continue
        need = _prepare(series, row, due[slot])
        if need != Need.NOTHING:
            return position, need.value

        raw = row.value
        row.value = reading(series.intake, row.time, raw)
        moment = row.time + series.rule.offset - series.history.origin
        if np.isnan(row.value):
            fates[at] = Fate.UNRATED
        else:
            if series.points == 0:
                begin(series, row.time, row.value)
            lowest = series.rule.lowest if series.intake.negative else max(series.rule.lowest, min(raw, 0.0))
            row.expected = min(max(expected_at(series.model, row.time, moment), lowest), series.rule.highest)
            if series.rule.plugged and not series.rule.muted and series.asked_at != row.time:
                series.asked_at, row.score, row.value = row.time, row.value - row.expected, raw
                return position, Need.PLUGIN.value
        series.new_step |= take_in(series.intake, row.time, raw)
        change = Change.NONE
        if fates[at] == Fate.SCORED:
            change = _sit_out(series, row) if series.rule.muted else judge(series, row, moment, point)
        series.heard = max(row.time, clock)
        due[slot] = next_due(series)
        if change != Change.NONE:
            return position, change.value
    return len(order), Need.NOTHING.value


@kernel
def next_due(series: Any) -> int:
    """When a series that sends nothing more is retired or, if it has been, forgotten."""
    intake = series.intake
    patience = series.rule.no_data or max(SILENCE_TIME, SILENCE_STEPS * intake.step, 3 * intake.usual_gap)
    if not series.retired:
        return series.heard + patience
    keep = min(max(intake.last_time - intake.first_time, KEEP_AT_LEAST), KEEP_AT_MOST)
    if series.silence.firing or intake.received < 2:
        keep = KEEP_AT_MOST
    return series.heard + patience + max(keep, 3 * SILENCE_STEPS * intake.step)


@kernel
def refusal(series: Any, row: Any) -> int:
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
def _prepare(series: Any, row: Any, due: int) -> Need:
    if row.time > due:
        return Need.SILENCE
    if series.retired:
        return Need.WAKING
    if row.time >= series.rule.until:
        return Need.SCHEDULE
    if series.episode.points == 0 and series.incident.points == 0:  # the model stands still in an anomaly
        if series.new_step:
            return Need.NEW_STEP
        if series.check_at <= row.time:
            return Need.REFIT
    if series.asked_at != row.time and reconsider_kind(series.intake, row.value):
        return Need.NEW_KIND
    return Need.NOTHING


@kernel
def _sit_out(series: Any, row: Any) -> Change:
    """Inside a calendar window nothing is judged or learned, and an open incident winds down."""
    advance_incident(series.episode, row.time, 0.0, 0)
    change = advance_incident(series.incident, row.time, 0.0, 0)
    row.lower = row.upper = row.lof = row.iforest = np.nan
    row.score, row.state, row.firing = 0.0, State.CALENDAR, series.incident.firing
    return change
