"""Messages that may be lost: dead letters, and what replicas tell and ask one another."""

import logging
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

from kafka import KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from monitor.config.kafka import Kafka
from monitor.core.clock import SECOND
from monitor.core.errors import MonitorError
from monitor.core.threads import supervise
from monitor.kafka.connect import connect
from monitor.kafka.end_offsets import look_up
from monitor.kafka.internals import close_producer
from monitor.kafka.partitions import PART_BYTES, Read, Tail

log = logging.getLogger(__name__)

_MOST_WAITING = 64 << 20
"""Bytes. The producer has no bound of its own, and would fill memory while the broker is away."""
_RECORD_OVERHEAD = 1000
_ANSWER_SECONDS = 6
_ASK, _ANSWER = "ask", "answer"


class Sender:
    """It never waits for an answer. A message that Kafka does not take is logged and dropped."""

    def __init__(self, kafka: Kafka, topic: str, **options: Any) -> None:
        self._topic, self._sent, self._settled = topic, 0, 0
        # An idempotent producer fails for good once a message is refused.
        options |= {"enable_idempotence": False, "max_block_ms": SECOND}
        self._producer = connect(KafkaProducer, kafka, topic, **options)

    def send(self, value: bytes, **fields: Any) -> None:
        if self._sent - self._settled > _MOST_WAITING:
            return self._failed("too many are waiting")
        try:
            sent = self._producer.send(self._topic, value, **fields)
        except KafkaError as error:
            return self._failed(error)
        self._sent += (size := len(value) + _RECORD_OVERHEAD)
        sent.add_errback(self._failed).add_both(self._settle, size)

    def close(self) -> None:
        close_producer(self._producer, 1)

    def _settle(self, size: int, _: object) -> None:
        self._settled += size

    def _failed(self, cause: object) -> None:
        log.warning("a message did not reach its topic", extra={"topic": self._topic, "cause": cause})


class DeadLetters(Sender):
    def __init__(self, kafka: Kafka, topic: str) -> None:
        look_up(kafka, [topic])
        super().__init__(kafka, topic, linger_ms=50)

    def keep(self, message: bytes, facts: dict[str, object]) -> None:
        """A long message is cut, and its `size` header tells."""
        headers = [(name, str(fact).encode()) for name, fact in (facts | {"size": len(message)}).items()]
        self.send(message[:PART_BYTES], headers=headers)


class Broadcast(Sender):
    """A topic that every replica writes to, and reads from an offset on, or with None from its end."""

    def __init__(self, kafka: Kafka, topic: str, offset: int | None, receive: Callable[[Read], None]) -> None:
        super().__init__(kafka, topic, compression_type="zstd")
        self._kafka, self._offset, self._receive, self._stopping = kafka, offset, receive, threading.Event()
        supervise(f"listen-{topic}", self._listen)

    def send(self, value: bytes, **fields: Any) -> None:
        super().send(value, partition=0, **fields)

    def close(self) -> None:
        self._stopping.set()
        super().close()

    def _listen(self) -> None:
        while not self._stopping.is_set():
            try:
                with ExitStack() as stack:
                    tail = Tail(self._kafka, TopicPartition(self._topic, 0), stack)
                    tail.seek(tail.first_end if self._offset is None else self._offset)
                    while not self._stopping.is_set():
                        for read in tail.poll(SECOND):
                            self._offset = None if self._offset is None else read.offset + 1
                            self._receive(read)
            except (MonitorError, ValueError) as error:
                log.warning("cannot hear the other replicas", extra={"cause": error})
                self._stopping.wait(1)


class Mailbox(Broadcast):
    """`answer` sees every replica's requests, on a thread of its own."""

    def __init__(self, kafka: Kafka, topic: str, answer: Callable[[bytes], bytes | None]) -> None:
        self._answer = answer
        self._waiting: dict[str, queue.SimpleQueue[bytes]] = {}
        super().__init__(kafka, topic, None, self._open)

    def ask(self, request: bytes) -> Iterator[bytes]:
        """The answers, for as long as it is worth waiting."""
        name, deadline = uuid.uuid4().hex, time.monotonic() + _ANSWER_SECONDS
        answers = self._waiting[name] = queue.SimpleQueue()
        try:
            self.send(request, key=f"{_ASK} {name}".encode())
            with suppress(queue.Empty):
                while True:
                    yield answers.get(timeout=max(0, deadline - time.monotonic()))
        finally:
            del self._waiting[name]

    def _open(self, read: Read) -> None:
        (kind, _, name), letter = read.key.partition(" "), read.value
        if letter and kind == _ASK and (answer := self._answer(letter)):
            self.send(answer, key=f"{_ANSWER} {name}".encode())
        elif letter and kind == _ANSWER and (answers := self._waiting.get(name)):
            answers.put(letter)
