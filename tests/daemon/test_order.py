"""However producers spread their points, the daemon's alerts are replay's."""

from monitor.core.clock import MINUTE, wall_clock
from tests.support.traffic import duplicates, pieces, steady


def test_an_unkeyed_backlog_on_six_partitions(kafka, deploy, send, webhook, story):
    topic = kafka.create_topic(partitions=6)
    send(topic, story.messages)
    monitor = deploy(topic).start()

    story.told(monitor, webhook)
    monitor.wait_for("monitor_points_total", len(story.messages))
    assert duplicates(webhook.alerts()) == 0
    assert monitor.metric("monitor_points_refused_total") == 0
    assert monitor.metric("monitor_points_late_total") == 0
    assert monitor.stop() == 0


def test_an_unkeyed_live_stream_on_six_partitions(kafka, deploy, send, webhook, story):
    topic = kafka.create_topic(partitions=6)
    monitor = deploy(topic, pipeline={"lateness": "2s"}).start()
    monitor.wait_ready()
    for piece in pieces(story.messages, 100):
        send(topic, piece)

    story.told(monitor, webhook)
    assert duplicates(webhook.alerts()) == 0
    assert monitor.metric("monitor_points_refused_total") == 0


def test_idle_partitions_and_wrong_clocks_hold_up_nothing(kafka, deploy, webhook):
    topic, start = kafka.create_topic(partitions=4), wall_clock() - 600 * MINUTE
    hosts = {"right": 0, "slow": -7 * MINUTE, "fast": 10 * MINUTE}
    series = [
        steady("cpu", 600, [598, 599], {"host": host}, noise=0, start=start + skew)
        for host, skew in hosts.items()
    ]
    messages = [message for moment in zip(*series, strict=True) for message in moment]
    misdated = [{"name": "cpu", "timestamp": f"{year}-01-01T00:00:01Z", "value": 1} for year in (2099, 1970)]
    kafka.produce(topic, misdated + messages[:-15], partition=0)
    monitor = deploy(topic, rules=[{"no_data": "20m"}]).start()
    monitor.wait_for("monitor_points_total", len(messages) - 30)
    kafka.produce(topic, messages[-15:], partition=1)

    monitor.until(lambda: len(webhook.alerts()) >= 2)
    assert {(event["kind"], event["labels"]["host"]) for event in webhook.alerts()} == {
        ("anomaly", "right"),
        ("anomaly", "slow"),
    }
    assert monitor.metric("monitor_points_refused_total", reason="bad_time") == 2
    assert monitor.metric("monitor_points_refused_total") == 2
    assert monitor.metric("monitor_points_late_total") > 0
    assert monitor.metric("monitor_clock_timestamp_seconds") <= wall_clock() / 1000


def test_a_partition_that_is_added_is_read(kafka, deploy):
    topic = kafka.create_topic()
    monitor = deploy(topic).start()
    monitor.wait_ready()
    with kafka.admin() as admin:
        admin.create_partitions({topic: 2})
        monitor.until(lambda: len(admin.describe_topics([topic])[0]["partitions"]) == 2)
    kafka.produce(topic, steady("cpu", 5), partition=1)
    monitor.wait_for("monitor_points_total", 5)
