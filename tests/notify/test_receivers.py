"""What the webhook, Slack and PagerDuty are sent. Slack and PagerDuty are loopback mocks."""

import base64
import json
import time

import pytest
import standardwebhooks

from monitor.config.alerts import FIELDS
from monitor.core.clock import wall_clock
from monitor.core.errors import MonitorError
from monitor.notify.simulation import send_test_alert
from tests.notify.rig import census, firing, receiver, resolved, settings_of
from tests.support.ports import free_address
from tests.support.wait import wait_until

HOSTILE = '<!channel> <https://x.example|click> @here *bold* "}, "admin": true, \\ ${title}\n✅ Resolved &'
KEYS = ["whsec_" + base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2, 3)]


def bodies(webhook, count):
    wait_until(lambda: len(webhook.requests) >= count)
    return [request.json() for request in webhook.requests]


def pager(webhook, **settings):
    return {"type": "pagerduty", "url": webhook.url, "routing_key": "R" * 32} | settings


def outage(hosts, **fields):
    now = wall_clock()
    return [firing(host, now, **{"expected": 30.0} | fields) for host in hosts]


def critical(*hosts, **fields):
    return outage(hosts, severity="critical", **fields)


def test_the_reference_library_verifies_each_key_of_a_rotation(start, webhook):
    headers = {"Authorization": "Bearer t", "User-Agent": "ours"}
    running = start({"type": "webhook", "url": webhook.url, "secret": " ".join(KEYS[:2]), "headers": headers})
    running.log(firing("é"))
    (request,) = wait_until(webhook.accepted)
    for key in KEYS[:2]:
        assert standardwebhooks.Webhook(key).verify(request.body, dict(request.headers))["version"] == 1
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(KEYS[2]).verify(request.body, dict(request.headers))
    assert {name: request.headers.get_all(name) for name in headers} == {n: [v] for n, v in headers.items()}
    assert request.headers["content-type"] == "application/json"


def test_a_template_keeps_labels_as_text_and_sends_each_alert(start, webhook):
    template = {
        "text": "on ${alert.labels.host}${alert.labels.none}, $${literal} at ${alert.score}",
        "nested": [{"score": "${alert.score}", "status": "${alert.status}", "fixed": 7}],
    }
    running, event = start({"type": "webhook", "url": webhook.url, "template": template}), firing(HOSTILE)
    running.log(event, resolved(event))
    assert bodies(webhook, 2) == [
        {
            "text": f"on {HOSTILE}, ${{literal}} at 3.0",
            "nested": [{"score": 3.0, "status": status, "fixed": 7}],
        }
        for status in ("firing", "resolved")
    ]


def test_a_template_can_sum_a_storm_up(start, webhook):
    running = start({"type": "webhook", "url": webhook.url, "template": {"n": "${count}", "text": "${text}"}})
    running.log(*outage(range(500)))
    (body,) = bodies(webhook, 1)
    lines = body["text"].splitlines()
    assert (body["n"], lines[0], lines[-1], len(lines)) == (
        500,
        "Firing: cpu up on 500 series",
        "…and 490 more.",
        13,
    )


def test_a_storms_body_names_the_slice(start, webhook):
    now = wall_clock()
    live = [firing(host, now, labels={"zone": "abcd"[host % 4]}) for host in range(160)]
    running = start({"type": "webhook", "url": webhook.url})
    running.log(census(event.series for event in live), *live[1:152:4], census([], now))
    (body,) = bodies(webhook, 1)
    assert len(body["alerts"]) == 38
    (problem,) = body["problems"]
    assert (problem["size"], problem["firing"]) == (38, 38)
    assert problem["slice"] == "38 of 40 series with zone=b; 0 of 120 elsewhere"


def test_slack_keeps_hostile_labels_as_text_and_a_storm_inside_its_limits(start, webhook):
    running = start({"type": "slack", "url": webhook.url})
    running.log(firing(HOSTILE, runbook="https://wiki.example/a b|<!here>"))
    bodies(webhook, 1)
    running.log(*outage((f"{host}{HOSTILE}{'<&' * 500}" for host in range(500)), name="disk"))
    lone, storm = bodies(webhook, 2)

    assert "&lt;!channel&gt;" in lone["text"] and lone["mrkdwn"] is False
    assert "<https://wiki.example/a%20b%7C%3C!here%3E|runbook>" in json.dumps(lone)
    assert "disk up on 500 series" in storm["text"] and "490 more" in json.dumps(storm)
    for message in (lone, storm):
        assert len(message["blocks"]) <= 50 and len(json.dumps(message)) < 40_000
        assert "<!" not in json.dumps(message) and "<https://x.example" not in json.dumps(message)
        for block in message["blocks"]:
            text = block.get("text") or block["elements"][0]
            assert len(text["text"]) <= 3000 and "\n" not in text["text"]
            assert text["type"] == "plain_text" or (text["verbatim"] and "@here" not in text["text"])
    assert webhook.requests[1].time - webhook.requests[0].time >= 1


