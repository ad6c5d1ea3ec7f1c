"""The daemon: one loop that leads and scores, and one thread that watches it."""

import logging
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar, cast

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, NEVER, SECOND, format_duration, steady_clock
from monitor.core.errors import Lost, MonitorError
from monitor.core.events import Event
from monitor.core.scores import Description, Result
from monitor.core.threads import supervise
from monitor.daemon.alarms import Alarms, Vitals
from monitor.daemon.charts import open_recorder
from monitor.daemon.control import Control
from monitor.daemon.factory import open_feed, open_store, reloaded
from monitor.daemon.feed import Feed
from monitor.daemon.input_shares import InputShares
from monitor.daemon.leader import Leader
from monitor.daemon.memory import Memory
from monitor.daemon.meters import Meters
from monitor.daemon.outage import Outage
from monitor.daemon.scorer import Scorer
from monitor.engine.engine import Engine
from monitor.kafka.connect import Unreachable
from monitor.sequence.sequencer import Now
from monitor.store.contract import SharedShard
from monitor.store.replicated import ReplicatedStore
from monitor.web import Health, Hooks, LiveState, Server

log = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")

_IDLE_WAIT = 50
_WATCH_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_STUCK = 5 * MINUTE
_CURRENT = 30 * SECOND
"""With more lag than this the daemon is not ready."""
_LAST_SCORING = 5 * SECOND


