"""What every method is given, and what it gives back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SIGNIFICANCE = 0.05
"""The chance that a test flags anything at all in a table that fits its model."""


@dataclass(frozen=True, slots=True)
class Options:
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
