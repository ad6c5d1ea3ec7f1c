"""A histogram's rate, mean and quantiles, over the interval since its last reading."""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from operator import lt, sub

import msgspec

from monitor.core.clock import SECOND
from monitor.core.details import Histogram


class Seen(msgspec.Struct, array_like=True, gc=False):
    reading: Histogram
    time: int
    count: float
    step: int


def statistics(seen: Seen, last: Seen | None) -> list[float | None]:
    """Empty if what is new in a reading cannot be told, as for the first one and after a reset."""
    reading, count, total = seen.reading, seen.count, seen.reading.sum
    ranks = list(accumulate(reading.counts))  # the observations up to each bound, and then in all
    start = reading.start if 0 < reading.start < seen.time else None
    if last is None:
        if reading.cumulative or start is None:
            return []
    elif not reading.cumulative:
        start = start or last.time
    elif start is None or start < last.time:  # otherwise it has restarted, and says when
        start, count, earlier = last.time, count - last.count, last.reading.sum
        if count < 0:
            return []
        total = None if total is None or earlier is None else total - earlier
        ranks = list(map(sub, ranks, _ranks_at(reading.bounds, last.reading)))
        if any(map(lt, ranks, [0, *ranks])):  # the buckets were redrawn
            ranks = [0]
    mean = total / count if count > 0 and total is not None else None
    levels = reading.quantiles if reading.bounds and ranks[-1] > 0 else ()
    quantiles = (_quantile(level, reading.bounds, ranks) for level in levels)
    return [count * SECOND / (seen.time - start), mean, *quantiles]


def _ranks_at(bounds: list[float], reading: Histogram) -> list[int]:
    """A reading's ranks at other bounds: an exponential histogram merges buckets as its range grows."""
    if bounds == reading.bounds and reading.counts:
        return list(accumulate(reading.counts))
    ranks = [0, *accumulate(reading.counts)]
    # A bound of zero is given twice, around the bucket of exact zeros.
    doubled = {bound for bound, following in pairwise(reading.bounds) if bound == following}
    found = [
        bisect_right(reading.bounds, bound) - (bound == following and bound in doubled)
        for bound, following in zip(bounds, [*bounds[1:], None], strict=False)
    ]
    return [*(ranks[position] for position in found), ranks[-1]]


def _quantile(quantile: float, bounds: list[float], ranks: list[int]) -> float:
    """Interpolated inside its bucket, as by PromQL's histogram_quantile."""
    rank = quantile * ranks[-1]
    bucket = bisect_left(ranks, rank)
    if bucket >= len(bounds):
        return bounds[-1]
    lower, below = (bounds[bucket - 1], ranks[bucket - 1]) if bucket else (min(bounds[0], 0.0), 0)
    return lower + (bounds[bucket] - lower) * (rank - below) / (ranks[bucket] - below)
