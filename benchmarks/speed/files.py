"""`replay`'s memory on a file ten times as long, and the cost of its reading and its output."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import traffic
from benchmarks.harness import Row, cpu_time, run_monitor
from benchmarks.speed.replay import write_long_csv
from monitor.backtest.inputs import Reader
from monitor.backtest.replay import BATCH_POINTS, Replay
from monitor.backtest.run import ScoresFile
from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, WEEK

_WITH_PEAK = """
from monitor.cli import main
main(standalone_mode=False)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
"""The usual count of a child's memory begins at its parent's."""


def measure(quick):
    count = 10 if quick else 100
    times, rows = traffic.table(count, traffic.MONDAY, traffic.MONDAY + 10 * WEEK, MINUTE)
    week = len(times) // 10
    writers = {"long CSV": write_long_csv, "wide CSV": _write_wide_csv, "JSON lines": _write_json_lines}
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short"), Path(folder, "long")
        for kind, write in writers.items():
            write(short, times[:week], rows[:week])
            write(long, times, rows)
            run_monitor("replay", short)  # compiles
            low, high = _peak(short), _peak(long)
            note = f"{low:,.0f} and {high:,.0f} MB; {count} per-minute series for 1 and 10 weeks"
            yield Row(f"{kind}: peak memory, ten times as long", high / low, "times", note, at_most=1.3)

            ours = cpu_time(lambda: list(Reader(Settings()).read(short).batches(BATCH_POINTS)), 3)
            peer = cpu_time(lambda kind=kind: _by_pandas(short, kind), 3)
            yield Row(f"{kind}: reading, time over pandas'", ours / peer, "x", _each(ours, week * count))

        results = [result for _, result in Replay(Settings()).play(Reader(Settings()).read(short))]
    ours = cpu_time(lambda: list(map(ScoresFile(io.BytesIO()).add, results)), 3)
    columns = ["time", "series", "value", "expected", "lower", "upper", "lof", "iforest", "score", "state"]
    peer = cpu_time(lambda: [pd.DataFrame({c: r.rows[c] for c in columns}).to_csv() for r in results])
    yield Row("--scores, time over pandas' to_csv", ours / peer, "x", _each(ours, week * count))


def _each(seconds, points):
    return f"{seconds / points * 1e6:.2f} µs a point"


def _peak(file):
    command = [sys.executable, "-c", _WITH_PEAK, "replay", file]
    return int(subprocess.check_output(command).split()[-1]) / 1024


def _by_pandas(file, kind):
    return pd.read_json(file, lines=True) if kind == "JSON lines" else pd.read_csv(file)


def _write_wide_csv(file, times, rows):
    pd.DataFrame(rows, pd.to_datetime(times, unit="ms").rename("time")).add_prefix("metric_").to_csv(file)


def _write_json_lines(file, times, rows):
    templates = [traffic.message_template(number) + b"\n" for number in range(rows.shape[1])]
    with file.open("wb") as lines:
        for time, row in zip(times.tolist(), rows, strict=True):
            lines.writelines(
                each % (time, value) for each, value in zip(templates, row.tolist(), strict=True)
            )
