"""Downsampling that keeps spikes, for many series at once."""

import numpy as np
from numpy.typing import NDArray

CONTEXT = 30
"""Rows kept on each side of a series' highest peaks, so that zooming in shows their shape."""

_ROWS_PER_BUCKET = 4
"""Three for the bucket's lowest value, highest value and highest score, and one towards context."""


def downsample(rows: NDArray[np.void], quotas: int | NDArray, widths: NDArray[np.int64]) -> NDArray[np.void]:
    """Scored rows, ordered by series and time, with at most its quota (16 or more) left of each series.

    Where a series loses rows, its place in `widths` is raised to the width of its buckets.

    Buckets are aligned powers of two wide, so downsampling again as a stream grows loses no extreme
    that downsampling once at its end would keep.
    """
    order = np.lexsort((rows["time"], rows["series"]))
    series, time, value, score = (rows[name][order] for name in ("series", "time", "value", "score"))
    first, size = _runs(series)
    quota_of = np.broadcast_to(quotas, len(widths))
    quota = quota_of[series[first]]
    if (size <= quota).all():
        return rows[order]
    last = first + size - 1
    buckets = quota // _ROWS_PER_BUCKET - 2  # one for alignment, one for the series' first and last rows
    width_bits = np.ceil(np.log2((time[last] - time[first] + 1) / buckets)).clip(0).astype(np.int64)
    np.maximum.at(widths, series[first], np.where(size > quota, 1 << width_bits, 0))
    start, length = _runs(series, time >> np.repeat(width_bits, size))
    peaks = _highest(score, start, length)

    keep = np.repeat(size <= quota, size)
    for positions in (first, last, peaks, _highest(value, start, length), _highest(-value, start, length)):
        keep[positions] = True
    counts = (quota_of - np.bincount(series[keep], minlength=len(widths))) // (2 * CONTEXT)
    anchors = _best(peaks[score[peaks] > 1], series, score, counts)
    near = (anchors[:, None] + np.arange(-CONTEXT, CONTEXT + 1)).clip(0, len(keep) - 1)
    keep[near[series[near] == series[anchors, None]]] = True
    return rows[order[keep]]


def _runs(*columns: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal rows starts, and its length."""
    starts = np.ones(len(columns[0]), np.bool_)
    starts[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    first = np.flatnonzero(starts)
    return first, np.diff(first, append=len(starts))


def _highest(column: NDArray, start: NDArray[np.intp], length: NDArray[np.intp]) -> NDArray[np.intp]:
    """The position of each run's first maximum."""
    column = np.where(np.isnan(column), -np.inf, column)
    tops = np.flatnonzero(column == np.repeat(np.maximum.reduceat(column, start), length))
    return tops[np.searchsorted(tops, start)]


def _best(positions: NDArray[np.intp], series: NDArray, score: NDArray, counts: NDArray) -> NDArray[np.intp]:
    """Each series' highest-scoring positions, as many as `counts` has for it."""
    ranked = positions[np.lexsort((-score[positions], series[positions]))]
    first, size = _runs(series[ranked])
    return ranked[np.arange(len(ranked)) - np.repeat(first, size) < counts[series[ranked]]]
