"""Following the event log in event time, however it was cut up, and keeping its alerts in problems."""

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from math import nan

import msgspec
from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core import sightings as seen
from monitor.core.clock import DAY, MINUTE, NEVER, SECOND, from_datetime
from monitor.core.delivery import Logged
from monitor.core.events import Event
from monitor.core.sightings import LEFT, STOPPED, Stored
from monitor.problems import moves, severity, suspects
from monitor.problems.alerts import Alerts
from monitor.problems.assign import Assignment
from monitor.problems.records import Alert, Update
from monitor.problems.register import Register
from monitor.problems.severity import Background
from monitor.problems.stops import Stops
from monitor.problems.tables import Tables

_GATHER = 30 * SECOND
"""Series that stop together fall silent a little apart, since they are scraped apart."""
_TIDY, _RELATE, _NOT_DUE = 5 * MINUTE, 10 * SECOND, -NEVER

log = logging.getLogger(__name__)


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


class _Clocks(msgspec.Struct):
    time: int = NEVER
    """All up to here is done."""
    shards: dict[int, int] = {}
    flowed: int = NEVER
    resumed: int = NEVER
    """When the last point came, and the first after the latest pause of the whole input."""
    judge_at: int = _NOT_DUE
    tidy_at: int = _NOT_DUE
    relate_at: int = NEVER
    day: int = NEVER


