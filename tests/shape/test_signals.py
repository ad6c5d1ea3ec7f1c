"""Raw metrics, as their libraries name them, become a service's signals with no rule."""

from itertools import pairwise

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.clock import HOUR
from monitor.pipeline import Pipeline
from tests.support.shaping import batch_of, rows_of, series_of, shaper


def signals(points, counters=(), **settings):
    made = series_of(shaper(signals=True, **settings).process(batch_of(points, counters)))
    assert {key for key, _, _ in points} <= made.keys(), "raw series are kept"
    return {key: values for key, values in made.items() if ":" in key.partition("{")[0]}


def counter(key, each_minute, minutes=range(10)):
    return [(key, minute, each_minute * minute) for minute in minutes]


def last(values):
    return pytest.approx(values[max(values)])


@pytest.mark.parametrize(
    ("name", "served", "mistaken", "failed"),
    [
        ("http_requests_total", 'code="200"', 'code="404"', 'code="503"'),
        ("traefik_service_requests_total", 'status="2xx"', 'status="4xx"', 'status="5xx"'),
        ("grpc_server_handled_total", 'grpc_code="OK"', 'grpc_code="NotFound"', 'grpc_code="Unavailable"'),
        ("rpc_calls_total", *(f'rpc_grpc_status_code="{code}"' for code in (0, 5, 14))),
        ("envoy_cluster_upstream_rq_xx", *(f'envoy_response_code_class="{digit}"' for digit in "245")),
        (
            "http_server_requests_seconds_count",
            'exception="None",outcome="SUCCESS",status="200"',
            'exception="BindException",outcome="CLIENT_ERROR",status="400"',
            'exception="IOException",outcome="SERVER_ERROR",status="500"',
        ),
        ("widgets_made_total", 'result="ok"', 'result="cancelled"', 'result="error"'),
        ("logins_total", 'success="true"', 'success="1"', 'success="false"'),
    ],
)
def test_a_status_label_gives_an_error_ratio_and_a_rate(name, served, mistaken, failed):
    keys = [f"{name}{{{labels}}}" for labels in (served, mistaken, failed)]
    points = [point for key, count in zip(keys, (510, 60, 30), strict=True) for point in counter(key, count)]
    made = {key.partition(":")[2]: last(values) for key, values in signals(points, keys).items()}
    assert made == {"error_ratio": 0.05, "rate": 10}


def test_a_failure_that_has_no_series_until_it_happens_counts_at_once():
    points = [*counter('jobs_total{status="ok"}', 100, range(30)), ('jobs_total{status="failed"}', 29, 300)]
    ratio = signals(points)["jobs:error_ratio"]
    assert (ratio[28], ratio[29]) == (0, 0.75)


@pytest.mark.parametrize("readings", [{1: 5000, 2: 5001, 3: 5000, 4: 5001}, {1: 5000, 2: 5000, 290: 5001}])
def test_a_count_that_slips_back_or_returns_after_hours_is_no_outage(readings):
    failed = [('jobs_total{status="failed"}', minute, count) for minute, count in readings.items()]
    assert (
        max(
            signals(counter('jobs_total{status="ok"}', 100, range(300)) + failed)["jobs:error_ratio"].values()
        )
        < 0.02
    )


@pytest.mark.parametrize(
    ("errors", "others", "key", "share"),
    [
        ("http_errors_total", ["http_requests_total"], "http", 0.1),
        ('mail_sends_failed_total{reason="dns"}', ["mail_sends_total"], "mail_send", 0.1),
        ("order_failures_total", ["orders_succeeded_total"], "order", 1 / 11),
        ("rpc_errors_total", ["rpc_calls_total", "rpc_duration_seconds_count"], "request", 0.1),
    ],
)
def test_an_error_counter_is_divided_by_its_total(errors, others, key, share):
    points = counter(errors, 10) + [point for other in others for point in counter(other, 100)]
    assert {k: last(v) for k, v in signals(points).items()} == {f"{key}:failure_ratio": share}


