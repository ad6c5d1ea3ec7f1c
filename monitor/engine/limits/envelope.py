"""A series' lowest and highest value in each bucket of time, at five scales from minutes to days."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.core.records import Record, Singles

WIDTHS = (MINUTE, 8 * MINUTE, HOUR, 4 * HOUR, DAY)
BUCKETS = 48


class Envelope(Record):
    first_time: int
    last_time: int
    origin: float  # the first value; the others are kept relative to it, for precision
    low: Annotated[Singles, len(WIDTHS), BUCKETS]  # oldest first; NaN for a bucket without points
    high: Annotated[Singles, len(WIDTHS), BUCKETS]
    begun: bool


@kernel
def add_point(envelope: Envelope, time: int, value: float) -> None:
    """Points come in time order."""
    if not envelope.begun:
        envelope.first_time, envelope.origin = time, value
    value -= envelope.origin
    for scale in range(len(WIDTHS)):
        low, high = envelope.low[scale], envelope.high[scale]
        passed = time // WIDTHS[scale] - envelope.last_time // WIDTHS[scale] if envelope.begun else BUCKETS
        if passed:
            for bucket in range(BUCKETS):
                kept = bucket + passed < BUCKETS
                low[bucket] = low[bucket + passed] if kept else np.nan
                high[bucket] = high[bucket + passed] if kept else np.nan
            low[-1] = high[-1] = value
        low[-1], high[-1] = min(low[-1], value), max(high[-1], value)
    envelope.last_time, envelope.begun = time, True


@kernel
def face_limit(envelope: Envelope, scale: int, limit: float, side: int, near: NDArray, far: NDArray) -> None:
    """Write each bucket's extremes as heights: 0 is the limit, and inside it is below 0.

    `side` is 1 for an upper limit and -1 for a lower one, so that a fill is a climb in either case.
    """
    for bucket in range(BUCKETS):
        low = side * (envelope.low[scale, bucket] + envelope.origin - limit)
        high = side * (envelope.high[scale, bucket] + envelope.origin - limit)
        near[bucket], far[bucket] = (high, low) if side > 0 else (low, high)
