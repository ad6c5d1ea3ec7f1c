"""However producers spread their points, the daemon's alerts are replay's."""

from tests.support.traffic import duplicates, pieces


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
