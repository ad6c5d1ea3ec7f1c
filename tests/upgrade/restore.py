"""Putting a fixture back: in a state directory, or in the topics of a broker."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path

import msgspec
import numpy as np
import yaml
import zstandard
from crc32c import crc32c
from kafka import KafkaProducer, TopicPartition

from monitor.core.clock import HOUR, SECOND, wall_clock
from monitor.core.series import series_key
from tests.support.daemon import receiver
from tests.support.prometheus import Prometheus, openmetrics
from tests.upgrade.story import END, FEW, LAST, ORDERS, STEP, messages


def fixture_path(format, store):
    return Path(__file__).parent / "fixtures" / f"format-{format}-{store}.msgpack.zst"


def fixture_of(format, store):
    return msgspec.msgpack.decode(zstandard.decompress(fixture_path(format, store).read_bytes()))


def store_topics(format):
    """Each one's partitions, and whether it is compacted."""
    topics = {"points": (2, False), "snapshots": (2, True), "events": (1, False), "state": (1, True)}
    return topics | ({"reports": (1, False), "charts": (1, False)} if format >= 3 else {})


def write_few(path, after, through):
    """For `replay`: a part of the story, of only a few series."""
    native = messages(3, after, through, FEW.__contains__)[0]
    path.write_text("".join(json.dumps(point) + "\n" for message in native for point in message))
    path.with_suffix(".yaml").write_text(yaml.safe_dump({"shape": [ORDERS]}))
    return [path, "--config", path.with_suffix(".yaml")]


def serve_few(directory):
    """A Prometheus, not yet started, with the whole story of those series."""
    series = defaultdict(list)
    for point in chain.from_iterable(messages(3, 0, LAST, FEW.__contains__)[0]):
        series[series_key(point["name"], point["labels"])].append((point["timestamp"] * 1000, point["value"]))
    columns = {key: tuple(map(np.array, zip(*points, strict=True))) for key, points in series.items()}
    return Prometheus(directory).backfill(openmetrics(columns))


def querying(server, webhook, until):
    """Settings for reading it. The delay makes `until` the present, for the next few minutes."""
    source = {"url": server.url, "queries": list(FEW), "step": "5m", "history": "5d"}
    return {
        "prometheus": source | {"delay": f"{wall_clock() - until - SECOND}ms"},
        "shape": [ORDERS],
        "alerts": {"max_age": "5000w", "receivers": [receiver(webhook)]},
    }


def send_released_input(format, kafka, tree):
    """Make the input topics, and send what the release read. It pauses after each of four parts."""
    topics = [kafka.create_topic(name) for name in tree["kafka"]["topics"]]
    pause = END - HOUR - STEP * (format >= 3)
    before, last = messages(format, pause, END - STEP, lambda name: True), messages(format, END - STEP, END)
    for part in (
        messages(format, 0, pause, lambda name: True),
        [*map(list.__add__, before, last)],
        messages(format, END, END + STEP),
        messages(format, END - STEP, END, "lagging".__eq__),
    ):
        for topic, sent in zip(topics, part, strict=True):
            kafka.produce(topic, sent)
        yield


def topic_ids(kafka, tree):
    with kafka.admin() as admin:
        return {
            topic["name"]: str(topic["topic_id"]) for topic in admin.describe_topics(tree["kafka"]["topics"])
        }


def receiver_digests(tree):
    """How the releases name receivers without storing their addresses."""
    receivers = tree["alerts"]["receivers"]
    names = (" ".join(r[key] for key in ("type", "url", "routing_key") if key in r) for r in receivers)
    return [hashlib.blake2b(name.encode(), digest_size=6).hexdigest() for name in names]


def sent_to(others, name):
    """The bodies that one of the story's receivers has accepted."""
    return [request.json() for request in others.accepted() if request.path.split("/")[2] == name]


