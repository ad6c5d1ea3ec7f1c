"""Scoring one shard: log entries in; events, snapshots and progress out."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import SECOND, steady_clock, to_datetime, wall_clock
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.core.scores import Description, Result
from monitor.daemon.meters import Meters, count
from monitor.daemon.outage import without_brief_silences
from monitor.daemon.recovery import Recovery
from monitor.daemon.shards import shard_of
from monitor.daemon.sweep import Sweep
from monitor.engine.engine import Engine
from monitor.store.contract import Shard
from monitor.store.records import Entry, Progress, Snapshot

log = logging.getLogger(__name__)

_STEP = 100
"""Milliseconds of work, after which the rest of the daemon gets a turn."""
_COMMIT_PERIOD = SECOND
_SNAPSHOTS_A_COMMIT = 64
_WORK_AN_ENTRY = 50
"""What reading an entry again costs beside its points, in points."""


class Scorer:
    """`publish` is given each result, once its events are durable, and whether the backlog is done."""

    def __init__(
        self,
        settings: Settings,
        shard: Shard,
        place: tuple[int, int],
        meters: Meters,
        publish: Callable[[Result, bool], None],
    ) -> None:
        self._number, self._shards = place
        self._settings = self._share_of(settings)
        self._shard, self._meters, self._publish = shard, meters, publish
        self._engine = Engine(self._settings, self.owns)
        self._engine.process(Batch.tick(shard.progress().covered_clock))
        self._lock = threading.Lock()
        """Guards the engine against the HTTP server's threads."""
        self._committed = self._progress = shard.progress()
        self._committed_at = self._began = steady_clock()
        self._position = self._progress.covered
        self._entries: deque[tuple[int, Entry]] = deque()
        self._caught_up = self._swamped = False
        self.incidents = {event.id: event for event in shard.incidents()}
        self._recovery: Recovery | None = Recovery(
            self._engine, shard, self.owns, self._settings.limits.series
        )
        self._stored = set(self._recovery.catalogue)
        self._sweep = self._new_sweep()

    @property
    def recovering(self) -> bool:
        return self._recovery is not None

    @property
    def swamped(self) -> bool:
        """Whether the last step left new entries unscored."""
        return self._swamped and not self._recovery

    def owns(self, unit: str) -> bool:
        return self._shards == 1 or shard_of(unit, self._shards) == self._number

    def step(self) -> bool:
        """Do a bounded piece of work. True if more is waiting."""
        deadline, at_end, self._swamped = steady_clock() + _STEP, False, False
        while steady_clock() < deadline:
            if not self._entries and not at_end:
                entries, at_end = self._shard.read(self._position)
                self._entries += entries
                if not entries and not at_end:
                    return False
            if self._recovery:
                with self._lock:
                    self._recover(self._recovery)
            elif self._entries:
                self._score(*self._entries.popleft())
                self._snapshot_due()
            elif not self._snapshot_due():
                return False
        self._swamped = bool(self._entries) or not at_end
        return True

    def reconfigure(self, settings: Settings) -> None:
        self._settings = self._share_of(settings)
        if not self._recovery:
            with self._lock:
                self._settle(self._reconciled(self._engine.reconfigure(self._settings), {}))

    def save(self, heartbeat: Callable[[], None]) -> None:
        """Snapshot every unit, so that the next start has no log to read again."""
        if not self._recovery:
            self._sweep = sweep = self._new_sweep()
            while self._sweep is sweep:
                self._snapshot(_SNAPSHOTS_A_COMMIT, finish=True)
                heartbeat()

    def release(self) -> None:
        self._shard.release()

    def forget(self) -> Result:
        """Empty the engine, for a shard that has moved. The result retires all that it has shown."""
        with self._lock:
            results = [self._engine.release(unit) for unit in self._engine.units()]
        shown = [key for result in results for key in result.retired]
        firing = [f"series:{event.series}" for event in self.incidents.values()]
        return Result(retired=shown, dropped=[unit for result in results for unit in result.dropped] + firing)

    def units(self) -> list[str]:
        """With those that are still to be restored."""
        with self._lock:
            units = self._engine.units()
            return list(self._stored.union(units)) if self._recovery else units

    def describe(self, key: str) -> Description | None:
        with self._lock:
            return self._engine.describe(key)

    def _share_of(self, settings: Settings) -> Settings:
        """Each shard may hold its share of the series, and room for the luck of the hash."""
        share = settings.limits.series / self._shards
        series = min(settings.limits.series, int(share + 5 * share**0.5) + 1)
        return replace(settings, limits=replace(settings.limits, series=series))

    def _recover(self, recovery: Recovery) -> None:
        """Load one snapshot, or read one entry again, or finish."""
        position = self._entries[0][0] if self._entries else recovery.end + 1
        if recovery.load_before(position):
            return
        if position <= recovery.end:
            self._position, entry = self._entries.popleft()
            batch = recovery.needed(entry.points.batch(), position) if entry.points else None
            recovery.note(self._apply(entry, batch))
            return
        self._position, work = recovery.end, self._sweep.work
        result = self._engine.process(Batch.tick(self._progress.clock))
        result.extend(self._engine.reconfigure(self._settings))
        self._recovery, self._sweep = None, self._new_sweep()
        self._sweep.work = work
        self._settle(self._reconciled(result, recovery.firing))
        seconds = round((steady_clock() - self._began) / SECOND, 1)
        log.info(
            "restored", extra={"shard": self._number, "units": len(self._sweep.units), "seconds": seconds}
        )

    def _score(self, position: int, entry: Entry) -> None:
        batch = entry.points.batch() if entry.points else None
        with self._lock:
            result = self._apply(entry, batch)
        self._position, self._caught_up = position, entry.caught_up
        if batch is not None:
            self._progress = replace(self._progress, clock=max(self._progress.clock, batch.clock))
        if entry.resuming:
            result.events = without_brief_silences(result.events, self._progress.clock)
        if result.refused["series_limit"]:
            self._progress = replace(self._progress, limited_at=wall_clock())
        self._settle(result)
        self._meters.points.inc(len(batch or ()))

    def _apply(self, entry: Entry, batch: Batch | None) -> Result:
        self._sweep.work += _WORK_AN_ENTRY + len(batch or ())
        try:
            if batch is None:
                return self._engine.relearn(Matcher(entry.relearn or ""))
            return self._engine.process(batch)
        except MemoryError:
            raise
        except Exception:
            # The entry is durable, so to stop here would be to stop here at every start.
            log.exception("the engine failed on a batch, which is skipped; please report this")
            self._sweep.note_dropped(set(self._sweep.units).difference(self._engine.units()))
            failed = Result(refused=Counter(internal_error=len(batch or ())))
            return failed if self._recovery else self._reconciled(failed, {})

    def _reconciled(self, result: Result, unsent: dict[str, Event]) -> Result:
        """With the events that make the incidents on record those that the engine has open."""
        open_now, told = self._engine.open_incidents(), {event.id for event in result.events}
        lost = [
            event for event in self.incidents.values() if event.id not in open_now and event.id not in told
        ]
        result.events += [_abandoned(event, self._progress.clock) for event in lost]
        result.events += [event for event in unsent.values() if event.id in open_now]
        return result

    def _settle(self, result: Result) -> None:
        """Make a result's events durable, and then known."""
        events = []
        for event in result.events:
            if event.status == "resolved":
                self.incidents.pop(event.id, None)
                events.append(event)
            elif self.incidents.setdefault(event.id, event) is event:
                events.append(event)
        result.events = events
        self._sweep.note_dropped(result.dropped)
        if events:
            self._commit(events)
        for (kind, status), number in Counter((event.kind, event.status) for event in events).items():
            self._meters.events.labels(kind, status).inc(number)
        count(self._meters.points_refused, result.refused)
        count(self._meters.refits, result.refits)
        self._publish(result, self._caught_up)

    def _new_sweep(self) -> Sweep:
        return Sweep(self._engine, self._position, self._progress.clock)

    def _snapshot_due(self) -> bool:
        """True if more are due."""
        share = self._sweep.share_due(self._settings.state.snapshot_interval)
        overdue = self._sweep.overdue(share)
        rested = steady_clock() - self._committed_at >= _COMMIT_PERIOD
        if overdue >= _SNAPSHOTS_A_COMMIT or (overdue and rested) or share == 1:
            self._snapshot(min(overdue, _SNAPSHOTS_A_COMMIT), finish=share == 1)
        elif rested and self._position != self._committed.done:
            self._commit()
            self._shard.trim(self._committed.covered)
        return overdue > _SNAPSHOTS_A_COMMIT

    def _snapshot(self, units: int, finish: bool) -> None:
        sweep, forget = self._sweep, set()
        with self._lock:
            snapshots = sweep.take(units, self._position)
            if finish and sweep.complete:
                forget = self._stored.difference(sweep.units)
                self._progress = replace(self._progress, covered=sweep.position, covered_clock=sweep.clock)
                self._sweep = self._new_sweep()
        self._stored.update(snapshot.unit for snapshot in snapshots)
        self._stored -= forget
        self._commit(snapshots=snapshots, forget=forget)
        self._shard.trim(self._committed.covered)
        self._meters.snapshots.inc(len(snapshots))

    def _commit(
        self, events: Sequence[Event] = (), snapshots: Sequence[Snapshot] = (), forget: Collection[str] = ()
    ) -> None:
        progress: Progress = replace(self._progress, done=self._position)
        self._shard.commit(progress, events, snapshots, forget)
        self._committed, self._committed_at = progress, steady_clock()


def _abandoned(firing: Event, clock: int) -> Event:
    at = max(firing.at, to_datetime(max(clock, 0)))
    summary = f"{firing.series} is learned afresh, because the model behind this alert was lost or changed."
    return replace(firing, status="resolved", resolution="new_normal", at=at, ends_at=at, summary=summary)
