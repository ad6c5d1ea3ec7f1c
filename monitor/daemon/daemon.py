"""The daemon: one loop that works the replica's parts, one thread that watches it, and its signals."""

import ctypes
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import get_args

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, SECOND, format_duration, steady_clock
from monitor.core.errors import MonitorError
from monitor.core.feedback import Judgement
from monitor.core.scores import Description, Result
from monitor.core.threads import supervise
from monitor.daemon.alarms import CAUSES
from monitor.daemon.calls import Calls
from monitor.daemon.connections import Connections
from monitor.daemon.feedback import Feedback
from monitor.daemon.leader import Leader
from monitor.daemon.meters import Meters
from monitor.daemon.replica import Replica
from monitor.daemon.sources.source import BatchFeed
from monitor.metrics.live import LiveState
from monitor.web.backend import Backend, Health
from monitor.web.server import Server

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.05
_WATCH_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_STUCK = 5 * MINUTE
_CURRENT = 30 * SECOND
"""With more lag than this the daemon is not ready."""
_STALL = 15 * SECOND
_GIVE_UP_SECONDS = 60
_COLLECT_AFTER = 100_000
"""Allocations. Each message makes several objects, and none is part of a cycle."""
_SWITCH_SECONDS = 0.0005
"""The loop gives up the GIL at every kernel call, and waits this long for it if another thread is busy."""
_M_ARENA_MAX = -8


class Daemon:
    """A `feed` stands in for the input. `on_result` sees each result, on the thread that made it."""

    def __init__(
        self,
        settings: Settings,
        feed: BatchFeed | None = None,
        on_result: Callable[[Result], None] = lambda result: None,
    ) -> None:
        self._stopping = threading.Event()
        self._reload: Callable[[], Settings] | None = None
        self._meters, self._live = Meters(CollectorRegistry()), LiveState(settings)
        with ExitStack() as stack:
            to = Connections(settings, feed, lambda: not self._stopping.wait(_RETRY_SECONDS), stack)
            self.store = to.store
            recorder = to.recorder(settings, self._live, self._describe, stack)
            self.replica = Replica(settings, to, self._meters, self._live, recorder, on_result)
            calls = Calls(self.replica)
            self._feedback = Feedback(self.replica, calls, recorder.current)
            hooks = self.health, self._describe, calls.of_shards, self._feedback.routes
            backend = Backend(settings, self._live, recorder, calls.notifier(), *hooks)
            self._server = Server(backend, self._meters.registry)
            stack.callback(self._server.stop)
            self._stack = stack.pop_all()
        self.address = self._server.address

    @property
    def leader(self) -> Leader | None:
        return self.replica.leader

    def run(self) -> None:
        """Until `stop`. Raises MonitorError if it cannot start, or cannot save its state."""
        with self._stack, closing(self.replica) as replica:
            try:
                replica.start()
                self._server.start()
                supervise("watch", self._watch)
                supervise("feedback", partial(self._feedback.finish_verdicts, self._stopping.wait))
                store = replica.settings.state.store
                log.info("started", extra={"page": f"http://{self.address}/", "store": store})
                if not replica.settings.alerts.all_receivers():
                    log.warning("no receiver is configured, so this is a trial: alerts are only recorded")
                while not self._stopping.is_set():
                    if self._reload and not replica.building:
                        self._adopt(self._reload)
                    if not replica.turn():
                        self._stopping.wait(_IDLE_SECONDS)
            finally:
                self._stopping.set()
            replica.save()
        log.info("stopped")

    def stop(self) -> None:
        """Ask `run` to save the state and return. Any thread may call this."""
        self._stopping.set()

    def reload(self, load: Callable[[], Settings]) -> None:
        """Ask `run` to adopt new settings. Any thread may call this."""
        self._reload = load

    def health(self) -> Health:
        replica, leader, assigned = self.replica, self.leader, self.store.assigned()
        if stalled := self._stalled():
            return Health(False, False, stalled)
        if fault := self.store.trouble or replica.fault:
            return Health(True, False, fault)
        if self._stopping.is_set():
            return Health(True, False, "stopping")
        if assigned is None or not self.store.confirmed_since(0):
            return Health(True, False, "waiting to join the consumer group")
        scorers = replica.scorers
        if scorers.keys() != set(assigned) or any(scorer.recovering for scorer in scorers.values()):
            return Health(True, False, "restoring the models")
        if blind := leader and leader.alarms.blind:
            return Health(True, False, blind)
        if 0 in assigned and not (leader and leader.level and leader.lag <= _CURRENT):
            return Health(True, False, "catching up with the input")
        return Health(True, True, "scoring" if assigned else "standing by: every shard is taken")

    def _stalled(self) -> str | None:
        """What only a restart would help, since neither the broker nor the disk is to blame."""
        if self.store.trouble:
            return None
        if steady_clock() - self.replica.beat > _STUCK:
            return f"the main loop has been stuck for {format_duration(_STUCK)}"
        return self.replica.stalled or (leader.notifier.stalled if (leader := self.leader) else None)

    def _adopt(self, load: Callable[[], Settings]) -> None:
        self._reload = None
        try:
            settings = _reloaded(self.replica.settings, load())
        except MonitorError as error:
            log.error("the new configuration is refused, and the old one stays", extra={"cause": error})
            self._meters.reloads.labels("refused").inc()
            return
        for part in (self._live, self._server, self.replica):
            part.reconfigure(settings)
        self._meters.reloads.labels("applied").inc()
        log.info("reloaded the configuration")

    def _describe(self, key: str) -> Description | None:
        return next(filter(None, (scorer.describe(key) for scorer in self.replica.scorers.values())), None)

    def _watch(self) -> None:
        meters, replica = self._meters, self.replica
        meters.ready.set_function(lambda: self.health().ready)
        for judgement in get_args(Judgement):
            meters.verdicts.labels(judgement).set_function(partial(self._feedback.count_verdicts, judgement))
        meters.shards.set_function(lambda: len(replica.scorers))
        meters.leader.set_function(lambda: self.leader is not None)
        while not self._stopping.wait(_WATCH_SECONDS):
            leader, trouble = self.leader, self.store.trouble
            if leader:
                leader.watch(trouble, self._stalled())
                replica.outage.alerted_at = leader.alarms.silent_since or replica.outage.alerted_at
                meters.clock.set(max(0, leader.scored) / SECOND)
            meters.lag.set(leader.lag / SECOND if leader else 0)
            unread = leader and leader.flow.fault and leader.flow.fault[0] != "registry"
            meters.broker_up.set(not unread and not (trouble and replica.settings.state.store == "kafka"))
            firing = leader.alarms.causes if leader else []
            for cause in CAUSES:
                meters.faults.labels(cause).set(cause in firing)


