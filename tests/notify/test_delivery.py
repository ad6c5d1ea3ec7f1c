"""The notifier's threads, on a real store, against a webhook that misbehaves."""

import logging
import threading
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from prometheus_client import generate_latest

from monitor.core.clock import HOUR, wall_clock
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.core.sightings import Sightings
from monitor.notify import notifier, worker
from monitor.notify.receivers.webhook import WebhookSender
from tests.notify.rig import firing, resolved, settings_of
from tests.support.ports import free_address
from tests.support.wait import wait_until
from tests.support.webhook import Reply, Webhook


def hook(webhook, **settings):
    return {"type": "webhook", "url": webhook.url} | settings


def statuses(webhook):
    return [alert["status"] for alert in webhook.alerts()]


def test_both_ends_arrive_once_and_the_log_may_be_trimmed(start, webhook):
    running, event = start(hook(webhook)), firing()
    running.log(event)
    wait_until(webhook.alerts)
    running.log(resolved(event))
    wait_until(lambda: running.outcomes("sent") == 2)

    assert statuses(webhook) == ["firing", "resolved"]
    assert webhook.requests[0].json()["version"] == 1
    assert webhook.alerts()[0]["url"] == running.settings.http.incident_url(event.series, event.id)
    assert not webhook.alerts()[0]["late"]
    assert [notice.outcome for notice in running.notifier.notices()] == ["sent", "sent"]
    wait_until(lambda: running.notifier.trimmable == running.store.events_after(-1, 9)[-1][0])


def test_an_alert_waits_for_a_slow_shard_but_not_for_ever(start, webhook, monkeypatch):
    monkeypatch.setattr(notifier, "_PATIENCE_SECONDS", 0.5)
    running, now = start(hook(webhook)), wall_clock()
    running.notifier.progress(now, caught_up=True)
    running.log(Sightings([], now - HOUR, 1, 2), firing(at=now), Sightings([], now, 0, 2))
    wait_until(webhook.alerts)
    assert webhook.requests[0].time >= now / 1000 + 0.5


def test_retries_back_off_and_repeat_the_same_message(start, webhook):
    webhook.script(500, 503, 404, Reply(307, {"Location": "/elsewhere"}))
    running, event = start(hook(webhook)), firing()
    running.log(event)
    wait_until(lambda: webhook.requests)
    running.log(resolved(event))
    wait_until(lambda: len(webhook.alerts()) == 2)

    attempts = webhook.requests[:5]
    assert statuses(webhook) == ["firing", "resolved"]
    assert len({(each.path, each.headers["webhook-id"], each.body) for each in attempts}) == 1
    for failures, (before, after) in enumerate(pairwise(attempts)):
        assert after.time - before.time >= 0.75 * worker.FIRST_RETRY * 2**failures


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured_even_through_a_reload(start, webhook, header):
    webhook.script(lambda request: Reply(429, {"Retry-After": header()}))
    running = start(hook(webhook))
    running.log(firing())
    wait_until(lambda: running.outcomes("failed"))
    running.notifier.reconfigure(running.settings)
    wait_until(webhook.alerts)
    assert webhook.requests[1].time - webhook.requests[0].time >= 0.95


@pytest.mark.parametrize("header", ["soon", "-5", "nan", "Fri, 99 Jan 99999999999 00:00:00 GMT"])
def test_an_unreadable_retry_after_is_ignored(start, webhook, header):
    webhook.script(Reply(429, {"Retry-After": header}))
    start(hook(webhook)).log(firing())
    assert len(wait_until(webhook.alerts)) == 1


def test_dead_and_hanging_receivers_hold_up_no_other(start, webhook):
    with Webhook(Reply(delay=600)) as hanging:
        dead = {"type": "webhook", "name": "dead", "url": f"http://{free_address()}/"}
        running = start(dead, hook(hanging, name="hanging", timeout="0.5s"), hook(webhook))
        for count in (1, 2, 3):
            running.log(firing(count))
            wait_until(lambda count=count: len(webhook.alerts()) == count)
        wait_until(lambda: running.outcomes("failed", "hanging"))
        wait_until(lambda: running.metric("monitor_alerts_undelivered", receiver="dead") == 3)
        assert running.metric("monitor_receiver_up", receiver="dead") == 0
        assert running.metric("monitor_receiver_up", receiver="webhook") == 1


