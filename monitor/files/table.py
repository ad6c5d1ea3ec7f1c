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
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.core.errors import MonitorError
from monitor.files.layout import find_layout
from monitor.files.numbers import MISSING, decimal_mark, read_numbers

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 20
_LARGE_BYTES = 64 << 20
_NO_VALUE = re.compile(r"[^-+.,\d aefilnrstuy]", re.IGNORECASE)
"""A character that no number, `nan`, `infinity`, `true` or `false` has."""
_PLAIN = r"(?:[-+]?+(?:[0-9]*+[%s]?+[0-9]*+(?:[eE][-+]?[0-9]+)?+|(?i:inf|infinity))\n)*+"
"""Numbers with this decimal mark that pandas can probably read, one on each line."""
_PROBES = 1000
_THREADS = 2
_KEPT_BYTES = 16 << 20
"""Once so much has been freed in one piece, glibc no longer gives each block's memory back to the system."""
_FOOTERS = ("total", "totals", "grand total", "sum", "```")

Picker = Callable[[list[str]], Collection[str]]
"""Picks the columns to keep as text from all the names."""


@dataclass(frozen=True, slots=True)
class Text:
    """A column of text. Each row has its place among the `words`, or -1 if it is empty."""

    codes: NDArray[np.intp]
    words: list[str]

    @classmethod
    def of(cls, column: pd.Series) -> "Text":
        """Without spaces around the words, and with one spelling for each accented letter."""
        coded = column.array
        is_coded = column.dtype == "category"
        codes, distinct = (coded.codes, coded.categories) if is_coded else pd.factorize(column)
        words = list(map(str, distinct.tolist()))
        tidy = words if "".join(words).isascii() else [unicodedata.normalize("NFC", word) for word in words]
        merged, kept = pd.factorize(np.array([*(word.strip() or None for word in tidy), None], object))
        return cls(merged[codes], kept.tolist())

    def __getitem__(self, rows: NDArray | slice) -> "Text":
        return Text(self.codes[rows], self.words)

    def __len__(self) -> int:
        return len(self.codes)


Column = Text | NDArray
"""Numbers are floats, with NaN where a cell has none. Only a data frame has dates."""


def filled(column: Column) -> NDArray[np.bool_]:
    return column.codes >= 0 if isinstance(column, Text) else ~np.isnan(column)


def texts(column: Column) -> list[str]:
    if isinstance(column, Text):
        return np.array([*column.words, ""], object)[column.codes].tolist()
    return ["" if pd.isna(cell) else str(cell).removesuffix(".0") for cell in column.tolist()]


@dataclass(slots=True)
class Table:
    columns: dict[str, Column] = field(default_factory=dict)
    unnamed: list[str] = field(default_factory=list)
    """The columns that have no header. They are called `column1` and so on, by position."""
    unreadable: Counter[str] = field(default_factory=Counter)
    """For each column of numbers, how many of its cells held something else."""
    examples: dict[str, str] = field(default_factory=dict)
    """The first such cell in each."""
    remarks: list[str] = field(default_factory=list)
    written: Callable[[], pd.DataFrame] = pd.DataFrame
    """Gives the rows as the file has them."""

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(each.codes, each.words) if isinstance(each, Text) else each
                for name, each in self.columns.items()
            }
        )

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


def parse_tables(blocks: Iterable[bytes], source: str, text: Picker = lambda names: ()) -> Iterator[Table]:
    """A table for each block of a file's lines. Errors count lines rightly only in the first."""
    blocks = iter(blocks)
    np.empty(_KEPT_BYTES, np.uint8)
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
    except ValueError as error:
        raise MonitorError(f"{source}, {error}") from None


