"""Which series gives up its place when a pool is full."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from monitor.core.batch import Batch
from monitor.core.conventions import signal_of
from monitor.engine.runtime.table import Table

UNPROVEN_SHARE, FEW_POINTS = 0.1, 12
"""While live series of one point hold this share of the places, only a series of so few points makes room."""


def is_signal(key: str) -> bool:
    return ":" in key and bool(signal_of(key.partition("{")[0])[1])


class Room:
    """For one batch. The tables are searched only if a place is asked for."""

    def __init__(self, tables: Sequence[Table], batch: Batch) -> None:
        self.tables, self._batch = tables, batch
        self.displaced: set[str] = set()
        """The signals that gave way, which may have points in the batch."""
        self.unproven = 0
        """How many series the batch has added with one point each."""

    def spare_key(self, newcomer: str) -> str | None:
        """The least learned silent series with no open alert. Or else a signal gives way to a raw series."""
        if self._idle:
            crowded = self._unproven_before + self.unproven >= self._most_unproven
            if not crowded or self._idle[-1][0] <= FEW_POINTS:
                return self._idle.pop()[2]
        if is_signal(newcomer) or not self._signals:
            return None
        self.displaced.add(key := self._signals.pop()[1])
        return key

    @cached_property
    def _signals(self) -> list[tuple[int, str]]:
        """Those that report and do not fire, with their points. The first to go stands last."""
        found = []
        for table in self.tables:
            records = table.records
            calm, received = records["live"] & ~records["incident"]["firing"], records["intake"]["received"]
            found += [
                (int(received[at]), key) for key, at in table.slot_of.items() if is_signal(key) and calm[at]
            ]
        return sorted(found, reverse=True)

    @cached_property
    def _idle(self) -> list[tuple[int, int, str]]:
        """The points received, the deadline and the key of each. The first to go stands last."""
        busy = {self._batch.keys[series] for series in np.unique(self._batch.index).tolist()}
        found = []
        for table in self.tables:
            slots, records = table.evictable(), table.records
            keys = map(table.keys.__getitem__, slots.tolist())
            received, due = records["intake"]["received"][slots].tolist(), records["due"][slots].tolist()
            found += [each for each in zip(received, due, keys, strict=True) if each[2] not in busy]
        return sorted(found, reverse=True)

    @cached_property
    def _unproven_before(self) -> int:
        tables = (table.records for table in self.tables)
        return sum(int((each["live"] & (each["intake"]["received"] == 1)).sum()) for each in tables)

    @property
    def _most_unproven(self) -> float:
        return UNPROVEN_SHARE * self.tables[0].settings.limits.series
