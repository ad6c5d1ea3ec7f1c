"""Every use of kafka-python's private parts, which are the reason for its pin.

Most of this reads record batches. The client parses records one by one in Python, which costs more than
decoding their JSON, and it decompresses a whole fetch at once, however large that becomes. Here each
batch is decompressed a piece at a time, and each piece is unpacked in one compiled pass and handed back
as a single record. The client still checks the checksums and skips aborted transactions.
"""

import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import lz4.frame
import numpy as np
import zstandard
from kafka import IsolationLevel, KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.codec import snappy_decode
from kafka.consumer.fetcher import ConsumerRecord, Fetcher
from kafka.errors import CorruptRecordError, KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from numpy.typing import NDArray

from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.jit import kernel

Message = tuple[int, int, bytes]
"""Offset, timestamp and value."""

_WORTHWHILE = 4
"""Records. A smaller batch is quicker the client's way."""
_LONGEST_VARINT = 10
_NUDGE = 200
_PIECE = 1 << 20
_SCHEMA_HEADER = b"__value_schema_id"
"""In it a registry's serializers may put what otherwise starts the value."""
_BYTES_A_RECORD = 1000
"""So many bytes count as one record towards `max_poll_records`."""
_STREAMS: dict[int, Callable[[io.BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_NONE: lambda file: file,
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    DefaultRecordBatch.CODEC_SNAPPY: lambda file: io.BytesIO(snappy_decode(file.read())),  # at most 22-fold
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda file: zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True
    ),
}


class Consumer(KafkaConsumer):
    """Its `poll(0)` is free while it only waits for answers. The client's takes two thread switches."""

    _polled_at = NEVER

    def __init__(self, **settings: Any) -> None:
        """A poll that times out leaves its fetch in a reference cycle. The answer must not stay there too."""
        super().__init__(isolation_level="read_committed", enable_auto_commit=False, **settings)
        handle = self._fetcher._handle_fetch_response

        def handle_and_empty(*arguments: Any) -> None:
            handle(*arguments)
            arguments[-1].responses = []

        self._fetcher._handle_fetch_response = handle_and_empty

    def gather(self, size: int, wait: int) -> None:
        """From the next fetch on, the broker answers when it has so many bytes, or after the wait."""
        self._fetcher.config.update(fetch_min_bytes=size, fetch_max_wait_ms=wait)

    def poll(self, timeout_ms: int = 0) -> dict[Any, list[ConsumerRecord]]:
        fetcher, now = self._fetcher, steady_clock()
        fetches = list(fetcher._fetch_futures)
        awaited = fetches and not any(fetch.is_done for fetch in fetches)
        in_hand = fetcher._completed_fetches or fetcher._next_partition_records
        parked = fetcher._paused_completed_fetches or fetcher._paused_partition_records
        if awaited and not (timeout_ms or in_hand or parked) and now - self._polled_at < SECOND:
            return {}
        self._polled_at = now
        return super().poll(timeout_ms)

    def reached(self, partition: TopicPartition) -> int | None:
        """The next offset, if `poll` has found it.

        The client's `position(partition, 0)` starts a search that has no time to succeed, and while that
        is pending `poll` starts none of its own.
        """
        position = self._subscription.assignment[partition].position
        return position.offset if position else None

    def very_end(self, partition: TopicPartition, timeout: int) -> int:
        """Past every record, finished or not. Call it before the first poll, and give up if it fails."""
        self._fetcher._isolation_level = IsolationLevel.READ_UNCOMMITTED
        ends = self.end_offsets([partition], timeout)
        self._fetcher._isolation_level = IsolationLevel.READ_COMMITTED
        return ends[partition]

    def close(self) -> None:
        super().close(autocommit=False, timeout_ms=SECOND)


def new_network(topics: Iterable[str], **settings: Any) -> KafkaNetClient:
    """A client's connections. It finds `topics` as it connects; each later one costs a wait of 100 ms."""
    network = KafkaNetClient(**settings)
    network.cluster._topics.update(topics)
    network.cluster.config["allow_auto_create_topics"] = False  # the client ignores its own setting
    return network


def exchange(admin: KafkaAdminClient, request: Any) -> Any:
    """Send a request that the admin client has no method for, to any broker."""
    return admin._manager.run(admin._manager.send, request)


def close_producer(producer: KafkaProducer, seconds: float = 0) -> None:
    """Give up what is still unsent by then. `close` alone would raise, and go on sending."""
    try:
        producer.close(seconds)
    except KafkaError:
        producer._sender.force_close()
        producer._closed = True


def commit_within(producer: KafkaProducer, timeout: int) -> bool:
    """The client's own commit has no time-out, and after a broker's restart may sleep for minutes."""
    commit, deadline = producer._transaction_manager.begin_commit(), steady_clock() + timeout
    while steady_clock() < deadline:
        producer._sender.wakeup()
        if commit.wait(_NUDGE):
            return True
    return False


def unpack_in_bulk(consumer: KafkaConsumer, largest: int) -> None:
    """From now on, read the records with `messages_in`. A value much longer than `largest` is cut."""
    fetcher, append = consumer._fetcher, consumer._fetcher._append

    def weighed(drained: Any, part: Any, *rest: Any) -> int:
        before = part.bytes_read
        return append(drained, part, *rest) + (part.bytes_read - before) // _BYTES_A_RECORD

    fetcher.PartitionRecords, fetcher._append = partial(_PartitionRecords, largest), weighed


def messages_in(records: list[ConsumerRecord], first: int) -> list[Message]:
    """Those from the offset `first` on, which may lie inside a batch."""
    messages: list[Message] = []
    for record in records:
        if type(record.value) is list:
            messages += record.value
        else:
            messages.append((record.offset, record.timestamp, with_schema_id(record)))
    return messages if messages[0][0] >= first else [message for message in messages if message[0] >= first]


def with_schema_id(record: ConsumerRecord) -> bytes:
    """The record's value, after that of its schema's header if it has one."""
    if record.value is None or not record.headers:
        return record.value or b""
    return (dict(record.headers).get(_SCHEMA_HEADER.decode()) or b"") + record.value


class _Cut(bytes):
    """The beginning of a message that is too long to hold. Its length is that of the whole."""

    size = 0

    def __len__(self) -> int:
        return self.size


class _PartitionRecords(Fetcher.PartitionRecords):
    def __init__(self, largest: int, offset: int, partition: Any, records: Any, *rest: Any, **more: Any):
        super().__init__(offset, partition, _Batches(records, largest), *rest, **more)

    def take(self, n: int) -> list[ConsumerRecord]:
        records: list[ConsumerRecord] = []
        enough = self.bytes_read + n * _BYTES_A_RECORD
        while self and len(records) < n and self.bytes_read < enough and (one := super().take(1)):
            records += one
        return records


class _Batches:
    def __init__(self, records: Any, largest: int) -> None:
        self._records, self._largest = records, largest

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        bulky = type(batch) is DefaultRecordBatch and (
            batch.records_count >= _WORTHWHILE or batch.compression_type
        )
        return _Pieces(batch, self._largest) if bulky else batch


class _Pieces:
    def __init__(self, batch: DefaultRecordBatch, largest: int) -> None:
        self._batch, self._largest = batch, largest

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[DefaultRecord]:
        batch, data = self._batch, b""
        stream = _STREAMS[batch.compression_type](io.BytesIO(batch._buffer[batch._pos :]))
        left = batch.records_count
        while left > 0:
            data += stream.read(_PIECE)
            first = sum(_varint(np.frombuffer(data, np.uint8), 0))
            data += stream.read(max(0, min(first, self._largest + _PIECE) - len(data)))
            size = len(data)
            while size < first and (skipped := len(stream.read(min(_PIECE, first - size)))):
                size += skipped
            found, end = _locate(np.frombuffer(data, np.uint8), size, min(left, len(data)))
            if not found.shape[1]:
                raise CorruptRecordError(f"the batch at offset {batch.base_offset} lacks {left} records")
            found[0] += batch.base_offset
            found[1] = batch.max_timestamp if batch.timestamp_type else found[1] + batch.first_timestamp
            offsets, times, starts, stops = found.tolist()
            values = [data[start:stop] for start, stop in zip(starts, stops, strict=True)]
            if _SCHEMA_HEADER in data:
                values = _after_schema_ids(data, values, stops)
            if stops[0] > len(data):
                values[0] = cut = _Cut(values[0][:_PIECE])
                cut.size = max(stops[0] - starts[0], self._largest + 1)
            messages = list(zip(offsets, times, values, strict=True))
            data, left = data[end:], left - len(messages)
            yield DefaultRecord(end, offsets[-1], times[-1], batch.timestamp_type, None, messages, [])


def _after_schema_ids(data: bytes, values: list[bytes], stops: list[int]) -> list[bytes]:
    """Does what `with_schema_id` does. A record's headers follow its value."""
    name = np.frombuffer(_SCHEMA_HEADER, np.uint8)
    ids = _locate_header(np.frombuffer(data, np.uint8), np.array(stops), name)
    return [data[start:stop] + value for value, (start, stop) in zip(values, ids.tolist(), strict=True)]


@kernel
def _locate_header(
    data: NDArray[np.uint8], positions: NDArray[np.int64], name: NDArray[np.uint8]
) -> NDArray[np.int64]:
    """Where the value of one header starts and ends, among the headers at each position."""
    found = np.zeros((len(positions), 2), np.int64)
    for record in range(len(positions)):
        count, position = _varint(data, positions[record])
        while count > 0 and position < len(data):
            length, start = _varint(data, position)
            end = start + min(max(length, 0), len(data))
            length, position = _varint(data, end)
            stop = position + min(max(length, 0), len(data))
            if np.array_equal(data[start:end], name):
                found[record, 0], found[record, 1] = position, stop
            count, position = count - 1, stop
    return found


@kernel
def _locate(data: NDArray[np.uint8], size: int, count: int) -> tuple[NDArray[np.int64], int]:
    """The records that end within `size`, and where the last one ends.

    Each has a column: its offset and time within the batch, and its value's start and end.
    """
    found, done = np.empty((4, count), np.int64), 0
    for record in range(count):
        length, position = _varint(data, done)
        end = position + length
        time, position = _varint(data, position + 1)  # past the attributes
        offset, position = _varint(data, position)
        key_length, position = _varint(data, position)
        value_length, position = _varint(data, position + min(max(key_length, 0), len(data)))
        if not 0 <= max(value_length, 0) <= end - position or not 0 < end <= size:
            return found[:, :record].copy(), done
        found[0, record], found[1, record] = offset, time
        found[2, record], found[3, record] = position, position + max(value_length, 0)
        done = end
    return found, done


@kernel
def _varint(data: NDArray[np.uint8], position: int) -> tuple[int, int]:
    """A zigzag number and the position after it, which is past the data if the number is cut short."""
    value = 0
    for group in range(min(_LONGEST_VARINT, len(data) - position)):
        byte = np.int64(data[position + group])
        value |= int(byte & 0x7F) << (7 * group)
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), position + group + 1
    return 0, len(data) + 1
