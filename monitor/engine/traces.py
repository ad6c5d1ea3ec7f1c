"""What problems need to know of a series' past, kept in its record whatever the detector.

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
from monitor.core.records import Byte, Bytes, Record, Single, dtype_of
from monitor.core.scores import Row, State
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


class Pulse(Record):
    time: int
    level: float


class Trace(Record):
    pulse: Pulse
    sum: Single  # of this hour's points
    points: Annotated[int, np.uint16]
    scale: Single  # its first mean above 0
    bias: Single
    cells: Annotated[NDArray[np.int16], CELLS]
    week: Annotated[Bytes, _HOURS]  # 0 for an hour without points


class Traced(Record):
    """The part of a reading that its row lacks."""

    gap: int
    level: float
    days: Byte


TRACED = dtype_of(Traced)


@kernel
def follow_pulse(pulse: Pulse, row: Row, traced: Traced) -> None:
    if not pulse.time:
        pulse.time, pulse.level = row.time, row.value
    traced.gap, traced.level = row.time - pulse.time, pulse.level
    pulse.time, pulse.level = row.time, pulse.level + (row.value - pulse.level) / _LEVEL_POINTS


@kernel
def follow_trace(trace: Trace, row: Row, traced: Traced) -> None:
    """Take in a row that has been scored."""
    if trace.pulse.time and row.time // HOUR > trace.pulse.time // HOUR:
        _close_hours(trace, row.time // HOUR)
    follow_pulse(trace.pulse, row, traced)
    if trace.points < _MOST_POINTS:
        trace.sum, trace.points = trace.sum + row.value, trace.points + 1
    room = row.upper - row.lower
    if row.state == State.ANOMALOUS or row.state == State.PENDING:
        traced.days = _days_alike(trace, row.time, row.value, row.expected)
    elif row.state == State.NORMAL and 0 < room < np.inf:
        residual = min(max(2 * (row.value - row.expected) / room, -1.0), 1.0) - trace.bias
        trace.bias += residual / _BIAS_POINTS
        mixed = _mixed(row.time // MINUTE)
        cell, sign, share = mixed % CELLS, 1 - 2 * (mixed // CELLS % 2), min(traced.gap / MINUTE, 1.0)
        change = share * (sign * _UNIT * residual - _FADING * trace.cells[cell])
        trace.cells[cell] += np.int16(np.rint(change))


@kernel
def _close_hours(trace: Trace, hour: int) -> None:
    last = trace.pulse.time // HOUR
    mean = trace.sum / max(trace.points, 1)
    if not trace.scale > 0:
        trace.scale = mean
    trace.week[last % _HOURS] = _height(mean, trace.scale)
    for skipped in range(last + 1, min(hour, last + 1 + _HOURS)):
        trace.week[skipped % _HOURS] = 0
    trace.sum, trace.points = 0.0, 0


@kernel
def _days_alike(trace: Trace, time: int, value: float, expected: float) -> int:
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


def sketch_of(key: str, trace: np.void) -> Sighting:
    """For a series that has just fired. It has two bytes a cell until it has been `condensed`."""
    return int(trace["pulse"]["time"]), seen.SKETCH, key, trace["cells"].tobytes()


def condensed(sightings: list[Sighting]) -> list[Sighting]:
    """Sketches get a byte a cell, and blank ones go. All at once, since a storm has thousands."""
    if not (sketches := [each for each in sightings if each[1] == seen.SKETCH]):
        return sightings
    cells = np.frombuffer(b"".join(each[3] for each in sketches), np.int16).reshape(-1, CELLS)
    scaled = np.rint(127.0 * cells / np.abs(cells).max(1, initial=1, keepdims=True)).astype(np.int8)
    small = [(*sketches[at][:3], scaled[at].tobytes()) for at in np.flatnonzero(scaled.any(1)).tolist()]
    return [each for each in sightings if each[1] != seen.SKETCH] + small


def sightings_in(keys: list[str], rows: NDArray[np.void], traced: NDArray | None) -> list[Sighting]:
    """Those that `SCORE` rows show. Only single series are `traced`."""
    if not len(rows):
        return []
    at = np.flatnonzero((rows["score"] > seen.NOTABLE) | rows["firing"])
    moved = rows[at]
    outside = (moved["value"] < moved["lower"]) | (moved["value"] > moved["upper"])
    counts = (moved["state"] == State.ANOMALOUS) | (moved["state"] == State.PENDING)
    kinds = np.where(counts & (outside | (moved["score"] > 1)), seen.ABNORMAL, seen.MOVED)
    kinds[moved["state"] == State.FEEDBACK] = seen.HELD
    rest = np.full(len(at), np.array(seen.UNTRACED, TRACED)) if traced is None else traced[at]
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
