"""Shards that share the shaping make what one shaper makes, through crashes and moves of its state."""

import json
import random
from collections import defaultdict

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, SECOND
from monitor.daemon.meters import Meters
from monitor.daemon.shaping import GuardedShaper, ShapingShard
from monitor.daemon.shards import Router
from monitor.decode import Decoder
from monitor.shape.shaper import STAGES, Shaper
from monitor.store.records import Entry, Progress, seal, unseal
from tests.support.messages import otlp, otlp_metric, otlp_point
from tests.support.shaping import START, rows_of

SHARDS = 3
ORDERS = {"name": "orders", "timestamp": "at", "by": ["country"], "sum": ["amount"], "quantiles": ["amount"]}
SETTINGS = parse_settings(
    {
        "format": {"events": ORDERS},
        "shape": [
            {"match": "load", "rename_labels": {"zone": "area"}},
            {"match": "load", "name": "by_area", "by": ["area"], "aggregate": "sum", "keep_source": True},
            {"match": "by_area", "name": "top", "by": [], "aggregate": "max", "keep_source": True},
            {"match": "latency_rate", "by": ["zone"], "aggregate": "sum"},
            {"match": "orders_count", "name": "all_orders", "by": [], "aggregate": "sum"},
        ],
    }
)


def traffic(chance):
    """Half an hour of orders, and of gauges, histograms, two scopes and a delta sum that is often idle."""
    metrics, orders, counts = [], [], defaultdict(int)
    for time in range(START, START + 30 * MINUTE, 20 * SECOND):
        for host in range(8):
            at, resource = time + 100 * host, {"host": f"h{host}", "zone": f"z{host % 4}"}
            count = counts[host] = counts[host] + chance.randrange(1, 9)
            reading = otlp_point(at, count=count, sum=count, explicitBounds=[1], bucketCounts=[count, 0])
            load = otlp_metric("load", "gauge", [otlp_point(at, asInt=chance.randrange(90, 99))])
            jobs = [otlp_point(at, start=at - 20 * SECOND, asInt=3)] * (chance.random() < 0.7)
            own = otlp_metric("latency", "histogram", [reading], aggregationTemporality=2)
            delta = otlp_metric("jobs", "sum", jobs, aggregationTemporality=1)
            codes = [otlp_point(at, {"code": c}, asInt=count * n) for c, n in (("200", 90), ("500", host))]
            served = otlp_metric("served", "sum", codes, aggregationTemporality=2, isMonotonic=True)
            metrics.append(otlp("otlp-json", load, own, delta, resource=resource))
            metrics.append(otlp("otlp-json", served | {"unit": "{request}"}, resource={"pod": f"p{host}"}))
            metrics += [otlp("otlp-json", load, resource=resource, scope="other")] * (host == 5)
            order = {"at": at, "country": chance.choice("ABCDE"), "amount": chance.randrange(9)}
            orders.append(json.dumps(order).encode())
    batches = []
    for format, messages in (("otlp-json", metrics), (SETTINGS.format, orders)):
        decoder = Decoder(format, SETTINGS.limits)
        assert not list(decoder.add_all((0, 0, message) for message in messages))
        batches.append(decoder.flush())
    whole = Batch.join(batches)
    return whole.take(np.argsort(whole.time, kind="stable"))


class Shard:
    """A log and its notes."""

    def __init__(self, shards):
        self.shards, self.log, self.notes, self.stored = shards, [], {}, Progress()
        self.note = self.notes.get

    def progress(self):
        return self.stored

    def read(self, after):
        return [(at, unseal(sealed, Entry)) for at, sealed in enumerate(self.log) if at > after], True

    def forward(self, entries, report=None, notes={}):  # noqa: B006
        for number, entry in entries:
            self.shards[number].log.append(seal(entry))
        self.notes |= notes

    def commit(self, progress, events, snapshots, forget, notes):
        self.stored = progress
        self.notes |= notes


@pytest.mark.parametrize("seed", range(3))
def test_one_shaper_then_three_that_crash_then_one(seed):
    chance = random.Random(seed)
    whole = traffic(chance)
    marks = sorted(chance.sample(range(START, START + 30 * MINUTE), 30))
    first, *middle, last = (
        whole.take((after < whole.time) & (whole.time <= mark), mark)
        for after, mark in zip([0, *marks], [*marks, START + 31 * MINUTE], strict=True)
    )
    router, single, shards = Router(SETTINGS, SHARDS), Shaper(SETTINGS), []
    shards += [Shard(shards) for _ in range(SHARDS)]

    def start(number):
        meters = Meters(CollectorRegistry())
        return ShapingShard(SETTINGS, shards[number], (number, SHARDS), lambda: router, meters)

    def tell_all(entry):
        shards[0].forward([(number, entry) for number in range(SHARDS)])
        for number, shard in enumerate(shards):
            if chance.random() < 0.2:
                shapers[number] = start(number)
            entries, _ = shapers[number].read(shard.stored.covered)
            if chance.random() < 0.2:
                shapers[number].commit(Progress(covered=entries[-1][0]))

    made, shapers = rows_of(single.process(first)), list(map(start, range(SHARDS)))
    tell_all(Entry(shaper=single.dump()))
    for batch in middle:
        shards[0].forward(router.divide(batch))
        for stage in STAGES:
            tell_all(Entry(marks={stage: (batch.clock, batch.clock)}))
    merged = Shaper(SETTINGS)
    for shard, shaper in zip(shards, shapers, strict=True):
        merged.load(shaper.shaper.dump(), shaper.mine)
        entries = [entry for _, entry in shard.read(-1)[0] if entry.points]
        assert {entry.stage for entry in entries} == {*STAGES, None}
        made += [row for entry in entries if entry.stage is None for row in rows_of(entry.points.batch())]
    made += rows_of(merged.process(last))

    expected = rows_of(Shaper(SETTINGS).process(whole.take(slice(None), last.clock)))
    assert {"top", "all_orders", "served:error_ratio", "served:rate", 'latency_rate{zone="z1"}'} <= {
        key for key, _, _ in expected
    }
    assert any("otel.scope.name" in key for key, _, _ in expected)
    assert rounded(made) == rounded(expected)


def test_late_points_call_for_a_checkpoint_only_once_the_clock_has_moved_on():
    def late_point(clock):
        shaper.shape(Batch.of(["load"], [START], [1.0], clock))
        return shaper.unrepeatable

    shaper = GuardedShaper(SETTINGS)
    shaper.shape(Batch.tick(START))
    shaper.dump()
    assert [late_point(START + passed) for passed in (0, 0, SECOND, SECOND)] == [False, False, False, True]


def rounded(rows):
    return sorted((key, time, round(value, 6)) for key, time, value in rows)