def test_undelivered_alerts_survive_a_restart_and_a_trimmed_log(start, webhook, monkeypatch):
    webhook.stop()
    running, event = start(hook(webhook)), firing()
    running.log(event, resolved(event))
    wait_until(lambda: running.outcomes("failed"))
    running.notifier.stop()
    monkeypatch.setattr(running.store, "events_after", lambda offset, limit: [])
    webhook.start()
    running.start()
    wait_until(webhook.alerts)
    running.notifier.stop()
    running.start()
    running.notifier.stop()
    assert statuses(webhook) == ["firing", "resolved"]


def test_stopping_does_not_wait_for_the_group(start, webhook):
    running = start(hook(webhook, group_wait="1h", group_max_wait="1h"))
    running.log(firing())
    running.notifier.stop()
    assert statuses(webhook) == ["firing"]


def test_one_rejected_alert_is_set_aside_and_the_rest_pass(start, webhook):
    webhook.reply = lambda request: 400 if b"poison" in request.body else 200
    running = start(hook(webhook))
    running.log(*map(firing, ["a", "poison", "b", "c"]))
    wait_until(lambda: len(webhook.alerts()) == 3)
    wait_until(lambda: running.metric("monitor_alerts_undelivered", receiver="webhook") == 1)
    webhook.reply = 200
    running.notifier.reconfigure(running.settings)
    wait_until(lambda: len(webhook.alerts()) == 4)


def test_410_stops_deliveries_until_a_reload(start, webhook):
    webhook.script(410)
    running = start(hook(webhook))
    running.log(firing())
    wait_until(lambda: running.outcomes("failed"))
    time.sleep(10 * worker.FIRST_RETRY)
    assert len(webhook.requests) == 1
    running.notifier.reconfigure(running.settings)
    wait_until(webhook.alerts)


def test_a_reload_moves_an_open_alert_to_the_new_address(start, webhook):
    running, event = start(hook(webhook)), firing()
    running.log(event)
    wait_until(webhook.alerts)
    with Webhook() as new:
        running.notifier.reconfigure(
            settings_of(hook(new, group_wait="0"), hook(new, name="x", match="none"))
        )
        running.log(resolved(event))
        wait_until(lambda: statuses(new) == statuses(webhook) == ["firing", "resolved"])


def test_a_removed_receiver_that_stays_down_is_given_up(start, webhook, monkeypatch, caplog):
    monkeypatch.setattr(worker, "_RETIRED_PATIENCE", 0.1)
    running, event = start(hook(webhook)), firing()
    running.log(event)
    wait_until(lambda: running.outcomes("sent"))
    webhook.reply = 503
    running.notifier.reconfigure(settings_of())
    running.log(resolved(event))
    wait_until(lambda: "cannot be reached, so its alerts stay open" in caplog.text)
    running.notifier.stop()
    assert not [name for name in running.store.blobs() if "/incidents/" in name]


def test_a_bad_reload_changes_nothing(start, webhook):
    running = start(hook(webhook))
    with pytest.raises(MonitorError, match=r"\$\{titel\} is unknown"):
        running.notifier.reconfigure(settings_of(hook(webhook, template={"text": "${titel}"})))
    running.log(firing())
    wait_until(webhook.alerts)


def test_a_broken_store_stops_no_alert(start, webhook, monkeypatch):
    def broken(*_):
        raise OSError("No space left on device")

    running, event = start(hook(webhook)), firing(kind="pipeline")
    with monkeypatch.context() as patch:
        patch.setattr(running.store, "put_blobs", broken)
        patch.setattr(running.store, "events_after", broken)
        running.notifier.announce(event)
        running.notifier.announce(resolved(event))
        wait_until(lambda: len(webhook.alerts()) == 2)
        with pytest.raises(MonitorError, match="in force, but that is not stored yet"):
            running.notifier.silence(Matcher("memory"), HOUR)
    running.notifier.stop()
    running.start()
    assert len(running.notifier.silences()) == 1
    assert statuses(webhook) == ["firing", "resolved"]


