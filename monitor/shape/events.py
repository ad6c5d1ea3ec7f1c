"""The step that turns events into totals, means and quantiles, one of each for every window.

A window holds the times from its start until just before its end, and its points are dated at that end.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress, pairwise
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.events import Statistic
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER
from monitor.core.details import Share
from monitor.shape.shares import BACKLOG, settle_each
from monitor.shape.step import LATEST, LONGEST_IDLE, Mine, Stateless, splice

_IDLE_WINDOWS = LONGEST_IDLE // MINUTE
_FIRST_ZEROS = 10
"""A series that has had events in only one window may be junk, and goes on for only so many."""
_MOST_ZEROS = 1 << 21
"""In one leap of the clock, such as a month that is missing from a file."""
_EXACT_VALUES = 10_000
"""A series with more values in one window has them rounded, so that they take bounded room."""
_KEPT_BITS = 10
_LOOSE_VALUES = 1 << 18
_Time = TypeVar("_Time", int, NDArray[np.int64])
_KINDS = {"sum": 0, "mean": 1, "quantile": 2}

_SERIES = np.dtype(
    [
        ("statistic", "<u4"),
        ("kind", "u1"),
        ("quantile", "<f8"),
        ("least", "<f8"),
        ("active", "<i8"),  # the end of its first window, or of its last with enough events
        ("count", "<f8"),
        ("sum", "<f8"),
    ]
)
_VALUE = np.dtype([("slot", "<i4"), ("value", "<f8"), ("count", "<f8")])


class _Stored(msgspec.Struct):
    end: int
    keys: list[str]
    series: bytes
    values: bytes
    backlogs: bytes = b""
    recurred: bytes = b""
    """These two are empty up to format 3."""


class EventWindows:
    """Takes the events of the statistics whose windows are `every` long."""

    def __init__(
        self,
        every: int,
        statistics: Iterable[Statistic],
        room: int,
        refused: Counter[str],
        begins: Mapping[str, int],
    ) -> None:
        self._every, self._room, self._refused, self._begins = every, room, refused, begins
        self._statistics = {each.id: each for each in statistics if each.every == every}
        self._idle = max(min(LONGEST_IDLE, _IDLE_WINDOWS * every), every)
        self._end = NEVER
        self._slots: dict[str, int] = {}
        self._series, self._backlogs = np.zeros(0, _SERIES), np.zeros(0, BACKLOG)
        self._recurred = np.zeros(0, np.bool_)
        """Whether each series has had events in more than one window."""
        self._ratios = [id for id, each in self._statistics.items() if each.is_ratio]
        self._values = [np.zeros(0, _VALUE)]
        """Of the open window, for quantiles. The first array is sorted and has no repeats."""
        self._loose = 0

    def process(self, batch: Batch) -> Batch:
        statistics = self._statistics
        ours = np.array([type(d) is Share and d.statistic in statistics for d in batch.details()], np.bool_)
        ends = np.maximum.accumulate(np.maximum(self._end_after(batch.time), self._end))
        late, broken = batch.time < ends - self._every - LATEST, ~np.isfinite(batch.value)
        self._refused += {"late": int((ours & late).sum()), "not_finite": int((ours & broken & ~late).sum())}
        rows = np.flatnonzero(ours & ~late & ~broken)
        begins = {id: self._begins[str(id)] for id in statistics}
        if len(rows) and batch.time[rows].min() < max(begins.values()):
            whole = batch.time[rows] >= np.array([begins[each.statistic] for each in batch.details()[rows]])
            self._refused += {"partial_window": int((~whole).sum())}
            rows = rows[whole]
        made = []
        for start, stop in pairwise(
            [*np.flatnonzero(np.diff(ends[rows], prepend=NEVER)).tolist(), len(rows)]
        ):
            made += self._advance(int(ends[rows[start]]))
            self._gather(batch, rows[start:stop])
        made += self._advance(int(ends.max(initial=max(self._end, self._end_after(batch.clock)))))
        outputs = Batch.join(made)
        return splice(batch, ~ours, outputs, np.searchsorted(ends, outputs.time, "right"))

    def dump(self) -> bytes:
        stored = _Stored(
            self._end,
            list(self._slots),
            self._series.tobytes(),
            self._sorted_values().tobytes(),
            self._backlogs.tobytes(),
            self._recurred.tobytes(),
        )
        return msgspec.msgpack.encode(stored)

    def load(self, state: bytes, mine: Mine) -> None:
        """Series that are no longer configured must not go on as zeros."""
        stored, first = msgspec.msgpack.decode(state, type=_Stored), len(self._slots)
        series = np.frombuffer(stored.series, _SERIES).reshape(len(stored.keys))
        kept = np.isin(series["statistic"], list(self._statistics))
        kept &= np.array([mine(key) and key not in self._slots for key in stored.keys], np.bool_)
        values = _renumbered(np.frombuffer(stored.values, _VALUE), kept, first)
        self._end, self._values = (
            max(self._end, stored.end),
            [np.concatenate([self._sorted_values(), values])],
        )
        self._slots |= {key: slot for slot, key in enumerate(compress(stored.keys, kept.tolist()), first)}
        self._series = np.concatenate([self._series, series[kept]])
        backlogs = np.frombuffer(stored.backlogs or bytes(BACKLOG.itemsize * len(series)), BACKLOG)
        self._backlogs = np.concatenate([self._backlogs, backlogs[kept]])
        recurred = np.frombuffer(stored.recurred or b"\1" * len(series), np.bool_)
        self._recurred = np.concatenate([self._recurred, recurred[kept]])
        self._series["least"] = [self._statistics[id].least for id in self._series["statistic"].tolist()]

    def _end_after(self, time: _Time) -> _Time:
        return (time // self._every + 1) * self._every

    def _gather(self, batch: Batch, rows: NDArray[np.intp]) -> None:
        """Take in events of the open window. Series are numbered in the order of their first events."""
        used, first, inverse = np.unique(batch.index[rows], return_index=True, return_inverse=True)
        slots = np.array([self._slots.get(batch.keys[index], -1) for index in used.tolist()])
        if len(unknown := np.flatnonzero(slots < 0)):
            new = []
            for position in unknown[np.argsort(first[unknown])][: max(self._room - len(self._slots), 0)]:
                slots[position] = self._slots[batch.keys[used[position]]] = len(self._slots)
                each = self._statistics[batch.details()[rows[first[position]]].statistic]
                new.append((each.id, _KINDS[each.kind], each.quantile, each.least, self._end, 0, 0))
            self._series = np.concatenate([self._series, np.array(new, _SERIES)])
            self._backlogs = np.concatenate([self._backlogs, np.zeros(len(new), BACKLOG)])
            self._recurred = np.concatenate([self._recurred, np.zeros(len(new), np.bool_)])
        slot, value = slots[inverse], batch.value[rows]
        if (outside := slot < 0).any():
            self._refused["shape_limit"] += int(outside.sum())
            slot, value = slot[~outside], value[~outside]
        np.add.at(self._series["count"], slot, 1.0)
        np.add.at(self._series["sum"], slot, value)
        if (ranked := self._series["kind"][slot] == _KINDS["quantile"]).any():
            self._values.append(_values(slot[ranked], value[ranked], np.ones(ranked.sum())))
            self._loose += len(self._values[-1])
            if self._loose > max(_LOOSE_VALUES, len(self._values[0])):
                self._sorted_values()

    def _advance(self, end: int) -> list[Batch]:
        """Close every window before the one that ends at `end`."""
        made: list[Batch] = []
        if end > self._end and self._slots:
            made.append(self._close())
            if end > self._end + self._every:
                made.append(self._zeros(self._end + self._every, end))
            self._keep(self._series["active"] + self._idle >= end)
        self._end = end
        return made

    def _close(self) -> Batch:
        series = self._series
        count, kind = series["count"], series["kind"]
        value = series["sum"] / np.where(kind == _KINDS["mean"], np.maximum(count, 1), 1)
        if len(values := self._sorted_values()):
            ranked = np.unique(values["slot"])
            value[ranked] = _quantiles(values, count[ranked], series["quantile"][ranked])
        self._recurred |= (count > 0) & (series["active"] < self._end)
        due = (count >= series["least"]) & ((count > 0) | (self._end <= self._last_zeros()))
        if len(ratios := np.flatnonzero(np.isin(series["statistic"], self._ratios))):
            columns = (np.ascontiguousarray(series[name]) for name in ("sum", "count", "least"))
            value[ratios] = settle_each(self._backlogs, ratios, *columns)
            due[ratios] = np.isfinite(value[ratios])
        index = np.flatnonzero(due).astype(np.int32)
        series["active"][due & (count > 0)] = self._end
        series["count"] = series["sum"] = 0
        self._values = [np.zeros(0, _VALUE)]
        return Batch(list(self._slots), index, np.full(len(index), self._end), value[index]).take(slice(None))

    def _zeros(self, start: int, stop: int) -> Batch:
        """The totals of windows that had no events at all."""
        totals = np.flatnonzero(self._series["kind"] == _KINDS["sum"]).astype(np.int32)
        span = min(self._idle, self._every * (_MOST_ZEROS // max(len(totals), 1)))
        ends = np.arange(start, min(stop, start + span), self._every)
        index, time = np.tile(totals, len(ends)), ends.repeat(len(totals))
        zeros = Batch(list(self._slots), index, time, np.zeros(len(time)))
        return zeros.take(time <= self._last_zeros()[index])

    def _last_zeros(self) -> NDArray[np.int64]:
        first = min(self._idle, _FIRST_ZEROS * self._every)
        return self._series["active"] + np.where(self._recurred, self._idle, first)

    def _sorted_values(self) -> NDArray:
        if self._loose:
            values = np.concatenate(self._values)
            crowded = self._series["count"][values["slot"]] > _EXACT_VALUES
            fraction, exponent = np.frexp(values["value"][crowded])
            values["value"][crowded] = np.ldexp(
                np.rint(np.ldexp(fraction, _KEPT_BITS)), exponent - _KEPT_BITS
            )
            values = values[np.lexsort((values["value"], values["slot"]))]
            slot, value = values["slot"], values["value"]
            starts = np.flatnonzero(np.append(True, (slot[1:] != slot[:-1]) | (value[1:] != value[:-1])))
            self._values = [_values(slot[starts], value[starts], np.add.reduceat(values["count"], starts))]
            self._loose = 0
        return self._values[0]

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        if not kept.all():
            values = _renumbered(self._sorted_values(), kept, 0)
            self._slots = {key: slot for slot, key in enumerate(compress(self._slots, kept.tolist()))}
            self._series, self._backlogs, self._values = self._series[kept], self._backlogs[kept], [values]
            self._recurred = self._recurred[kept]


class DropDetails(Stateless):
    """An event that is left was decoded under settings that have since changed, and goes too."""

    def process(self, batch: Batch) -> Batch:
        if batch.detail is None:
            return batch
        stale = np.array([type(detail) is Share for detail in batch.detail], np.bool_)
        batch = replace(batch, detail=None)
        return batch.take(~stale) if stale.any() else batch


def _renumbered(values: NDArray, kept: NDArray[np.bool_], first: int) -> NDArray:
    values = values[kept[values["slot"]]]
    values["slot"] = (first + np.cumsum(kept) - 1)[values["slot"]]
    return values


def _values(slot: NDArray, value: NDArray, count: NDArray) -> NDArray:
    values = np.empty(len(slot), _VALUE)
    values["slot"], values["value"], values["count"] = slot, value, count
    return values


def _quantiles(values: NDArray, counts: NDArray[np.float64], levels: NDArray[np.float64]) -> NDArray:
    """One for each series in the sorted values, between the two nearest ranks as numpy does."""
    before, rank = np.cumsum(counts) - counts, levels * (counts - 1)
    through = np.cumsum(values["count"])
    low, high = (
        values["value"][np.searchsorted(through, before + f(rank), "right")] for f in (np.floor, np.ceil)
    )
    return low + (high - low) * (rank % 1)
