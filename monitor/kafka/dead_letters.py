"""The dead-letter topic: refused messages as they came, with the reason in their headers."""

import logging
from contextlib import closing

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError

from monitor.config.kafka import Kafka
from monitor.core.clock import SECOND
from monitor.kafka.connect import connect
from monitor.kafka.end_offsets import describe
from monitor.kafka.internals import close_producer

log = logging.getLogger(__name__)

_LONGEST = 900_000
"""Under a broker's default limit. A longer message is cut, and its `size` header tells."""
_MOST_UNSENT = 32 << 20
_RECORD_OVERHEAD = 1000


class DeadLetters:
    """Best effort: trouble with this topic is logged, and never holds up the stream."""

    def __init__(self, kafka: Kafka, topic: str) -> None:
        with closing(connect(KafkaAdminClient, kafka)) as admin:
            describe(admin, [topic])
        self._topic = topic
        self._producer = connect(
            KafkaProducer, kafka, linger_ms=50, enable_idempotence=False, max_block_ms=SECOND
        )
        self._queued = self._settled = 0

    def send(self, value: bytes, facts: dict[str, object]) -> None:
        size = min(len(value), _LONGEST) + _RECORD_OVERHEAD
        if self._queued - self._settled > _MOST_UNSENT:  # the producer's own queue has no bound
            self._failed("too many are waiting")
            return
        headers = [(name, str(fact).encode()) for name, fact in (facts | {"size": len(value)}).items()]
        try:
            sent = self._producer.send(self._topic, value[:_LONGEST], headers=headers)
        except KafkaError as error:
            self._failed(error)
        else:
            self._queued += size
            sent.add_errback(self._failed).add_both(self._settle, size)

    def close(self) -> None:
        close_producer(self._producer, 2)

    def _settle(self, size: int, _: object) -> None:
        self._settled += size

    def _failed(self, cause: object) -> None:
        log.warning("a refused message did not reach the dead-letter topic", extra={"cause": cause})
