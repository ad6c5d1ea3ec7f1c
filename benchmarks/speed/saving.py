"""Peak memory for each series, through a whole run that restores, scores and saves it."""

import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks import traffic
from benchmarks.harness import MONITOR, Row
from benchmarks.learned import STEP, patterns
from benchmarks.rig import PATIENCE, peak_memory, rig

_NOTE = "the growth of the peak from {:,} to {:,} series"
_CHARTED = 70
"""Steps. They fill the page's trace of recent points, and give a constant its stored model."""


def measure(quick):
    few, many = (1000, 4000) if quick else (10_000, 30_000)
    runs = {
        "a learned series, `run`": (_embedded, 32),
        "a learned series, `run --store kafka`": (_replica, 32),
        "a learned series, `replay --state`": (_replay, 32),
        "a learned series with a full chart, `run`": (partial(_embedded, steps=_CHARTED), 32),
        "a newborn series, `run`": (partial(_embedded, taught=False), 2),
        "a constant series, `run`": (partial(_embedded, steps=_CHARTED, taught=False, constant=True), 2),
        "a muted series, `run`": (
            partial(_embedded, steps=_CHARTED, taught=False, rules=[{"mute": True}]),
            2,
        ),
    }
    for name, (peak, target) in runs.items():
        each = (peak(many, quick) - peak(few, quick)) / (many - few) / 1024
        yield Row(f"Peak memory for {name}", each, "KB", _NOTE.format(few, many), at_most=target)


def _embedded(count, quick, steps=2, taught=True, constant=False, **settings):
    with rig(count, steps * STEP, quick, taught, pipeline={"lateness": "0"}, **settings) as bench:
        bench.producer.constant = constant
        return _score_and_stop(bench, bench.monitor.start(PATIENCE), steps)


def _replica(count, quick):
    with rig(count, 2 * STEP, quick, pipeline={"lateness": "0"}) as bench, bench.replicas(1) as (replica,):
        return _score_and_stop(bench, replica, 2)


def _score_and_stop(bench, monitor, steps):
    """Two steps at a time, since a backlog takes memory by its own length."""
    for step in range(2, steps + 1, 2):
        bench.producer.send_until(bench.producer.start + step * STEP)
        monitor.poll(lambda: monitor.metric("monitor_points_total") >= bench.producer.sent, interval=0.5)
    monitor.process.terminate()
    return _peak_at_exit(monitor.process)


def _replay(count, quick):
    learned = patterns(quick)
    with tempfile.TemporaryDirectory() as folder:
        state, file = Path(folder, "state"), Path(folder, "points.jsonl")
        learned.save_clones(count, state)
        _, (values,) = traffic.table(learned.count, learned.reached, learned.reached + STEP, STEP)
        lines = (
            traffic.message_template(number) % (learned.reached, values[number % learned.count])
            for number in range(count)
        )
        file.write_bytes(b"\n".join(lines))
        with subprocess.Popen(
            [*MONITOR, "replay", file, "--state", state], stdout=subprocess.DEVNULL
        ) as replay:
            return _peak_at_exit(replay)


def _peak_at_exit(process):
    """The usage that the system reports for a child would include this process's own peak."""
    peak = 0
    while process.poll() is None:
        with suppress(IndexError):  # it is just ending
            peak = peak_memory(process.pid)
        time.sleep(0.02)
    if process.returncode:
        raise ChildProcessError(f"the monitor exited with status {process.returncode}")
    return peak
