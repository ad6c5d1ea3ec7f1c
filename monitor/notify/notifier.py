"""The notifier as the daemon sees it."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace
from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.config.settings import Settings
from monitor.config.unmatched import selects_nothing, with_units
from monitor.core.clock import wall_clock
from monitor.core.delivery import START, Ledger, Notice, Silence, Standing
from monitor.core.errors import MonitorError
from monitor.core.events import SEVERITIES, Event
from monitor.core.matcher import Matcher
from monitor.core.problems import Problem
from monitor.core.series import split_key
from monitor.core.threads import supervise
from monitor.notify.dispatch import Dispatcher
from monitor.notify.outbox import Outbox
from monitor.notify.state import Progress, State, Writer
from monitor.notify.worker import Worker

_EVENTS_PER_READ = 1000
_PATIENCE_SECONDS, _FLOOD = 5.0, 5000
"""Alerts wait for the clock to pass their time. On live input they wait only this long, or until so many."""
_TICK_SECONDS, _STORE_SECONDS, _STOP_SECONDS = 0.25, 5.0, 3.0
_STALLED_SECONDS, _CONFIRM_SECONDS = 55.0, 5.0
_COUNTERS = {
    "deliveries": ("Attempts to deliver a notification.", "receiver", "outcome"),
    "alerts_refused": ("Alerts that a receiver had no room for.", "receiver", "reason"),
    "alerts_withheld": ("Alerts that were kept from all receivers.", "reason"),
    "problems": ("Problems that have opened.",),
}
_GAUGES = {
    "alerts_undelivered": ("Alert events waiting for a receiver.", "receiver"),
    "receiver_up": ("Whether the last attempt at a receiver succeeded.", "receiver"),
    "silences": ("Silences in force.",),
    "problems_open": ("Problems that are open.", "severity"),
}

log = logging.getLogger(__name__)


class Notifier:
    """Delivers the event log to the receivers, in threads of its own. Thread-safe once it has started."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        registry: CollectorRegistry,
        on_no_data: Callable[[list[Event]], None] = lambda events: None,
    ) -> None:
        self._settings, self._ledger, self._registry = settings, ledger, registry
        self._lock, self._woken = threading.Condition(), threading.Event()
        self._waiting_since = self._suspected_since = math.inf
        self._progress, self._running = Progress(), False
        self._workers: dict[Outbox, Worker] = {}
        self._state = State(ledger.blobs(), settings, wall_clock())
        self._dispatcher = Dispatcher(settings, self._state, wall_clock())
        self._dispatcher.on_no_data = on_no_data
        self._metrics = Metrics(self._dispatcher)

    @property
    def trimmable(self) -> int:
        """The log's events up to this offset are no longer needed."""
        return self._writer.cursor if self._running else START

    @property
    def stalled(self) -> str | None:
        """Why it has made no progress for a minute. Takes no lock, and must be asked every few seconds.

        A process that was paused has this long to show that it is well: it is not reported at first sight.
        """
        if not self._running:
            return None
        since = {"read the event log": self._read_at, "store its state": self._writer.succeeded_at}
        since |= {
            f"prepare alerts for {o.receiver.label}": w.broken_since for o, w in list(self._workers.items())
        }
        now, task = time.monotonic(), min(since, key=since.__getitem__)
        stalled = now - since[task] > _STALLED_SECONDS
        self._suspected_since = min(self._suspected_since, now) if stalled else math.inf
        return f"the notifier cannot {task}" if now - self._suspected_since >= _CONFIRM_SECONDS else None

    def start(self) -> None:
        """Once. The stored state was read when it was made, so this cannot fail half way."""
        self._registry.register(self._metrics)
        self._writer, self._read_at = Writer(self._ledger, self._state, self._lock), time.monotonic()
        with self._lock:
            self._running = True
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
            for worker in self._workers.values():
                worker.finishing = True
            self._lock.notify_all()
        for worker in self._workers.values():
            worker.join(max(0.0, deadline - time.monotonic()))
            worker.abandoned = True
        self._writer.close(_STORE_SECONDS)
        self._registry.unregister(self._metrics)

    def wake(self) -> None:
        """The log has new events."""
        self._woken.set()

    def progress(self, clock: int, caught_up: bool) -> None:
        """The log holds every event up to `clock`; `caught_up` says that no input is waiting."""
        self._progress = Progress(clock, caught_up)

    def announce(self, event: Event) -> None:
        """Deliver an event without the log, which may be what is broken."""
        with self._lock:
            self._dispatcher.admit([event], wall_clock())
            self._lock.notify_all()

    def open_incidents(self) -> list[Event]:
        """The firing events whose ends the log does not hold."""
        self._take_in()
        with self._lock:
            return self._dispatcher.open_incidents()

    def reconfigure(self, settings: Settings) -> None:
        with self._lock:
            self._settings = settings
            if self._running:
                self._dispatcher.configure(settings, wall_clock())
                for outbox in self._workers.keys() & self._dispatcher.outboxes.values():
                    self._workers[outbox].reconfigure(settings)
                self._assign_workers()

    def silence(
        self, matcher: Matcher, duration: int, comment: str = "", starts_at: int | None = None
    ) -> Silence:
        with self._lock:
            keys = self._dispatcher.tracker.live_series()
        doubt = None
        if keys and not any(map(matcher.matches_key, keys)):
            doubt = selects_nothing(matcher, with_units(self._settings, list(map(split_key, keys))))
        with self._lock:
            silence = self._dispatcher.silences.add(
                matcher, duration, comment, starts_at, wall_clock(), doubt
            )
            self._silences_changed(f"silence {silence.id} is in force")
        log.info("silence added", extra={"silence": silence.id, "matcher": silence.matcher})
        return silence

    def unsilence(self, silence_id: str) -> bool:
        with self._lock:
            if found := self._dispatcher.silences.remove(silence_id):
                self._silences_changed(f"silence {silence_id} is ended")
                log.info("silence ended", extra={"silence": silence_id})
        return found

    def silences(self) -> list[Silence]:
        with self._lock:
            return self._dispatcher.silences.listed()

    def notices(self, about: Iterable[str] = ()) -> list[Notice]:
        """The latest lines of the notification log, newest first: all, or those about some ids."""
        link, problems = self._settings.http.problem_url, self._dispatcher.problems
        with self._lock:
            notices = self._dispatcher.log.notices(about)
            return [replace(n, url=link(n.problem)) if problems.id_of(n.problem) else n for n in notices]

    def failing(self) -> dict[str, str]:
        """The receivers whose last attempt failed, and why."""
        names = {receiver.label for receiver in self._settings.alerts.all_receivers()}
        return {name: why for name, why in dict(self._dispatcher.log.failing).items() if name in names}

    def problems(self) -> list[Problem]:
        """The open problems and then the recent ones, each newest first."""
        with self._lock:
            return list(filter(None, map(self._dispatcher.problem, self._dispatcher.problems.ids())))

    def standings(self, alerts: Iterable[str]) -> dict[str, Standing]:
        """By id, for the alerts that are remembered."""
        with self._lock:
            return self._dispatcher.standings(alerts)

    def alerts_of(self, problem: str) -> list[str]:
        with self._lock:
            return self._dispatcher.problems.alerts_of(problem)

    def _silences_changed(self, change: str) -> None:
        self._dispatcher.review(wall_clock())
        if not (self._running and self._writer.flush(_STORE_SECONDS)):
            raise MonitorError(f"{change}, but that is not stored yet: a restart now would undo it")

    def _assign_workers(self) -> None:
        """Give each outbox a worker, and forget those that are done."""
        for outbox in self._dispatcher.outboxes.values():
            if outbox not in self._workers:
                self._workers[outbox] = Worker(outbox, self._settings, self._lock, self._writer)
                self._workers[outbox].start()
        for outbox in list(self._dispatcher.retired):
            self._workers[outbox].retired = True
            if not self._workers[outbox].is_alive():
                self._dispatcher.retired.remove(outbox)
                del self._workers[outbox]
        self._lock.notify_all()

    def _read(self) -> None:
        failing, running = False, True
        while running:
            self._woken.wait(_TICK_SECONDS)
            self._woken.clear()
            running, progress = self._running, self._progress
            try:
                self._take_in()
                failing, self._read_at = False, time.monotonic()
            except Exception as error:
                if not failing:
                    log.error("cannot read the event log; trying again", extra={"cause": str(error)})
                failing, progress = True, Progress()
            with self._lock:
                self._hurry(progress)
                self._dispatcher.tick(progress, wall_clock())
                if self._running:
                    self._assign_workers()

    def _hurry(self, progress: Progress) -> None:
        waiting, now = self._dispatcher.tracker.waiting * progress.caught_up, time.monotonic()
        self._waiting_since = min(self._waiting_since, now) if waiting else math.inf
        if waiting >= _FLOOD or now - self._waiting_since > _PATIENCE_SECONDS:
            self._waiting_since = math.inf
            self._dispatcher.admit([], wall_clock(), hurry=True)
            self._state.advance()

    def _take_in(self) -> None:
        head, tracker = self._state.head, self._dispatcher.tracker
        while entries := self._ledger.events_after(head.cursor, _EVENTS_PER_READ):
            with self._lock:
                unread = [record for offset, record in entries if offset > head.cursor]
                before = tracker.time
                self._dispatcher.admit(unread, wall_clock())
                self._state.advance(entries[-1][0])
                self._read_at = time.monotonic()
                if tracker.time > before:
                    self._waiting_since = math.inf
                self._hurry(self._progress)
                self._lock.notify_all()


class Metrics(Collector):
    """The notifier's part of `/metrics`. Takes no lock, so that a busy notifier delays no scrape."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def collect(self) -> Iterator[Metric]:
        dispatcher = self._dispatcher
        problems = Counter(problem.severity for problem in list(dispatcher.problems.open.values()))
        values: dict[tuple[str, ...], int] = {("problems_open", each): problems[each] for each in SEVERITIES}
        values |= {("problems",): 0, ("silences",): len(dispatcher.silences.in_force)}
        for outbox in list(dispatcher.outboxes.values()):
            name = outbox.receiver.label
            values |= {("deliveries", name, outcome): 0 for outcome in ("sent", "failed", "rejected")}
            values["alerts_refused", name, "undelivered_alerts"] = 0
            values["alerts_undelivered", name] = len(outbox.queue)
            values["receiver_up", name] = name not in dispatcher.log.failing
        values |= dispatcher.log.counts
        for name, (meaning, *labels) in (_COUNTERS | _GAUGES).items():
            kind = CounterMetricFamily if name in _COUNTERS else GaugeMetricFamily
            family = kind(f"monitor_{name}", meaning, labels=labels)
            for key, value in values.items():
                if key[0] == name:
                    family.add_metric(key[1:], value)
            yield family
