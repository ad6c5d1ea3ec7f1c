"""Shards that share the shaping make what one shaper makes, through crashes and moves of its state."""

import json
import random
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, SECOND
from monitor.daemon.gate import SCORING, Gate
from monitor.daemon.meters import Meters
from monitor.daemon.shaping import Shaping
from monitor.daemon.shards import Router, shapes
from monitor.daemon.sources.source import Place
from monitor.daemon.upgrade import plant
from monitor.decode import Decoder
from monitor.shape.shaper import STAGES, Shaper
from monitor.store.records import READING, Change, Entry, Mark, seal, unseal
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
    """Two logs and the notes."""

    def __init__(self, number, shards):
        self.number, self.shards, self.log, self.to_score, self.notes = number, shards, [], [], {}
        self.note, self.trimmed = self.notes.get, -1

    def unshaped(self, after):
        assert after >= self.trimmed
        return self

    def read(self, after):
        return [(at, unseal(sealed, Entry)) for at, sealed in enumerate(self.log) if at > after], True

    def trim(self, through):
        self.trimmed = through

    def write(self, change):
        for number, entry in change.entries:
            shard = self.shards[number]
            (shard.to_score if entry.stage is None else shard.log).append(seal(entry))
        self.notes |= change.notes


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
    router.period = 0
    shards += [Shard(number, shards) for number in range(SHARDS)]

    def start(number):
        return Shaping(SETTINGS, shards[number], router, Meters(CollectorRegistry()))

    def work(number):
        if chance.random() < 0.1:
            shapers[number] = start(number)
        shapers[number].step()
        if chance.random() < 0.1:
            shapers[number].write(checkpoint=True)

    made = rows_of(single.process(first))
    for shard in shards:
        plant(SETTINGS, shard, router, Place(first.clock, first.clock), single, [])
    shapers = list(map(start, range(SHARDS)))
    for batch in middle:
        for number in chance.sample(range(SHARDS), SHARDS):
            mark = Mark(number, READING, batch.clock, batch.clock, stages=frozenset(STAGES))
            points = router.divide(batch if number == 0 else Batch.tick(batch.clock))
            shards[number].write(Change(points + router.marked(mark)))
            work(chance.randrange(SHARDS))
    for number in [*range(SHARDS)] * 3:
        work(number)
    merged = Shaper(SETTINGS)
    for shard, shaper in zip(shards, shapers, strict=True):
        merged.load(shaper.shaper.dump(), partial(shapes, shard.number, SHARDS))
        assert {entry.stage for _, entry in shard.read(-1)[0] if entry.points} == {*STAGES}
        gate = Gate(SHARDS, None)
        made += [
            row for each in shard.to_score for step in gate.take(unseal(each, Entry)) for row in rows_of(step)
        ]
        made += rows_of(gate.waiting[SCORING].unreleased())
        assert gate.clock == middle[-1].clock
    made += rows_of(merged.process(last))

    expected = rows_of(Shaper(SETTINGS).process(whole.take(slice(None), last.clock)))
    assert {"top", "all_orders", "served:error_ratio", "served:rate", 'latency_rate{zone="z1"}'} <= {
        key for key, _, _ in expected
    }
    assert any("otel.scope.name" in key for key, _, _ in expected)
    assert rounded(made) == rounded(expected)


def rounded(rows):
    return sorted((key, time, round(value, 6)) for key, time, value in rows)
