"""`monitor state`: growing costs no learning, no point and no alert."""

from functools import partial

import yaml

from tests.support.replay import command
from tests.support.traffic import duplicates, pieces


def test_from_a_directory_to_kafka_to_more_shards_and_back(
    kafka, deploy, send, webhook, shaped_story, tmp_path
):
    story, deploy = shaped_story, partial(deploy, **shaped_story.settings)
    topic, parts = kafka.create_topic(partitions=4), iter(pieces(story.messages, 7))
    config, copy = tmp_path / "state.yaml", tmp_path / "copy"

    def state(*words, status=0):
        return command("state", *words, "--config", config, status=status).output

    def work(monitor, stop):
        """It is stopped with points on their way, at every stage."""
        send(topic, next(parts))
        monitor.start().wait_for("monitor_points_total", 1000)
        read = monitor.metric("monitor_messages_total")
        send(topic, next(parts))
        monitor.wait_for("monitor_messages_total", read + 1)
        stop(monitor)
        assert "Traceback" not in monitor.log()

    first = deploy(topic)
    config.write_text(yaml.safe_dump(first.settings))
    assert "holds no state" in state("export", copy, status=1)
    webhook.reply = 503  # undelivered alerts move too
    work(first, lambda monitor: monitor.kill())
    assert "Models: 15." in state("import", first.state, "--shards", "2")

    webhook.reply = 200
    work(deploy(topic, state={"store": "kafka", "shards": 2}), lambda monitor: monitor.kill())
    assert "Models: 15." in state("export", copy)
    assert "--replace" in state("import", copy, status=1)
    state("import", copy, "--shards", "3", "--replace")

    work(deploy(topic, state={"store": "kafka", "shards": 3}), lambda monitor: monitor.stop())
    last = deploy(topic)
    assert "holds state already" in state("export", copy, status=1)
    state("export", last.state)
    send(topic, next(parts))
    story.told(last.start(), webhook)
    assert duplicates(webhook.alerts()) <= len(story.events) // 4
    assert last.metric("monitor_points_refused_total") == 0
    assert "stop it first" in state("export", tmp_path / "other", status=1)
