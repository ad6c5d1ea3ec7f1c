"""Which shard of the point log a unit belongs to, and which shapes a point."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.config.signals import shaped_with
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.details import Origin
from monitor.core.memo import Memo
from monitor.core.series import stable_hash
from monitor.engine.engine import Engine
from monitor.shape.shaper import FORMATS, RULES, Shaper
from monitor.store.records import Addressed, Columns, Entry, Mark

_MEMO_BYTES_A_SERIES = 600
_SHORTEST_PERIOD, _LONGEST_PERIOD = 50, 500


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
    """Sends each point to the shards of the units that it feeds, or first to those that shape it."""

    def __init__(self, settings: Settings, shards: int) -> None:
        self.shards = shards
        unnoticed = 0 if settings.state.store == "embedded" else settings.pipeline.lateness // 20
        self.period = min(max(_SHORTEST_PERIOD, unnoticed), _LONGEST_PERIOD)
        """Between a reader's writes. On Kafka each is a transaction, so as long as goes unnoticed."""
        self._units_of, self._outcomes = Engine(settings).units_of, Shaper(settings).outcomes
        budget = _MEMO_BYTES_A_SERIES * settings.limits.series
        self._to_score, self._to_shape = Memo(self._scorers, budget), Memo(self._shapers, budget)
        self._homes: Memo[str, int] = Memo(lambda key: _home(key, shards), budget)
        self._rows: dict[bytes, bytes] = {}

    def marked(self, mark: Mark) -> Addressed:
        """For every log whose stages come after the mark's."""
        stages = [None] if mark.stage == RULES else [None, mark.stage + 1]
        return [(shard, Entry(stage=stage, mark=mark)) for stage in stages for shard in range(self.shards)]

    def past(self, batch: Batch) -> Addressed:
        points = self.for_scoring(replace(batch, clock=NEVER))
        entries = points if len(batch) else [(shard, Entry()) for shard in range(self.shards)]
        return [(shard, Entry(entry.points, past=True)) for shard, entry in entries]

    def divide(self, batch: Batch) -> Addressed:
        """Entries that wait for a stage of shaping, or else for scoring."""
        entries = []
        if batch.detail is not None:
            homes = np.array(self._format_homes(batch), np.int64)
            entries += _waiting(batch, homes[:, None] == np.arange(self.shards), FORMATS)
            batch = replace(batch, detail=None).take(homes < 0)
        wanted = self._wanted(self._to_shape, batch)
        if (taken := np.asarray(wanted.any(axis=1))).any():
            entries += _waiting(batch, wanted, RULES)
            batch = batch.take(~taken)
        return entries + self.for_scoring(batch)

    def for_scoring(self, batch: Batch) -> Addressed:
        if self.shards == 1:
            return [(0, Entry(Columns.of(batch), waits=True))] if len(batch) else []
        return _waiting(batch, self._wanted(self._to_score, batch), None)

    def made_in(self, shard: int, batch: Batch) -> Addressed:
        """Of what the rules gave a shard, the series for which it was sent every source."""
        own = np.fromiter(map(self._homes.__getitem__, batch.keys), np.int64, len(batch.keys)) == shard
        return self.for_scoring(batch if own.all() else batch.take(own[batch.index]))

    def _format_homes(self, batch: Batch) -> list[int]:
        homes, keys, shards = self._homes, batch.keys, self.shards
        return [
            detail.resource % shards if isinstance(detail, Origin) else homes[keys[index]] if detail else -1
            for detail, index in zip(batch.details().tolist(), batch.index.tolist(), strict=True)
        ]

    def _wanted(self, rows: Memo[str, bytes], batch: Batch) -> NDArray[np.bool_]:
        """A row for each point, with a column for each shard."""
        by_key = np.frombuffer(b"".join(map(rows.__getitem__, batch.keys)), np.bool_)
        return by_key.reshape(-1, self.shards)[batch.index]

    def _scorers(self, key: str) -> bytes:
        return self._row({shard_of(unit, self.shards) for unit in self._units_of(key)})

    def _shapers(self, key: str) -> bytes:
        return self._row({_home(made, self.shards) for made in self._outcomes(key)})

    def _row(self, shards: set[int]) -> bytes:
        row = bytes(shard in shards for shard in range(self.shards))
        return self._rows.setdefault(row, row)


def _waiting(batch: Batch, wanted: NDArray[np.bool_], stage: int | None) -> Addressed:
    return [
        (shard, Entry(Columns.of(batch.take(column)), waits=True, stage=stage))
        for shard, column in enumerate(wanted.T)
        if column.any()
    ]