def test_counts_for_each_minute_give_a_ratio_but_states_do_not():
    points = [
        (f'{name}{{status="{status}"}}', minute, count * (3 - minute % 2))
        for name in ("payments", "nodes")
        for status, count in (("paid", 90), ("failed", 10))
        for minute in range(10)
    ]
    assert {key: last(values) for key, values in signals(points).items()} == {"payments:error_ratio": 0.1}


def test_a_histogram_gives_its_services_mean_and_tail_through_a_restart():
    points = []
    for pod, weight in (("a", 1), ("b", 3)):
        own = f'job="shop",pod="{pod}"'
        parts = {f"count{{{own}}}": 100, f"sum{{{own}}}": 10 * weight}
        below = {"0.1": 50, "0.5": 90, "1": 100, "+Inf": 100}
        parts |= {f'bucket{{job="shop",le="{le}",pod="{pod}"}}': count for le, count in below.items()}
        for part, each in parts.items():
            ages = [minute % 5 + 1 if pod == "b" else minute + 1 for minute in range(10)]
            points += [(f"api_duration_seconds_{part}", at, each * age) for at, age in enumerate(ages)]
    made = signals(points, rules=[{"match": "*_bucket", "ignore": True}])
    assert made.keys() == {f'api_duration_seconds:{name}{{job="shop"}}' for name in ("mean", "p95", "rate")}
    for name, value in (("mean", 0.2), ("p95", 0.75)):
        assert made[f'api_duration_seconds:{name}{{job="shop"}}'] == pytest.approx(
            dict.fromkeys(range(1, 10), value)
        )


def test_a_rule_can_say_that_a_histogram_is_a_latency():
    points, named = counter("bake_sum", 50) + counter("bake_count", 100), ["bake_sum", "bake_count"]
    assert not signals(points, named)
    assert last(signals(points, named, rules=[{"match": "bake_*", "role": "latency"}])["bake:mean"]) == 0.5


def test_only_its_pods_names_may_tell_two_services_apart():
    pods = ["cart-5d8f7c9b4-x2k9p", "cart-5d8f7c9b4-qq7zt", "mail-7c64b5d9f8-h4wns"]
    points = [point for pod in pods for point in counter(f'requests_total{{job="pods",pod="{pod}"}}', 60)]
    made = {key: last(values) for key, values in signals(points).items()}
    assert made == {
        f'requests:rate{{job="pods",workload="{name}"}}': n for name, n in (("cart", 2), ("mail", 1))
    }


def workers(label, lives):
    return [
        (f'busy_threads{{{label}="{name}",service="web"}}', minute, 40 + minute % 2)
        for name, (born, died) in enumerate(lives)
        for minute in range(born, died)
    ]


def test_a_label_whose_values_replace_each_other_is_rolled_up_whatever_its_name():
    made = signals(workers("slot", [(0, 70), (0, 90), (71, 240), (91, 240)]))
    assert list(made) == ['busy_threads:avg{service="web"}']
    assert made['busy_threads:avg{service="web"}'] == {minute: 40 + minute % 2 for minute in range(120, 240)}


def test_a_pods_version_is_learned_as_well():
    points = [
        (f'busy_threads{{pod="{version}{pod}",version="{version}"}}', minute, 40)
        for version, minutes in enumerate([range(40), range(40, 80), range(80, 150)])
        for pod in "ab"
        for minute in minutes
    ]
    assert list(signals(points)["busy_threads:avg"]) == list(range(120, 150))


@pytest.mark.parametrize(
    "lives",
    [
        [(0, 240), (0, 3), (5, 8), (10, 13), (15, 18)],  # some are seldom seen
        [(0, 70), (0, 90), (150, 240), (170, 240)],  # some left, and others came much later
        [(0, 70), (0, 90), (71, 240), (91, 240), *[(0, 240)] * 8],  # a few of many were replaced
    ],
)
def test_other_labels_are_kept(lives):
    assert not signals(workers("host", lives))


