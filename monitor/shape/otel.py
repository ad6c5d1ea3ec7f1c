"""The step that makes plain points of OpenTelemetry's scopes, delta sums and histograms.

Most names have one instrumentation scope, whose name may change with an upgrade, so it is not a label. Where
two scopes report the same series, the first keeps it and the other is given the label for that metric and
service. A series that has its name keeps it, so shards that learn of a label from one another rename nothing.

An SDK sends no point for an interval in which nothing was counted. So a series is 0 when its resource
reports without it. The Collector's connectors date a sum by its first and last record, and not by the
interval that it stands for. So a start time is used only if it spans the series' usual step.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import replace
from itertools import accumulate, pairwise, takewhile
from operator import lt, sub
from typing import Any

import msgspec
import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import DAY, NEVER, SECOND
from monitor.core.details import Delta, Histogram, Origin, format_1_histogram, quantile_suffix
from monitor.core.memo import Memo
from monitor.core.series import series_key, split_key
from monitor.shape.step import LONGEST_IDLE, MEMO_BYTES, SWEEP, Mine, patience

_SCOPE_LABEL = "otel.scope.name"
_REPORT = 2 * SECOND
"""The points of one report are dated within this of its first."""
_SHORTEST = SECOND
"""What is counted over a shorter time is added to the next point."""
_WHOLE_STEP = 0.95
_STEPS_REMEMBERED = 8
_JITTERS = 4


class _Owner(msgspec.Struct, array_like=True, gc=False):
    scope: str
    time: int
    predecessor: str | None
    resource: int


class _Series(msgspec.Struct, gc=False):
    time: int = NEVER
    """Up to when it has been accounted for."""
    last: tuple[int, int] = (NEVER, NEVER)
    """The start and the time of its last point."""
    step: float = 0.0
    jitter: float = 0.0
    """How far its intervals usually are from the step."""
    carried: float = 0.0


class _Seen(msgspec.Struct, array_like=True, gc=False):
    reading: Histogram
    time: int
    count: float
    step: int


class _State(msgspec.Struct):
    now: int = NEVER
    next_sweep: int = NEVER
    resources: dict[int, dict[str, _Series]] = {}
    reports: dict[int, tuple[int, int]] = {}
    """The resources that are reporting: when each will have finished, and its report's own time."""
    owners: dict[str, _Owner] = {}
    labelled: dict[str, set[tuple[str, str]]] = {}
    """For each scope that needs the label, the metrics and services where it does."""
    histograms: dict[str, _Seen] = {}


