"""From starting the process until it scores again, after a clean stop and after a crash."""

import time

from benchmarks.harness import Row
from benchmarks.learned import STEP
from benchmarks.rig import PATIENCE, rig
from monitor.core.clock import MINUTE, wall_clock

_KEPT_BACK = 16 * STEP


def measure(quick):
    count, minutes = (1000, 10) if quick else (10_000, 60)
    with rig(count, minutes * MINUTE + _KEPT_BACK, quick) as bench:
        producer, monitor, reached = bench.producer, bench.monitor, wall_clock() - _KEPT_BACK

        def restart():
            nonlocal reached
            reached += _KEPT_BACK // 2
            producer.send_until(reached)
            start = time.perf_counter()
            monitor.start(PATIENCE).poll(lambda: monitor.metric("monitor_points_total"), interval=0.1)
            return time.perf_counter() - start

        producer.send_until(reached)
        monitor.start(PATIENCE)
        bench.scored(producer.sent)
        monitor.kill()
        note = f"kill -9 after {minutes} minutes of points ({producer.sent:,}) since the last clean stop"
        yield Row(f"Recovery from a crash, {count:,} series", restart(), "s", note)
        start = time.perf_counter()
        monitor.stop(PATIENCE)
        yield Row(f"Clean stop, {count:,} series", time.perf_counter() - start, "s", "saves every model")
        yield Row(f"Clean restart, {count:,} series", restart(), "s", at_most=10)
