"""Half a million learned series at a 15 s step, live, in one process at its defaults."""

import time

from benchmarks.harness import Row
from benchmarks.learned import STEP
from benchmarks.rig import PATIENCE, peak_memory, rig
from monitor.core.clock import SECOND, wall_clock


def measure(quick):
    count, steps = (5000, 2) if quick else (500_000, 8)
    with rig(count, 0, quick, limits={"series": count}) as bench:
        monitor, producer, began = bench.monitor, bench.producer, time.monotonic()
        monitor.start(PATIENCE)
        yield Row(
            f"Restoring {count:,} series", monitor.sample().cpu, "CPU-s", f"{time.monotonic() - began:.0f} s"
        )
        producer.start = wall_clock()  # what the start took is a gap, not a backlog
        with producer.live():
            before, lags = bench.scored(count), []
            for _ in range(steps):
                time.sleep(STEP / SECOND)
                lags.append(monitor.metric("monitor_lag_seconds"))
            work = monitor.sample() - before
        note = f"{work.points:,.0f} points, with a scrape each step and snapshots at their usual pace"
        needed = work.cpu / work.points * count * SECOND / STEP
        yield Row("CPU a point, live", 1e6 * work.cpu / work.points, "µs", note)
        yield Row("Processor needed to keep up", needed, "cores", at_most=1)
        yield Row("Greatest lag", max(lags), "s", "as seen by scrapes", at_most=STEP / SECOND)
        yield Row("Peak memory", peak_memory(monitor.process.pid) / 1e9, "GB", at_most=14)