class OpenTelemetry:
    def __init__(self, room: int, refused: Counter[str]) -> None:
        self._room, self._refused = room, refused
        self._state = _State()
        self._held = 0
        """The series of all resources."""
        self._families, self._scoped = Memo(_family, MEMO_BYTES), Memo(_with_scope, MEMO_BYTES)
        self._derived = Memo(_derived_keys, MEMO_BYTES)

    def process(self, batch: Batch) -> Batch:
        """No detail is left. An event that still has one was decoded under other settings, and goes too."""
        state, before = self._state, self._state.now
        state.now = int(batch.time.max(initial=max(before, batch.clock)))
        if not state.reports and (batch.detail is None or not any(batch.detail)):
            return batch if batch.detail is None else replace(batch, detail=None)
        cells: list[Any] = []  # a key, a time and a value for each point
        counters, due, now = set(batch.counters), NEVER, np.maximum.accumulate(np.maximum(batch.time, before))
        columns = (batch.details(), np.array(batch.keys, object)[batch.index], batch.time, batch.value, now)
        for detail, key, time, value, moment in zip(*(column.tolist() for column in columns), strict=True):
            if moment > due:
                due = self._finish_reports(moment, cells)
            if not isinstance(detail, Origin):
                cells += (key, time, value) if detail is None else ()
                continue
            if moment >= state.next_sweep:
                self._sweep(moment - moment % SWEEP)
            if (owner := state.owners.get(key)) and owner.scope == detail.scope:
                owner.time, owner.resource = time, detail.resource
            elif self._needs_label(key, detail, time, owner):
                key, plain = self._scoped[key, detail.scope], key
                if plain in counters:
                    counters.add(key)
            if type(detail) is Histogram:
                self._histogram(key, detail, time, value, cells)
            elif type(detail) is not Delta or (value := self._rate(key, detail, time, value)) is not None:
                cells += (key, time, value)
            if detail.resource in state.resources and detail.resource not in state.reports:
                state.reports[detail.resource] = (moment + _REPORT, time)
        self._finish_reports(max(state.now, batch.clock + 1), cells)
        return Batch.of(cells[::3], cells[1::3], cells[2::3], batch.clock, frozenset(counters))

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def load(self, state: bytes, mine: Mine) -> None:
        own, stored = self._state, _parsed(state)
        own.now, own.next_sweep = max(own.now, stored.now), max(own.next_sweep, stored.next_sweep)
        own.resources |= {resource: each for resource, each in stored.resources.items() if mine(resource)}
        own.reports |= {resource: each for resource, each in stored.reports.items() if mine(resource)}
        own.reports = dict(sorted(own.reports.items(), key=lambda report: report[1][0]))
        self._held = sum(map(len, own.resources.values()))
        for key, owner in stored.owners.items():
            if mine(owner.resource) and owner.time >= own.owners.get(key, owner).time:
                own.owners[key] = owner
        for scope, families in stored.labelled.items():
            own.labelled.setdefault(scope, set()).update(families)
        for key, seen in stored.histograms.items():
            if mine(seen.reading.resource) and seen.time >= own.histograms.get(key, seen).time:
                own.histograms[key] = seen

    def _needs_label(self, key: str, origin: Origin, time: int, owner: _Owner | None) -> bool:
        state, scope = self._state, origin.scope
        if scope in state.labelled and self._families[key] in state.labelled[scope]:
            return True
        if owner and (time - owner.time <= SECOND or scope == owner.predecessor):  # so it was not renamed
            if len(state.labelled) + len(state.labelled.get(scope, ())) < self._room:
                state.labelled.setdefault(scope, set()).add(self._families[key])
            return True
        if owner or len(state.owners) < self._room:
            state.owners[key] = _Owner(scope, time, owner.scope if owner else None, origin.resource)
        return False

    def _histogram(self, key: str, reading: Histogram, time: int, count: float, cells: list[Any]) -> None:
        keys, seen = self._derived[key, reading.quantiles], self._state.histograms
        if not reading.cumulative:
            self._rate(keys[0], reading, time, count)  # only so that its silence gives zeros
        last = seen.get(key)
        if last is None and len(seen) >= self._room:
            self._refused["shape_limit"] += 1
        elif last and time <= last.time:
            self._refused["duplicate" if time == last.time else "late"] += 1
        else:
            seen[key] = _Seen(reading, time, count, time - last.time if last else 0)
            for name, value in zip(keys, _statistics(seen[key], last), strict=False):
                cells += () if value is None else (name, time, value)

    def _rate(self, key: str, delta: Delta | Histogram, time: int, count: float) -> float | None:
        """None if the point gives none."""
        series = self._state.resources.get(delta.resource, {}).get(key)
        if series is None:
            series = _Series()
            if self._held < self._room:  # past the limit, a sum still has the rate of its own span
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

    def _finish_reports(self, now: int, cells: list[Any]) -> int:
        """Give zeros for what the reports before `now` left out. No other ends before the time returned."""
        state = self._state
        for resource in list(takewhile(lambda resource: state.reports[resource][0] < now, state.reports)):
            _, time = state.reports.pop(resource)
            for key, series in state.resources.get(resource, {}).items():
                overdue = max(series.step + _JITTERS * series.jitter - _REPORT / 2, _SHORTEST)
                if series.step and time - series.time >= overdue:
                    cells += (key, time + _REPORT, series.carried * SECOND / (time - series.time))
                    series.time, series.carried = time, 0.0
        return next((due for due, _ in state.reports.values()), now + _REPORT)

    def _sweep(self, now: int) -> None:
        state = self._state
        state.next_sweep = now + SWEEP
        state.owners = {key: owner for key, owner in state.owners.items() if now - owner.time <= DAY}
        state.histograms = {key: h for key, h in state.histograms.items() if now - h.time <= patience(h.step)}
        for resource, members in list(state.resources.items()):
            for key, series in list(members.items()):
                if now - series.time > patience(int(series.step)) or now - series.last[1] > LONGEST_IDLE:
                    del members[key]
                    self._held -= 1
            if not members:
                del state.resources[resource]


