"""`monitor replay` on two cores against one, in wall time."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import traffic
from benchmarks.harness import Row, run_monitor
from benchmarks.speed.replay import write_long_csv
from monitor.core.clock import DAY, MINUTE, WEEK


def measure(quick):
    count, span = (30, WEEK) if quick else (300, 6 * WEEK)
    times, rows = traffic.table(count, traffic.MONDAY, traffic.MONDAY + span, MINUTE)
    rows[-DAY // MINUTE :, ::10] *= 3  # so that there are alerts to compare
    size = f"{count} per-minute series over {span // DAY} days; the whole process"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = pd.DataFrame(rows, pd.Index(times // 1000, name="timestamp")).add_prefix("metric_")
        table.to_csv(folder / "wide.csv")
        write_long_csv(folder / "long.csv", times, rows)
        for column in table:
            table[column].to_csv(folder / f"{column}.csv")
        inputs = {
            "a file for each series": [folder / f"{column}.csv" for column in table],
            "one wide file": [folder / "wide.csv"],
            "one long file": [folder / "long.csv"],
        }
        run_monitor("replay", folder / "metric_0.csv", cores=2)  # compiles
        for kind, files in inputs.items():
            one, two = (run_monitor("replay", *files, "--alerts", folder / str(n), cores=n) for n in (1, 2))
            if (folder / "1").read_bytes() != (folder / "2").read_bytes():
                raise AssertionError(f"two cores gave other alerts than one, on {kind}")
            note = f"{size}. One core took {one.wall:.1f} s; two used {two.cpu / one.cpu:.2f} times its CPU"
            yield Row(f"Two cores against one, {kind}", one.wall / two.wall, "times", note, at_least=1.7)