def test_pagerduty_gets_only_critical_alerts_and_only_recovery_closes_a_page(start, webhook):
    running, events = (
        start(pager(webhook)),
        [critical(name, name=name)[0] for name in ("outage", "gone", "blip")],
    )
    running.log(firing("warning"))
    for count, event in enumerate(events, 1):
        running.log(event)
        bodies(webhook, count)
    for event, resolution in zip(events, ["new_normal", "data_stopped", "recovered"], strict=True):
        running.log(resolved(event, resolution=resolution))
    running.notifier.stop()

    sent = bodies(webhook, 4)
    assert [(body["event_action"], body["dedup_key"]) for body in sent] == [
        *(("trigger", event.id) for event in events),
        ("resolve", events[2].id),
    ]
    assert {body["routing_key"] for body in sent} == {"R" * 32}
    assert sent[0]["payload"]["source"] == events[0].series
    assert sent[0]["payload"]["severity"] == "critical"


@pytest.mark.parametrize(("first_end", "closes"), [("recovered", True), ("new_normal", False)])
def test_a_storm_is_one_page_that_closes_when_every_member_has_recovered(start, webhook, first_end, closes):
    running, events = start(pager(webhook)), critical(*range(1020), summary="ü" * 2000)
    running.log(*events[:500])
    wait_until(lambda: running.outcomes("sent", "pagerduty"))
    running.log(resolved(events[0], resolution=first_end))
    running.notifier.stop()
    running.start()
    running.log(*events[500:], *map(resolved, events[1:-1]))
    assert [body["event_action"] for body in bodies(webhook, 2)] == ["trigger", "trigger"], "it has doubled"
    running.log(resolved(events[-1]))
    running.notifier.stop()

    assert [body["event_action"] for body in bodies(webhook, 2)[2:]] == ["resolve"] * closes
    assert {body["dedup_key"] for body in bodies(webhook, 2)} == {events[0].id}
    assert max(len(request.body) for request in webhook.requests) < 512_000


def test_pagerduty_summaries_fit_and_a_400_is_not_retried(start, webhook):
    webhook.script(400)
    running = start(pager(webhook))
    running.log(*critical("a", summary="ü" * 2000))
    wait_until(lambda: running.outcomes("rejected", "pagerduty"))
    time.sleep(0.6)
    (body,) = bodies(webhook, 1)
    assert len(body["payload"]["summary"].encode()) <= 1024


def test_a_test_alert_ignores_routing_and_reports_each_receiver(webhook):
    settings = settings_of(
        {"type": "webhook", "url": webhook.url, "match": "nothing"},
        pager(webhook, url=f"{webhook.url}/pager"),
        {"type": "slack", "url": f"http://{free_address()}/secret"},
    )
    assert send_test_alert(settings) == {
        "webhook": None,
        "pagerduty": None,
        "slack": "cannot connect: Connection refused",
    }
    hook, pages = (
        [r.json() for r in webhook.requests if r.path == path] for path in ("/hook", "/hook/pager")
    )
    assert [body["alerts"][0]["status"] for body in hook] == ["firing", "resolved"]
    assert [body["event_action"] for body in pages] == ["trigger", "resolve"]


@pytest.mark.parametrize(
    ("receivers", "message"),
    [
        ([receiver(url="hooks.example/hush")], "url must be an address like"),
        ([receiver(url="http://host:hush/")], "url must be an address like"),
        ([receiver(secret="hush!")], "secret must be whsec_"),
        ([receiver(headers={"X-Key": "hush\r\nX: 1"})], "the header X-Key must be one line"),
        ([receiver(headers={"Content-Length": "5"})], "the header Content-Length is set by the monitor"),
        ([receiver(template={"a": ["${alert.hots}"]})], r"\$\{alert.hots\} is unknown"),
        ([receiver(), receiver()], "two receivers are called `webhook`"),
        ([receiver("slack", severity=["info"])], "did you mean `severities`"),
        ([receiver("pagerduty", routing_key=" ")], "routing_key is empty"),
        ([receiver("pigeon")], r"'pigeon' at `alerts.receivers\[0\].type`"),
    ],
)
def test_a_bad_receiver_is_named_without_its_secrets(receivers, message):
    with pytest.raises(MonitorError, match=message) as error:
        settings_of(*receivers)
    assert "hush" not in str(error.value)


def test_teams_gets_a_card_of_plain_text_within_its_size(start, webhook):
    running = start({"type": "teams", "url": webhook.url})
    running.log(firing(HOSTILE + "{{DATE(2020)}}", runbook="javascript:alert(1)"))
    bodies(webhook, 1)
    running.log(*outage((f"{host}{'ü' * 900}" for host in range(500)), name="disk"))
    cards = []
    for message in bodies(webhook, 2):
        (attachment,) = message["attachments"]
        assert (message["type"], attachment["contentType"]) == (
            "message",
            "application/vnd.microsoft.card.adaptive",
        )
        cards.append(attachment["content"])
    for card in cards:
        assert {run["type"] for block in card["body"] for run in block["inlines"]} == {"TextRun"}
        assert [action["title"] for action in card["actions"]] == ["Chart"]
    lone, large = (card["body"][0]["inlines"][0]["text"] for card in cards)
    assert "<!channel>" in lone and "{{" not in lone and "\n" not in lone
    assert large == "Firing: disk up on 500 series" and "#problem=" in cards[1]["actions"][0]["url"]
    assert max(len(request.body) for request in webhook.requests) < 28_000


def test_every_placeholder_that_the_settings_allow_is_filled(start, webhook):
    running = start({"type": "webhook", "url": webhook.url, "template": {n: f"${{{n}}}" for n in FIELDS}})
    running.log(firing())
    (request,) = wait_until(lambda: webhook.requests)
    assert all(json.loads(request.body)[name] for name in FIELDS)
