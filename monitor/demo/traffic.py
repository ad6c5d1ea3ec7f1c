"""The demo's points as native messages on a Kafka topic."""

import logging
from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec
from kafka import KafkaProducer
from kafka.admin import MemberToRemove

from monitor.config.kafka import Kafka
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.errors import MonitorError
from monitor.core.series import split_key
from monitor.kafka.connect import administering, connect, kafka_errors
from monitor.kafka.sample import browsing
from monitor.kafka.topics import Layout, ensure

log = logging.getLogger(__name__)

_KEY = b"monitor-demo"
"""Marks a message as the demo's."""


def create_topic(kafka: Kafka, topic: str) -> None:
    with administering(kafka, f"create {topic}") as admin:
        ensure(admin, {topic: Layout(1, {})})


def remove_topic(kafka: Kafka, topic: str) -> None:
    """With the consumer group that read it."""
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
    with browsing(kafka) as browser:
        lasts = browser.records({name: offsets[-1:] for name, offsets in browser.held.items()})
        ours = [record.value for record in lasts if record.key == _KEY]
    if len(ours) < len(browser.held):
        raise MonitorError(f"the topic {topic} holds other data; give the demo its own --topic")
    return max((msgspec.json.decode(value)[0]["timestamp"] for value in ours), default=NEVER)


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
