"""Turning a table into series: which column is the time, which are values, and which are labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.config.limits import Limits
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.core.series import series_key
from monitor.sequence.dates import now, plausible
from monitor.sources.layout import TIME_NAMES
from monitor.sources.recording import Recording, Timeline, usable_rows
from monitor.sources.table import Table, parse_table
from monitor.sources.times import TimeStyle, read_times

_NAME_COLUMNS = ("__name__", "name", "metric", "series")
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_TIME_WORD = re.compile(r"(?<![a-z])(time|date|timestamp|datetime)(?![a-z])", re.IGNORECASE)
_CLOCK_TIME = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?", re.IGNORECASE)
_PAIR = re.compile(r'\s*([^\s=,"]+)="((?:[^"\\]|\\.)*+)"\s*,?', re.DOTALL)
_SELECTOR = re.compile(r"([^{]*)\{((?:" + _PAIR.pattern + r")*)\}", re.DOTALL)
_INTERLEAVED = 0.25
"""A text column tells series apart if it changes at this share of the rows, in time order."""


@dataclass(frozen=True, slots=True)
class Reading:
    """The user's word on a table."""

    time: TimeStyle = field(default_factory=TimeStyle)
    labels: Collection[str] = ()
    """Columns that are labels, whatever they look like."""


def read_series(content: bytes, source: str, stem: str, reading: Reading, limits: Limits) -> Recording:
    table = parse_table(content, source, lambda names: _text_columns(names, reading))
    frame, notes = table.frame, table.notes
    names = list(frame.columns)
    try:
        time, spent = _time_of(table, reading.time)
    except ValueError as error:
        raise MonitorError(f"{source}: {error}") from None
    name_column = _name_column(names)
    truth = _find(names, ["label"])
    spent += [name_column, truth, *_row_numbers(table)]
    rest = [name for name in names if name not in spent]
    numeric = [name for name in rest if frame[name].dtype.kind in "iuf"]
    text = [name for name in rest if name not in numeric]
    declared = [name for name in text if name in reading.labels]
    if not numeric and not declared:
        raise MonitorError(f"{source} has no column of numbers; its columns are {_listed(names)}")

    values = frame[numeric].to_numpy(np.float64) if numeric else np.ones((len(frame), 1))
    present = ~np.isnan(values)
    refused: Counter[str] = Counter()
    rows = usable_rows(time, refused, np.maximum(present.sum(axis=1), 1))
    if blank := int((~present).sum() if len(numeric) == 1 else sum(table.unreadable[n] for n in numeric)):
        refused["not_a_number"] += blank

    candidates = [name for name in text if name in declared or name.lower() not in _REMARKS]
    labels = [
        name
        for name in candidates
        if name_column or name in declared or _tells_apart(frame[name].array.codes[rows], time[rows])
    ]
    if ignored := [name for name in text if name not in labels]:
        notes.append(f"text in {_listed(ignored)} was left out; --label-column makes a column a label")

    lone = len(numeric) < 2 and all(name.lower() == "value" or name in table.unnamed for name in numeric)
    group, members = _groups(frame, [name_column, *labels] if name_column else labels, rows)
    keys = [
        _key(member.pop(name_column, stem) if name_column else stem if lone else column, member, limits)
        for member in members
        for column in numeric or [stem]
    ]
    points = _points(keys, group, time[rows], values[rows], refused)
    recording = Recording(source, stem, points, refused, notes)
    if truth and (marks := _marks(frame[truth])) is not None:
        recording.timelines = _timelines(keys, values.shape[1], group, time[rows], marks[rows])
    return recording