@pytest.mark.parametrize("rule", [{"mute": True}, {"ignore": True}, {"role": "resource"}])
def test_a_rule_can_keep_a_metric_out(rule):
    assert not signals(counter('requests_total{code="200"}', 60), rules=[{"match": "requests_total", **rule}])


@pytest.mark.parametrize("seed", range(3))
def test_a_thin_ratio_stays_calm_by_chance_and_shows_plain_failures_at_once(seed):
    random, outage = np.random.default_rng(seed), 3000
    calls = random.poisson(4, outage + 70)
    failed = random.binomial(calls, np.where(np.arange(len(calls)) // 10 == outage // 10, 0.9, 0.03))
    points = [
        (f'payments_total{{status="{status}"}}', minute, count)
        for status, counts in (("paid", calls - failed), ("failed", failed))
        for minute, count in enumerate(np.cumsum(counts))
    ]
    ratio = signals(points)["payments:error_ratio"]
    calm = [value for minute, value in ratio.items() if 20 < minute < outage]
    assert len(calm) < calls.sum() / 20 and max(calm) < 0.15
    alarm = min(minute for minute, value in ratio.items() if value >= 0.25 and minute > 20)
    assert outage <= alarm <= outage + 3
    assert sum(minute > outage + 10 for minute in ratio) >= 15, "it comes sooner while it recovers"


@pytest.mark.parametrize("seed", range(3))
def test_batching_and_restarts_change_no_signal(seed):
    random, points = np.random.default_rng(seed), []
    for task, (born, died) in enumerate([(0, 40), (0, 45), (41, 150), (44, 150), (100, 150)]):
        own, minutes = f'service="s",task="{task}"', np.arange(born, died) + random.random()
        keys = [
            f'rpc_seconds_{part}{{code="{code}",{own}}}' for part in ("count", "sum") for code in (200, 500)
        ]
        keys += [f'rpc_seconds_bucket{{le="{le}",{own}}}' for le in ("1", "+Inf")]
        for key in (*keys, f"db_errors_total{{{own}}}", f"db_calls_total{{{own}}}", f"cpu_total{{{own}}}"):
            counts = np.cumsum(random.poisson(30, len(minutes)))
            points += zip([key] * len(minutes), minutes, counts, strict=True)
    batch = batch_of(points)
    expected = rows_of(shaper(signals=True).process(batch))
    rows, state = [], shaper().dump()
    for start, stop in pairwise([0, *sorted(random.choice(len(batch), 40)), len(batch)]):
        step = shaper(signals=True)
        step.load(state)
        clock = int(batch.time[stop]) - int(random.integers(HOUR // 100)) if stop < len(batch) else None
        rows += rows_of(step.process(batch.take(slice(start, stop), clock)))
        state = step.dump()
    assert rows == expected
    rolled_up = {key.partition("{")[0].partition(":")[2] for key, _, _ in rows if "task" not in key}
    assert rolled_up == {"error_ratio", "failure_ratio", "rate", "mean", "p95", "avg"}


def test_at_the_default_limit_signals_give_way_to_raw_series():
    settings = parse_settings({})
    pipeline, raw = Pipeline(settings), [f'http_requests_total{{code="200",job="{n}"}}' for n in range(50)]
    for minute in range(4):
        pipeline.process(batch_of([(key, minute, 1000 * minute) for key in raw]))
    assert len(pipeline.engine.series()) >= 2 * len(raw), "each has signals"
    raw += [f'queue{{n="{n}"}}' for n in range(settings.limits.series - len(raw) - 10)]
    pipeline.process(batch_of([(key, 4, 4000) for key in raw]))
    held = set(pipeline.engine.series())
    assert held > set(raw) and len(held) == settings.limits.series