class _Parser:
    """Reads each block of a file as the start of the first shows that it is written."""

    def __init__(self, first: bytes, source: str, text: Picker) -> None:
        lines = io.TextIOWrapper(io.BytesIO(first), "utf-8", newline="")
        head = lines.readlines(_HEAD_BYTES)
        head += islice(lines, max(_HEAD_LINES - len(head), 0))
        layout = find_layout(head)
        if layout is None or not layout.sample:
            raise MonitorError(f"{source} has no rows of data" if layout else f"{source} is empty")
        self.first, self._layout = first, layout
        self._start = len("".join(head[: layout.lines]).encode())
        self._names = _distinct_names(layout.names)
        self._text = set(text(self._names))
        self._mark = decimal_mark(chain.from_iterable(layout.sample), layout.separator)
        columns = zip(self._names, chain(zip_longest(*layout.sample, fillvalue=""), repeat(())), strict=False)
        self._kinds = {name: self._kind(name, sample) for name, sample in columns}

    def table(self, block: bytes, following: bytes) -> Table:
        unnamed = [name for name, given in zip(self._names, self._layout.names, strict=True) if not given]
        table = Table(unnamed=unnamed)
        for name, column in self._typed(block, self._kinds).items():
            table.columns[name] = column.to_numpy(float) if column.dtype.kind in "iuf" else Text.of(column)
        kept = _drop_filler(table, ends_file=not following)
        table.written = lambda: self._parse(block, dtype=object, na_filter=False).loc[kept]
        _find_numbers(table, self._text, self._mark)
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
        body, lines = io.BytesIO(block), self._layout.lines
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
            raise ValueError(f"line {lines + 1}: more cells than the header has") from None
        except pd.errors.ParserError as error:
            if ragged := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
                wanted, line, found = map(int, ragged.groups())
                raise ValueError(f"line {lines + line}: {found} cells, not {wanted}") from None
            if unclosed := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                raise ValueError(f"line {lines + int(unclosed[1]) + 1}: a quote is never closed") from None
            raise


def table_of(frame: pd.DataFrame, text: Picker) -> Table:
    """A data frame in the form that a file's table has, but that its columns of dates stay dates."""
    names = _distinct_names([str(name).strip() for name in frame.columns])
    table, as_text = Table(), set(text(names))
    for name, (_, column) in zip(names, frame.items(), strict=True):
        if column.dtype.kind == "M":
            table.columns[name] = column.to_numpy("datetime64[ms]")
        elif column.dtype.kind in "biuf" and name not in as_text:
            table.columns[name] = column.to_numpy(np.float64, na_value=np.nan)
        else:
            table.columns[name] = Text.of(column)
    _find_numbers(table, as_text, ".")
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


def _drop_filler(table: Table, ends_file: bool) -> NDArray[np.bool_]:
    """Remove empty rows, a row of totals, and empty columns that have no name. Tells which rows stay."""
    columns = table.columns
    cells = np.array(list(map(filled, columns.values())))
    keep = np.logical_or.reduce(cells)
    if ends_file and keep.any():
        last = np.flatnonzero(keep)[-1]
        column = list(columns.values())[cells[:, last].argmax()]
        if isinstance(column, Text) and np.count_nonzero(column.codes == column.codes[last]) == 1:
            first_cell = column.words[column.codes[last]]
            if first_cell.lower().rstrip(":") in _FOOTERS:
                keep[last] = False
                table.remarks.append(f"the last row, {first_cell!r}, was left out")
    empty = {name for name in table.unnamed if not filled(columns[name]).any()}
    table.unnamed = [name for name in table.unnamed if name not in empty]
    rows = slice(None) if keep.all() else keep
    table.columns = {name: column[rows] for name, column in columns.items() if name not in empty}
    return keep


def _find_numbers(table: Table, text: Collection[str], mark: str | None) -> None:
    """Turn each column that need not be `text` into numbers, if most of its cells are numbers."""
    for name, column in table.columns.items():
        if name in text or not isinstance(column, Text):
            continue
        cells = column.words
        if len(cells) > _PROBES and np.isnan(read_numbers(cells[:: len(cells) // _PROBES], ".")).all():
            continue
        try:
            values = read_numbers(cells, mark)
        except ValueError as error:
            raise ValueError(f"column {name!r}: {error}") from None
        uses = np.bincount(column.codes + 1, minlength=len(cells) + 1)[1:]
        wrong = np.isnan(values) & np.array([cell not in MISSING for cell in cells], bool) & (uses > 0)
        if (count := int(uses[wrong].sum())) <= uses[~np.isnan(values)].sum():
            table.columns[name] = np.append(values, np.nan)[column.codes]
            if count:
                table.unreadable[name], table.examples[name] = count, cells[int(wrong.argmax())][:40]
