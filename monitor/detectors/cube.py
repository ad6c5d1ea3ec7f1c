"""Data cubes (Sarawagi, Agrawal and Megiddo, 1998): rolling rows up over their labels.

`find_slice` names the part of a fleet that explains a storm of alerts. It needs numpy alone.
"""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import NDArray

_MOST_LABELS = 16
_MOST_TERMS = 3
_MOST_VALUES = 3
_COVERAGE = 2 / 3
"""A slice holds at least this share of the firing series."""
_CONTRAST = 3.0
"""Series fire at least this many times as often inside a slice as elsewhere."""
_EVIDENCE = log(100)
"""The log odds by which a slice must beat chance, after paying for every choice that made it."""


def roll_up(dimensions: Sequence[NDArray[np.integer]], rows: int) -> tuple[NDArray[np.intp], int]:
    """Each row's cell among those that the dimensions' codes make, and the number of cells in use."""
    cell, cells = np.zeros(rows, np.intp), 1
    for codes in dimensions:
        size = int(codes.max(initial=0)) + 1
        cell = cell * size + codes
        if cells * size <= 4 * rows:  # dense enough to renumber without sorting
            numbers = np.cumsum(np.bincount(cell, minlength=1) > 0)
            cell, cells = numbers[cell] - 1, int(numbers[-1])
        else:
            used, cell = np.unique(cell, return_inverse=True)
            cells = len(used)
    return cell, cells


@dataclass(frozen=True, slots=True)
class Slice:
    """The series whose every label in `terms` has one of the values given."""

    terms: dict[str, tuple[str, ...]]
    firing: int
    total: int
    firing_elsewhere: int
    total_elsewhere: int

    def __str__(self) -> str:
        terms = ", ".join(f"{label}={'|'.join(values)}" for label, values in self.terms.items())
        elsewhere = f"{self.firing_elsewhere} of {self.total_elsewhere} elsewhere"
        return f"{self.firing} of {self.total} series with {terms}; {elsewhere}"


class _Label:
    """The series that have one label, and the number of each one's value."""

    def __init__(self) -> None:
        self.values: list[str] = []
        self._numbers: dict[str, int] = {}
        self._rows, self._codes = array("q"), array("q")

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, row: int, value: str) -> None:
        if value not in self._numbers:
            self.values.append(value)
            self._numbers[value] = len(self.values)
        self._rows.append(row)
        self._codes.append(self._numbers[value])

    def counts(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        """How many of the chosen series have each code."""
        codes = np.asarray(self._codes)[chosen[np.asarray(self._rows)]]
        return np.bincount(codes, minlength=len(self.values) + 1)

    def column(self, named: NDArray[np.bool_], rows: int) -> NDArray[np.intp]:
        """Each series' code, or 0 if it has none of the `named`."""
        column, codes = np.zeros(rows, np.intp), np.asarray(self._codes)
        column[np.asarray(self._rows)] = codes * named[codes]
        return column


class Census:
    """The labels of many series, encoded once. A series is known by its row, and a value by a code from 1."""

    def __init__(self) -> None:
        self.labels: dict[str, _Label] = defaultdict(_Label)
        self._rows = 0

    def __len__(self) -> int:
        return self._rows

    def add(self, labels: Mapping[str, str]) -> int:
        for label, value in labels.items():
            self.labels[label].add(self._rows, value)
        self._rows += 1
        return self._rows - 1


def find_slice(census: Census, firing_rows: NDArray[np.intp], live_rows: NDArray[np.intp]) -> Slice | None:
    """The slice that best tells the firing series from the other live ones, if any does beyond chance.

    The slice is narrowed one label at a time, for as long as the better fit pays for the longer description.
    """
    is_firing, is_live = np.zeros((2, len(census)), np.bool_)
    is_firing[firing_rows] = is_live[firing_rows] = is_live[live_rows] = True
    firing, total = int(np.count_nonzero(is_firing)), int(np.count_nonzero(is_live))
    if firing in (0, total):
        return None
    labels = _common_values(census, is_firing, _COVERAGE * firing)
    codes = {label: census.labels[label].column(labels[label], len(census))[is_live] for label in labels}
    is_firing = is_firing[is_live]
    terms: dict[str, tuple[str, ...]] = {}
    inside = (firing, total)
    best, paid = 0.0, 0.0
    while codes and len(terms) < _MOST_TERMS:
        choices = [
            (_separation(*counts, firing, total) - price, price, label, chosen, counts)
            for label, column in codes.items()
            for chosen, counts, choice in _cuts(column, is_firing, _COVERAGE * firing)
            for price in [paid + log(len(labels)) + choice]
        ]
        if not choices or max(choice[0] for choice in choices) <= best:
            break
        best, paid, label, chosen, inside = max(choices, key=lambda choice: choice[0])
        terms[label] = tuple(sorted(census.labels[label].values[code - 1] for code in chosen))
        keep = np.isin(codes.pop(label), chosen)
        codes, is_firing = {other: column[keep] for other, column in codes.items()}, is_firing[keep]
    found = Slice(terms, *inside, firing - inside[0], total - inside[1])
    stands_out = found.firing * found.total_elsewhere >= _CONTRAST * found.firing_elsewhere * found.total
    return found if best >= _EVIDENCE and stands_out else None


def _common_values(
    census: Census, is_firing: NDArray[np.bool_], least: float
) -> dict[str, NDArray[np.bool_]]:
    """The labels that could describe `least` of the firing series, each with the codes that could."""
    reach, named = {}, {}
    for label in sorted(label for label, held in census.labels.items() if len(held) >= least):
        counts = census.labels[label].counts(is_firing)
        named[label] = counts > 1  # a value that names one series explains nothing
        reach[label] = np.sort(counts[named[label]])[-_MOST_VALUES:].sum()
    widest = sorted((label for label in reach if reach[label] >= least), key=lambda label: -reach[label])
    return {label: named[label] for label in widest[:_MOST_LABELS]}


def _cuts(
    codes: NDArray[np.intp], is_firing: NDArray[np.bool_], least: float
) -> list[tuple[list[int], tuple[int, int], float]]:
    """Sets of one label's values: their codes, their firing and live counts, and the price of the choice."""
    live, firing = np.bincount(codes), np.bincount(codes[is_firing])
    named = np.flatnonzero(firing[1:]) + 1
    cuts = []
    for rank in (-firing[named], -firing[named] / (live[named] + 1)):
        order = named[np.argsort(rank, kind="stable")][:_MOST_VALUES]
        for size in range(1, len(order) + 1):
            chosen = order[:size]
            if firing[chosen].sum() >= least:
                # A value that 1 series in n has is one of about n that could have been picked.
                price = float(np.log(np.maximum(live.sum() / live[chosen], 2)).sum())
                cuts.append((chosen.tolist(), (int(firing[chosen].sum()), int(live[chosen].sum())), price))
    return cuts


def _separation(firing_inside: int, inside: int, firing: int, total: int) -> float:
    """The log likelihood gained by giving the slice a firing rate of its own, if that is the higher."""
    if firing_inside * total <= firing * inside:
        return 0.0
    apart = _likelihood(firing_inside, inside) + _likelihood(firing - firing_inside, total - inside)
    return apart - _likelihood(firing, total)


def _likelihood(firing: int, total: int) -> float:
    return sum(count * log(count / total) for count in (firing, total - firing) if count > 0 and total > 0)
