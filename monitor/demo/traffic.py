"""The demo's points as native messages on a Kafka topic."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import pairwise

import msgspec
import numpy as np
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import MemberToRemove
from kafka.errors import KafkaError, TopicAlreadyExistsError

from monitor.config.kafka import Kafka
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.core.series import split_key
from monitor.kafka.connect import connect

log = logging.getLogger(__name__)

_KEY = b"monitor-demo"
"""Marks a message as the demo's."""
_PARTITION = 0


@contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise MonitorError(f"cannot {doing}: {type(error).__name__}") from None


def create_topic(kafka: Kafka, topic: str) -> None:
    with (
        closing(connect(KafkaAdminClient, kafka)) as admin,
        _explained(f"create the topic {topic}"),
        suppress(TopicAlreadyExistsError),
    ):
        admin.create_topics({topic: {"num_partitions": 1}}, wait_for_metadata=True)


@contextmanager
def temporary_topic(kafka: Kafka, topic: str) -> Iterator[None]:
    """On leaving, deletes the topic and the consumer group that read it."""
    create_topic(kafka, topic)
    try:
        yield
    finally:
        try:
            with closing(connect(KafkaAdminClient, kafka)) as admin:
                admin.delete_topics([topic])
                # The daemon is a static member, whose place outlives it.
                if members := admin.describe_groups([kafka.group])[kafka.group]["members"]:
                    leaving = [MemberToRemove(group_instance_id=m["group_instance_id"]) for m in members]
                    admin.remove_group_members(kafka.group, leaving)
                admin.delete_groups([kafka.group])
        except (KafkaError, MonitorError) as error:
            log.error("could not remove the demo's topic", extra={"topic": topic, "cause": error})


def last_sent(kafka: Kafka, topic: str) -> int:
    """The time that an earlier run reached. Refuses a topic of other data, which the demo would spoil."""
    options = {"enable_auto_commit": False, "consumer_timeout_ms": int(kafka.timeout)}
    with closing(connect(KafkaConsumer, kafka, **options)) as consumer, _explained(f"read {topic}"):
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


class Sender:
    def __init__(self, kafka: Kafka, topic: str) -> None:
        self._topic = topic
        self._producer = connect(KafkaProducer, kafka, compression_type="zstd", batch_size=1 << 18)

    def send(self, batch: Batch) -> None:
        """One message for each time, with a list of its points. Returns once Kafka has them all."""
        with _explained(f"write to {self._topic}"):
            sent = [self._producer.send(self._topic, m, _KEY, partition=_PARTITION) for m in _messages(batch)]
            for future in sent:
                future.get()

    def close(self) -> None:
        self._producer.close(timeout=1)


def _messages(batch: Batch) -> Iterator[bytes]:
    identities = [split_key(key) for key in batch.keys]
    points = [
        {"name": identities[series][0], "labels": identities[series][1], "timestamp": time, "value": value}
        for series, time, value in zip(
            batch.index.tolist(), batch.time.tolist(), batch.value.tolist(), strict=True
        )
    ]
    starts = np.unique(batch.time, return_index=True)[1].tolist()
    for first, end in pairwise([*starts, len(points)]):
        yield msgspec.json.encode(points[first:end])
