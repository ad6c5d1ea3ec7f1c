"""A daemon that starts on the state that `monitor replay` saved."""

import json
from datetime import datetime

import yaml

from tests.support.replay import command
from tests.support.traffic import DETECTION, comparable, duplicates


def test_it_goes_on_where_the_replay_stopped(kafka, deploy, send, webhook, story, tmp_path):
    events = [json.loads(event) for event in story.events]
    ends = sorted(event["at"] for event in events if event["status"] == "resolved")
    cut = datetime.fromisoformat(ends[len(ends) // 2]).timestamp()  # so that an incident is open
    history = [message for message in story.messages if message["timestamp"] < cut]
    (tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, history)))
    (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(DETECTION))
    topic = kafka.create_topic()
    monitor = deploy(topic)
    flags = ["--config", tmp_path / "monitor.yaml", "--state", monitor.state, "--alerts", "-"]
    printed = command("replay", tmp_path / "history.jsonl", *flags).stdout
    replayed = comparable(map(json.loads, printed.splitlines()))
    assert set() < replayed < story.events

    send(topic, story.messages[len(history) // 2 :])  # the topic still holds some of the history
    monitor.start()

    monitor.until(lambda: comparable(webhook.alerts()) >= story.events - replayed, "the events", 60)
    assert comparable(webhook.alerts()) <= story.events
    duplicates(webhook.alerts())
    ended = {event["id"] for event in map(json.loads, replayed) if event["status"] == "resolved"}
    assert not ended & {event["id"] for event in webhook.alerts()}
