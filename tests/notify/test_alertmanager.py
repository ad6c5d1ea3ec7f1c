"""Against a real Alertmanager."""

import time
from collections import Counter

import pytest
from msgspec.structs import replace

from monitor.core.clock import HOUR, MINUTE, to_datetime, wall_clock
from monitor.notify.simulation import send_test_alert
from tests.notify.rig import firing, resolved, settings_of
from tests.support.prometheus import Alertmanager
from tests.support.wait import wait_until

pytestmark = pytest.mark.server

RESEND = 0.5


def manager(alertmanager, **settings):
    return {"type": "alertmanager", "url": alertmanager.url, "resend": f"{RESEND}s"} | settings


def test_it_shows_an_alert_keeps_it_while_it_fires_and_resolves_it(start, alertmanager):
    running = start(manager(alertmanager))
    event = firing(at=wall_clock() - 30 * MINUTE, runbook="https://wiki.example/cpu")
    running.log(event)
    (alert,) = wait_until(alertmanager.alerts)
    assert alert["labels"] == {
        "alertname": "MetricAnomaly",
        "metric": "cpu",
        "host": "a",
        "severity": "warning",
        "problem": running.notifier.problems()[0].id,
    }
    assert alert["annotations"]["summary"] == event.summary
    assert alert["annotations"]["runbook_url"] == event.runbook
    assert alert["generatorURL"] == running.settings.http.incident_url(event.series, event.id)

    time.sleep(5 * RESEND)  # past the end that it was first given
    (kept,) = wait_until(alertmanager.alerts)
    assert (kept["fingerprint"], kept["startsAt"]) == (alert["fingerprint"], alert["startsAt"])
    assert kept["endsAt"] > alert["endsAt"]

    running.notifier.stop()
    alertmanager.restart()  # it keeps alerts in memory only
    running.settings = settings_of(manager(alertmanager, resend="1h", group_wait="0"))
    running.start()
    wait_until(alertmanager.alerts)

    running.log(replace(resolved(event), severity="critical"))
    wait_until(lambda: not alertmanager.alerts())


def test_odd_labels_and_clocks_lose_no_alert(start, alertmanager):
    running, ours = start(manager(alertmanager, url=f"{alertmanager.url}/api/v2/alerts")), "alertname"
    events = [
        firing(labels={"a.b": "1"}),
        firing(labels={"a_b": "1"}),
        firing(labels={"a-b": "1"}),
        firing(labels={ours: "x", "severity": "low", "metric": "y", "series": "z", "9 é": '"\n'}),
        firing(kind="no_data", id="no data"),
        firing("ahead", at=wall_clock() + HOUR),
    ]
    running.log(*events)
    wait_until(
        lambda: (
            {alert["annotations"]["incident"] for alert in alertmanager.alerts()} == {e.id for e in events}
        )
    )
    assert {alert["labels"][ours] for alert in alertmanager.alerts()} == {"MetricAnomaly", "MetricNoData"}
    assert running.outcomes("rejected", "alertmanager") == 0


def test_a_repeated_end_does_not_resolve_the_next_incident(start, alertmanager):
    running, first = start(manager(alertmanager)), firing(at=wall_clock() - MINUTE)
    running.log(first)
    wait_until(alertmanager.alerts)
    running.log(resolved(first))
    wait_until(lambda: not alertmanager.alerts())
    running.log(second := firing())
    sent = running.outcomes("sent", "alertmanager")
    wait_until(lambda: running.outcomes("sent", "alertmanager") >= sent + 3)
    assert [alert["annotations"]["incident"] for alert in wait_until(alertmanager.alerts)] == [second.id]


@pytest.mark.parametrize("together", [False, True])
def test_a_problem_that_became_critical_stays_so_until_it_is_over(start, alertmanager, together):
    """Whether or not its first alert had been sent when a critical one joined it."""

    def await_held(*expected):
        def held():
            return sorted((a["labels"]["alertname"], a["labels"]["severity"]) for a in alertmanager.alerts())

        wait_until(lambda: held() == sorted(expected))

    running, now = start(manager(alertmanager, resend="1h")), wall_clock()
    far = firing(at=now - 2 * MINUTE, kind="limit", id="far", reaches_at=to_datetime(now + 5 * HOUR))
    reached = firing(at=now - MINUTE, kind="limit", id="reached", reaches_at=to_datetime(now - MINUTE))
    warning, problem = ("MetricLimit", "warning"), ("MetricProblem", "critical")
    if together:
        running.log(far, reached)
    else:
        running.log(far)
        await_held(warning)
        running.log(reached)
    await_held(warning, ("MetricLimit", "critical"), problem)
    running.log(resolved(reached))
    await_held(warning, problem)
    running.log(resolved(far))
    await_held()


def test_an_incident_that_is_already_over_and_a_test_alert_are_passed_on(start, webhook, tmp_path):
    config = {
        "route": {"receiver": "hook", "group_wait": "0s", "group_by": ["metric"]},
        "receivers": [{"name": "hook", "webhook_configs": [{"url": webhook.url}]}],
    }
    with Alertmanager(tmp_path, config) as alertmanager:
        running, event = start(manager(alertmanager)), firing(at=wall_clock() - 30 * MINUTE)
        running.log(event, resolved(event, wall_clock() - 20 * MINUTE))
        (alert,) = wait_until(webhook.alerts)
        assert (alert["annotations"]["late"], alert["annotations"]["resolution"]) == ("true", "recovered")

        assert send_test_alert(running.settings) == {"alertmanager": None}
        wait_until(lambda: len(webhook.alerts()) == 2)
        running.notifier.stop()


@pytest.mark.parametrize("critical_first", [False, True])
def test_a_problem_stays_critical_when_its_one_critical_alert_recovers(start, alertmanager, critical_first):
    def held():
        return Counter((a["labels"]["alertname"], a["labels"]["severity"]) for a in alertmanager.alerts())

    running, now = start(manager(alertmanager)), wall_clock()
    warnings = [firing(host, now, expected=30.0) for host in range(45)]
    critical = [firing(45, now, expected=30.0, severity="critical")]
    for events in (critical, warnings) if critical_first else (warnings, critical):
        running.log(*events)
        wait_until(lambda e=events: held()["MetricAnomaly", e[0].severity] == len(e))
    running.log(resolved(critical[0]))
    expected = {("MetricAnomaly", "warning"): 45, ("MetricProblem", "critical"): 1}
    wait_until(lambda: held() == expected)
    sent = running.outcomes("sent", "alertmanager")
    wait_until(lambda: running.outcomes("sent", "alertmanager") > sent + 5 and held() == expected)
