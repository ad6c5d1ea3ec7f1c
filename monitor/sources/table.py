"""Reading a CSV file, as people save it, into columns of numbers and of text."""

import codecs
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from monitor.config.limits import Limits
from monitor.core.errors import MonitorError
from monitor.sources.files import name_of, read_bytes
from monitor.sources.layout import Layout, find_layout
from monitor.sources.numbers import MISSING, read_numbers

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 20
_LINE_END = re.compile(rb"\r\n?|\n")
_FOOTERS = ("total", "totals", "grand total", "sum", "```")
_DEFAULT_LIMITS = Limits()

Text = Collection[str] | Callable[[list[str]], Collection[str]]
"""The columns to keep as text, or a function that picks them from all the names."""


@dataclass(slots=True)
class Table:
    frame: pd.DataFrame
    """Numbers are int64 or float64, with NaN where a cell has none. Text is categorical."""
    unnamed: list[str] = field(default_factory=list)
    """The columns that have no header. They are called `column1` and so on, by position."""
    unreadable: Counter[str] = field(default_factory=Counter)
    """For each column of numbers, how many of its cells held something else."""
    notes: list[str] = field(default_factory=list)
    """What the user should know about how the file was read."""


def read_table(path: Path, text: Text = (), limits: Limits = _DEFAULT_LIMITS) -> Table:
    """Read a file, which may be gzipped; `-` is standard input."""
    return parse_table(read_bytes(Path(path), limits), name_of(Path(path)), text)


def parse_table(content: bytes, source: str, text: Text = ()) -> Table:
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        head = _head(content).decode()
        layout = find_layout(head)
        if layout is None or not layout.sample:
            raise MonitorError(f"{source} has no rows of data" if layout else f"{source} is empty")
        names = _distinct_names(layout.names)
        as_text = set(text(names) if callable(text) else text)
        body = io.BytesIO(content)
        body.seek(len(head[: layout.start].encode()))
        frame = _parse(body, layout, names, as_text, source)
    except UnicodeDecodeError:
        raise MonitorError(f"{source} is not UTF-8 text; save it as CSV in UTF-8") from None

    table = Table(frame, [name for name, given in zip(names, layout.names, strict=True) if not given])
    for name, kind in frame.dtypes.items():
        if kind.kind not in "iuf":
            frame[name] = _tidy(frame[name])
    _drop_filler(table)
    for name, kind in table.frame.dtypes.items():
        if kind.kind not in "iuf" and name not in as_text:
            _to_numbers(table, name, layout.separator, source)
    return table


def _head(content: bytes) -> bytes:
    """Whole lines from the start: enough of them to show the layout, however wide they are."""
    for count, end in enumerate(_LINE_END.finditer(content)):
        if count >= _HEAD_LINES and end.end() >= _HEAD_BYTES:
            return content[: end.end()]
    return content


def _distinct_names(given: list[str]) -> list[str]:
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, written in enumerate(given, 1):
        name = base = unicodedata.normalize("NFC", written) or f"column{position}"
        while name in names:
            repeats[base] += 1
            name = f"{base} {repeats[base] + 1}"
        names[name] = None
    return list(names)


def _parse(
    body: io.BytesIO, layout: Layout, names: list[str], as_text: set[str], source: str
) -> pd.DataFrame:
    numeric = [name for i, name in enumerate(names) if name not in as_text and _looks_plain(layout, i)]
    missing = list(MISSING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            return pd.read_csv(
                body,
                sep=layout.separator,
                names=names,
                index_col=False,
                dtype=dict.fromkeys(set(names).difference(numeric), "category"),
                keep_default_na=False,
                na_values=dict.fromkeys(names, ("",)) | dict.fromkeys(numeric, missing),
                skipinitialspace=True,
                float_precision="round_trip",
            )
    except pd.errors.ParserWarning:
        raise MonitorError(f"{source}, line {layout.lines + 1}: more cells than the header has") from None
    except pd.errors.ParserError as error:
        if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            line = layout.lines + int(ragged[2])
            raise MonitorError(f"{source}, line {line}: {ragged[3]} cells, not {ragged[1]}") from None
        cause = "a quote is never closed" if "EOF inside" in str(error) else str(error).strip()
        raise MonitorError(f"{source} is not CSV: {cause}") from None


def _looks_plain(layout: Layout, column: int) -> bool:
    """Whether a column's first cells are numbers that the fast parser reads."""
    try:
        for cells in layout.sample:
            if column < len(cells) and cells[column] not in MISSING:
                float(cells[column])
    except ValueError:
        return False
    return True


def _tidy(column: pd.Series) -> pd.Categorical:
    """Text without spaces around it, and with one spelling for each accented letter."""
    cells = column.astype("category").array
    tidy = [unicodedata.normalize("NFC", str(cell)).strip() or None for cell in cells.categories.tolist()]
    codes, distinct = pd.factorize(np.array([*tidy, None], object))
    return pd.Categorical.from_codes(codes[cells.codes], distinct)


def _drop_filler(table: Table) -> None:
    """Remove empty rows, a row of totals, and empty columns that have no name."""
    frame = table.frame
    filled = frame.notna()
    keep = filled.any(axis=1).to_numpy(copy=True)
    if keep.any():
        last = np.flatnonzero(keep)[-1]
        first_cell = str(frame.iloc[last].dropna().iloc[0])
        alone = (frame.iloc[:, filled.iloc[last].argmax()] == first_cell).sum() == 1
        if first_cell.lower().rstrip(":") in _FOOTERS and alone:
            keep[last] = False
            table.notes.append(f"the last row, {first_cell!r}, was left out")
    empty = [name for name in table.unnamed if not filled[name].any()]
    table.unnamed = [name for name in table.unnamed if name not in empty]
    table.frame = (frame if keep.all() else frame[keep].reset_index(drop=True)).drop(columns=empty)


def _to_numbers(table: Table, name: str, separator: str, source: str) -> None:
    """Turn a text column into numbers, if most of its cells are numbers."""
    column = table.frame[name].array
    cells = column.categories.tolist()
    try:
        values = read_numbers(cells, separator)
    except ValueError as error:
        raise MonitorError(f"{source}, column {name!r}: {error}") from None
    uses = np.bincount(column.codes + 1, minlength=len(cells) + 1)[1:]
    wrong = np.isnan(values) & np.array([cell not in MISSING for cell in cells], bool) & (uses > 0)
    count = int(uses[wrong].sum())
    if count > uses[~np.isnan(values)].sum():
        return
    table.frame[name] = np.append(values, np.nan)[column.codes]
    if count:
        table.unreadable[name] = count
        example = cells[int(wrong.argmax())][:40]
        table.notes.append(f"column {name!r}: {count:,} of its cells hold no number, such as {example!r}")
