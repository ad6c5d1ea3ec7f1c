"""What a method is given and gives back: choosing a table's columns for it, and dealing with their gaps."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.core.errors import MonitorError
from monitor.core.text import listed
from monitor.tables import Takes

_BOOKKEEPING = re.compile(
    r"(.*[ _])?(id|timestamp|date)|index|time|day|datetime|label|unnamed: \d+", re.IGNORECASE
)
"""The names of columns whose numbers measure nothing."""
_MOST_CODES = 20
_LARGEST, _SMALLEST = 1e100, 1e-100
"""Magnitudes are held between these, so that their squares can be summed."""
_FEWEST_ROWS = 3
SIGNIFICANCE = 0.05
"""The chance that a test flags anything at all in a table that fits its model."""


@dataclass(frozen=True, slots=True)
class Options:
    columns: Sequence[str] = ()
    labels: Sequence[str] = ()
    threshold: float | None = None
    neighbors: int | None = None
    share: float | None = None
    standardize: bool = False
    trees: int = 100
    seed: int = 0


@dataclass(frozen=True, slots=True)
class Columns:
    """The chosen columns, none of them constant."""

    numbers: NDArray[np.float64]
    """Row, column. Only the methods that judge one column at a time are given NaN."""
    number_names: list[str]
    codes: list[NDArray[np.intp]]
    """For each column of labels, every row's value as a number from 0."""
    terms: list[list[str]]
    """For each column of labels, its values by code, written like `zone=b`."""


@dataclass(frozen=True, slots=True)
class Verdict:
    score: NDArray[np.float64]
    outlier: NDArray[np.bool_]
    cell: NDArray[np.object_] | None = None
    """From the cube: the cell that gave each row its score."""


def upper_fence(scores: NDArray[np.float64], least_range: float) -> float:
    """Tukey's far fence, for scores that have no known distribution."""
    low, high = np.quantile(scores, (0.25, 0.75))
    return float(high + 3 * max(high - low, least_range))


def choose(frame: pd.DataFrame, takes: Takes, options: Options) -> tuple[list[str], list[str]]:
    """The columns to read as numbers, and those to read as labels."""
    labels = [resolve(name, list(frame)) for name in options.labels]
    wanted = [resolve(name, list(frame)) for name in options.columns]
    bookkeeping = {name for name in frame if _is_numeric(frame[name]) and _BOOKKEEPING.fullmatch(name)}
    names = wanted or [name for name in frame if name not in bookkeeping]
    names = list(dict.fromkeys(names + labels))
    numbers = [name for name in names if name not in labels and _is_numeric(frame[name])]
    text = [name for name in names if name not in numbers]
    if takes in ("labels", "labels and numbers"):
        if not wanted:
            text = [name for name in text if name in labels or frame[name].dropna().duplicated().any()]
        if takes == "labels" and (text or len(numbers) == 1):
            coded = [name for name in numbers if wanted or not text or _holds_codes(frame[name])]
            return [], [name for name in names if name in text or name in coded]
        if takes == "labels and numbers" and not text:
            raise MonitorError("no column holds labels that repeat; name the label columns with `labels`")
        if text:
            return numbers, text
    elif wanted and (wrong := [name for name in text if name not in labels]):
        raise MonitorError(f"column {wrong[0]!r} does not hold numbers; cosine and cube take labels")
    if takes == "counts" and not wanted:
        numbers = [name for name in numbers if _holds_counts(frame[name])] or numbers
    if not numbers:
        raise MonitorError(f"found no column of numbers to score among {listed(list(frame))}")
    return numbers, []


def resolve(name: str, known: list[str]) -> str:
    """The column that a user means, whatever the letter case."""
    alike = [name] if name in known else [each for each in known if each.casefold() == name.casefold()]
    if len(alike) == 1:
        return alike[0]
    close = difflib.get_close_matches(name, known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are {listed(known)}"
    raise MonitorError(f"there is no column {name!r}; {hint}")


def extract(
    frame: pd.DataFrame, numbers: list[str], labels: list[str], takes: Takes
) -> tuple[Columns, NDArray[np.bool_], list[str]]:
    """The columns that vary, the rows that can be scored, and notes on what was left out."""
    values = np.clip(frame[numbers].to_numpy(np.float64, na_value=np.nan), -_LARGEST, _LARGEST)
    values[abs(values) < _SMALLEST] = 0
    known = ~np.isnan(values)
    usable = np.ones(len(frame), np.bool_)
    if numbers:
        filled = known[:, known.any(axis=0)]
        usable = filled.any(axis=1) if takes in ("each number", "counts") else filled.all(axis=1)
        usable &= known.any()
    if usable.sum() < _FEWEST_ROWS:
        gaps = "" if known.all() else f"; column {numbers[known.sum(axis=0).argmin()]!r} has the most gaps"
        raise MonitorError(f"it takes {_FEWEST_ROWS} complete rows, and there are {usable.sum()}{gaps}")
    values = values[usable]
    varies = np.fmin.reduce(values) < np.fmax.reduce(values)
    if takes == "labels" and varies.any():  # a constant is part of a vector's direction
        varies = known.any(axis=0)
    encoded = {name: pd.factorize(frame[name][usable], use_na_sentinel=False) for name in labels}
    encoded = {name: pair for name, pair in encoded.items() if len(pair[1]) > 1}
    columns = Columns(
        np.ascontiguousarray(values[:, varies]),
        [name for name, used in zip(numbers, varies, strict=True) if used],
        [codes for codes, _ in encoded.values()],
        [[f"{name}={_shown(value)}" for value in pair[1].tolist()] for name, pair in encoded.items()],
    )
    used = [*encoded, *columns.number_names]
    notes = [f"columns used: {listed(used)}"] if used else []
    if constant := [name for name in labels + numbers if name not in used]:
        notes.append(f"left out for being constant or empty: {listed(constant)}")
    if not usable.all():
        notes.append(f"{(~usable).sum():,} of {len(usable):,} rows have missing cells, and no score")
    return columns, usable, notes


def _is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def _holds_counts(column: pd.Series) -> bool:
    values = column.dropna().to_numpy(np.float64)
    return bool(((values >= 0) & (values == np.floor(values))).all())


def _holds_codes(column: pd.Series) -> bool:
    """Whether numbers look like names, as HTTP statuses do."""
    return _holds_counts(column) and column.nunique() <= min(_MOST_CODES, len(column) // 2)


def _shown(value: object) -> str:
    if pd.isna(value):
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