def learned(blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    """Those of a tracker's blobs that are of use to another: what it knows of the fleet's chance."""
    return {name: blob for name, blob in blobs.items() if name.startswith("background/")}


class Tracker:
    """Not thread-safe. `blobs` are all that `changes` has given. No problem gets an id in `taken`."""

    def __init__(
        self, settings: Settings, blobs: Mapping[str, bytes] = {}, taken: Set[str] = frozenset()
    ) -> None:
        tables = self._tables = Tables(blobs)
        self._heads = tables.open("clocks", _Clocks), tables.open("background", Background)
        self._clocks = self._heads[0].setdefault("", _Clocks())
        self._background = self._heads[1].setdefault("", Background())
        self._waiting, self._moves = Waiting(tables, self._clocks.time), tables.open("moves", moves.Move)
        self.register = Register(tables, taken)
        self._stops = Stops(tables, self.register)
        self._alerts = Alerts(tables, self._stops.lives, self.register.census)
        tables.blobs = {}
        self.reconfigure(settings)

    @property
    def time(self) -> int:
        return self._clocks.time

    @property
    def waiting(self) -> int:
        """How many events wait for the slowest shard."""
        return self._waiting.alerts

    def live_series(self) -> list[str]:
        return [key for key, life in self._stops.lives.items() if life.counted]

    def reconfigure(self, settings: Settings) -> None:
        self._policies = settings.policies
        self._stops.reconfigure(settings.policies)
        self._alerts.reconfigure(settings)

    def feed(self, records: Iterable[Logged]) -> None:
        """Take in the next records of the log, which `advance` must follow. No `pipeline` alerts."""
        piece, shards = Tick(), self._clocks.shards
        for record in records:
            if isinstance(record, Event):
                piece.events.append(record)
                continue
            piece.sightings += record.items
            if len(shards) != record.shards:
                shards = self._clocks.shards = dict.fromkeys(range(record.shards), self.time)
            shards[record.shard] = max(record.clock, shards[record.shard])
        self._waiting.add(piece)

    def advance(self, hurry: bool = False, before: Callable[[int], None] | None = None) -> Iterator[Update]:
        """Go on as far as the log is complete or, in a hurry, through all. `before` hears each time first."""
        clocks, waiting = self._clocks, self._waiting
        complete = min(clocks.shards.values(), default=waiting.latest)  # a log may tell no clocks
        until = max(complete, clocks.time, waiting.latest if hurry else NEVER)
        while (time := min(waiting.earliest, clocks.judge_at, clocks.tidy_at)) <= until:
            clocks.time = max(clocks.time, time)
            if before:
                before(clocks.time)
            tick = waiting.take() if waiting.earliest == time else Tick()
            try:
                update = self._step(tick, clocks.time)
            except Exception:  # the alerts matter more than their grouping
                log.exception("alerts could not be grouped, and are sent apart; please report this")
                update = Update(clocks.time, tick.events)
                clocks.judge_at = clocks.tidy_at = _NOT_DUE
            if update.events or update.changed or update.resolved:
                yield update
        clocks.time = until
        waiting.discard(until)

    def adopt(self, events: Iterable[Event]) -> None:
        """Take up open alerts that name their problems, from state that was stored without a tracker."""
        self._settle(list(events), Update(self.time))

    def changes(self) -> dict[str, bytes | None]:
        """The blobs to write or delete since the last call. They must be stored all or not at all."""
        for head in self._heads:
            head.dirty.add("")
        return {name: blob for table in self._tables for name, blob in table.changes().items()}

    def _step(self, tick: Tick, now: int) -> Update:
        clocks, stops, problems, update = self._clocks, self._stops, self.register.open, Update(now)
        if now // DAY != clocks.day:
            clocks.day = now // DAY
            self._alerts.forget_old(now)
            stops.forget_old(now)
        own, events = self._see(tick.sightings, update), []
        for event in tick.events:
            if event.kind == "anomaly":
                events += stops.successors.sift(event, now)
            elif event.id in self.register.alerts or not stops.is_judged_here(event):
                events.append(event)
        if own:
            given = {(event.id, event.status) for event in events}
            events[:0] = [event for event in own if (event.id, event.status) not in given]
        if now >= clocks.judge_at:
            events += self._judge_stops(update)
        if now >= clocks.tidy_at:
            clocks.tidy_at = _NOT_DUE
            events += stops.successors.tidy(now)
            if stops.tidy(now):
                clocks.judge_at = min(clocks.judge_at, now + _GATHER)
            moves.tidy(self._moves, now)
            update.changed |= {problem: None for problem in problems.values() if problem.near_limit(now)}
        if events or update.changed:
            self._settle(events, update)
        is_due = now >= clocks.relate_at and any(kind != seen.FLOWING for _, kind, _, _ in tick.sightings)
        if self._moves and (update.opened or is_due):
            clocks.relate_at = now + _RELATE
            self.register.open.dirty.update(moves.relate(self._moves, problems.values(), now))
        if clocks.tidy_at == _NOT_DUE and (problems or self._moves or stops.is_pending):
            clocks.tidy_at = now - now % _TIDY + _TIDY
        return update

    def _see(self, sightings: list[seen.Sighting], update: Update) -> list[Event]:
        """Gives the events that follow from sightings alone."""
        now, clocks, stops, register = update.time, self._clocks, self._stops, self.register
        events: list[Event] = []
        for time, kind, key, said in sightings:
            if kind in (seen.MOVED, seen.ABNORMAL):
                events += stops.successors.release(key, time) if stops.successors.held else ()
                reading = said if isinstance(said, tuple) else (said, nan, nan, *seen.UNTRACED)
                if alert := register.firing.get(key):
                    severity.follow(alert, time, reading, kind == seen.ABNORMAL, register, update)
                else:
                    moves.note(self._moves, key, time, reading, kind == seen.ABNORMAL)
            elif kind in (seen.SKETCH, seen.JUDGED) and key in self._moves:
                self._moves[key].notes[kind] = said
            elif kind == seen.FLOWING:
                if time - clocks.flowed > seen.PAUSE:
                    clocks.resumed = time
                    clocks.judge_at = min(clocks.judge_at, time + seen.PAUSE if stops.recent else _NOT_DUE)
                clocks.flowed = max(clocks.flowed, int(said))
                self._background.age(time)
            elif kind == seen.JOINED:
                events += stops.joined(key, int(said), now)
            elif kind == seen.LEFT:
                events += stops.left(key, time, "new_normal" if said else "data_stopped")
            elif kind == seen.STOPPED:
                stops.stopped(key, int(said), now)
            if kind == seen.STOPPED or (kind == seen.JOINED and register.silent):  # perhaps a late successor
                clocks.judge_at = min(clocks.judge_at, now + _GATHER)
            if kind in (seen.JOINED, seen.LEFT) and (alert := register.latest.get(key)):
                problem = register.of(alert)
                update.changed |= {problem: None} if key in problem.awaited else {}
                problem.awaited.discard(key)
        return events

    def _judge_stops(self, update: Update) -> list[Event]:
        """While nothing at all comes in, or just after, no series is missed."""
        now, clocks = update.time, self._clocks
        clocks.judge_at = clocks.resumed + seen.PAUSE if now < clocks.resumed + seen.PAUSE else _NOT_DUE
        if clocks.flowed < now - seen.PAUSE or clocks.judge_at != _NOT_DUE:
            return []
        events, update.outage = self._stops.judge(now)
        update.changed |= {problem: None for problem in self.register.open.values() if problem.awaited}
        update.judged = True
        return events

    def _settle(self, events: list[Event], update: Update) -> None:
        register, now = self.register, update.time
        starts = {e.id: e for e in events if e.status == "firing" and e.id not in register.alerts}
        if starts or update.stirred:
            assignment, move_of = Assignment(register, self._background, update), self._moves.drop
            for event in starts.values():
                alert = self._alerts.make(event, next(register.order), move_of(event.series), assignment, now)
                if alert.is_wanted or alert.course.last != NEVER:
                    update.moved.append(alert)
            assignment.finish()
        for alert in filter(None, map(register.silent.get, sorted(update.outage))) if update.outage else ():
            register.of(alert).vanished, update.changed[register.of(alert)] = True, None
        for event in events:
            if event.status == "firing" and event.kind == "limit" and starts.get(event.id) is not event:
                update.changed[register.revise(event)] = None
        severity.judge(register, self._background, update)
        for problem in update.changed:
            if update.judged:
                problem.awaited.clear()
            suspects.review(problem, register.census, self._policies, now, problem in update.escalated)
        touched = dict(update.changed)
        for event in events:
            if not (known := register.alerts.get(event.id)):  # an end whose start came before the log's
                update.events.append(event)
            elif starts.get(event.id) is event:
                known.severity = known.severity if known.ruled else register.of(known).derived
                update.events.append(replace(event, problem=known.problem, severity=known.severity))
            elif event.status == "resolved" and known.ends_at is None:
                update.events.append(self._end(known, event))
                touched[register.of(known)] = None
        for problem in touched:
            register.open.dirty.add(problem.id)
            if not problem.firing and not problem.awaited:
                update.changed.pop(problem, None)
                self._alerts.remember(problem, now)
                update.resolved.append((register.close(problem, now), severity.gravity(problem)))

    def _end(self, alert: Alert, event: Event) -> Event:
        problem, course = self.register.of(alert), alert.course
        if event.resolution == "data_stopped" and course.role == "health" and course.bad > 0:
            summary = f"{event.series} is no longer reported, so the fault that it told of is over."
            event = replace(event, resolution="recovered", summary=summary)
        self.register.end(alert, event)
        if problem.severity == "info" and alert.kind == "anomaly" and course.began == course.last:
            self._background.spikes[alert.symptom[0]] = self._background.spikes.get(alert.symptom[0], 0.0) + 1
        if self._stops.ended(event):
            problem.awaited.add(event.series)
        return replace(event, problem=alert.problem, severity=alert.severity)
