"""The notifier as the daemon sees it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.clock import wall_clock
from monitor.core.delivery import Notice, Silence
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.ledger import START, Ledger
from monitor.core.matcher import Matcher
from monitor.notify.backlog import Progress
from monitor.notify.checks import check_receivers
from monitor.notify.courier import Courier
from monitor.notify.dispatch import Dispatcher
from monitor.notify.journal import Journal
from monitor.notify.outbox import Outbox
from monitor.notify.rollup import RollUp
from monitor.notify.tally import Tally

_EVENTS_PER_READ = 1000
_TICK_SECONDS = 0.25
_CENSUS_SECONDS = 2.0
_STORE_SECONDS = 5.0
_STOP_SECONDS = 3.0

log = logging.getLogger(__name__)


class Notifier:
    """Delivers the event log to the receivers, in threads of its own. Thread-safe; starts once.

    `live_keys` gives the keys of all live series, against which a storm is rolled up.
    """

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        registry: CollectorRegistry,
        live_keys: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        check_receivers(settings)
        self._settings, self._ledger = settings, ledger
        self._roll_up = RollUp(live_keys)
        self._tally = Tally(registry)
        self._lock = threading.Condition()
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._reader = threading.Thread(target=self._read, name="notify-reader", daemon=True)
        self._progress = Progress()
        self._couriers: dict[Outbox, Courier] = {}
        self._announced: set[tuple[str, str]] = set()
        self._running = False
        self._journal: Journal | None = None
        self._dispatcher: Dispatcher | None = None

    @property
    def trial(self) -> bool:
        """With no receiver, notifications are only recorded."""
        return not self._settings.alerts.all_receivers()

    @property
    def trimmable(self) -> int:
        """The log's events up to this offset are no longer needed."""
        return self._journal.saved_cursor if self._journal else START

    def start(self) -> None:
        with self._lock:
            now = wall_clock()
            self._journal = Journal(self._ledger, self._lock, now)
            self._dispatcher = Dispatcher(self._settings, self._journal, self._tally, self._roll_up, now)
            self._running = True
            self._journal.start()
            self._staff()
        self._reader.start()
        threading.Thread(target=self._keep_census, name="notify-census", daemon=True).start()

    def stop(self) -> None:
        """Send what can go at once. The rest is stored, and goes after the next start."""
        with self._lock:
            if not self._running:
                return
            self._running = False
        deadline = time.monotonic() + _STOP_SECONDS
        self._stopped.set()
        self._woken.set()
        self._reader.join(_STOP_SECONDS)
        with self._lock:
            couriers = list(self._couriers.values())
            for courier in couriers:
                courier.finish()
            self._lock.notify_all()
        for courier in couriers:
            courier.join(max(0.0, deadline - time.monotonic()))
        with self._lock:
            for courier in couriers:
                courier.abandon()
            self._tally.gauges({}, 0)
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
            self._announced.add((event.id, event.status))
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
                for outbox in self._couriers.keys() & dispatcher.outboxes.values():
                    self._couriers[outbox].reconfigure(settings)
                self._staff()

    def silence(self, matcher: Matcher, duration_ms: int, comment: str = "") -> Silence:
        with self._lock:
            silence = self._started()[0].silence(matcher, duration_ms, comment, wall_clock())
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
            return self._dispatcher.silences.active() if self._dispatcher else []

    def notices(self) -> list[Notice]:
        """The latest notifications and withheld alerts, newest first."""
        with self._lock:
            return list(self._tally.notices)

    def _started(self) -> tuple[Dispatcher, Journal]:
        if self._dispatcher is None or self._journal is None:
            raise MonitorError("the monitor is still starting; try again in a moment")
        return self._dispatcher, self._journal

    def _store(self, change: str) -> None:
        if not self._started()[1].flush(_STORE_SECONDS):
            raise MonitorError(f"{change}, but that is not stored yet: a restart now would undo it")

    def _staff(self) -> None:
        """Give each outbox a courier, and forget those that are done."""
        dispatcher, journal = self._started()
        for outbox in dispatcher.outboxes.values():
            if outbox not in self._couriers:
                self._couriers[outbox] = Courier(outbox, self._settings, self._lock, journal, self._tally)
                self._couriers[outbox].start()
        for outbox in list(dispatcher.retired):
            self._couriers[outbox].retired = True
            if not self._couriers[outbox].is_alive():
                dispatcher.retired.remove(outbox)
                del self._couriers[outbox]
        undelivered = {outbox.receiver.label: outbox.undelivered for outbox in dispatcher.outboxes.values()}
        self._tally.gauges(undelivered, len(dispatcher.silences.active()))
        self._lock.notify_all()

    def _keep_census(self) -> None:
        self._roll_up.prepare()
        while not self._stopped.wait(_CENSUS_SECONDS):
            self._roll_up.prepare()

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
                self._started()[0].tick(progress, wall_clock())
                if self._running:
                    self._staff()

    def _take_in(self) -> None:
        dispatcher, journal = self._started()
        while entries := self._ledger.events_after(journal.head.cursor, _EVENTS_PER_READ):
            with self._lock:
                unread = [e for offset, e in entries if offset > journal.head.cursor and isinstance(e, Event)]
                dispatcher.admit((e for e in unread if (e.id, e.status) not in self._announced), wall_clock())
                journal.advance(max(entries[-1][0], journal.head.cursor))
                self._lock.notify_all()
