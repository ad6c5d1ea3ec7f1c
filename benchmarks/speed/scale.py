"""Replicas on the Kafka store: how evenly they share the work, and what the store costs."""

import time
from contextlib import nullcontext

from benchmarks.harness import Row
from benchmarks.learned import STEP
from benchmarks.rig import PATIENCE, rig

_SERIES = 6000
_SHARES = {3: 40, 6: 22}
_SUM = {"name": "total", "aggregate": "sum", "by": ["service"], "keep_source": True}
_IDLE_SECONDS = 20


def measure(quick):
    steps = 50 if quick else 400
    (embedded,) = _work(steps, quick, None)
    (alone,) = _work(steps, quick, 1)
    note = f"a backlog of {embedded.points:,.0f} messages of {_SERIES:,} learned series"
    yield Row("CPU a point, embedded store", _cost([embedded]), "µs", note)
    yield Row(
        "The Kafka store against it", _cost([alone]) / _cost([embedded]), "times", "6 shards", at_most=1.5
    )
    yield Row("One idle replica with 6 shards", _idle(quick), "cores")
    for count, target in _SHARES.items():
        yield _share(f"{count} replicas", _work(steps, quick, count), target)
    shaped = _work(steps, quick, 6, format="otlp-json", shape=[_SUM])
    yield _share("6 replicas, on OpenTelemetry points that are all summed too", shaped, _SHARES[6])


def _share(whose, work, target):
    share = 100 * max(each.cpu for each in work) / sum(each.cpu for each in work)
    note = f"together {_cost(work):.1f} µs a point"
    return Row(f"Share of all CPU on the busiest of {whose}", share, "%", note, at_most=target)


def _idle(quick):
    with rig(1, 0, quick) as bench, bench.replicas(1) as (replica,):
        before = replica.sample()
        time.sleep(_IDLE_SECONDS)
        spent = replica.sample() - before
    return spent.cpu / spent.wall


def _cost(work):
    return 1e6 * sum(each.cpu for each in work) / sum(each.points for each in work)


def _work(steps, quick, replicas, **settings):
    """What each process spends on a backlog, once it has scored a step and so has loaded all its code."""
    with (
        rig(_SERIES, (steps + 1) * STEP, quick, pipeline={"lateness": "2s"}, **settings) as bench,
        bench.replicas(replicas) if replicas else nullcontext([bench.monitor.start(PATIENCE)]) as monitors,
    ):

        def scored(end):
            bench.producer.send_at_once(end)
            monitors[0].poll(lambda: _points(monitors) >= bench.producer.sent, interval=2)
            return [monitor.sample() for monitor in monitors]

        before = scored(bench.producer.start + STEP)
        after = scored(bench.producer.start + (steps + 1) * STEP)
    return [later - earlier for later, earlier in zip(after, before, strict=True)]


def _points(monitors):
    return sum(monitor.metric("monitor_points_total") for monitor in monitors)