def _parsed(state: bytes) -> _State:
    """Formats 1 and 3 hold the histograms apart, as a list, and format 1 in JSON."""
    if state.startswith(b"["):
        sweep, old = msgspec.json.decode(state, type=tuple[int, list[tuple[list, int, float, int]]])
        seen = {each[0][0]: _Seen(format_1_histogram(each[0])[1], *each[1:]) for each in old}
        return _State(next_sweep=sweep, histograms=seen)
    stored = msgspec.msgpack.decode(state, type=_State | tuple[int, dict[str, _Seen]])
    return stored if isinstance(stored, _State) else _State(next_sweep=stored[0], histograms=stored[1])


def _with_scope(identity: tuple[str, str]) -> str:
    name, labels = split_key(identity[0])
    return series_key(name, labels | {_SCOPE_LABEL: identity[1] or "unnamed"})


def _family(key: str) -> tuple[str, str]:
    name, labels = split_key(key)
    return name, labels.get("service.name", "")


def _derived_keys(identity: tuple[str, tuple[float, ...]]) -> tuple[str, ...]:
    (name, labels), suffixes = split_key(identity[0]), ("_rate", "_mean", *map(quantile_suffix, identity[1]))
    return tuple(series_key(name + suffix, labels) for suffix in suffixes)


def _statistics(seen: _Seen, last: _Seen | None) -> list[float | None]:
    """The rate, mean and quantiles since the last reading. Empty if unknown, as at first or after a reset."""
    reading, count, total = seen.reading, seen.count, seen.reading.sum
    ranks = list(accumulate(reading.counts))  # the observations up to each bound, and then in all
    start = reading.start if 0 < reading.start < seen.time else None
    if last is None:
        if reading.cumulative or start is None:
            return []
    elif not reading.cumulative:
        start = start or last.time
    elif start is None or start < last.time:  # otherwise it has restarted, and says when
        start, count, earlier = last.time, count - last.count, last.reading.sum
        if count < 0:
            return []
        total = None if total is None or earlier is None else total - earlier
        ranks = list(map(sub, ranks, _ranks_at(reading.bounds, last.reading)))
        if any(map(lt, ranks, [0, *ranks])):  # the buckets were redrawn
            ranks = [0]
    mean = total / count if count > 0 and total is not None else None
    levels = reading.quantiles if reading.bounds and ranks[-1] > 0 else ()
    quantiles = (_quantile(level, reading.bounds, ranks) for level in levels)
    return [count * SECOND / (seen.time - start), mean, *quantiles]


def _ranks_at(bounds: list[float], reading: Histogram) -> list[int]:
    """A reading's ranks at other bounds: an exponential histogram merges buckets as its range grows."""
    if bounds == reading.bounds and reading.counts:
        return list(accumulate(reading.counts))
    ranks = [0, *accumulate(reading.counts)]
    # A bound of zero is given twice, around the bucket of exact zeros.
    doubled = {bound for bound, following in pairwise(reading.bounds) if bound == following}
    found = [
        bisect_right(reading.bounds, bound) - (bound == following and bound in doubled)
        for bound, following in zip(bounds, [*bounds[1:], None], strict=False)
    ]
    return [*(ranks[position] for position in found), ranks[-1]]


def _quantile(quantile: float, bounds: list[float], ranks: list[int]) -> float:
    """Interpolated inside its bucket, as by PromQL's histogram_quantile."""
    rank = quantile * ranks[-1]
    bucket = bisect_left(ranks, rank)
    if bucket >= len(bounds):
        return bounds[-1]
    lower, below = (bounds[bucket - 1], ranks[bucket - 1]) if bucket else (min(bounds[0], 0.0), 0)
    return lower + (bounds[bucket] - lower) * (rank - below) / (ranks[bucket] - below)
