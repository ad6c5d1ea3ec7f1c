"""State that a release wrote opens whole. `story` and `make` say what it holds."""

import sqlite3
from contextlib import closing
from datetime import datetime
from math import inf
from urllib.parse import quote

import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, WEEK, from_datetime, wall_clock
from monitor.core.scores import State
from monitor.engine.engine import Engine
from monitor.store.records import Snapshot, unseal
from tests.support.daemon import merged
from tests.support.forked import ForkedMonitor
from tests.support.traffic import batch_of
from tests.support.webhook import Webhook
from tests.upgrade.restore import fixture_of, restore, sent_to
from tests.upgrade.story import (
    CLEANED,
    DOWN,
    END,
    JUDGED,
    JUDGED_AGAIN,
    LAST,
    SEASONAL_DIP,
    SERIES,
    STEP,
    UNITS,
    messages,
    settings,
)

pytestmark = [
    pytest.mark.parametrize("store", ["embedded", "kafka"]),
    pytest.mark.parametrize("format", [1, 3]),
]

DRAINING = 'worker{pod="old"}'
"""Its alert was held back, in case a deploy was replacing it."""
OPEN = {1: {"jobs_total", "spiking", "lagging", "stopped", *UNITS}}
OPEN[3] = {*OPEN[1], "calls_failed_total", "disk_warned", DRAINING}
YOUNG = {"newborn", 'worker{pod="new"}'}
SHAPED = {"rpc_mean": 2, "orders": 600}
SHAPED_3 = {"failures": 0.01, "sent": 10, "sales_count": 3, "sales_amount_sum": 300, "sales_amount_p50": 100}

SIGNALS = {"worker:avg", "request:failure_ratio"}
"""No release derived these."""


def test_the_daemon_carries_on_where_the_release_was_killed(format, store, kafka, webhook, tmp_path):
    fixture = fixture_of(format, store)
    assert fixture["open"].keys() == OPEN[format] and OPEN[format] & {*fixture["delivered"]} == {"stopped"}
    with Webhook() as others:
        tree = merged(settings(format, store, webhook, others.url), {"kafka": {"brokers": kafka.address}})
        if format >= 3:
            tree["alerts"]["receivers"][-1]["match"] = "nothing"  # so its digest has only what was stored
        monitor = ForkedMonitor(tmp_path, tree)
        restore(format, fixture, kafka, tree, monitor.state)
        later = messages(format, END + STEP, LAST, lambda name: True)
        for topic, sent in zip(tree["kafka"]["topics"], later, strict=True):
            kafka.produce(topic, sent)
        with monitor:
            monitor.wait_for("monitor_clock_timestamp_seconds", LAST / 1000)
            check_alerts(fixture, monitor, webhook)
            if format >= 3:
                check_shaping_and_limits(monitor, webhook)
                check_feedback(fixture, monitor, webhook)
                check_problems(fixture, monitor, webhook)
                check_receivers(fixture, monitor, others)
                check_the_past(fixture, monitor)
            assert learned_afresh(monitor) == ({"relearned", *YOUNG, *SIGNALS} if format >= 3 else set())
            assert monitor.metric("monitor_points_refused_total") == 0, "nothing is read twice"
            assert not [record for record in monitor.logged() if record["level"] != "info"]
            assert monitor.stop() == 0


def moment(text):
    return from_datetime(datetime.fromisoformat(text))


def began(webhook, series, **fields):
    """When its first alert since the upgrade began, in a list."""
    return [moment(a["starts_at"]) for a in webhook.alerts(series=series, status="firing", **fields)][:1]


def await_alerts(monitor, webhook, *series):
    monitor.until(lambda: all(began(webhook, each) for each in series), f"alerts for {series}", 60)


