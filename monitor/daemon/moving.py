"""`monitor state`: copying a stopped deployment into an empty store, which may have other shards.

The source's shaping is first taken as far as its readers had come. Then each shard is restored and scored
to the end of its log, as at a start, and its models go to the shards that own them in the target. The
points that still wait are logged there afresh.
"""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.delivery import START, Logged
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.daemon.meters import Meters
from monitor.daemon.reader import PLACE
from monitor.daemon.scorer import Scorer
from monitor.daemon.shaping import Shaping
from monitor.daemon.shards import Router, shapes, shard_of
from monitor.daemon.sources.source import Place
from monitor.daemon.upgrade import UNFINISHED, check_finished, find_place, plant
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.kafka.topics import delete_store, wait_until_stopped
from monitor.notify.state import cursor_in, with_cursor
from monitor.shape.shaper import STAGES, Shaper
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Change, Journal, Models, Progress, Shard, Snapshot, Store
from monitor.store.replicated import ReplicatedStore

_EVENTS_A_WRITE, _MODELS_A_WRITE = 1000, 64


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
        shards = [source.shard(number, stack) for number in range(source.shards)]
        old, new = source.journal(stack), target.journal(stack)
        check_finished(source.leaders_notes())
        new.write(Change(notes={UNFINISHED: b"1"}))
        for shard in shards:
            find_place(settings, source, shard)
        meters, shaper, waiting = Meters(CollectorRegistry()), Shaper(settings), []
        for number, shaping in enumerate(_drained(settings, shards, meters)):
            shaper.load(shaping.shaper.dump(), partial(shapes, number, source.shards))
            waiting += [each.unreleased() for each in shaping.gate.waiting]
        targets = [target.shard(number, stack) for number in range(target.shards)]
        homes, moved, clock = [shard.models(stack) for shard in targets], Moved(), NEVER
        events: list[Logged] = []

        def keep(change: Change) -> None:
            """The source's models stay as they are."""
            events.extend(change.events)

        for shard in shards:
            place = shard.number, source.shards
            scorer = Scorer(settings, shard.models(stack), place, meters, lambda *_: None, write=keep)
            while scorer.step() or not scorer.at_end:
                pass
            scorer.commit(Change())
            clock = max(clock, scorer.progress.clock)
            scorer.consult(partial(_share_out, homes, scorer.incidents, clock, moved))
            waiting += [each.unreleased() for each in scorer.gate.waiting]
        _copy_alerts(old, new, events)
        points, router = _distinct(Batch.join(waiting)), Router(settings, target.shards)
        moved.held_points, joint = len(points), _joint_place(shards)
        for shard in targets:
            plant(settings, shard, router, joint, shaper, [] if shard.number else router.divide(points))
        new.write(Change(notes={UNFINISHED: b""}))
    return moved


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


def _share_out(
    homes: list[Models], firing: dict[str, Event], clock: int, moved: Moved, engine: Engine
) -> None:
    """Empty the engine. The incidents that leave it with a home's units are that home's."""
    for number, home in enumerate(homes):
        units = [unit for unit in engine.units() if shard_of(unit, len(homes)) == number]
        stored, before = units + [GUIDANCE] * bool(engine.guidance), engine.open_incidents() & firing.keys()
        for cut in range(0, len(stored), _MODELS_A_WRITE):
            part = stored[cut : cut + _MODELS_A_WRITE]
            home.write(Change(snapshots=[Snapshot(unit, START, engine.dump(unit)) for unit in part]))
        for unit in units:
            engine.release(unit)
        incidents = [firing[id] for id in sorted(before - engine.open_incidents())]
        home.write(Change(incidents=incidents, progress=Progress(START, clock, START, clock)))
        moved.models, moved.incidents = moved.models + len(units), moved.incidents + len(incidents)


def _copy_alerts(old: Journal, new: Journal, more: list[Logged]) -> None:
    """The event log and the notifier's state, whose place in the log gets its new offset."""
    blobs, after, seen = old.blobs(), START, 0
    cursor = cursor_in(blobs)
    while records := old.events_after(after, _EVENTS_A_WRITE):
        past = [record for at, record in records if at <= cursor and isinstance(record, Event)]
        new.write(Change(events=[*past, *(record for at, record in records if at > cursor)]))
        after, seen = records[-1][0], seen + len(past)
    new.write(Change(events=more))
    offsets = [START]
    while len(offsets) <= seen:  # Kafka shows a transaction a moment after it is committed
        offsets += [at for at, _ in new.events_after(offsets[-1], _EVENTS_A_WRITE)]
    new.put_blobs(with_cursor(blobs, offsets[seen]))


def _distinct(batch: Batch) -> Batch:
    """A point waits in every shard that needs it. One with a detail waits in one, and events may be alike."""
    serial = np.cumsum(detailed := batch.details().astype(np.bool_)) * detailed
    rows = np.column_stack([batch.index, batch.time, batch.value.view(np.int64), serial])
    return batch.take(np.sort(np.unique(rows, axis=0, return_index=True)[1]))
