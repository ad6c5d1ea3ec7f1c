"""What the steps of shaping share."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR

SWEEP = HOUR
"""Silent series are forgotten on the hour of event time, so batch boundaries play no part in it."""
LONGEST_STEP = DAY
MEMO_BYTES = 64 << 20


class Step(Protocol):
    def process(self, batch: Batch) -> Batch: ...

    def dump(self) -> bytes: ...

    def load(self, state: bytes) -> None: ...


def patience(step: NDArray[np.int64] | int) -> NDArray[np.int64]:
    """How long a silent series is remembered, given its step, or 0 if it has had only one point."""
    return np.where(step, 3 * step, LONGEST_STEP) + HOUR


def splice(batch: Batch, kept: NDArray[np.bool_], made: Batch, before: NDArray[np.intp]) -> Batch:
    """The batch's kept rows, with each row of `made` put before the row that `before` names."""
    rows = np.flatnonzero(kept)
    if len(rows) < len(batch):
        batch = batch.take(rows)
    if not len(made):
        return batch
    order = np.argsort(np.concatenate([2 * rows + 1, 2 * before]), kind="stable")
    return Batch.join([batch, made]).rows(order)