def test_an_old_open_incident_is_sent_once_caught_up(start, webhook):
    running, then = start(hook(webhook)), wall_clock() - 9 * HOUR
    over, still_open = firing("over", then), firing("open", then)
    running.log(over, still_open, resolved(over, then + HOUR))
    assert [event.id for event in running.notifier.open_incidents()] == [still_open.id]
    running.notifier.progress(then + 2 * HOUR, caught_up=True)
    assert [(alert["id"], alert["late"]) for alert in wait_until(webhook.alerts)] == [(still_open.id, True)]


def test_a_trial_records_what_it_would_have_sent(start, caplog):
    caplog.set_level(logging.INFO)
    running, event = start(), firing()
    running.log(event)
    running.notifier.stop()
    (notice,) = running.notifier.notices()
    assert (notice.outcome, notice.incidents) == ("trial", [event.id])
    assert "would be sent" in caplog.text


def test_no_secret_reaches_logs_metrics_notices_or_the_store(start, webhook, caplog):
    caplog.set_level(logging.DEBUG)
    webhook.script(Reply(302, {"Location": "/hush-path"}, b"no route for /hush-path"))
    running = start(
        hook(webhook, url=f"{webhook.url}/hush-path?k=hush", headers={"X-Key": "hush-header"}),
        hook(webhook, name="tls", url=f"https://127.0.0.1:{webhook.port}/hush", timeout="1s"),
        {"type": "pagerduty", "url": f"http://me:hush@{free_address()}/hush", "routing_key": "hush-key"},
    )
    running.log(firing(severity="critical"))
    wait_until(lambda: running.outcomes("sent"))
    wait_until(lambda: running.outcomes("failed", "tls") and running.outcomes("failed", "pagerduty"))
    shown = [*map(vars, caplog.records), running.notifier.notices(), running.store.blobs(), running.settings]
    shown = repr(shown) + generate_latest(running.registry).decode()
    assert "Connection refused" in shown and "302 Found" in shown
    assert "hush" not in shown


@pytest.mark.parametrize(("call", "task"), [("events_after", "read the event log"), ("put_blobs", "store")])
def test_it_says_when_it_is_stalled_and_when_that_is_over(start, webhook, monkeypatch, call, task):
    running = start(hook(webhook))
    monkeypatch.setattr(notifier, "_STALLED_SECONDS", 0.6)
    monkeypatch.setattr(notifier, "_CONFIRM_SECONDS", 0.1)
    stuck, works = threading.Event(), getattr(running.store, call)
    monkeypatch.setattr(running.store, call, lambda *given: stuck.wait() and works(*given))
    running.log(firing())
    wait_until(lambda: f"cannot {task}" in (running.notifier.stalled or ""))
    stuck.set()
    wait_until(lambda: webhook.alerts() and running.notifier.stalled is None)


def test_an_alert_that_cannot_be_rendered_holds_up_no_other(start, webhook, monkeypatch):
    def send(sender, notification, send=WebhookSender.send):
        assert all(event.labels["host"] != "poison" for event in notification.events)
        send(sender, notification)

    monkeypatch.setattr(WebhookSender, "send", send)
    running, poison = start(hook(webhook)), firing("poison")
    running.log(poison, firing("well"))
    assert [alert["labels"]["host"] for alert in wait_until(webhook.alerts)] == ["well"]
    assert running.notifier.standings([poison.id])[poison.id].notified == {"webhook": "rejected"}
    (notice,) = wait_until(lambda: [each for each in running.notifier.notices() if each.outcome == "sent"])
    assert notice.url == running.settings.http.problem_url(webhook.alerts()[0]["problem"])
