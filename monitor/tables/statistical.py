"""Methods that measure from a centre: box plot, discordancy tests, Mahalanobis, sequential, cosine."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from monitor.core.errors import MonitorError
from monitor.detectors.sequential import exception_set, squared_distances
from monitor.tables.columns import SIGNIFICANCE, Columns, Options, Verdict, upper_fence

_WHISKER = 1.5
_MOST_DISCORDANT = 0.2
"""The share of a column that the normal test may reject."""
_MAD_PER_SIGMA = 0.6745
_LEAST_SPREAD = 0.05
_REFITS = 20
_ROUNDING = 1e-12
"""A column whose variance the others explain to within this share adds nothing to them."""
_LEAST_RANGE = 0.02
_COMMON = 0.9
"""A score that more than a tenth of the rows reach is no outlier's."""

_Floats = NDArray[np.float64]
_Judged = tuple[_Floats, NDArray[np.bool_]]


def poisson(columns: Columns, options: Options) -> Verdict:
    for name, values in zip(columns.number_names, columns.numbers.T, strict=True):
        wrong = values[(values < 0) | (values % 1 > 0)]
        if len(wrong):
            raise MonitorError(f"poisson needs counts, but column {name!r} holds {wrong[0]:g}")
    return _by_column(_unlikely_counts, columns, options)


def mahalanobis(columns: Columns, options: Options) -> Verdict:
    rows = len(columns.numbers)
    offsets = columns.numbers - columns.numbers.mean(axis=0)
    offsets /= offsets.std(axis=0)
    precision, rank = linalg.pinvh(offsets.T @ offsets / (rows - 1), rtol=_ROUNDING, return_rank=True)
    if rows < rank + 2:
        raise MonitorError(
            f"mahalanobis needs at least two more complete rows than columns; there are {rows}"
        )
    score = np.sqrt(np.einsum("ij,ij->i", offsets @ precision, offsets).clip(0))
    # A row helps to make the covariance that measures it, so its distance follows a beta law (Wilks).
    critical = special.betainccinv(rank / 2, (rows - rank - 1) / 2, SIGNIFICANCE / rows)
    return Verdict(score, score > (rows - 1) * np.sqrt(critical / rows))


def sequential(columns: Columns, options: Options) -> Verdict:
    offsets = columns.numbers - np.median(columns.numbers, axis=0)
    spread = np.median(abs(offsets), axis=0) / _MAD_PER_SIGMA
    points = offsets / np.where(spread > 0, spread, offsets.std(axis=0))
    price = float(special.chdtri(points.shape[1], SIGNIFICANCE / len(points)))
    exception, centre, deviation = exception_set(points, price, _LEAST_SPREAD)
    return Verdict(np.sqrt(squared_distances(points, centre)) / deviation, exception)


def _by_column(judge: Callable[[_Floats, float], _Judged], columns: Columns, options: Options) -> Verdict:
    """Judge each column alone, at its part of the significance. A row is as bad as its worst cell."""
    rows, width = columns.numbers.shape
    score, outlier = np.zeros(rows), np.zeros(rows, np.bool_)
    for values in columns.numbers.T:
        known = ~np.isnan(values)
        scores, flags = judge(values[known], SIGNIFICANCE / width)
        score[known] = np.maximum(score[known], scores)
        outlier[known] |= flags
    return Verdict(score, outlier)


def _beyond_quartiles(values: _Floats, significance: float) -> _Judged:
    """In interquartile ranges or, where the quartiles are equal, in mean deviations from them."""
    low, high = np.quantile(values, (0.25, 0.75))
    beyond = np.maximum(np.maximum(low - values, values - high), 0)
    score = beyond / (high - low or beyond.mean())
    return score, score > _WHISKER


