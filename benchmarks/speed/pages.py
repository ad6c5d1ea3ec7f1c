"""the live state, a scrape beside prometheus-client's gauges, and the report."""

import io
import time
import tracemalloc
from collections import Counter
from itertools import count

import numpy as np
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.harness import Row, cpu_time
from monitor.config.settings import Settings
from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.scores import Result
from monitor.core.series import split_key
from monitor.web.report import Report
from tests.web.samples import NOW, Site, scored

STEP = 15 * SECOND
ROUNDS = 40
FAMILIES = ("score", "value", "expected", "lower", "upper", "firing", "lof", "iforest")
LABELS = ("metric", "host", "service", "zone")


def measure(quick):
    usual = 1000 if quick else 10_000
    Site().live.update(scored("compile"))
    yield from _small_batches()
    yield from _memory(usual)
    for series in (usual, 10 * usual):
        site, keys = Site(metrics={"max_series": usual}), _keys(series)
        yield from _updates(site, keys)
        with site.serving() as client:
            yield from _scrapes(site, client, keys, with_peer=series == usual)
    for series, points in ((10, 3 * usual), (100, 3 * usual), (usual, 300)):
        yield from _report(_keys(series), points)


def _keys(series):
    return [f'http_requests{{host="web-{n}",service="api-{n % 50}",zone="z{n % 3}"}}' for n in range(series)]


def _noisy(keys, times, seed):
    random, size = np.random.default_rng(seed), max(len(keys), np.size(times))
    levels = {name: random.normal(100, 10, size) for name in ("value", "expected", "lower", "upper")}
    return scored(keys, times, random.exponential(0.15, size), **levels)


def _updates(site, keys):
    """One point a series, in an order that changes: the worst case for the caches."""
    site.live.update(_noisy(keys, NOW, 0))
    seconds = 0
    for turn in range(1, ROUNDS + 1):
        result = _noisy(
            np.random.default_rng(turn).permutation(np.array(keys, object)), NOW + turn * STEP, turn
        )
        seconds += cpu_time(lambda result=result: site.live.update(result))
    yield Row(
        "LiveState.update",
        seconds / ROUNDS / len(keys) * 1e6,
        "µs a point",
        f"{len(keys):,} series",
        at_most=0.5,
    )


def _small_batches():
    live, keys = Site().live, _keys(10)
    results = [_noisy(keys, NOW + turn * STEP, turn) for turn in range(1000)]
    seconds = cpu_time(lambda: [live.update(result) for result in results])
    yield Row("LiveState.update, small batches", seconds / len(results) * 1e6, "µs a batch", "10 points")


def _memory(series):
    site = Site()
    tracemalloc.start()
    keys = _keys(series)
    for turn in range(100):
        site.live.update(_noisy(keys, NOW + turn * 6 * HOUR, turn))
    site.exposition.render()
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    yield Row(
        "LiveState's memory",
        size / series,
        "bytes a series",
        f"{series:,} varying series, with keys and labels",
    )


def _scrapes(site, client, keys, with_peer):
    """The CPU time is that of both ends of the connection, gzip included."""
    note = f"{len(keys):,} series, {site.settings.metrics.max_series:,} exported"
    yield Row("First scrape", cpu_time(lambda: client.get("/metrics")), "s", note)
    seconds = cpu_time(lambda: client.get("/metrics"), 5)
    yield Row("Scrape", seconds, "s", note, at_most=0.25)
    yield Row("Scoring is locked out for", cpu_time(site.live.table, 5) * 1e3, "ms at most", note)
    if with_peer:
        ratio = cpu_time(_gauges(keys), 2) / cpu_time(site.exposition.render, 5)
        yield Row("Rendering against prometheus-client's gauges", ratio, "times as fast", note)


def _gauges(keys):
    registry, values = CollectorRegistry(), count(0.123456789)
    gauges = [Gauge(f"anomaly_{family}", family, LABELS, registry=registry) for family in FAMILIES]
    for name, labels in map(split_key, keys):
        for gauge in gauges:
            gauge.labels(metric=name, **labels).set(next(values))
    return lambda: generate_latest(registry)


def _report(keys, points):
    rows = _noisy(keys, np.repeat(NOW + MINUTE * np.arange(points), len(keys)), 0).rows
    report, file, start = Report("benchmark", Settings()), io.StringIO(), time.process_time()
    for piece in np.array_split(rows, 1 + len(rows) // 50_000):
        report.add(Result(keys, piece))
    report.write(file, Counter(), [])
    note = f"{len(keys):,} series of {points:,} points"
    yield Row("Report", (time.process_time() - start) / len(rows) * 1e6, "µs a point", note)
    yield Row("Report's size", len(file.getvalue()) / 1e6, "MB", note)
