"""`monitor run` from end to end."""

import json
import socket
from contextlib import closing

import pytest
from click.testing import CliRunner
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from monitor.cli import main
from monitor.core.clock import DAY, HOUR, MINUTE, wall_clock
from tests.support.daemon import Monitor, receiver
from tests.support.kafka import PASSWORD, USER
from tests.support.ports import HOST, free_address
from tests.support.signals import MONDAY, wave
from tests.support.traffic import in_order, points, steady

STEP = 5 * MINUTE


def test_a_dip_inside_the_daily_range_pages_once_and_shows_in_prometheus(
    kafka, send, webhook, start_prometheus, tmp_path
):
    topic, dip = kafka.create_topic(partitions=3), 10 * DAY + 12 * HOUR
    start, max_age = MONDAY, f"{(wall_clock() - MONDAY) // DAY - 8}d"  # too short for the spike of day 3
    signals = {host: wave(dip + 8 * HOUR, STEP).noisy(1, seed) for seed, host in enumerate("abc")}
    signals["b"] = signals["b"].changed(dip, 30 * MINUTE, 60).changed(3 * DAY, 3 * STEP, 900)

    def between(begin, end):
        spans = {host: signal.only(signal.during(begin, end - begin)) for host, signal in signals.items()}
        messages = [
            m for h, s in spans.items() for m in points("cpu", {"host": h}, start + s.offset, s.value)
        ]
        return in_order(messages)

    history = between(0, dip)
    send(topic, history)
    flags = ["--brokers", kafka.address, "--topic", topic, "--webhook", webhook.url, "--group", topic]
    with Monitor(tmp_path, flags=[*flags, "--lateness", "1s", "--max-alert-age", max_age]) as monitor:
        prometheus = start_prometheus(targets=[monitor.address])
        monitor.wait_for("monitor_points_total", len(history))
        send(topic, between(dip, dip + 20 * MINUTE))
        high = monitor.until(lambda: prometheus.query("anomaly_score > 1"))
        assert [sample["metric"]["host"] for sample in high] == ["b"]

        send(topic, between(dip + 20 * MINUTE, dip + 8 * HOUR))
        monitor.until(lambda: webhook.alerts(status="resolved"))
        assert monitor.stop() == 0

    firing, resolved = webhook.alerts()
    assert (firing["status"], firing["series"], firing["value"]) == ("firing", 'cpu{host="b"}', 60)
    assert (resolved["id"], resolved["resolution"]) == (firing["id"], "recovered")
    assert len(monitor.logged()) == len(monitor.log().splitlines())


def test_an_old_incident_that_is_still_open_pages_after_catching_up(kafka, deploy, send, webhook):
    topic = kafka.create_topic()
    send(topic, steady("cpu", 600, spikes=[*range(300, 303), *range(597, 600)]))
    monitor = deploy(topic, alerts={"max_age": "1h"}).start()
    (alert,) = monitor.until(webhook.alerts)
    assert alert["status"] == "firing" and alert["at"].startswith("2024-01-01T09:57")


