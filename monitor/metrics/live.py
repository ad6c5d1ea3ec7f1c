"""The present state of every series: written by the scoring thread, read by the HTTP server's."""

import threading
import time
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
from monitor.metrics.incidents import Incident, Incidents

ENDED_INCIDENTS = 5000
STATES = (*(state.label for state in State), "no_data")
"""What a series can be in: its latest point's state, or having no current point."""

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
        return np.where(self.heads["present"], self.heads["last"]["state"], len(STATES) - 1)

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
        # Both arrays are resized in place, so no view of them may outlive the lock.
        self._heads = np.zeros(0, trace.HEAD)
        self._traces = np.zeros((0, trace.TRACE_LENGTH), trace.SAMPLE)
        self._incidents = Incidents(ENDED_INCIDENTS)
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
                trace.record(self._heads, self._traces, slots, result.rows, now // self._hold, history_before)
            for event in result.events:
                self._note(event)
            dropped = {unit.partition(":")[2] for unit in result.dropped}
            for key in result.retired:
                # Only no_data outlasts silence, so any other open incident has gone to another replica.
                self._incidents.disown(key, but=None if key in dropped else "no_data")
                self._retire(key)

    def restore(self, events: Iterable[Event]) -> None:
        """Learn what was firing before a restart from the event log, oldest first."""
        with self._lock:
            for event in events:
                self._note(event)

    def reconfigure(self, settings: Settings) -> None:
        self._hold = settings.metrics.spike_hold

    def snapshot(self, key: str | None = None) -> SeriesTable:
        """Every series, or just `key` if it is known."""
        with self._lock:
            start = 0 if key is None else self._slots.get(key, len(self._keys))
            keys = self._keys[start : None if key is None else start + 1]
            raw = self._heads[start : start + len(keys)].view(np.uint8).copy()  # one memcpy, not one a field
            caught_up = self._caught_up
        return SeriesTable(keys, raw.view(trace.HEAD), self._now() // self._hold, caught_up)

    def keys(self) -> list[str]:
        with self._lock:
            return self._keys.copy()

    def recent(self, key: str) -> NDArray[np.void]:
        """A series' trace, as scored rows in time order."""
        with self._lock:
            samples = self._traces[[self._slots[key]] if key in self._slots else []]
        return trace.unpack(samples.ravel())

    def open_incidents(self) -> list[Incident]:
        with self._lock:
            return list(self._incidents.open())

    def ended_incidents(self) -> list[Incident]:
        with self._lock:
            return list(self._incidents.ended())

    def incidents_of(self, key: str) -> list[Incident]:
        with self._lock:
            return self._incidents.of(key)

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
            self._resize()
        if len(self._keys) > first:
            new = slice(first, len(self._keys))
            self._heads[new].view(np.uint8).fill(0)
            self._traces[new].view(np.uint8).fill(0)
            self._heads["last"]["time"][new] = NEVER
        return [self._slots[key] for key in keys]

    def _remove(self, key: str) -> None:
        """The last series moves into the hole, which keeps the arrays dense."""
        slot, moved = self._slots.pop(key), self._keys.pop()
        if moved != key:
            self._keys[slot], self._slots[moved] = moved, slot
            for table in (self._heads[:, None], self._traces):
                table[slot].view(np.uint8)[:] = table[len(self._keys)].view(np.uint8)

    def _resize(self) -> None:
        """Reallocating in place needs no second copy, so capacity can stay close to the need."""
        capacity = len(self._keys) + _GROWTH
        self._heads.resize(capacity, refcheck=False)
        self._traces.resize((capacity, trace.TRACE_LENGTH), refcheck=False)

    def _note(self, event: Event) -> None:
        if not self._incidents.add(event) or event.kind == "pipeline":
            return
        (slot,) = self._admit([event.series])
        head = self._heads[slot]
        head["incidents"] = self._incidents.open_count(event.series)
        if from_datetime(event.at) >= head["last"]["time"]:
            if event.status == "resolved":
                head["last"]["firing"] = False
            elif event.kind == "no_data":
                head["present"] = False
        if not head["present"]:
            self._retire(event.series)

    def _retire(self, key: str) -> None:
        """A silent series stays on the live state for as long as it has an open incident."""
        if self._incidents.open_count(key):
            if key in self._slots:
                self._heads["present"][self._slots[key]] = False
        elif key in self._slots:
            self._remove(key)
