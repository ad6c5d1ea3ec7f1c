"""A shard at work: its reader and its shaping, and its scorer once the models are found."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from monitor.config.settings import Settings
from monitor.core.clock import SECOND, steady_clock
from monitor.daemon.connections import Connections
from monitor.daemon.meters import Meters
from monitor.daemon.outage import Outage
from monitor.daemon.parts import Slot
from monitor.daemon.reader import Reader
from monitor.daemon.scorer import Scorer
from monitor.daemon.shaping import Shaping
from monitor.daemon.shards import Router
from monitor.daemon.upgrade import find_place
from monitor.shape.shaper import STAGES

_LAST_SCORING = 5 * SECOND


class Work:
    """Making one fences the shard's last holder. Other shards wait for this, but not for its models."""

    def __init__(
        self,
        settings: Settings,
        number: int,
        to: Connections,
        router: Router,
        outage: Outage,
        meters: Meters,
        stack: ExitStack,
    ) -> None:
        self._alone, self.shard = router.shards == 1, to.store.shard(number, stack)
        find_place(settings, to.store, self.shard)
        self.shaping = Shaping(settings, self.shard, router, meters)
        sources = partial(to.sources, settings, number, meters)
        self.reader = Reader(self.shard, router, self.shaping, sources, outage, stack)
        self.scoring = stack.enter_context(closing(Slot[Scorer](f"shard {number}'s scorer", to.store)))

    @property
    def scorer(self) -> Scorer | None:
        return self.scoring.part

    def step(self) -> bool:
        """Take the points one turn further. True if more work is waiting."""
        # A backlog is left in its topics while scoring is behind. Live input is not: other shards need it.
        paused = bool(self.scorer and self.scorer.swamped) and (self._alone or not self.reader.flow.caught_up)
        return self.reader.step(paused) | self._shape_and_score()

    def reconfigure(self, settings: Settings, router: Router) -> None:
        self.reader.reconfigure(settings, router)
        self.shaping.step()
        self.shaping.reconfigure(settings, router)

    def save(self, pulse: Callable[[], None]) -> None:
        """So that the next start has no log to read again."""
        self.reader.write()
        deadline = steady_clock() + _LAST_SCORING
        while self._shape_and_score() and steady_clock() < deadline:
            pulse()
        self.shaping.write(checkpoint=True)
        if self.scorer:
            self.scorer.save(pulse)

    def _shape_and_score(self) -> bool:
        shaping = all(self.shaping.step() for _ in range(len(STAGES) + 1))
        return bool(self.scorer and self.scorer.step()) or shaping
