"""Reading what the input topics hold, for `check` and `replay`. It joins no group and commits nothing."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from monitor.config.kafka import Kafka
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, steady_clock, wall_clock
from monitor.core.errors import MonitorError
from monitor.decode import Decoder
from monitor.kafka.connect import connect, kafka_errors
from monitor.kafka.end_offsets import look_up
from monitor.kafka.internals import Consumer, with_schema_id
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


def decoders(settings: Settings) -> dict[str, Decoder]:
    topics, limits = settings.kafka.topic_names, settings.limits
    return {topic: Decoder(settings.format_of(topic), limits, settings.text_fields) for topic in topics}


def sample_topics(settings: Settings, most_messages: int, span: int = SPAN) -> Sample:
    """The messages of the last `span` before each partition's own last one, within the budget."""
    with browsing(settings.kafka) as browser:
        held = browser.held
        lasts = browser.records({name: offsets[-1:] for name, offsets in held.items()})
        since = {TopicPartition(last.topic, last.partition): max(last.timestamp - span, 0) for last in lasts}
        starts = browser.offsets_at(since)
        recent = {name: range(starts.get(name, kept.start), kept.stop) for name, kept in held.items()}
        share = most_messages / max(sum(map(len, recent.values())), 1)
        recent = {name: offsets[-max(int(share * len(offsets)), 1) :] for name, offsets in recent.items()}
        read = partial(_read, settings, browser, most_messages * _POINTS_PER_MESSAGE)
        first, last = read({name: offsets[:_FIRST_MESSAGES] for name, offsets in held.items()}), read(recent)
    oldest = min((int(each.batch.time[0]) for each in (first, last) if len(each.batch)), default=None)
    return replace(last, oldest=oldest, whole=last.whole and share >= 1)


@contextmanager
def browsing(kafka: Kafka) -> Iterator["Browser"]:
    topics = kafka.topic_names
    partitions, _ = look_up(kafka, topics)
    consumer = connect(Consumer, kafka, *topics, auto_offset_reset="earliest", max_poll_records=10_000)
    with closing(consumer), kafka_errors(f"read {', '.join(topics)}"):
        yield Browser(consumer, list(partitions), int(kafka.timeout))


class Browser:
    def __init__(self, consumer: Consumer, partitions: list[TopicPartition], timeout: int) -> None:
        self._consumer, self._timeout = consumer, timeout
        firsts = consumer.beginning_offsets(partitions, timeout)
        ends = consumer.end_offsets(partitions, timeout)
        self.held = {name: kept for name in partitions if (kept := range(firsts[name], ends[name]))}

    def records(self, ranges: _Ranges) -> Iterator[ConsumerRecord]:
        return chain.from_iterable(self.blocks(ranges))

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
                if block := [record for record in records if record.offset in ranges[name]]:
                    yield block
            for name in [name for name in left if (consumer.reached(name) or 0) >= left[name].stop]:
                consumer.pause(name)
                del left[name]
            if polled:
                deadline = steady_clock() + self._timeout
            elif left and steady_clock() > deadline:
                raise MonitorError(f"Kafka sends none of the messages in {next(iter(left)).topic}")


def _read(settings: Settings, browser: Browser, most_points: int, ranges: _Ranges) -> Sample:
    topics, batches, whole = {}, [], True
    for topic, decoder in decoders(settings).items():
        seen = topics[topic] = TopicSample()
        room = _KEPT_BYTES
        for record in browser.records({name: each for name, each in ranges.items() if name.topic == topic}):
            seen.messages += 1
            value = with_schema_id(record)
            if value and room > 0:
                room -= max(len(value), _KEPT_BYTES // _KEPT_MESSAGES)
                seen.kept.append((record.timestamp, value))
            for _, _, fault in decoder.add_all([(record.offset, record.timestamp, value)]):
                seen.refused[fault.reason] += 1
                place = f"partition {record.partition}, offset {record.offset}"
                seen.faults.setdefault(fault.reason, f"{place}: {fault}")
            if len(decoder) > most_points:
                whole = False
                break
        batch = decoder.flush()
        dated = plausible(batch.time, wall_clock(), settings.pipeline.max_ahead)
        if not dated.all():
            seen.refused["impossible_date"] = int((~dated).sum())
            seen.faults["impossible_date"] = "before 2000 or in the future; check format.time_unit and clocks"
        seen.points = int(dated.sum())
        batches.append(batch.take(dated))
    points = Batch.join(batches)
    return Sample(points.take(np.argsort(points.time, kind="stable")), None, topics, whole)
