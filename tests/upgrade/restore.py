"""Putting a fixture of format 1 back: in a state directory, or in the topics of a broker."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import zstandard
from crc32c import crc32c
from kafka import KafkaProducer, TopicPartition

from monitor.core.clock import HOUR
from tests.upgrade.story import END, STEP, messages

FIXTURES = Path(__file__).parent / "fixtures"
STORE_TOPICS = {"points": (2, False), "snapshots": (2, True), "events": (1, False), "state": (1, True)}
"""Each one's partitions, and whether it is compacted."""


def fixture_of(store):
    return msgspec.msgpack.decode(
        zstandard.decompress((FIXTURES / f"format-1-{store}.msgpack.zst").read_bytes())
    )


def send_released_input(kafka, tree):
    """Make the input topics, and send what the release read. It pauses after each of four parts."""
    topics = [kafka.create_topic(name) for name in tree["kafka"]["topics"]]
    for part in (
        messages(0, END - HOUR, lambda name: True),
        [*map(list.__add__, messages(END - HOUR, END - STEP, lambda name: True), messages(END - STEP, END))],
        messages(END, END + STEP),
        messages(END - STEP, END, "lagging".__eq__),
    ):
        for topic, sent in zip(topics, part, strict=True):
            kafka.produce(topic, sent)
        yield


def topic_ids(kafka, tree):
    with kafka.admin() as admin:
        return {
            topic["name"]: str(topic["topic_id"]) for topic in admin.describe_topics(tree["kafka"]["topics"])
        }


def receiver_digest(url):
    """How format 1 names a webhook without storing its address."""
    return hashlib.blake2b(f"webhook {url}".encode(), digest_size=6).hexdigest()


def restore(fixture, kafka, tree, directory):
    """The input topics get the same messages again. The state gets their ids and the new address."""
    list(send_released_input(kafka, tree))
    ids = {fixture["topic_ids"][name]: new for name, new in topic_ids(kafka, tree).items()}
    ids[fixture["receiver"]] = receiver_digest(tree["alerts"]["receivers"][0]["url"])
    if "database" in fixture:
        directory.mkdir()
        (directory / "state.db").write_bytes(fixture["database"])
        with closing(sqlite3.connect(directory / "state.db")) as db, db:
            for table in ("notes", "blobs"):
                for name, record in db.execute(f"SELECT name, record FROM {table}").fetchall():
                    new_name, record = _with(ids, name.encode(), record)
                    change = f"UPDATE {table} SET name = ?, record = ? WHERE name = ?"
                    db.execute(change, (new_name.decode(), record, name))
        return
    group = tree["kafka"]["group"]
    for name, (partitions, compacted) in STORE_TOPICS.items():
        policy = {"cleanup.policy": "compact"} if compacted else {"retention.ms": "-1"}
        kafka.create_topic(f"{group}-{name}", partitions, policy)
    with closing(
        KafkaProducer(bootstrap_servers=kafka.address, transactional_id=f"{group}-restore")
    ) as producer:
        producer.init_transactions()
        for name, number, end, records in fixture["records"]:
            partition = TopicPartition(f"{group}-{name}", number)
            if name == "state":
                _commit(producer, partition, [(*_with(ids, k, v), h) for _, k, v, h in records if v])
            elif name == "snapshots":
                _commit(producer, partition, [record[1:] for record in records])
            else:
                _fill_log(kafka, producer, partition, end, records)


def _fill_log(kafka, producer, partition, end, records):
    """Every record gets its old offset. A gap is the marker that ends a transaction."""
    by_offset, first = {offset: record for offset, *record in records}, records[0][0] if records else end
    if first:  # the part that had been trimmed
        kafka.produce(partition.topic, [b""] * first, partition=partition.partition)
        with kafka.admin() as admin:
            admin.delete_records({partition: first})
    for gap in sorted(set(range(first, end)) - by_offset.keys()):
        assert _commit(producer, partition, [by_offset[offset] for offset in range(first, gap)]) == first
        first = gap + 1


def _commit(producer, partition, records):
    producer.begin_transaction()
    sent = [
        producer.send(partition.topic, value, key, list(map(tuple, headers)), partition.partition)
        for key, value, headers in records
    ]
    producer.commit_transaction()
    return sent[0].get().offset


def _with(ids, name, sealed):
    """A record of format 1 is a checksum, the format, whether it is compressed, and the content."""
    content = zstandard.decompress(sealed[6:]) if sealed[5] else sealed[6:]
    for old, new in ids.items():
        name, content = (text.replace(old.encode(), new.encode()) for text in (name, content))
    body = b"\x01\x00" + content
    return name, crc32c(body, crc32c(name)).to_bytes(4, "little") + body