class Daemon:
    """Reads Kafka, unless it is given a `feed`. `on_result` sees each result, on the thread that made it."""

    def __init__(
        self,
        settings: Settings,
        feed: Feed | None = None,
        on_result: Callable[[Result], None] = lambda result: None,
    ) -> None:
        self.settings = settings
        self.leader: Leader | None = None
        self.scorers: dict[int, Scorer] = {}
        self.beat = steady_clock()
        """When the loop last showed that it is not stuck."""
        self._feed, self._on_result = feed, on_result
        self._caught_up = False
        self._alarms: Alarms | None = None
        self._alarms_lock = threading.Lock()
        self._stopping = threading.Event()
        self._reload: Callable[[], Settings] | None = None
        self._registry = CollectorRegistry()
        self._meters = Meters(self._registry)
        self._live = LiveState(settings)
        self._outage = Outage(settings)
        self._memory, self._room = Memory(settings.limits), settings.limits.series
        self._fitted_at = NEVER
        with ExitStack() as stack:
            self.store = open_store(settings, persevere=lambda: not self._stopping.wait(_RETRY_SECONDS))
            stack.callback(self.store.close)
            self._shares: InputShares | None = None
            if isinstance(self.store, ReplicatedStore) and not (feed or settings.prometheus):
                self._shares = InputShares(settings, self.store, self._meters)
            self._recorder = open_recorder(settings, self.store, self._live, self._describe, stack)
            control = Control(self, self._recorder.current)
            self._feedback = control.feedback
            hooks = Hooks(
                self.health,
                self._describe,
                control.relearn,
                control,
                control.gathering.gather,
                self._feedback,
            )
            self._server = Server(settings, self._live, self._registry, hooks, self._recorder)
            control.gathering.answer = self._server.answer
            stack.callback(self._server.stop)
            self._stack = stack.pop_all()
        self.address = self._server.address

    @property
    def trial(self) -> bool:
        return not self.settings.alerts.all_receivers()

    def run(self) -> None:
        """Until `stop`. Raises MonitorError if it cannot start, or cannot save its state."""
        with self._stack:
            self._stack.callback(self._let_go)
            self._stack.callback(self._stopping.set)
            self._follow_assignment()
            self._server.start()
            supervise("watch", self._watch)
            supervise("feedback", partial(self._feedback.finish_verdicts, self._stopping.wait))
            log.info("started", extra={"page": f"http://{self.address}/", "store": self.settings.state.store})
            if self.trial:
                log.warning("no receiver is configured, so this is a trial: alerts are only recorded")
            while not self._stopping.is_set():
                self._turn()
            self._save()
        log.info("stopped")

    def stop(self) -> None:
        """Ask `run` to save the state and return. Any thread may call this."""
        self._stopping.set()

    def reload(self, load: Callable[[], Settings]) -> None:
        """Ask `run` to adopt new settings. Any thread may call this."""
        self._reload = load

    def health(self) -> Health:
        leader, alarms, shares = self.leader, self._alarms, self._shares
        if fault := self.store.trouble or (leader and leader.feed.flow.fault) or (shares and shares.fault):
            return Health(True, False, fault)
        if steady_clock() - self.beat > _STUCK:
            return Health(False, False, f"the main loop has been stuck for {format_duration(_STUCK)}")
        if self._stopping.is_set():
            return Health(True, False, "stopping")
        if not self.store.joined:
            return Health(True, False, "waiting to join the consumer group")
        scorers = dict(self.scorers)
        if scorers.keys() != set(self.store.assigned()) or any(s.recovering for s in scorers.values()):
            return Health(True, False, "restoring the models")
        if blind := alarms and alarms.blind:
            return Health(True, False, blind)
        if leader and (leader.lag > _CURRENT or not leader.level):
            return Health(True, False, "catching up with the input")
        return Health(True, True, "scoring" if scorers else "standing by: every shard is taken")

    def _turn(self) -> None:
        with self._starting_over(lambda: None):
            self._follow_assignment()
        load, self._reload = self._reload, None
        if load:
            self._adopt(load)
        if steady_clock() - self._fitted_at >= SECOND:
            self._fit_memory()
        busy = self._score()
        swamped = any(scorer.swamped for scorer in self.scorers.values())
        if self._shares and not swamped:
            with self._starting_over(lambda: None):
                self._shares.follow_leader()
            busy |= any(self._each_shard(self._shares.step))
        if self.leader:
            with self._starting_over(self._step_down):
                if not swamped or self.leader.feed.flow.watermark is not None:  # other replicas wait for it
                    self.leader.read(0 if busy else _IDLE_WAIT)
                self.leader.report()
        elif not busy:
            self._stopping.wait(_IDLE_WAIT / SECOND)

    def _fit_memory(self, force: bool = False) -> None:
        """Lower the series limit to what this replica's memory allows for the shards that it holds."""
        memory, wanted, self._fitted_at = self._memory, self.settings.limits.series, steady_clock()
        memory.follow(lambda: sum(len(scorer.units()) for scorer in self.scorers.values()))
        room = min(wanted, memory.series * self.store.shards // max(1, len(self.store.assigned())))
        if force or room != self._room:
            self._room = room
            self._each_scorer(lambda scorer: scorer.reconfigure(self._fitted()))
        if alarms := self._alarms:
            alarms.room = room, memory.allowed if room < wanted else None

    def _fitted(self) -> Settings:
        return replace(self.settings, limits=replace(self.settings.limits, series=self._room))

    def _score(self) -> bool:
        self._pulse()
        return any(self._each_scorer(self._step))

    def _step(self, scorer: Scorer) -> bool:
        was_recovering, busy = scorer.recovering, scorer.step()
        if was_recovering and not scorer.recovering:
            self._live.list_restored(scorer.consult(Engine.series))
        return busy

    def _each_scorer(self, work: Callable[[Scorer], Outcome]) -> list[Outcome]:
        return self._each_shard(lambda number: work(self.scorers[number]))

    def _each_shard(self, work: Callable[[int], Outcome]) -> list[Outcome]:
        outcomes = []
        for number in list(self.scorers):
            with self._starting_over(partial(self._release, number)):
                outcomes.append(work(number))
        return outcomes

    @contextmanager
    def _starting_over(self, drop: Callable[[], None]) -> Iterator[None]:
        """A part that has lost its hold on the store is dropped, and later made anew from what is stored.

        That waits until the store answers, so that meanwhile a leader can raise the alarm.
        """
        try:
            yield
        except (Lost, Unreachable) as error:
            log.warning("a part of the work starts again from the store", extra={"cause": error})
            while not self._stopping.wait(_RETRY_SECONDS) and self.store.trouble:
                self._pulse()
            drop()

    def _pulse(self) -> None:
        self.beat = steady_clock()

    def _follow_assignment(self) -> None:
        assigned = set(self.store.assigned())
        self._let_go(keep=assigned)
        if gained := sorted(assigned - self.scorers.keys()):
            self._fit_memory()
            history = self.store.history()
            # Which shard an event came from is not recorded, so only ended incidents are taken from it.
            ended = {event.id for event in history if event.status == "resolved"}
            self._recorder.restore(event for event in history if event.id in ended)
            for number in gained:
                if number in self.store.assigned():
                    self._take(number)
        # After the shards, whose taking over aborts the transactions that a leader would have to wait for.
        if 0 in self.scorers and self.leader is None:
            self._lead()

    def _take(self, number: int) -> None:
        self._pulse()
        shard = self.store.shard(number)
        with ExitStack() as undo:
            undo.callback(shard.release)
            if self._shares:
                undo.callback(self._shares.release, number)
                shard = self._shares.take(number, cast(SharedShard, shard))
            place, full = (number, self.store.shards), self._memory.nearly_full
            scorer = Scorer(self._fitted(), shard, place, self._meters, self._publish, full)
            undo.pop_all()
        self.scorers[number] = scorer
        self._live.restore(scorer.incidents.values())
        self._recorder.restore(scorer.incidents.values())

    def _open_feed(self, checkpoint: bytes | None, cursor: bytes | None) -> Feed:
        return self._feed or open_feed(self.settings, self.store, self._meters, checkpoint, cursor)

    def _lead(self) -> None:
        leader = Leader(
            self.settings, self.store, self._open_feed, self._outage, self._meters, self._registry, self._show
        )
        self.leader = leader
        own = [event for event in leader.notifier.open_incidents() if event.kind in ("pipeline", "no_data")]
        self._show(own)
        inherited = [event for event in own if event.kind == "pipeline"]
        self._alarms = Alarms(self.settings, Now.read(), inherited, partial(self._announce, leader))
        self._fitted_at = NEVER
        if self.store.shards > 1:
            log.info("leading: this replica sends the alerts")

    def _let_go(self, keep: Collection[int] = ()) -> None:
        if 0 not in keep:
            self._step_down()
        for number in self.scorers.keys() - keep:
            self._release(number)

    def _step_down(self) -> None:
        with self._alarms_lock:
            if self._alarms and not self._stopping.is_set():
                self._alarms.hand_over(Now.read())
            leader, self.leader, self._alarms = self.leader, None, None
        if leader:
            leader.close()
            self._live.step_down()

    def _release(self, number: int) -> None:
        scorer = self.scorers.pop(number)
        if self._shares:
            self._shares.release(number)
        scorer.release()
        if not self._stopping.is_set():
            self._publish(scorer.forget(), self._caught_up)

    def _adopt(self, load: Callable[[], Settings]) -> None:
        try:
            settings = reloaded(self.settings, load())
        except MonitorError as error:
            log.error("the new configuration is refused, and the old one stays", extra={"cause": error})
            self._meters.reloads.labels("refused").inc()
            return
        self.settings = settings
        for part in (self._live, self._server, self._outage, self.leader, self._shares):
            if part:
                part.reconfigure(settings)
        self._memory = Memory(settings.limits)
        self._fit_memory(force=True)
        if self._alarms:
            self._alarms.settings = settings
        self._meters.reloads.labels("applied").inc()
        log.info("reloaded the configuration")

    def _save(self) -> None:
        if self._shares:
            self._each_shard(self._shares.save)
        if self.leader:
            with self._starting_over(self._step_down):
                self.leader.save()
        deadline = steady_clock() + _LAST_SCORING
        while self._score() and steady_clock() < deadline:
            pass
        self._each_scorer(lambda scorer: scorer.save(self._pulse))

    def _publish(self, result: Result, caught_up: bool) -> None:
        if result.events and self.leader:
            self.leader.notifier.wake()
        self._caught_up = caught_up
        self._recorder.add(result)
        self._live.update(result, caught_up)
        self._on_result(result)

    def _announce(self, leader: Leader, event: Event) -> None:
        """Not by way of the event log, which may be what is broken."""
        leader.notifier.announce(event)
        self._show([event])
        self._meters.events.labels(event.kind, event.status).inc()
        self._on_result(Result(events=[event]))

    def _show(self, events: list[Event]) -> None:
        """Record the alerts that the leader raises, and no scorer."""
        self._recorder.add(Result(events=events))
        self._live.restore(events)

    def _describe(self, key: str) -> Description | None:
        return next(filter(None, (scorer.describe(key) for scorer in list(self.scorers.values()))), None)

    def _watch(self) -> None:
        """Apart from the loop, which may be waiting on a broker or a disk."""
        meters = self._meters
        meters.ready.set_function(lambda: self.health().ready)
        meters.count_verdicts(self._feedback.count_verdicts)
        meters.shards.set_function(lambda: len(self.scorers))
        meters.leader.set_function(lambda: self.leader is not None)
        while not self._stopping.wait(_WATCH_SECONDS):
            with self._alarms_lock:
                leader, alarms, trouble = self.leader, self._alarms, self.store.trouble
                if leader and alarms:
                    alarms.check(
                        Vitals(
                            Now.read(),
                            leader.feed.flow,
                            trouble,
                            leader.lag,
                            leader.scored,
                            leader.limited_at,
                            leader.lost,
                            leader.failed,
                        )
                    )
                    if since := alarms.silent_since:
                        self._outage.note(since)
                    meters.clock.set(max(0, leader.scored) / SECOND)
            meters.lag.set(leader.lag / SECOND if leader else 0)
            meters.broker_up.set(
                not (leader and leader.feed.flow.fault and not leader.feed.flow.waiting)
                and not (trouble and self.settings.state.store == "kafka")
            )
            meters.show_faults(
                [event.labels["cause"] for event in list(alarms.open.values())] if alarms else []
            )
