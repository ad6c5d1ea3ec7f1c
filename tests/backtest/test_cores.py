"""Several cores write what one does."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from monitor.backtest import crew
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.jit import NOTICE
from tests.support.replay import command, write_csv
from tests.support.signals import MONDAY, flat, random

STEP, ROWS = 5 * MINUTE, 900
OUTPUTS = ("scores", "alerts", "problems", "notifications")


@pytest.fixture
def outputs(tmp_path, monkeypatch):
    """Replays in turn from one state. Gives all that they wrote, and the processes that scored."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("monitor.backtest.replay._WORTH_A_CREW", 0)
    process = crew.Solo.process

    def noted(self, batch):
        (tmp_path / f"{os.getpid()}.scored").touch()
        return process(self, batch)

    monkeypatch.setattr(crew.Solo, "process", noted)

    def replay(cores, *runs):
        monkeypatch.setattr(crew, "usable_cores", lambda: cores)
        written = []
        for arguments in runs:
            files = [part for name in OUTPUTS for part in (f"--{name}", name)]
            written.append(command("replay", *arguments, *files, "--state", f"state{cores}").stdout)
            written += [(tmp_path / name).read_text().splitlines() for name in OUTPUTS]
        return written, len([path.unlink() for path in tmp_path.glob("*.scored")])

    return replay


def fleet(seed):
    """Gauges with a shared fault and a gap, counters that give signals, and a disk beside its size."""
    rng, steps = random(seed), np.arange(ROWS)
    columns = {("cpu", "host", f"h{n}"): rng.normal(50, 1, ROWS) + 40 * (steps // 12 == 60) for n in range(5)}
    columns["cpu", "host", "h0"][500:560] = np.nan
    for code, rate in (("200", 3000), ("500", np.where(steps // 12 == 70, 900, 6))):
        columns["http_requests_total", "code", code] = rng.poisson(rate, ROWS).cumsum()
    columns["node_filesystem_avail_bytes", "mountpoint", "/"] = np.zeros(ROWS)
    columns["node_filesystem_size_bytes", "mountpoint", "/"] = np.full(ROWS, 1e9)
    return [
        json.dumps({"name": name, "labels": {label: text}, "timestamp": MONDAY + row * STEP, "value": value})
        for row in range(ROWS)
        for place in rng.permutation(len(columns))
        for (name, label, text), values in [list(columns.items())[place]]
        if not np.isnan(value := float(values[row]))
    ]


@pytest.mark.parametrize(("config", "workers"), [("{}", 3), ("fleets: [{name: peers, match: cpu}]", 1)])
def test_one_file_of_many_series_and_its_sequel(config, workers, outputs, tmp_path):
    lines = fleet(0)
    lines.insert(700, lines[699])
    (tmp_path / "a.jsonl").write_text("\n".join(lines[:5000]))
    (tmp_path / "b.jsonl").write_text("\n".join(lines[5000:]))
    (tmp_path / "c.yaml").write_text(config)
    runs = [(name, "--config", "c.yaml") for name in ("a.jsonl", "b.jsonl")]

    alone, _ = outputs(1, *runs)

    assert outputs(3, *runs) == (alone, 2 * workers)
    assert all(alone[5:])


@pytest.mark.parametrize("options", [(), ("--joint",)])
def test_many_files_of_which_some_go_on_from_others(options, outputs, tmp_path):
    paths = []
    for number, name in enumerate(["a", "b", "c", "a", "d", "b"]):
        signal = flat(6 * DAY, STEP).noisy(2, number).changed(DAY + number * 20 * HOUR, HOUR, 900)
        (folder := tmp_path / str(number)).mkdir()
        half = signal.only((signal.offset >= 3 * DAY) == (number == 3))
        paths.append(write_csv(folder / f"{name}.csv", half))

    alone, _ = outputs(1, [*paths, *options])

    assert outputs(2, [*paths, *options]) == (alone, 2)
    assert alone[1]


def test_a_worker_that_dies_is_named_and_leaves_no_output(outputs, tmp_path, monkeypatch):
    monkeypatch.setattr(crew, "usable_cores", lambda: 2)
    monkeypatch.setattr(crew.Solo, "process", lambda self, batch: os._exit(9))
    file = write_csv(tmp_path / "cpu.csv", flat(3 * DAY, STEP).noisy(2))

    assert "a worker process has died" in command("replay", file, "--scores", "s.csv", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["cpu.csv"]


def test_compiling_is_announced_once_and_only_on_the_first_run(tmp_path):
    code = (
        "from monitor.core.jit import announce_compiling; announce_compiling(print);"
        "from monitor.engine.series.forecast.rings import decode, encode; decode(encode(2.0))"
    )
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}
    said = [subprocess.check_output([sys.executable, "-c", code], **options) for _ in range(2)]
    assert said == [f"{NOTICE}\n", ""]
