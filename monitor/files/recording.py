"""A stream's history in time order, whichever kind of file it came from."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import NEVER, wall_clock
from monitor.files.spool import Spool
from monitor.sequence.dates import plausible, plausible_in_history


@dataclass(frozen=True, slots=True)
class Timeline:
    """A file's `label` column, for the series that share its rows."""

    keys: list[str]
    time: NDArray[np.int64]
    label: NDArray[np.int8]
    """1 in an incident, 0 outside, -1 where nobody has said."""


class Recording:
    """`source` is the file or query, as messages name it. `stem` names its series where the data does not."""

    def __init__(
        self,
        source: str,
        stem: str,
        points: Batch | None = None,
        refused: Counter[str] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.source, self.stem = source, stem
        self.spool = Spool()
        if points is not None:
            self.spool.add(points)
        self.refused = Counter() if refused is None else refused
        self.notes = list(notes)
        self.timelines: list[Timeline] = []

    @property
    def points(self) -> Batch:
        """All of them at once. `batches` takes less memory."""
        return Batch.join([*self.spool.in_order(len(self.spool))])

    def batches(self, size: int, breaks: Sequence[int] | NDArray[np.int64] = ()) -> Iterator[Batch]:
        """About `size` points at a time. An instant stays whole, and each of `breaks` starts a batch."""
        for points in self.spool.in_order(size):
            time, start = points.time, 0
            while start < len(time):
                clock = int(time[start + size - 1 if start + 2 * size <= len(time) else -1])
                if (ahead := bisect_right(breaks, time[start])) < len(breaks):
                    clock = min(clock, int(breaks[ahead]) - 1)
                stop = int(np.searchsorted(time, clock, "right"))
                yield points.take(slice(start, stop), clock)
                start = stop

    def drop_impossible_dates(self) -> None:
        spool = self.spool
        if not len(spool) or plausible(np.array([spool.start, spool.end]), wall_clock()).all():
            return
        times = reduce(np.union1d, (part.time for part in spool.parts()), np.empty(0, np.int64))
        wrong = times[~plausible_in_history(times, wall_clock())]
        if len(wrong):
            self.spool = Spool()
            for part in spool.parts():
                self.spool.add(part.rows(~np.isin(part.time, wrong)))
            self.refused["impossible_date"] += len(spool) - len(self.spool)
            for number, line in enumerate(self.timelines):
                kept = ~np.isin(line.time, wrong)
                self.timelines[number] = Timeline(line.keys, line.time[kept], line.label[kept])


def dated_rows(time: NDArray[np.int64], refused: Counter[str], points: NDArray | None = None) -> NDArray:
    """The positions of the rows that have a time, oldest first. Counts the others' `points`."""
    undated = time == NEVER
    if count := int(undated.sum() if points is None else points[undated].sum()):
        refused["no_timestamp"] += count
    rows = np.flatnonzero(~undated)
    steps = np.diff(time[rows])
    if (steps >= 0).all():
        return rows
    if (steps <= 0).all():  # newest first: of two rows for one instant, the lower one was written first
        return rows[::-1]
    return rows[np.argsort(time[rows], kind="stable")]


def in_order(points: Batch, refused: Counter[str]) -> Batch:
    """The points whose dates can be right, oldest first. Counts the others."""
    recording = Recording("", "", points.rows(dated_rows(points.time, refused)), refused)
    recording.drop_impossible_dates()
    return recording.points
