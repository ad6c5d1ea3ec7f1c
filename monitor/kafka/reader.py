"""Reading partitions of the input topics, from offsets that the caller keeps."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kafka import TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from monitor.config.kafka import Kafka
from monitor.config.limits import Limits
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.kafka.connect import Unreachable, connect
from monitor.kafka.end_offsets import Ends
from monitor.kafka.internals import Consumer, Message, messages_in, unpack_in_bulk

log = logging.getLogger(__name__)

_CONSUMER = {"auto_offset_reset": "none", "max_poll_records": 10_000, "fetch_max_bytes": 4 << 20}
_PATIENCE = 3
"""In time-outs: how long a partition may be leaderless, or the consumer fruitless."""
_MOST_SAMPLES = 1000
_RETRY_SECONDS = 0.2


@dataclass(slots=True)
class _Partition:
    offset: int | None
    """The next one to read; None before the beginning is known."""
    end: int | None = None
    ends: deque[tuple[int, int]] = field(default_factory=deque)
    """When it was seen to end where, for the ends that reading has not yet passed."""
    leaderless_for: int = 0
    resume_at: int = NEVER


class Share(NamedTuple):
    """One of several readers. The first has partitions 0, `readers` and so on of each topic."""

    number: int
    readers: int
    ends: Ends


class KafkaReader:
    def __init__(
        self,
        kafka: Kafka,
        offsets: Mapping[TopicPartition, int],
        ids: Mapping[str, str],
        lateness: int,
        share: Share,
    ) -> None:
        """`ids` are those that the topics had when the offsets were taken."""
        self.lost = 0
        """Messages that retention deleted before they were read. The caller may clear it."""
        self.largest = Limits().message_bytes
        """Longer messages are not held whole. A change takes effect at the next connection."""
        self._kafka = kafka
        self._gathering = 1 << 18, min(max(50, lateness // 40), 250)
        """The broker gathers messages for a moment, which keeps the cost of each poll small."""
        self._share, self._ends = share, share.ends
        self._listed, self.topic_ids = self._ends.partitions, dict(ids)
        self._partitions = {name: _Partition(offsets.get(name)) for name in self._own(self._listed)}
        self._consumer: Consumer | None = None
        self._fault: str | None = None
        self._sampled = self._polled_at = self._busy_at = steady_clock()
        self._fruitless_for = 0
        self._follow_topics()

    @property
    def partitions(self) -> list[TopicPartition]:
        return list(self._partitions)

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        return {name: known.offset for name, known in self._partitions.items() if known.offset is not None}

    @property
    def fault(self) -> str | None:
        """Why nothing can be read just now."""
        return self._ends.fault or self._fault

    def unread(self) -> dict[TopicPartition, int]:
        """How many messages wait in each partition whose end is known."""
        ends = {name: known.end for name, known in self._partitions.items() if known.end is not None}
        return {name: max(0, ends[name] - offset) for name, offset in self.offsets.items() if name in ends}

    def poll(self, paused: set[TopicPartition]) -> dict[TopicPartition, list[Message]]:
        """The records that have come, without waiting."""
        self._follow_topics()
        try:
            records = self._fetch(paused)
            self._fault = None
            return records
        except OffsetOutOfRangeError as error:
            self.disconnect()
            self._rewind(error.args[0])
        except (KafkaError, Unreachable, OSError) as error:
            # After an error inside a fetch, the client's next poll may never return.
            self.disconnect()
            self._fault = f"cannot read from Kafka: {error}"
            log.warning("cannot read from Kafka", extra={"cause": error})
            time.sleep(_RETRY_SECONDS)
        return {}

    def put_back(self, name: TopicPartition, offset: int, pause: int) -> None:
        """Have a later poll return again the messages from this offset on. Call it before `drained`."""
        known = self._partitions[name]
        known.offset, known.resume_at = offset, steady_clock() + pause
        if self._consumer is not None:
            self._consumer.seek(name, offset)

    def drained(self) -> dict[TopicPartition, int]:
        """For partitions with news: the latest steady time by which all they had has been returned."""
        news = {}
        for asked, ends in self._ends.since(self._sampled):
            elapsed, self._sampled = min(asked - self._sampled, SECOND), asked
            for name, known in self._partitions.items():
                known.leaderless_for = 0 if name in ends else known.leaderless_for + elapsed
                if name in ends:
                    _note_end(known, asked, ends[name])
                elif known.leaderless_for > _PATIENCE * self._kafka.timeout:
                    log.error("a partition has no leader; the others go on", extra={"partition": _text(name)})
                    news[name] = asked
        for name, known in self._partitions.items():
            while known.ends and known.offset is not None and known.offset >= known.ends[0][1]:
                news[name] = known.ends.popleft()[0]
        return news

    def _own(self, partitions: Iterable[TopicPartition]) -> list[TopicPartition]:
        share = self._share
        return [name for name in partitions if name.partition % share.readers == share.number]

    def _follow_topics(self) -> None:
        """Take in partitions that were added, and topics that were made anew."""
        partitions, ids = self._ends.partitions, self._ends.topic_ids
        if ids != self.topic_ids or partitions.keys() != self._listed.keys():
            remade = {topic for topic, known in self.topic_ids.items() if ids.get(topic, known) != known}
            for topic in remade:
                log.warning("a topic was made anew; reading it from its start", extra={"topic": topic})
            kept = {name: known for name, known in self._partitions.items() if name.topic not in remade}
            self._partitions = {name: kept.get(name) or _Partition(None) for name in self._own(partitions)}
            self._listed, self.topic_ids = partitions, ids
            self.disconnect()

    def _fetch(self, paused: set[TopicPartition]) -> dict[TopicPartition, list[Message]]:
        if not self._partitions or (self._consumer is None and self._ends.fault):
            return {}
        consumer = self._consumer or self._connect()
        now = steady_clock()
        paused = paused | {name for name, known in self._partitions.items() if known.resume_at > now}
        if paused != (before := consumer.paused()):
            consumer.resume(*before - paused)
            consumer.pause(*paused - before)
        idle = not paused and steady_clock() - self._busy_at > SECOND
        consumer.gather(*(1, SECOND) if idle else self._gathering)
        records = {
            name: messages_in(polled, self._partitions[name].offset or 0)
            for name, polled in consumer.poll().items()
        }
        owed = moved = False
        for name, known in self._partitions.items():
            offset = known.offset
            if name in records:
                offset = records[name][-1][0] + 1
            elif offset is None or (known.end or 0) > offset:
                # Transaction markers and aborted records move the position, though nothing is returned.
                owed |= name not in paused and not known.leaderless_for
                position = consumer.reached(name)
                offset = offset if position is None else position
            moved |= offset != known.offset
            known.offset = offset
        self._busy_at = steady_clock() if moved or owed or paused else self._busy_at
        stuck = owed and not moved and not self._ends.fault
        last, self._polled_at = self._polled_at, steady_clock()
        self._fruitless_for = self._fruitless_for + min(self._polled_at - last, SECOND) if stuck else 0
        if self._fruitless_for > _PATIENCE * self._kafka.timeout:
            places = [f"{_text(name)} at {at.offset} of {at.end}" for name, at in self._partitions.items()]
            log.warning("the consumer gets none of the messages that wait; connecting afresh: %s", places)
            self.disconnect()
        return records

    def _connect(self) -> Consumer:
        self._consumer = consumer = connect(Consumer, self._kafka, *self._kafka.topic_names, **_CONSUMER)
        self._fruitless_for = 0
        unpack_in_bulk(consumer, self.largest)
        consumer.assign(self.partitions)
        for name, known in self._partitions.items():
            if known.offset is None:
                consumer.seek_to_beginning(name)
            else:
                consumer.seek(name, known.offset)
        return consumer

    def disconnect(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    def _rewind(self, wanted: Mapping[TopicPartition, int]) -> None:
        try:
            firsts = self._connect().beginning_offsets(list(wanted), int(self._kafka.timeout))
        except (KafkaError, Unreachable):
            firsts = {}  # the next poll meets the same offsets, and comes here again
        self.disconnect()
        for name, first in firsts.items():
            where = {"partition": _text(name), "wanted": wanted[name], "resuming_at": first}
            if first > wanted[name]:
                self.lost += first - wanted[name]
                log.error(
                    "retention deleted %d messages before they were read", first - wanted[name], extra=where
                )
            else:
                log.error("a partition has shrunk; reading it from its start", extra=where)
            self._partitions[name] = _Partition(first)


def _note_end(known: _Partition, asked: int, end: int) -> None:
    known.end = end
    if known.ends and known.ends[-1][1] == end:
        known.ends.pop()
    elif len(known.ends) >= _MOST_SAMPLES:
        known.ends = deque(list(known.ends)[::2])
    known.ends.append((asked, end))


def _text(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"
