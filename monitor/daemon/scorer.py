"""Scoring one shard: log entries in; events, snapshots and progress out."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import SECOND, from_datetime, steady_clock, to_datetime, wall_clock
from monitor.core.delivery import Logged
from monitor.core.events import Event, is_revision
from monitor.core.feedback import Command, Relearn
from monitor.core.loss import losses
from monitor.core.scores import Description, Result
from monitor.core.sightings import Sighting, Sightings
from monitor.daemon.gate import Gate
from monitor.daemon.meters import Meters, count
from monitor.daemon.outage import without_brief_silences
from monitor.daemon.shards import shard_of
from monitor.daemon.snapshots import GATE, Recovery, SnapshotRound
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.pipeline import Pipeline
from monitor.store.records import Change, Entry, Models, Progress

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_STEP = 100
"""Milliseconds of work, after which the rest of the daemon gets a turn."""
_SUSPECTS = 100
_COMMIT_PERIOD = SECOND
_SNAPSHOTS_A_COMMIT = 64
_SIGHTINGS_A_COMMIT, _SIGHTINGS_A_RECORD = 20_000, 2000
_WORK_AN_ENTRY = 50
"""What reading an entry again costs beside its points, in points."""


class Scorer:
    """`publish` is given each result, once its events are durable, and whether the backlog is done.

    Before the first, `restored` is given the open incidents and the series. Until then nothing is shown.
    `write` takes its commits in the shard's place.
    """

    def __init__(
        self,
        settings: Settings,
        shard: Models,
        place: tuple[int, int],
        meters: Meters,
        publish: Callable[[Result, bool], None],
        out_of_memory: Callable[[], bool] = lambda: False,
        restored: Callable[[Collection[Event], list[str]], None] = lambda incidents, series: None,
        write: Callable[[Change], None] | None = None,
    ) -> None:
        self._number, self._shards = place
        self._settings = self._share_of(settings)
        self._shard, self._meters, self._publish, self._restored = shard, meters, publish, restored
        self._write = write or shard.write
        self._pipeline = Pipeline(self._settings, self.owns, warn=log.warning)
        self._engine = self._pipeline.engine
        self._lock = threading.RLock()
        """Guards the engine against the HTTP server's threads."""
        self._committed = self.progress = shard.progress()
        self._engine.process(Batch.tick(self.progress.covered_clock))
        self._committed_at = self._began = steady_clock()
        self._position = self.progress.covered
        self._entries: deque[tuple[int, Entry]] = deque()
        self.at_end = self._swamped = self._awaited = False
        self._sightings: list[Sighting] = []
        """Since the last commit. Alerts wait for the clock that is logged with them, so it is `_awaited`."""
        self.incidents = {event.id: event for event in shard.incidents()}
        limit = self._settings.limits.series
        self._recovery: Recovery | None = Recovery(self._pipeline, shard, self.owns, limit, out_of_memory)
        self._stored = set(self._recovery.catalogue)
        self.gate = Gate(self._shards, shard.note(GATE))
        self._history: dict[str, Event] = {}
        """The incidents that are open so far in the past of queries that catch up."""
        self._round = self._new_round()
        self._unpublished = Result()
        """The result whose commit failed. What it ends is gone from the engine, but is still shown."""

    @property
    def recovering(self) -> bool:
        return self._recovery is not None

    @property
    def swamped(self) -> bool:
        """Whether the last step left new entries unscored."""
        return self._swamped and not self._recovery

    def owns(self, unit: str) -> bool:
        return self._shards == 1 or unit == GUIDANCE or shard_of(unit, self._shards) == self._number

    def step(self) -> bool:
        """Do a bounded piece of work. True if more is waiting."""
        deadline, self.at_end, self._swamped = steady_clock() + _STEP, False, False
        while steady_clock() < deadline:
            if not self._entries and not self.at_end:
                entries, self.at_end = self._shard.read(self._position)
                self._entries += entries
                if not entries and not self.at_end:
                    return False
            if self._recovery:
                with self._lock:
                    self._recover(self._recovery)
            elif self._entries:
                self._score(*self._entries.popleft())
                self._snapshot_due()
            elif not self._snapshot_due():
                return False
        self._swamped = bool(self._entries) or not self.at_end
        return True

    def reconfigure(self, settings: Settings) -> None:
        self._settings = self._share_of(settings)
        if not self._recovery:
            with self._lock:
                self._settle(self._reconciled(self._engine.reconfigure(self._settings), {}))

    def save(self, heartbeat: Callable[[], None]) -> None:
        """Snapshot every unit, so that the next start has no log to read again."""
        if not self._recovery:
            self._round = round_ = self._new_round()
            while self._round is round_:
                self._snapshot(_SNAPSHOTS_A_COMMIT, finish=True)
                heartbeat()

    def forget(self) -> Result:
        """Empty the engine, for a shard that has moved. The result retires all that it has shown."""
        with self._lock:
            results = [self._engine.release(unit) for unit in self._engine.units()]
        results.append(self._unpublished)
        shown = [key for result in results for key in result.retired]
        shown += [event.series for event in self._unpublished.events if event.status == "resolved"]
        firing = [f"series:{event.series}" for event in self.incidents.values()]
        return Result(retired=shown, dropped=[unit for result in results for unit in result.dropped] + firing)

    def units(self) -> list[str]:
        """With those that are still to be restored."""
        with self._lock:
            units = self._engine.units()
            return list(self._stored.union(units) - {GUIDANCE}) if self._recovery else units

    def consult(self, question: Callable[[Engine], Answer]) -> Answer:
        """For other threads."""
        with self._lock:
            return question(self._engine)

    def describe(self, key: str) -> Description | None:
        return self.consult(lambda engine: engine.describe(key))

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
            for step in self._steps(entry):
                needed = recovery.needed(step, position) if isinstance(step, Batch) else step
                recovery.note(self._apply(needed))
            return
        self._position, work = recovery.end, self._round.work
        result = self._apply(Batch.tick(self.progress.clock))
        result.extend(self._engine.reconfigure(self._settings))
        self._round = self._new_round()
        self._round.work = work
        if recovery.left_out:
            self._stored.difference_update(recovery.left_out)  # so their snapshots stay
            log.error("there is no memory for %d of the saved models; give it more", len(recovery.left_out))
        result.sightings += self._engine.live_series()
        self._restored(self.incidents.values(), self._engine.series())
        self._settle(self._reconciled(result, recovery.firing))
        facts = {"shard": self._number, "units": len(self._round.units)}
        log.info("restored", extra=facts | {"seconds": round((steady_clock() - self._began) / SECOND, 1)})
        self._recovery = None

    def _steps(self, entry: Entry) -> Sequence[Batch | Command]:
        command = entry.command or (entry.relearn and Relearn(entry.relearn))
        return [command] if command else self.gate.take(entry)

    def _score(self, position: int, entry: Entry) -> None:
        result, steps = Result(), self._steps(entry)
        for step in steps:
            with self._lock:
                part = self._apply(step)
            if self.gate.resuming:
                part.events = without_brief_silences(part.events, self.progress.clock)
            if isinstance(step, Batch):
                self.progress = replace(self.progress, clock=max(self.progress.clock, step.clock))
                self._meters.points.inc(len(step))
                if not entry.past:
                    self._note_losses(step, part)
            result.extend(part)
        self._position = position
        if result.refused["series_limit"]:
            self.progress = replace(self.progress, limited_at=wall_clock())
        if entry.past:
            self._keep_the_recent(result, last=not entry.points)
        if steps or entry.past:
            self._settle(result)

    def _keep_the_recent(self, result: Result, last: bool) -> None:
        """As at a first start, history pages only for what has lately ended or is still going on."""
        events, result.events, result.sightings = result.events, [], []
        del result.refused["late"], result.refused["duplicate"]  # the series may be known already
        for event in events:
            if event.id in self.incidents:
                result.events.append(event)
            elif event.status == "firing":
                self._history[event.id] = event
            elif firing := self._history.pop(event.id, None):
                recent = from_datetime(event.at) >= self.progress.clock - self._settings.alerts.max_age
                result.events += [firing, event] if recent else []
        if last:
            still_open = self._engine.open_incidents()
            result.events += [event for event in self._history.values() if event.id in still_open]
            result.sightings, self._history = self._engine.live_series(), {}

    def _note_losses(self, batch: Batch, result: Result) -> None:
        if lost := losses(result.refused):
            whose = dict.fromkeys(filter(self._engine.units_of, _unscored(batch, result)), ", ".join(lost))
            self.progress = replace(self.progress, lost=self.progress.lost.plus(lost.total(), whose))
        if result.failed:
            whose = {unit.partition(":")[2]: "scoring" for unit in result.failed}
            failed = self.progress.failed.plus(result.refused["internal_error"] or 1, whose)
            self.progress = replace(self.progress, failed=failed)

    def _apply(self, step: Batch | Command) -> Result:
        points = len(step) if isinstance(step, Batch) else 0
        self._round.work += _WORK_AN_ENTRY + points
        try:
            return self._pipeline.apply(step)
        except MemoryError:
            raise
        except Exception:
            # The entry is durable, so to stop here would be to stop here at every start.
            log.exception("the engine failed on a batch, which is skipped; please report this")
            self._round.dropped.update(set(self._round.units).difference(self._engine.units()))
            failed = Result(refused=Counter(internal_error=points), failed=[":a whole batch"])
            return failed if self._recovery else self._reconciled(failed, {})

    def _reconciled(self, result: Result, unsent: dict[str, Event]) -> Result:
        """With the events that make the incidents on record those that the engine has open."""
        open_now, told = self._engine.open_incidents(), {event.id for event in result.events}
        lost = (event for id, event in self.incidents.items() if id not in open_now and id not in told)
        result.events += [_abandoned(event, self.progress.clock) for event in lost]
        result.events += [event for event in unsent.values() if event.id in open_now]
        return result

    def _settle(self, result: Result) -> None:
        """Make a result's events durable, and then known."""
        events = []
        for event in result.events:
            if event.status == "resolved":
                if firing := self._history.pop(event.id, None):
                    events.append(firing)
                self.incidents.pop(event.id, None)
                events.append(event)
            elif event.id not in self.incidents or is_revision(event, self.incidents[event.id]):
                self.incidents[event.id] = event
                events.append(event)
        result.events = events
        self._round.dropped.update(result.dropped)
        self._sightings += result.sightings
        passed = self._awaited and self.progress.clock > self._committed.clock
        if events or passed or len(self._sightings) > _SIGHTINGS_A_COMMIT:
            self._awaited = bool(events) or (self._awaited and not passed)
            self._unpublished = result
            self.commit(Change(incidents=events))
            self._unpublished = Result()
        for (kind, status), number in Counter((event.kind, event.status) for event in events).items():
            self._meters.events.labels(kind, status).inc(number)
        count(self._meters.points_refused, result.refused)
        count(self._meters.refits, result.refits)
        self._publish(result, self.gate.caught_up)

    def _new_round(self) -> SnapshotRound:
        return SnapshotRound(self._engine, self._position, self.progress.clock, self.gate.dump())

    def _snapshot_due(self) -> bool:
        """True if more are due."""
        share = self._round.share_due(self._settings.state.snapshot_interval)
        overdue = self._round.overdue(share)
        rested = steady_clock() - self._committed_at >= _COMMIT_PERIOD
        if overdue >= _SNAPSHOTS_A_COMMIT or (overdue and rested) or share == 1:
            self._snapshot(min(overdue, _SNAPSHOTS_A_COMMIT), finish=share == 1)
        elif rested and self._position != self._committed.done:
            self.commit(Change())
        return overdue > _SNAPSHOTS_A_COMMIT

    def _snapshot(self, units: int, finish: bool) -> None:
        round_ = self._round
        with self._lock:
            change = Change(snapshots=(snapshots := round_.take(units, self._position)))
            if finish and not round_.overdue(1):
                change = round_.finish(snapshots, self._position, self._stored)
                self.progress = replace(self.progress, covered=round_.position, covered_clock=round_.clock)
                self._round = self._new_round()
        saved = [snapshot.unit for snapshot in change.snapshots]
        self._stored.update(saved)
        self._stored.difference_update(change.forget)
        self.commit(change)
        self._meters.snapshots.inc(len(saved))

    def commit(self, change: Change) -> None:
        """With the progress, and the sightings since the last commit. Its incidents are logged too."""
        progress: Progress = replace(self.progress, done=self._position, reached=self.gate.clock)
        seen, before, place = self._sightings, self._committed.clock, (self._number, self._shards)
        cuts = range(0, len(seen), _SIGHTINGS_A_RECORD)
        records: list[Logged] = [
            Sightings(seen[cut : cut + _SIGHTINGS_A_RECORD], before, *place) for cut in cuts
        ]
        records += change.incidents
        if progress.clock > before:
            records.append(Sightings([], progress.clock, *place))
        self._write(change._replace(events=records, progress=progress))
        self._sightings = []
        self._committed, self._committed_at = progress, steady_clock()


def _unscored(batch: Batch, result: Result) -> list[str]:
    """The keys that have fewer scores than points, those that lack the most first."""
    missing = Counter(dict(zip(batch.keys, np.bincount(batch.index).tolist(), strict=False)))
    missing -= Counter(dict(zip(result.keys, np.bincount(result.rows["series"]).tolist(), strict=False)))
    return [key for key, _ in missing.most_common(_SUSPECTS)]


def _abandoned(firing: Event, clock: int) -> Event:
    at = max(firing.at, to_datetime(max(clock, 0)))
    summary = f"{firing.series} is learned afresh, because the model behind this alert was lost or changed."
    return replace(firing, status="resolved", resolution="new_normal", at=at, ends_at=at, summary=summary)
