"""Which of a table's columns holds the time."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.core.clock import NEVER, wall_clock
from monitor.core.text import listed
from monitor.files.layout import TIME_NAMES, find
from monitor.files.table import Table
from monitor.files.times import TimeStyle, read_times
from monitor.sequence.dates import plausible

TIME_WORD = re.compile(r"(?<![a-z])(time|date|timestamp|datetime)(?![a-z])", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?", re.IGNORECASE)
_ONE_WAY = 0.9


def time_of(table: Table, style: TimeStyle) -> tuple[NDArray[np.int64], list[str]]:
    """Each row's time, and the columns that it accounts for. Raises ValueError if there is none."""
    frame = table.frame
    names = list(frame.columns)
    named = find(names, TIME_NAMES)
    date, clock = find(names, ["date", "day"]), find(names, ["time"])
    if date and clock and named == clock and _TIME_OF_DAY.fullmatch(_first(frame[clock])):
        joined = (frame[date].astype("string") + " " + frame[clock].astype("string")).astype("category")
        return _insist(joined.rename(f"{date} {clock}"), style), [date, clock]
    twins = [name for name in names if name.lower() in TIME_NAMES and frame[name].dtype.kind == "O"]
    if named and (not _is_numeric(frame[named]) or named.lower() == "timestamp"):
        return _insist(frame[named], style), [named, *twins]

    # Numbers called `time` may be a measurement, so they count only if no column is plainly of dates.
    dates = [name for name, kind in frame.dtypes.items() if kind.kind == "M"]
    for name in dict.fromkeys([*filter(None, [named]), *dates, *filter(TIME_WORD.search, names), *names[:2]]):
        time = read_times(frame[name], style)
        if _mostly_read(frame[name], time) and (not _is_numeric(frame[name]) or _are_epochs(time)):
            return time, [name, *twins]
    if named:
        return _insist(frame[named], style), [named, *twins]
    raise ValueError(f"no column of times among {listed(names)}; call it `timestamp`")


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _insist(column: pd.Series, style: TimeStyle) -> NDArray[np.int64]:
    time = read_times(column, style)
    if _mostly_read(column, time):
        return time
    if not column.count():
        raise ValueError(f"the column {column.name!r} is empty")
    raise ValueError(
        f"cannot read the time {_first(column[time == NEVER])[:60]!r} in the column {column.name!r}; "
        "use RFC 3339 or epoch numbers, or give its --time-format"
    )


def _first(column: pd.Series) -> str:
    return str(column.loc[column.first_valid_index()]) if column.count() else ""


def _mostly_read(column: pd.Series, time: NDArray[np.int64]) -> bool:
    return 2 * np.count_nonzero(time != NEVER) >= column.count() > 0


def _are_epochs(time: NDArray[np.int64]) -> bool:
    """Whether numbers that are not called the time are it: recent dates, nearly all in one order."""
    steps = np.sign(np.diff(time[time != NEVER]))
    return bool(
        plausible(time, wall_clock()).mean() > 0.5 and abs(steps.sum()) >= _ONE_WAY * np.abs(steps).sum()
    )
