"""Which shard of the point log a unit belongs to."""

import hashlib
from dataclasses import replace as replace_field
from functools import lru_cache

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.engine.engine import Engine
from monitor.shape import Shaper
from monitor.store.records import Columns, Entry

_POINTS_AN_ENTRY = 40_000
"""In a backlog, the more points of one series come together, the longer its model stays in the cache."""


def shard_of(unit: str, shards: int) -> int:
    """Part of the stored format: it must never change."""
    return int.from_bytes(hashlib.blake2b(unit.encode(), digest_size=8).digest(), "little") % shards


class Router:
    """Sends each point to the shards of the units that it feeds, and the clock to all."""

    def __init__(self, settings: Settings, shards: int) -> None:
        self._shards = shards
        self._units_of = Engine(settings).units_of
        self._shaped = Shaper(settings).touches
        self._route = lru_cache(2 * settings.limits.series)(self._shards_of)

    def entries(
        self, batch: Batch, before: int, flags: Entry, was_caught_up: bool
    ) -> list[tuple[int, Entry]]:
        """A long batch makes several entries. Only the last moves the clock, or ends a backlog."""
        early = replace(flags, caught_up=flags.caught_up and was_caught_up)
        if flags.watermark is not None:
            early = Entry(waits=True)
        entries = []
        parts = [batch] if self._shards == 1 else self._split(batch, self._wanted(batch)[:, :-1])
        for shard, part in enumerate(parts):
            cuts = range(0, len(part), _POINTS_AN_ENTRY)
            for start in cuts[:-1]:
                piece = part.take(slice(start, start + _POINTS_AN_ENTRY), before)
                entries.append((shard, replace(early, points=Columns.of(piece))))
            last = part.take(slice(cuts[-1], None)) if len(cuts) > 1 else part
            entries.append((shard, replace(flags, points=Columns.of(last))))
        return entries

    def divide(self, batch: Batch) -> tuple[list[tuple[int, Entry]], Batch]:
        """For one reader of several: entries that wait for the leader, and the points that it must shape."""
        wanted = self._wanted(batch)
        if batch.detail is not None:
            wanted[:, -1] |= np.fromiter((detail is not None for detail in batch.detail), np.bool_)
        wanted[wanted[:, -1], :-1] = False
        *parts, to_shape = self._split(batch, wanted)
        entries = [
            (shard, Entry(Columns.of(replace_field(part, detail=None)), waits=True))
            for shard, part in enumerate(parts)
            if len(part)
        ]
        return entries, to_shape

    def _wanted(self, batch: Batch) -> NDArray[np.bool_]:
        """A row for each point, with a column for each shard and a last one for the shaper."""
        rows = np.frombuffer(b"".join(map(self._route, batch.keys)), np.bool_)
        return rows.reshape(-1, self._shards + 1)[batch.index]

    def _split(self, batch: Batch, wanted: NDArray[np.bool_]) -> list[Batch]:
        return [batch.take(column) for column in wanted.T]

    def _shards_of(self, key: str) -> bytes:
        wanted = bytearray(self._shards)
        for unit in self._units_of(key):
            wanted[shard_of(unit, self._shards)] = True
        return bytes([*wanted, self._shaped(key)])
