"""Replicas that share the store in Kafka topics."""

import json
import signal
import time

import pytest

from monitor.store import replicated
from tests.support.traffic import comparable, duplicates, pieces

SHARED = {"store": "kafka", "shards": 3, "snapshot_interval": "4s"}


def settle(replicas):
    """Wait until the replicas have split the shards evenly, and all score."""

    def settled():
        shares = [replica.metric("monitor_shards") for replica in replicas]
        even = sum(shares) == SHARED["shards"] and max(shares) - min(shares) <= 1
        return even and all(replica.metric("monitor_ready") for replica in replicas)

    try:
        replicas[0].until(settled, "the shards to be shared out")
    except TimeoutError as error:
        error.add_note(str([replica.request("/readyz") for replica in replicas]))
        raise


def leader_of(replicas):
    """Waits out a hand-over, during which scrapes taken one after another may show none or two."""

    def sole_leader():
        leaders = [replica for replica in replicas if replica.metric("monitor_leader")]
        return leaders[0] if len(leaders) == 1 else None

    return replicas[0].until(sole_leader, "one replica to lead")


def follower_of(replicas):
    leader = leader_of(replicas)
    return next(replica for replica in replicas if replica is not leader)


@pytest.mark.parametrize("keyed", [True, False], ids=["keyed", "unkeyed"])
def test_one_three_and_two_replicas(kafka, deploy, send, webhook, story, shaped_story, keyed):
    story = shaped_story if keyed else story
    topic = kafka.create_topic(partitions=6)
    parts = iter(pieces(story.messages, 6))
    first, second, third = replicas = [
        deploy(topic, state=SHARED, pipeline={"lateness": "1s"}, **story.settings) for _ in range(3)
    ]

    send(topic, next(parts), keyed)
    settle([first.start()])
    send(topic, next(parts), keyed)
    second.start()
    send(topic, next(parts), keyed)
    third.start()
    settle(replicas)
    scored = [replica.metric("monitor_points_total") for replica in replicas]
    read = [replica.metric("monitor_messages_total") for replica in replicas]
    send(topic, next(parts), keyed)
    for replica, points, messages in zip(replicas, scored, read, strict=True):
        replica.wait_for("monitor_points_total", points + 1)
        replica.wait_for("monitor_messages_total", messages + 1)
    doomed = leader_of(replicas) if keyed else follower_of(replicas)
    send(topic, next(parts), keyed)
    doomed.kill()
    replicas.remove(doomed)
    send(topic, next(parts), keyed)
    settle(replicas)

    story.told(replicas[0], webhook)
    assert duplicates(webhook.alerts()) <= len(story.events) // 4
    assert not any(replica.state.exists() for replica in (first, second, third))
    assert [replica.stop() for replica in replicas] == [0, 0]


def test_a_frozen_leader_is_fenced_and_any_replica_takes_commands(kafka, deploy, send, webhook, story):
    topic = kafka.create_topic(partitions=2)
    before, during, after = pieces(story.messages, 3)
    send(topic, before)
    replicas = [deploy(topic, state=SHARED).start() for _ in range(2)]
    settle(replicas)
    frozen = leader_of(replicas)
    (other,) = set(replicas) - {frozen}

    status, silence = other.request("/api/v1/silences", {"matcher": "unrelated", "for": "1h"})
    assert status == 201
    frozen.process.send_signal(signal.SIGSTOP)
    send(topic, during)
    settle([other])
    frozen.process.send_signal(signal.SIGCONT)
    send(topic, after)
    story.told(other, webhook)
    settle(replicas)
    # Given its old shards back, it learns that it was fenced only when it next writes.
    frozen.wait_for("monitor_snapshots_total", frozen.metric("monitor_snapshots_total") + 14)
    settle(replicas)
    assert comparable(webhook.alerts()) == story.events

    follower = follower_of(replicas)
    assert json.loads(silence)["id"] in follower.request("/api/v1/silences")[1]
    assert json.loads(follower.request("/api/v1/relearn", {"matcher": "*"})[1]) == {"relearned": 14}
    follower.until(lambda: not any(replica.metric("monitor_series") for replica in replicas))


def never_find_the_last_shards_models():
    models = replicated._Shard.models
    replicated._Shard.models = lambda it, stack: time.sleep(600) if it.number == 2 else models(it, stack)


def test_a_shard_that_restores_pauses_only_itself(kafka, deploy, send, shaped_story):
    """Every point passes through its reader's and its shaping's watermarks."""
    topic, messages = kafka.create_topic(partitions=3), shaped_story.messages[:1200]
    send(topic, messages)
    monitor = deploy(topic, state=SHARED, **shaped_story.settings)
    monitor.start(prepare=never_find_the_last_shards_models).wait_for("monitor_points_total", 600)
    assert monitor.metric("monitor_shards") == 2 and "restoring" in monitor.request("/readyz")[1]
