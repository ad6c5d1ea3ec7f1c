"""The present state of every series: written by the scoring thread, read by the HTTP server's."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from operator import itemgetter

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.clock import NEVER, SECOND, from_datetime
from monitor.core.events import Event
from monitor.core.scores import Result, State
from monitor.metrics import trace

STATES = (*(state.label for state in State), "no_data", "stopped", "ignored", "waiting")
"""What a series can be in: its latest point's state, or a reason for having no current point."""
NO_DATA, STOPPED, IGNORED, WAITING = range(len(State), len(STATES))

_GROWTH = 512
_UNKNOWN = -1
"""As a slot, the last one, which is always blank."""
_ENDED_REMEMBERED = 5000


def is_alert(event: Event) -> bool:
    """A scorer only proposes `no_data`. The leader tells an outage from a deploy, and gives it a problem."""
    return event.kind != "no_data" or event.problem is not None


@dataclass(frozen=True)
class SeriesTable:
    """Series at one moment, in columns."""

    keys: list[str]
    heads: NDArray[np.void]
    incidents: list[Event]
    """Their firing events, with those about the monitor itself."""
    period: int
    """The wall clock, in units of the spike hold."""
    caught_up: bool

    @cached_property
    def held(self) -> dict[str, NDArray[np.float32]]:
        return trace.held_scores(self.heads, self.period)

    @cached_property
    def firing(self) -> NDArray[np.bool_]:
        alerting = self._among({event.series for event in self.incidents if event.kind != "pipeline"})
        return self.heads["last"]["firing"] | alerting

    @cached_property
    def states(self) -> NDArray[np.uint8]:
        """Positions in `STATES`."""
        silent = self._among({event.series for event in self.incidents if event.kind == "no_data"})
        absence = np.where(silent, NO_DATA, self.heads["absence"])
        return np.where(self.heads["present"], self.heads["last"]["state"], absence)

    def state_counts(self) -> dict[str, int]:
        return dict(zip(STATES, np.bincount(self.states, minlength=len(STATES)).tolist(), strict=True))

    def _among(self, some: set[str]) -> NDArray[np.bool_] | bool:
        return np.fromiter(map(some.__contains__, self.keys), np.bool_, len(self.keys)) if some else False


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
        self._heads = np.zeros(1, trace.HEAD)
        self._heads["absence"], last = WAITING, self._heads["last"]
        last["time"], last["value"] = NEVER, np.nan
        self._pages, self._links = np.zeros((1, trace.PAGE), trace.SAMPLE), np.zeros(1, np.int32)
        self._open: dict[str, dict[str, Event]] = {}
        """Firing events, by series and id. The leader's `no_data` may be about another replica's series."""
        self._ended: OrderedDict[str, None] = OrderedDict()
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
            for key in result.retired:
                # Only no_data outlasts silence, so any other open incident has gone to another replica.
                self._forget(key, lambda event: event.kind != "no_data")
                if key in self._slots:
                    self._list_inactive(key, STOPPED)
            for key in (unit.partition(":")[2] for unit in result.dropped):
                if key not in self._open:
                    self._remove_if_absent(key)
            for key in result.ignored:
                self._list_inactive(key, IGNORED)

    def restore(self, events: Iterable[Event]) -> None:
        """Take in events that come with no points, oldest first: the leader's, and those before a restart."""
        with self._lock:
            for event in events:
                self._note(event)

    def step_down(self) -> None:
        """The next leader shows the `no_data` alerts."""
        with self._lock:
            for key in list(self._open):
                self._forget(key, lambda event: event.kind == "no_data")

    def list_restored(self, keys: list[str]) -> None:
        """Let series be found that have a model, but have had no point since the start."""
        with self._lock:
            self._admit(keys)

    def reconfigure(self, settings: Settings) -> None:
        self._hold = settings.metrics.spike_hold

    def table(self, keys: list[str] | None = None) -> SeriesTable:
        """Every series, or those of `keys` that are known, if only by an open incident."""
        with self._lock:
            incidents, caught_up = self._incidents(keys), self._caught_up
            known = self._keys.copy() if keys is None else [key for key in keys if key in self._slots]
            slots = np.arange(len(known)) if keys is None else self._slots_of(known)
            others = {e.series: 0 for e in incidents if e.series not in self._slots and e.kind != "pipeline"}
            heads = self._rows()[np.append(slots, np.full(len(others), _UNKNOWN))].ravel().view(trace.HEAD)
        known += others
        return SeriesTable(known, heads, incidents, self._now() // self._hold, caught_up)

    def samples(self, key: str) -> NDArray[np.void]:
        """A series' latest samples, oldest first."""
        with self._lock:
            slot = self._slots.get(key, _UNKNOWN)
            return trace.recent(self._heads[[slot]], self._pages, self._links)

    def open_incidents(self, keys: list[str] | None = None) -> list[Event]:
        """The firing events of all series or of some, with the highest scores that this process has seen."""
        with self._lock:
            events = self._incidents(keys)
            peaks = self._heads["incident_peak"][self._slots_of([event.series for event in events])].tolist()
        return [
            replace(e, peak_score=peak) if e.kind == "anomaly" and peak > (e.peak_score or 0) else e
            for e, peak in zip(events, peaks, strict=True)
        ]

    def incident_ids(self, key: str) -> set[str]:
        with self._lock:
            return set(self._open.get(key, ()))

    def _incidents(self, keys: list[str] | None) -> list[Event]:
        chosen = self._open.values() if keys is None else filter(None, map(self._open.get, keys))
        return [event for ongoing in chosen for event in ongoing.values()]

    def _record(self, slots: NDArray[np.int32], rows: NDArray[np.void], period: int, before: int) -> None:
        tables = self._heads, self._pages, self._links
        while len(rows := rows[trace.record(*tables, slots, rows, period, before) :]):
            trace.add_pages(self._pages, self._links, _GROWTH + len(self._pages) // 64)

    def _now(self) -> int:
        return int(self._wall_clock() * SECOND)

    def _rows(self) -> NDArray[np.uint8]:
        """The heads as bytes, which are copied at once, and not field by field."""
        return self._heads.view(np.uint8).reshape(-1, trace.HEAD.itemsize)

    def _slots_of(self, keys: list[str]) -> NDArray[np.int32]:
        return np.fromiter(map(self._slots.get, keys, repeat(_UNKNOWN)), np.int32, len(keys))

    def _slots_for(self, result: Result) -> NDArray[np.int32]:
        keys = result.keys
        with suppress(KeyError):  # one tight loop of look-ups, whose cache misses overlap
            return np.array(itemgetter(*keys)(self._slots), np.int32, ndmin=1)
        slots = self._slots_of(keys)
        used = np.bincount(result.rows["series"], minlength=len(keys)) > 0
        new = np.flatnonzero(used & (slots == _UNKNOWN))
        slots[new] = self._admit([keys[i] for i in new.tolist()])
        return slots

    def _admit(self, keys: list[str]) -> list[int]:
        """The keys' slots, made where they are missing."""
        for key in keys:
            if key not in self._slots:
                self._slots[key] = len(self._keys)
                self._keys.append(key)
        if len(self._keys) >= (size := len(self._heads)):
            # In place needs no second copy, so it may grow often.
            self._heads.resize(len(self._keys) + _GROWTH, refcheck=False)
            self._rows()[size:] = self._rows()[size - 1]
        return [self._slots[key] for key in keys]

    def _remove_if_absent(self, key: str) -> None:
        """The last series moves into the hole, which keeps the arrays dense."""
        if key not in self._slots or self._heads["present"][self._slots[key]]:
            return
        slot, moved, rows = self._slots.pop(key), self._keys.pop(), self._rows()
        self._inactive.pop(key, None)
        trace.free_pages(self._heads[slot], self._links)
        if moved != key:
            self._keys[slot], self._slots[moved] = moved, slot
        rows[slot] = rows[len(self._keys)]
        rows[len(self._keys)] = rows[_UNKNOWN]

    def _note(self, event: Event) -> None:
        """An event seen twice changes nothing, even if its incident has ended meanwhile."""
        key, is_over = event.series, event.status == "resolved"
        if event.id in self._ended or not is_alert(event):
            return
        if is_over:
            self._forget(key, lambda other: other.id == event.id)
            self._ended[event.id] = None
            if len(self._ended) > _ENDED_REMEMBERED:
                self._ended.popitem(last=False)
        else:
            self._open.setdefault(key, {})[event.id] = event
        if (is_over or event.kind == "no_data") and key in self._slots:
            last = self._heads[self._slots[key]]["last"]
            if from_datetime(event.at) >= last["time"]:
                last["firing"] = False
                if not is_over:
                    self._list_inactive(key, STOPPED)

    def _forget(self, key: str, unwanted: Callable[[Event], bool]) -> None:
        if kept := {id: event for id, event in self._open.pop(key, {}).items() if not unwanted(event)}:
            self._open[key] = kept

    def _list_inactive(self, key: str, absence: int) -> None:
        (slot,) = self._admit([key])
        head = self._heads[slot]
        head["present"], head["last"]["firing"], head["absence"] = False, False, absence
        self._inactive[key] = None
        self._inactive.move_to_end(key)
        if len(self._inactive) > self._most_inactive:
            self._remove_if_absent(self._inactive.popitem(last=False)[0])
