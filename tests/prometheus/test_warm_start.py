"""Against a real Prometheus that holds what Telegraf and the OpenTelemetry Collector would have written."""

import json

import numpy as np
import pytest

from monitor.config.limits import Limits
from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, WEEK
from monitor.core.errors import MonitorError
from monitor.decode import Decoder
from monitor.engine.engine import Engine
from monitor.prometheus import client as prometheus
from monitor.prometheus import warm_start
from monitor.prometheus.client import Client
from monitor.prometheus.queries import Queries
from monitor.prometheus.warm_start import WarmStart
from monitor.shape import Shaper
from tests.support.messages import otlp, otlp_metric, otlp_point
from tests.support.ports import free_address
from tests.support.prometheus import Prometheus, openmetrics
from tests.support.signals import MONDAY, day, working_week
from tests.support.webhook import Reply

END = MONDAY + 4 * WEEK
TRAFFIC = working_week(5 * WEEK, MINUTE).noisy(2)
SCRAPED = 'instance="telegraf:9273",job="telegraf"'
LAST_HOUR = np.arange(END - HOUR + 7 * SECOND, END, 30 * SECOND)
ELAPSED = (LAST_HOUR - LAST_HOUR[0]) / SECOND
OTEL = 'exported_instance="1",exported_job="shop/api",http_route="/a",instance="collector:8889",job="otel"'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    past = TRAFFIC.only(TRAFFIC.time < END)
    recent = {
        f'disk_used_percent{{host="a",{SCRAPED}}}': 1,
        'load{cluster="eu",host="a"}': 1,
        'load{cluster="us",host="a"}': 9,
        'twin{host="a",replica="0"}': 5,
        'twin{host="a",replica="1"}': 5,
        'tg_temp{hostname="a"}': 1,
        'tg_temp{hostname="b"}': 2,
        'depth_value{host="a"}': 4,
        'odd{text="+Inf"}': np.inf,
        f"http_sent_bytes_total{{{OTEL}}}": 3 * ELAPSED,
        f"jobs_total{{{OTEL}}}": 2 * ELAPSED,
        f"http_duration_seconds_count{{{OTEL}}}": 4 * ELAPSED,
        f"http_duration_seconds_sum{{{OTEL}}}": 6 * ELAPSED,
        **{
            f'http_duration_seconds_bucket{{{OTEL},le="{bound}"}}': rate * ELAPSED
            for bound, rate in (("1", 1), ("2", 3), ("+Inf", 4))
        },
    }
    series = {key: (LAST_HOUR, value) for key, value in recent.items()}
    series[f'web_hits{{host="a",{SCRAPED}}}'] = (past.time, past.value)
    series['queue{pod="old",service="api"}'] = (LAST_HOUR[:60], 3)
    series['queue{pod="new",service="api"}'] = (LAST_HOUR[60:], 3)
    with Prometheus(tmp_path_factory.mktemp("prometheus")).backfill(openmetrics(series)) as running:
        yield running


def settings_for(url, options=(), **settings):
    return parse_settings({"warm_start": {"url": url, "history": "2h", **dict(options)}, **settings})


def query_batches(server, query, start, end, step):
    with Client(server) as client:
        return list(Queries(client, {"query": query}).chunks(start, end, step))


def live(*keys, step=30 * SECOND):
    return Batch.of([*keys, *keys], np.repeat([END, END + step], len(keys)), np.zeros(2 * len(keys)))


def loaded(warm):
    """For each key, its times and values."""
    batch = Batch.join(list(warm.batches()))
    assert np.all(np.diff(batch.time) >= 0)
    return {
        key: (batch.time[batch.index == i], batch.value[batch.index == i]) for i, key in enumerate(batch.keys)
    }


def test_history_of_more_than_11000_steps_is_loaded_whole(server):
    warm = WarmStart(
        settings_for(server.url, {"history": "4w"}), live('web_hits{host="a"}', step=MINUTE), END
    )
    time, value = loaded(warm)['web_hits{host="a"}']
    assert len(time) == 40_319
    assert np.array_equal(time, TRAFFIC.time[1:40_320])
    assert np.array_equal(value, TRAFFIC.value[1:40_320])


def test_too_much_history_is_thinned_but_for_its_last_day(server, monkeypatch):
    monkeypatch.setattr(warm_start, "_FINE_POINTS", 0)
    warm = WarmStart(
        settings_for(server.url, {"history": "1w"}), live('web_hits{host="a"}', step=MINUTE), END
    )
    time, _ = loaded(warm)['web_hits{host="a"}']
    assert np.array_equal(np.diff(time), np.where(time[1:] > END - DAY, MINUTE, 5 * MINUTE))
    assert (time[0], time[-1]) == (END - WEEK + 5 * MINUTE, END - MINUTE)


