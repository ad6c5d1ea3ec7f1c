"""The compiled loop for series that have a limit."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MINUTE
from monitor.core.jit import kernel
from monitor.core.records import Byte, Int32, dtype_of
from monitor.core.scores import Row
from monitor.engine.limits.trend import Envelope, add_point, time_to_limit
from monitor.engine.runtime.incidents import Change, Incident, advance_incident, close_incident
from monitor.engine.runtime.intake import Fate, reading, refusal, take_in
from monitor.engine.runtime.lifecycle import Need, Run, Watched, hear, need_before
from monitor.engine.runtime.policy import Rule

LOOKS = 120
"""The trend is looked at this many times within `ahead`, and at most once a minute."""
CONFIRMATIONS = 3
"""A forecast pages when so many looks in a row agree."""
STILL_COMING = 3
"""An open forecast goes on while the limit is within this many times `ahead`."""
RELIEF, RELIEF_SHARE = 20 * MINUTE, 6
"""It ends when the limit has been out of sight for that long, and for `ahead` over this.
If the value has not fallen back since the warning, it waits for the whole of `ahead`."""
REVISION, LEAST_REVISION = 1.5, 5 * MINUTE
"""An open forecast is given again when the time left is off by that factor and by that long."""
PAUSE, STALLED = 15 * MINUTE, 0.25
"""And, with `PAUSED` for its time, when it has climbed for that long at less than this share of its pace."""
PAUSED, HAS_SIZE = -1, np.inf


class LimitRule(Rule):
    min: float
    max: float
    ahead: int


class Limited(Watched):
    rule: LimitRule
    envelope: Envelope
    forecast: Incident  # `incident` is the crossing
    look_at: int
    reaches_at: int
    told_at: int  # `reaches_at`, as it was last given
    doubts: Int32  # looks in a row that have disagreed with it
    calm_value: float  # when the limit went out of sight
    warned_value: float
    been_inside: bool
    upward: bool  # the forecast is for `max`
    crossing_change: Byte
    forecast_change: Byte


LIMITED = dtype_of(Limited)


@kernel
def run(records: NDArray, work: Run, start: int, clock: int) -> tuple[int, int]:
    """See `SinglePool.run`. It stops with `FIRED` for any change, and the record says which."""
    slots, rows, fates, _, order = work
    for position in range(start, len(order)):
        at = order[position]
        row = rows[at]
        series = records[slots[row.series]]
        fates[at] = refusal(series, row)
        series.been_inside |= row.value == HAS_SIZE and series.intake.received > 0
        if fates[at] != Fate.SCORED:
            continue
        need = need_before(series, row.time)
        if need:
            return position, need
        raw, row.value = row.value, reading(series.intake, row.time, row.value)
        take_in(series.intake, row.time, raw)
        hear(series, series.intake, max(row.time, clock))
        if not np.isnan(row.value):
            add_point(series.envelope, row.time, row.value)
            series.crossing_change = _watch_crossing(series, row).value
            series.forecast_change = _watch_trend(series, row).value
            if series.crossing_change or series.forecast_change:
                return position, Need.FIRED.value
    return len(order), Need.NOTHING.value


@kernel
def _watch_crossing(series: Limited, row: Row) -> Change:
    rule, inside = series.rule, series.rule.min < row.value < series.rule.max
    series.been_inside |= inside
    absent = row.value == rule.min == 0 and not series.been_inside  # such as the inodes of a FAT volume
    series.incident.outage = True
    score = 0.0 if inside or absent or rule.muted else 2.0
    change = advance_incident(series.incident, row.time, score, rule.hold)
    series.incident.peak = 0.0  # a limit has no score
    return change


@kernel
def _watch_trend(series: Limited, row: Row) -> Change:
    rule, forecast = series.rule, series.forecast
    if row.time < series.look_at:
        return Change.NONE
    series.look_at = row.time + max(MINUTE, rule.ahead // LOOKS)
    if series.incident.firing and not series.incident.calm_points:
        forecast.calm_points = 0
        return Change.NONE
    left = _time_left(series, row, rule.ahead * (STILL_COMING if forecast.firing else 1))
    if left < np.inf:
        forecast.calm_points, series.reaches_at = 0, row.time + int(left)
        series.look_at = min(series.look_at, row.time + max(MINUTE, int(left) // 20))
        if forecast.points == 0:
            forecast.starts_at = row.time
        forecast.points += 1
        lasted = row.time - forecast.starts_at
        sure = forecast.points >= CONFIRMATIONS or lasted >= left / 6
        if sure and lasted >= rule.hold and not (forecast.firing or series.incident.firing):
            forecast.firing, series.warned_value = True, row.value
            return _tell(series, series.reaches_at)
        told = max(series.told_at - row.time, 0)
        off = max(left, told) > max(REVISION * min(left, told), min(left, told) + LEAST_REVISION)
        series.doubts = series.doubts + 1 if off and forecast.firing and not series.incident.firing else 0
        if series.doubts >= CONFIRMATIONS * (1 if left < told else 3):  # good news can wait
            return _tell(series, series.reaches_at)
        if series.doubts and left < told:
            series.look_at = row.time + MINUTE
    elif not forecast.firing:
        close_incident(forecast)
    elif forecast.calm_points == 0:
        forecast.calm_points, forecast.calm_since, series.calm_value = 1, row.time, row.value
    elif row.time - forecast.calm_since >= _relief(series, row) and not series.incident.firing:
        close_incident(forecast)
        return Change.RECOVERED
    elif series.told_at != PAUSED and not series.incident.firing and _has_stalled(series, row):
        return _tell(series, PAUSED)
    return Change.NONE


@kernel
def _has_stalled(series: Limited, row: Row) -> bool:
    """A climb that is only too uneven to be fitted keeps its time."""
    since, limit = series.forecast.calm_since, series.rule.max if series.upward else series.rule.min
    done, due = (row.value - series.calm_value) / (limit - series.calm_value), row.time - since
    return due >= PAUSE and done * max(series.told_at - since, due) < STALLED * due


@kernel
def _tell(series: Limited, reaches_at: int) -> Change:
    series.told_at, series.doubts = reaches_at, 0
    return Change.FIRED


@kernel
def _relief(series: Limited, row: Row) -> int:
    eased = (row.value < series.warned_value) == series.upward
    return max(RELIEF, series.rule.ahead // (RELIEF_SHARE if eased else 1))


@kernel
def _time_left(series: Limited, row: Row, horizon: int) -> float:
    """Until the nearer bound. Infinity if that is past the horizon."""
    rule, left = series.rule, np.inf
    if horizon and not rule.muted and rule.min < row.value < rule.max:
        for side, limit in ((-1, rule.min), (1, rule.max)):
            if np.isfinite(limit):
                time = time_to_limit(series.envelope, row.value, limit, side, horizon)
                if time < left:
                    left, series.upward = time, side > 0
    return left
