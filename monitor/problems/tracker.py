"""Following the event log in event time, and keeping its alerts in problems."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from math import nan

import msgspec
from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.clock import DAY, MINUTE, NEVER, from_datetime
from monitor.core.events import Event
from monitor.core.ledger import Logged
from monitor.core.sightings import (
    ABNORMAL,
    FLOWING,
    HELD,
    JOINED,
    LEFT,
    MOVED,
    PAUSE,
    SKETCH,
    STOPPED,
    Sighting,
)
from monitor.problems import severity, suspects
from monitor.problems.alerts import Alerts
from monitor.problems.assign import Assigner
from monitor.problems.drains import Drains
from monitor.problems.evidence import Evidence
from monitor.problems.moves import Moves
from monitor.problems.ordering import Tick, Waiting
from monitor.problems.records import Alert, Update
from monitor.problems.register import Register
from monitor.problems.stops import GATHER, Stops, no_data_ended, no_data_fired
from monitor.problems.tables import Table

_TIDY = 5 * MINUTE
_NOT_DUE = -NEVER

log = logging.getLogger(__name__)


class _Clocks(msgspec.Struct):
    time: int = NEVER
    """All up to here is done."""
    shards: dict[int, int] = {}
    flowed: int = NEVER
    resumed: int = NEVER
    """When the last point came, and the first after the latest pause of the whole input."""
    judge_at: int = _NOT_DUE
    tidy_at: int = _NOT_DUE
    day: int = NEVER


class Tracker:
    """Not thread-safe. `blobs` are all that `changes` has given. No problem gets an id in `taken`."""

    def __init__(
        self, settings: Settings, blobs: Mapping[str, bytes] = {}, taken: Set[str] = frozenset()
    ) -> None:
        self._head = Table("clocks", _Clocks, blobs, 1)
        self._clocks = self._head.setdefault("", _Clocks())
        self._waiting = Waiting(blobs, self._clocks.time)
        self._stops = Stops(settings, blobs)
        self._drains = Drains(self._stops, blobs)
        self.register = Register(blobs, self._stops.census)
        self._stops.silent = self.register.silent
        self._alerts, self._moves = Alerts(self._stops, blobs), Moves(self.register, blobs)
        self._assigner = Assigner(self.register, self._stops.census, self._alerts, self._moves, blobs, taken)
        self._severities = severity.Judge(self.register, self._stops.census, blobs)
        self._alerts.reconfigure(settings)

    @property
    def time(self) -> int:
        return self._clocks.time

    @property
    def waiting(self) -> int:
        """How many events wait for the slowest shard."""
        return self._waiting.alerts

    @property
    def watermark(self) -> int:
        """The time up to which the log is complete. A log that tells no clocks is taken as it comes."""
        return min(self._clocks.shards.values(), default=self._waiting.latest)

    def live_series(self) -> list[str]:
        return [key for key, life in self._stops.lives.items() if life.counted]

    def reconfigure(self, settings: Settings) -> None:
        self._stops.reconfigure(settings)
        self._alerts.reconfigure(settings)

    def feed(self, records: Iterable[Logged]) -> None:
        """Take in the next records of the log, which `advance` must follow. No `pipeline` alerts."""
        events, sightings, shards = [], [], self._clocks.shards
        for record in records:
            if isinstance(record, Event):
                events.append(record)
                continue
            sightings += record.items
            if len(shards) != record.shards:
                shards = self._clocks.shards = dict.fromkeys(range(record.shards), self.time)
            shards[record.shard] = max(record.clock, shards[record.shard])
        self._waiting.add(events, sightings)
        self._head.dirty.add("")

    def advance(self, hurry: bool = False, before: Callable[[int], None] | None = None) -> Iterator[Update]:
        """Go on to the watermark or, in a hurry, through all that waits. `before` hears each time first."""
        clocks, waiting = self._clocks, self._waiting
        until = max(self.watermark, clocks.time, waiting.latest if hurry else NEVER)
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
        if until > clocks.time:
            clocks.time = until
            self._head.dirty.add("")
        waiting.discard(until)

    def adopt(self, events: Iterable[Event]) -> None:
        """Take up open alerts that name their problems, from state that was stored without a tracker."""
        self._settle(list(events), set(), Update(self.time))

    def changes(self) -> dict[str, bytes | None]:
        """The blobs to write or delete since the last call. They must be stored all or not at all."""
        register, stops = self.register, self._stops
        tables: list[Table] = [self._head, self._waiting.stored, stops.lives, stops.recent, stops.newcomers]
        tables += [
            stops.away,
            stops.replaced,
            register.alerts,
            register.headers,
            register.resolved,
            self._drains.held,
        ]
        tables += [
            self._moves.table,
            self._assigner.stored,
            self._alerts.pasts,
            self._alerts.excused,
            self._severities.stored,
        ]
        return {name: blob for table in tables for name, blob in table.changes().items()}

    def _step(self, tick: Tick, now: int) -> Update:
        clocks, update, vanished = self._clocks, Update(now), set[str]()
        self._head.dirty.add("")
        if now // DAY != clocks.day:
            clocks.day = now // DAY
            self._alerts.forget_old(now)
            self._stops.forget_old(now)
        own = self._see(tick.sightings, update)
        events = self._sift(tick.events, now)
        if own:
            given = {(event.id, event.status) for event in events}
            events = [event for event in own if (event.id, event.status) not in given] + events
        if now >= clocks.judge_at:
            events += self._judge(vanished, update)
        if now >= clocks.tidy_at:
            clocks.tidy_at = _NOT_DUE
            events += self._drains.overdue(now)
            if self._stops.tidy(now):
                clocks.judge_at = min(clocks.judge_at, now + GATHER)
            self._moves.tidy(now)
            update.changed |= {p: None for p in self.register.open.values() if p.near_limit(now)}
        if events or update.changed:
            self._settle(events, vanished, update)
        if self._moves.table and self.register.open:
            moved = [key for _, kind, key, _ in tick.sightings if kind in (MOVED, ABNORMAL)]
            self._moves.relate(moved, now)
        if clocks.tidy_at == _NOT_DUE and self._is_untidy():
            clocks.tidy_at = now - now % _TIDY + _TIDY
        return update

    def _is_untidy(self) -> bool:
        stops = self._stops
        return bool(
            self.register.open
            or self._moves.table
            or stops.recent
            or stops.newcomers
            or stops.away
            or self._drains.held
        )

    def _see(self, sightings: list[Sighting], update: Update) -> list[Event]:
        """Gives the events that follow from sightings alone."""
        now, clocks, stops, register = update.time, self._clocks, self._stops, self.register
        events: list[Event] = []
        for time, kind, key, number in sightings:
            if kind == HELD:
                self._alerts.held(key, time, number)
            elif kind in (MOVED, ABNORMAL):
                if self._drains.held:
                    events += self._drains.outlived(key, time)
                reading = number if isinstance(number, tuple) else (number, nan, nan, 0, nan)
                if alert := register.firing.get(key):
                    alert.course.excused = self._alerts.is_excused(alert, time)
                    self._severities.follow(alert, time, reading, kind == ABNORMAL, update)
                else:
                    self._moves.moved(key, time, reading, kind == ABNORMAL)
            elif kind == SKETCH:
                self._moves.sketched(key, number)
            elif kind == FLOWING:
                self._flow(time, int(number))
            elif kind == JOINED:
                is_new = stops.joined(key, int(number), now)
                if alert := register.silent.get(key):
                    events.append(no_data_ended(alert, time, "recovered", stops))
                elif is_new and register.silent and (alert := stops.predecessor(key)):
                    events.append(no_data_ended(alert, time, "recovered", stops, successor=key))
                self._stop_awaiting(key, update)
            elif kind == STOPPED:
                stops.stopped(key, int(number), now)
                clocks.judge_at = min(clocks.judge_at, now + GATHER)
            elif kind == LEFT:
                if alert := register.silent.get(key):
                    events.append(
                        no_data_ended(alert, time, "new_normal" if number else "data_stopped", stops)
                    )
                stops.left(key)
                self._stop_awaiting(key, update)
        return events

    def _flow(self, first: int, last: int) -> None:
        clocks = self._clocks
        if first - clocks.flowed > PAUSE:
            clocks.resumed = first
            if clocks.judge_at == _NOT_DUE and any(not stop.judged for stop in self._stops.recent.values()):
                clocks.judge_at = first + PAUSE
        clocks.flowed = max(clocks.flowed, last)
        self._severities.background.age(first)
        self._severities.stored.dirty.add("")

    def _sift(self, events: list[Event], now: int) -> list[Event]:
        """Without the alerts that must wait, or that turned out to be a deploy."""
        passing, stops, known = [], self._stops, self.register.alerts
        for event in events:
            if event.status == "firing":
                if event.kind == "no_data" and event.series in stops.recent:
                    if not stops.policy(event.series).no_data:  # the engine's own, for a series in trouble
                        continue
                elif self._drains.hold(event, now):
                    continue
            elif self._drains.holds(event):
                firing = self._drains.release(event.series)
                if event.resolution == "data_stopped":
                    continue
                passing += firing
            elif event.kind == "no_data" and event.id not in known and stops.is_unruled(event):
                continue
            passing.append(event)
        return passing

    def _judge(self, vanished: set[str], update: Update) -> list[Event]:
        """While nothing at all comes in, or just after, no series is missed."""
        now, clocks, register = update.time, self._clocks, self.register
        clocks.judge_at = _NOT_DUE
        if clocks.flowed < now - PAUSE:
            return []
        if now < clocks.resumed + PAUSE:
            clocks.judge_at = clocks.resumed + PAUSE
            return []
        events = []
        for key, (stop, outage) in self._stops.judge(now).items():
            if key not in register.silent:
                events.append(no_data_fired(key, stop, self._stops))
                vanished.update([key] * outage)
            elif outage:
                problem = register.of(register.silent[key])
                problem.header.vanished, update.changed[problem] = True, None
        update.changed |= dict.fromkeys(
            problem for problem in register.open.values() if problem.header.awaited
        )
        update.judged = True
        return events

    def _stop_awaiting(self, key: str, update: Update) -> None:
        if (alert := self.register.latest.get(key)) and key in (
            problem := self.register.of(alert)
        ).header.awaited:
            problem.header.awaited.remove(key)
            update.changed[problem] = None

    def _settle(self, events: list[Event], vanished: set[str], update: Update) -> None:
        register, now = self.register, update.time
        starts = {e.id: e for e in events if e.status == "firing" and e.id not in register.alerts}
        if starts or update.stirred:
            self._assigner.assign(
                list(starts.values()),
                vanished,
                Evidence(self._stops.census, self._severities.background),
                update,
            )
        for event in events:
            if event.status == "firing" and event.kind == "limit" and starts.get(event.id) is not event:
                self._revise(register.alerts[event.id], event, update)
        self._severities.judge(update)
        for problem in update.changed:
            if update.judged:
                problem.header.awaited.clear()
            suspects.review(problem, self._stops.census, now, force=problem in update.escalated)
        touched = dict(update.changed)
        for event in events:
            alert = register.alerts.get(event.id)
            if alert is None:  # an end whose start came before the log's
                update.events.append(event)
                continue
            problem = register.of(alert)
            if starts.get(event.id) is event:
                alert.severity = alert.severity if alert.ruled else problem.header.derived
            elif event.status == "firing" or alert.ends_at is not None:
                continue
            else:
                if event.resolution == "data_stopped" and (alert.course.role, alert.course.bad) == (
                    "health",
                    1,
                ):
                    summary = f"{event.series} is no longer reported, so the fault that it told of is over."
                    event = replace(event, resolution="recovered", summary=summary)
                problem.end(alert, event)
                register.ended(alert)
                self._severities.ended(problem, alert)
                touched[problem] = None
                if event.kind == "no_data":
                    self._stops.ended(event.series)
                elif event.resolution == "data_stopped" and (stop := self._stops.recent.get(event.series)):
                    stop.troubled = True
                    self._stops.recent.dirty.add(event.series)
                    problem.header.awaited.add(event.series)
            update.events.append(replace(event, problem=alert.problem, severity=alert.severity))
        for problem in touched:
            register.headers.dirty.add(problem.id)
            if not problem.firing and not problem.header.awaited:
                update.changed.pop(problem, None)
                self._alerts.remember(problem, now)
                update.resolved.append((register.close(problem, now), severity.gravity(problem)))

    def _revise(self, alert: Alert, event: Event, update: Update) -> None:
        """A limit's forecast has moved."""
        alert.summary, alert.reaches_at = (
            event.summary,
            from_datetime(event.reaches_at) if event.reaches_at else None,
        )
        self.register.alerts.dirty.add(alert.id)
        problem = self.register.of(alert)
        update.changed[problem], problem.header.reviewed = None, (0, NEVER)
