"""Robust arithmetic on histories, which hold NaN where nothing is known.

`Values` are one for each bin of a cycle, and `Rows` are such values for several cycles. The functions are
plain loops, because numba takes several times as long to compile numpy's expressions.
"""

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel

Values = NDArray[np.float64]
Rows = NDArray[np.float64]


@kernel
def table(count: int, bins: int) -> Rows:
    """With nothing known."""
    return np.full(count * bins, np.nan).reshape(count, bins)


@kernel
def fmax(one: float, other: float) -> float:
    """The higher of those that are known."""
    return one if one > other or other != other else other


@kernel
def known(values: Values) -> Values:
    kept, count = np.empty(len(values)), 0
    for i in range(len(values)):
        kept[count] = values[i]
        count += values[i] == values[i]
    return kept[:count]


@kernel
def highest(values: Values) -> float:
    top = -np.inf
    for i in range(len(values)):
        top = values[i] if values[i] > top else top
    return top if top > -np.inf else np.nan


@kernel
def quantile(values: Values, share: float) -> float:
    """Of the known values, rounding the rank down; NaN if there are none."""
    kept = known(values)
    rank, low, high = int(share * (len(kept) - 1)), 0, len(kept)
    pivot, ties = np.nan, False
    while low < high:
        pivot, split = pivot if ties else kept[(low + high) // 2], low
        for i in range(low, high):
            value = kept[i]
            kept[i], kept[split] = kept[split], value
            split += (value < pivot) | (ties & (value == pivot))
        if ties and rank < split:
            break
        ties = split == low  # nothing is lower, so the next round sets apart what is equal
        low, high = (low, split) if rank < split else (split, high)
    return pivot


@kernel
def median(rows: Rows, lower: bool) -> Values:
    """Down each column. The `lower` median of two rows is what both of them reach."""
    bins, half = rows.shape[1], len(rows) // 2 + 1
    least = np.full(half * bins, np.inf).reshape(half, bins)
    counts, passing = np.full(bins, 0.0), np.full(bins, 0.0)
    for count in range(len(rows)):  # an insertion sort of all columns at once, which vectorises
        for i in range(bins):
            value = rows[count, i]
            passing[i] = value if value == value else np.inf
            counts[i] += value == value
        for rank in range(min(count + 1, half)):
            for i in range(bins):
                held, value = least[rank, i], passing[i]
                least[rank, i], passing[i] = held if held < value else value, value if held < value else held
    for i in range(bins):
        count = int(counts[i])
        passing[i] = (least[(count - 1) // 2, i] + least[(count - lower) // 2, i]) / 2 if count else np.nan
    return passing


@kernel
def shifts(values: Values, before: int, after: int) -> Rows:
    """Copies of a cycle, in which each bin holds one of its neighbours."""
    bins = len(values)
    rows = np.empty((before + after + 1) * bins).reshape(before + after + 1, bins)
    for shift in range(len(rows)):
        start = (shift - before) % bins
        copy(values[start:], rows[shift])
        copy(values[:start], rows[shift][bins - start :])
    return rows


@kernel
def copy(values: Values, into: Values) -> None:
    for i in range(len(values)):
        into[i] = values[i]


@kernel
def envelope(rows: Rows) -> Values:
    """The highest known value of each column."""
    top = np.full(rows.shape[1], np.nan)
    for count in range(len(rows)):
        lift(top, rows[count])
    return top


@kernel
def lift(values: Values, floor: Values) -> Values:
    """Raise the values to the floor, in place. It also fills their gaps."""
    for i in range(len(values)):
        values[i] = fmax(values[i], floor[i])
    return values


@kernel
def widened(values: Values, reach: int) -> Values:
    """The highest known value within `reach` bins of each."""
    return envelope(shifts(values, reach, reach))


@kernel
def peaks(rows: Rows) -> Values:
    """The highest known value of each row."""
    tops = np.full(len(rows), 0.0)
    for count in range(len(rows)):
        tops[count] = highest(rows[count])
    return tops


@kernel
def scaled(values: Values, factor: float) -> Values:
    result = np.full(len(values), factor)
    for i in range(len(values)):
        result[i] *= values[i]
    return result


@kernel
def less(values: Values, line: Values) -> Values:
    result = scaled(values, 1.0)
    for i in range(len(values)):
        result[i] -= line[i]
    return result


@kernel
def above(rows: Rows, line: Values, unit: Values) -> Rows:
    """How many units each row lies above the line."""
    result = table(len(rows), len(line))
    for count in range(len(rows)):
        for i in range(len(line)):
            result[count, i] = (rows[count, i] - line[i]) / unit[i]
    return result


@kernel
def filled(values: Values, otherwise: float) -> Values:
    """With straight lines across the gaps."""
    result, last = np.full(len(values), otherwise), -1
    for i in range(len(values)):
        if values[i] == values[i]:
            result[i] = values[i]
            for gap in range(last + 1, i):
                rise = (values[i] - values[last]) / (i - last) if last >= 0 else 0.0
                result[gap] = values[i] - rise * (i - gap)
            last = i
    if last >= 0:
        copy(np.full(len(values) - last, values[last]), result[last:])
    return result


@kernel
def days_known(rows: Rows) -> float:
    """How many rows know the average column that any row knows."""
    return len(known(rows.ravel())) / max(len(known(envelope(rows))), 1)
