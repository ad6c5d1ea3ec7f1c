"""Points in columns: what flows from the decoders through the point log into the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.core.clock import NEVER
from monitor.core.conventions import Units


@dataclass(frozen=True, slots=True)
class Batch:
    """Point `i` belongs to the series `keys[index[i]]`. Keys are distinct and may go unused."""

    keys: list[str]
    index: NDArray[np.int32]
    time: NDArray[np.int64]
    value: NDArray[np.float64]
    clock: int = NEVER
    """The tick: the stream's event time once these points are in. It lets silence be noticed."""
    counters: frozenset[str] = field(default_factory=frozenset)
    """Keys that their format declares to be cumulative counters."""
    detail: NDArray[np.object_] | None = None
    """Until it is shaped: each point's `Detail` or None, if any point has one."""
    units: Units = field(default_factory=dict)
    """What the source has declared so far, for these metrics and perhaps for others."""

    def __len__(self) -> int:
        return len(self.time)

    @classmethod
    def of(
        cls,
        keys: Sequence[str],
        time: ArrayLike,
        value: ArrayLike,
        clock: int = NEVER,
        counters: frozenset[str] = frozenset(),
        detail: NDArray[np.object_] | None = None,
    ) -> "Batch":
        """Build a batch from one key per point."""
        table: dict[str, int] = {}
        index = np.array([table.setdefault(key, len(table)) for key in keys], np.int32)
        times, values = np.asarray(time, np.int64), np.asarray(value, np.float64)
        return cls(list(table), index, times, values, clock, counters, detail)

    @classmethod
    def tick(cls, clock: int) -> "Batch":
        return cls.of([], [], [], clock)

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        """The batches' points one after another, with the latest of their clocks."""
        if len(batches) < 2:
            return batches[0] if batches else cls.tick(NEVER)
        table: dict[str, int] = {}
        index = [
            np.array([table.setdefault(key, len(table)) for key in batch.keys], np.int32)[batch.index]
            for batch in batches
        ]
        detailed = any(batch.detail is not None for batch in batches)
        return cls(
            list(table),
            np.concatenate(index),
            np.concatenate([batch.time for batch in batches]),
            np.concatenate([batch.value for batch in batches]),
            max(batch.clock for batch in batches),
            frozenset().union(*(batch.counters for batch in batches)),
            np.concatenate([batch.details() for batch in batches]) if detailed else None,
            {name: unit for batch in batches for name, unit in batch.units.items()},
        )

    def details(self) -> NDArray[np.object_]:
        return np.empty(len(self), object) if self.detail is None else self.detail

    def rows(self, rows: NDArray | slice) -> "Batch":
        """The chosen rows, with all of the keys."""
        detail = None if self.detail is None else self.detail[rows]
        index, time, value = self.index[rows], self.time[rows], self.value[rows]
        return replace(self, index=index, time=time, value=value, detail=detail)

    def take(self, rows: NDArray | slice, clock: int | None = None) -> "Batch":
        """The chosen rows (a mask, positions or a slice), with only the keys that they use."""
        part = self.rows(rows)
        used = np.bincount(part.index) > 0
        keys = [self.keys[i] for i in np.flatnonzero(used).tolist()]
        return replace(
            part,
            keys=keys,
            index=(np.cumsum(used, dtype=np.int32) - 1)[part.index],
            clock=self.clock if clock is None else clock,
            counters=self.counters.intersection(keys) if self.counters else self.counters,
        )
