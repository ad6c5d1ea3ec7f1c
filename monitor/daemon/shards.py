"""Which shard of the point log a unit belongs to."""

import hashlib
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.engine.engine import Engine
from monitor.store.records import Columns, Entry

_POINTS_AN_ENTRY = 5000


def shard_of(unit: str, shards: int) -> int:
    """Part of the stored format: it must never change."""
    return int.from_bytes(hashlib.blake2b(unit.encode(), digest_size=8).digest(), "little") % shards


class Router:
    """Sends each point to the shards of the units that it feeds, and the clock to all."""

    def __init__(self, settings: Settings, shards: int) -> None:
        self._shards = shards
        self._units_of = Engine(settings).units_of
        self._route = lru_cache(2 * settings.limits.series)(self._shards_of)

    def entries(
        self, batch: Batch, before: int, flags: Entry, was_caught_up: bool
    ) -> list[tuple[int, Entry]]:
        """A long batch makes several entries. Only the last moves the clock, or ends a backlog."""
        early = replace(flags, caught_up=flags.caught_up and was_caught_up)
        entries = []
        for shard, part in enumerate(self._split(batch)):
            cuts = range(0, len(part), _POINTS_AN_ENTRY)
            for start in cuts[:-1]:
                piece = part.take(slice(start, start + _POINTS_AN_ENTRY), before)
                entries.append((shard, replace(early, points=Columns.of(piece))))
            last = part.take(slice(cuts[-1], None)) if len(cuts) > 1 else part
            entries.append((shard, replace(flags, points=Columns.of(last))))
        return entries

    def _split(self, batch: Batch) -> list[Batch]:
        if self._shards == 1:
            return [batch]
        wanted = np.frombuffer(b"".join(map(self._route, batch.keys)), np.bool_).reshape(-1, self._shards)
        return [batch.take(wanted[batch.index, shard]) for shard in range(self._shards)]

    def _shards_of(self, key: str) -> bytes:
        wanted = bytearray(self._shards)
        for unit in self._units_of(key):
            wanted[shard_of(unit, self._shards)] = True
        return bytes(wanted)
