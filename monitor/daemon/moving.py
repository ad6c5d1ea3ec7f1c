"""`monitor state`: copying a stopped deployment into an empty store, which may have other shards.

The source's shaping is first taken as far as its readers had come. Then each shard is restored and scored
to the end of its log, as at a start, and its models go to the shards that own them in the target. The
points that still wait are logged there afresh.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.ledger import START, Logged
from monitor.daemon.meters import Meters
from monitor.daemon.parts import Releasable
from monitor.daemon.reader import PLACE
from monitor.daemon.scorer import Scorer
from monitor.daemon.shaping import Shaping
from monitor.daemon.shards import Router, shard_of
from monitor.daemon.sources.source import Place
from monitor.daemon.upgrade import UNFINISHED, check_finished, find_place, plant
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.kafka.topics import delete_store, wait_until_stopped
from monitor.notify.state import cursor_in, with_cursor
from monitor.shape.shaper import STAGES, Shaper
from monitor.store.contract import Journal, Models, Shard, Store
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Entry, Progress, Snapshot
from monitor.store.replicated import ReplicatedStore

Held = TypeVar("Held", bound=Releasable)

_RECORDS_A_WRITE = 1000


@dataclass(slots=True)
class Moved:
    models: int = 0
    incidents: int = 0
    held_points: int = 0


def export_state(settings: Settings, directory: Path) -> Moved:
    kafka = settings.kafka
    if not (shards := wait_until_stopped(kafka)):
        raise MonitorError(f"Kafka holds no state for the group {kafka.group}")
    with closing(EmbeddedStore(directory)) as target:
        if not _is_empty(target):
            raise MonitorError(f"{directory} holds state already; name a new directory")
        with closing(ReplicatedStore(kafka, shards, join=False)) as source:
            return _move(settings, source, target)


def import_state(settings: Settings, directory: Path, replace: bool) -> Moved:
    kafka, shards = settings.kafka, settings.state.shards
    if not (directory / "state.db").is_file():
        raise MonitorError(f"{directory} holds no state")
    with closing(EmbeddedStore(directory)) as source:
        if _is_empty(source):
            raise MonitorError(f"{directory} holds no state")
        check_finished(source.leaders_notes())
        if wait_until_stopped(kafka):
            if not replace:
                advice = "export it if you need it, and then give --replace to delete it"
                raise MonitorError(f"Kafka holds state for the group {kafka.group}; {advice}")
            delete_store(kafka)
        with closing(ReplicatedStore(kafka, shards, join=False)) as target:
            return _move(settings, source, target)


def _is_empty(store: EmbeddedStore) -> bool:
    return not (store.leaders_notes() or store.catalogue())


def _move(settings: Settings, source: Store, target: Store) -> Moved:
    with ExitStack() as stack:

        def held(part: Held) -> Held:
            stack.callback(part.release)
            return part

        shards = [held(source.shard(number)) for number in range(source.shards)]
        old, new = held(source.journal()), held(target.journal())
        check_finished(source.leaders_notes())
        new.forward([], {UNFINISHED: b"1"})
        for shard in shards:
            find_place(settings, source, shard)
        meters, shaper, waiting = Meters(CollectorRegistry()), Shaper(settings), []
        for shaping in _drained(settings, shards, meters):
            shaper.load(shaping.shaper.dump(), shaping.mine)
            waiting += [each.unreleased() for each in shaping.waiting]
        targets = [held(target.shard(number)) for number in range(target.shards)]
        copier = _Copier(settings, [held(shard.models()) for shard in targets])
        waiting += [copier.copy(held(s.models()), (s.number, source.shards), meters) for s in shards]
        _copy_alerts(old, new, copier.events)
        points, router = _distinct(Batch.join(waiting)), Router(settings, target.shards)
        copier.moved.held_points, place = len(points), _joint_place(shards)
        for shard in targets:
            plant(settings, shard, router, place, shaper, [] if shard.number else router.divide(points))
        new.forward([], {UNFINISHED: b""})
    return copier.moved


def _drained(settings: Settings, shards: list[Shard], meters: Meters) -> list[Shaping]:
    """Each round takes the lowest watermark through one more stage."""
    router = Router(settings, len(shards))
    for _ in range(len(STAGES) + 1):
        shapings = [Shaping(settings, shard, router, meters) for shard in shards]
        for shaping in shapings:
            while not shaping.at_end:
                shaping.step()
            shaping.write(checkpoint=True)
    return shapings


def _joint_place(shards: list[Shard]) -> Place:
    places = [msgspec.msgpack.decode(shard.note(PLACE) or b"", type=Place) for shard in shards]
    reading = [place for place in places if place.offsets] + places[:1]
    return msgspec.structs.replace(
        places[0],
        watermark=min(place.watermark for place in reading),
        clock=max(place.clock for place in places),
        newest=max(place.newest for place in places),
        heard_at=max(place.heard_at for place in places),
        stages=frozenset().union(*(place.stages for place in places)),
        offsets=[offset for place in places for offset in place.offsets],
    )


class _Copier:
    """Stands in for a source shard: it lets a scorer read, and sends what that commits to the target."""

    def __init__(self, settings: Settings, targets: list[Models]) -> None:
        self.events: list[Logged] = []
        self.moved = Moved()
        self._settings, self._targets = settings, targets
        self._engine, self._clock = Engine(settings), NEVER

    def copy(self, source: Models, place: tuple[int, int], meters: Meters) -> Batch:
        """Gives the points that wait."""
        self._source, self._at_end, self._saving = source, False, False
        scorer = Scorer(self._settings, cast(Models, self), place, meters, lambda *_: None)
        while scorer.step() or scorer.recovering or not self._at_end:
            pass
        self._saving, self._incidents = True, dict(scorer.incidents)
        scorer.save(lambda: None)
        return scorer.gate.waiting.unreleased()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        entries, self._at_end = self._source.read(after)
        return entries, self._at_end

    def trim(self, through: int) -> None:
        """The source keeps its log."""

    def commit(
        self,
        progress: Progress,
        events: Sequence[Logged],
        snapshots: Sequence[Snapshot],
        forget: Collection[str],
        notes: Mapping[str, bytes],
    ) -> None:
        self.events += events
        if not self._saving:
            return
        self._clock, count = max(self._clock, progress.clock), len(self._targets)
        shares: defaultdict[int, list[Snapshot]] = defaultdict(list)
        for unit, state in ((s.unit, s.state) for s in snapshots if s.state is not None):
            self.moved.models += unit != GUIDANCE
            for number in range(count) if unit == GUIDANCE else [shard_of(unit, count)]:
                shares[number].append(Snapshot(unit, START, state))
        for number, share in shares.items():
            self._targets[number].commit(Progress(START, self._clock, START, self._clock), snapshots=share)
            if self._incidents and (firing := self._incidents_of(share)):
                self._targets[number].put_incidents(firing)
                self.moved.incidents += len(firing)

    def _incidents_of(self, snapshots: list[Snapshot]) -> list[Event]:
        for snapshot in snapshots:
            self._engine.load(snapshot.unit, snapshot.state or b"")
        ids = self._engine.open_incidents() & self._incidents.keys()
        for snapshot in snapshots:
            self._engine.release(snapshot.unit)
        return [self._incidents.pop(id) for id in sorted(ids)]


def _copy_alerts(old: Journal, new: Journal, more: list[Logged]) -> None:
    """The event log and the notifier's state, whose place in the log gets its new offset."""
    blobs, after, moved_cursor = old.blobs(), START, START
    cursor = cursor_in(blobs)
    while records := old.events_after(after, _RECORDS_A_WRITE):
        after = records[-1][0]
        if past := [record for at, record in records if at <= cursor and isinstance(record, Event)]:
            moved_cursor = new.put_events(past)
        if unread := [record for at, record in records if at > cursor]:
            new.put_events(unread)
    if more:
        new.put_events(more)
    new.put_blobs(with_cursor(blobs, moved_cursor))


def _distinct(batch: Batch) -> Batch:
    """A point waits in every shard that needs it. One with a detail waits in one, and events may be alike."""
    serial = np.cumsum(detailed := batch.details().astype(np.bool_)) * detailed
    rows = np.column_stack([batch.index, batch.time, batch.value.view(np.int64), serial])
    return batch.take(np.sort(np.unique(rows, axis=0, return_index=True)[1]))
