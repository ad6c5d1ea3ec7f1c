"""The table methods, and the river detectors and plug-ins, beside scikit-learn and river."""

import tempfile
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from river import anomaly
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

import monitor
from benchmarks.harness import Row, cpu_time, run_monitor
from monitor.config.rules import Plugin
from monitor.tables import METHODS

_COLUMNS = 8
_LABEL_SIZES = (4, 10, 30, 5)
_PEERS = {
    "lof": lambda points: LocalOutlierFactor().fit(points).negative_outlier_factor_,
    "iforest": lambda points: IsolationForest().fit(points).score_samples(points),
}


def measure(quick):
    rows = 5000 if quick else 100_000
    for method in METHODS:
        large = _table(method, rows)
        monitor.outliers(large[:300], method)
        small_time, large_time = (
            cpu_time(partial(monitor.outliers, table, method), 2) for table in (large[: rows // 10], large)
        )
        note = f"{rows:,} x {large.shape[1]}; {small_time:.3f} for a tenth of the rows"
        yield Row(f"`{method}`", large_time, "CPU-s", note)
        if method in _PEERS:
            peer = cpu_time(partial(_PEERS[method], large.to_numpy()), 1 if method == "lof" else 2)
            note = f"scikit-learn took {peer:.2f} CPU-s"
            yield Row(f"`{method}` against scikit-learn", peer / large_time, "times", note, at_least=2)

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        _table("iforest", rows).to_csv(file, index=False)
        usage = run_monitor("outliers", file, "--method", "iforest")
        yield Row("`monitor outliers --method iforest`", usage.cpu, "CPU-s", "start-up and CSV included")
    yield from _streams(300 if quick else 3000)
    yield from _plugins(rows // 5)


def _table(method, rows):
    """Independent normal columns are the hardest for a neighbour search: they have no structure to use."""
    random = np.random.default_rng(0)
    if method in ("cosine", "cube"):
        labels = {
            f"label{i}": random.integers(size, size=rows).astype(str) for i, size in enumerate(_LABEL_SIZES)
        }
        return pd.DataFrame(labels).assign(value=random.normal(100, 5, rows))
    draw = partial(random.poisson, 20) if method == "poisson" else random.normal
    return pd.DataFrame(draw(size=(rows, _COLUMNS))).add_prefix("x")


def _streams(count):
    points = pd.DataFrame(np.random.default_rng(0).normal(0.5, 0.1, (1000 + count, 4))).to_dict("records")
    for name, detector, sample in (
        ("`monitor.LocalOutlierFactor`", monitor.LocalOutlierFactor(), count),
        ("river's `LocalOutlierFactor`", anomaly.LocalOutlierFactor(20), count // 60),
        ("`monitor.IsolationForest`", monitor.IsolationForest(), count),
        ("river's `HalfSpaceTrees`", anomaly.HalfSpaceTrees(seed=0), count),
    ):
        for x in points[:1000]:
            detector.learn_one(x)
        detector.score_one(points[0])
        spent = cpu_time(partial(_score_and_learn, detector, points[1000 : 1000 + sample]))
        yield Row(name, spent / sample * 1e6, "µs a point", f"4 features; {sample:,} points after 1,000")


def _plugins(count):
    values = np.random.default_rng(0).normal(size=count)
    for name, plugins in (
        ("no plug-in", []),
        ("a trivial plug-in", [Plugin(path="river.anomaly.StandardAbsoluteDeviation", threshold=9)]),
        (
            "HalfSpaceTrees",
            [Plugin(path="river.anomaly.HalfSpaceTrees", params={"n_trees": 25}, threshold=1)],
        ),
    ):
        config = {"rules": [{"plugins": msgspec.to_builtins(plugins)}]}
        spent = cpu_time(partial(monitor.detect, values, step="1m", config=config), 2)
        note = "".join(f"{_size(plugin):,.0f} KB a series" for plugin in plugins)
        yield Row(f"`monitor.detect` with {name}", spent / count * 1e6, "µs a point", note)


def _size(plugin):
    detector = plugin.build(0)
    if not detector._supervised:
        detector.learn_one({"residual": 0.5, "change": 0.5})
    return detector._raw_memory_usage / 1000


def _score_and_learn(detector, points):
    for x in points:
        detector.score_one(x)
        detector.learn_one(x)
