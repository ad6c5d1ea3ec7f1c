"""Every use of kafka-python's private parts, which are the reason for its pin.

Most of this unpacks a record batch in one compiled pass. The client parses records one by one in
Python, which costs more than decoding their JSON. Here it is handed each large batch as a single
record. It still checks the checksums, decompresses, and skips aborted transactions.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from kafka import KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import ConsumerRecord, Fetcher
from kafka.errors import KafkaError
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from numpy.typing import NDArray

from monitor.core.clock import steady_clock
from monitor.core.jit import kernel

Message = tuple[int, int, bytes]
"""Offset, timestamp and value."""

_WORTHWHILE = 4
"""Records. A smaller batch is quicker the client's way."""
_LONGEST_VARINT = 10
_NUDGE = 200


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


def unpack_in_bulk(consumer: KafkaConsumer) -> None:
    """From now on, the consumer's records must be read with `messages_in`."""
    consumer._fetcher.PartitionRecords = _PartitionRecords


def messages_in(records: list[ConsumerRecord], first: int) -> list[Message]:
    """Those from the offset `first` on, which may lie inside a batch."""
    messages: list[Message] = []
    for record in records:
        if type(record.value) is list:
            messages += record.value
        else:
            messages.append((record.offset, record.timestamp, record.value or b""))
    return messages if messages[0][0] >= first else [message for message in messages if message[0] >= first]


class _PartitionRecords(Fetcher.PartitionRecords):
    def _unpack_records(self, partition: Any, records: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(partition, _Batches(records), *deserializers)


class _Batches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        if type(batch) is DefaultRecordBatch and batch.records_count >= _WORTHWHILE:
            batch.__class__ = _WholeBatch
        return batch


class _WholeBatch(DefaultRecordBatch):
    __slots__ = ()

    def __iter__(self) -> Iterator[DefaultRecord]:
        one_by_one = super().__iter__()  # decompresses
        data = bytes(self._buffer)
        found = _locate(np.frombuffer(data, np.uint8), self._pos, min(self.records_count, len(data)))
        if found.shape[1] != self.records_count:
            return one_by_one  # which says what is wrong with it
        found[0] += self.base_offset
        found[1] = self.max_timestamp if self.timestamp_type else found[1] + self.first_timestamp
        offsets, times, starts, ends = found.tolist()
        values = [data[start:end] for start, end in zip(starts, ends, strict=True)]
        messages = list(zip(offsets, times, values, strict=True))
        return iter(
            [DefaultRecord(len(data), offsets[-1], times[-1], self.timestamp_type, None, messages, [])]
        )


@kernel
def _locate(data: NDArray[np.uint8], position: int, count: int) -> NDArray[np.int64]:
    """A column for each sound record: offset and time within the batch, and its value's start and end."""
    found = np.empty((4, count), np.int64)
    for record in range(count):
        length, position = _varint(data, position)
        end = position + length
        time, position = _varint(data, position + 1)  # past the attributes
        offset, position = _varint(data, position)
        key_length, position = _varint(data, position)
        value_length, position = _varint(data, position + min(max(key_length, 0), len(data)))
        if not 0 <= max(value_length, 0) <= end - position or not 0 < end <= len(data):
            return found[:, :record].copy()
        found[0, record], found[1, record] = offset, time
        found[2, record], found[3, record] = position, position + max(value_length, 0)
        position = end
    return found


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
