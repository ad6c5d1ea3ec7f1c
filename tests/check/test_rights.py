"""`check` against a broker that enforces ACLs."""

import uuid

import yaml
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern
from kafka.admin import ResourceType as Type

from monitor.kafka import topics
from tests.support.forked import ForkedMonitor
from tests.support.kafka import PASSWORD, USER
from tests.support.replay import command
from tests.support.traffic import steady


def allow(kafka, user, operation, kind, prefix):
    pattern = ResourcePattern(
        kind, prefix, ACLResourcePatternType["LITERAL" if kind == Type.CLUSTER else "PREFIXED"]
    )
    with kafka.admin() as admin:
        admin.create_acls(
            [ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)]
        )


def test_check_names_each_missing_right_and_run_needs_no_other(kafka, tmp_path):
    name = uuid.uuid4().hex
    topic, letters = kafka.create_topic(f"{name}.in"), kafka.create_topic(f"{name}.refused")
    kafka.produce(topic, steady("cpu", 10))
    for kind in (Type.TOPIC, Type.GROUP, Type.TRANSACTIONAL_ID):
        allow(kafka, USER, "DESCRIBE", kind, name)
    allow(kafka, USER, "DESCRIBE", Type.CLUSTER, "kafka-cluster")  # what has no ACL at all is open
    settings = {
        "kafka": {"brokers": kafka.addresses["SASL_PLAINTEXT"], "topics": topic, "group": name}
        | {"sasl": {"username": USER, "password": PASSWORD}, "dead_letter_topic": letters},
        "state": {"store": "kafka", "shards": 2},
        "pipeline": {"lateness": "0"},
    }
    (tmp_path / "check.yaml").write_text(yaml.safe_dump(settings))
    grants = {
        f"Read on the group {name}": ("READ", Type.GROUP, name),
        f"Read on the topic {topic}": ("READ", Type.TOPIC, topic),
        f"Write on the topic {letters}": ("WRITE", Type.TOPIC, letters),
        f"Write on the transactional id {name}-shard-1": ("WRITE", Type.TRANSACTIONAL_ID, f"{name}-"),
    } | {
        f"{operation} on the topic {name}-points": (operation.upper(), Type.TOPIC, f"{name}-")
        for operation in ("Create", "Read", "Write", "Delete")
    }

    report = command("check", "--config", tmp_path / "check.yaml", status=1).output
    assert [right for right in grants if right not in report] == []
    for grant in grants.values():
        allow(kafka, USER, *grant)
    assert "allows all" in command("check", "--config", tmp_path / "check.yaml").output
    with kafka.admin() as admin:
        assert f"{name}-points" not in admin.list_topics()
    with ForkedMonitor(tmp_path / "run", settings) as monitor:
        monitor.wait_for("monitor_points_total", 10)
        assert monitor.stop() == 0 and "cannot" not in monitor.log()


def test_check_finds_a_topic_setting_that_the_broker_refuses(kafka, tmp_path, monkeypatch):
    monkeypatch.setitem(topics._TABLE, "segment.bytes", "1000")  # this broker's least is 1 MiB
    name = kafka.create_topic()
    settings = {
        "kafka": {"brokers": kafka.address, "topics": name, "group": name},
        "state": {"store": "kafka"},
    }
    (tmp_path / "check.yaml").write_text(yaml.safe_dump(settings))
    report = command("check", "--config", tmp_path / "check.yaml", status=1).output
    assert f"{name}-snapshots: " in report and "segment.bytes" in report and f"{name}-points" not in report


def test_no_topic_has_segments_that_confluent_cloud_refuses():
    layouts = topics.layouts("g", 1) | topics.charts_layout("g", 1, 1)
    assert all(int(each.configs.get("segment.bytes", 2**30)) >= 52_428_800 for each in layouts.values())
