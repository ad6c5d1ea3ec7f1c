"""From Kafka through `monitor run` to the receivers, with a kill on the way, against `replay`."""

import json

import msgspec
import pytest
from click.testing import CliRunner

from monitor.cli import main
from monitor.core.clock import HOUR, MINUTE, to_datetime, wall_clock
from tests.problems.fleet import QUIET, Fleet, got
from tests.support.daemon import TOKEN, receiver
from tests.support.forked import ForkedMonitor
from tests.support.prometheus import Alertmanager
from tests.support.signals import MONDAY
from tests.support.traffic import comparable
from tests.support.webhook import Webhook

KILLED_AT = 27
"""Alerts are open, db3 has stopped but is not yet missed, and drained pods wait to be judged."""
DOWN = "host=db3 is down: 4 series stopped"
PAYMENTS = "payments: 40% of requests fail, usually 0.2%"


def bad_morning():
    """Its faults begin at 07:30, so that the digest of 09:00 falls in it."""
    fleet = Fleet(100, MONDAY + 5 * HOUR).hosts(20)
    fleet.add(["error_ratio"], level=0.002, service="payments").scale("error_ratio", 199, 2, 8)
    fleet.set('cpu{host="h9"}', 300, 2, 1)
    fleet.set('latency{host="db3"}', 900, 18).stop('{host="db3"}', 20)
    for number in range(8):
        fleet.add(pod=f"old-{number}", app="cart").add(since=24, pod=f"new-{number}", app="cart")
    fleet.set('{pod=~"old.*"}', 0, 25).stop('{pod=~"old.*"}', 26)
    return fleet.set('memory{host="h12"}', 200, 50, 1).set('latency{host="h15"}', 900, 80)


@pytest.mark.parametrize("store", ["embedded", "kafka"])
def test_problems_stops_severity_budget_and_silences_match_replay(store, kafka, webhook, tmp_path):
    fleet, topic = bad_morning(), kafka.create_topic()
    with Alertmanager(tmp_path / "alertmanager") as alertmanager, Webhook() as pager, Webhook() as budgeted:
        quick = {"group_wait": "0", "storm_interval": "0"}
        receivers = [
            receiver(webhook),
            receiver(budgeted, name="budgeted", weekly_budget=1),
            {"type": "pagerduty", "url": pager.url, "routing_key": "key"} | quick,
            {"type": "alertmanager", "url": alertmanager.url} | quick,
        ]
        alerts = {"receivers": receivers, "max_age": "5000w"}
        replay = fleet.replay(alerts=alerts)
        problems = {problem.id: problem for problem in replay.problems()}
        critical = [problem for problem in problems.values() if problem.severity == "critical"]
        assert [problem.title for problem in critical][:2] == [PAYMENTS, DOWN]
        assert sorted(p.severity for p in problems.values()) == ["critical"] * 3 + ["info"] * 2
        expected = comparable(msgspec.to_builtins(replay.events))
        settings = {
            "kafka": {"brokers": kafka.address, "topics": topic, "group": topic, "timeout": "10s"},
            "state": {"store": store, "shards": 2},
            "pipeline": {"lateness": "1s"},
            "alerts": alerts,
        }

        messages, cut = fleet.messages(), QUIET + KILLED_AT
        kafka.produce(topic, messages[:cut])
        with ForkedMonitor(tmp_path, settings) as monitor:
            monitor.wait_for("monitor_clock_timestamp_seconds", messages[cut - 1][0]["timestamp"])
            later = to_datetime(wall_clock() + 600 * MINUTE).isoformat()
            arguments = ["silence", "*", "--from", later, "--listen", monitor.address, "--token", TOKEN]
            assert CliRunner().invoke(main, arguments).exit_code == 0
            monitor.until(lambda: pager.requests, "the first page")
            monitor.kill()
            kafka.produce(topic, messages[cut:])
            monitor.start()
            monitor.until(lambda: comparable(webhook.alerts()) >= expected, "every alert")
            assert comparable(webhook.alerts()) == expected
            assert len(json.loads(monitor.request("/api/v1/silences")[1])["silences"]) == 1

            def shown():
                labels = (alert["labels"] for alert in alertmanager.alerts())
                return {each["problem"] for each in labels if each["severity"] == "critical"} & still_open

            still_open = {problem.id for problem in critical if problem.status == "firing"}
            monitor.until(lambda: shown() == still_open and len(still_open) == 2, "Alertmanager's alerts")
            digests = monitor.until(
                lambda: [r.json()["digest"] for r in budgeted.requests if b'"digest"' in r.body]
            )
            live = json.loads(monitor.request("/api/v1/problems")[1])["problems"]
            assert {p["id"]: [p["severity"], p["title"], p["suspects"]] for p in live} == {
                p.id: msgspec.to_builtins([p.severity, p.title, p.suspects]) for p in problems.values()
            }
            assert monitor.metric("monitor_problems_open", severity="critical") == 2
            assert monitor.stop() == 0

    pages = [request.json() for request in pager.requests]
    triggers = {p["dedup_key"]: p["payload"]["custom_details"]["problem"] for p in pages if "payload" in p}
    assert list(triggers.values()) == [problem.id for problem in critical]
    assert {triggers[page["dedup_key"]] for page in pages if "payload" not in page} == {critical[0].id}

    paged = {alert["problem"] for alert in budgeted.alerts()}
    digested = {entry["id"] for digest in digests for entry in digest["problems"]}
    assert paged == {id for id, problem in problems.items() if problem.notified["budgeted"] == "sent"}
    assert len(digested) == got(replay, "budgeted")["digested"] > 0 and paged | digested == problems.keys()
