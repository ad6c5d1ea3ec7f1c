"""A table's times: which column holds them, and what they are, however they are spelled."""

import re
import warnings
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from monitor.core.clock import DAY, MOST_SECONDS, NEVER, PER_SECOND, SECOND, from_rfc3339, wall_clock
from monitor.core.text import listed
from monitor.files.layout import TIME_NAMES, find
from monitor.files.table import Column, Text, filled, texts
from monitor.sequence.dates import plausible

TIME_WORD = re.compile(r"(?<![a-z])(time|date|timestamp|datetime)(?![a-z])", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?", re.IGNORECASE)
_ONE_WAY = 0.9
_SERIAL_DAYS = (30_000, 60_000)
"""The years 1982 to 2064, as spreadsheets count days."""
_SERIAL_EPOCH = 25_569
_PACKED = {"%Y%m%d": 1, "%Y%m%d%H%M": 10**4, "%Y%m%d%H%M%S": 10**6}
_LATEST = 253_402_300_799_000
_YEAR_LAST = re.compile(r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d{2})\b")
_ZONED = re.compile(r":\d\d(?:[.,]\d+)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$", re.IGNORECASE)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%z")
_GUESSES = 5


@dataclass(frozen=True, slots=True)
class TimeStyle:
    """What a file's dates leave unsaid."""

    zone: ZoneInfo | None = None
    """The zone of times that name none; UTC by default."""
    pattern: str | None = None
    """A `strptime` pattern."""


def time_of(columns: dict[str, Column], style: TimeStyle) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's time, and the columns that it accounts for. Raises ValueError if there is none."""
    names = list(columns)
    named, date, clock = (find(names, wanted) for wanted in (TIME_NAMES, ["date", "day"], ["time"]))
    if date and clock and named == clock and _TIME_OF_DAY.fullmatch(_first(columns[clock])):
        pairs = zip(texts(columns[date]), texts(columns[clock]), strict=True)
        joined = _as_text([day and hour and f"{day} {hour}" for day, hour in pairs])
        return _insist(joined, f"{date} {clock}", style), [date, clock]
    twins = [name for name in names if name.lower() in TIME_NAMES and isinstance(columns[name], Text)]

    # Numbers called `time` may be a measurement, so they count only if no column is plainly of dates.
    if not named or (_holds(columns[named], "f") and named.lower() != "timestamp"):
        dates = [name for name in names if _holds(columns[name], "M")]
        likely = [named, *dates, *filter(TIME_WORD.search, names), *names[:2]]
        for name in dict.fromkeys(filter(None, likely)):
            time = _read(column := columns[name], name, style)
            if _mostly_read(column, time) and (not _holds(column, "f") or _are_epochs(time)):
                return time, [name, *twins]
    if not named:
        raise ValueError(f"no column of times among {listed(names)}; call it `timestamp`")
    return _insist(columns[named], named, style), [named, *twins]


def _holds(column: Column, kind: str) -> bool:
    return not isinstance(column, Text) and column.dtype.kind == kind


def _as_text(cells: list[str]) -> Text:
    return Text.of(pd.Series(cells, dtype=object))


def _first(column: Column) -> str:
    return "".join(texts(column[np.flatnonzero(filled(column))[:1]]))


def _insist(column: Column, name: str, style: TimeStyle) -> NDArray[np.int64]:
    if _mostly_read(column, time := _read(column, name, style)):
        return time
    if not filled(column).any():
        raise ValueError(f"the column {name!r} is empty")
    raise ValueError(
        f"cannot read the time {_first(column[time == NEVER])[:60]!r} in the column {name!r}; "
        "use RFC 3339 or epoch numbers, or give its --time-format"
    )


def _mostly_read(column: Column, time: NDArray[np.int64]) -> bool:
    return bool(2 * np.count_nonzero(time != NEVER) >= np.count_nonzero(filled(column)) > 0)


def _are_epochs(time: NDArray[np.int64]) -> bool:
    """Whether numbers that are not called the time are it: recent dates, nearly all in one order."""
    steps = np.sign(np.diff(time[time != NEVER]))
    one_way = abs(steps.sum()) >= _ONE_WAY * np.abs(steps).sum()
    return bool(one_way and plausible(time, wall_clock()).mean() > 0.5)


def _read(column: Column, name: str, style: TimeStyle) -> NDArray[np.int64]:
    """Each cell's time, or NEVER where it has none. Raises ValueError for dates that are ambiguous."""
    if not filled(column).any():
        return np.full(len(column), NEVER)
    if not isinstance(column, Text):
        if column.dtype.kind == "M":
            return _milliseconds(pd.DatetimeIndex(column))
        if style.pattern is None:
            return _from_numbers(column, name, style.zone)
        column = _as_text(texts(column))
    written = pd.Index(column.words, dtype=object)
    moments = _parse(written, style.pattern) if style.pattern else _from_text(written)
    time = np.append(moments, NEVER)[column.codes]
    if style.zone is not None:
        local = np.array([_ZONED.search(cell) is None for cell in column.words] + [False])[column.codes]
        time[local] = _from_local(time[local], style.zone)
    return time


def _from_numbers(column: NDArray[np.float64], name: str, zone: ZoneInfo | None) -> NDArray[np.int64]:
    starts = np.flatnonzero(np.append(True, column[1:] != column[:-1]))  # a long table repeats each time
    number, rows = column[starts], np.diff(starts, append=len(column))
    known = np.isfinite(number)
    low, high = number.min(where=known, initial=np.inf), number.max(where=known, initial=-np.inf)
    counts_days = _SERIAL_DAYS[0] <= low and high <= _SERIAL_DAYS[1]
    if counts_days and ((number[known] % 1).any() or name.lower() in ("date", "day")):  # no synthetic clock
        seconds = np.rint((column - _SERIAL_EPOCH) * (DAY / SECOND))
        return _from_local(_whole(seconds * SECOND), zone)
    for pattern, scale in _PACKED.items():
        if 1970_01_01 * scale <= low and high <= 2100_01_01 * scale:
            time = _parse(pd.Index([f"{n:.0f}" for n in number]), pattern)
            if (time[known] != NEVER).all():
                return _from_local(time.repeat(rows), zone)
    scales = PER_SECOND.values()  # as `from_epoch` does, for a whole column
    fits = [np.abs(number) < float(MOST_SECONDS * scale) for scale in scales]
    milliseconds = np.select(fits, [SECOND / scale for scale in scales], np.nan)
    return _whole(np.floor(number * milliseconds + 1e-3)).repeat(rows)  # the slack absorbs rounding


def _whole(time: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.where(np.abs(time) <= _LATEST, time, NEVER).astype(np.int64)


def _from_text(written: pd.Index) -> NDArray[np.int64]:
    probes = written[np.linspace(0, len(written) - 1, _GUESSES).astype(int)]
    if start := next(filter(None, map(_YEAR_LAST.match, probes)), None):
        return _from_day_and_month(written, start[1], "%Y" if len(start[2]) == 4 else "%y")
    standard = NEVER not in map(_standard, probes)  # pandas is faster, but takes `2024` for a date too
    time = _parse(written, "ISO8601") if standard else np.full(len(written), NEVER)
    time[time == NEVER] = np.fromiter(map(_standard, written[time == NEVER]), np.int64)
    for _ in range(_GUESSES):
        left = np.flatnonzero(time == NEVER)
        if not len(left):
            break
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pattern = guess_datetime_format(written[left[len(left) // 2]])
        if pattern is None:
            break
        time[left] = _parse(written[left], pattern)
    return time


def _standard(cell: str) -> int:
    try:
        return from_rfc3339(cell)
    except ValueError:
        return NEVER


def _from_day_and_month(written: pd.Index, mark: str, year: str) -> NDArray[np.int64]:
    """Dates like 31/01/2024 or 1/31/2024: whichever order makes sense of more of them."""
    plain = pd.Index([" ".join(cell.replace(",", " ").split()) for cell in written], dtype=object)
    readings = []
    for date in (f"%d{mark}%m{mark}{year}", f"%m{mark}%d{mark}{year}"):
        time = np.full(len(plain), NEVER)
        for clock in _CLOCKS:
            left = time == NEVER
            time[left] = _parse(plain[left], date + clock)
        readings.append(time)
    day_first, month_first = readings
    lead = np.count_nonzero(day_first != NEVER) - np.count_nonzero(month_first != NEVER)
    if lead == 0 and mark != "." and (day_first != month_first).any():
        example = plain[int((day_first != month_first).argmax())]
        clock = next((c for c in _CLOCKS if _parse(pd.Index([example]), date + c)[0] != NEVER), "")
        raise ValueError(
            f"{example!r} may have the day or the month first; say which, "
            f"like --time-format '%d{mark}%m{mark}{year}{clock}'"
        )
    return day_first if lead >= 0 else month_first


def _parse(written: pd.Index, pattern: str) -> NDArray[np.int64]:
    return _milliseconds(pd.to_datetime(written, format=pattern, utc=True, errors="coerce", cache=False))


def _milliseconds(moments: pd.DatetimeIndex) -> NDArray[np.int64]:
    return np.where(moments.isna(), NEVER, moments.as_unit("ms").asi8)


def _from_local(time: NDArray[np.int64], zone: ZoneInfo | None) -> NDArray[np.int64]:
    """Move wall-clock readings to UTC. The rows' order resolves the hour that autumn repeats."""
    known = time != NEVER
    if zone is None or not known.any():
        return time
    wall = pd.DatetimeIndex(time[known].astype("datetime64[ms]"))
    first, second = (
        _milliseconds(wall.tz_localize(zone, np.full(len(wall), summer), nonexistent="NaT"))
        for summer in (True, False)
    )
    order = np.arange(len(wall))[:: 1 if np.sign(np.diff(wall.asi8)).sum() >= 0 else -1]
    repeated = np.flatnonzero((first != second)[order])
    for run in np.split(repeated, np.flatnonzero(np.diff(repeated) > 1) + 1) if len(repeated) else ():
        before = first[order[max(0, run[0] - len(run)) : run[0]]]
        later = order[run[_second_pass(first[order[run]], before) :]]
        first[later] = second[later]
    time = time.copy()
    time[known] = first
    return time


def _second_pass(hour: NDArray[np.int64], before: NDArray[np.int64]) -> int:
    """Where, in the rows of a repeated hour, the clock has been put back."""
    if (back := np.diff(hour) < 0).any():
        return int(back.argmax()) + 1
    an_instant = np.count_nonzero(before == before[-1]) if len(before) else 0
    return int(an_instant) if hour[0] == hour[-1] and len(hour) == 2 * an_instant else len(hour)
