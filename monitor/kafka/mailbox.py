"""Requests between replicas, over a topic that they all read."""

import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress

from kafka import KafkaProducer, TopicPartition

from monitor.config.kafka import Kafka
from monitor.core.threads import supervise
from monitor.kafka.connect import connect
from monitor.kafka.internals import close_producer
from monitor.kafka.partitions import Read, kafka_errors, listen

_WAIT_SECONDS = 6
_ASK, _ANSWER = "ask", "answer"


class Mailbox:
    def __init__(
        self, kafka: Kafka, partition: TopicPartition, answer: Callable[[bytes], bytes | None]
    ) -> None:
        self._partition, self._answer = partition, answer
        self._waiting: dict[str, queue.SimpleQueue[bytes]] = {}
        self._stopping = threading.Event()
        self._producer = connect(
            KafkaProducer, kafka, enable_idempotence=False, max_block_ms=_WAIT_SECONDS * 1000
        )
        supervise("mailbox", lambda: listen(kafka, partition, None, self._open, self._stopping))

    def ask(self, request: bytes) -> Iterator[bytes]:
        name, deadline = uuid.uuid4().hex, time.monotonic() + _WAIT_SECONDS
        answers = self._waiting[name] = queue.SimpleQueue()
        try:
            self._send(f"{_ASK} {name}", request)
            with suppress(queue.Empty):
                while True:
                    yield answers.get(timeout=max(0, deadline - time.monotonic()))
        finally:
            del self._waiting[name]

    def close(self) -> None:
        self._stopping.set()
        close_producer(self._producer)

    def _send(self, key: str, letter: bytes) -> None:
        with kafka_errors("reach the other replicas"):
            self._producer.send(self._partition.topic, letter, key.encode(), partition=0)

    def _open(self, read: Read) -> None:
        (kind, _, name), letter = read.key.partition(" "), read.value
        if letter and kind == _ASK and (answer := self._answer(letter)):
            self._send(f"{_ANSWER} {name}", answer)
        elif letter and kind == _ANSWER and (answers := self._waiting.get(name)):
            answers.put(letter)
