"""What the steps of shaping share."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.series import series_key, split_key

SWEEP = HOUR
"""Silent series are forgotten on the hour of event time, so batch boundaries play no part in it."""
LONGEST_IDLE = 8 * DAY
"""How long a count goes on as zeros. A weekly job must not be forgotten between its runs."""
LATEST = 5 * MINUTE
"""How late a point may be and still join the open window."""
MEMO_BYTES = 64 << 20

Mine = Callable[[str | int], bool]
"""Whether to keep what is known of a series that a step makes, or of an OpenTelemetry resource."""


class Step(Protocol):
    def process(self, batch: Batch) -> Batch: ...

    def dump(self) -> bytes: ...

    def load(self, state: bytes, mine: Mine) -> None:
        """Add to what it holds. So shards can each take a part of a state, and parts can be joined."""


def patience(step: NDArray[np.int64]) -> NDArray[np.int64]:
    """How long a silent series is remembered, given its step, or 0 if it has had only one point."""
    return np.where(step, 3 * step, DAY) + HOUR


def suffixed(key: str, suffix: str) -> str:
    name, labels = split_key(key)
    return series_key(name + suffix, labels)


def splice(batch: Batch, kept: NDArray[np.bool_], made: Batch, before: NDArray[np.intp]) -> Batch:
    """The batch's kept rows, with each row of `made` put before the row that `before` names."""
    rows = np.flatnonzero(kept)
    if len(rows) < len(batch):
        batch = batch.take(rows)
    if not len(made):
        return batch
    order = np.argsort(np.concatenate([2 * rows + 1, 2 * before]), kind="stable")
    return Batch.join([batch, made]).rows(order)


def by_hour(rows: NDArray[np.intp], now: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    """The rows, cut at each `SWEEP`."""
    return np.split(rows, np.flatnonzero(np.diff(now[rows] // SWEEP)) + 1) if len(rows) else []
