"""The notifier as the daemon sees it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.config.unmatched import selects_nothing, with_units
from monitor.core.clock import wall_clock
from monitor.core.delivery import Notice, Silence, Standing
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.ledger import START, Ledger
from monitor.core.matcher import Matcher
from monitor.core.problems import Problem
from monitor.core.series import split_key
from monitor.core.threads import supervise
from monitor.notify.backlog import Progress
from monitor.notify.checks import check_receivers
from monitor.notify.delivery_log import DeliveryLog
from monitor.notify.dispatch import Dispatcher
from monitor.notify.outbox import Outbox
from monitor.notify.silences import new_silence
from monitor.notify.state import State
from monitor.notify.worker import Worker

_EVENTS_PER_READ = 1000
_TICK_SECONDS = 0.25
_PATIENCE_SECONDS = 5.0
_FLOOD = 5000
"""Alerts wait for the clock to pass their time. On live input they wait only this long, or until so many."""
_ANNOUNCED = 100
_STORE_SECONDS = 5.0
_STOP_SECONDS = 3.0

log = logging.getLogger(__name__)


class Notifier:
    """Delivers the event log to the receivers, in threads of its own. Thread-safe; starts once."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        registry: CollectorRegistry,
        on_no_data: Callable[[list[Event]], None] = lambda events: None,
    ) -> None:
        check_receivers(settings)
        self._settings, self._ledger = settings, ledger
        self._registry, self._on_no_data = registry, on_no_data
        self._lock = threading.Condition()
        self._woken = threading.Event()
        self._waiting_since: float | None = None
        self._progress = Progress()
        self._workers: dict[Outbox, Worker] = {}
        self._announced: dict[tuple[str, str], None] = {}
        self._running = False
        self._state: State | None = None
        self._dispatcher: Dispatcher | None = None

    @property
    def trimmable(self) -> int:
        """The log's events up to this offset are no longer needed."""
        return self._state.saved_cursor if self._state else START

    def start(self) -> None:
        with self._lock:
            now = wall_clock()
            self._state = State(self._ledger, self._lock, now)
            self._log = DeliveryLog(self._registry, self._state)
            self._dispatcher = Dispatcher(self._settings, self._state, self._log, now)
            self._dispatcher.on_no_data = self._on_no_data
            self._running = True
            self._state.start()
            self._assign_workers()
        self._reader = supervise("notify-reader", self._read)

    def stop(self) -> None:
        """Send what can go at once. The rest is stored, and goes after the next start."""
        with self._lock:
            if not self._running:
                return
            self._running = False
        deadline = time.monotonic() + _STOP_SECONDS
        self._woken.set()
        self._reader.join(_STOP_SECONDS)
        with self._lock:
            workers = list(self._workers.values())
            for worker in workers:
                worker.finish()
            self._lock.notify_all()
        for worker in workers:
            worker.join(max(0.0, deadline - time.monotonic()))
        with self._lock:
            for worker in workers:
                worker.abandon()
            self._log.gauges({}, 0, Counter())
        self._started()[1].close(_STORE_SECONDS)

    def wake(self) -> None:
        """The log has new events."""
        self._woken.set()

    def progress(self, clock: int, caught_up: bool) -> None:
        """The log holds every event up to `clock`; `caught_up` says that no input is waiting."""
        self._progress = Progress(clock, caught_up)

    def announce(self, event: Event) -> None:
        """Deliver an event without the log, which may be what is broken."""
        with self._lock:
            self._announced = dict.fromkeys([*self._announced, (event.id, event.status)][-_ANNOUNCED:])
            self._started()[0].admit([event], wall_clock())
            self._lock.notify_all()

    def open_incidents(self) -> list[Event]:
        """The firing events whose ends the log does not hold."""
        self._take_in()
        with self._lock:
            return self._started()[0].open_incidents()

    def reconfigure(self, settings: Settings) -> None:
        """Raises MonitorError, and changes nothing, if a receiver is unusable."""
        check_receivers(settings)
        with self._lock:
            self._settings = settings
            if self._running:
                dispatcher, _ = self._started()
                dispatcher.configure(settings, wall_clock())
                for outbox in self._workers.keys() & dispatcher.outboxes.values():
                    self._workers[outbox].reconfigure(settings)
                self._assign_workers()

    def silence(
        self, matcher: Matcher, duration_ms: int, comment: str = "", starts_at: int | None = None
    ) -> Silence:
        warning = self._doubt(matcher)
        with self._lock:
            silence = new_silence(matcher, duration_ms, comment, starts_at, wall_clock(), warning)
            self._started()[0].silence(silence, wall_clock())
            self._store(f"silence {silence.id} is in force")
        log.info("silence added", extra={"silence": silence.id, "matcher": silence.matcher})
        return silence

    def unsilence(self, silence_id: str) -> bool:
        with self._lock:
            if found := self._started()[0].unsilence(silence_id, wall_clock()):
                self._store(f"silence {silence_id} is ended")
                log.info("silence ended", extra={"silence": silence_id})
        return found

    def silences(self) -> list[Silence]:
        with self._lock:
            return self._dispatcher.silences.listed() if self._dispatcher else []

    def notices(self) -> list[Notice]:
        """The latest notifications and withheld alerts, newest first."""
        with self._lock:
            return self._log.notices if self._dispatcher else []

    def failing(self) -> dict[str, str]:
        """The receivers whose last attempt failed, and why."""
        with self._lock:
            return dict(self._log.failing) if self._dispatcher else {}

    def problems(self) -> list[Problem]:
        """The open problems and then the recent ones, each newest first."""
        with self._lock:
            dispatcher = self._dispatcher
            return (
                list(filter(None, map(dispatcher.problem, dispatcher.problems.ids()))) if dispatcher else []
            )

    def standings(self, alerts: Iterable[str]) -> dict[str, Standing]:
        """By id, for the alerts that are remembered."""
        with self._lock:
            return self._dispatcher.standings(alerts) if self._dispatcher else {}

    def alerts_of(self, problem: str) -> list[str]:
        with self._lock:
            return self._started()[0].problems.alerts_of(problem)

    def _doubt(self, matcher: Matcher) -> str | None:
        with self._lock:
            keys = self._started()[0].tracker.live_series()
        if not keys or any(map(matcher.matches_key, keys)):
            return None
        return selects_nothing(matcher, with_units(self._settings, list(map(split_key, keys))))

    def _started(self) -> tuple[Dispatcher, State]:
        if self._dispatcher is None or self._state is None:
            raise MonitorError("the monitor is still starting; try again in a moment")
        return self._dispatcher, self._state

    def _store(self, change: str) -> None:
        if not self._started()[1].flush(_STORE_SECONDS):
            raise MonitorError(f"{change}, but that is not stored yet: a restart now would undo it")

    def _assign_workers(self) -> None:
        """Give each outbox a worker, and forget those that are done."""
        dispatcher, state = self._started()
        for outbox in dispatcher.outboxes.values():
            if outbox not in self._workers:
                self._workers[outbox] = Worker(outbox, self._settings, self._lock, state, self._log)
                self._workers[outbox].start()
        for outbox in list(dispatcher.retired):
            self._workers[outbox].retired = True
            if not self._workers[outbox].is_alive():
                dispatcher.retired.remove(outbox)
                del self._workers[outbox]
        undelivered = {outbox.receiver.label: outbox.undelivered for outbox in dispatcher.outboxes.values()}
        self._log.gauges(undelivered, dispatcher.silences.in_force, dispatcher.problems.severities())
        self._lock.notify_all()

    def _read(self) -> None:
        failing, running = False, True
        while running:
            self._woken.wait(_TICK_SECONDS)
            self._woken.clear()
            running, progress = self._running, self._progress
            try:
                self._take_in()
                failing = False
            except Exception as error:
                if not failing:
                    log.error("cannot read the event log; trying again", extra={"cause": str(error)})
                failing, progress = True, Progress()
            with self._lock:
                self._hurry(progress)
                self._started()[0].tick(progress, wall_clock())
                if self._running:
                    self._assign_workers()

    def _hurry(self, progress: Progress) -> None:
        dispatcher, state = self._started()
        if not (dispatcher.tracker.waiting and progress.caught_up):
            self._waiting_since = None
            return
        self._waiting_since = self._waiting_since or time.monotonic()
        if dispatcher.tracker.waiting >= _FLOOD or time.monotonic() - self._waiting_since > _PATIENCE_SECONDS:
            self._waiting_since = None
            dispatcher.admit([], wall_clock(), hurry=True)
            state.advance(state.cursor)

    def _take_in(self) -> None:
        dispatcher, state = self._started()
        while entries := self._ledger.events_after(state.cursor, _EVENTS_PER_READ):
            with self._lock:
                unread = [record for offset, record in entries if offset > state.cursor]
                if self._announced:
                    unread = [
                        r
                        for r in unread
                        if not isinstance(r, Event) or (r.id, r.status) not in self._announced
                    ]
                before = dispatcher.tracker.time
                dispatcher.admit(unread, wall_clock())
                state.advance(max(entries[-1][0], state.cursor))
                if dispatcher.tracker.time > before:
                    self._waiting_since = None
                self._hurry(self._progress)
                self._lock.notify_all()
