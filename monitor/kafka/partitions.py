"""Writing and reading Kafka partitions as the store needs: in transactions, and with values of any size."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from kafka import KafkaProducer, TopicPartition

from monitor.config.kafka import Kafka
from monitor.core.clock import SECOND, steady_clock
from monitor.core.errors import Lost, MonitorError
from monitor.kafka.connect import connect, kafka_errors
from monitor.kafka.internals import Consumer, close_producer, commit_within

PART_BYTES = 900_000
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


class Writer:
    """Making one fences every earlier writer of the same role, and aborts what that left unfinished."""

    def __init__(self, kafka: Kafka, role: str, topics: Collection[str], stack: ExitStack) -> None:
        self.busy_since: int | None = None
        self.parts: dict[tuple[TopicPartition, str], int] = {}
        """How many extra parts each key of a compacted topic has there, so that they are deleted with it."""
        self._role = role
        self._doing = f"write as {kafka.group}-{role}"
        self._timeout = kafka.timeout
        self._lock = threading.Lock()
        self._failure: str | None = None
        self._producer = connect(
            KafkaProducer,
            kafka,
            *topics,
            transactional_id=f"{kafka.group}-{role}",
            batch_size=1 << 18,
            retry_backoff_ms=20,
        )
        stack.callback(self._close)
        with kafka_errors(self._doing):
            self._producer.init_transactions()

    def write(self, writes: Iterable[Write]) -> None:
        """All or nothing. After one failure every call fails, whichever thread met it."""
        with self._lock:
            self.check()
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

    def open_table(self, tail: "Tail", keep: Callable[[Read], bool] = bool) -> dict[str, Read]:
        """Read a compacted partition that this writer goes on with, and delete parts that nothing owns."""
        table = tail.table(keep)
        self.parts |= {(tail.partition, key): parts for key, parts in tail.parts.items()}
        if orphans := tail.parts.keys() - table.keys():
            self.write(Write(tail.partition, key, None) for key in orphans)
        return table

    def check(self) -> None:
        if self._failure:
            raise Lost(self._failure)

    def _close(self) -> None:
        self._failure = self._failure or "the writer is closed"
        close_producer(self._producer)

    def _send(self, write: Write) -> None:
        """A long value goes in parts. Each has a key of its own, so that compaction keeps them all."""
        (topic, partition), key, value = write.partition, write.key or self._role, write.value
        cuts = [value[at : at + PART_BYTES] for at in range(0, len(value), PART_BYTES)] if value else [value]
        *parts, rest = cuts
        stale = self.parts.pop((write.partition, key), 0) - len(parts)
        for number, part in enumerate(parts + [None] * stale):
            self._producer.send(topic, part, f"{number}#{key}".encode(), [(_PART, b"%d" % number)], partition)
        if parts and write.key:
            self.parts[write.partition, key] = len(parts)
        headers = [(_PARTS, b"%d" % len(parts)), (_TAG, write.tag)]
        self._producer.send(topic, rest, key.encode(), headers, partition)


class Tail:
    """Reads what was committed to one partition. Not thread-safe.

    With nothing new the broker holds a fetch, and `end` or `seek` may wait behind it.
    """

    def __init__(self, kafka: Kafka, partition: TopicPartition, stack: ExitStack, **options: int) -> None:
        self.partition, self._timeout = partition, int(kafka.timeout)
        self._doing = f"read {partition.topic}"
        self.parts: dict[str, int] = {}
        """The most extra parts that each key has been seen with."""
        self._pending: dict[str, bytes] = {}
        options = {"max_poll_records": 1000, "fetch_max_wait_ms": SECOND} | options
        self._consumer = connect(Consumer, kafka, partition.topic, auto_offset_reset="earliest", **options)
        self.close = stack.callback(self._consumer.close)
        self._consumer.assign([partition])
        with kafka_errors(self._doing):
            self.first_end = self._consumer.very_end(partition, self._timeout)
            """Whatever was written before this tail was made lies before it."""

    def seek(self, offset: int) -> None:
        self._consumer.seek(self.partition, offset)

    def end(self) -> int:
        """Where the first unfinished transaction, or else the next record, is."""
        with kafka_errors(self._doing):
            return self._consumer.end_offsets([self.partition], self._timeout)[self.partition]

    def position(self) -> int:
        return self._consumer.reached(self.partition) or 0

    def poll(self, wait: int = 0) -> list[Read]:
        reads = []
        with kafka_errors(self._doing):
            records = self._consumer.poll(wait).get(self.partition, ())
        for record in records:
            headers, value = dict(record.headers), record.value
            key = (record.key or b"").decode(errors="replace")
            if _PART in headers:
                if value is not None:
                    self._pending[key], owner = value, key.partition("#")[2]
                    self.parts[owner] = max(self.parts.get(owner, 0), int(headers[_PART]) + 1)
                continue
            if parts := int(headers.get(_PARTS, 0)):
                names = (f"{number}#{key or None}" for number in range(parts))  # format 1's logs had no keys
                value = b"".join([*(self._pending.pop(name, b"") for name in names), value])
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

    def table(self, keep: Callable[[Read], bool] = bool) -> dict[str, Read]:
        """The last record of each key in a compacted partition, with its value if `keep` says so."""
        last: dict[str, Read] = {}
        for read in self.until(self.first_end):
            if read.value is None:
                last.pop(read.key, None)
            else:
                last[read.key] = read if keep(read) else read._replace(value=None)
        return last