def test_the_weekly_season_is_known_on_day_one(server):
    key, settings = 'web_hits{host="a"}', settings_for(server.url, {"history": "4w"})
    engine = Engine(settings)
    for batch in WarmStart(settings, live(key, step=MINUTE), END).batches():
        engine.process(batch)
    week = TRAFFIC.changed(day(29, 12), HOUR, 80).only(TRAFFIC.time >= END)  # Monday noon, at Sunday's level
    events = engine.process(Batch.of([key] * len(week.time), week.time, week.value)).events
    assert [f"{event.starts_at:%a %H:%M}" for event in events if event.status == "firing"] == ["Mon 12:00"]
    assert WEEK in engine.describe(key).seasons


def test_samples_keep_their_own_times_and_are_not_repeated(server):
    warm = WarmStart(settings_for(server.url), live('twin{host="a"}', step=10 * SECOND), END)
    assert np.array_equal(loaded(warm)['twin{host="a"}'][0], LAST_HOUR)


def test_the_share_matched_is_reported(server):
    keys = 'twin{host="a"}', 'twin{host="b"}', 'disk_used{host="a"}', 'load{host="a"}'
    warm = WarmStart(settings_for(server.url), live(*keys), END)
    assert list(loaded(warm)) == ['twin{host="a"}']
    assert "1 of 4 live series (25%)" in warm.report()
    assert "warm_start.select" in warm.report()


def test_names_labels_and_a_selection_can_be_given(server):
    given = {"names": {"temp": "tg_temp"}, "labels": {"host": "hostname"}}
    warm = WarmStart(settings_for(server.url, given), live('temp{host="a"}', 'temp{host="b"}'), END)
    assert [value[0] for _, value in loaded(warm).values()] == [1, 2]
    warm = WarmStart(settings_for(server.url, {"select": {"cluster": "us"}}), live('load{host="a"}'), END)
    assert set(loaded(warm)['load{host="a"}'][1]) == {9}


@pytest.mark.parametrize("format", ["influx", "telegraf"])
def test_telegrafs_field_called_value_finds_its_past(server, format):
    decoder = Decoder(format, Limits())
    written = {"name": "depth", "tags": {"host": "a"}, "fields": {"value": 1}}
    decoder.add(b"depth,host=a value=1" if format == "influx" else json.dumps(written).encode(), END)
    warm = WarmStart(settings_for(server.url, format=format), decoder.flush(), END)
    assert set(loaded(warm)['depth{host="a"}'][1]) == {4}


def test_weeks_without_data_cost_few_requests(start_prometheus, monkeypatch):
    asked, ask = [], Client._ask
    monkeypatch.setattr(Client, "_ask", lambda *arguments: asked.append(arguments[1]) or ask(*arguments))
    server = start_prometheus(history=openmetrics({"young": (LAST_HOUR[-10:], 1)}))
    warm = WarmStart(settings_for(server.url, {"history": "4w"}), live("young"), END)
    assert len(loaded(warm)["young"][0]) == 10
    assert asked.count("query_range") == 2


def test_otlp_sums_and_histograms_find_their_past(server):
    def metric(name, kind, temporality, **fields):
        points = [otlp_point(END + n * 30 * SECOND, {"http.route": "/a"}, **fields) for n in range(2)]
        options = {"isMonotonic": True} if kind == "sum" else {}
        return otlp_metric(name, kind, points, aggregationTemporality=temporality, **options)

    metrics = metric("http.sent", "sum", 2), metric("jobs", "sum", 1), metric("http.duration", "histogram", 2)
    resource = {
        "service.name": "api",
        "service.namespace": "shop",
        "service.instance.id": "1",
        "host.name": "h",
    }
    decoder = Decoder("otlp", Limits())
    for service in ("api", "other"):
        decoder.add(otlp("otlp", *metrics, resource=resource | {"service.name": service}), 0)
    warm = WarmStart(settings_for(server.url, format="otlp"), decoder.flush(), END)
    series = loaded(warm)
    assert all('host.name="h"' in key and 'service.name="api"' in key for key in series)
    assert {key.partition("{")[0]: value[-1] for key, (_, value) in series.items()} == {
        "http.sent": 3 * ELAPSED[-1],
        "jobs": 2,
        "http.duration_rate": 4,
        "http.duration_mean": 1.5,
        "http.duration_p50": 1.5,
        "http.duration_p99": 2,
    }
    assert (warm.matched, warm.total) == (3, 6)


