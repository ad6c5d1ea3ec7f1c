"""Data cubes (Sarawagi, Agrawal and Megiddo, 1998): rolling rows up over their labels.

`find_slice` names the part of a fleet that explains a storm of alerts. It needs numpy alone.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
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


def find_slice(firing: Sequence[Mapping[str, str]], live: Sequence[Mapping[str, str]]) -> Slice | None:
    """The slice that best tells the firing series from the others, if any does beyond chance.

    Each series is given as its labels, and `live` includes the firing ones. The slice is narrowed one
    label at a time, for as long as the better fit pays for the longer description.
    """
    labels = _common_values(firing)
    total = max(len(live), len(firing))
    if not labels or total == len(firing):
        return None
    codes = {label: _encoded(chain(firing, live), label, values) for label, values in labels.items()}
    is_firing = np.arange(len(firing) + len(live)) < len(firing)
    terms: dict[str, tuple[str, ...]] = {}
    inside = (len(firing), total)
    best, paid = 0.0, 0.0
    while codes and len(terms) < _MOST_TERMS:
        choices = [
            (_separation(*counts, len(firing), total) - price, price, label, chosen, counts)
            for label, column in codes.items()
            for chosen, counts, choice in _cuts(column, is_firing, _COVERAGE * len(firing))
            for price in [paid + log(len(labels)) + choice]
        ]
        if not choices or max(choice[0] for choice in choices) <= best:
            break
        best, paid, label, chosen, inside = max(choices, key=lambda choice: choice[0])
        terms[label] = tuple(sorted(labels[label][code - 1] for code in chosen))
        keep = np.isin(codes.pop(label), chosen)
        codes, is_firing = {other: column[keep] for other, column in codes.items()}, is_firing[keep]
    found = Slice(terms, *inside, len(firing) - inside[0], total - inside[1])
    stands_out = found.firing * found.total_elsewhere >= _CONTRAST * found.firing_elsewhere * found.total
    return found if best >= _EVIDENCE and stands_out else None


def _common_values(firing: Sequence[Mapping[str, str]]) -> dict[str, list[str]]:
    """The labels that could describe most of the firing series, each with the values that could."""
    by_label: dict[str, Counter[str]] = {}
    for (label, value), count in Counter(chain.from_iterable(each.items() for each in firing)).items():
        if count > 1:  # a value that names one series explains nothing
            by_label.setdefault(label, Counter())[value] = count
    reach = {
        label: sum(count for _, count in by_label[label].most_common(_MOST_VALUES))
        for label in sorted(by_label)
    }
    widest = sorted(reach, key=lambda label: -reach[label])
    return {
        label: sorted(by_label[label])
        for label in [label for label in widest if reach[label] >= _COVERAGE * len(firing)][:_MOST_LABELS]
    }


def _encoded(series: "chain[Mapping[str, str]]", label: str, values: list[str]) -> NDArray[np.intp]:
    """Number the given values from 1. Any other is 0."""
    code: dict[str | None, int] = {value: number for number, value in enumerate(values, 1)}
    return np.array([code.get(labels.get(label), 0) for labels in series], np.intp)


def _cuts(
    codes: NDArray[np.intp], is_firing: NDArray[np.bool_], least: float
) -> list[tuple[list[int], tuple[int, int], float]]:
    """Sets of one label's values: their codes, their firing and live counts, and the price of the choice."""
    cell, cells = roll_up([codes], len(codes))
    code = np.empty(cells, np.intp)
    code[cell] = codes
    firing = np.bincount(cell[is_firing], minlength=cells)
    live = np.maximum(np.bincount(cell[~is_firing], minlength=cells), firing)
    named = np.flatnonzero((code > 0) & (firing > 0))
    cuts = []
    for rank in (-firing[named], -firing[named] / (live[named] + 1)):
        order = named[np.argsort(rank, kind="stable")][:_MOST_VALUES]
        for size in range(1, len(order) + 1):
            chosen = order[:size]
            if firing[chosen].sum() >= least:
                # A value that 1 series in n has is one of about n that could have been picked.
                price = float(np.log(np.maximum(live.sum() / live[chosen], 2)).sum())
                cuts.append(
                    (code[chosen].tolist(), (int(firing[chosen].sum()), int(live[chosen].sum())), price)
                )
    return cuts


def _separation(firing_inside: int, inside: int, firing: int, total: int) -> float:
    """The log likelihood gained by giving the slice a firing rate of its own, if that is the higher."""
    if firing_inside * total <= firing * inside:
        return 0.0
    apart = _likelihood(firing_inside, inside) + _likelihood(firing - firing_inside, total - inside)
    return apart - _likelihood(firing, total)


def _likelihood(firing: int, total: int) -> float:
    return sum(count * log(count / total) for count in (firing, total - firing) if count > 0 and total > 0)
