"""Large fleets at a 15 s step on a real broker: cost, memory, scrapes, and the delay of alerts."""

import time
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from benchmarks.harness import Row
from benchmarks.learned import STEP
from benchmarks.rig import Sample, repeating, rig
from monitor.core.clock import HOUR, MINUTE, SECOND, wall_clock
from tests.support.webhook import Webhook

_SCRAPE_SECONDS = 15
_GB = 2**30


@dataclass
class Run:
    count: int
    backlog: Sample | None = None
    live: Sample | None = None
    scrapes: list[float] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)
    memory: int = 0
    snapshots: float = 0
    delays: list[float] = field(default_factory=list)

    @property
    def cost(self):
        return self.backlog.cpu / self.backlog.points * 1e6


def measure(quick):
    small = _run(1000 if quick else 10_000, quick)
    yield from _rows(small, scrape_target=0.25)
    large = _run(4000 if quick else 100_000, quick)
    yield from _rows(large, scrape_target=None)
    between = f"{large.count:,} series against {small.count:,}"
    yield Row(f"Cost per point, {between}", large.cost / small.cost, "times", at_most=2)
    each = (large.memory - small.memory) / (large.count - small.count) / 1024
    yield Row("The whole daemon's memory per further series", each, "KB", "at its peak, every series firing")


def _rows(run, scrape_target):
    size = f"{run.count:,} series"
    yield Row(f"{size}: cost per point", run.cost, "CPU-µs", f"a burst of {run.backlog.points:,.0f} points")
    note = f"{run.live.wall:.0f} s with the shift, scrapes and {run.snapshots:,.0f} snapshots"
    yield Row(f"{size}: processor use, live", run.live.cpu / run.live.wall, "cores", note, at_most=1)
    yield Row(f"{size}: greatest lag, live", max(run.lags), "s", "as seen by scrapes", at_most=STEP / SECOND)
    yield Row(f"{size}: peak memory", run.memory / _GB, "GB", at_most=8)
    yield Row(
        f"{size}: slowest scrape", max(run.scrapes), "s", f"of {len(run.scrapes)}", at_most=scrape_target
    )
    yield Row(f"{size}: share that paged for the shift", len(run.delays) / run.count, "", at_least=0.9)
    if run.delays:
        median, tail = np.percentile(run.delays, [50, 99])
        yield Row(f"{size}: produce to webhook, p99", tail, "s", f"median {median:.3f} s", at_most=1)


def _run(count, quick):
    """A burst of old points; then live traffic, calm at first, and then shifted for three steps."""
    run = Run(count)
    backlog, calm = (HOUR, 0) if quick else (8 * MINUTE, 5 * STEP)
    with Webhook() as webhook:
        receiver = {"type": "webhook", "url": webhook.url, "group_wait": "0", "group_max_wait": "0"}
        settings = {"pipeline": {"lateness": "0"}, "alerts": {"receivers": [receiver]}}
        with rig(count, backlog, quick, **settings) as bench:
            before = bench.warm_up()
            with bench.producer.live():
                run.backlog = bench.scored(bench.producer.due(wall_clock())) - before
                bench.scored(bench.producer.due(wall_clock()))  # what came meanwhile
                bench.producer.shift_at = shift = wall_clock() + calm
                _follow(bench.monitor, run, shift + 3 * STEP)
            bench.scored(bench.producer.sent)
            bench.monitor.poll(lambda: not bench.monitor.metric("monitor_alerts_undelivered"), interval=2)
        run.delays = list(_delays(webhook, shift / SECOND).values())
    return run


def _follow(monitor, run, end):
    def scrape():
        start = time.perf_counter()
        run.lags.append(monitor.metric("monitor_lag_seconds"))
        run.scrapes.append(time.perf_counter() - start)

    before = monitor.sample()
    with repeating(scrape, _SCRAPE_SECONDS):
        while wall_clock() < end:
            run.memory = max(run.memory, monitor.memory())
            time.sleep(0.5)
    run.live = monitor.sample() - before
    run.snapshots = monitor.metric("monitor_snapshots_total")


def _delays(webhook, shift):
    """For each series, the seconds from when its deciding point was due to be sent until its alert came."""
    delays = {}
    for request in webhook.accepted():
        for alert in request.json()["alerts"]:
            decided = datetime.fromisoformat(alert["at"]).timestamp()
            if (alert["kind"], alert["status"]) == ("anomaly", "firing") and decided >= shift:
                delays.setdefault(alert["series"], request.time - decided)
    return delays
