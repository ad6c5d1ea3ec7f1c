"""The present state of every series: written by the scoring thread, read by the HTTP server's."""

import threading
import time
from array import array
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.clock import NEVER, SECOND, from_datetime
from monitor.core.events import Event
from monitor.core.scores import Result, State
from monitor.metrics import trace
from monitor.metrics.incidents import OpenIncidents

STATES = (*(state.label for state in State), "no_data", "stopped", "ignored", "waiting")
"""What a series can be in: its latest point's state, or a reason for having no current point."""
NO_DATA, STOPPED, IGNORED, WAITING = range(len(State), len(STATES))

_GROWTH = 512
_UNKNOWN = -1


@dataclass(frozen=True)
class SeriesTable:
    """Series at one moment, in columns."""

    keys: list[str]
    heads: NDArray[np.void]
    period: int
    """The wall clock, in units of the spike hold."""
    caught_up: bool

    @cached_property
    def held(self) -> dict[str, NDArray[np.float32]]:
        return trace.held_scores(self.heads, self.period)

    @property
    def firing(self) -> NDArray[np.bool_]:
        return self.heads["last"]["firing"] | (self.heads["incidents"] > 0)

    @property
    def states(self) -> NDArray[np.uint8]:
        """Positions in `STATES`."""
        return np.where(self.heads["present"], self.heads["last"]["state"], self.heads["absence"])

    def state_counts(self) -> dict[str, int]:
        return dict(zip(STATES, np.bincount(self.states, minlength=len(STATES)).tolist(), strict=True))


