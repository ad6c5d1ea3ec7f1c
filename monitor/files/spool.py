"""Points that wait on disk between being read and being played, so that a long file takes no more memory."""

import pickle
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, pairwise
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError


class Spool:
    """Takes parts that are each in time order. The first stays in memory, as most files have no other."""

    def __init__(self) -> None:
        self.end = NEVER
        self._numbers: dict[str, int] = {}
        self._counters: set[str] = set()
        self._units: dict[str, str] = {}
        self._count = 0
        self._spans: list[tuple[int, int]] = []
        self._places: list[Any] = []
        """The first part's columns, and then where each other part's are in the file."""
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> list[str]:
        return list(self._numbers)

    @property
    def start(self) -> int:
        return min(self._spans)[0]

    def add(self, part: Batch) -> None:
        numbers = self._numbers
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

    def parts(self, backwards: bool = False) -> Iterator[Batch]:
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
        for part, floor in zip(self.parts(backwards), floors, strict=False):
            held.append(part)
            ripe = sum(int(np.searchsorted(each.time, floor)) for each in held)
            if floor > self.end or ripe >= max(least, sum(map(len, held)) // 4):
                points = _merged(held)
                held = [points.rows(np.arange(ripe, len(points)))]
                yield points.rows(slice(ripe))

    def _write(self, columns: tuple[Any, ...]) -> int:
        try:
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115, as it lasts as long as the spool
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, 2)
            pickle.dump(columns, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            cause = f"{error.strerror}; set TMPDIR to a folder with more room"
            raise MonitorError(f"cannot keep a long file's points in {gettempdir()}: {cause}") from None
        return place


def _merged(parts: list[Batch]) -> Batch:
    """The parts have the same keys."""
    if len(parts) == 1:
        return parts[0]
    names = ("index", "time", "value")
    columns: dict[str, Any] = {name: np.concatenate([getattr(p, name) for p in parts]) for name in names}
    if any(part.detail is not None for part in parts):
        columns["detail"] = np.concatenate([part.details() for part in parts])
    points = replace(parts[0], **columns)
    return points.rows(np.argsort(points.time, kind="stable")) if (np.diff(points.time) < 0).any() else points
