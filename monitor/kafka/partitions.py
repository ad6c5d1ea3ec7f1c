"""Writing and reading Kafka partitions as the store needs: in transactions, and with values of any size."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import AuthorizationError, KafkaError

from monitor.config.kafka import Kafka
from monitor.core.clock import SECOND, steady_clock
from monitor.core.errors import Lost, MonitorError
from monitor.kafka.connect import connect
from monitor.kafka.internals import close_producer, commit_within

_PART_BYTES = 900_000
"""Under a broker's default limit."""
_PART, _PARTS, _TAG = "part", "parts", "tag"
_PATIENCE = 6
"""In time-outs: how long a read may get nothing."""
_COMMIT_PATIENCE = 3


class Write(NamedTuple):
    partition: TopicPartition
    key: str | None
    value: bytes | None
    tag: bytes = b""
    """A few bytes that can be read without unsealing the value."""


class Read(NamedTuple):
    offset: int
    key: str
    value: bytes | None
    tag: bytes


@contextmanager
def kafka_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except AuthorizationError as error:
        raise MonitorError(f"Kafka does not let this user {doing}: {error}") from None
    except KafkaError as error:
        raise Lost(f"could not {doing}: {error}") from None


class Writer:
    """Making one fences every earlier writer of the same role, and aborts what that left unfinished."""

    def __init__(self, kafka: Kafka, role: str) -> None:
        self.busy_since: int | None = None
        self._doing = f"write as {kafka.group}-{role}"
        self._timeout = kafka.timeout
        self._lock = threading.Lock()
        self._failure: str | None = None
        self._producer = connect(
            KafkaProducer,
            kafka,
            transactional_id=f"{kafka.group}-{role}",
            batch_size=1 << 18,
            retry_backoff_ms=20,
        )
        try:
            with kafka_errors(self._doing):
                self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    def write(self, writes: Iterable[Write]) -> None:
        """All or nothing. After one failure every call fails, whichever thread met it."""
        with self._lock:
            if self._failure:
                raise Lost(self._failure)
            self.busy_since = steady_clock()
            try:
                with kafka_errors(self._doing):
                    self._producer.begin_transaction()
                    for write in writes:
                        self._send(write)
                    if not commit_within(self._producer, _COMMIT_PATIENCE * self._timeout):
                        raise Lost(f"could not {self._doing}: the commit was not answered")
            except MonitorError as error:
                self._failure = str(error)
                raise
            finally:
                self.busy_since = None

    def check(self) -> None:
        if self._failure:
            raise Lost(self._failure)

    def close(self) -> None:
        self._failure = self._failure or "the writer is closed"
        close_producer(self._producer)

    def _send(self, write: Write) -> None:
        """A long value goes in parts. Each has a key of its own, so that compaction keeps them all."""
        (topic, partition), key, value = write.partition, write.key, write.value
        starts = range(0, len(value or b""), _PART_BYTES)[:-1]
        for number, start in enumerate(starts):
            part = (value or b"")[start : start + _PART_BYTES]
            self._producer.send(topic, part, f"{number}#{key}".encode(), [(_PART, b"%d" % number)], partition)
        headers = [(_PARTS, b"%d" % len(starts)), (_TAG, write.tag)]
        rest = value and value[len(starts) * _PART_BYTES :]
        self._producer.send(topic, rest, None if key is None else key.encode(), headers, partition)


class Tail:
    """Reads what was committed to one partition. Not thread-safe."""

    def __init__(self, kafka: Kafka, partition: TopicPartition, most: int = 1000) -> None:
        self._partition, self._timeout = partition, int(kafka.timeout)
        self._doing = f"read {partition.topic}"
        self._parts: dict[int, bytes] = {}
        self._consumer = connect(
            KafkaConsumer,
            kafka,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            max_poll_records=most,
            fetch_max_wait_ms=100,
        )
        self._consumer.assign([partition])

    def seek(self, offset: int) -> None:
        self._consumer.seek(self._partition, offset)

    def end(self) -> int:
        """Where the first unfinished transaction, or else the next record, is."""
        with kafka_errors(self._doing):
            return self._consumer.end_offsets([self._partition], self._timeout)[self._partition]

    def position(self) -> int:
        with kafka_errors(self._doing):
            return self._consumer.position(self._partition, self._timeout) or 0

    def poll(self, wait: int = 0) -> list[Read]:
        reads = []
        with kafka_errors(self._doing):
            records = self._consumer.poll(wait).get(self._partition, ())
        for record in records:
            headers, value = dict(record.headers), record.value
            if _PART in headers:
                self._parts[int(headers[_PART])] = value
                continue
            if parts := int(headers.get(_PARTS, 0)):
                value = b"".join([*(self._parts.pop(number, b"") for number in range(parts)), value])
            key = (record.key or b"").decode(errors="replace")
            reads.append(Read(record.offset, key, value, headers.get(_TAG) or b""))
        return reads

    def until(self, end: int) -> Iterator[Read]:
        moved_at, last = steady_clock(), None
        while (position := self.position()) < end:
            if position != last:
                moved_at, last = steady_clock(), position
            elif steady_clock() - moved_at > _PATIENCE * self._timeout + 60 * SECOND:
                raise Lost(f"could not {self._doing} to its end")
            yield from self.poll(20)

    def table(self, end: int) -> dict[str, Read]:
        """The last value of each key in a compacted partition."""
        last: dict[str, Read] = {}
        for read in self.until(end):
            if read.value is None:
                last.pop(read.key, None)
            else:
                last[read.key] = read
        return last

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=SECOND)
