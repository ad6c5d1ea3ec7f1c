"""The parts that one process holds: the shards that the store assigns to it, and with shard 0 the lead."""

import logging
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from functools import partial

from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.events import Event
from monitor.core.scores import Result
from monitor.daemon.connections import Connections
from monitor.daemon.leader import Leader
from monitor.daemon.memory import Memory
from monitor.daemon.meters import Meters
from monitor.daemon.outage import Outage
from monitor.daemon.parts import Slot
from monitor.daemon.reader import Reader
from monitor.daemon.scorer import Scorer
from monitor.daemon.shaping import Shaping
from monitor.daemon.shards import Router
from monitor.daemon.upgrade import find_place
from monitor.metrics.live import LiveState
from monitor.shape.shaper import STAGES
from monitor.store.records import Shard
from monitor.web.recorder import Recorder

log = logging.getLogger(__name__)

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


class Replica:
    """Only the main loop calls its methods. Other threads may read `leader`, `scorers` and `stalled`."""

    def __init__(
        self,
        settings: Settings,
        to: Connections,
        meters: Meters,
        live: LiveState,
        recorder: Recorder,
        on_result: Callable[[Result], None],
    ) -> None:
        self.settings, self.store, self.outage = settings, to.store, Outage(settings)
        self.beat = steady_clock()
        """When the loop last showed that it is not stuck."""
        self._to, self._meters, self._on_result = to, meters, on_result
        self._live, self._recorder = live, recorder
        self._router = Router(settings, self.store.shards)
        self._work = [Slot[Work](f"shard {number}", self.store) for number in range(self.store.shards)]
        self._lead = Slot[Leader]("the leader", self.store)
        self._slots: list[Slot] = [self._lead, *self._work]
        self._memory, self._room, self._fitted_at = Memory(settings.limits), settings.limits.series, NEVER
        self._caught_up = False

    @property
    def leader(self) -> Leader | None:
        return self._lead.part

    @property
    def scorers(self) -> dict[int, Scorer]:
        return {work.shard.number: scorer for work in self._held() if (scorer := work.scorer)}

    @property
    def building(self) -> bool:
        return any(slot.building for slot in [*self._slots, *(work.scoring for work in self._held())])

    @property
    def fault(self) -> str | None:
        """Why its own readers, or those that it leads, cannot read."""
        flows = [work.reader.flow for work in self._held()]
        flows += [leader.flow] if (leader := self.leader) else []
        return next((flow.fault[1] for flow in flows if flow.fault), None)

    @property
    def stalled(self) -> str | None:
        return next(filter(None, (slot.stalled for slot in self._slots)), None)

    def start(self) -> None:
        """A single process builds its parts at once, so that any failure stops its start."""
        # Which shard an event came from is not recorded, so only ended incidents are taken.
        history = self.store.history()
        ended = {event.id for event in history if event.status == "resolved"}
        self._recorder.restore(event for event in history if event.id in ended)
        if self.settings.state.store == "embedded":
            self._hold(0, timeout=None)
            self._hold_the_lead(timeout=None)

    def turn(self) -> bool:
        """Follow the assignment, and give each part a turn. True if more work is waiting."""
        busy = False
        if steady_clock() - self._fitted_at >= SECOND:
            self._fit_memory()
        if self._lead.may_drop:
            self._step_down()
        for number, slot in enumerate(self._work):
            self._pulse()
            with slot.guard():
                self._hold(number, wanted=number in (self.store.assigned() or ()))
                if slot.part and not slot.lost:
                    busy |= slot.part.step()
        with self._lead.guard():
            self._hold_the_lead()
            if self.leader and not self._lead.lost and (first := self._work[0].part):
                self.leader.follow(first.reader.flow, first.shaping)
        return busy

    def reconfigure(self, settings: Settings) -> None:
        """Not while any part is `building`."""
        self.settings, self._router = settings, Router(settings, self.store.shards)
        self._memory = Memory(settings.limits)
        self.outage.reconfigure(settings)
        if self.leader:
            self.leader.reconfigure(settings)
        self._each(lambda work: work.reconfigure(settings, self._router))
        self._fit_memory(force=True)

    def save(self) -> None:
        self._each(lambda work: work.save(self._pulse))

    def close(self) -> None:
        for slot in self._slots:
            slot.close()

    def _held(self) -> list[Work]:
        return [work for slot in self._work if (work := slot.part)]

    def _each(self, task: Callable[[Work], None]) -> None:
        for slot in self._work:
            with slot.guard():
                if slot.part and not slot.lost:
                    task(slot.part)

    def _hold(self, number: int, wanted: bool = True, timeout: float | None = 0) -> None:
        slot = self._work[number]
        slot.finish()
        if slot.part and (slot.may_drop or not wanted):
            self._let_go(slot.part)
        if wanted:
            shared = self._to, self._router, self.outage, self._meters
            slot.build(partial(Work, self.settings, number, *shared))
            slot.finish(timeout)
        if (work := slot.part) and not (work.scorer or slot.lost):
            if not work.scoring.building:
                self._fit_memory()
            work.scoring.build(partial(self._new_scorer, self._fitted(), work.shard))
            if scorer := work.scoring.finish(timeout):
                scorer.reconfigure(self._fitted())

    def _new_scorer(self, settings: Settings, shard: Shard, stack: ExitStack) -> Scorer:
        hooks = self._meters, self._publish, self._memory.nearly_full, self._restored
        return Scorer(settings, shard.models(stack), (shard.number, self.store.shards), *hooks)

    def _new_leader(self, stack: ExitStack) -> Leader:
        stack.callback(self._live.step_down)
        return Leader(self.settings, self.store, self._meters.registry, self._show, self._announced, stack)

    def _let_go(self, work: Work) -> None:
        if work.shard.number == 0:
            self._step_down()
        scorer = work.scorer
        self._work[work.shard.number].drop()
        if scorer:
            self._publish(scorer.forget(), self._caught_up)

    def _hold_the_lead(self, timeout: float | None = 0) -> None:
        leading = self._work[0].part and not self._work[0].lost
        if leading:
            self._lead.build(self._new_leader)
        if self._lead.finish(timeout):
            self._fitted_at = NEVER
            if not leading:
                self._lead.drop()
            elif self.store.shards > 1:
                log.info("leading: this replica sends the alerts")

    def _step_down(self) -> None:
        if self.leader:
            self.leader.hand_over()
        self._lead.drop()

    def _fit_memory(self, force: bool = False) -> None:
        """Lower the series limit to what this replica's memory allows for the shards that it holds."""
        memory, wanted, self._fitted_at = self._memory, self.settings.limits.series, steady_clock()
        memory.follow(lambda: sum(len(scorer.units()) for scorer in self.scorers.values()))
        room = min(wanted, memory.series * self.store.shards // max(1, len(self.store.assigned() or ())))
        if force or room != self._room:
            self._room = room
            self._each(lambda work: work.scorer.reconfigure(self._fitted()) if work.scorer else None)
        if self.leader:
            self.leader.alarms.room = room, memory.allowed if room < wanted else None

    def _fitted(self) -> Settings:
        return replace(self.settings, limits=replace(self.settings.limits, series=self._room))

    def _pulse(self) -> None:
        self.beat = steady_clock()

    def _restored(self, incidents: Collection[Event], series: list[str]) -> None:
        self._live.restore(incidents)
        self._recorder.restore(incidents)
        self._live.list_restored(series)

    def _publish(self, result: Result, caught_up: bool) -> None:
        if result.events and self.leader:
            self.leader.notifier.wake()
        self._caught_up = caught_up
        self._recorder.add(result)
        self._live.update(result, caught_up)
        self._on_result(result)

    def _announced(self, event: Event) -> None:
        self._show([event])
        self._meters.events.labels(event.kind, event.status).inc()
        self._on_result(Result(events=[event]))

    def _show(self, events: list[Event]) -> None:
        """Record the alerts that the leader raises, and no scorer."""
        self._recorder.add(Result(events=events))
        self._live.restore(events)
