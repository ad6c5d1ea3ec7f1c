"""Giving a shard its first place: at the start of the input, or where format 1 or 3 left off.

Those formats kept points outside the logs, in a checkpoint that could be seconds behind a cursor. The
stretch between the two is read once more, and what had not been logged goes into the logs.
"""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

import msgspec
import numpy as np
from kafka import TopicPartition

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import HOUR, NEVER, wall_clock
from monitor.core.delivery import START
from monitor.core.errors import MonitorError
from monitor.daemon.gate import Waiting
from monitor.daemon.reader import PLACE
from monitor.daemon.shaping import SHAPER
from monitor.daemon.shards import Router, shapes, stages_of
from monitor.daemon.sources.source import Place
from monitor.kafka.internals import with_schema_id
from monitor.kafka.sample import browsing, decoders
from monitor.prometheus.client import Client
from monitor.prometheus.queries import Queries
from monitor.sequence.dates import plausible
from monitor.shape.shaper import STAGES, Shaper
from monitor.store.records import READING, Addressed, Change, Columns, Entry, Mark, Models, Shard, Store

log = logging.getLogger(__name__)

UNFINISHED = "unfinished"
"""The note that marks a store while state is being copied into it."""


class _Old(msgspec.Struct):
    """Any checkpoint or cursor: of the topics, of Prometheus, of a warm start, or of a leader of readers."""

    watermark: int = NEVER
    offsets: list[tuple[str, int, int]] = []
    topic_ids: dict[str, str] = {}
    held: Columns | None = None
    coarse_until: int | None = None
    warmed_to: int | None = None
    position: int | None = None
    start: bytes | None = None
    stages: frozenset[int] = frozenset()


class _OldShaping(msgspec.Struct):
    position: int = START
    shaper: bytes = b""
    waiting: list[Columns] = []


def check_finished(notes: Mapping[str, bytes]) -> None:
    if notes.get(UNFINISHED):
        raise MonitorError("this state is a copy that `monitor state` did not finish; copy it again")


def find_place(settings: Settings, store: Store, shard: Shard) -> None:
    if shard.note(PLACE):
        return
    check_finished(notes := store.leaders_notes())
    router, shaper, leaders = Router(settings, store.shards), Shaper(settings), _old(notes.get("cursor"))
    entries: Addressed = []
    if leaders.position is None:  # one reader read and shaped everything
        shaper.restore(notes.get(SHAPER), log.warning)
        place, held = _go_on(settings, notes.get("checkpoint"), notes.get("cursor"), shaper)
        place.stages = frozenset(STAGES if notes.get(SHAPER) else ())
        entries = [] if shard.number else router.divide(held)
    else:
        with ExitStack() as stack:
            models = shard.models(stack)
            entries = _unshaped(models, shaper, shard.number, store.shards)
            cursor = models.note("cursor") or leaders.start or msgspec.msgpack.encode(_Old(leaders.watermark))
            place, held = _go_on(settings, models.note("checkpoint"), cursor, Shaper(settings))
        place.stages, entries = leaders.stages, entries + router.divide(held)
    plant(settings, shard, router, place, shaper, entries)


def plant(
    settings: Settings, shard: Shard, router: Router, place: Place, shaper: Shaper, entries: Addressed
) -> None:
    """Start a shard with its part of a place and of a shaper, and log the points that waited there."""
    own = Shaper(settings)
    own.load(shaper.dump(), lambda subject: shapes(shard.number, router.shards, subject))
    offsets = [each for each in place.offsets if each[1] % router.shards == shard.number]
    place = msgspec.structs.replace(place, offsets=offsets, stages=place.stages | stages_of(entries))
    mark = Mark(shard.number, READING, place.watermark, place.clock, stages=place.stages)
    notes = {PLACE: msgspec.msgpack.encode(place), SHAPER: own.dump()}
    shard.write(Change(entries + router.marked(mark), notes))


def _old(note: bytes | None) -> _Old:
    return msgspec.msgpack.decode(note, type=_Old) if note else _Old()


def _go_on(
    settings: Settings, checkpoint: bytes | None, cursor: bytes | None, shaper: Shaper
) -> tuple[Place, Batch]:
    """The place at the cursor, and the points that were held there. The shaper is brought to it."""
    saved, last = _old(checkpoint or cursor), _old(cursor)
    place = Place(last.watermark, offsets=last.offsets, topic_ids=last.topic_ids)
    if not cursor or last.warmed_to is not None:
        place.warmed_to = saved.warmed_to or NEVER
    if last.coarse_until is not None and (source := settings.prometheus):
        place.queries = dict.fromkeys(source.named_queries.values(), (last.watermark, last.coarse_until))
        start = (max(saved.watermark, last.watermark - HOUR) // source.step + 1) * source.step
        with Client(source) as client:
            for chunk in Queries(client, source.named_queries).chunks(start, last.watermark, source.step):
                shaper.process(chunk)
    held = saved.held.batch() if saved.held else Batch.tick(NEVER)
    behind = (saved.offsets, saved.watermark) != (last.offsets, last.watermark)
    if behind and last.offsets and settings.kafka.topic_names:
        held = Batch.join([held, *_read_again(settings, saved, last)])
    place.clock = place.newest = min(int(held.time.max(initial=held.clock)), wall_clock())
    if behind:
        logged = np.flatnonzero(held.time <= last.watermark)
        order = logged[np.argsort(held.time[logged], kind="stable")]
        shaper.process(held.take(order, min(last.watermark, place.clock)))
        held = held.take(held.time > last.watermark)
    return place, replace(held, clock=NEVER)


def _read_again(settings: Settings, saved: _Old, last: _Old) -> list[Batch]:
    starts = {TopicPartition(topic, number): offset for topic, number, offset in saved.offsets}
    stops = {TopicPartition(topic, number): offset for topic, number, offset in last.offsets}
    decoding = decoders(settings)
    with browsing(settings.kafka) as browser:
        ranges = {
            name: range(max(kept.start, starts.get(name, 0)), min(kept.stop, stops.get(name, 0)))
            for name, kept in browser.held.items()
        }
        for record in browser.records(ranges):
            list(decoding[record.topic].add_all([(record.offset, record.timestamp, with_schema_id(record))]))
    batches = [decoder.flush() for decoder in decoding.values()]
    return [each.take(plausible(each.time, wall_clock(), settings.pipeline.max_ahead)) for each in batches]


def _unshaped(models: Models, shaper: Shaper, number: int, shards: int) -> Addressed:
    """Format 3 shaped from the point log. Bring the shaper to its last output, and give what still waited."""
    note, sent = models.note("shaping/checkpoint"), models.note("shaping/cursor")
    saved = msgspec.msgpack.decode(note, type=_OldShaping) if note else _OldShaping()
    position, last, at_end = saved.position, msgspec.msgpack.decode(sent) if sent else START, False
    shaper.restore(saved.shaper, log.warning)
    waiting = [Waiting() for _ in STAGES]
    for each, points in zip(waiting, saved.waiting, strict=False):
        each.add(points.batch())
    while not at_end:
        entries, at_end = models.read(position)
        for position, entry in entries:
            shaper.restore(entry.shaper, log.warning, lambda subject: shapes(number, shards, subject))
            if entry.stage is not None and entry.points:
                waiting[entry.stage].add(entry.points.batch())
            for stage, mark in entry.marks.items() if position <= last else ():
                shaper.process(waiting[stage].release(*mark), stage)
    left = [(stage, each.unreleased()) for stage, each in enumerate(waiting)]
    return [
        (number, Entry(Columns.of(batch), waits=True, stage=stage)) for stage, batch in left if len(batch)
    ]
