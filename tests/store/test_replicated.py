import random
import uuid
from contextlib import ExitStack, closing

import numpy as np
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from msgspec.structs import replace

from monitor.config.kafka import Kafka
from monitor.core.batch import Batch
from monitor.core.delivery import START
from monitor.core.errors import Lost
from monitor.core.sightings import Sightings
from monitor.kafka.group import Membership
from monitor.kafka.topics import trim
from monitor.store import replicated
from monitor.store.records import Change, Columns, Entry, Progress, Snapshot
from monitor.store.replicated import ReplicatedStore
from tests.support.ports import free_address
from tests.support.wait import wait_until


@pytest.fixture
def store(kafka):
    settings = Kafka(brokers=kafka.address, topics=kafka.create_topic(), group=uuid.uuid4().hex)
    with closing(ReplicatedStore(settings, 1)) as store:
        yield store


@pytest.fixture
def stack(store):
    with ExitStack() as stack:
        yield stack


def models_of(store, stack):
    return store.shard(0, stack).models(stack)


def test_a_new_holder_fences_the_old_and_finds_all_that_it_committed(store, stack):
    large = random.Random(0).randbytes(2_500_000)
    journal, old = store.journal(stack), models_of(store, stack)
    journal.write(Change([(0, Entry(relearn="a")), (0, Entry(relearn="b"))], {"note": large}))
    (first, _), _ = wait_until(lambda: old.read(START)[0])
    snapshots = [Snapshot("big", first, large), Snapshot("gone", 0, b"")]
    old.write(Change(snapshots=snapshots, progress=Progress(covered=first, done=first)))
    old.write(Change(forget=["gone"]))

    successor, new = store.journal(stack), models_of(store, stack)
    with pytest.raises(Lost):
        old.write(Change(progress=Progress(done=99)))
    with pytest.raises(Lost):
        journal.put_blobs({"stale": b""})

    assert list(new.snapshots()) == [Snapshot("big", first, large)]
    assert [entry.relearn for _, entry in wait_until(lambda: new.read(first)[0])] == ["b"]
    assert store.leaders_notes()["note"] == large and successor.blobs() == {}
    assert successor.progresses() == [new.progress()] and new.progress().done == first


def test_a_leader_that_was_frozen_reads_on_only_if_it_has_no_successor(store, stack, monkeypatch):
    """It would send again what the successor has sent, and might stop between an alert and its end."""

    def freeze():
        later = replicated.steady_clock() + store._kafka.timeout
        monkeypatch.setattr(replicated, "steady_clock", lambda: later)

    journal, record = store.journal(stack), Sightings([], 1, 0, 1)
    models_of(store, stack).write(Change(events=[record]))
    freeze()
    assert [each for _, each in wait_until(lambda: journal.events_after(START, 10))] == [record]

    successor = store.journal(stack)
    freeze()
    for _ in range(2):
        with pytest.raises(Lost):
            journal.events_after(START, 10)
    assert len(successor.events_after(START, 10)) == 1 and successor.blobs() == {}


def test_a_log_ends_only_past_what_is_committed_behind_an_unfinished_transaction(kafka, store, stack):
    slow = KafkaProducer(bootstrap_servers=kafka.address, transactional_id=uuid.uuid4().hex)
    stack.callback(slow.close)
    slow.init_transactions()
    slow.begin_transaction()
    slow.send(f"{store._kafka.group}-points", b"unfinished").get()
    store.journal(stack).write(Change([(0, Entry(relearn="behind"))]))

    models = models_of(store, stack)
    assert models.read(START) == ([], False)
    slow.abort_transaction()
    assert [entry.relearn for _, entry in wait_until(lambda: models.read(START)[0])] == ["behind"]
    wait_until(lambda: models.read(START)[1])


def test_the_parts_of_a_long_snapshot_go_with_it(kafka, store, stack):
    large = random.Random(0).randbytes(2_500_000)
    models_of(store, stack).write(
        Change(snapshots=[Snapshot(unit, 0, large) for unit in ("shrinks", "goes")])
    )
    models_of(store, stack).write(Change(snapshots=[Snapshot("shrinks", 1, b"small")], forget=["goes"]))

    table = TopicPartition(f"{store._kafka.group}-snapshots", 0)
    with closing(KafkaConsumer(bootstrap_servers=kafka.address, auto_offset_reset="earliest")) as consumer:
        consumer.assign([table])
        end, compacted = consumer.end_offsets([table])[table], {}
        while consumer.position(table) < end:
            compacted |= {record.key: record.value for record in consumer.poll(100).get(table, ())}
    assert sum(len(value or b"") for value in compacted.values()) < 1000


@pytest.mark.parametrize("size", [100, 2_500_000])
def test_a_snapshot_is_read_whole_after_those_that_it_replaced(store, stack, size):
    models = models_of(store, stack)
    for position in range(3):
        latest = Snapshot("big", position, random.Random(position).randbytes(size))
        models.write(Change(snapshots=[latest]))
    assert list(models_of(store, stack).snapshots()) == [latest]


def test_a_shard_may_resume_at_any_offset_among_the_points_of_a_reader(store, stack):
    """That is where another reader's entry may be, which the snapshots cover."""
    values, shard = np.random.default_rng(0).random(300_000), store.shard(0, stack)
    points = Columns.of(Batch.of(["cpu"] * len(values), np.arange(len(values)), values))
    shard.write(Change([(0, Entry(points, waits=True)), (0, Entry(relearn="last"))]))
    shard.models(stack).write(Change(progress=Progress(covered=0)))

    models, entries = models_of(store, stack), []
    wait_until(lambda: entries.extend(models.read(0)[0]) or (entries and entries[-1][1].relearn))
    rest = Batch.join([entry.points.batch() for _, entry in entries[:-1]]).value
    assert len(rest) >= len(values) / 2 and (rest == values[-len(rest) :]).all()


def test_a_lone_replica_never_takes_itself_for_a_standby(store):
    for _ in range(3):
        with closing(
            Membership(replace(store._kafka, group=uuid.uuid4().hex), [f"{store._kafka.group}-points"])
        ) as group:
            wait_until(lambda: group.assigned is not None, 30, 0.002)
            assert group.assigned


def test_trimming_survives_a_broker_that_is_gone(caplog):
    trim(Kafka(brokers=free_address(), timeout=1000), TopicPartition("events", 0), 1)
    assert "cannot trim" in caplog.text
