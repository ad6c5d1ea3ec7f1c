"""The step that turns events into totals, means and quantiles, one of each for every window.

A window holds the times from its start until just before its end, and its points are dated at that end.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.formats import Statistic
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER
from monitor.core.details import Share
from monitor.shape.shares import BACKLOG, settle_each
from monitor.shape.step import LATEST, LONGEST_IDLE, NONE, Mine, Slots, Times, splice

_IDLE_WINDOWS = LONGEST_IDLE // MINUTE
_FIRST_ZEROS = 10
"""A series that has had events in only one window may be junk, and goes on for only so many."""
_MOST_ZEROS = 1 << 21
"""In one leap of the clock, such as a month that is missing from a file."""
_EXACT_VALUES = 10_000
"""A series with more values in one window has them rounded, so that they take bounded room."""
_KEPT_BITS = 10
_LOOSE_VALUES = 1 << 18
_KINDS = {"sum": 0, "mean": 1, "quantile": 2}

_SERIES = [
    ("statistic", "<u4"),
    ("kind", "u1"),
    ("quantile", "<f8"),
    ("least", "<f8"),
    ("active", "<i8"),  # the end of its first window, or of its last with enough events
    ("count", "<f8"),
    ("sum", "<f8"),
    ("backlog", BACKLOG),  # format 3 lacks these two
    ("once", "?"),  # whether it has had events in only one window
]
_VALUE = np.dtype([("slot", "<i4"), ("value", "<f8"), ("count", "<f8")])


class _Stored(msgspec.Struct):
    end: int
    keys: list[str]
    series: bytes
    values: bytes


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
        self._every, self._refused, self._begins = every, refused, begins
        self._statistics = {each.id: each for each in statistics if each.every == every}
        self._idle = max(min(LONGEST_IDLE, _IDLE_WINDOWS * every), every)
        self._end = NEVER
        self._slots = Slots(np.zeros((), _SERIES), room)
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
        made, starts = [], np.flatnonzero(np.diff(ends[rows], prepend=NEVER)).tolist()
        for start, stop in pairwise([*starts, len(rows)]):
            made += self._advance(int(ends[rows[start]]))
            self._gather(batch, rows[start:stop])
        made += self._advance(int(ends.max(initial=max(self._end, self._end_after(batch.clock)))))
        return splice(batch, ~ours, Batch.join(made), ends)

    def dump(self) -> bytes:
        series, values = self._slots.rows.tobytes(), self._sorted_values().tobytes()
        return msgspec.msgpack.encode(_Stored(self._end, self._slots.keys, series, values))

    def load(self, state: bytes, mine: Mine) -> None:
        """Series that are no longer configured must not go on as zeros."""
        stored = msgspec.msgpack.decode(state, type=_Stored)
        series = self._slots.parse(stored.keys, stored.series)
        wanted = np.isin(series["statistic"], list(self._statistics))
        series["least"][wanted] = [self._statistics[id].least for id in series["statistic"][wanted].tolist()]
        slots = self._slots.join(stored.keys, series, wanted & np.fromiter(map(mine, stored.keys), bool))
        values = np.frombuffer(stored.values, _VALUE).copy()
        values["slot"] = slots[values["slot"]]
        self._end = max(self._end, stored.end)
        self._values = [np.concatenate([self._sorted_values(), values[values["slot"] != NONE]])]

    def _end_after(self, time: Times) -> Times:
        return (time // self._every + 1) * self._every

    def _gather(self, batch: Batch, rows: NDArray[np.intp]) -> None:
        """Take in events of the open window."""

        def admit(key: str, slot: int, point: int) -> None:
            each = self._statistics[batch.details()[rows[point]].statistic]
            how = each.id, _KINDS[each.kind], each.quantile, each.least
            self._slots.rows[slot] = *how, self._end, 0, 0, 0, True

        slot, value = self._slots.find(batch.keys, batch.index[rows], admit), batch.value[rows]
        if (outside := slot == NONE).any():
            self._refused["shape_limit"] += int(outside.sum())
            slot, value = slot[~outside], value[~outside]
        series = self._slots.rows
        np.add.at(series["count"], slot, 1.0)
        np.add.at(series["sum"], slot, value)
        if (ranked := series["kind"][slot] == _KINDS["quantile"]).any():
            columns = [slot[ranked], value[ranked], np.ones(ranked.sum())]
            self._values.append(np.rec.fromarrays(columns, _VALUE))
            self._loose += len(self._values[-1])
            if self._loose > max(_LOOSE_VALUES, len(self._values[0])):
                self._sorted_values()

    def _advance(self, end: int) -> list[Batch]:
        """Close every window before the one that ends at `end`."""
        made: list[Batch] = []
        if end > self._end and self._slots.keys:
            made.append(self._close())
            if end > self._end + self._every:
                made.append(self._zeros(self._end + self._every, end))
            self._slots.keep(self._slots.rows["active"] + self._idle >= end)
        self._end = end
        return made

    def _close(self) -> Batch:
        series = self._slots.rows
        count, kind = series["count"], series["kind"]
        value = series["sum"] / np.where(kind == _KINDS["mean"], np.maximum(count, 1), 1)
        if len(values := self._sorted_values()):
            ranked = np.unique(values["slot"])
            value[ranked] = _quantiles(values, count[ranked], series["quantile"][ranked])
        series["once"] &= (count == 0) | (series["active"] >= self._end)
        due = (count >= series["least"]) & ((count > 0) | (self._end <= self._last_zeros()))
        if len(ratios := np.flatnonzero(np.isin(series["statistic"], self._ratios))):
            value[ratios] = settle_each(series, ratios)
            due[ratios] = np.isfinite(value[ratios])
        index = np.flatnonzero(due).astype(np.int32)
        series["active"][due & (count > 0)] = self._end
        series["count"] = series["sum"] = 0
        self._values = [np.zeros(0, _VALUE)]
        return Batch(self._slots.keys, index, np.full(len(index), self._end), value[index]).take(slice(None))

    def _zeros(self, start: int, stop: int) -> Batch:
        """The totals of windows that had no events at all."""
        totals = np.flatnonzero(self._slots.rows["kind"] == _KINDS["sum"]).astype(np.int32)
        span = min(self._idle, self._every * (_MOST_ZEROS // max(len(totals), 1)))
        ends = np.arange(start, min(stop, start + span), self._every)
        index, time = np.tile(totals, len(ends)), ends.repeat(len(totals))
        zeros = Batch(self._slots.keys, index, time, np.zeros(len(time)))
        return zeros.take(time <= self._last_zeros()[index])

    def _last_zeros(self) -> NDArray[np.int64]:
        first = min(self._idle, _FIRST_ZEROS * self._every)
        return self._slots.rows["active"] + np.where(self._slots.rows["once"], first, self._idle)

    def _sorted_values(self) -> NDArray:
        if self._loose:
            values = np.concatenate(self._values)
            crowded = self._slots.rows["count"][values["slot"]] > _EXACT_VALUES
            fraction, exponent = np.frexp(values["value"][crowded])
            values["value"][crowded] = np.ldexp(np.rint(fraction * 2**_KEPT_BITS), exponent - _KEPT_BITS)
            values = values[np.lexsort((values["value"], values["slot"]))]
            slot, value = values["slot"], values["value"]
            starts = np.flatnonzero(np.append(True, (slot[1:] != slot[:-1]) | (value[1:] != value[:-1])))
            self._values, self._loose = [values[starts]], 0
            self._values[0]["count"] = np.add.reduceat(values["count"], starts)
        return self._values[0]


def _quantiles(values: NDArray, counts: NDArray[np.float64], levels: NDArray[np.float64]) -> NDArray:
    """One for each series in the sorted values, between the two nearest ranks as numpy does."""
    before, rank = np.cumsum(counts) - counts, levels * (counts - 1)
    ranks = before + np.array([np.floor(rank), np.ceil(rank)])
    low, high = values["value"][np.searchsorted(np.cumsum(values["count"]), ranks, "right")]
    return low + (high - low) * (rank % 1)
