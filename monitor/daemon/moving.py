"""Copying a stopped deployment's state into an empty store, which may have another number of shards.

The source is only read. Each of its shards is restored and scored to the end of its log, as at a start,
and the models go to the shards that own them in the target. Every point that was read but not yet scored
becomes a held point of a single reader, from whose place either store can go on. Where the shards shape,
that is first taken as far as the readers had come, so that no held point has been shaped.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain
from types import SimpleNamespace
from typing import Any, cast

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.ledger import START, Logged
from monitor.daemon.factory import open_feed
from monitor.daemon.feed import CHECKPOINT, CURSOR, Feed
from monitor.daemon.input_shares import open_share
from monitor.daemon.kafka_feed import Place
from monitor.daemon.leader import SHAPER, UNFINISHED, check_finished
from monitor.daemon.meters import Meters
from monitor.daemon.scorer import Scorer
from monitor.daemon.shaping import GuardedShaper, ShapingShard
from monitor.daemon.shards import Addressed, Router, shard_of
from monitor.daemon.shared_feed import SharedFeed, frontier_of
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.kafka.end_offsets import Ends
from monitor.kafka.reader import Share
from monitor.notify.state import cursor_in, with_cursor
from monitor.shape.shaper import STAGES
from monitor.store.contract import Journal, Shard, SharedShard, Store
from monitor.store.records import Columns, Entry, Progress, Snapshot
from monitor.store.replicated import ReplicatedStore

log = logging.getLogger(__name__)

_RECORDS_A_WRITE = 1000
_WAIT = 50
_PAST_ANY_LOG = 2**61


@dataclass(slots=True)
class Moved:
    models: int = 0
    incidents: int = 0
    held_points: int = 0


def is_empty(store: Store) -> bool:
    journal, shard = store.journal(), store.shard(0)
    try:
        return not (journal.note(CURSOR) or journal.note(UNFINISHED) or shard.catalogue())
    finally:
        journal.release()
        shard.release()


def move(settings: Settings, source: Store, target: Store) -> Moved:
    with ExitStack() as stack:

        def held(part: Any) -> Any:
            stack.callback(part.release)
            return part

        source.fence()
        old: Journal = held(source.journal())
        check_finished(old)
        new: Journal = held(target.journal())
        new.append([], {UNFINISHED: b"1"})
        meters, moved = Meters(CollectorRegistry()), Moved()
        notes = {name: note for name in (CHECKPOINT, CURSOR, SHAPER) if (note := old.note(name)) is not None}
        unshaped = _Unshaped(settings, source, notes, meters) if frontier_of(notes.get(CURSOR)) else None
        shards = [held(source.shard(number)) for number in range(source.shards)]
        copier = _Copier(settings, [held(target.shard(number)) for number in range(target.shards)], moved)
        for number, shard in enumerate(shards):
            copier.copy(shard, (number, source.shards), meters, unshaped.to_score[number] if unshaped else [])
        _copy_alerts(old, new, copier.events)
        if unshaped:
            ends = cast(ReplicatedStore, source).ends
            notes = _as_one_reader(settings, shards, ends, unshaped, copier.waiting, meters, moved)
        new.append([], notes | {UNFINISHED: b""})
    return moved


class _Unshaped:
    """Where replicas shared the input: their shapers as one, and the points that those have not taken."""

    def __init__(self, settings: Settings, source: Store, notes: dict[str, bytes], meters: Meters) -> None:
        self.shaper = GuardedShaper(settings)
        self.shaper.restore(notes.get(SHAPER), log.warning)
        with closing(open_feed(settings, source, meters, notes.get(CHECKPOINT), notes[CURSOR])) as feed:
            for batch in _repeated(feed):
                self.shaper.shape(batch)
            self.frontier, self.held = cast(SharedFeed, feed).drain()
        self.waiting: list[Batch] = []
        self.to_score: list[list[Entry]] = [[] for _ in range(source.shards)]
        """For each shard, what follows its log."""
        self._sent: Addressed = []
        router = Router(settings, source.shards)
        shards = [self._caught_up(settings, source, n, router, meters) for n in range(source.shards)]
        watermark, clock = mark = self.frontier.watermark, self.held.clock
        for stage in STAGES:
            self._deliver(shards)
            for shard in shards if notes.get(SHAPER) == b"" else ():
                self._sent += shard.take_in(Entry(marks={stage: mark}))
        self._deliver(shards)
        for shard, entries in zip(shards, self.to_score, strict=True):
            self.shaper.load(shard.shaper.dump(), shard.mine)
            self.waiting += [each.unreleased() for each in shard.waiting]
            if notes.get(SHAPER) == b"":
                entries.append(Entry(Columns.of(Batch.tick(clock)), watermark=watermark))

    def _caught_up(
        self, settings: Settings, source: Store, number: int, router: Router, meters: Meters
    ) -> ShapingShard:
        shard = cast(SharedShard, source.shard(number))
        try:
            unwritten = SimpleNamespace(
                note=shard.note, read=shard.read, forward=lambda entries, *_: self._sent.extend(entries)
            )
            place = number, source.shards
            shaping = ShapingShard(settings, cast(SharedShard, unwritten), place, lambda: router, meters)
            while not shaping.read(START)[1]:
                pass
            return shaping
        finally:
            shard.release()

    def _deliver(self, shards: list[ShapingShard]) -> None:
        for number, entry in self._sent:
            if entry.stage is None:
                self.to_score[number].append(entry)
            else:
                shards[number].take_in(entry)
        self._sent = []


class _Copier:
    """Stands in for a source shard: it lets a scorer read, and sends what that commits to the target."""

    def __init__(self, settings: Settings, targets: list[Shard], moved: Moved) -> None:
        self.events: list[Logged] = []
        self.waiting: list[Batch] = []
        self._settings, self._targets, self._moved = settings, targets, moved
        self._engine, self._clock = Engine(settings), NEVER

    def copy(self, source: Shard, place: tuple[int, int], meters: Meters, after_log: list[Entry]) -> None:
        self._source, self._after_log, self._at_end, self._saving = source, after_log, False, False
        scorer = Scorer(self._settings, cast(Shard, self), place, meters, lambda *_: None)
        while scorer.step() or scorer.recovering or not self._at_end:
            pass
        self._saving, self._incidents = True, dict(scorer.incidents)
        scorer.save(lambda: None)
        self.waiting.append(scorer.waiting.unreleased())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        entries, self._at_end = self._source.read(after)
        if self._at_end:
            entries, self._after_log = entries + list(enumerate(self._after_log, _PAST_ANY_LOG)), []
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
            self._moved.models += unit != GUIDANCE
            for number in range(count) if unit == GUIDANCE else [shard_of(unit, count)]:
                shares[number].append(Snapshot(unit, START, state))
        for number, share in shares.items():
            self._targets[number].commit(Progress(START, self._clock, START, self._clock), snapshots=share)
            if self._incidents and (firing := self._incidents_of(share)):
                self._targets[number].put_incidents(firing)
                self._moved.incidents += len(firing)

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


def _as_one_reader(
    settings: Settings,
    shards: list[SharedShard],
    ends: Ends,
    unshaped: _Unshaped,
    waiting: list[Batch],
    meters: Meters,
    moved: Moved,
) -> dict[str, bytes]:
    frontier, places = unshaped.frontier, []
    for number, shard in enumerate(shards):
        reader = open_share(settings, meters, shard, Share(number, len(shards), ends), frontier)
        assert reader is not None
        with closing(reader):
            _repeated(reader)
            places.append(msgspec.msgpack.decode(reader.checkpoint(), type=Place))
    unsent = [place.held.batch() for place in places if place.held]
    sent = _distinct(Batch.join(waiting + unshaped.waiting))
    held = replace(Batch.join([sent, unshaped.held, *unsent]), clock=unshaped.held.clock)
    moved.held_points = len(held)
    offsets = list(chain.from_iterable(place.offsets for place in places))
    cursor = Place(offsets, places[0].topic_ids, frontier.watermark)
    checkpoint = msgspec.structs.replace(cursor, held=Columns.of(held))
    encode = msgspec.msgpack.encode
    return {CHECKPOINT: encode(checkpoint), CURSOR: encode(cursor), SHAPER: unshaped.shaper.dump()}


def _repeated(feed: Feed) -> list[Batch]:
    """Bring a feed from its checkpoint to its cursor."""
    batches = []
    while feed.repeating:
        if (batch := feed.poll(_WAIT)) is not None:
            batches.append(batch)
        if feed.flow.fault:
            raise MonitorError(feed.flow.fault)
    return batches


def _distinct(batch: Batch) -> Batch:
    """A point waits in every shard that needs it. One with a detail waits in one, and events may be alike."""
    serial = np.cumsum(detailed := batch.details().astype(np.bool_)) * detailed
    rows = np.column_stack([batch.index, batch.time, batch.value.view(np.int64), serial])
    return batch.take(np.sort(np.unique(rows, axis=0, return_index=True)[1]))
