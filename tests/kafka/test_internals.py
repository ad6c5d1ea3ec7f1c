"""The compiled pass gives what the client's own parser gives."""

import gc
import random
import tracemalloc
from contextlib import closing
from functools import partial

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder

from monitor.config.kafka import Kafka
from monitor.kafka.connect import connect
from monitor.kafka.internals import Consumer, _PartitionRecords, messages_in
from tests.support.wait import wait_until

Unpacked = partial(_PartitionRecords, 1 << 20)


def batch(seeded, base, count, codec):
    builder, offset = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 24), 0
    for _ in range(count):
        key, value = (seeded.choice([None, b"", seeded.randbytes(seeded.randrange(300)) * 3]) for _ in "kv")
        headers = seeded.choice([[], [("name", b"value")]])
        builder.append(offset, 1_700_000_000_000 + seeded.randrange(-(10**12), 10**12), key, value, headers)
        offset += seeded.choice([1, 1, 200])  # compaction leaves gaps
    return base.to_bytes(8) + bytes(builder.build()[8:])


def read(kind, data, first, **options):
    return kind(first, TopicPartition("t", 0), MemoryRecords(data), **options).take(10_000)


@pytest.mark.parametrize("seed", range(25))
def test_it_agrees_with_the_client(seed):
    seeded = random.Random(seed)
    data = b"".join(batch(seeded, 100_000 * n, seeded.choice([1, 3, 4, 90]), seed % 5) for n in range(5))
    first = seeded.randrange(500)
    expected = [(r.offset, r.timestamp, r.value or b"") for r in read(Fetcher.PartitionRecords, data, first)]
    assert messages_in(read(Unpacked, data, first), first) == expected


def test_a_large_batch_is_one_record():
    assert len(read(Unpacked, batch(random.Random(0), 0, 90, 0), 0)) == 1


def test_a_batch_that_claims_more_records_than_it_has_is_corrupt():
    data = bytearray(batch(random.Random(0), 0, 10, 0))
    data[57:61] = (11).to_bytes(4)
    records = Unpacked(0, TopicPartition("t", 0), MemoryRecords(data), check_crcs=False)
    with pytest.raises(CorruptRecordError):
        records.take(100), records.take(100)


def test_what_was_fetched_is_freed_without_the_garbage_collector(kafka, request):
    partition, size = TopicPartition("freed-fetches", 0), 500_000
    kafka.create_topic(partition.topic)
    servers = {"bootstrap_servers": kafka.address}
    with closing(Consumer(**servers)) as consumer, closing(KafkaProducer(**servers)) as producer:
        consumer.assign([partition])
        consumer.seek(partition, 0)
        gc.disable()
        tracemalloc.start()
        request.addfinalizer(gc.enable)
        request.addfinalizer(tracemalloc.stop)
        for _ in range(20):
            assert not consumer.poll(20)
            producer.send(partition.topic, bytes(size)).get()
            while not consumer.poll(20):
                pass
        fetched = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*fetch_response*")])

    assert sum(trace.size for trace in fetched.traces) < 3 * size


def test_asking_where_a_consumer_is_never_keeps_it_from_finding_its_start(kafka):
    partition = TopicPartition(kafka.create_topic(), 0)
    kafka.produce(partition.topic, [b"first"])
    with closing(connect(Consumer, Kafka(brokers=kafka.address), partition.topic)) as consumer:
        assert consumer._cluster.leader_for_partition(partition) is not None, "it is found on connecting"
        consumer.assign([partition])
        consumer.seek_to_beginning(partition)
        assert consumer.reached(partition) is None and consumer._fetcher._reset_task is None
        wait_until(consumer.poll)
        assert consumer.reached(partition) == 1
