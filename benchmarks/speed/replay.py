"""`monitor replay` on per-minute series, beside three other ways to score them."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import traffic
from benchmarks.harness import Row, run_monitor
from benchmarks.peers import random_cut_forest, streaming
from monitor.core.clock import DAY, MINUTE, WEEK

_RATE = "points/CPU-s"


def measure(quick):
    count, span = (10, WEEK) if quick else (100, 3 * WEEK)
    sample = 200 if quick else 1000
    times, rows = traffic.table(count, traffic.MONDAY, traffic.MONDAY + span, MINUTE)
    with tempfile.TemporaryDirectory() as folder:
        file, small = Path(folder, "fleet.csv"), Path(folder, "small.csv")
        write_long_csv(file, times, rows)
        write_long_csv(small, times, rows[:, :1])
        run_monitor("replay", small)  # compiles
        one, whole = run_monitor("replay", small).cpu, run_monitor("replay", file).cpu
    ours, further = rows.size / whole, rows[:, 1:].size / (whole - one)
    size = f"{count} series over {span // DAY} days in a long CSV; the whole process, start-up included"
    yield Row("replay", ours, _RATE, size)

    each = f"{sample} points of each series"
    trees = streaming.half_space_trees(rows[: streaming.TREES_WARM_UP + sample])
    yield from _beside("HalfSpaceTrees", ours, trees, 12, each)
    yield Row("The same without start-up", further / trees, "times", "less the time for one series")
    forest = random_cut_forest.random_cut_forest(rows[: random_cut_forest.WARM_UP + sample])
    yield from _beside("Random Cut Forest", ours, forest, 2, each)
    stack = streaming.obvious_stack(rows[:, 0], DAY // MINUTE, sample // 4)
    yield from _beside("the obvious stack", ours, stack, 300, f"{sample // 4} points, and a refit a day")


def _beside(peer, ours, theirs, target, sample):
    yield Row(peer, theirs, _RATE, sample)
    yield Row(f"replay against {peer}", ours / theirs, "times", at_least=target)


def write_long_csv(file, times, rows):
    identities = map(traffic.identity, range(rows.shape[1]))
    series = pd.DataFrame({"name": name} | labels for name, labels in identities)
    points = pd.DataFrame({"timestamp": times // 1000}).merge(series, how="cross")
    points.assign(value=rows.ravel()).to_csv(file, index=False)
