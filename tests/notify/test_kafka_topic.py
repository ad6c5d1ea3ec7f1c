"""Against a real Kafka."""

import json
import threading
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition

from monitor.config.load import parse_settings
from monitor.core.errors import MonitorError
from monitor.daemon.daemon import _reloaded
from monitor.notify.simulation import send_test_alert
from tests.notify.rig import firing, resolved
from tests.support.kafka import PASSWORD, USER
from tests.support.ports import free_address
from tests.support.wait import wait_until


def test_events_reach_the_topic_in_order_over_the_inputs_connection(start, kafka):
    topic = kafka.create_topic()
    connection = {
        "brokers": kafka.addresses["SASL_SSL"],
        "tls": {"ca": str(kafka.certificate)},
        "sasl": {"username": USER, "password": PASSWORD},
        "timeout": "1m",
    }
    running = start({"type": "kafka", "topic": topic, "timeout": "1m"}, kafka=connection)
    events = [firing(host) for host in range(500)]
    events += map(resolved, list(events))
    running.log(*events)

    records, partition = [], TopicPartition(topic, 0)
    with closing(KafkaConsumer(bootstrap_servers=kafka.address, auto_offset_reset="earliest")) as consumer:
        consumer.assign([partition])
        wait_until(lambda: records.extend(consumer.poll(200).get(partition, ())) or len(records) >= 1000)
    received = [(record.key.decode(), json.loads(record.value)["status"]) for record in records]
    assert sorted(received, key=lambda each: each[0]) == sorted((e.series, e.status) for e in events)


def test_a_broker_that_dies_leaves_no_producer_behind_to_send_stale_alerts(start, kafka):
    receiver = {"type": "kafka", "topic": kafka.create_topic(), "timeout": "1s"}
    running, event = start(receiver, kafka={"brokers": kafka.address}), firing()
    before = set(threading.enumerate())
    running.log(event)
    wait_until(lambda: running.outcomes("sent", "kafka"))
    kafka.kill()
    running.log(resolved(event))
    wait_until(lambda: not running.metric("monitor_receiver_up", receiver="kafka"))
    wait_until(lambda: set(threading.enumerate()) <= before, timeout=20)
    kafka.start()
    wait_until(lambda: running.outcomes("sent", "kafka") == 2)


def test_a_dead_broker_and_a_topic_of_metrics_are_named():
    tree = {"alerts": {"receivers": [{"type": "kafka", "topic": "alerts"}]}}
    errors = send_test_alert(parse_settings(tree | {"kafka": {"brokers": free_address()}}))
    assert "cannot reach Kafka" in errors["kafka"]
    with pytest.raises(MonitorError, match="alerts is a topic of metrics"):
        parse_settings(tree | {"kafka": {"topics": "alerts"}})


def test_a_reload_cannot_send_alerts_to_a_topic_that_is_read_until_a_restart():
    new = {"kafka": {"topics": "new"}, "alerts": {"receivers": [{"type": "kafka", "topic": "old"}]}}
    with pytest.raises(MonitorError, match="old is a topic of metrics"):
        _reloaded(parse_settings({"kafka": {"topics": "old"}}), parse_settings(new))
