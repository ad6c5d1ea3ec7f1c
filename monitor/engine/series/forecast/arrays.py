"""Robust arithmetic on histories, which hold NaN where nothing is known."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
SIGNS = np.array([[-1.0], [1.0]])
"""Turns a row into two, in which further below and further above both mean higher."""


def quantile(values: Values, share: float) -> float:
    """Of all known values, rounding the rank down; NaN if there are none."""
    known = values[values == values]
    rank = int(share * (len(known) - 1))
    return float(np.partition(known, rank)[rank]) if len(known) else np.nan


def median(rows: Values, lower: bool = False) -> Values:
    """Down each column. The `lower` median of two rows is what both of them reach."""
    ordered, known = np.sort(rows, axis=0), (rows == rows).sum(axis=0)
    columns = np.arange(rows.shape[1])
    low = ordered[np.maximum(known - 1, 0) // 2, columns]
    return low if lower else (low + ordered[known // 2, columns]) / 2


def mean(rows: Values) -> Values:
    """Along the last axis."""
    known = rows == rows
    return np.where(known, rows, 0).sum(axis=-1) / known.sum(axis=-1)


def shifts(rows: Values, before: int, after: int) -> Values:
    """Copies of circular rows along a new first axis, in which each bin holds one of its neighbours."""
    bins = rows.shape[-1]
    padded = rows.take(np.arange(-before, bins + after), axis=-1, mode="wrap")
    strides = (padded.strides[-1], *padded.strides)
    return np.ndarray((before + after + 1, *rows.shape), padded.dtype, padded, 0, strides)


def widened(rows: Values, reach: int) -> Values:
    """The highest known value within `reach` bins of each."""
    return np.fmax.reduce(shifts(rows, reach, reach))


def filled(values: Values, otherwise: float = 0.0) -> Values:
    """With straight lines across the gaps."""
    known = np.flatnonzero(values == values)
    if len(known) == len(values):
        return values
    return (
        np.interp(np.arange(len(values)), known, values[known])
        if len(known)
        else np.full(len(values), otherwise)
    )


def moving_average(values: Values, length: int, ends: Literal["edge", "symmetric"]) -> Values:
    sums = np.cumsum(np.pad(values, (length // 2 + 1, (length - 1) // 2), ends))
    return (sums[length:] - sums[:-length]) / length


def highest(rows: Values) -> Values:
    """The highest known value along the last axis."""
    return np.fmax.reduce(rows, axis=-1)


def days_known(rows: Values) -> float:
    """How many rows know the average column that any row knows."""
    known = rows == rows
    return float(known.sum() / max(known.any(axis=0).sum(), 1))
