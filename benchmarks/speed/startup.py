"""How long the command takes to start."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import traffic
from benchmarks.harness import Row, run_monitor
from monitor.core.clock import MINUTE

_ROWS = 5000
_STEP = 5 * MINUTE


def measure(quick):
    repeats = 2 if quick else 5

    def best(name, target, *arguments):
        usage = min((run_monitor(*arguments) for _ in range(repeats)), key=lambda usage: usage.wall)
        return Row(name, usage.wall, "s", f"best of {repeats}; {usage.cpu:.2f} CPU-s", at_most=target)

    yield best("`monitor --help`", 0.3, "--help")
    times, rows = traffic.table(1, traffic.MONDAY, traffic.MONDAY + _ROWS * _STEP, _STEP)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "series.csv")
        pd.DataFrame({"timestamp": times // 1000, "value": rows[:, 0]}).to_csv(file, index=False)
        yield best(f"`replay` of {_ROWS:,} rows, once compiled", 5, "replay", file)
        if not quick:
            usage = run_monitor("replay", file, cores=2, NUMBA_CACHE_DIR=folder)
            yield Row("The same, compilation included", usage.wall, "s", f"{usage.cpu:.1f} CPU-s", at_most=20)