def test_pods_that_are_gone_are_loaded_only_for_an_aggregate(server):
    sample = live('queue{pod="new",service="api"}')
    assert list(loaded(WarmStart(settings_for(server.url), sample, END))) == sample.keys
    settings = settings_for(server.url, shape=[{"aggregate": "sum", "by": ["service"]}])
    shaper = Shaper(settings)
    sums = Batch.join([shaper.process(batch) for batch in WarmStart(settings, sample, END).batches()])
    assert (sums.keys, set(sums.value)) == (['queue{service="api"}'], {3})
    assert len(sums) >= 57


def test_a_query_is_read_in_chunks(server):
    source = settings_for(server.url).warm_start
    batches = list(query_batches(source, "sum by (host) (web_hits) * 2", MONDAY, MONDAY + 2 * WEEK, MINUTE))
    whole = Batch.join(batches)
    assert (len(batches), whole.keys) == (3, ['query{host="a"}'])
    assert np.array_equal(whole.value, 2 * TRAFFIC.value[: 2 * WEEK // MINUTE + 1])
    [odd] = query_batches(
        source, "odd or -odd or (sum(odd) * 0) or min(-odd) by (x)", END - 1, END - 1, MINUTE
    )
    assert sorted(map(str, odd.value)) == ["inf", "nan"]
    assert 'odd{text="+Inf"}' in odd.keys


def test_a_query_that_loads_too_many_samples_is_narrowed(start_prometheus):
    times = TRAFFIC.time[:1000]
    wide = {f'wide{{n="{n}"}}': (times[-3:], 1) for n in range(400)}
    server = start_prometheus(
        history=openmetrics({"g": (times, 1), **wide}), flags=["--query.max-samples=300"]
    )
    settings, end = settings_for(server.url, {"history": "1d"}), MONDAY + 1000 * MINUTE
    assert len(Batch.join(query_batches(settings.warm_start, "g", MONDAY, end - MINUTE, MINUTE))) == 1000
    warm = WarmStart(settings, live("g", 'wide{n="1"}', 'wide{n="2"}', step=MINUTE), end)
    assert np.array_equal(loaded(warm)["g"][0], times)
    assert "a part of wide is left out" in warm.report() and "too many samples" in warm.report()
    alone = WarmStart(settings, live('wide{n="1"}', step=MINUTE), end)  # the server is asked for no other
    assert np.array_equal(loaded(alone)['wide{n="1"}'][0], times[-3:])


def test_an_incomplete_answer_is_asked_for_again_and_never_taken(webhook, monkeypatch):
    monkeypatch.setattr(prometheus, "_RETRY_SECONDS", (0,))
    partial = Reply(body=b'{"data":["a"],"warnings":["store eu-1 is down"]}')
    webhook.script(partial, Reply(body=b'{"data":["a","b"]}'), partial, partial)
    with Client(settings_for(webhook.url).warm_start) as client:
        assert client.names(0, 1) == {"a", "b"}
    with pytest.raises(MonitorError, match="incomplete answer: store eu-1 is down"):
        WarmStart(settings_for(webhook.url), live("a"), END)


def failure(url, query="up", **options):
    with pytest.raises(MonitorError) as caught:
        list(query_batches(settings_for(url, options).warm_start, query, END - DAY, END, HOUR))
    return str(caught.value)


def test_faults_are_named_and_secrets_are_not(server, monkeypatch):
    monkeypatch.setattr(prometheus, "_RETRY_SECONDS", ())
    assert "parse error" in failure(server.url, "sum(")
    assert "before /api/v1" in failure(f"{server.url}/api/v1")
    text = failure(f"http://me:hunter2@{free_address()}/hunter2?key=hunter2")
    assert "cannot reach" in text
    assert "hunter2" not in text


@pytest.mark.parametrize(
    ("login", "header"), [({"token": "t"}, "Bearer t"), ({"username": "a", "password": "b"}, "Basic YTpi")]
)
def test_the_login_is_sent_and_a_busy_server_is_asked_again(webhook, login, header):
    webhook.script(503, Reply(401))
    assert "refused the login" in failure(webhook.url, headers={"X-Scope-OrgID": "one"}, **login)
    assert [(r.headers["Authorization"], r.headers["X-Scope-OrgID"]) for r in webhook.requests] == [
        (header, "one")
    ] * 2
