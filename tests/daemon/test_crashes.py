"""kill -9, and outages of the broker and the receiver."""

import random
import signal
import time
from functools import partial

from tests.support.daemon import receiver
from tests.support.forked import die_writing
from tests.support.traffic import duplicates, pieces, steady
from tests.support.webhook import Reply, Webhook

MOMENTS = ("any", "snapshots", "points", "delivery", "any") * 4


def test_twenty_kills(kafka, deploy, send, webhook, story):
    topic = kafka.create_topic(partitions=3)
    monitor = deploy(topic, state={"snapshot_interval": "1s"}, pipeline={"lateness": "300ms"})
    seeded, parts = random.Random(4), pieces(story.messages, 2 * len(MOMENTS) + 8)[::-1]
    parts.append([message for _ in range(8) for message in parts.pop()])
    cut_short = []

    def die_in_delivery(request):
        cut_short.append(request)
        monitor.process.send_signal(signal.SIGKILL)
        return 200

    for moment in MOMENTS:
        webhook.reply = 503  # alerts pile up, for the next kill during a delivery
        send(topic, parts.pop())
        if moment in ("snapshots", "points"):
            monitor.start(
                prepare=partial(die_writing, moment, seeded.randint(1, 2 if moment == "points" else 12)),
                may_die=True,
            )
        elif moment == "delivery":
            webhook.reply = die_in_delivery
            monitor.start(may_die=True)
        else:
            monitor.start()
        send(topic, parts.pop())
        if moment == "any":
            time.sleep(seeded.uniform(0, 0.6))
            monitor.kill()
        assert monitor.process.wait(120) == -signal.SIGKILL, monitor.log()
        assert "Traceback" not in monitor.log()

    webhook.reply = 200
    send(topic, parts.pop())
    story.told(monitor.start(), webhook)
    assert len(cut_short) >= MOMENTS.count("delivery")
    assert duplicates(webhook.alerts()) <= sum(len(request.json()["alerts"]) for request in cut_short)
    assert monitor.metric("monitor_points_refused_total") == 0


def test_a_dead_broker_pages_even_if_it_holds_the_state(kafka, deploy, send, webhook, story):
    topic = kafka.create_topic(partitions=3)
    before, after = pieces(story.messages, 2)
    send(topic, before)
    with Webhook() as other:
        alone = deploy(topic, pipeline={"broker_down": "1s"}).start()
        replica = deploy(
            topic,
            kafka={"group": topic},
            state={"store": "kafka", "shards": 3, "snapshot_interval": "4s"},
            pipeline={"broker_down": "1s"},
            alerts={"receivers": [receiver(other)]},
        ).start()
        both = ((alone, webhook), (replica, other))
        for monitor, _ in both:
            monitor.wait_ready()

        kafka.stop()
        for monitor, told in both:
            monitor.until(partial(told.alerts, kind="pipeline"))
            assert [monitor.request(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
            assert monitor.metric("monitor_broker_up") == 0
        (alert,) = webhook.alerts(kind="pipeline")
        assert alert["labels"]["cause"] == "broker" and kafka.address in alert["summary"]
        kafka.start()
        send(topic, after)

        for monitor, told in both:
            story.told(monitor, told)
            monitor.wait_ready()
            monitor.until(partial(told.alerts, kind="pipeline", status="resolved"))
            assert len({event["id"] for event in told.alerts(kind="pipeline")}) == 1
    assert duplicates(webhook.alerts()) == 0


def test_a_receiver_that_is_down_slow_and_refusing(kafka, deploy, send, webhook, story):
    topic = kafka.create_topic()
    send(topic, story.messages)
    with Webhook() as ailing:
        ailing.stop()
        receivers = [receiver(webhook), receiver(ailing, name="ailing", timeout="1s")]
        monitor = deploy(topic, alerts={"receivers": receivers}).start()
        story.told(monitor, webhook)

        assert monitor.stop() == 0
        ailing.script(Reply(429, {"Retry-After": "1"}), 500, Reply(delay=2))
        ailing.start()
        monitor.start()
        monitor.until(lambda: len(ailing.requests) > 3)
        story.told(monitor, ailing)

    refused, failed, slow, *_ = ailing.requests
    assert failed.time - refused.time >= 1
    assert duplicates(ailing.alerts()) <= len(slow.json()["alerts"])
    assert duplicates(webhook.alerts()) == 0


def test_an_incident_during_downtime_is_reported_late(kafka, deploy, send, webhook):
    topic, messages = kafka.create_topic(), steady("cpu", 1200, spikes=range(1000, 1003))
    send(topic, messages[:900])
    monitor = deploy(topic).start()
    monitor.wait_for("monitor_points_total", 900)
    monitor.kill()

    send(topic, messages[900:])
    monitor.start().until(lambda: webhook.alerts(status="resolved"))
    assert [(event["status"], event["late"]) for event in webhook.alerts()] == [
        ("firing", True),
        ("resolved", True),
    ]
