"""Turning a table into series: which column is the time, which are values, and which are labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from typing import BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.config.limits import Limits
from monitor.core.batch import Batch
from monitor.core.errors import MonitorError
from monitor.core.series import series_key
from monitor.core.text import listed
from monitor.files.layout import TIME_NAMES, find
from monitor.files.opening import BLOCK, line_blocks
from monitor.files.recording import Recording, Timeline, dated_rows
from monitor.files.table import Table, Text, parse_tables, table_of, texts
from monitor.files.times import TIME_WORD, TimeStyle, time_of

_NAME_COLUMNS = ("__name__", "name", "metric", "series")
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_ROW_NAMES = ("id", "index", "row", "offset")
_LEAST_ROWS = 2000
_BYTES_A_SERIES = 500
"""In a block, since each column and each series in it has a cost of its own."""
_FEW_FIGURES = 64
"""Labels such as `le` and `quantile` are fractions too, but take no more values than this."""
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
    categories: Collection[str] = ()
    """The same, but a table need not have them, and needs no number beside them."""
    truth: bool = True
    """Whether to keep the `label` column, which takes memory for every row."""

    def text_columns(self, names: list[str]) -> list[str]:
        """In a long table, a label such as `code` or `shard` may look like a number."""
        if _name_column(names) is None:
            return [*self.labels, *self.categories]
        numbers = {find(names, wanted) for wanted in (["value"], ["label"], TIME_NAMES)}
        return [name for name in names if name not in numbers and not TIME_WORD.search(name)]


@dataclass(frozen=True, slots=True)
class _Roles:
    time: list[str]
    name: str | None
    numbers: list[str]
    text: list[str]
    truth: str | None


def read_series(file: BinaryIO, source: str, stem: str, reading: Reading, limits: Limits) -> Recording:
    """A block of rows at a time, unless the blocks would not be read as the whole file is."""
    series, whole = (_Series(source, stem, reading, limits) for _ in range(2))
    least = max(BLOCK, _LEAST_ROWS * len(file.readline(BLOCK)))
    file.seek(0)
    blocks = line_blocks(file, lambda: max(least, _BYTES_A_SERIES * len(series.keys)), quoted=True)
    with suppress(MonitorError):
        return series.read(parse_tables(blocks, source, reading.text_columns))
    file.seek(0)
    return whole.read(parse_tables([file.read()], source, reading.text_columns))


def frame_series(frame: pd.DataFrame, stem: str, reading: Reading, limits: Limits) -> Recording:
    """The series in a data frame whose time is one of its columns."""
    return _Series("the data", stem, reading, limits).read([table_of(frame, reading.text_columns)])


class _Series:
    def __init__(self, source: str, stem: str, reading: Reading, limits: Limits) -> None:
        self._recording = Recording(source, stem)
        self._reading, self._limits = reading, limits
        self._plan: tuple[_Roles, list[str]] | None = None
        self.keys: dict[tuple[str, ...], list[str | None]] = {}
        """For the text of each row's name and labels, the key of each of its numbers."""
        self._filled: set[str] = set()
        self._marks: dict[tuple[str, ...], list[tuple[NDArray[np.int64], NDArray[np.int8]]]] = {}

    def read(self, tables: Iterable[Table]) -> Recording:
        recording, earlier = self._recording, Table()
        for table in tables:
            self._add(table)
            table.follow(earlier)
            earlier = table
        empty = [name for name in self._plan[0].numbers if name not in self._filled] if self._plan else []
        recording.notes = table.notes + [f"{listed(empty)} holds no number at all"] * bool(empty)
        for member, parts in self._marks.items():
            time, marks = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(time, kind="stable")
            keys = [*filter(None, self.keys[member])]
            recording.timelines.append(Timeline(keys, time[order], marks[order]))
        return recording.finish()

    def _add(self, table: Table) -> None:
        recording, reading, columns = self._recording, self._reading, table.columns
        try:
            time, time_columns = time_of(columns, reading.time)
            roles = _roles(table, time_columns, reading)
        except ValueError as error:
            raise MonitorError(f"{recording.source}: {error}") from None

        values = np.array([columns[name] for name in roles.numbers] or [np.ones(len(time))])
        present = ~np.isnan(values)
        self._filled.update(compress(roles.numbers, present.any(axis=1)))
        rows = dated_rows(time, recording.refused, present)
        # In a wide table an empty cell is no point at all, since the columns need not share their times.
        unreadable = sum(table.unreadable[name] for name in roles.numbers)
        if lost := int(np.count_nonzero(~present)) if len(roles.numbers) == 1 else unreadable:
            recording.refused["not_a_number"] += lost
        time, values = time[rows], values.T[rows]
        text = {name: column[rows] for name, column in columns.items() if isinstance(column, Text)}

        labels = _labels(text, time, roles, reading)
        if ignored := [name for name in roles.text if name not in labels]:
            table.remarks.append(f"left out {listed(ignored)}; --label-column makes a column a label")
        # Going back in time may be the hour that autumn repeats, or a text column's next series.
        doubtful = (ignored or reading.time.zone) and len(time) and time[0] < recording.end
        if self._plan and (doubtful or self._plan != (roles, labels)):
            raise MonitorError("only the whole file can tell what its columns are")
        self._plan = roles, labels

        names = [roles.name, *labels] if roles.name else labels
        group, members = _groups([text[name] for name in names], len(time))
        for member in members:
            if member not in self.keys:
                given = {name: word for name, word in zip(names, member, strict=True) if word}
                self.keys[member] = self._keys_of(given, roles, table.unnamed)
        keys = [key for member in members for key in self.keys[member]]
        recording.add(_points(keys, group, time, values, recording.refused))
        if roles.truth and reading.truth:
            marks = np.sign(np.nan_to_num(np.asarray(columns[roles.truth]))).astype(np.int8)[rows]
            order = np.argsort(group, kind="stable")
            parts = np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
            for member, own in zip(members, parts, strict=False):
                self._marks.setdefault(member, []).append((time[own], marks[own]))

    def _keys_of(self, labels: dict[str, str], roles: _Roles, unnamed: list[str]) -> list[str | None]:
        names = roles.numbers
        if roles.name:
            names = [labels.pop(roles.name, self._recording.stem)]
        elif len(names) < 2 and all(name.lower() == "value" or name in unnamed for name in names):
            names = [self._recording.stem]
        return [_key(name, labels, self._limits) for name in names]


