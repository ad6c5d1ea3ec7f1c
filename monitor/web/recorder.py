"""Records every point of a series around its incidents, as a flight recorder does."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise, repeat

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, MINUTE, NEVER, SECOND, from_datetime, steady_clock, wall_clock
from monitor.core.events import Event
from monitor.core.scores import Description, Result, State
from monitor.core.sightings import JOINED
from monitor.core.threads import supervise
from monitor.metrics import trace
from monitor.metrics.live import LiveState, is_alert
from monitor.web.archive import Archive, Chunk, Update

Describe = Callable[[str], Description | None]

AFTERMATH = 30 * MINUTE
LONGEST = DAY
"""Of an incident that lasts longer, only the first day and the end are recorded."""

MOST_BEGUN, BEGUN_WITHIN = 2000, 10 * MINUTE
"""A larger storm would slow scoring, and push every earlier incident's chart out of the archive."""

_TICK_SECONDS, _POINTS_WAIT = 0.25, 10 * SECOND
"""Events are written at the next tick. Points wait longer, so that each write holds several."""
_STORM = 500
"""While more events than this come in a tick, sending them matters more than writing them."""
_OTHER_CHANNELS = 12
_SAMPLES_A_CHUNK = 128
_RECORDS_AN_UPDATE = 100
"""With the size of a chunk, this keeps an update well within what a Kafka broker takes."""


class Recorder:
    """The scoring thread only sets points aside; another writes them."""

    def __init__(self, live: LiveState, archive: Archive, describe: Describe) -> None:
        self.archive = archive
        self.share: Callable[[bytes], None] | None = None
        """Hands an update to every replica's `receive`."""
        self._live, self._describe = live, describe
        self._channels: dict[str, tuple[str, ...]] = {}
        """For each open incident of a group, the channels that are recorded with it."""
        self._until: dict[str, int] = {}
        """For each series that is being recorded, the event time at which that stops."""
        self._clock = NEVER
        self._period, self._begun = NEVER, 0
        self._events: list[Event] = []
        self._lead_ups: list[tuple[str, NDArray[np.void]]] = []
        self._rows: list[tuple[list[str], NDArray[np.void]]] = []
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._stopping = threading.Event()

    def start(self) -> None:
        supervise("recorder", self._flush_often)

    def close(self) -> None:
        self._stopping.set()
        self.flush()
        self.archive.close()

    def add(self, result: Result) -> None:
        """Call it before the live state takes the result, which may push the lead-up out of the trace."""
        keys, rows = result.keys, result.rows
        # A long `for` would outlast the lead-up, and what a verdict holds back has no event.
        pending = np.flatnonzero((rows["state"] == State.PENDING) | (rows["state"] == State.FEEDBACK))
        wanted = [(keys[rows["series"][i]], int(rows["time"][i])) for i in pending.tolist()]
        wanted += _returned(result) if len(rows) else []
        with self._lock:
            for key, time in wanted:
                self._extend(key, time, max(time + AFTERMATH, self._until.get(key, NEVER)))
            for event in filter(is_alert, result.events):
                self._follow(event)
                self._events.append(event)
            if self._until and len(rows):
                until = np.fromiter(map(self._until.get, keys, repeat(NEVER)), np.int64, len(keys))
                self._clock = max(self._clock, int(rows["time"].max()))
                if len(recorded := rows[rows["time"] <= until[rows["series"]]]):
                    self._rows.append((keys, recorded))

    def restore(self, events: Iterable[Event]) -> None:
        """Take up recording after a restart, from events of the event log, oldest first."""
        events = list(filter(is_alert, events))
        if events:
            self.archive.add(Update(wall_clock(), events))
        with self._lock:
            for event in events:
                self._follow(event)

    def receive(self, update: bytes) -> None:
        """Take in what a replica has shared. The leader's `no_data` alerts may be about our series."""
        with suppress(msgspec.DecodeError):
            shared = msgspec.msgpack.decode(update, type=Update)
            self.archive.add(shared)
            with self._lock:
                for event in shared.events:
                    if event.kind == "no_data" and len(self._live.samples(event.series)):
                        self._follow(event)

    def current(self) -> Archive:
        """The archive, once it has every event so far."""
        self.flush(only_for_events=True)
        return self.archive

    def flush(self, only_for_events: bool = False) -> None:
        with self._flushing:
            if only_for_events and not self._events:
                return
            with self._lock:
                events, lead_ups, rows = self._events, self._lead_ups, self._rows
                self._events, self._lead_ups, self._rows = [], [], []
                if rows:
                    self._until = {k: end for k, end in self._until.items() if end > self._clock - LONGEST}
            chunks, now = list(_chunks(lead_ups, rows)), wall_clock()
            if events or chunks:
                self.archive.add(Update(now, events, chunks))
        if self.share:
            for start in range(0, max(len(events), len(chunks)), _RECORDS_AN_UPDATE):
                part = slice(start, start + _RECORDS_AN_UPDATE)
                self.share(msgspec.msgpack.encode(Update(now, events[part], chunks[part])))

    def _follow(self, event: Event) -> None:
        """A group is recorded with the channels that it blames, and the first few others."""
        at = from_datetime(event.at)
        if event.status == "firing" or self._live.incident_ids(event.series) - {event.id}:
            end = at + LONGEST
        else:  # it ends after a run of calm points, so the wait for its end grows with the series' step
            end = at + max(AFTERMATH, at - from_datetime(event.ends_at or event.at))
        self._extend(event.series, at, end)
        channels = self._channels.pop(event.id, ())
        if event.status == "firing" and event.contributors:
            description = self._describe(event.series)
            others = description.channels[:_OTHER_CHANNELS] if description else ()
            channels = self._channels[event.id] = (*event.contributors, *others)
        for key in channels:
            self._extend(key, at, at + LONGEST if self._live.incident_ids(key) else end)

    def _extend(self, key: str, now: int, end: int) -> None:
        if self._until.get(key, NEVER) < now:
            if now // BEGUN_WITHIN != self._period:
                self._period, self._begun = now // BEGUN_WITHIN, 0
            if self._begun >= MOST_BEGUN:
                return
            self._begun += 1
            if len(lead_up := self._live.samples(key)):
                self._lead_ups.append((key, lead_up))
        self._until[key] = end

    def _flush_often(self) -> None:
        due, waiting = steady_clock() + _POINTS_WAIT, 0
        while not self._stopping.wait(_TICK_SECONDS):
            if len(self._events) - waiting <= _STORM and (self._events or steady_clock() >= due):
                self.flush()
                due = steady_clock() + _POINTS_WAIT
            waiting = len(self._events)


