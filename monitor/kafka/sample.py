"""Reading what the input topics hold, for `check` and `replay`. It joins no group and commits nothing."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError

from monitor.config.kafka import Kafka
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, steady_clock, wall_clock
from monitor.core.errors import MonitorError
from monitor.decode import Decoder
from monitor.kafka.connect import connect
from monitor.kafka.end_offsets import describe
from monitor.kafka.headers import with_schema_id
from monitor.sequence.dates import plausible

SPAN = 15 * MINUTE
_POINTS_PER_MESSAGE = 10
_FIRST_MESSAGES = 100
_POLL_WAIT = 200
_KEPT_MESSAGES = 5000
_KEPT_BYTES = 8 << 20

_Ranges = dict[TopicPartition, range]


@dataclass(slots=True)
class TopicSample:
    messages: int = 0
    points: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    faults: dict[str, str] = field(default_factory=dict)
    """The first of each reason, with its place."""
    kept: list[tuple[int, bytes]] = field(default_factory=list)
    """The times and values of some of the messages."""

    @property
    def unreadable(self) -> bool:
        return not self.points or 2 * self.refused.total() > max(self.messages, self.points)


@dataclass(frozen=True, slots=True)
class Sample:
    batch: Batch
    """In time order, and not yet shaped."""
    oldest: int | None
    """The time of the topics' first points."""
    topics: dict[str, TopicSample]
    whole: bool
    """False if the topics were too busy for all of the last SPAN to be read."""


def sample_topics(settings: Settings, most_messages: int, span: int = SPAN) -> Sample:
    with browsing(settings.kafka) as browser:
        return _Sampler(settings, browser, most_messages).sample(span)


@contextmanager
def browsing(kafka: Kafka) -> Iterator["Browser"]:
    options = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "max_poll_records": 10_000}
    try:
        with closing(connect(KafkaAdminClient, kafka)) as admin:
            partitions = list(describe(admin, kafka.topic_names)[0])
        with closing(connect(KafkaConsumer, kafka, isolation_level="read_committed", **options)) as consumer:
            yield Browser(consumer, partitions, int(kafka.timeout))
    except KafkaError as error:
        raise MonitorError(f"cannot read from Kafka: {error}") from None


class Browser:
    def __init__(self, consumer: KafkaConsumer, partitions: list[TopicPartition], timeout: int) -> None:
        self._consumer, self._timeout = consumer, timeout
        firsts = consumer.beginning_offsets(partitions, timeout)
        ends = consumer.end_offsets(partitions, timeout)
        self.held = {
            name: range(firsts[name], ends[name]) for name in partitions if firsts[name] < ends[name]
        }

    def offsets_at(self, times: dict[TopicPartition, int]) -> dict[TopicPartition, int]:
        """Of each partition's first record that is no older than its time, or else of its end."""
        found = self._consumer.offsets_for_times(times, self._timeout) if times else {}
        return {name: found[name].offset if found.get(name) else self.held[name].stop for name in times}

    def blocks(self, ranges: _Ranges) -> Iterator[list[ConsumerRecord]]:
        """Each is of one partition, and not empty."""
        consumer, left = self._consumer, {name: offsets for name, offsets in ranges.items() if offsets}
        if not left:
            return
        consumer.assign(list(left))
        consumer.resume(*left)
        for name, offsets in left.items():
            consumer.seek(name, offsets.start)
        deadline = steady_clock() + self._timeout
        while left:
            polled = consumer.poll(_POLL_WAIT)
            for name, records in polled.items():
                wanted = ranges[name]
                if block := [record for record in records if record.offset in wanted]:
                    yield block
            for name in [name for name in left if (consumer.position(name, 0) or 0) >= left[name].stop]:
                consumer.pause(name)
                del left[name]
            if polled:
                deadline = steady_clock() + self._timeout
            elif left and steady_clock() > deadline:
                raise MonitorError(f"Kafka sends none of the messages in {next(iter(left)).topic}")


class _Sampler:
    def __init__(self, settings: Settings, browser: Browser, most_messages: int) -> None:
        self._settings, self._browser, self._most_messages = settings, browser, most_messages
        self._whole = True

    def sample(self, span: int) -> Sample:
        held = self._browser.held
        topics = {topic: TopicSample() for topic in self._settings.kafka.topic_names}
        first = self._points({name: offsets[:_FIRST_MESSAGES] for name, offsets in held.items()}, {})
        self._whole = True
        newest = self._points(self._newest(held, span), topics)
        times = np.concatenate([first.time[:1], newest.time[:1]])
        return Sample(newest, int(times.min()) if len(times) else None, topics, self._whole)

    def _newest(self, held: _Ranges, span: int) -> _Ranges:
        """The messages of the last `span` before each partition's own last one, within the budget."""
        lasts = self._records({name: offsets[-1:] for name, offsets in held.items()})
        since = {TopicPartition(last.topic, last.partition): max(last.timestamp - span, 0) for last in lasts}
        starts = self._browser.offsets_at(since)
        newest = {
            name: range(starts.get(name, offsets.start), offsets.stop) for name, offsets in held.items()
        }
        share = self._most_messages / max(sum(map(len, newest.values())), 1)
        self._whole = share >= 1
        return {name: offsets[-max(int(share * len(offsets)), 1) :] for name, offsets in newest.items()}

    def _points(self, ranges: _Ranges, topics: dict[str, TopicSample]) -> Batch:
        settings, batches = self._settings, []
        for topic in settings.kafka.topic_names:
            decoder = Decoder(settings.format_of(topic), settings.limits, settings.text_fields)
            seen, room = topics.get(topic) or TopicSample(), _KEPT_BYTES
            for record in self._records({name: r for name, r in ranges.items() if name.topic == topic}):
                seen.messages += 1
                value = with_schema_id(record)
                if value and room > 0:
                    room -= max(len(value), _KEPT_BYTES // _KEPT_MESSAGES)
                    seen.kept.append((record.timestamp, value))
                for _, _, fault in decoder.add_all([(record.offset, record.timestamp, value)]):
                    seen.refused[fault.reason] += 1
                    place = f"partition {record.partition}, offset {record.offset}"
                    seen.faults.setdefault(fault.reason, f"{place}: {fault}")
                if len(decoder) > self._most_messages * _POINTS_PER_MESSAGE:
                    self._whole = False
                    break
            batch = decoder.flush()
            dated = plausible(batch.time, wall_clock(), settings.pipeline.max_ahead)
            if not dated.all():
                seen.refused["impossible_date"] = int((~dated).sum())
                seen.faults["impossible_date"] = (
                    "before 2000 or in the future; check format.time_unit and clocks"
                )
            seen.points = int(dated.sum())
            batches.append(batch.take(dated))
        points = Batch.join(batches)
        return points.take(np.argsort(points.time, kind="stable"))

    def _records(self, ranges: _Ranges) -> Iterator[ConsumerRecord]:
        return chain.from_iterable(self._browser.blocks(ranges))
