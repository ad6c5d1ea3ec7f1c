"""The step that only renames labels. Points keep their times and values."""

from dataclasses import replace

import numpy as np

from monitor.config.shape import ShapeRule
from monitor.core.batch import Batch
from monitor.core.memo import Memo
from monitor.core.series import split_key
from monitor.shape.step import MEMO_BYTES, Stateless


class Rename(Stateless):
    def __init__(self, rule: ShapeRule) -> None:
        self._rule = rule
        self._renamed = Memo(self._rename, MEMO_BYTES)

    def process(self, batch: Batch) -> Batch:
        table: dict[str, int] = {}
        index = np.array([table.setdefault(self._renamed[key], len(table)) for key in batch.keys], np.int32)
        counters = frozenset(self._renamed[key] for key in batch.counters)
        return replace(batch, keys=list(table), index=index[batch.index], counters=counters)

    def _rename(self, key: str) -> str:
        name, labels = split_key(key)
        return self._rule.output(name, labels) if self._rule.match.matches(name, labels) else key
