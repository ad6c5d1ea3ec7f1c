"""Putting the event log in event-time order, however it was cut into batches and shards."""

import heapq

import msgspec

from monitor.core.clock import NEVER, from_datetime
from monitor.core.events import Event
from monitor.core.sightings import LEFT, STOPPED, Stored
from monitor.problems.tables import Tables


class Tick(msgspec.Struct):
    """What happened at one time."""

    events: list[Event] = []
    sightings: list[Stored] = []


class Waiting:
    """Holds what the slowest shard has not reached. All up to `done` has been taken already."""

    def __init__(self, tables: Tables, done: int) -> None:
        self.stored = tables.open("waiting", Tick, 1)
        """As it arrived, so that each piece is written once."""
        self.alerts = 0
        self._ticks: dict[int, Tick] = {}
        self._times: list[int] = []
        self._latest: dict[str, int] = {}
        self._number = max(map(int, self.stored), default=0)
        for name in sorted(self.stored, key=int):
            self._sort(name, self.stored[name], done)

    @property
    def earliest(self) -> int:
        return self._times[0] if self._times else -NEVER

    @property
    def latest(self) -> int:
        return max(self._latest.values(), default=NEVER)

    def add(self, piece: Tick) -> None:
        if piece.events or piece.sightings:
            self._number += 1
            self._sort(str(self._number), piece, NEVER)  # first, so that what it cannot take is not stored
            self.stored.put(str(self._number), piece)

    def take(self) -> Tick:
        tick = self._ticks.pop(heapq.heappop(self._times))
        self.alerts -= len(tick.events)
        tick.events.sort(key=lambda event: event.series)
        tick.sightings.sort()
        return tick

    def discard(self, done: int) -> None:
        for name in [name for name, latest in self._latest.items() if latest <= done]:
            del self._latest[name]
            self.stored.drop(name)

    def _sort(self, name: str, piece: Tick, done: int) -> None:
        """A silence that is complete at some time is noticed only once the clock has passed that time."""
        ticks, times = self._ticks, {NEVER}
        moments = {at: from_datetime(at) for at in {event.at for event in piece.events}}
        for event in piece.events:
            silence = event.resolution == "data_stopped" or (event.kind == "no_data" and not event.resolution)
            if (time := moments[event.at] + silence) > done:
                (ticks.get(time) or self._open(time)).events.append(event)
                times.add(time)
                self.alerts += 1
        for sighting in piece.sightings:
            if (time := sighting[0] + (sighting[1] in (STOPPED, LEFT))) > done:
                (ticks.get(time) or self._open(time)).sightings.append(sighting)
                times.add(time)
        self._latest[name] = max(times)

    def _open(self, time: int) -> Tick:
        heapq.heappush(self._times, time)
        tick = self._ticks[time] = Tick()
        return tick
