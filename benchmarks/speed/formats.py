"""Decoding each format and shaping series, beside json.loads of the same points."""

import json
from typing import get_args

import numpy as np

from benchmarks.harness import Row, cpu_time
from monitor.config.formats import FORMAT_NAMES, Events, FieldMapping, Format, SchemaType
from monitor.config.limits import Limits
from monitor.config.server import Prometheus
from monitor.config.types import Secret
from monitor.core.batch import Batch
from monitor.core.clock import SECOND
from monitor.core.series import series_key
from monitor.decode import Decoder
from monitor.prometheus.client import Client
from monitor.prometheus.queries import Queries
from tests.support.messages import message, otlp, otlp_metric, otlp_point, remote_write
from tests.support.registry import Registry
from tests.support.shaping import START, shaper
from tests.support.webhook import Reply, Webhook

ROUNDS = 20
STEP = 15 * SECOND
OTLP_POINTS = 100
"""A Collector, like Prometheus, batches many points into a message."""
BATCH_POINTS = 10_000
MAPPED = Format(mapping=FieldMapping(name="name", labels=("labels",), timestamp="timestamp"))
ORDERS = Events(name="orders", timestamp="at", by=("country",), sum=("amount",))
SERIALIZED = 2000
RULES = {
    "no rule": [],
    "rename_labels": [{"rename_labels": {"pod": "instance"}}],
    "sum by service": [{"aggregate": "sum", "by": ["service"]}],
    "ratio": [{"name": "r", "ratio": {"numerator": '{pod=~".*0"}', "denominator": "*"}, "by": ["service"]}],
}


def measure(quick):
    for series in (100, 1000) if quick else (1000, 10_000):
        labels = [{"pod": f"pod-{n}", "service": f"service-{n % 20}", "zone": "eu-1"} for n in range(series)]
        noise = np.random.default_rng(0).uniform(0, 9, (ROUNDS, series)).cumsum(axis=0).round(3).tolist()
        points = [
            (each, START + r * STEP, v)
            for r in range(ROUNDS)
            for each, v in zip(labels, noise[r], strict=True)
        ]
        native = _messages("json", points)
        peer = cpu_time(lambda native=native: all(map(json.loads, native)), 3)

        def row(work, seconds, series=series, peer=peer):
            note = f"{seconds / series / ROUNDS * 1e6:.2f} µs a point; {series:,} series"
            return Row(f"{work}: time over json.loads", seconds / peer, "x", note)

        for format in FORMAT_NAMES:
            yield row(format, _decoding(format, _messages(format, points)))
        yield row("json with a mapping", _decoding(MAPPED, native))
        yield row("otlp histograms, shaped", _decoding("otlp", _histograms(points), shape=True))
        for kind, (format, messages) in _orders(points).items():
            yield row(f"{kind} events, counted and summed", _decoding(format, messages, shape=True))
        yield row("a Prometheus query's history", _querying(labels, noise, ROUNDS))
        yield row("a Prometheus query, step by step", _querying(labels, noise, 1))
        keys, times, values = zip(
            *((series_key("web_total", own), t, v) for own, t, v in points), strict=True
        )
        whole = Batch.of(keys, times, values)
        batches = [whole.take(slice(n, n + BATCH_POINTS)) for n in range(0, len(whole), BATCH_POINTS)]
        for name, rules in RULES.items():
            yield row(f"shaping, {name}", _shaping(rules, batches))


def _orders(points):
    """Each kind's format and messages. The registry runs until the process ends."""
    registry, made = Registry().start(), {}
    orders = [{"at": time, "country": labels["service"], "amount": value} for labels, time, value in points]
    for kind in ("json", *get_args(SchemaType)):
        if kind == "json":
            made[kind] = Format(events=ORDERS), [json.dumps(order).encode() for order in orders]
        else:
            write = registry.order_writer(kind)
            some = [write(order)[0] for order in orders[:: len(orders) // SERIALIZED]]  # they are slow
            messages = [each for each in some for _ in range(len(orders) // SERIALIZED)]
            made[kind] = Format(type=kind, registry=registry.url, events=ORDERS), messages
    return made


def _messages(format, points):
    if format == "remote-write":
        series = [({"__name__": "web_hits"} | labels, [(time, value)]) for labels, time, value in points]
        return [remote_write(series[n : n + OTLP_POINTS]) for n in range(0, len(series), OTLP_POINTS)]
    if not format.startswith("otlp"):
        return [message(format, "web_hits", *point) for point in points]
    return _batched(
        format, "gauge", [otlp_point(time, labels, asDouble=value) for labels, time, value in points]
    )


def _histograms(points):
    bounds = list(range(14))
    written = [
        otlp_point(time, labels, count=15 * int(v), sum=v, explicitBounds=bounds, bucketCounts=[int(v)] * 15)
        for labels, time, v in points
    ]
    return _batched("otlp", "histogram", written)


def _batched(format, kind, points):
    starts = range(0, len(points), OTLP_POINTS)
    return [otlp(format, otlp_metric("web_hits", kind, points[n : n + OTLP_POINTS])) for n in starts]


def _decoding(format, messages, shape=False):
    """With the series already known, as they are after a daemon's first step."""
    decoder = Decoder(format, Limits())

    def decode():
        assert not list(decoder.add_all((0, 0, each) for each in messages))
        batch = decoder.flush()
        if shape:
            shaper(format=format).process(batch)

    return cpu_time(decode, 3)


def _querying(labels, values, steps):
    """From a server on loopback that has its answer ready, with so many steps in each request."""
    result = [
        {
            "metric": {"__name__": "web_hits", **own},
            "values": [[(START + r * STEP) // SECOND, str(values[r][n])] for r in range(steps)],
        }
        for n, own in enumerate(labels)
    ]
    with (
        Webhook(Reply(body=json.dumps({"data": {"result": result}}).encode())) as server,
        Client(Prometheus(url=Secret(server.url))) as client,
    ):
        queries, end = Queries(client, {"hits": "web_hits"}), START + (steps - 1) * STEP
        return cpu_time(lambda: [queries.read(START, end, STEP) for _ in range(ROUNDS // steps)], 3)


def _shaping(rules, batches):
    """From a cold start: learning of each series is counted."""
    return cpu_time(lambda: list(map(shaper(*rules).process, batches)), 3)