def _reloaded(old: Settings, new: Settings) -> Settings:
    """The new settings, but for those that only a restart can change. Raises MonitorError if they are bad."""
    kept = replace(
        new,
        kafka=old.kafka,
        prometheus=old.prometheus and (new.prometheus or old.prometheus),
        state=replace(old.state, snapshot_interval=new.state.snapshot_interval),
        http=replace(new.http, listen=old.http.listen),
    )
    sections = ("kafka", "prometheus", "state", "http")
    if ignored := [name for name in sections if getattr(kept, name) != getattr(new, name)]:
        log.warning("some changes take effect only after a restart", extra={"sections": ignored})
    return kept


def share_one_heap() -> None:
    """Before any thread starts. With glibc, each would keep the memory of its largest scrape."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def serve(
    daemon: Daemon, load: Callable[[], Settings] | None = None, hung_up: Callable[[], bool] = bool
) -> None:
    """Run on the main thread until SIGTERM or Ctrl-C. SIGHUP adopts the settings that `load` gives.

    `hung_up` says whether one came before this call.
    """

    def stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C ends it at once
        threading.Thread(target=_see_out, args=(daemon,), name="stop", daemon=True).start()

    def give_up(failure: threading.ExceptHookArgs) -> None:
        """To live on without a thread would look healthy, and send nothing."""
        dead.append(failure.thread.name if failure.thread else "")
        log.error(
            "a thread has died; please report this", exc_info=failure.exc_value, extra={"task": dead[-1]}
        )
        daemon.stop()
        last_resort = threading.Timer(_GIVE_UP_SECONDS, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()

    dead: list[str] = []
    threading.excepthook = give_up
    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    if load:
        signal.signal(signal.SIGHUP, lambda *_: daemon.reload(load))
        if hung_up():
            daemon.reload(load)
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER)
    sys.setswitchinterval(_SWITCH_SECONDS)
    daemon.run()
    if dead:
        raise MonitorError(f"stopped, because the thread {dead[0]} died; start the monitor again")


def _see_out(daemon: Daemon) -> None:
    """Each shard would wait out a dead broker in turn. Leaving is as safe as any crash."""
    asked = steady_clock()
    log.info("stopping")
    daemon.stop()
    while steady_clock() - max(asked, daemon.replica.beat) < _STALL or not daemon.store.trouble:
        time.sleep(1)
    log.error("stopped without the last snapshots", extra={"cause": daemon.store.trouble})
    os._exit(1)
