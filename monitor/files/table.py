"""Reading a CSV file, as people save it, into columns of numbers and of text."""

import codecs
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, filterfalse, islice, pairwise, repeat, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.config.limits import Limits
from monitor.core.errors import MonitorError
from monitor.files.layout import find_layout
from monitor.files.numbers import MISSING, decimal_mark, read_numbers
from monitor.files.opening import name_of, opened

_HEAD_BYTES = 1 << 16
_LARGE_BYTES = 64 << 20
_HEAD_LINES = 20
_NO_VALUE = re.compile(r"[^-+.,\d aefilnrstuy]", re.IGNORECASE)
"""A character that no number, `nan`, `infinity`, `true` or `false` has."""
_PLAIN = r"(?:[-+]?+(?:[0-9]*+[%s]?+[0-9]*+(?:[eE][-+]?[0-9]+)?+|(?i:inf|infinity))\n)*+"
"""Numbers with this decimal mark that pandas can probably read, one on each line."""
_PROBES = 1000
_THREADS = 2
_FOOTERS = ("total", "totals", "grand total", "sum", "```")
_DEFAULT_LIMITS = Limits()

Text = Collection[str] | Callable[[list[str]], Collection[str]]
"""The columns to keep as text, or a function that picks them from all the names."""


@dataclass(slots=True)
class Table:
    frame: pd.DataFrame
    """Numbers are int64 or float64, with NaN where a cell has none. Text is categorical."""
    cells: Callable[[], pd.DataFrame]
    """Gives the same rows and columns as they were written."""
    unnamed: list[str] = field(default_factory=list)
    """The columns that have no header. They are called `column1` and so on, by position."""
    unreadable: Counter[str] = field(default_factory=Counter)
    """For each column of numbers, how many of its cells held something else."""
    examples: dict[str, str] = field(default_factory=dict)
    """The first such cell in each."""
    remarks: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the file was read."""
        unreadable = (
            f"column {name!r}: {count:,} of its cells hold no number, such as {self.examples[name]!r}"
            for name, count in self.unreadable.items()
        )
        return [*unreadable, *self.remarks]

    def follow(self, earlier: "Table") -> None:
        """Take over the notes on the rows before these."""
        self.unreadable = earlier.unreadable + self.unreadable
        self.examples |= earlier.examples
        self.remarks = list(dict.fromkeys(earlier.remarks + self.remarks))


def read_table(path: Path, text: Text = (), limits: Limits = _DEFAULT_LIMITS) -> Table:
    """Read a file, which may be gzipped; `-` is standard input."""
    with opened(Path(path), limits) as file:
        return next(parse_tables([file.read()], name_of(Path(path)), text))


def parse_tables(blocks: Iterable[bytes], source: str, text: Text = ()) -> Iterator[Table]:
    """A table for each block of a file's lines. Errors count lines rightly only in the first."""
    blocks = iter(blocks)
    try:
        parser = _Parser(next(blocks).removeprefix(codecs.BOM_UTF8), source, text)
        pairs = pairwise(chain([parser.first], blocks, [b""]))
        with ThreadPoolExecutor(_THREADS) as threads:  # pandas parses without the GIL
            while some := list(islice(pairs, _THREADS)):
                with warnings.catch_warnings():  # which is for the whole process, so no thread may do it
                    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                    warnings.simplefilter("error", pd.errors.ParserWarning)
                    tables = list(threads.map(parser.table, *zip(*some, strict=True)))
                yield from tables
    except UnicodeDecodeError:
        raise MonitorError(f"{source} is not UTF-8 text; save it as CSV in UTF-8") from None


