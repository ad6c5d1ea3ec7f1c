"""Which shard of the point log a unit belongs to, and which shapes a point."""

from dataclasses import replace as replace_field

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.config.signals import shaped_with
from monitor.core.batch import Batch
from monitor.core.details import Origin
from monitor.core.hashing import stable_hash
from monitor.core.memo import Memo
from monitor.engine.engine import Engine
from monitor.shape.shaper import FORMATS, RULES, Shaper
from monitor.store.records import Columns, Entry

_POINTS_AN_ENTRY = 40_000
"""In a backlog, the more points of one series come together, the longer its model stays in the cache."""
_MEMO_BYTES_A_SERIES = 600

Addressed = list[tuple[int, Entry]]


def shard_of(unit: str, shards: int) -> int:
    """Part of the stored format: it must never change."""
    return int.from_bytes(stable_hash(unit, 8), "little") % shards


def shapes(shard: int, shards: int, subject: str | int) -> bool:
    """Whether a shard shapes a series or an OpenTelemetry resource. Old state has 0, which all keep."""
    if isinstance(subject, int):
        return not subject or subject % shards == shard
    return _home(subject, shards) == shard


def stages_of(entries: Addressed) -> frozenset[int]:
    return frozenset(entry.stage for _, entry in entries if entry.stage is not None)


def _home(key: str, shards: int) -> int:
    return shard_of(f"series:{shaped_with(key)}", shards)


class Router:
    """Sends each point to the shards of the units that it feeds, and the clock to all."""

    def __init__(self, settings: Settings, shards: int) -> None:
        self._shards = shards
        self._units_of, self._outcomes = Engine(settings).units_of, Shaper(settings).outcomes
        budget = _MEMO_BYTES_A_SERIES * settings.limits.series
        self._to_score, self._to_shape = Memo(self._scorers, budget), Memo(self._shapers, budget)
        self._homes: Memo[str, int] = Memo(lambda key: _home(key, shards), budget)
        self._rows: dict[bytes, bytes] = {}

    def entries(self, batch: Batch, before: int, flags: Entry, was_caught_up: bool) -> Addressed:
        """A long batch makes several entries. Only the last moves the clock, or ends a backlog."""
        early = replace(flags, caught_up=flags.caught_up and was_caught_up)
        entries = []
        wanted = self._wanted(self._to_score, batch).T if self._shards > 1 else None
        for shard, part in enumerate([batch] if wanted is None else map(batch.take, wanted)):
            cuts = range(0, len(part), _POINTS_AN_ENTRY)
            for start in cuts[:-1]:
                piece = part.take(slice(start, start + _POINTS_AN_ENTRY), before)
                entries.append((shard, replace(early, points=Columns.of(piece))))
            last = part.take(slice(cuts[-1], None)) if len(cuts) > 1 else part
            entries.append((shard, replace(flags, points=Columns.of(last))))
        return entries

    def divide(self, batch: Batch) -> Addressed:
        """For one writer of several: entries that wait for a stage of shaping, or else for scoring."""
        entries = []
        if batch.detail is not None:
            homes = np.array(self._format_homes(batch), np.int64)
            entries += _waiting(batch, homes[:, None] == np.arange(self._shards), FORMATS)
            batch = replace_field(batch, detail=None).take(homes < 0)
        wanted = self._wanted(self._to_shape, batch)
        if (taken := np.asarray(wanted.any(axis=1))).any():
            entries += _waiting(batch, wanted, RULES)
            batch = batch.take(~taken)
        return entries + self.for_scoring(batch)

    def for_scoring(self, batch: Batch) -> Addressed:
        return _waiting(batch, self._wanted(self._to_score, batch), None)

    def made_in(self, shard: int, batch: Batch) -> Batch:
        """Of what the rules gave a shard, the series for which it was sent every source."""
        own = np.fromiter(map(self._homes.__getitem__, batch.keys), np.int64, len(batch.keys)) == shard
        return batch if own.all() else batch.take(own[batch.index])

    def _format_homes(self, batch: Batch) -> list[int]:
        homes, keys, shards = self._homes, batch.keys, self._shards
        return [
            detail.resource % shards if isinstance(detail, Origin) else homes[keys[index]] if detail else -1
            for detail, index in zip(batch.details().tolist(), batch.index.tolist(), strict=True)
        ]

    def _wanted(self, rows: Memo[str, bytes], batch: Batch) -> NDArray[np.bool_]:
        """A row for each point, with a column for each shard."""
        by_key = np.frombuffer(b"".join(map(rows.__getitem__, batch.keys)), np.bool_)
        return by_key.reshape(-1, self._shards)[batch.index]

    def _scorers(self, key: str) -> bytes:
        return self._row({shard_of(unit, self._shards) for unit in self._units_of(key)})

    def _shapers(self, key: str) -> bytes:
        return self._row({_home(made, self._shards) for made in self._outcomes(key)})

    def _row(self, shards: set[int]) -> bytes:
        row = bytes(shard in shards for shard in range(self._shards))
        return self._rows.setdefault(row, row)


def _waiting(batch: Batch, wanted: NDArray[np.bool_], stage: int | None) -> Addressed:
    return [
        (shard, Entry(Columns.of(batch.take(column)), waits=True, stage=stage))
        for shard, column in enumerate(wanted.T)
        if column.any()
    ]