def test_every_codec_and_format_and_only_committed_messages(kafka, deploy):
    topic, lines = kafka.create_topic(), kafka.create_topic()
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        kafka.produce(topic, steady(codec, 50), compression_type=codec)
    with closing(KafkaProducer(bootstrap_servers=kafka.address, transactional_id=topic)) as producer:
        producer.init_transactions()
        for name, end in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)):
            producer.begin_transaction()
            producer.send(topic, json.dumps({"name": name, "value": 1}).encode()).get()
            end()
    kafka.produce(lines, [b"disk,host=a free=3"])

    monitor = deploy([topic, lines], topic_formats={lines: "influx"}).start()
    monitor.wait_for("monitor_points_total", 202)
    monitor.wait_ready()
    assert monitor.metric("monitor_messages_total") == 202
    assert monitor.metric("monitor_messages_refused_total") == 0
    group, last = monitor.settings["kafka"]["group"], TopicPartition(topic, 0)
    with closing(KafkaConsumer(bootstrap_servers=kafka.address, group_id=group)) as consumer:
        monitor.until(lambda: consumer.committed(last) == consumer.end_offsets([last])[last], "no group lag")


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", None),
        ("SASL_PLAINTEXT", "PLAIN"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
def test_tls_and_sasl(kafka, deploy, send, protocol, mechanism):
    topic, security = kafka.create_topic(), {"brokers": kafka.addresses[protocol]}
    if "SSL" in protocol:
        pem = str(kafka.certificate)
        security["tls"] = {"ca": pem, "certificate": pem, "key": str(kafka.key)}
    if mechanism:
        security["sasl"] = {"mechanism": mechanism, "username": USER, "password": PASSWORD}
    send(topic, steady("cpu", 10))
    monitor = deploy(topic, kafka=security).start()
    monitor.wait_for("monitor_points_total", 10)
    assert PASSWORD not in monitor.log()


def test_mistakes_get_one_line_that_names_the_cause(kafka, deploy, webhook):
    topic, nowhere = kafka.create_topic("system-metrics"), free_address()
    login = {"username": USER, "password": "not-the-password"}
    mistakes = {
        f"cannot reach Kafka at {nowhere} (Connection refused)": {"brokers": nowhere},
        "no topic system-metric; did you mean system-metrics?": {"topics": "system-metric"},
        "no topic refused": {"dead_letter_topic": "refused"},
        "does not answer as Kafka": {"brokers": f"{HOST}:{webhook.port}", "timeout": "1s"},
        "the login; check `kafka.sasl`": {"brokers": kafka.addresses["SASL_PLAINTEXT"], "sasl": login},
        "`kafka.tls`": {"brokers": kafka.addresses["SSL"], "tls": True},
        "cannot use the certificate no.pem": {"tls": {"ca": "no.pem"}},
        "is not a broker": {"brokers": "http://localhost:9092"},
        "unknown key `broker`": {"broker": kafka.address},
    }
    monitors = {cause: deploy(topic, kafka=wrong).start(may_die=True) for cause, wrong in mistakes.items()}
    for cause, monitor in monitors.items():
        assert monitor.process.wait(60) == 1
        (line,) = monitor.log().splitlines()
        assert cause in line and "not-the-password" not in line


def test_a_taken_port_and_a_taken_directory(kafka, deploy):
    topic = kafka.create_topic()
    first, second = deploy(topic).start(), deploy(topic)
    second.state = first.state
    assert second.start(may_die=True).process.wait(60) == 1
    assert "in use by another process" in second.log()

    third = deploy(topic)
    with socket.create_server((HOST, int(third.address.rpartition(":")[2]))):
        assert third.start(may_die=True).process.wait(60) == 1
    assert f"cannot listen on {third.address}" in third.log()


def test_it_asks_for_brokers_and_a_topic():
    assert "--brokers" in CliRunner().invoke(main, ["run"]).output


def test_a_trial_then_a_reload_then_silence_and_relearn(kafka, deploy, send, webhook):
    topic = kafka.create_topic()
    cpu, disk = steady("cpu", 600, spikes=range(598, 600)), steady("disk", 600, spikes=range(598, 600))
    send(topic, in_order(cpu, disk))
    monitor = deploy(topic, alerts={"receivers": []}).start()
    monitor.until(lambda: '"trial"' in monitor.request("/api/v1/notifications")[1])

    monitor.reload({"sensitivity": "high"})
    monitor.wait_for("monitor_reloads_total", 1, outcome="refused")
    assert monitor.request("/api/v1/silences", {"matcher": "nothing", "for": "1h"})[0] == 201
    monitor.reload({"sensitivity": 1, "alerts": {"receivers": [receiver(webhook)]}})
    monitor.until(lambda: len(webhook.alerts(status="firing")) == 2)

    monitor.reload({"rules": [{"match": "disk", "ignore": True}]})
    monitor.wait_for("monitor_events_total", 1, status="resolved")
    send(topic, steady("cpu", 601, spikes=range(598, 601))[-1:])  # the end waits for the clock to pass it
    monitor.until(lambda: webhook.alerts(name="disk", status="resolved"))
    assert json.loads(monitor.request("/api/v1/relearn", {"matcher": "cpu"})[1]) == {"relearned": 1}
    monitor.until(lambda: webhook.alerts(name="cpu", resolution="new_normal"))

    monitor.kill()
    monitor.start().wait_ready()
    assert monitor.logged("restored")[0]["units"] == 0
    assert "nothing" in monitor.request("/api/v1/silences")[1]


def test_shaping_survives_a_crash(kafka, deploy, send):
    topic, shape = (
        kafka.create_topic(partitions=2),
        [{"match": "requests", "aggregate": "sum", "by": []}],
    )
    pods = [steady("requests", 300, labels={"pod": pod}, noise=0) for pod in "abc"]
    messages = in_order(*pods)
    monitor = deploy(topic, shape=shape).start()
    for begin, end in ((0, 301), (301, 602)):
        send(topic, messages[begin:end])
        monitor.wait_for("monitor_points_total", end // 3 - 3)
    monitor.kill()
    send(topic, messages[602:])

    monitor.start().wait_for("monitor_points_total", 97)
    monitor.until(lambda: monitor.metric("anomaly_value", metric="requests"), "the backlog to end")
    assert monitor.metric("anomaly_value", metric="requests") == 300
    assert monitor.metric("monitor_points_refused_total") == monitor.metric("monitor_events_total") == 0
