"""The hot loop. It runs through a batch until a point needs something that only Python can do."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.counters import reconsider_kind
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.runtime.incidents import Change, advance_incident, track
from monitor.engine.runtime.intake import Fate, reading, refusal, take_in
from monitor.engine.runtime.lifecycle import Need, hear, need_before
from monitor.engine.series.forecast import expected_at
from monitor.engine.series.judge import judge
from monitor.engine.series.learn import begin
from monitor.engine.series.neighbours import DIMENSIONS

NEW_STEP, REFIT, PLUGIN = range(Need.OWN, Need.OWN + 3)


@kernel
def run(
    records: NDArray, slots: NDArray, rows: NDArray, fates: NDArray, order: NDArray, start: int, clock: int
) -> tuple[int, int]:
    """See `SinglePool.run`."""
    point = np.empty(DIMENSIONS, np.float32)
    for position in range(start, len(order)):
        at = order[position]
        row = rows[at]
        series = records[slots[row.series]]
        fates[at] = refusal(series, row)
        if fates[at] != Fate.SCORED:
            continue
        need = need_before(series, row.time) or _own_need(series, row)
        if need:
            return position, need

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
                return position, PLUGIN
        series.new_step |= take_in(series.intake, row.time, raw)
        change = Change.NONE
        if fates[at] == Fate.SCORED:
            change = _sit_out(series, row) if series.rule.muted else judge(series, row, moment, point)
        hear(series, series.intake, max(row.time, clock))
        if change != Change.NONE:
            return position, change.value
    return len(order), Need.NOTHING.value


@kernel
def _own_need(series: Any, row: Any) -> int:
    if series.episode.points == 0 and series.incident.points == 0:  # the model stands still in an anomaly
        if series.new_step:
            return NEW_STEP
        if series.check_at <= row.time:
            return REFIT
    if series.asked_at != row.time and reconsider_kind(series.intake, row.value):
        return Need.NEW_KIND.value
    return Need.NOTHING.value


@kernel
def _sit_out(series: Any, row: Any) -> Change:
    """Inside a calendar window nothing is judged or learned, and an open incident winds down."""
    advance_incident(series.episode, row.time, 0.0, 0)
    row.lower = row.upper = row.lof = row.iforest = np.nan
    return track(series, row, 0.0, State.CALENDAR)