class _Parser:
    """Reads each block of a file as the start of the first shows that it is written."""

    def __init__(self, first: bytes, source: str, text: Text) -> None:
        lines = io.TextIOWrapper(io.BytesIO(first), "utf-8", newline="")
        head = lines.readlines(_HEAD_BYTES)
        head += islice(lines, max(_HEAD_LINES - len(head), 0))
        layout = find_layout(head)
        if layout is None or not layout.sample:
            raise MonitorError(f"{source} has no rows of data" if layout else f"{source} is empty")
        self.first, self._source, self._layout = first, source, layout
        self._start = len("".join(head[: layout.lines]).encode())
        self._names = _distinct_names(layout.names)
        self._text = set(text(self._names) if callable(text) else text)
        self._mark = decimal_mark(chain.from_iterable(layout.sample), layout.separator)
        columns = zip(self._names, chain(zip_longest(*layout.sample, fillvalue=""), repeat(())), strict=False)
        self._kinds = {name: self._kind(name, sample) for name, sample in columns}

    def table(self, block: bytes, following: bytes) -> Table:
        def cells() -> pd.DataFrame:
            return self._parse(block, dtype=object, na_filter=False).loc[kept, columns].reset_index(drop=True)

        unnamed = [name for name, given in zip(self._names, self._layout.names, strict=True) if not given]
        table = Table(frame := self._typed(block, self._kinds), cells, unnamed)
        loose = [name for name, kind in frame.dtypes.items() if kind.kind not in "iuf"]
        for name in loose:
            frame[name] = _tidy(frame[name])
        kept, columns = _drop_filler(table, ends_file=not following), table.frame.columns
        for name in loose:
            if name in columns and name not in self._text:
                _to_numbers(table, name, self._mark, self._source)
        return table

    def _kind(self, name: str, sample: Sequence[str]) -> Any:
        """None for a column whose first cells are plain numbers, and a type of text for any other."""
        given = "\n".join(filterfalse(MISSING.__contains__, sample))
        if name not in self._text and re.fullmatch(_PLAIN % (self._mark or "."), f"{given}\n"):
            return None
        # Categories are faster, but pandas would turn `007` or `true` into its value.
        repetitive = 2 * len(set(sample)) <= len(sample)
        return "category" if repetitive and any(map(_NO_VALUE.search, sample)) else object

    def _typed(self, block: bytes, kinds: dict[str, Any]) -> pd.DataFrame:
        texts, no_number = {name: kind for name, kind in kinds.items() if kind}, tuple(MISSING)
        missing = {name: ("",) if kind else no_number for name, kind in kinds.items()}
        frame = self._parse(block, dtype=texts, na_values=missing, decimal=self._mark or ".")
        mixed = [name for name, kind in frame.dtypes.items() if name not in texts and kind.kind not in "iuf"]
        return self._typed(block, kinds | dict.fromkeys(mixed, object)) if mixed else frame

    def _parse(self, block: bytes, **options: Any) -> pd.DataFrame:
        body, source, lines = io.BytesIO(block), self._source, self._layout.lines
        body.seek(self._start if block is self.first else 0)
        try:
            return pd.read_csv(
                body,
                sep=self._layout.separator,
                names=self._names,
                index_col=False,
                low_memory=len(block) > _LARGE_BYTES,  # which is slower
                keep_default_na=False,
                skipinitialspace=b" " in block,  # which is slower
                **options,
            )
        except pd.errors.ParserWarning:
            raise MonitorError(f"{source}, line {lines + 1}: more cells than the header has") from None
        except pd.errors.ParserError as error:
            if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
                line = lines + int(ragged[2])
                raise MonitorError(f"{source}, line {line}: {ragged[3]} cells, not {ragged[1]}") from None
            cause = "a quote is never closed" if "EOF inside" in str(error) else str(error).strip()
            raise MonitorError(f"{source} is not CSV: {cause}") from None


def table_of(given: pd.DataFrame, text: Text = ()) -> Table:
    """A data frame in the form that a file's table has, but that its columns of dates stay dates."""
    names = _distinct_names([str(name).strip() for name in given.columns])
    as_text = set(text(names) if callable(text) else text)
    frame = given.set_axis(names, axis=1).reset_index(drop=True)
    table = Table(frame.copy(), lambda: frame)
    for name, kind in frame.dtypes.items():
        if kind.kind in "biuf" and name not in as_text:
            table.frame[name] = frame[name].to_numpy(np.float64, na_value=np.nan)
        elif kind.kind != "M":
            table.frame[name] = _tidy(frame[name])
            if name not in as_text:
                _to_numbers(table, name, ".", "the data")
    return table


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


def _tidy(column: pd.Series) -> pd.Categorical:
    """Text without spaces around it, and with one spelling for each accented letter."""
    coded = column.array
    codes, distinct = (coded.codes, coded.categories) if column.dtype == "category" else pd.factorize(column)
    written = list(map(str, distinct.tolist()))
    tidy = written if "".join(written).isascii() else [unicodedata.normalize("NFC", cell) for cell in written]
    tidy = list(map(str.strip, tidy))
    if tidy != written or "" in tidy or distinct.inferred_type not in ("string", "categorical"):
        merged, written = pd.factorize(np.array([*(cell or None for cell in tidy), None], object))
        codes = merged[codes]
    return pd.Categorical.from_codes(codes, pd.Index(written, dtype=object))


def _drop_filler(table: Table, ends_file: bool) -> NDArray[np.bool_]:
    """Remove empty rows, a row of totals, and empty columns that have no name. Tells which rows stay."""
    frame = table.frame
    filled = frame.notna().to_numpy()
    keep = filled.any(axis=1)
    if ends_file and keep.any():
        last = np.flatnonzero(keep)[-1]
        column = frame.iloc[:, filled[last].argmax()]
        first_cell = str(column.iloc[last])
        if first_cell.lower().rstrip(":") in _FOOTERS and (column == first_cell).sum() == 1:
            keep[last] = False
            table.remarks.append(f"the last row, {first_cell!r}, was left out")
    empty = [name for name in table.unnamed if not frame[name].count()]
    table.unnamed = [name for name in table.unnamed if name not in empty]
    table.frame = (frame if keep.all() else frame[keep].reset_index(drop=True)).drop(columns=empty)
    return keep


def _to_numbers(table: Table, name: str, mark: str | None, source: str) -> None:
    """Turn a text column into numbers, if most of its cells are numbers."""
    column = table.frame[name].array
    cells = column.categories.tolist()
    try:
        if len(cells) > _PROBES and np.isnan(read_numbers(cells[:: len(cells) // _PROBES], ".")).all():
            return
        values = read_numbers(cells, mark)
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
        table.examples[name] = cells[int(wrong.argmax())][:40]