class LiveState:
    """Thread-safe. Readers hold the lock only to copy, so they do not stall scoring."""

    def __init__(self, settings: Settings, wall_clock: Callable[[], float] = time.time) -> None:
        self._hold = settings.metrics.spike_hold
        self._wall_clock = wall_clock
        self._lock = threading.Lock()
        self._slots: dict[str, int] = {}
        self._keys: list[str] = []
        self._most_inactive = settings.limits.series
        self._inactive: OrderedDict[str, None] = OrderedDict()
        """Stopped and ignored series, which can be found but are not exported. The oldest come first."""
        # These arrays are resized in place, so no view of them may outlive the lock.
        self._heads = np.zeros(0, trace.HEAD)
        self._page_numbers = np.zeros((0, trace.PAGES_A_SERIES), np.int32)
        self._pages = np.zeros((1, trace.PAGE), trace.SAMPLE)  # the first stays empty, as `NO_PAGE`
        self._spare = array("i")
        self._incidents = OpenIncidents()
        self._borrowed: set[str] = set()
        """Series that are known here only by a `no_data` alert. Another replica may be scoring them."""
        self._caught_up = False

    def update(self, result: Result, caught_up: bool = True) -> None:
        """Take in an engine's result. Until `caught_up`, old points are charted but not exported."""
        with self._lock:
            was_caught_up, self._caught_up = self._caught_up, caught_up
            if len(result.rows):
                now = self._now()
                slots = self._slots_for(result)
                # The batch that ends a backlog still holds the last of it.
                history_before = NEVER if caught_up and was_caught_up else now - trace.FRESH
                self._record(slots, result.rows, now // self._hold, history_before)
            for event in result.events:
                self._note(event)
            dropped = {unit.partition(":")[2] for unit in result.dropped}
            for key in result.retired:
                # Only no_data outlasts silence, so any other open incident has gone to another replica.
                self._incidents.keep_only(key, ["no_data"])
                self._retire(key)
            for key in dropped:
                if key in self._slots and not self._is_active(key):
                    self._remove(key)
            self._list_inactive(result.ignored, IGNORED)

    def restore(self, events: Iterable[Event]) -> None:
        """Take in events that come with no points, oldest first: the leader's, and those before a restart."""
        with self._lock:
            for event in events:
                self._note(event)

    def step_down(self) -> None:
        """The next leader shows the `no_data` alerts."""
        with self._lock:
            for event in self._incidents.of(None):
                if event.kind == "no_data":
                    self._incidents.keep_only(event.series, ["anomaly", "limit"])
                    self._recount(event.series)

    def list_restored(self, keys: list[str]) -> None:
        """Let series be found that have a model, but have had no point since the start."""
        with self._lock:
            self._admit(keys)
            self._borrowed.difference_update(keys)

    def reconfigure(self, settings: Settings) -> None:
        self._hold = settings.metrics.spike_hold

    def table(self, keys: Iterable[str] | None = None) -> SeriesTable:
        """Every series, or those of `keys` that are known."""
        with self._lock:
            raw = self._heads.view(np.uint8).reshape(-1, trace.HEAD.itemsize)  # one copy, not one a field
            if keys is None:
                known, raw = self._keys.copy(), raw[: len(self._keys)].copy()
            else:
                known = [key for key in keys if key in self._slots]
                raw = raw[[self._slots[key] for key in known]]
            caught_up = self._caught_up
        return SeriesTable(known, raw.ravel().view(trace.HEAD), self._now() // self._hold, caught_up)

    def samples(self, key: str) -> NDArray[np.void]:
        """A series' latest samples, oldest first."""
        with self._lock:
            if (slot := self._slots.get(key)) is None:
                return np.empty(0, trace.SAMPLE)
            ring = self._pages.view(np.uint8)[self._page_numbers[slot]].ravel().view(trace.SAMPLE)
            cursor = int(self._heads[slot]["recent_cursor"])
        return trace.in_order(ring, cursor)

    def incident_peaks(self, keys: list[str]) -> NDArray[np.float64]:
        """Each series' highest score since it began to fire, or 0."""
        with self._lock:
            slots = np.fromiter(map(self._slots.get, keys, repeat(_UNKNOWN)), np.intp, len(keys))
            return np.append(self._heads["incident_peak"][: len(self._keys)], 0.0)[slots]

    def open_incidents(self, key: str | None = None) -> list[Event]:
        """The firing events of every series, or of one."""
        with self._lock:
            return self._incidents.of(key)

    def _record(self, slots: NDArray[np.int32], rows: NDArray[np.void], period: int, before: int) -> None:
        while len(rows):
            if not self._spare:
                first = len(self._pages)
                self._pages.resize((first + _GROWTH + first // 64, trace.PAGE), refcheck=False)
                self._spare.extend(range(first, len(self._pages)))
            tables = self._heads, self._page_numbers, self._pages, np.frombuffer(self._spare, np.int32)
            taken, left = trace.record(*tables, slots, rows, period, before)
            del tables, self._spare[left:]
            rows = rows[taken:]

    def _now(self) -> int:
        return int(self._wall_clock() * SECOND)

    def _slots_for(self, result: Result) -> NDArray[np.int32]:
        keys = result.keys
        with suppress(KeyError):  # one tight loop of look-ups, whose cache misses overlap
            return np.array(itemgetter(*keys)(self._slots), np.int32, ndmin=1)
        slots = np.fromiter(map(self._slots.get, keys, repeat(_UNKNOWN)), np.int32, len(keys))
        used = np.bincount(result.rows["series"], minlength=len(keys)) > 0
        new = np.flatnonzero(used & (slots == _UNKNOWN))
        slots[new] = self._admit([keys[i] for i in new.tolist()])
        return slots

    def _admit(self, keys: list[str]) -> list[int]:
        """The keys' slots, made where they are missing."""
        first = len(self._keys)
        for key in keys:
            if key not in self._slots:
                self._slots[key] = len(self._keys)
                self._keys.append(key)
        if len(self._keys) > len(self._heads):
            capacity = len(self._keys) + _GROWTH  # in place needs no second copy, so it may grow often
            self._heads.resize(capacity, refcheck=False)
            self._page_numbers.resize((capacity, trace.PAGES_A_SERIES), refcheck=False)
        if len(self._keys) > first:
            new = slice(first, len(self._keys))
            self._heads[new].view(np.uint8).fill(0)
            self._page_numbers[new] = trace.NO_PAGE
            self._heads["last"]["time"][new] = NEVER
            self._heads["last"]["value"][new] = np.nan
            self._heads["absence"][new] = WAITING
        return [self._slots[key] for key in keys]

    def _remove(self, key: str) -> None:
        """The last series moves into the hole, which keeps the arrays dense."""
        slot, moved = self._slots.pop(key), self._keys.pop()
        self._inactive.pop(key, None)
        self._borrowed.discard(key)
        numbers = [number for number in self._page_numbers[slot].tolist() if number != trace.NO_PAGE]
        self._pages.view(np.uint8)[numbers] = 0
        self._spare.extend(numbers)
        if moved != key:
            self._keys[slot], self._slots[moved] = moved, slot
            for table in (self._heads[:, None], self._page_numbers):
                table[slot].view(np.uint8)[:] = table[len(self._keys)].view(np.uint8)

    def _note(self, event: Event) -> None:
        if not self._incidents.add(event) or event.kind == "pipeline":
            return
        key, slot = event.series, self._slots.get(event.series)
        if slot is None and event.kind == "no_data":
            self._borrowed.add(key)
        head = self._heads[self._admit([key])[0] if slot is None else slot]
        if event.status == "firing" and event.kind != "no_data":
            head["incidents"] += 1
            return
        if from_datetime(event.at) >= head["last"]["time"]:
            head["last"]["firing"] = False
            head["present"] &= event.status == "resolved"
        self._recount(key)

    def _retire(self, key: str) -> None:
        if key in self._slots:
            head = self._heads[self._slots[key]]
            head["present"], head["last"]["firing"], head["absence"] = False, False, STOPPED
            self._recount(key)

    def _recount(self, key: str) -> None:
        """A silent series is exported for as long as it has an open incident."""
        head, kinds = self._heads[self._slots[key]], [event.kind for event in self._incidents.of(key)]
        head["incidents"] = len(kinds)
        if head["present"]:
            return
        if "no_data" in kinds:
            head["absence"] = NO_DATA
        elif not kinds and key in self._borrowed and head["last"]["time"] == NEVER:
            self._remove(key)
        elif not kinds and head["absence"] != WAITING:
            self._list_inactive([key], STOPPED)

    def _list_inactive(self, keys: list[str], absence: int) -> None:
        if not keys:
            return
        slots = self._admit(keys)
        self._heads["absence"][slots] = absence
        self._heads["present"][slots] = False
        for key in keys:
            self._inactive[key] = None
            self._inactive.move_to_end(key)
        while len(self._inactive) > self._most_inactive:
            oldest, _ = self._inactive.popitem(last=False)
            if not self._is_active(oldest):
                self._remove(oldest)

    def _is_active(self, key: str) -> bool:
        head = self._heads[self._slots[key]]
        return bool(head["present"] or head["incidents"])