def _extreme_deviates(values: _Floats, significance: float) -> _Judged:
    """Rosner's generalised ESD test. Scores are standard deviations from the values that it keeps."""
    order = np.argsort(values, kind="stable")
    middle = len(values) // 2
    offsets = values[order] - values[order[middle]]
    # Sums run outwards from the middle, so that no huge value has to be subtracted from them again.
    sums, squares = (
        np.r_[np.cumsum(terms[:middle][::-1])[::-1], np.cumsum(terms[middle:])].tolist()
        for terms in (offsets, offsets**2)
    )
    sizes = len(values) - np.arange(min(max(int(_MOST_DISCORDANT * len(values)), 1), len(values) - 2))
    ranked, low, high = offsets.tolist(), 0, len(values) - 1
    removed, deviates = [], []
    for size in sizes.tolist():
        mean = (sums[low] + sums[high]) / size
        variance = (squares[low] + squares[high] - size * mean * mean) / (size - 1)
        end = low if mean - ranked[low] > ranked[high] - mean else high
        removed.append(end)
        deviates.append(abs(ranked[end] - mean) / variance**0.5 if variance > 0 else 0.0)
        low, high = low + (end == low), high - (end == high)
    t = special.stdtrit(sizes - 2, significance / (2 * sizes))
    critical = (sizes - 1) / np.sqrt(sizes * (1 + (sizes - 2) / t**2))
    outlier = np.zeros(len(values), np.bool_)
    outlier[order[removed[: np.flatnonzero(deviates > critical).max(initial=-1) + 1]]] = True
    rest = values[~outlier]
    spread = rest.std(ddof=1) if np.ptp(rest) else values.std(ddof=1)
    return abs(values - rest.mean()) / spread, outlier


boxplot = partial(_by_column, _beyond_quartiles)
normal = partial(_by_column, _extreme_deviates)


def _unlikely_counts(values: _Floats, significance: float) -> _Judged:
    """Each count's surprise, at the mean of the counts that are not discordant."""
    counts, place, uses = np.unique(values, return_inverse=True, return_counts=True)
    critical = -np.log10(significance / (2 * len(values)))
    rate = max(float(np.median(values)), 1.0)
    for _ in range(_REFITS):
        score = poisson_surprise(counts, rate)
        kept = uses * (score <= critical)
        refitted = max(kept @ counts, 0.5) / kept.sum() if kept.any() else rate
        if refitted == rate:
            break
        rate = refitted
    return score[place], score[place] > critical


def poisson_surprise(counts: NDArray, rate: float | _Floats) -> _Floats:
    """Minus log10 of the chance of a count at least as far from the rate, on the same side."""
    above = counts > rate
    with np.errstate(divide="ignore", invalid="ignore"):
        tail = np.log(np.where(above, special.gammainc(counts, rate), special.gammaincc(counts + 1, rate)))
        # So far out that the probability underflows, its terms fall off as a geometric series.
        first = special.xlogy(counts, rate) - rate - special.gammaln(counts + 1)
        series = first - np.log1p(-np.where(above, rate / (counts + 1), counts / rate))
    return abs(np.where(np.isfinite(tail), tail, series)) / np.log(10)


def cosine(columns: Columns, options: Options) -> Verdict:
    """Labels are encoded one-hot, and compared with their frequencies. Numbers are compared as they are."""
    if columns.codes:
        frequencies = [np.bincount(codes) / len(codes) for codes in columns.codes]
        products = np.sum([each[codes] for each, codes in zip(frequencies, columns.codes, strict=True)], 0)
        squares = np.full(len(products), float(len(columns.codes)))
        whole = np.concatenate(frequencies)
    else:
        squares = (columns.numbers**2).sum(axis=1)
        directions = columns.numbers / np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        whole = directions.mean(axis=0)
        products = columns.numbers @ whole
    length, lengths = np.linalg.norm(whole), np.sqrt(squares)
    alike = np.divide(products, lengths * length, out=1.0 * (lengths == length), where=lengths * length > 0)
    score = np.maximum(1 - alike, 0)
    return Verdict(score, score > max(upper_fence(score, _LEAST_RANGE), np.quantile(score, _COMMON)))
