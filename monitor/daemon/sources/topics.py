"""A reader's share of the input topics: read, decode, and say how far they have come in event time."""

import logging
from collections import Counter

from kafka import TopicPartition

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND, steady_clock, wall_clock
from monitor.core.loss import Loss
from monitor.daemon.meters import Meters, count
from monitor.daemon.sources.source import NO_BOUND, Flow, Intake, Source
from monitor.decode import Malformed, Unavailable
from monitor.kafka.broadcast import DeadLetters
from monitor.kafka.group import Membership
from monitor.kafka.internals import Message
from monitor.kafka.reader import KafkaReader, Share
from monitor.kafka.sample import decoders
from monitor.sequence.dates import plausible
from monitor.sequence.watermarks import Now, Watermarks

log = logging.getLogger(__name__)

_PERIOD = 50
_RIVAL_TIMEOUTS = 2
"""A member that died stays in the group for one time-out."""


class TopicSource(Source):
    """The `group` is shown its offsets. About `window` of its points may wait to be put in order."""

    def __init__(
        self, settings: Settings, intake: Intake, share: Share, group: Membership, window: int, meters: Meters
    ) -> None:
        kafka, place, now = settings.kafka, intake.place, Now.read()
        self._intake, self._place, self._group, self._meters = intake, place, group, meters
        offsets = {TopicPartition(topic, number): offset for topic, number, offset in place.offsets}
        self._reader = KafkaReader(kafka, offsets, place.topic_ids, settings.pipeline.lateness, share)
        self._dead_letters = DeadLetters(kafka, kafka.dead_letter_topic) if kafka.dead_letter_topic else None
        self._marks: Watermarks[TopicPartition] = Watermarks(settings.pipeline, now, window)
        silent = max(now.wall - place.heard_at, 0) if place.heard_at > NEVER else 0
        self._marks.resume(place.watermark, place.clock, place.newest, now.steady - silent)
        self.flow, self.watermark = Flow(), place.watermark
        self._held = 0
        self._advanced_at = self._counted_at = NEVER
        self._alone_at = now.steady
        self._refusal: str | None = None
        self._waits: dict[TopicPartition, str] = {}
        """The partitions whose next message needs a schema that cannot be fetched, and why."""
        self._dropped = self._deleted = Loss()
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self._decoders = settings, decoders(settings)
        self._marks.settings, self._marks.runs_on = settings.pipeline, settings.only_events
        if self._reader.largest != settings.limits.message_bytes:
            self._reader.largest = settings.limits.message_bytes
            self._reader.disconnect()

    def poll(self, paused: bool) -> bool:
        marks, reader, place = self._marks, self._reader, self._place
        marks.hear(place.newest, self._intake.other_fronts, Now.read())
        records = reader.poll(set(reader.partitions) if paused else marks.ahead())
        marks.open_lanes(reader.partitions)
        for partition, messages in records.items():
            if points := self._dated(partition, self._decode(partition, messages)):
                self._intake.points.append(points)
                self._meters.points_late.inc(marks.add(partition, points, len(messages), Now.read()))
                # A backlog shows when its producers were last at work, which may be long ago.
                written = wall_clock() if marks.level else min(messages[-1][1], wall_clock())
                place.heard_at = max(place.heard_at, written if written > 0 else wall_clock())
        for partition, at in reader.drained().items():
            marks.drained(partition, at)
        if steady_clock() - self._advanced_at >= _PERIOD:
            self._advance(Now.read())
        place.offsets = [(name.topic, name.partition, offset) for name, offset in reader.offsets.items()]
        place.topic_ids = reader.topic_ids
        place.clock, place.newest = max(place.clock, marks.clock), marks.newest
        return bool(records)

    def close(self) -> None:
        self._meters.points_held.dec(self._held)
        for partition in self._reader.partitions:
            self._meters.lag_messages.remove(*partition)
            self._group.offsets.pop(partition, None)
        self._reader.disconnect()
        if self._dead_letters:
            self._dead_letters.close()

    def _decode(self, partition: TopicPartition, messages: list[Message]) -> Batch:
        decoder = self._decoders[partition.topic]
        refused: Counter[str] = Counter()
        try:
            for offset, value, fault in decoder.add_all(messages):
                refused[fault.reason] += 1
                self._refuse(value, partition._asdict() | {"offset": offset}, fault)
            self._waits.pop(partition, None)
        except Unavailable as error:
            if str(error) not in self._waits.values():
                log.warning("reading waits for a schema", extra={"topic": partition.topic, "cause": error})
            self._waits[partition] = str(error)
            self._reader.put_back(partition, error.offset, SECOND)
            messages = [message for message in messages if message[0] < error.offset]
        self._meters.messages.inc(len(messages))
        count(self._meters.messages_refused, refused)
        return decoder.flush()

    def _refuse(self, message: bytes, origin: dict[str, object], fault: Malformed) -> None:
        self._refusal = fault.detail
        self._dropped = self._dropped.plus(1, {f"messages in {origin['topic']}": fault.detail})
        facts = origin | {"reason": fault.reason, "cause": fault.detail}
        log.warning("refused a message", extra=facts)
        if self._dead_letters:
            self._dead_letters.keep(message, facts)

    def _dated(self, partition: TopicPartition, points: Batch) -> Batch:
        """Those whose dates a working clock could have given."""
        sound = plausible(points.time, wall_clock(), self._settings.pipeline.max_ahead)
        if not sound.all():
            misdated, points = points.take(~sound), points.take(sound)
            count(self._meters.points_refused, {"bad_time": len(misdated)})
            self._dropped = self._dropped.plus(len(misdated), dict.fromkeys(misdated.keys, "bad_time"))
            self._refusal = "its points are dated before 2000, or further ahead than pipeline.max_ahead"
            where = partition._asdict()
            log.warning("refused %d points of a batch: %s", len(misdated), self._refusal, extra=where)
        if points:
            self._refusal = None
        return points

    def _advance(self, now: Now) -> None:
        marks, reader, self._advanced_at = self._marks, self._reader, now.steady
        if not reader.partitions:
            self.flow, self.watermark = Flow(level=True, caught_up=True), NO_BOUND
            return
        marks.advance(now)
        self.watermark, self._intake.fronts = marks.watermark, marks.fronts()
        if now.steady - self._counted_at >= SECOND:
            self._count(now)
        wait = next((why for name, why in self._waits.items() if reader.unread().get(name, 0)), None)
        self.flow = Flow(
            level=marks.level,
            caught_up=marks.caught_up,
            lag=marks.lag(now),
            heard_at=self._place.heard_at,
            usual_gap=self._place.usual_gap,
            fault=("broker", reader.fault) if reader.fault else ("registry", wait) if wait else None,
            refusal=self._refusal,
            deleted=self._deleted,
            dropped=self._dropped,
            rival=self._counted_at - self._alone_at > _RIVAL_TIMEOUTS * self._settings.kafka.timeout,
        )

    def _count(self, now: Now) -> None:
        marks, reader, self._counted_at = self._marks, self._reader, now.steady
        self._place.usual_gap = marks.usual_gap() or self._place.usual_gap
        self._meters.points_held.inc(marks.held - self._held)
        self._held = marks.held
        for partition, unread in reader.unread().items():
            self._meters.lag_messages.labels(*partition).set(unread)
        self._group.offsets |= reader.offsets
        if reader.lost:
            self._meters.messages_lost.inc(reader.lost)
            self._deleted, reader.lost = self._deleted.plus(reader.lost, {}), 0
        if reader.fault or not (self._group.shared and self._settings.state.store == "embedded"):
            self._alone_at = now.steady
