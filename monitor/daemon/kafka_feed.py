"""The feed from Kafka: read, decode, and merge by event time.

A checkpoint holds the offsets and the points still held back; it is large, and stored every few
seconds. A cursor holds only the offsets and the watermark, and is stored with every batch. After a
crash the stretch between the two is read again, which rebuilds what was held without logging
anything twice.
"""

import logging
from collections import Counter

import msgspec
from kafka import TopicPartition

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.loss import Loss
from monitor.daemon.feed import Flow
from monitor.daemon.meters import Meters, count
from monitor.decode import Decoder, Malformed, Unavailable
from monitor.kafka.dead_letters import DeadLetters
from monitor.kafka.group import Membership
from monitor.kafka.internals import Message
from monitor.kafka.reader import KafkaReader, Share
from monitor.sequence.sequencer import WINDOW, Now, Sequencer
from monitor.store.records import Columns

log = logging.getLogger(__name__)

NO_PARTITIONS = -NEVER
"""The watermark of a reader that has nothing to read, and so holds nobody up."""

_RELEASE_PERIOD, _LONGEST_PERIOD = 50, 500
_RIVAL_TIMEOUTS = 2
"""A member that died stays in the group for one time-out."""


class Place(msgspec.Struct, frozen=True):
    offsets: list[tuple[str, int, int]] = []
    topic_ids: dict[str, str] = {}
    watermark: int = NEVER
    held: Columns | None = None

    def by_partition(self) -> dict[TopicPartition, int]:
        return {TopicPartition(topic, partition): offset for topic, partition, offset in self.offsets}