def _find(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    lowered = {name.lower(): name for name in reversed(list(names))}
    return next((lowered[name] for name in wanted if name in lowered), None)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _name_column(names: list[str]) -> str | None:
    """The column that names each row's metric, if the table is long."""
    return _find(names, _NAME_COLUMNS) if _find(names, ["value"]) else None


def _text_columns(names: list[str], reading: Reading) -> list[str]:
    """In a long table, a label such as `code` or `shard` may look like a number."""
    if _name_column(names) is None:
        return list(reading.labels)
    numbers = {_find(names, wanted) for wanted in (["value"], ["label"], TIME_NAMES)}
    return [name for name in names if name not in numbers and not _TIME_WORD.search(name)]


def _row_numbers(table: Table) -> list[str]:
    """The index that pandas writes before the columns, and what it is called once read and written again."""
    names = list(table.frame.columns)
    leading = names[:1] if table.unnamed == names[:1] else []
    return leading + [name for name in names if re.fullmatch(r"Unnamed: \d+", name)]


def _time_of(table: Table, style: TimeStyle) -> tuple[NDArray[np.int64], list[str | None]]:
    """Each row's time, and the columns that gave it."""
    frame = table.frame
    names = list(frame.columns)
    named = _find(names, TIME_NAMES)
    date, clock = _find(names, ["date", "day"]), _find(names, ["time"])
    if date and clock and named == clock and _CLOCK_TIME.fullmatch(str(frame[clock].iloc[0])):
        joined = frame[date].astype("string") + " " + frame[clock].astype("string")
        return read_times(joined.astype("category"), style), [date, clock]

    worded = sorted(filter(_TIME_WORD.search, names), key=lambda name: frame[name].dtype.kind in "iuf")
    for name in [named] if named else dict.fromkeys([*names[:2], *worded]):
        time = read_times(frame[name], style)
        dated = time[time != NEVER]
        if 2 * len(dated) >= frame[name].count() > 0 and (named or _is_dated(frame[name], dated)):
            twins = [twin for twin in names if twin.lower() in TIME_NAMES and frame[twin].dtype == "category"]
            return time, [name, *twins]
        if named:
            cells = frame[name][time == NEVER].dropna()
            if cells.empty:
                raise ValueError(f"the column {name!r} is empty")
            raise ValueError(
                f"cannot read the time {str(cells.iloc[0])[:60]!r} in the column {name!r}; "
                "use RFC 3339 or epoch numbers, or give --time-format"
            )
    raise ValueError(f"no column of times among {_listed(names)}; call it `timestamp`")


def _is_dated(column: pd.Series, time: NDArray[np.int64]) -> bool:
    """Whether a column that is not called the time holds it: dates, or epoch numbers that run one way."""
    if column.dtype.kind not in "iuf":
        return True
    steps = np.sign(np.diff(time))
    return bool(plausible(time, now()).mean() > 0.5 and abs(steps.sum()) >= 0.9 * np.abs(steps).sum())


def _tells_apart(codes: NDArray, time: NDArray[np.int64]) -> bool:
    """Whether a text column names series that run side by side, and is no remark on one series."""
    changes = np.diff(codes) != 0
    if (changes & (np.diff(time) == 0)).sum() > max(1, len(codes) // 1000):
        return True
    recurs = 2 * len(np.unique(codes)) <= len(codes)
    return recurs and bool(changes.mean() >= _INTERLEAVED)


def _groups(frame: pd.DataFrame, columns: list[str], rows: NDArray) -> tuple[NDArray, list[dict[str, str]]]:
    """Number the rows by their text in `columns`, as it first appears, and give each number's text."""
    group = np.zeros(len(rows), np.int64)
    for name in columns:
        cells = frame[name].array
        group = pd.factorize(group * (len(cells.categories) + 1) + cells.codes[rows] + 1)[0]
    first = rows[np.diff(np.maximum.accumulate(group), prepend=-1) > 0]
    texts = {name: frame[name].iloc[first].astype(object).fillna("").tolist() for name in columns}
    return group, [{name: texts[name][i] for name in columns if texts[name][i]} for i in range(len(first))]


def _key(name: str, labels: dict[str, str], limits: Limits) -> str | None:
    """The key of a series whose name may carry labels, as Grafana's legends do. None if past a limit."""
    if selector := _SELECTOR.fullmatch(name):
        own = {label: re.sub(r"\\(.)", r"\1", value) for label, value in _PAIR.findall(selector[2])}
        name, labels = own.pop("__name__", selector[1].strip() or "value"), own | labels
    longest = max(map(len, (name, *labels, *labels.values())))
    return (
        series_key(name, labels) if len(labels) <= limits.labels and longest <= limits.label_length else None
    )


def _points(
    keys: list[str | None], group: NDArray, time: NDArray[np.int64], values: NDArray, refused: Counter[str]
) -> Batch:
    """One point for each cell that holds a number, row by row."""
    width = values.shape[1]
    numbers, distinct = pd.factorize(np.array(keys, object))
    index = numbers.astype(np.int32).reshape(-1, width)[group].ravel()
    time, value = np.repeat(time, width), values.ravel()
    keep = ~np.isnan(value)
    if too_long := int((keep & (index < 0)).sum()):
        refused["label_too_long"] += too_long
        keep &= index >= 0
    if not keep.all():
        index, time, value = index[keep], time[keep], value[keep]
    return Batch(distinct.tolist(), index, time, value)


def _marks(column: pd.Series) -> NDArray[np.int8] | None:
    """The `label` column as 1, 0 and -1. An empty cell is no incident: people mark only those."""
    if column.dtype.kind not in "iuf":
        return None
    return np.sign(column.fillna(0).to_numpy(np.float64)).astype(np.int8)


def _timelines(
    keys: list[str | None], width: int, group: NDArray, time: NDArray[np.int64], marks: NDArray[np.int8]
) -> list[Timeline]:
    order = np.argsort(group, kind="stable")
    return [
        Timeline([key for key in keys[i * width : (i + 1) * width] if key], time[rows], marks[rows])
        for i, rows in enumerate(np.split(order, np.flatnonzero(np.diff(group[order])) + 1))
    ]
