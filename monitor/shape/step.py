"""What the steps of shaping share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE

SWEEP = HOUR
"""Silent series are forgotten on the hour of event time, so batch boundaries play no part in it."""
LONGEST_IDLE = 8 * DAY
"""How long a count goes on as zeros. A weekly job must not be forgotten between its runs."""
LATEST = 5 * MINUTE
"""How late a point may be and still join the open window."""
MEMO_BYTES = 64 << 20

Mine = Callable[[str | int], bool]
"""Whether to keep what is known of a series that a step makes, or of an OpenTelemetry resource.

A step's `load` adds to what it holds. So shards can each take a part of a state, and parts can be joined.
"""
Times = TypeVar("Times", int, NDArray[np.int64])


def patience(step: Times) -> Times:
    """How long a silent series is remembered, given its step, or 0 if it has had only one point."""
    return 3 * step + DAY * (step == 0) + HOUR


def splice(batch: Batch, kept: NDArray[np.bool_], made: Batch, now: NDArray[np.int64]) -> Batch:
    """The batch's kept rows, with each point of `made` put before the first row whose `now` is past it."""
    rows = np.flatnonzero(kept)
    if len(rows) < len(batch):
        batch = batch.take(rows)
    if not len(made):
        return batch
    before = np.searchsorted(now, made.time, "right")
    order = np.argsort(np.concatenate([2 * rows + 1, 2 * before]), kind="stable")
    return Batch.join([batch, made]).rows(order)


def by_hour(rows: NDArray[np.intp], now: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    """The rows, cut at each `SWEEP`."""
    return np.split(rows, np.flatnonzero(np.diff(now[rows] // SWEEP)) + 1) if len(rows) else []
