"""`monitor run` with a real Prometheus that holds the past of a young topic."""

from contextlib import closing

import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, WEEK
from monitor.core.errors import MonitorError
from monitor.daemon.sources.source import Intake, Place
from monitor.daemon.sources.warm import WarmSource
from monitor.prometheus import client as prometheus
from tests.support.daemon import receiver
from tests.support.forked import ForkedMonitor
from tests.support.messages import message
from tests.support.ports import free_address
from tests.support.prometheus import Prometheus, openmetrics
from tests.support.signals import MONDAY, Signal, wave
from tests.support.wait import wait_until

LENGTH = 9 * DAY
WAVE = wave(LENGTH, MINUTE).noisy(1).changed(LENGTH - 10 * MINUTE, HOUR, 120)
SIGNAL = Signal(WAVE.offset, WAVE.value, MONDAY)
PAST, LIVE = SIGNAL.only(slice(-15)), SIGNAL.only(slice(-15, None))


@pytest.fixture(scope="module")
def settings(shared_kafka, tmp_path_factory):
    kafka = shared_kafka if shared_kafka.running else shared_kafka.start()
    topic = kafka.create_topic(partitions=2)
    points = zip(LIVE.time.tolist(), LIVE.value.tolist(), strict=True)
    kafka.produce(
        topic, [message("influx", "web_hits", {"host": "a"}, time, value) for time, value in points]
    )
    history = openmetrics({'web_hits{host="a",job="telegraf"}': (PAST.time, PAST.value)})
    with Prometheus(tmp_path_factory.mktemp("prometheus")).backfill(history) as server:
        yield {
            "kafka": {"brokers": kafka.address, "topics": topic, "group": topic},
            "format": "influx",
            "warm_start": {"url": server.url, "history": "2w"},
            "pipeline": {"lateness": "1s"},
        }


@pytest.mark.parametrize("store", ["embedded", "kafka"])
def test_a_series_is_judged_by_its_season_in_its_first_minutes(settings, webhook, tmp_path, store):
    more = {"alerts": {"receivers": [receiver(webhook)]}, "state": {"store": store, "shards": 3}}
    with ForkedMonitor(tmp_path, settings | more) as monitor:
        monitor.wait_for("monitor_points_total", len(SIGNAL.time))
        monitor.until(lambda: webhook.alerts(status="firing"))
        assert monitor.metric("monitor_points_total") == len(SIGNAL.time) > 11_000
        assert "1 of 1 live series (100%)" in monitor.logged("warm start is done")[0]["message"]
    [alert] = webhook.alerts(status="firing")
    assert (alert["series"], round(alert["expected"], -1)) == ('web_hits{host="a"}', 50)


def drained(settings, warmed_to, most):
    """The history that the source gives, up to `most` batches, and how far it has come then."""
    intake = Intake(Place(warmed_to=warmed_to))
    with closing(WarmSource(parse_settings(settings), intake)) as source:
        while len(intake.points) < most and intake.place.warmed_to:
            wait_until(lambda: source.poll(False) or source.flow.level, interval=0.01)
    return Batch.join(intake.points), intake.place.warmed_to


def test_an_interrupted_warm_start_resumes(settings):
    first, warmed_to = drained(settings, NEVER, 3)
    rest, _ = drained(settings, warmed_to, WEEK)
    assert 0 < len(first) < len(PAST.time)
    assert Batch.join([first, rest]).time.tolist() == PAST.time.tolist()


def test_a_server_that_fails_stops_the_start(settings, monkeypatch):
    monkeypatch.setattr(prometheus, "_RETRY_SECONDS", ())
    with pytest.raises(MonitorError, match="cannot reach Prometheus"):
        drained(settings | {"warm_start": {"url": f"http://{free_address()}"}}, NEVER, 1)