def _returned(result: Result) -> list[tuple[str, int]]:
    """Series that end a silence in a backlog, where the leader's `no_data` alert comes too late."""
    fresh = wall_clock() - trace.FRESH
    return [(key, at) for at, kind, key, first in result.sightings if kind == JOINED and first < at < fresh]


def _chunks(
    lead_ups: list[tuple[str, NDArray[np.void]]], batches: list[tuple[list[str], NDArray[np.void]]]
) -> Iterator[Chunk]:
    for key, samples in lead_ups:
        times = trace.times(samples)
        yield Chunk(key, int(times[0]), int(times[-1]), trace.encode(samples))
    if not batches:
        return
    numbers: dict[str, int] = {}
    owners = [
        numbers.setdefault(keys[i], len(numbers)) for keys, rows in batches for i in rows["series"].tolist()
    ]
    rows = np.concatenate([rows for _, rows in batches], dtype=batches[0][1].dtype)
    rows = rows[np.lexsort((rows["time"], np.array(owners)))]
    samples = np.zeros(len(rows), trace.SAMPLE)
    trace.pack(samples, rows)
    times = rows["time"].tolist()
    bounds = [0, *np.cumsum(np.bincount(owners)).tolist()]
    for key, (first, last) in zip(numbers, pairwise(bounds), strict=True):
        for start in range(first, last, _SAMPLES_A_CHUNK):
            end = min(start + _SAMPLES_A_CHUNK, last)
            yield Chunk(key, times[start], times[end - 1], trace.encode(samples[start:end]))
