"""Disks, retention, bad input and limits: each gives a clear message, and keeps what can be kept."""

import json
import os
import random
import resource
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

from monitor.core.clock import MINUTE
from tests.support.signals import MONDAY
from tests.support.traffic import duplicates, in_order, pieces, steady


def causes(webhook, status="firing"):
    return [event["labels"]["cause"] for event in webhook.alerts(kind="pipeline", status=status)]


def test_a_full_disk_pages_and_loses_nothing(kafka, deploy, send, webhook, story):
    topic = kafka.create_topic(partitions=2)
    before, after = pieces(story.messages, 2)
    send(topic, before)
    monitor = deploy(topic, pipeline={"broker_down": "1s"}).start()
    monitor.wait_for("monitor_points_total", len(before))

    room = (monitor.state / "state.db-wal").stat().st_size
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    send(topic, after)
    (alert,) = monitor.until(lambda: webhook.alerts(kind="pipeline"))
    assert str(monitor.state) in alert["summary"] and "free space" in alert["summary"]
    assert [monitor.request(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    story.told(monitor, webhook)
    monitor.until(lambda: causes(webhook, "resolved") == ["store"])
    assert duplicates(webhook.alerts()) == 0


def test_a_truncated_store_keeps_some_series_and_leaves_no_alert_open(kafka, deploy, send, webhook):
    topic, hosts = kafka.create_topic(), [{"host": str(number)} for number in range(40)]
    messages = in_order(*(steady("cpu", 400, [298, 299], host) for host in hosts))
    send(topic, messages[: 300 * len(hosts)])
    monitor = deploy(topic).start()
    monitor.until(lambda: len(webhook.alerts()) == len(hosts))
    assert monitor.stop() == 0

    file = monitor.state / "state.db"
    os.truncate(file, file.stat().st_size * 4 // 5)
    send(topic, messages[300 * len(hosts) :])
    monitor.start().until(
        lambda: len({event["id"] for event in webhook.alerts(status="resolved")}) == len(hosts)
    )
    assert 0 < monitor.logged("the state file is damaged")[0]["snapshots_kept"] < len(hosts)
    assert {event["resolution"] for event in webhook.alerts(status="resolved")} == {"recovered", "new_normal"}
    assert (monitor.state / "state.damaged").exists()


def test_offsets_lost_to_retention_and_a_topic_made_anew(kafka, deploy, send, webhook):
    topic, messages = kafka.create_topic(), steady("cpu", 1400, spikes=[650, 651])
    send(topic, messages[:500])
    monitor = deploy(topic).start()
    monitor.wait_for("monitor_points_total", 500)
    assert monitor.stop() == 0

    send(topic, messages[500:700])
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 600})
    monitor.start().until(lambda: causes(webhook) and webhook.alerts(kind="anomaly"))
    assert monitor.logged("retention deleted 100 messages")[0]["partition"] == f"{topic}:0"
    assert monitor.metric("monitor_messages_lost_total") == 100 and causes(webhook) == ["data_lost"]
    assert monitor.stop() == 0

    with kafka.admin() as admin:
        admin.delete_topics([topic])
    kafka.produce(kafka.create_topic(topic), messages[700:])
    monitor.start().wait_for("monitor_points_total", 700)
    assert monitor.logged("made anew")


def test_a_silent_topic_is_one_alert_and_so_is_its_return(kafka, deploy, send, webhook):
    topic, hosts = kafka.create_topic(), [{"host": str(number)} for number in range(20)]
    send(topic, in_order(*(steady("cpu", 100, labels=host) for host in hosts)))
    monitor = deploy(topic, pipeline={"silence": "2s"}, rules=[{"no_data": "5m"}]).start()
    monitor.until(lambda: causes(webhook) == ["silence"])
    assert monitor.request("/readyz")[0] == 503

    later = MONDAY + 160 * MINUTE
    send(topic, in_order(*(steady("cpu", 30, labels=host, start=later) for host in hosts[1:])))
    monitor.until(lambda: causes(webhook, "resolved") and webhook.alerts(kind="no_data"))
    assert [event["labels"] for event in webhook.alerts(kind="no_data")] == hosts[:1]


def test_a_second_embedded_replica_is_noticed_and_splits_nothing(kafka, deploy, send, webhook):
    topic = kafka.create_topic(partitions=2)
    replicas = [deploy(topic, kafka={"timeout": "2s"}).start() for _ in range(2)]
    send(topic, steady("cpu", 100))
    for replica in replicas:
        replica.wait_for("monitor_points_total", 100)
    replicas[0].until(lambda: "second_replica" in causes(webhook))


def test_mutated_messages_stop_nothing_and_go_to_the_dead_letter_topic(kafka, deploy, webhook):
    topic, refused, seeded = kafka.create_topic(), kafka.create_topic(), random.Random(9)
    sound = [json.dumps(message).encode() for message in steady("cpu", 1000, labels={"host": "a"})]
    splinters = [
        b"",
        b'"',
        b"[",
        b"{",
        b"\\ud800",
        b"\xff",
        b"\x00",
        b"1e999",
        b"-",
        b"null",
        b"9" * 30,
        b"\\",
    ]

    def mutated():
        message = bytearray(seeded.choice(sound))
        for _ in range(seeded.randint(1, 3)):
            at = seeded.randrange(len(message) + 1)
            message[at : at + seeded.randrange(4)] = seeded.choice([*splinters, seeded.randbytes(1)])
        return bytes(message)

    kafka.produce(topic, [b"[" * 100_000, b"not json"])
    monitor = deploy(topic, kafka={"dead_letter_topic": refused}).start()
    with closing(
        KafkaConsumer(refused, bootstrap_servers=kafka.address, auto_offset_reset="earliest")
    ) as letters:
        letter = [next(letters), next(letters)][1]
    assert letter.value == b"not json" and dict(letter.headers)["offset"] == b"1"

    monitor.stop()
    monitor.settings["kafka"]["dead_letter_topic"] = None
    kafka.produce(topic, [mutated() for _ in range(20_000)])
    monitor.start().wait_for("monitor_messages_total", 20_000)
    monitor.wait_ready()
    assert 10_000 < monitor.metric("monitor_messages_refused_total") < 20_000
    assert monitor.stop() == 0
    assert "Traceback" not in monitor.log()
    complaints = monitor.logged("refused a message")
    assert 0 < len(complaints) < 100 and {"partition", "offset", "cause"} <= complaints[0].keys()


def test_past_the_series_limit_idle_series_go_firing_ones_stay_and_refusals_page(
    kafka, deploy, send, webhook
):
    def pods(names, start):
        return (steady("cpu", 20, labels={"pod": name}, start=MONDAY + start * MINUTE) for name in names)

    topic = kafka.create_topic()
    monitor = deploy(topic, limits={"series": 3}, signals=False).start()
    early = in_order(steady("disk", 320, spikes=range(290, 320)), *pods("ab", 0))
    send(topic, early[:-20])
    monitor.wait_for("monitor_points_total", len(early) - 20)
    monitor.until(lambda: monitor.metric("monitor_series") == 1)
    send(topic, in_order(early[-20:], *pods("cde", 300)))

    monitor.until(lambda: causes(webhook) == ["series_limit"])
    monitor.wait_for("monitor_points_total", len(early) + 60)
    assert monitor.metric("monitor_points_refused_total", reason="series_limit") == 20
    assert monitor.metric("monitor_series") == 3 and monitor.metric("anomaly_firing", metric="disk") == 1


def test_churning_labels_hold_memory_flat(kafka, deploy, send):
    topic, pods = kafka.create_topic(), 500
    monitor = deploy(
        topic,
        limits={"series": 1000},
        signals=False,
        state={"snapshot_interval": "1s"},
        pipeline={"lateness": "0"},
    )
    monitor.start()
    sizes = []
    for generation in range(20):
        start = MONDAY + generation * 60 * MINUTE
        lives = (steady("cpu", 3, labels={"pod": f"{generation}-{pod}"}, start=start) for pod in range(pods))
        send(topic, pieces(in_order(*lives), 3))
        monitor.wait_for("monitor_points_total", (generation + 1) * pods * 3)
        sizes.append(monitor.metric("process_resident_memory_bytes"))

    assert monitor.metric("monitor_points_refused_total") == 0
    # The last 5,000 series would take over 250 MB if they were kept.
    assert max(sizes[-5:]) - max(sizes[5:10]) < 25e6
    assert monitor.stop() == 0
    assert monitor.start().until(lambda: monitor.logged("restored"))[0]["units"] <= 1000