def restore(format, fixture, kafka, tree, directory):
    """The input topics get the same messages again. The state gets their ids and the new addresses.

    Charts are dated today, since they are kept for only 30 days.
    """
    list(send_released_input(format, kafka, tree))
    ids = {fixture["topic_ids"][name]: new for name, new in topic_ids(kafka, tree).items()}
    ids |= zip(fixture.get("receivers") or [fixture["receiver"]], receiver_digests(tree), strict=True)
    if "database" in fixture:
        restore_directory(fixture, directory, ids)
    else:
        _restore_topics(format, fixture, ids, kafka, tree["kafka"]["group"])


def restore_directory(fixture, directory, ids):
    directory.mkdir()
    (directory / "state.db").write_bytes(fixture["database"])
    with closing(sqlite3.connect(directory / "state.db")) as db, db:
        for table in ("notes", "blobs"):
            for name, record in db.execute(f"SELECT name, record FROM {table}").fetchall():
                new_name, record = _with(ids, name.encode(), record)
                change = f"UPDATE {table} SET name = ?, record = ? WHERE name = ?"
                db.execute(change, (new_name.decode(), record, name))
    if "charts" in fixture:
        (directory / "charts.db").write_bytes(fixture["charts"])
        with closing(sqlite3.connect(directory / "charts.db")) as db, db:
            for table in ("chunks", "events"):
                db.execute(f"UPDATE {table} SET written = ?", (wall_clock(),))


def _restore_topics(format, fixture, ids, kafka, group):
    for name, (partitions, compacted) in store_topics(format).items():
        policy = {"cleanup.policy": "compact"} if compacted else {"retention.ms": "-1"}
        kafka.create_topic(f"{group}-{name}", partitions, policy)
    with (
        closing(KafkaProducer(bootstrap_servers=kafka.address)) as producer,
        closing(KafkaProducer(bootstrap_servers=kafka.address, transactional_id=f"{group}-gaps")) as aborting,
    ):
        aborting.init_transactions()
        for name, number, end, records in fixture["records"]:
            partition = TopicPartition(f"{group}-{name}", number)
            if name in ("state", "snapshots"):
                _send(producer, partition, [_table_row(ids, *row[1:]) for row in records if row[2]])
            elif name == "charts":
                updates = (msgspec.msgpack.decode(row[2]) | {"written": wall_clock()} for row in records)
                _send(producer, partition, [(None, msgspec.msgpack.encode(each), []) for each in updates])
            else:
                _fill_log(kafka, producer, aborting, partition, end, records)


def _fill_log(kafka, producer, aborting, partition, end, records):
    """Every record gets its old offset. Aborted records fill the gaps that the ends of transactions left."""
    by_offset = {offset: record for offset, *record in records}
    aborting.begin_transaction()
    for kept, run in groupby(range(end - (end - 1 not in by_offset)), by_offset.__contains__):
        offsets = list(run)
        sent = [by_offset.get(offset, (None, b"", [])) for offset in offsets]
        assert _send(producer if kept else aborting, partition, sent) == offsets
    aborting.abort_transaction()
    if first := min(by_offset, default=end - 1):  # the part that had been trimmed
        with kafka.admin() as admin:
            admin.delete_records({partition: first})


def _send(producer, partition, records):
    sent = [
        producer.send(partition.topic, value, key, list(map(tuple, headers)), partition.partition)
        for key, value, headers in records
    ]
    producer.flush()
    return [future.get().offset for future in sent]


def _table_row(ids, key, value, headers):
    return (key, value, headers) if key.startswith(b"unit/") else (*_with(ids, key, value), headers)


def _with(ids, name, sealed):
    """A record of these formats is a checksum, the format, whether it is compressed, and the content."""
    content = zstandard.decompress(sealed[6:]) if sealed[5] else sealed[6:]
    for old, new in ids.items():
        name, content = (text.replace(old.encode(), new.encode()) for text in (name, content))
    body = bytes([sealed[4], False]) + content
    return name, crc32c(body, crc32c(name)).to_bytes(4, "little") + body
