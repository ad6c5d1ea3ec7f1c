"""Keeping count of points that are lost, and of whose they are, so that an alert can name them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice

import msgspec

from monitor.core.clock import NEVER, SECOND, wall_clock
from monitor.core.events import LINGER

_NAMED = 5
_MANY = 100
_STEADY, _STEADY_SPAN = 10, 30 * SECOND
_HARMLESS = frozenset({"duplicate", "not_finite", "ignored", "unrated", "partial_window"})
_ALERTED = frozenset({"series_limit", "internal_error"})


class Loss(msgspec.Struct, frozen=True):
    """A run of losses with no pause as long as LINGER in it. Times are by the wall clock."""

    count: int = 0
    since: int = NEVER
    at: int = NEVER
    whose: tuple[tuple[str, str], ...] = ()
    """The latest few owners, each with the reason."""

    def plus(self, count: int, whose: Mapping[str, str]) -> "Loss":
        now = wall_clock()
        return Loss.recent([Loss(count, now, now, tuple(islice(whose.items(), _NAMED))), self], now)

    @staticmethod
    def recent(losses: Iterable["Loss"], now: int) -> "Loss":
        """Those that are still going on, as one."""
        live = [loss for loss in losses if now - loss.at < LINGER]
        whose = dict(pair for loss in live for pair in loss.whose)
        return Loss(
            sum(loss.count for loss in live),
            min((loss.since for loss in live), default=NEVER),
            max((loss.at for loss in live), default=NEVER),
            tuple(islice(whose.items(), _NAMED)),
        )

    @property
    def lasting(self) -> bool:
        """Whether it is more than a stray point or two."""
        return self.count >= _MANY or (self.count >= _STEADY and self.at - self.since >= _STEADY_SPAN)

    def __str__(self) -> str:
        return f"{self.count:,} so far, from " + "; ".join(f"{who[:300]} ({why})" for who, why in self.whose)


def losses(refused: Counter[str]) -> Counter[str]:
    """The refusals that lose something, and have no alert of their own."""
    return Counter({why: n for why, n in refused.items() if n and why not in _HARMLESS | _ALERTED})
