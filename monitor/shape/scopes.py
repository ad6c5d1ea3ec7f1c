"""The step that tells apart OpenTelemetry series that differ only in their instrumentation scope.

Most names have one scope, whose name may change with an upgrade, so it is not a label. Where two scopes
report the same series, the first keeps it and the other is given the label for that metric and service.
A series that has its name keeps it, so shards that learn of a label from one another rename nothing.
"""

from dataclasses import replace

import msgspec
import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import DAY, NEVER, SECOND
from monitor.core.details import Origin
from monitor.core.memo import Memo
from monitor.core.series import series_key, split_key
from monitor.shape.step import MEMO_BYTES, SWEEP, Mine

_LABEL = "otel.scope.name"


class _Owner(msgspec.Struct, array_like=True, gc=False):
    scope: str
    time: int
    predecessor: str | None
    resource: int


class _State(msgspec.Struct):
    next_sweep: int = NEVER
    owners: dict[str, _Owner] = {}
    labelled: dict[str, set[tuple[str, str]]] = {}
    """For each scope that needs the label, the metrics and services where it does."""


class Scopes:
    def __init__(self, most_series: int) -> None:
        self._most_series = most_series
        self._state = _State()
        self._families = Memo(_family, MEMO_BYTES)
        self._labelled_keys: Memo[tuple[str, str], str] = Memo(lambda pair: _with_scope(*pair), MEMO_BYTES)

    def process(self, batch: Batch) -> Batch:
        if batch.detail is None:
            return batch
        state, moved = self._state, {}
        columns = (batch.detail, batch.index, batch.time)
        for row, (detail, index, time) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            if not isinstance(detail, Origin):
                continue
            if time >= state.next_sweep:
                self._sweep(time - time % SWEEP)
            key, scope = batch.keys[index], detail.scope
            owner = state.owners.get(key)
            if owner and owner.scope == scope:
                owner.time, owner.resource = time, detail.resource
            elif self._needs_label(key, detail, time, owner):
                moved[row] = self._labelled_keys[key, scope]
        if not moved:
            return batch
        keys = np.array(batch.keys, object)[batch.index]
        counters = {key for row, key in moved.items() if keys[row] in batch.counters}
        keys[list(moved)] = list(moved.values())
        renamed = Batch.of(keys.tolist(), batch.time, batch.value, batch.clock, detail=batch.detail)
        return replace(renamed, counters=batch.counters | counters)

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def load(self, state: bytes, mine: Mine) -> None:
        own, stored = self._state, msgspec.msgpack.decode(state, type=_State)
        own.next_sweep = max(own.next_sweep, stored.next_sweep)
        for key, owner in stored.owners.items():
            if mine(owner.resource) and owner.time >= own.owners.get(key, owner).time:
                own.owners[key] = owner
        for scope, families in stored.labelled.items():
            own.labelled.setdefault(scope, set()).update(families)

    def _needs_label(self, key: str, origin: Origin, time: int, owner: _Owner | None) -> bool:
        state, scope = self._state, origin.scope
        if scope in state.labelled and self._families[key] in state.labelled[scope]:
            return True
        if owner is None:
            if len(state.owners) < self._most_series:
                state.owners[key] = _Owner(scope, time, None, origin.resource)
        elif time - owner.time > SECOND and scope != owner.predecessor:  # it may only have been renamed
            state.owners[key] = _Owner(scope, time, owner.scope, origin.resource)
        else:
            if len(state.labelled) + len(state.labelled.get(scope, ())) < self._most_series:
                state.labelled.setdefault(scope, set()).add(self._families[key])
            return True
        return False

    def _sweep(self, now: int) -> None:
        state = self._state
        state.next_sweep = now + SWEEP
        state.owners = {key: owner for key, owner in state.owners.items() if now - owner.time <= DAY}


def _with_scope(key: str, scope: str) -> str:
    name, labels = split_key(key)
    return series_key(name, labels | {_LABEL: scope or "unnamed"})


def _family(key: str) -> tuple[str, str]:
    name, labels = split_key(key)
    return name, labels.get("service.name", "")
