"""What the steps of shaping share."""

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE

SWEEP = HOUR
"""Silent series are forgotten on the hour of event time, so batch boundaries play no part in it."""
LONGEST_IDLE = 8 * DAY
"""How long a count goes on as zeros. A weekly job must not be forgotten between its runs."""
LATEST = 5 * MINUTE
"""How late a point may be and still join the open window."""
MEMO_BYTES = 64 << 20
NONE = -1

Mine = Callable[[str | int], bool]
"""Whether to keep what is known of a series that a step makes, or of an OpenTelemetry resource.

A step's `load` adds to what it holds. So shards can each take a part of a state, and parts can be joined.
"""
Times = TypeVar("Times", int, NDArray[np.int64])


def patience(step: Times) -> Times:
    """How long a silent series is remembered, given its step, or 0 if it has had only one point."""
    return 3 * step + DAY * (step == 0) + HOUR


def splice(batch: Batch, kept: NDArray[np.bool_], made: Batch, now: NDArray[np.int64]) -> Batch:
    """The batch's kept rows, with each point of `made` put before the first row whose `now` is past it."""
    rows = np.flatnonzero(kept)
    if len(rows) < len(batch):
        batch = batch.take(rows)
    if not len(made):
        return batch
    before = np.searchsorted(now, made.time, "right")
    order = np.argsort(np.concatenate([2 * rows + 1, 2 * before]), kind="stable")
    return Batch.join([batch, made]).rows(order)


def by_hour(rows: NDArray[np.intp], now: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    """The rows, cut at each `SWEEP`."""
    return np.split(rows, np.flatnonzero(np.diff(now[rows] // SWEEP)) + 1) if len(rows) else []


class Slots:
    """A row of state for each series, numbered by their first points, which fixes the order of sums."""

    def __init__(self, blank: NDArray, room: int = sys.maxsize) -> None:
        self.keys: list[str] = []
        self.numbers: dict[str, int] = {}
        self._blank, self._room = blank, room
        self._rows = np.zeros((0, *blank.shape), blank.dtype)

    @property
    def rows(self) -> NDArray:
        return self._rows[: len(self.keys)]

    def add(self, key: str) -> int:
        """The key's slot, whose row is blank if it is new."""
        slot = self.numbers.setdefault(key, len(self.keys))
        if slot == len(self.keys):
            self.keys.append(key)
            if slot == len(self._rows):
                self._rows = np.resize(self._rows, (2 * slot + 1, *self._blank.shape))
            self._rows[slot] = self._blank
        return slot

    def find(self, keys: Sequence[str], index: NDArray, admit: Callable[[str, int, int], None]) -> NDArray:
        """Each point's slot, or NONE past the room. `admit` gets each new key, its slot and first point."""
        used, slots, find = np.flatnonzero(np.bincount(index)), np.empty(len(keys), np.intp), self.numbers.get
        slots[used] = [find(keys[each], NONE) for each in used.tolist()]
        if len(self.keys) < self._room and (unknown := slots[used] == NONE).any():
            for point in np.sort(np.unique(index, return_index=True)[1][unknown]).tolist():
                if (key := keys[index[point]]) not in self.numbers and len(self.keys) < self._room:
                    admit(key, self.add(key), point)
                slots[index[point]] = find(key, NONE)
        return slots[index]

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Forget the others, and close the gaps."""
        if not kept.all():
            self._rows, self.keys = self.rows[kept], list(compress(self.keys, kept.tolist()))
            self.numbers = {key: slot for slot, key in enumerate(self.keys)}

    def parse(self, keys: list[str], saved: bytes) -> NDArray:
        """Saved rows. Those of an earlier format lack the last fields, which are then zero."""
        rows = np.zeros((len(keys), *self._blank.shape), self._blank.dtype)
        if keys:
            given = np.frombuffer(saved, np.uint8).reshape(rows.size, -1)
            rows.view(np.uint8).reshape(rows.size, -1)[:, : given.shape[1]] = given
        return rows

    def join(self, keys: list[str], rows: NDArray, wanted: Iterable[bool]) -> NDArray:
        """Add those of the wanted rows whose keys are new. Gives the slot of each, or NONE."""
        is_new = (want and key not in self.numbers for key, want in zip(keys, wanted, strict=True))
        new = np.fromiter(is_new, bool)
        first, self._rows = len(self.keys), np.concatenate([self.rows, rows[new]])
        self.keys += compress(keys, new.tolist())
        self.numbers |= {key: slot for slot, key in enumerate(self.keys[first:], first)}
        return np.where(new, first + np.cumsum(new) - 1, NONE)
