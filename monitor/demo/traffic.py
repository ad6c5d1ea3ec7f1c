"""The demo's points as native messages on a Kafka topic."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby

import msgspec
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import MemberToRemove

from monitor.config.kafka import Kafka
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.core.series import split_key
from monitor.kafka.connect import administering, connect, kafka_errors
from monitor.kafka.topics import Layout, ensure

log = logging.getLogger(__name__)

_KEY = b"monitor-demo"
"""Marks a message as the demo's."""


def create_topic(kafka: Kafka, topic: str) -> None:
    with administering(kafka, f"create {topic}") as admin:
        ensure(admin, {topic: Layout(1, {})})


@contextmanager
def temporary_topic(kafka: Kafka, topic: str) -> Iterator[None]:
    """On leaving, deletes the topic and the consumer group that read it."""
    create_topic(kafka, topic)
    try:
        yield
    finally:
        try:
            with administering(kafka, f"remove {topic}") as admin:
                admin.delete_topics([topic])
                # The daemon is a static member, whose place outlives it.
                if members := admin.describe_groups([kafka.group])[kafka.group]["members"]:
                    leaving = [MemberToRemove(group_instance_id=m["group_instance_id"]) for m in members]
                    admin.remove_group_members(kafka.group, leaving)
                admin.delete_groups([kafka.group])
        except MonitorError as error:
            log.error("could not remove the demo's topic", extra={"topic": topic, "cause": error})


def last_sent(kafka: Kafka, topic: str) -> int:
    """The time that an earlier run reached. Refuses a topic of other data, which the demo would spoil."""
    options = {"enable_auto_commit": False, "consumer_timeout_ms": int(kafka.timeout)}
    with closing(connect(KafkaConsumer, kafka, **options)) as consumer, kafka_errors(f"read {topic}"):
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        reached = NEVER
        for partition in partitions:
            if ends[partition] > firsts[partition]:
                consumer.assign([partition])
                consumer.seek(partition, ends[partition] - 1)
                record = next(consumer, None)
                if record is None or record.key != _KEY:
                    raise MonitorError(f"the topic {topic} holds other data; give the demo its own --topic")
                reached = max(reached, msgspec.json.decode(record.value)[0]["timestamp"])
        return reached


def send(kafka: Kafka, topic: str, batches: Iterable[Batch]) -> None:
    """Kafka has all of a batch before the next is taken."""
    producer = connect(KafkaProducer, kafka, compression_type="zstd", batch_size=1 << 18)
    try:
        with kafka_errors(f"write to {topic}"):
            for batch in batches:
                for future in [producer.send(topic, each, _KEY, partition=0) for each in _messages(batch)]:
                    future.get()
    finally:
        producer.close(timeout=1)


def _messages(batch: Batch) -> Iterator[bytes]:
    """One for each time, with a list of its points."""
    series = [{"name": name, "labels": labels} for name, labels in map(split_key, batch.keys)]
    rows = zip(batch.time.tolist(), batch.index.tolist(), batch.value.tolist(), strict=True)
    for time, points in groupby(rows, key=lambda row: row[0]):
        yield msgspec.json.encode([series[i] | {"timestamp": time, "value": value} for _, i, value in points])
