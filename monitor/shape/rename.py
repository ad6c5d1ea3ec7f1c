"""The step that only renames labels. Points keep their times and values."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.config.shape import ShapeRule
from monitor.core.batch import Batch
from monitor.core.memo import Memo
from monitor.core.series import split_key
from monitor.shape.step import MEMO_BYTES, Mine


class Rename:
    keeps_source = False

    def __init__(self, rule: ShapeRule) -> None:
        self._rule = rule
        self._renamed: Memo[str, str] = Memo(lambda key: self.outcome(*split_key(key)) or key, MEMO_BYTES)

    def process(self, batch: Batch) -> Batch:
        table: dict[str, int] = {}
        index = np.array([table.setdefault(self._renamed[key], len(table)) for key in batch.keys], np.int32)
        counters = frozenset(self._renamed[key] for key in batch.counters)
        return replace(batch, keys=list(table), index=index[batch.index], counters=counters)

    def outcome(self, name: str, labels: Mapping[str, str]) -> str | None:
        return self._rule.output(name, labels) if self._rule.sides(name, labels) else None

    def dump(self) -> bytes:
        return b""

    def load(self, state: bytes, mine: Mine) -> None:
        """There is nothing to restore."""