def release_period(settings: Settings) -> int:
    """For one reader of several. Each release is a transaction, so they are as rare as goes unnoticed."""
    return min(max(_RELEASE_PERIOD, settings.pipeline.lateness // 20), _LONGEST_PERIOD)


class KafkaFeed:
    """With an `identity` it joins the consumer group, to notice a second process and to show its lag."""

    def __init__(
        self,
        settings: Settings,
        meters: Meters,
        checkpoint: bytes | None,
        cursor: bytes | None,
        identity: str | None = None,
        share: Share | None = None,
    ) -> None:
        kafka = settings.kafka
        stored = checkpoint or cursor
        start = msgspec.msgpack.decode(stored, type=Place) if stored else Place()
        self._redo = msgspec.msgpack.decode(cursor, type=Place) if cursor else None
        if self._redo == msgspec.structs.replace(start, held=None):
            self._redo = None
        self._reader = KafkaReader(
            kafka, start.by_partition(), start.topic_ids, settings.pipeline.lateness, share
        )
        self._dead_letters = DeadLetters(kafka, kafka.dead_letter_topic) if kafka.dead_letter_topic else None
        self._group = Membership(kafka, kafka.topic_names, identity) if identity else None
        if self._group:
            self._group.offsets = self._reader.offsets
        self._share, self._window = share, min(WINDOW, 2 * WINDOW // (share.readers if share else 1))
        self._sequencer: Sequencer[TopicPartition] = Sequencer(settings.pipeline, Now.read(), self._window)
        self._far_ahead = False
        self.messages = self._held = 0
        self._sequencer.restore(
            start.held.batch() if start.held else Batch.tick(NEVER), start.watermark, Now.read()
        )
        self._meters = meters
        self._heard_at = self._lost_at = self._released_at = self._surveyed_at = NEVER
        self._alone_at = steady_clock()
        self._refusal: str | None = None
        self._waits: dict[TopicPartition, str] = {}
        """The partitions whose next message needs a schema that cannot be fetched, and why."""
        self._usual_gap = 0
        self._dropped = Loss()
        self.flow = Flow(watermark=start.watermark if share else None)
        self.reconfigure(settings)

    @property
    def repeating(self) -> bool:
        return self._redo is not None

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        return self._reader.offsets

    def follow(self, newest: int, waiting: int) -> None:
        """Hear the other readers' latest event time, and how many of this one's points wait for them."""
        self._sequencer.hear(newest, Now.read())
        self._far_ahead = waiting > self._window

    def reconfigure(self, settings: Settings) -> None:
        self._settings = settings
        self._period = release_period(settings) if self._share else _RELEASE_PERIOD
        self._sequencer.settings = settings.pipeline
        self._sequencer.runs_on = settings.only_events
        if self._reader.largest != settings.limits.message_bytes:
            self._reader.largest = settings.limits.message_bytes
            self._reader.disconnect()
        self._decoders = {
            topic: Decoder(settings.format_of(topic), settings.limits, settings.text_fields)
            for topic in settings.kafka.topic_names
        }

    def poll(self, wait: int) -> Batch | None:
        sequencer, batch = self._sequencer, None
        until = self._still_to_redo()
        if self._redo and not until:
            batch, self._redo = sequencer.release_through(self._redo.watermark), None
            sequencer.late = 0
            return batch
        paused = set(self._reader.partitions) if self._far_ahead else sequencer.ahead()
        records = self._reader.poll(wait, paused, until)
        sequencer.open_lanes(self._reader.partitions)
        for partition, messages in records.items():
            if points := self._decode(partition, messages):
                sequencer.add(partition, points, Now.read())
                self._note_points(partition, len(points))
        for partition, at in self._reader.drained().items():
            sequencer.drained(partition, at)
        now = Now.read()
        if not self._redo and now.steady - self._released_at >= self._period:
            batch, self._released_at = sequencer.release(now), now.steady
            self._meters.points_late.inc(sequencer.late)
            sequencer.late = 0
        self._survey(now)
        return batch

    def cursor(self) -> bytes:
        return msgspec.msgpack.encode(self._redo or self._place(None))

    def checkpoint(self) -> bytes:
        return msgspec.msgpack.encode(self._place(Columns.of(self._sequencer.unreleased())))

    def close(self) -> None:
        self._meters.points_held.dec(self._held)
        for topic, partition in self._reader.partitions:
            self._meters.lag_messages.remove(topic, partition)
        for part in (self._reader, self._dead_letters, self._group):
            if part:
                part.close()

    def _place(self, held: Columns | None) -> Place:
        offsets = [(name.topic, name.partition, offset) for name, offset in self._reader.offsets.items()]
        return Place(offsets, self._reader.topic_ids, self._sequencer.watermark, held)

    def _still_to_redo(self) -> dict[TopicPartition, int]:
        if self._redo is None:
            return {}
        offsets, unread, partitions = self._reader.offsets, self._reader.unread(), self._reader.partitions
        ids = self._reader.topic_ids
        return {
            partition: stop
            for partition, stop in self._redo.by_partition().items()
            if partition in partitions
            and self._redo.topic_ids.get(partition.topic) == ids[partition.topic]
            and offsets.get(partition, 0) < stop
            and unread.get(partition, 1)
        }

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
        self.messages += len(messages)
        count(self._meters.messages_refused, refused)
        return decoder.flush()

    def _refuse(self, message: bytes, origin: dict[str, object], fault: Malformed) -> None:
        self._refusal = fault.detail
        self._dropped = self._dropped.plus(1, {f"messages in {origin['topic']}": fault.detail})
        facts = origin | {"reason": fault.reason, "cause": fault.detail}
        log.warning("refused a message", extra=facts)
        if self._dead_letters:
            self._dead_letters.send(message, facts)

    def _note_points(self, partition: TopicPartition, points: int) -> None:
        keys, self._sequencer.misdated = self._sequencer.misdated, []
        if misdated := len(keys):
            count(self._meters.points_refused, {"bad_time": misdated})
            self._dropped = self._dropped.plus(misdated, dict.fromkeys(keys, "bad_time"))
            self._refusal = "its points are dated before 2000, or further ahead than pipeline.max_ahead"
            where = partition._asdict()
            log.warning("refused %d points of a batch: %s", misdated, self._refusal, extra=where)
        if points > misdated:
            self._heard_at, self._refusal = steady_clock(), None

    def _survey(self, now: Now) -> None:
        reader, group = self._reader, self._group
        if reader.lost > self.flow.lost:
            self._meters.messages_lost.inc(reader.lost - self.flow.lost)
            self._lost_at = now.steady
        if not (group and group.shared) or reader.fault:
            self._alone_at = now.steady
        if now.steady - self._surveyed_at >= SECOND:
            self._surveyed_at, self._usual_gap = now.steady, self._sequencer.usual_gap()
            self._meters.points_held.inc(self._sequencer.held - self._held)
            self._held = self._sequencer.held
            for partition, unread in reader.unread().items():
                self._meters.lag_messages.labels(*partition).set(unread)
            if group:
                group.offsets = reader.offsets
        wait = next((why for name, why in self._waits.items() if reader.unread().get(name, 0)), None)
        if not reader.partitions:
            self.flow = Flow(level=True, caught_up=True, watermark=NO_PARTITIONS)
            return
        self.flow = Flow(
            caught_up=self._sequencer.caught_up,
            level=self._sequencer.level,
            lag=self._sequencer.lag(now),
            heard_at=self._heard_at,
            usual_gap=self._usual_gap,
            fault=reader.fault or wait,
            waiting=bool(wait) and not reader.fault,
            refusal=self._refusal,
            lost=reader.lost,
            lost_at=self._lost_at,
            dropped=self._dropped,
            watermark=self._sequencer.watermark if self._share else None,
            newest=self._sequencer.newest,
            rival=now.steady - self._alone_at > _RIVAL_TIMEOUTS * self._settings.kafka.timeout,
        )
