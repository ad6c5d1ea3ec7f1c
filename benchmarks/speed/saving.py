"""Peak memory for each learned series, through a whole run that restores, scores and saves it."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks import traffic
from benchmarks.harness import MONITOR, Row
from benchmarks.learned import STEP, patterns
from benchmarks.rig import PATIENCE, peak_memory, rig

_NOTE = "the growth of the peak from {:,} to {:,} series"


def measure(quick):
    few, many = (1000, 4000) if quick else (4000, 24_000)
    runs = {"`run`": _embedded, "`run --store kafka`": _replica, "`replay --state`": _replay}
    for name, peak in runs.items():
        each = (peak(many, quick) - peak(few, quick)) / (many - few) / 1024
        yield Row(f"Peak memory a series, {name}", each, "KB", _NOTE.format(few, many), at_most=32)


def _embedded(count, quick):
    with rig(count, 2 * STEP, quick, pipeline={"lateness": "0"}) as bench:
        return _score_and_stop(bench, bench.monitor.start(PATIENCE))


def _replica(count, quick):
    with rig(count, 2 * STEP, quick, pipeline={"lateness": "0"}) as bench, bench.replicas(1) as (replica,):
        return _score_and_stop(bench, replica)


def _score_and_stop(bench, monitor):
    bench.producer.send_until(bench.producer.start + 2 * STEP)
    monitor.poll(lambda: monitor.metric("monitor_points_total") >= bench.producer.sent, interval=1)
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
