"""The guard on impossible dates, which would otherwise move a stream's clock for good."""

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY

EARLIEST = 946_684_800_000
"""2000-01-01. Earlier dates in a live stream come from a clock that was never set."""

_ERA_GAP = 30 * DAY
_ERA_GAP_STEPS = 10
_HISTORY_TIMES = 10


def plausible(time: NDArray[np.int64], now: int, ahead: int = DAY) -> NDArray[np.bool_]:
    """Which times a working clock could have given by `now`."""
    return (time >= EARLIEST) & (time <= now + ahead)


def plausible_in_history(time: NDArray[np.int64], now: int) -> NDArray[np.bool_]:
    """The same for a whole file, whose time may be old or synthetic.

    An implausible date stands if no long gap parts it from the middle of the file.
    """
    allowed = plausible(time, now)
    if allowed.all():
        return allowed
    distinct = np.unique(time)
    middle = len(distinct) // 2
    steps = np.diff(distinct)
    usual = np.quantile(steps, 0.5, method="lower") if len(steps) > 2 else 0
    era = np.concatenate([[0], np.cumsum(steps > max(_ERA_GAP, _ERA_GAP_STEPS * usual))])
    own = distinct[era == era[middle]]
    # A real history beside it shows that the middle comes from clocks that were never set.
    if not plausible(own, now).any() and len(np.unique(time[allowed])) >= min(len(own), _HISTORY_TIMES):
        return allowed
    return allowed | ((time >= own[0]) & (time <= own[-1]))
