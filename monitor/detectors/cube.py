"""Data cubes (Sarawagi, Agrawal and Megiddo, 1998): rolling rows up over their labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

DEEPEST = 3
_A_LABEL, _DILUTION = 0.97, 1.5
"""A cell's worth is multiplied by the first for each label, and by this power of how full it is."""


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


def lattice(
    dimensions: Sequence[NDArray[np.integer]], rows: int, depths: Iterable[int]
) -> Iterator[tuple[tuple[int, ...], NDArray[np.intp], int]]:
    """Each choice of so many dimensions, with its `roll_up`. Of equal depth, the finer come first."""
    for depth in depths:
        chosen = combinations(range(len(dimensions)), depth)
        for labels in sorted(chosen, key=lambda labels: [-dimensions[each].max() for each in labels[:1]]):
            yield labels, *roll_up([dimensions[each] for each in labels], rows)


def explaining(
    dimensions: Sequence[NDArray[np.integer]],
    excess: NDArray[np.float64],
    row: int,
    size: Callable[[tuple[int, ...]], float],
) -> tuple[int, ...]:
    """The fewest dimensions whose cell around one row holds most of the excess, and little else.

    A row's excess is from 0 to 1. Rows that have none may be left out, since `size` counts a cell's rows.
    """
    best, found = 0.0, tuple[int, ...]()
    for labels, cell, _ in lattice(dimensions, len(excess), range(DEEPEST + 1)):
        if best >= _A_LABEL ** len(labels):
            break
        inside = excess[cell == cell[row]]
        worth = _A_LABEL ** len(labels) * inside.sum() / excess.sum()
        if worth > best:  # counting a cell's rows takes time
            worth *= (inside.sum() / max(size(labels), len(inside))) ** _DILUTION
        if worth > best:
            best, found = worth, labels
    return found