def learned_afresh(monitor):
    """The series and units whose models have seen less than a day.

    The disks only ever rose, so they pass for counters, and start afresh as gauges when they are cleaned.
    """
    keys = [line["series"] for line in monitor.api("series?limit=1000")["series"]]
    assert {*keys} >= {*SERIES, *UNITS}
    models = {key: monitor.api(f"series/detail?series={quote(key)}")["model"] for key in keys}
    return {key for key, model in models.items() if model["points"] < DAY // STEP and "disk" not in key}


def check_alerts(fixture, monitor, webhook):
    def recovered():
        return {alert["id"] for alert in webhook.alerts(resolution="recovered")}

    monitor.until(lambda: recovered() >= {*fixture["open"].values()}, "the incidents to end", 60)
    await_alerts(monitor, webhook, "held", "rpc_mean", "orders", "traffic")
    undelivered = {id for series, id in fixture["open"].items() if series != "stopped"}
    assert {alert["id"] for alert in webhook.alerts(status="firing")} >= undelivered
    assert not began(webhook, "stopped"), "that alert had been delivered"
    assert began(webhook, "held") == began(webhook, "rpc_mean") == [END + STEP], "these points were held"
    assert began(webhook, "orders") == [END], "this spike was in an open window"
    assert SEASONAL_DIP <= began(webhook, "traffic")[0] <= SEASONAL_DIP + 2 * STEP
    ended = monitor.api("incidents?status=resolved&limit=1000")["incidents"]
    assert "silenced" in {incident["series"] for incident in ended} and not began(webhook, "silenced")


def check_shaping_and_limits(monitor, webhook):
    await_alerts(monitor, webhook, "failures", "sales_amount_sum", "sent", "disk_later")
    assert began(webhook, "failures") == [END], "this spike was in an open window"
    assert began(webhook, "sales_amount_sum") == [END + 3 * STEP], "and this in a total, dated at its end"
    assert began(webhook, "sent")[0] < END + 2 * STEP, "only a known delta sum is 0 when it is left out"
    assert began(webhook, "disk_later", kind="limit")[0] <= CLEANED - 20 * STEP, "it needs the trend"


def check_feedback(fixture, monitor, webhook):
    await_alerts(monitor, webhook, "checkout", "deployed")
    assert began(webhook, "checkout") == [JUDGED_AGAIN]
    assert not began(webhook, "backup"), "the same spike, but this one had been called wrong"
    assert "release 1.42" in webhook.alerts(series="deployed")[0]["summary"]
    assert_kept(fixture["api"]["changes"]["changes"], monitor.api("changes")["changes"])
    verdicts = fixture["api"]["feedback"]["verdicts"]
    (ongoing,) = (verdict for verdict in verdicts if verdict["series"] == "spiking")
    for figure in ("lasted_seconds", "peak_score", "peak_deviation"):
        del ongoing[figure]
    assert_kept(verdicts, monitor.api("feedback")["verdicts"])
    monitor.until(lambda: monitor.api("feedback?series=spiking")["verdicts"][0]["lasted_seconds"])


def check_problems(fixture, monitor, webhook):
    def shown(problem):
        return monitor.api(f"problems/{problem['id']}")

    for problem in fixture["problems"]:
        monitor.until(
            lambda p=problem: shown(p)["status"] == "resolved", f"the end of {problem['title']}", 60
        )
        assert problem["members"][0]["id"] in {member["id"] for member in shown(problem)["members"]}
    (outage,) = (problem for problem in fixture["problems"] if problem["scope"] == {"host": "db3"})
    assert shown(outage)["severity"] == "critical"
    monitor.until(lambda: all(webhook.alerts(series=key, resolution="recovered") for key in DOWN))
    assert {alert["problem"] for key in DOWN for alert in webhook.alerts(series=key)} == {outage["id"]}


def check_receivers(fixture, monitor, others):
    """What a receiver was told by the release ends under the same name. Digests have the old problems."""

    def paging(requests):
        last = {request["dedup_key"]: request["event_action"] for request in requests}
        return {key for key, action in last.items() if action == "trigger"}

    def ends(requests):
        return {frozenset(a["labels"].items()): moment(a["endsAt"]) for request in requests for a in request}

    def digests(name):
        return " ".join(str(body) for body in sent_to(others, name) if "digest" in body["text"])

    pages = fixture["sent"]["pagerduty"]
    assert len(paging(pages)) == 4, "the outage, two spikes and the monitor's own alert"
    monitor.until(lambda: not paging(pages) & paging(pages + sent_to(others, "pagerduty")), "the ends", 60)

    past = {("problem", incident["problem"]) for incident in fixture["ended"]}
    held = [labels for labels in ends(fixture["sent"]["alertmanager"]) if not labels & past]
    assert len(held) == 13, "eleven alerts, one problem that became critical, and the monitor's own alert"
    monitor.until(
        lambda: (
            max(ends(sent_to(others, "alertmanager")).get(labels, inf) for labels in held) <= wall_clock()
        ),
        "Alertmanager's ends",
        60,
    )

    ids = {problem["members"][0]["series"]: problem["id"] for problem in fixture["problems"]}
    monitor.until(lambda: ids["stopped"] in digests("morning"), "the digest that was undelivered", 60)
    monitor.until(lambda: ids["disk_warned"] in digests("noon"), "the digest that was being gathered", 60)


def check_the_past(fixture, monitor):
    assert_kept(fixture["api"]["silences"]["silences"], monitor.api("silences")["silences"])
    sent = {(notice["at"], notice["receiver"]) for notice in monitor.api("notifications")["notifications"]}
    assert sent >= {(n["at"], n["receiver"]) for n in fixture["api"]["notifications"]["notifications"]}
    ended = {each["id"]: each for each in monitor.api("incidents?status=resolved&limit=1000")["incidents"]}
    for incident in fixture["ended"]:
        for field in ("series", "summary", "starts_at", "ends_at", "peak_score"):
            assert ended[incident["id"]][field] == incident[field]
    chart = monitor.api(f"series/chart?series=backup&start={JUDGED - HOUR}&end={JUDGED + HOUR}")["points"]
    assert max(chart["value"]) > 390
    assert all(chart[column] == fixture["chart"][column] for column in ("time", "value", "lower", "upper"))


def assert_kept(released, shown):
    """The same entries, which may have gained fields."""
    by_id = {entry["id"]: entry for entry in shown}
    assert by_id.keys() == {entry["id"] for entry in released}
    for entry in released:
        assert entry.items() <= by_id[entry["id"]].items()


def snapshots_in(fixture):
    if "records" in fixture:
        rows = (row for name, _, _, rows in fixture["records"] if name == "snapshots" for row in rows)
        return [(key.decode(), value) for _, key, value, _ in rows if value and key.startswith(b"unit/")]
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(fixture["database"])
        return db.execute("SELECT unit, record FROM snapshots").fetchall()


def test_no_unit_goes_back_to_learning(format, store, webhook):
    engine = Engine(parse_settings(settings(format, store, webhook)))
    for name, record in snapshots_in(fixture_of(format, store)):
        snapshot = unseal(record, Snapshot, name)
        engine.load(snapshot.unit, snapshot.state)
    assert {HOUR, DAY, WEEK} <= set(engine.describe("traffic").seasons)
    assert engine.describe("jobs_total").counter
    if format >= 3:
        assert (engine.describe("newborn").points, engine.describe("constant").points) == (5, 4 * DAY // STEP)
    stored, shaped = set(engine.series()), SHAPED | (SHAPED_3 if format >= 3 else {})
    assert {key for key in stored if engine.describe(key).points < DAY // STEP} <= YOUNG
    native = messages(format, END, END + HOUR, lambda name: name != "orders")[0]
    points = [point for message in native for point in message]
    quarters = [point for point in points if point["name"] == "silenced"][2::3]
    points += [point | {"name": name, "value": value} for name, value in shaped.items() for point in quarters]

    result = engine.process(batch_of(points))

    assert {result.keys[number] for number in result.rows["series"]} >= {*SERIES, *UNITS, *stored}
    learning = result.rows["series"][result.rows["state"] == State.LEARNING]
    assert {result.keys[number] for number in learning} <= YOUNG
