"""A stream's history, whole and in time order, whichever kind of file it came from."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import NEVER, wall_clock
from monitor.sequence.dates import plausible_in_history


@dataclass(frozen=True, slots=True)
class Timeline:
    """A file's `label` column, for the series that share its rows."""

    keys: list[str]
    time: NDArray[np.int64]
    label: NDArray[np.int8]
    """1 in an incident, 0 outside, -1 where nobody has said."""


@dataclass(slots=True)
class Recording:
    source: str
    """The file or query, as messages name it."""
    stem: str
    """The name of its series, where the data gives none."""
    points: Batch
    refused: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    timelines: list[Timeline] = field(default_factory=list)

    def batches(self, size: int, breaks: Sequence[int] | NDArray[np.int64] = ()) -> Iterator[Batch]:
        """About `size` points at a time. An instant stays whole, and each of `breaks` starts a batch."""
        time, start = self.points.time, 0
        while start < len(time):
            clock = int(time[min(start + size, len(time)) - 1])
            if (ahead := bisect_right(breaks, time[start])) < len(breaks):
                clock = min(clock, int(breaks[ahead]) - 1)
            stop = int(np.searchsorted(time, clock, "right"))
            yield self.points.take(slice(start, stop), clock)
            start = stop


def usable_rows(time: NDArray[np.int64], refused: Counter[str], points: NDArray | None = None) -> NDArray:
    """The positions of the rows whose dates can be right, oldest first. Counts the others' `points`."""
    dated = time != NEVER
    usable = dated.copy()
    usable[dated] = plausible_in_history(time[dated], wall_clock())
    for reason, rows in (("no_timestamp", ~dated), ("impossible_date", dated & ~usable)):
        if count := int(rows.sum() if points is None else points[rows].sum()):
            refused[reason] += count
    rows = np.flatnonzero(usable)
    steps = np.diff(time[rows])
    if (steps >= 0).all():
        return rows
    if (steps <= 0).all():  # newest first: of two rows for one instant, the lower one was written first
        return rows[::-1]
    return rows[np.argsort(time[rows], kind="stable")]


def in_order(points: Batch, refused: Counter[str]) -> Batch:
    return points.rows(usable_rows(points.time, refused))
