"""State that the release wrote opens whole. `story` says what it holds."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, WEEK, from_datetime
from monitor.core.scores import State
from monitor.core.series import split_key
from monitor.engine.engine import Engine
from monitor.store.records import Snapshot, unseal
from tests.support.daemon import merged
from tests.support.forked import ForkedMonitor
from tests.support.traffic import batch_of
from tests.upgrade.restore import fixture_of, restore
from tests.upgrade.story import END, LAST, SEASONAL_DIP, SERIES, STEP, UNITS, messages, settings

OPEN = {"jobs_total", "spiking", "lagging", "stopped", *UNITS}


@pytest.mark.parametrize("store", ["embedded", "kafka"])
def test_the_daemon_carries_on_where_the_release_was_killed(store, kafka, webhook, tmp_path):
    fixture, tree = fixture_of(store), merged(settings(store, webhook), {"kafka": {"brokers": kafka.address}})
    assert fixture["open"].keys() == OPEN and OPEN & {*fixture["delivered"]} == {"stopped"}
    monitor = ForkedMonitor(tmp_path, tree)
    restore(fixture, kafka, tree, monitor.state)
    native, histograms = messages(END + STEP, LAST, lambda name: True)
    kafka.produce(tree["kafka"]["topics"][0], native)
    kafka.produce(tree["kafka"]["topics"][1], histograms)

    def began(series):
        alerts = webhook.alerts(series=series, status="firing")
        return [from_datetime(datetime.fromisoformat(alert["starts_at"])) for alert in alerts][:1]

    def recovered():
        return {alert["id"] for alert in webhook.alerts(resolution="recovered")}

    with monitor:
        monitor.wait_for("monitor_clock_timestamp_seconds", LAST / 1000)
        monitor.until(lambda: recovered() >= {*fixture["open"].values()}, "the incidents to end", 30)
        monitor.until(lambda: all(map(began, ["held", "rpc_mean", "orders", "traffic"])), "the new pages", 30)

        undelivered = {id for series, id in fixture["open"].items() if series != "stopped"}
        assert {alert["id"] for alert in webhook.alerts(status="firing")} >= undelivered
        assert not began("stopped"), "that alert had been delivered"
        assert began("held") == began("rpc_mean") == [END + STEP], "these spikes were among the held points"
        assert began("orders") == [END], "this spike was in an open window"
        assert SEASONAL_DIP <= began("traffic")[0] <= SEASONAL_DIP + 2 * STEP
        ended = json.loads(monitor.request("/api/v1/incidents?status=resolved")[1])["incidents"]
        assert "silenced" in {incident["series"] for incident in ended} and not began("silenced")
        assert monitor.metric("monitor_points_refused_total") == 0, "nothing is read twice"
        assert not [record for record in monitor.logged() if record["level"] != "info"]
        assert monitor.stop() == 0


def test_no_unit_goes_back_to_learning(webhook):
    engine = Engine(parse_settings(settings("embedded", webhook)))
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(fixture_of("embedded")["database"])
        for unit, record in db.execute("SELECT unit, record FROM snapshots"):
            engine.load(unit, unseal(record, Snapshot, unit).state)
    assert {HOUR, DAY, WEEK} <= set(engine.describe("traffic").seasons)
    assert engine.describe("jobs_total").counter
    points = [point for message in messages(END, END + HOUR, lambda name: True)[0] for point in message]
    points = [point | {"labels": {}} if point["name"] == "orders" else point for point in points]
    points += [point | {"name": "rpc_mean", "value": 2} for point in points if point["name"] == "silenced"]

    result = engine.process(batch_of(points))

    assert {result.keys[number] for number in result.rows["series"]} >= {*SERIES, *UNITS}
    learning = result.rows["series"][result.rows["state"] == State.LEARNING]
    assert not {split_key(result.keys[number])[0] for number in learning}
