"""A native histogram's buckets, which come and go, as the fixed ones of a classic histogram."""

import math
from collections.abc import Iterable

from monitor.core.conventions import SECONDS, by_name

_POWERS = range(-11, 7)
"""Of two, in seconds. Every exponential schema from 0 up has these among its bounds."""
_SLACK = 1 + 1e-9


def classic_buckets(name: str, count: float, buckets: Iterable[tuple[float, float]]) -> dict[str, float]:
    """By `le`, from each bucket's upper bound and its own count. Only a latency needs them."""
    meaning = by_name(f"{name}_sum")
    if meaning.role != "latency":
        return {}
    shift = round(-math.log2(SECONDS.get(meaning.unit or "", 1.0)))
    left, classic = sorted(buckets), {"+Inf": count}
    for power in reversed(_POWERS):
        bound = 2.0 ** (power + shift)
        while left and left[-1][0] > bound * _SLACK:
            count -= left.pop()[1]
        classic[repr(bound)] = count
    return classic
