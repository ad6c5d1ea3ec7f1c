"""Tail calibration: the size that a statistic is not expected to reach, going by its own upper tail.

The tail is extended from the 90th and 99th percentiles as a power law. So the limit lies near
six standard deviations for Gaussian noise, and much further out for a statistic that is prone to spikes.
"""

from typing import Annotated

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.records import Doubles, Record

LOWEST_OCTAVE, OCTAVES, BINS_AN_OCTAVE = -8, 20, 6
BINS = OCTAVES * BINS_AN_OCTAVE
DECADES = 2
"""How much rarer than the 99th percentile the limit is, if the tail does follow a power law."""
STEEPEST = 3.0
"""The most that a decade may multiply the size by. A statistic that is mostly 0 would give no bound."""
YOUTH = 4.0
"""The limit is widened by this over the root of the samples, since a short past hides extremes."""
MEMORY_SAMPLES, MEMORY_TIME = 1024, 2 * DAY
"""The past counts half after both. Until then it fades faster, because early models fit badly."""


class Tail(Record):
    counts: Annotated[Doubles, BINS]
    limit: float
    seen: int
    seen_at_fade: int
    faded_at: int


@kernel
def observe(tail: Tail, size: float) -> None:
    place = (np.log2(max(size, 2.0**LOWEST_OCTAVE)) - LOWEST_OCTAVE) * BINS_AN_OCTAVE
    tail.counts[int(min(place, BINS - 1))] += 1
    tail.seen += 1


@kernel
def update_limit(tail: Tail, time: int) -> None:
    total = tail.counts.sum()
    if total == 0:
        return
    high, higher = _exceeded_by(tail, 0.1 * total), _exceeded_by(tail, 0.01 * total)
    tail.limit = higher * min(higher / high, STEEPEST) ** DECADES * (1 + YOUTH / np.sqrt(total))
    fresh = tail.seen - tail.seen_at_fade
    young = tail.seen <= 2 * MEMORY_SAMPLES and fresh >= tail.seen_at_fade
    if young or (fresh >= MEMORY_SAMPLES and time - tail.faded_at >= MEMORY_TIME):
        tail.counts[:] *= 0.25 if young else 0.5
        tail.seen_at_fade, tail.faded_at = tail.seen, time


@kernel
def _exceeded_by(tail: Tail, count: float) -> float:
    above, place = 0.0, BINS - 1
    while place > 0 and above + tail.counts[place] < count:
        above += tail.counts[place]
        place -= 1
    inside = 1 - (count - above) / tail.counts[place]
    return 2.0 ** (LOWEST_OCTAVE + (place + inside) / BINS_AN_OCTAVE)
