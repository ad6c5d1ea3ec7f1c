"""The step that turns each histogram into its rate, mean and quantiles."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from operator import lt, sub

import msgspec
import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND
from monitor.core.details import Histogram, format_1_histogram, quantile_suffix
from monitor.core.memo import Memo
from monitor.shape.step import MEMO_BYTES, SWEEP, Mine, patience, splice, suffixed


class _Seen(msgspec.Struct, array_like=True, gc=False):
    reading: Histogram
    time: int
    count: float
    step: int


class _Interval(msgspec.Struct, gc=False):
    """What was observed between two times."""

    start: int
    count: float
    sum: float | None
    ranks: list[int]
    """The number of observations up to each bound, and then in all."""


class Histograms:
    def __init__(self, most_series: int, refused: Counter[str]) -> None:
        self._most_series = most_series
        self._refused = refused
        self._seen: dict[str, _Seen] = {}
        self._next_sweep = NEVER
        self._keys = Memo(_derived_keys, MEMO_BYTES)

    def process(self, batch: Batch) -> Batch:
        if batch.detail is None:
            return batch
        packed = np.array([type(detail) is Histogram for detail in batch.detail], np.bool_)
        rows = np.flatnonzero(packed)
        keys, values, sources = [], [], []
        columns = (rows, batch.index[rows], batch.time[rows], batch.value[rows], batch.detail[rows])
        for row, index, time, count, reading in zip(*(column.tolist() for column in columns), strict=True):
            for key, value in self._points(batch.keys[index], reading, time, count):
                keys.append(key)
                values.append(value)
                sources.append(row)
        before = np.array(sources, np.intp)
        return splice(batch, ~packed, Batch.of(keys, batch.time[before], values), before)

    def dump(self) -> bytes:
        return msgspec.msgpack.encode((self._next_sweep, self._seen))

    def load(self, state: bytes, mine: Mine) -> None:
        if state.startswith(b"["):  # format 1
            next_sweep, old = msgspec.json.decode(state, type=tuple[int, list[tuple[list, int, float, int]]])
            stored = {each[0][0]: _Seen(format_1_histogram(each[0])[1], *each[1:]) for each in old}
        else:
            next_sweep, stored = msgspec.msgpack.decode(state, type=tuple[int, dict[str, _Seen]])
        self._next_sweep = max(self._next_sweep, next_sweep)
        for key, seen in stored.items():
            if mine(seen.reading.resource) and seen.time >= self._seen.get(key, seen).time:
                self._seen[key] = seen

    def _points(self, key: str, reading: Histogram, time: int, count: float) -> Iterator[tuple[str, float]]:
        if time >= self._next_sweep:
            self._sweep(time - time % SWEEP)
        last = self._seen.get(key)
        if last is None and len(self._seen) >= self._most_series:
            self._refused["shape_limit"] += 1
            return
        if last is not None and time <= last.time:
            self._refused["duplicate" if time == last.time else "late"] += 1
            return
        self._seen[key] = _Seen(reading, time, count, time - last.time if last else 0)
        interval = _interval(reading, time, count, last)
        if interval is None:
            return
        rate, mean, *quantiles = self._keys[key, reading.quantiles]
        yield rate, interval.count * SECOND / (time - interval.start)
        if interval.count > 0 and interval.sum is not None:
            yield mean, interval.sum / interval.count
        if reading.bounds and interval.ranks[-1] > 0:
            for name, quantile in zip(quantiles, reading.quantiles, strict=True):
                yield name, _quantile(quantile, reading.bounds, interval.ranks)

    def _sweep(self, now: int) -> None:
        self._next_sweep = now + SWEEP
        waits = patience(np.array([seen.step for seen in self._seen.values()], np.int64)).tolist()
        pairs = zip(self._seen.items(), waits, strict=True)
        self._seen = {key: seen for (key, seen), wait in pairs if now - seen.time <= wait}


def _derived_keys(identity: tuple[str, tuple[float, ...]]) -> tuple[str, ...]:
    key, quantiles = identity
    return tuple(suffixed(key, suffix) for suffix in ("_rate", "_mean", *map(quantile_suffix, quantiles)))


def _interval(reading: Histogram, time: int, count: float, last: _Seen | None) -> _Interval | None:
    """What is new in a reading; None if that cannot be told, as for the first one and after a reset."""
    ranks = list(accumulate(reading.counts))
    dated = 0 < reading.start < time
    if not reading.cumulative:
        start = reading.start if dated else last.time if last else None
        return None if start is None else _Interval(start, count, reading.sum, ranks)
    if last is None:
        return None
    if dated and reading.start >= last.time:  # it has restarted, and says when
        return _Interval(reading.start, count, reading.sum, ranks)
    ranks = list(map(sub, ranks, _ranks_at(reading.bounds, last.reading)))
    if count < last.count:
        return None
    if any(map(lt, ranks, [0, *ranks])):  # the buckets were redrawn
        ranks = [0]
    earlier = last.reading.sum
    total = None if reading.sum is None or earlier is None else reading.sum - earlier
    return _Interval(last.time, count - last.count, total, ranks)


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
