"""A bare selector on a real Prometheus is enough."""

import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cramjam
import httpx
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, SECOND, wall_clock
from monitor.core.series import series_key
from monitor.decode import Decoder
from monitor.prometheus.client import Client
from monitor.prometheus.queries import Queries
from monitor.shape import Shaper
from tests.support.daemon import receiver
from tests.support.forked import ForkedMonitor
from tests.support.messages import field, varint
from tests.support.prometheus import Prometheus, openmetrics
from tests.support.replay import command
from tests.support.shaping import rows_of
from tests.support.shop import MINUTES, assert_harm_is_found, shop
from tests.support.traffic import comparable
from tests.support.wait import wait_until

EXPOSED = b"""# TYPE widgets_made counter
widgets_made 7
# TYPE widget_stock gauge
widget_stock 7
# TYPE packing summary
packing_sum 3
packing_count 2
"""


def test_raw_metrics_give_errors_and_latency_by_service_through_a_kill(tmp_path, webhook):
    start = (wall_clock() // MINUTE - MINUTES - 1) * MINUTE - 7 * SECOND
    history = openmetrics({series_key(name, labels): (t, v) for name, labels, t, v in shop(start)})
    with Prometheus(tmp_path / "prometheus").backfill(history) as server:
        source = ["--prometheus", server.url, "--query", '{job="shop"}']
        events = list(map(json.loads, command("replay", *source, "--alerts", "-").stdout.splitlines()))
        assert_harm_is_found(events, start)
        checked = command("check", *source).output
        assert any(
            {"errors", "orders_api_requests:error_ratio"} <= set(line.split())
            for line in checked.splitlines()
        )
        alerts = {"max_age": "1w", "receivers": [receiver(webhook)]}
        with ForkedMonitor(tmp_path / "monitor", {"alerts": alerts}, source) as monitor:
            monitor.wait_for("monitor_points_total", 1)
            monitor.kill()
            monitor.start().until(lambda: comparable(webhook.alerts()) >= comparable(events), "the events")
    assert comparable(webhook.alerts()) == comparable(events)


@pytest.fixture
def target(tmp_path_factory):
    folder = tmp_path_factory.mktemp("target")
    (folder / "metrics").write_bytes(EXPOSED)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def native(time, count):
    """Schema 0, with 90% of the requests from 1/16 to 1/8 of a second, and the others from 1/2 to 1."""
    spans = field(11, field(1, 5) + field(2, 1)) + field(11, field(1, 4) + field(2, 1))  # offsets -3 and 2
    deltas = field(12, varint(2 * 9 * count // 10) + varint(2 * 8 * count // 10 - 1))
    return field(4, field(1, count) + field(3, 0.16 * count) + field(6, 0) + spans + deltas + field(15, time))


def test_declared_types_and_native_histograms_are_read(tmp_path, target):
    flags = ["--enable-feature=native-histograms", "--web.enable-remote-write-receiver"]
    with Prometheus(tmp_path, [target], "shop", flags=flags) as server:
        now = wall_clock() // MINUTE * MINUTE
        body = field(1, field(1, "__name__") + field(2, "rpc_seconds"))
        body += b"".join(native(now + (n - 4) * MINUTE, 1000 * n) for n in range(1, 5))
        request = bytes(cramjam.snappy.compress_raw(field(1, body)))
        httpx.post(f"{server.url}/api/v1/write", content=request, trust_env=False).raise_for_status()
        wait_until(lambda: server.query("widgets_made"))
        with Client(
            parse_settings({"prometheus": {"url": server.url, "queries": ["up"]}}).prometheus
        ) as client:
            moment = client.now() + SECOND
            scraped = Queries(client, {"shop": '{job="shop"}'}).read(moment, moment, MINUTE)
            queried = Queries(client, {"rpc": "(rpc_seconds)"}).read(now - 3 * MINUTE, now, MINUTE)
    assert {key.partition("{")[0] for key in scraped.counters} == {
        "widgets_made",
        "packing_sum",
        "packing_count",
    }

    settings = parse_settings({})
    decoder = Decoder("remote-write", settings.limits)
    decoder.add(request, 0)
    for batch in (queried, Batch.join([decoder.flush(), Batch.tick(now + 1)])):
        made = {key: value for key, _, value in rows_of(Shaper(settings).process(batch)) if ":" in key}
        assert made == pytest.approx({"rpc_seconds:mean": 0.16, "rpc_seconds:p95": 0.75})
