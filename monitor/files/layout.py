"""Finding the table in a CSV file: its separator, its header and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from monitor.files.numbers import MISSING

TIME_NAMES = ("timestamp", "time", "datetime", "date", "ts", "_time", "@timestamp", "ds", "day", "epoch")
"""What the time column is called, best first."""

_SEPARATORS = ";\t,|"
_SAMPLE_ROWS = 200
_FIGURE = re.compile(r"[-+(\N{MINUS SIGN}]?[$€£]?[.,]?\d|[A-Za-z]{3,9},? \d.*\d{4}|[-+]?[Ii]nf(inity)?$")
"""How a number or a date begins."""
_NOT_A_UNIT = re.compile(r"^#\w| \d")
"""A spreadsheet's error, or a number with a word before it."""


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    names: list[str]
    """One for each column; empty where the header has none."""
    lines: int
    """The number of lines before the first row of data."""
    sample: list[list[str]]
    """The first rows of data."""


@dataclass(frozen=True, slots=True)
class _Row:
    cells: list[str]
    lines: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def at(self, columns: list[int]) -> list[str]:
        """Its cells in these columns, less those that have no value."""
        return [self.cells[c] for c in columns if c < len(self.cells) and self.cells[c] not in MISSING]


def find(names: Sequence[str], wanted: Iterable[str]) -> str | None:
    """The first of the `wanted` that is among the names, in whatever letter case."""
    lowered = {name.lower(): name for name in reversed(names)}
    return next((lowered[name] for name in wanted if name in lowered), None)


def find_layout(head: list[str]) -> Layout | None:
    """Read the layout from a file's first lines. None if they hold nothing."""
    text = "".join(head)
    tries = {separator: _rows(head, separator) for separator in _SEPARATORS if separator in text}
    fits = {separator: fit for separator, rows in tries.items() if (fit := _fit(rows))}
    separator = max(fits, key=fits.__getitem__, default=",")
    if not (rows := tries.get(separator) or _rows(head, separator)):
        return None
    figures = _figure_columns(rows)
    body = _first_full_row(rows, figures)
    if body == 0:
        names, first = (rows[0].cells, 1) if _is_header(rows[0].cells) else ([], 0)
    else:
        header = max(range(body), key=lambda i: _likeness_to_header(rows[i]))
        names, first = rows[header].cells, header + 1
        if first < body and _gives_units(rows[first], figures):
            first += 1
    sample = [row.cells for row in rows[first:]]
    width = max(len(names), _usual_width(rows[first:]))
    return Layout(separator, names + [""] * (width - len(names)), rows[first].lines if sample else 0, sample)


def _rows(head: list[str], separator: str) -> list[_Row]:
    reader, rows, lines = csv.reader(head, delimiter=separator, skipinitialspace=True), [], 0
    with suppress(csv.Error):  # a cell past the csv module's size limit; the rows so far will do
        for cells in islice(reader, _SAMPLE_ROWS):
            row, lines = _Row([cell.strip() for cell in cells], lines), reader.line_num
            if row.filled and not row.cells[0].startswith(("sep=", "```")):
                rows.append(row)
    return rows


def _usual_width(rows: list[_Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0] if rows else 0


def _fit(rows: list[_Row]) -> tuple[int, ...]:
    """How many rows a separator cuts into the usual number of cells, if that is more than one."""
    width, stray_quotes = _usual_width(rows), sum('"' in cell for row in rows for cell in row.cells)
    return (sum(len(row.cells) == width for row in rows), -stray_quotes) if width > 1 else ()


def _figure_columns(rows: list[_Row]) -> list[int]:
    """The columns that hold numbers or dates, judged well below any title."""
    votes: Counter[int] = Counter()
    for row in rows[len(rows) // 2 :]:
        for column, cell in enumerate(row.cells):
            votes[column] += 0 if cell in MISSING else 1 if _FIGURE.match(cell) else -1
    return [column for column, vote in votes.items() if vote > 0]


def _first_full_row(rows: list[_Row], figures: list[int]) -> int:
    """The first row of data that has nothing but figures in the columns of figures."""
    if not figures:  # the header is then the first row as wide as the table
        width = _usual_width(rows)
        return next(i for i, row in enumerate(rows) if len(row.cells) == width) + 1
    fullest = max(range(len(rows)), key=lambda i: rows[i].filled)
    named = rows[fullest].at(figures)
    titles = fullest if len(named) == len(figures) and not any(map(_FIGURE.match, rows[fullest].cells)) else 0
    for i, row in enumerate(rows[titles:], titles):
        if (cells := row.at(figures)) and all(map(_FIGURE.match, cells)) and len(row.cells) > figures[-1]:
            return i
    return 1


def _gives_units(row: _Row, figures: list[int]) -> bool:
    cells = row.at(figures)
    return bool(cells) and not any(map(_FIGURE.match, row.cells)) and not any(map(_NOT_A_UNIT.search, cells))


def _is_header(cells: list[str]) -> bool:
    """Whether a first row with figures in it is a header all the same, as pandas' `,0,1,2` is."""
    named = cells[1:] if not cells[0] else cells
    counted = named == [str(i) for i in range(len(named))] and len(cells) > 1
    return counted or any(cell.lower() in TIME_NAMES for cell in cells)


def _likeness_to_header(row: _Row) -> tuple[bool, int, int, int]:
    has_time = any(cell.lower() in TIME_NAMES for cell in row.cells)
    words = sum(bool(cell) and not _FIGURE.match(cell) for cell in row.cells)
    return has_time and row.filled > 1 and words == row.filled, len(row.cells), words, has_time
