"""The hot loop. It runs through a batch until a point needs something that only Python can do."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.counters import reconsider_kind
from monitor.core.jit import kernel
from monitor.core.scores import Row, State
from monitor.engine.runtime.incidents import Change, advance_incident, track
from monitor.engine.runtime.intake import Fate, reading, refusal, take_in
from monitor.engine.runtime.lifecycle import Need, Run, hear, need_before
from monitor.engine.scoring.combiner import leave_trace
from monitor.engine.series.forecast.expect import expect
from monitor.engine.series.judge import judge
from monitor.engine.series.state import WARM_UP, Series
from monitor.engine.traces import follow_trace

NEW_STEP, REFIT, PLUGIN = range(Need.OWN, Need.OWN + 3)


@kernel
def run(
    scorers: NDArray, trace: NDArray, records: NDArray, work: Run, start: int, clock: int
) -> tuple[int, int]:
    """See `SinglePool.run`. The first two are a `Combiner`."""
    slots, rows, fates, traced, order = work
    scorer = scorers[0]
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
                series.history.anchor = series.plan.level = series.trackers.last_value = row.value
            expect(series, row.time, moment)
            row.expected = series.expected.value
            if series.rule.plugged and not series.rule.muted and series.asked_at != row.time:
                series.asked_at, row.score, row.value = row.time, row.value - row.expected, raw
                return position, PLUGIN
        series.new_step |= take_in(series.intake, row.time, raw) and not series.history.means.width
        series.finest_step = min(series.finest_step, series.intake.step)
        change = Change.NONE
        if fates[at] == Fate.SCORED:
            change = _sit_out(series, row) if series.rule.muted else judge(series, row, moment, scorer)
            leave_trace(scorer, trace, at)
            follow_trace(series.trace, row, traced[at])
        hear(series, series.intake, max(row.time, clock))
        if change != Change.NONE:
            if position + 1 == len(order) or rows[order[position + 1]].series == row.series:
                return position, change.value
            fates[at] = Fate.UNREPORTED.value + change.value
    return len(order), Need.NOTHING.value


@kernel
def _own_need(series: Series, row: Row) -> int:
    if series.new_step:
        return NEW_STEP
    moment = row.time + series.rule.offset - series.history.origin
    if series.warm_points == WARM_UP and series.plan.due <= moment:
        return REFIT
    if series.asked_at != row.time and reconsider_kind(series.intake, row.value):
        return Need.NEW_KIND.value
    return Need.NOTHING.value


@kernel
def _sit_out(series: Series, row: Row) -> Change:
    """Inside a calendar window nothing is judged or learned, and an open incident winds down."""
    advance_incident(series.episode, row.time, 0.0, 0)
    row.lower = row.upper = row.lof = row.iforest = np.nan
    return track(series, row, 0.0, State.CALENDAR)
