"""What problems need to know of a series' past, kept from its scored rows whatever the detector.

The sketch is a count sketch (Charikar, Chen and Farach-Colton, 2002) of the residuals. Each minute has a
cell and a sign that are the same for every series, so the cosine of two sketches estimates how their
residuals correlate, to about 0.06, with no state shared between them.

The week holds the mean of each hour of the last days. It shows when a series follows another day's course.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core import sightings as seen
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.core.records import Bytes, Record, Single, dtype_of
from monitor.core.scores import Result, State
from monitor.core.sightings import DAYS_BACK, Sighting

CELLS = 256
_FADING = 1 / 8
"""At each visit to a cell, so a sketch remembers about 2,000 points."""
_UNIT = 1024.0
"""What a residual at the edge of the band adds to a cell."""
_BIAS_POINTS = 64
"""A forecast that is off for longer than this says nothing of what the series has in common with others."""
_LEVEL_POINTS = 3
_HOURS, _MOST_POINTS = 24 * DAYS_BACK + 3, 0xFFFF
_ALIKE = 0.4
"""A series is like another day if it is nearer to it than this share of its distance from the forecast."""
_MARK = b"trace 2"


class _Trace(Record):
    time: int
    level: float
    sum: Single  # of this hour's points
    points: Annotated[int, np.uint16]
    firing: Annotated[int, np.uint16]
    scale: Single  # its first mean above 0
    bias: Single
    cells: Annotated[NDArray[np.int16], CELLS]
    week: Annotated[Bytes, _HOURS]  # 0 for an hour without points


_TRACE = dtype_of(_Trace)
_TRACED = np.dtype([("gap", np.int64), ("level", np.float64), ("days", np.uint8)], align=True)
"""The part of a reading that its row lacks."""


@kernel
def _follow(
    traces: NDArray, slots: NDArray, rows: NDArray, traced: NDArray, fired: NDArray, cells: NDArray
) -> int:
    """Fills in the rest of each reading, and the rows that fired with their sketches. Gives how many."""
    count = 0
    for at in range(len(rows)):
        row, reading = rows[at], traced[at]
        trace = traces[slots[row.series]]
        if not trace.time:
            trace.time, trace.level = row.time, row.value
        reading.gap, reading.level = row.time - trace.time, trace.level
        trace.level += (row.value - trace.level) / _LEVEL_POINTS
        if row.time // HOUR > trace.time // HOUR:
            _close_hours(trace, row.time // HOUR)
        if trace.points < _MOST_POINTS:
            trace.sum, trace.points = trace.sum + row.value, trace.points + 1
        if row.state == State.ANOMALOUS or row.state == State.PENDING:
            reading.days = _days_alike(trace, row.time, row.value, row.expected)
        if row.firing and not trace.firing and count < len(fired):
            fired[count] = at
            for cell in range(CELLS):
                cells[count, cell] = trace.cells[cell]
            count += 1
        trace.time, trace.firing = row.time, row.firing
        room = row.upper - row.lower
        if row.state == State.LEARNING and trace.bias:
            trace.bias = 0
            for cell in range(CELLS):
                trace.cells[cell] = 0
        elif row.state == State.NORMAL and 0 < room < np.inf:
            residual = min(max(2 * (row.value - row.expected) / room, -1.0), 1.0) - trace.bias
            trace.bias += residual / _BIAS_POINTS
            mixed = _mixed(row.time // MINUTE)
            cell, sign, share = mixed % CELLS, 1 - 2 * (mixed // CELLS % 2), min(reading.gap / MINUTE, 1.0)
            change = share * (sign * _UNIT * residual - _FADING * trace.cells[cell])
            trace.cells[cell] += np.int16(np.rint(change))
    return count


@kernel
def _close_hours(trace: _Trace, hour: int) -> None:
    last = trace.time // HOUR
    mean = trace.sum / max(trace.points, 1)
    if not trace.scale > 0:
        trace.scale = mean
    trace.week[last % _HOURS] = _height(mean, trace.scale)
    for skipped in range(last + 1, min(hour, last + 1 + _HOURS)):
        trace.week[skipped % _HOURS] = 0
    trace.sum, trace.points = 0.0, 0


@kernel
def _days_alike(trace: _Trace, time: int, value: float, expected: float) -> int:
    """A bit for each number of days ago whose course this point, and the two hours before it, follow."""
    week, height, hour, days = trace.week, _height(value, trace.scale), time // HOUR, 0
    near = _ALIKE * abs(height - _height(expected, trace.scale))
    for ago in range(1, DAYS_BACK + 1):
        then, part = divmod(time - ago * DAY - HOUR // 2, HOUR)
        before, after = np.int64(week[then % _HOURS]), np.int64(week[(then + 1) % _HOURS])
        is_alike = min(before, after) > 0 and abs(before + (after - before) * part / HOUR - height) < near
        for past in (hour - 1, hour - 2):
            is_alike &= abs(np.int64(week[past % _HOURS]) - np.int64(week[(past - 24 * ago) % _HOURS])) < near
        days += 1 << ago if is_alike else 0
    return days


@kernel
def _height(value: float, scale: float) -> int:
    """A logarithm in a byte, in steps of 6%, and never 0."""
    return int(min(max(12 * np.log2(value / scale) + 128, 1.0), 255.0)) if value > 0 and scale > 0 else 1


@kernel
def _mixed(number: int) -> int:
    """31 bits that look random."""
    for _ in range(3):
        number = ((number ^ (number >> 15)) & 0x7FFFFFFF) * 0x2C1B3C6D & 0x7FFFFFFF
    return number ^ (number >> 15)


class Traces:
    """One for each single series. It is saved at the end of the series' own state."""

    def __init__(self) -> None:
        self._traces = np.zeros(0, _TRACE)
        self._slot_of: dict[str, int] = {}
        self._free: list[int] = []

    def follow(self, result: Result) -> list[Sighting]:
        """Take in a result of the single series, and give the sightings of its rows."""
        rows, keys, known = result.rows, result.keys, self._slot_of.get
        if not len(rows):
            return []
        slots = np.array([known(key, -1) for key in keys], np.int64)
        if slots.min() < 0:
            for series in np.unique(rows["series"][slots[rows["series"]] < 0]).tolist():
                slots[series] = self._slot(keys[series])
        traced = np.zeros(len(rows), _TRACED)
        fired, cells = np.empty(len(result.events), np.int64), np.empty((len(result.events), CELLS))
        count = _follow(self._traces, slots, rows, traced, fired, cells)
        scaled = np.rint(127 * cells[:count] / np.abs(cells[:count]).max(1, initial=1, keepdims=True))
        firsts = zip(rows[["time", "series"]][fired[:count]].tolist(), scaled.astype(np.int8), strict=True)
        found = [
            (time, seen.SKETCH, keys[series], each.tobytes()) for (time, series), each in firsts if each.any()
        ]
        return found + sightings_in(keys, rows, traced)

    def forget(self, units: list[str]) -> None:
        for kind, _, key in (unit.partition(":") for unit in units):
            if kind == "series" and (slot := self._slot_of.pop(key, None)) is not None:
                self._traces[slot] = 0
                self._free.append(slot)

    def dump(self, unit: str) -> bytes:
        kind, _, key = unit.partition(":")
        slot = self._slot_of.get(key) if kind == "series" else None
        return b"" if slot is None else self._traces[slot].tobytes() + _MARK

    def load(self, unit: str, state: bytes) -> bytes:
        """Gives the rest of the state."""
        self.forget([unit])
        end = len(state) - _TRACE.itemsize - len(_MARK)
        if end < 0 or not state.endswith(_MARK):
            return state
        slot = self._slot(unit.partition(":")[2])
        self._traces[slot] = np.frombuffer(state, _TRACE, 1, end)[0]
        return state[:end]

    def _slot(self, key: str) -> int:
        if not self._free:
            size = len(self._traces)
            self._traces.resize(size + 16 + size // 16, refcheck=False)
            self._free += range(len(self._traces) - 1, size - 1, -1)
        return self._slot_of.setdefault(key, self._free.pop())


def sightings_in(keys: list[str], rows: NDArray[np.void], traced: NDArray | None = None) -> list[Sighting]:
    """Those that `SCORE` rows show. Only single series are `traced`."""
    if not len(rows):
        return []
    at = np.flatnonzero((rows["score"] > seen.NOTABLE) | rows["firing"])
    moved = rows[at]
    outside = (moved["value"] < moved["lower"]) | (moved["value"] > moved["upper"])
    counts = (moved["state"] == State.ANOMALOUS) | (moved["state"] == State.PENDING)
    kinds = np.where(counts & (outside | (moved["score"] > 1)), seen.ABNORMAL, seen.MOVED)
    kinds[moved["state"] == State.FEEDBACK] = seen.HELD
    rest = np.full(len(at), np.array(seen.UNTRACED, _TRACED)) if traced is None else traced[at]
    columns = moved["score"], moved["value"], moved["expected"], rest["gap"], rest["level"], rest["days"]
    readings = zip(*(column.tolist() for column in columns), strict=True)
    names = [keys[series] for series in moved["series"].tolist()]
    return _flows(rows) + list(zip(moved["time"].tolist(), kinds.tolist(), names, readings, strict=True))


def _flows(rows: NDArray[np.void]) -> list[Sighting]:
    """When `SCORE` rows came."""
    times = np.sort(rows["time"], kind="stable")
    pauses = np.flatnonzero(np.diff(times) > seen.PAUSE)
    spans = zip(times[np.append(0, pauses + 1)].tolist(), times[np.append(pauses, -1)].tolist(), strict=True)
    return [(first, seen.FLOWING, "", last) for first, last in spans]
