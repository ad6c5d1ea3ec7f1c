"""State of format 3 that came from a file or from Prometheus."""

import json

from monitor.core.clock import HOUR, to_datetime
from tests.support.forked import ForkedMonitor
from tests.support.replay import command
from tests.upgrade.restore import (
    fixture_of,
    querying,
    receiver_digests,
    restore_directory,
    serve_few,
    write_few,
)
from tests.upgrade.story import END, LAST, STEP


def check_carried_on(released, events):
    (end,) = (event for event in events if event["series"] == "spiking")
    assert (end["id"], end["problem"], end["resolution"]) == (
        released["id"],
        released["problem"],
        "recovered",
    )
    began = {event["series"]: event["starts_at"] for event in reversed(events)}
    assert began["held"] == f"{to_datetime(END + STEP):%FT%TZ}", "only a learned series pages at once"
    assert began["orders"] == f"{to_datetime(END):%FT%TZ}", "this spike was in an open window"


def test_a_replay_carries_on_from_the_releases(tmp_path):
    fixture = fixture_of(3, "replay")
    restore_directory(fixture, tmp_path / "state", {})
    rest = write_few(tmp_path / "few.jsonl", END, END + 2 * HOUR)
    printed = command("replay", *rest, "--state", tmp_path / "state", "--alerts", "-").stdout
    check_carried_on(fixture["alert"], [json.loads(line) for line in printed.splitlines()])


def test_a_reader_of_prometheus_carries_on_from_the_releases(webhook, tmp_path):
    fixture = fixture_of(3, "prometheus")
    with serve_few(tmp_path / "prometheus") as server:
        monitor = ForkedMonitor(tmp_path, tree := querying(server, webhook, LAST))
        ids = dict(zip(fixture["receivers"], receiver_digests(tree), strict=True))
        restore_directory(fixture, monitor.state, ids)
        with monitor:
            for series in ("spiking", "held", "orders"):
                monitor.until(lambda name=series: webhook.alerts(series=name, status="resolved"), series)
            check_carried_on(fixture["alert"], webhook.alerts())
            assert monitor.metric("monitor_points_refused_total") == 0, "nothing is read twice"
