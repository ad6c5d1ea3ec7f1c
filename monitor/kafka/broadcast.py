"""A topic that every replica writes to, and reads from its beginning."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress

from kafka import KafkaAdminClient, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, TopicAlreadyExistsError

from monitor.config.kafka import Kafka
from monitor.core.clock import DAY, SECOND
from monitor.core.threads import supervise
from monitor.kafka.connect import connect
from monitor.kafka.internals import close_producer
from monitor.kafka.partitions import kafka_errors, listen

log = logging.getLogger(__name__)

_SEGMENT = 16 << 20
_MOST_WAITING = 64 << 20
"""Bytes. The producer has no bound of its own, and would fill memory while the broker is away."""


def make_expiring(kafka: Kafka, topic: str, age: int, size: int) -> None:
    """Make a topic, unless it exists, that drops messages past an age or past a total of `size` bytes."""
    limits = {"retention.ms": age, "retention.bytes": size, "segment.ms": DAY, "segment.bytes": _SEGMENT}
    configs = {"cleanup.policy": "delete"} | {name: str(limit) for name, limit in limits.items()}
    with closing(connect(KafkaAdminClient, kafka)) as admin, kafka_errors(f"create the topic {topic}"):
        if topic not in admin.list_topics():
            with suppress(TopicAlreadyExistsError):
                admin.create_topics({topic: {"num_partitions": 1, "configs": configs}})
        admin.wait_for_topics([topic])


class Broadcast:
    """Sending never waits for an answer, and a message that Kafka does not take is dropped."""

    def __init__(self, kafka: Kafka, partition: TopicPartition, receive: Callable[[bytes], None]) -> None:
        self._partition, self._stopping = partition, threading.Event()
        self._sent = self._settled = 0
        # A repeated message does no harm, and an idempotent producer fails for good once one is refused.
        options = {"max_block_ms": SECOND, "compression_type": "zstd", "enable_idempotence": False}
        self._producer = connect(KafkaProducer, kafka, **options)
        supervise(
            "broadcast",
            lambda: listen(kafka, partition, 0, lambda r: receive(r.value or b""), self._stopping),
        )

    def send(self, message: bytes) -> None:
        size = len(message)

        def settle(_: object) -> None:
            self._settled += size

        if self._sent - self._settled < _MOST_WAITING:
            try:
                self._producer.send(self._partition.topic, message, partition=0).add_both(settle)
                self._sent += size
            except KafkaError as error:
                log.warning("cannot reach the other replicas", extra={"cause": error})

    def close(self) -> None:
        self._stopping.set()
        try:
            self._producer.flush(timeout=1)
        except KafkaError as error:
            log.warning("cannot reach the other replicas", extra={"cause": error})
        close_producer(self._producer)