def _labels(text: dict[str, Text], time: NDArray[np.int64], roles: _Roles, reading: Reading) -> list[str]:
    def is_label(name: str) -> bool:
        if name in reading.labels or name in reading.categories:
            return True
        if name.lower() in _REMARKS:
            return False
        return not _is_measurement(text[name], name) if roles.name else _tells_apart(text[name].codes, time)

    labels = list(filter(is_label, roles.text))
    if labels and not roles.name and not reading.categories:  # beside real labels, a constant is one too
        labels += [n for n in roles.text if not np.diff(text[n].codes).any() and n.lower() not in _REMARKS]
    return list(dict.fromkeys(labels))


def _roles(table: Table, time_columns: list[str], reading: Reading) -> _Roles:
    kinds = {name: "O" if isinstance(each, Text) else each.dtype.kind for name, each in table.columns.items()}
    names = list(kinds)
    if unknown := [name for name in reading.labels if name not in kinds]:
        raise ValueError(f"no column {listed(unknown)} among {listed(names)}")
    metric, truth = _name_column(names), find(names, ["label"])
    # The index that pandas writes before the columns, and what it is called once read and written again.
    index = [name for name in names[:1] if name in table.unnamed or name == "index"]
    index += [name for name in names if re.fullmatch(r"Unnamed: \d+", name)]
    spent = {*time_columns, metric, truth, *index}.difference(reading.labels)
    numbers = [name for name in names if name not in spent and kinds[name] == "f"]
    text = [name for name in names if name not in spent and kinds[name] == "O"]
    if metric:
        numbers = [name for name in numbers if name.lower() == "value"][:1]
    if not numbers and not any(name in reading.categories for name in text):
        raise ValueError(f"no column of numbers among {listed(names)}")
    return _Roles(time_columns, metric, numbers, text, truth if truth and kinds[truth] == "f" else None)


def _name_column(names: list[str]) -> str | None:
    """The column that names each row's metric, if the table is long."""
    return find(names, _NAME_COLUMNS) if find(names, ["value"]) else None


def _is_measurement(column: Text, name: str) -> bool:
    """Whether a long table's column holds further figures or row numbers, which would split every series."""
    distinct = column.words
    if len(distinct) <= _FEW_FIGURES:
        return False
    figures = pd.to_numeric(pd.Index(distinct[:: len(distinct) // _FEW_FIGURES]), errors="coerce")
    counted = len(distinct) == len(column) and name.lower() in _ROW_NAMES
    return not figures.hasnans and (counted or bool((figures % 1).any()))


def _tells_apart(codes: NDArray, time: NDArray[np.int64]) -> bool:
    """Whether a text column names series that run side by side, and is no remark on one series."""
    changes = np.diff(codes) != 0
    if (changes & (np.diff(time) == 0)).sum() > max(1, len(codes) // 1000):
        return True
    recurs = 2 * len(np.unique(codes)) <= len(codes)
    return recurs and bool(changes.mean() >= _INTERLEAVED)


def _groups(columns: list[Text], rows: int) -> tuple[NDArray, list[tuple[str, ...]]]:
    """Number the rows by their text in `columns`, as it first appears, and give each number's text."""
    group = np.zeros(rows, np.int64)
    if not columns:
        return group, [()] * bool(rows)
    for column in columns:
        group, distinct = pd.factorize(group * (len(column.words) + 1) + column.codes)
    first = np.searchsorted(np.maximum.accumulate(group), np.arange(len(distinct)))
    return group, list(zip(*(texts(column[first]) for column in columns), strict=True))


def _key(name: str, labels: dict[str, str], limits: Limits) -> str | None:
    """The key of a series whose name may carry labels, as Grafana's legends do. None if past a limit."""
    if selector := _SELECTOR.fullmatch(name):
        own = {label: re.sub(r"\\(.)", r"\1", value) for label, value in _PAIR.findall(selector[2])}
        name, labels = own.pop("__name__", selector[1].strip() or "value"), own | labels
    longest = max(map(len, (name, *labels, *labels.values())))
    fits = len(labels) <= limits.labels and longest <= limits.label_length
    return series_key(name, labels) if fits else None


def _points(
    keys: list[str | None], group: NDArray, time: NDArray[np.int64], values: NDArray, refused: Counter[str]
) -> Batch:
    """One point for each cell that holds a number, row by row."""
    width = values.shape[1]
    numbers, distinct = pd.factorize(np.array(keys, object))
    index = numbers.astype(np.int32).reshape(-1, width).take(group, axis=0).ravel()
    time, value = np.repeat(time, width), values.ravel()
    keep = ~np.isnan(value)
    if too_long := int((keep & (index < 0)).sum()):
        refused["label_too_long"] += too_long
        keep &= index >= 0
    if not keep.all():
        index, time, value = index[keep], time[keep], value[keep]
    return Batch(distinct.tolist(), index, time, value)
