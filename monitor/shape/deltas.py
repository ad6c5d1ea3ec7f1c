"""The step that turns OpenTelemetry's delta sums into rates, and their silences into zeros.

An SDK sends no point for an interval in which nothing was counted. So a series is 0 when its resource
reports without it. The Collector's connectors date a sum by its first and last record, and not by the
interval that it stands for. So a start time is used only if it spans the series' usual step.
"""

import math
from collections import Counter
from dataclasses import replace
from typing import TypeGuard

import msgspec
import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND
from monitor.core.details import Delta, Histogram, Origin
from monitor.core.memo import Memo
from monitor.shape.step import LONGEST_IDLE, MEMO_BYTES, SWEEP, Mine, patience, splice, suffixed

_REPORT = 2 * SECOND
"""The points of one report are dated within this of its first."""
_SHORTEST = SECOND
"""What is counted over a shorter time is added to the next point."""
_WHOLE_STEP = 0.95
_STEPS_REMEMBERED = 8
_JITTERS = 4


class _Series(msgspec.Struct, gc=False):
    time: int = NEVER
    """Up to when it has been accounted for."""
    last: tuple[int, int] = (NEVER, NEVER)
    """The start and the time of its last point."""
    step: float = 0.0
    jitter: float = 0.0
    """How far its intervals usually are from the step."""
    carried: float = 0.0


class _State(msgspec.Struct):
    now: int = NEVER
    next_sweep: int = NEVER
    resources: dict[int, dict[str, _Series]] = {}
    reports: dict[int, tuple[int, int]] = {}
    """The resources that are reporting: when each will have finished, and its report's own time."""


class Deltas:
    def __init__(self, most_series: int, refused: Counter[str]) -> None:
        self._most_series, self._refused = most_series, refused
        self._state = _State()
        self._held = 0
        self._rate_keys: Memo[str, str] = Memo(lambda key: suffixed(key, "_rate"), MEMO_BYTES)
        self._idle: list[tuple[str, int, float, int]] = []

    def process(self, batch: Batch) -> Batch:
        state = self._state
        now = np.maximum.accumulate(np.maximum(batch.time, state.now))
        state.now = int(now.max(initial=max(state.now, batch.clock)))
        if not state.resources and (batch.detail is None or not any(map(_is_delta, batch.detail))):
            return batch
        value, kept, due = batch.value.copy(), np.ones(len(batch), np.bool_), NEVER
        columns = (batch.details(), batch.index, batch.time, now)
        for row, (detail, index, time, moment) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            if not isinstance(detail, Origin):
                continue
            if moment > due:
                due = self._finish_reports(moment)
            if moment >= state.next_sweep:
                self._sweep(moment - moment % SWEEP)
            if type(detail) is not Origin and _is_delta(detail):
                rate = self._rate(batch.keys[index], detail, time, float(value[row]))
                if type(detail) is Delta:
                    value[row], kept[row] = rate or 0.0, rate is not None
            if detail.resource in state.resources and detail.resource not in state.reports:
                state.reports[detail.resource] = (moment + _REPORT, time)
        self._finish_reports(max(state.now, batch.clock + 1))
        keys, times, rates, dues = zip(*self._idle, strict=True) if self._idle else [()] * 4
        self._idle.clear()
        made = Batch.of(keys, times, rates)
        return splice(replace(batch, value=value), kept, made, np.searchsorted(now, dues, "right"))

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def load(self, state: bytes, mine: Mine) -> None:
        own, stored = self._state, msgspec.msgpack.decode(state, type=_State)
        own.now, own.next_sweep = max(own.now, stored.now), max(own.next_sweep, stored.next_sweep)
        own.resources |= {resource: each for resource, each in stored.resources.items() if mine(resource)}
        own.reports |= {resource: each for resource, each in stored.reports.items() if mine(resource)}
        own.reports = dict(sorted(own.reports.items(), key=lambda report: report[1][0]))
        self._held = sum(map(len, self._state.resources.values()))

    def _rate(self, key: str, delta: Delta | Histogram, time: int, count: float) -> float | None:
        """None if the point gives none. A histogram's rate is found later, and only its silence here."""
        if type(delta) is Histogram:
            key = self._rate_keys[key]
        series = self._state.resources.get(delta.resource, {}).get(key)
        if series is None:
            series = _Series()
            if self._held < self._most_series:  # past the limit, a sum still has the rate of its own span
                self._state.resources.setdefault(delta.resource, {})[key] = series
                self._held += 1
        if series.last == (delta.start, time) or not math.isfinite(count):
            if type(delta) is Delta and delta.start:
                self._refused["duplicate" if math.isfinite(count) else "not_finite"] += 1
            return None if delta.start else count
        series.last = (delta.start, time)
        gap, span = time - series.time, time - delta.start
        if series.time == NEVER:
            interval = span if delta.start and span >= _SHORTEST else 0
        elif delta.start and span >= _WHOLE_STEP * max(min(gap, series.step or gap), _SHORTEST):
            interval = span
        elif gap < _SHORTEST and delta.start:
            series.carried += count
            return None
        else:
            interval = max(gap, 0)
        series.time = max(series.time, time)
        if series.step:
            series.jitter += (abs(interval - series.step) - series.jitter) / _STEPS_REMEMBERED
        series.step += (interval - series.step) / _STEPS_REMEMBERED if series.step else interval
        count, series.carried = count + series.carried, 0.0
        return count if not delta.start else count * SECOND / interval if interval else None

    def _finish_reports(self, now: int) -> int:
        """Give zeros for what the reports before `now` left out. No other ends before the time returned."""
        state, finished = self._state, []
        for resource, (due, time) in state.reports.items():
            if due >= now:
                break
            finished.append(resource)
            for key, series in state.resources.get(resource, {}).items():
                overdue = max(series.step + _JITTERS * series.jitter - _REPORT / 2, _SHORTEST)
                if series.step and time - series.time >= overdue:
                    rate = series.carried * SECOND / (time - series.time)
                    self._idle.append((key, time + _REPORT, rate, due))
                    series.time, series.carried = time, 0.0
        else:
            due = now + _REPORT
        for resource in finished:
            del state.reports[resource]
        return due

    def _sweep(self, now: int) -> None:
        state = self._state
        state.next_sweep = now + SWEEP
        for resource, members in list(state.resources.items()):
            waits = patience(np.array([series.step for series in members.values()], np.int64)).tolist()
            for (key, series), wait in zip(list(members.items()), waits, strict=True):
                if now - series.time > wait or now - series.last[1] > LONGEST_IDLE:
                    del members[key]
                    self._held -= 1
            if not members:
                del state.resources[resource]


def _is_delta(detail: object) -> TypeGuard[Delta | Histogram]:
    return type(detail) is Delta or (type(detail) is Histogram and not detail.cumulative)
