"""A stream's history, whichever source it came from. It waits on disk, so a long one takes no more memory."""

import pickle
import weakref
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import NEVER, wall_clock
from monitor.core.errors import MonitorError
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

    def __init__(self, source: str, stem: str, points: Batch | None = None) -> None:
        self.source, self.stem = source, stem
        self.refused: Counter[str] = Counter()
        self.notes: list[str] = []
        self.timelines: list[Timeline] = []
        self.end = NEVER
        self._numbers: dict[str, int] = {}
        self._counters: set[str] = set()
        self._units: dict[str, str] = {}
        self._count = 0
        self._spans: list[tuple[int, int]] = []
        self._places: list[Any] = []
        """The first part's columns, and then where each other part's are in the file."""
        self._file: IO[bytes] | None = None
        if points is not None:
            self.add(points)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> list[str]:
        return list(self._numbers)

    @property
    def start(self) -> int:
        return min(self._spans)[0]

    @property
    def points(self) -> Batch:
        """All of them at once. `batches` takes less memory."""
        return Batch.join([*self.in_order(len(self))])

    def add(self, part: Batch) -> None:
        """The first part stays in memory, as most files have no other."""
        part, numbers = part.rows(dated_rows(part.time, self.refused)), self._numbers
        index = np.array([numbers.setdefault(key, len(numbers)) for key in part.keys], np.int32)[part.index]
        self._counters |= part.counters
        self._units |= part.units
        if len(part):
            columns = (index, part.time, part.value, part.detail)
            self._places.append(self._write(columns) if self._places else columns)
            self._spans.append((int(part.time[0]), int(part.time[-1])))
            self._count, self.end = self._count + len(part), max(self.end, self._spans[-1][1])

    def rename(self, names: Mapping[str, str]) -> None:
        self._numbers = {names[key]: number for key, number in self._numbers.items()}
        self._counters = {names[key] for key in self._counters}
        for timeline in self.timelines:
            timeline.keys[:] = [names[key] for key in timeline.keys]

    def finish(self, span: str = "") -> "Recording":
        """Without the points whose dates cannot be right. Raises MonitorError if that leaves none."""
        if kept := self._plausible():
            return kept
        reasons = ", ".join(reason.replace("_", " ") for reason in self.refused)
        lack = f"no usable points ({reasons})" if reasons else f"no points{span}"
        raise MonitorError("; ".join([f"{self.source} has {lack}", *self.notes[:1]]))

    def _plausible(self) -> "Recording":
        if not self._spans or plausible(np.array([self.start, self.end]), wall_clock()).all():
            return self
        times = reduce(np.union1d, (part.time for part in self._parts()), np.empty(0, np.int64))
        wrong = times[~plausible_in_history(times, wall_clock())]
        if not len(wrong):
            return self
        kept = Recording(self.source, self.stem)
        kept.refused, kept.notes = self.refused, self.notes
        for part in self._parts():
            kept.add(part.rows(~np.isin(part.time, wrong)))
        kept.refused["impossible_date"] += len(self) - len(kept)
        for line in self.timelines:
            rows = ~np.isin(line.time, wrong)
            kept.timelines.append(Timeline(line.keys, line.time[rows], line.label[rows]))
        return kept

    def batches(self, size: int, breaks: Sequence[int] | NDArray[np.int64] = ()) -> Iterator[Batch]:
        """About `size` points at a time. An instant stays whole, and each of `breaks` starts a batch."""
        for points in self.in_order(size):
            time, start = points.time, 0
            while start < len(time):
                clock = int(time[start + size - 1 if start + 2 * size <= len(time) else -1])
                if (ahead := bisect_right(breaks, time[start])) < len(breaks):
                    clock = min(clock, int(breaks[ahead]) - 1)
                stop = int(np.searchsorted(time, clock, "right"))
                yield points.take(slice(start, stop), clock)
                start = stop

    def _parts(self, backwards: bool = False) -> Iterator[Batch]:
        keys, counters = self.keys, frozenset(self._counters)
        for place in reversed(self._places) if backwards else self._places:
            if self._file and isinstance(place, int):
                self._file.seek(place)
                place = pickle.load(self._file)
            index, time, value, detail = place
            yield Batch(keys, index, time, value, NEVER, counters, detail, self._units)

    def in_order(self, least: int) -> Iterator[Batch]:
        """All the points in time order, `least` or more at a time, with no instant divided.

        A point is held only while a later part has an earlier one.
        """
        spans = self._spans
        backwards = all(after[1] <= before[0] for before, after in pairwise(spans))
        backwards = backwards and bool(spans) and spans[-1][0] < spans[0][0]
        starts = [start for start, _ in (spans if backwards else spans[::-1])]
        floors = [*accumulate([self.end + 1, *starts[:-1]], min)][::-1]
        held: list[Batch] = []
        for part, floor in zip(self._parts(backwards), floors, strict=False):
            held.append(part)
            ripe = sum(int(np.searchsorted(each.time, floor)) for each in held)
            if floor > self.end or ripe >= max(least, sum(map(len, held)) // 4):
                points = Batch.join(held)
                if (np.diff(points.time) < 0).any():
                    points = points.rows(np.argsort(points.time, kind="stable"))
                held = [points.rows(np.arange(ripe, len(points)))]
                yield points.rows(slice(ripe))

    def _write(self, columns: tuple[Any, ...]) -> int:
        try:
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115, as it lasts as long as the recording
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, 2)
            pickle.dump(columns, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            cause = f"{error.strerror}; set TMPDIR to a folder with more room"
            raise MonitorError(f"cannot keep a long file's points in {gettempdir()}: {cause}") from None
        return place


def dated_rows(
    time: NDArray[np.int64], refused: Counter[str], points: NDArray | None = None
) -> NDArray | slice:
    """The rows that have a time, oldest first. Counts the others, or their `points[column, row]`."""
    undated = time == NEVER
    if not undated.any() and (time[1:] >= time[:-1]).all():
        return slice(None)
    if count := int(undated.sum() if points is None else points[:, undated].sum()):
        refused["no_timestamp"] += count
    rows = np.flatnonzero(~undated)
    steps = np.diff(time[rows])
    if steps.any() and (steps <= 0).all():  # newest first: of two rows for one instant, the lower is older
        return rows[::-1]
    return rows[np.argsort(time[rows], kind="stable")]
