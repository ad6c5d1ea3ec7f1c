"""`monitor.detect`."""

import json
import subprocess
import sys
from datetime import timedelta

import msgspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import monitor
from monitor.cli import main

POINTS, SPIKE = 700, 600
TIMES = pd.date_range("2025-03-03", periods=POINTS, freq="5min", tz="UTC")


@pytest.fixture(scope="module")
def wide():
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 1, (POINTS, 2)), TIMES, ["cpu", "disk"]).round(3)
    frame.iloc[SPIKE : SPIKE + 3, 0] += 60
    return frame


def pages(found):
    return [(event.series, event.at) for event in found.alerts if event.status == "firing"]


def test_it_gives_what_replay_gives(wide, tmp_path):
    file, scores, alerts = (str(tmp_path / name) for name in ("in.csv", "scores.csv", "alerts.jsonl"))
    wide.to_csv(file, index_label="timestamp")
    CliRunner().invoke(main, ["replay", file, "--scores", scores, "--alerts", alerts], catch_exceptions=False)
    found = monitor.detect(wide)
    assert pages(found) == [("cpu", TIMES[SPIKE])]
    with open(alerts) as lines:
        assert json.loads(msgspec.json.encode(found.alerts)) == list(map(json.loads, lines))
    written = pd.read_csv(scores, parse_dates=["timestamp"])
    pd.testing.assert_frame_equal(
        found.scores.astype(written.dtypes.to_dict()), written, check_exact=False, atol=1e-6
    )


SHAPES = {
    "series": lambda cpu: (cpu, {}),
    "another zone": lambda cpu: (cpu.tz_convert("Asia/Tokyo"), {}),
    "no zone": lambda cpu: (cpu.tz_localize(None), {}),
    "periods": lambda cpu: (cpu.tz_localize(None).to_period("5min"), {}),
    "text index": lambda cpu: (cpu.set_axis(TIMES.astype(str)), {}),
    "shuffled": lambda cpu: (cpu.sample(frac=1, random_state=0), {}),
    "nullable": lambda cpu: (cpu.astype("Float64"), {}),
    "time column": lambda cpu: (cpu.rename_axis("when").reset_index(), {}),
    "array": lambda cpu: (cpu.to_numpy(), {"time": TIMES, "name": "cpu"}),
    "list and epochs": lambda cpu: (cpu.tolist(), {"time": [t.timestamp() for t in TIMES], "name": "cpu"}),
    "mapping": lambda cpu: ({"timestamp": TIMES, "cpu": cpu.tolist()}, {}),
    "long": lambda cpu: (pd.DataFrame({"name": "cpu", "value": cpu}), {}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_data_gives_the_same_page(wide, shape):
    data, options = SHAPES[shape](wide["cpu"])
    assert pages(monitor.detect(data, **options)) == [("cpu", TIMES[SPIKE])]


def test_labels_come_from_columns_or_from_the_index(wide):
    stacked = wide.set_axis([1, 2], axis=1).rename_axis(index="time", columns="shard").stack().rename("load")
    for data in (stacked, stacked.reset_index()):
        assert pages(monitor.detect(data, labels="shard")) == [('load{shard="1"}', TIMES[SPIKE])]


@pytest.mark.parametrize("step", ["5m", timedelta(minutes=5)])
def test_an_array_needs_only_a_step(wide, step):
    found = monitor.detect(wide.to_numpy(), step=step)
    assert pages(found) == [("0", found.scores["timestamp"][0] + SPIKE * timedelta(minutes=5))]


def test_joint_columns_are_one_series_whose_channels_are_named():
    random = np.random.default_rng(0)
    shared = random.normal(size=(3000, 1))
    frame = pd.DataFrame(shared + random.normal(0, 0.05, (3000, 2)), columns=["sent", "received"])
    frame.iloc[2500:2520] = 1.5, -1.5
    firing, _ = monitor.detect(frame, step="1m", joint=True, name="link").alerts
    assert (firing.series, set(firing.contributors)) == ("link", {"sent", "received"})


def test_rules_come_from_a_mapping_or_a_file(wide, tmp_path):
    config = {"rules": [{"match": "cpu", "direction": "down"}]}
    (tmp_path / "monitor.yaml").write_text(json.dumps(config))
    for given in (config, tmp_path / "monitor.yaml", str(tmp_path / "monitor.yaml")):
        found = monitor.detect(wide, config=given)
        assert pages(found) == []
        assert found.scores["state"][2 * SPIKE] == "wrong_direction"


def test_sensitivity_raises_the_scores(wide):
    usual, keen = (monitor.detect(wide, sensitivity=x).scores["score"].median() for x in (None, 1.3))
    assert keen > 1.1 * usual


def test_refused_points_are_counted_and_the_data_is_left_alone(wide):
    cpu = pd.concat([wide["cpu"], wide["cpu"][-2:]])
    cpu.iloc[5] = np.nan
    before = cpu.copy()
    found = monitor.detect(cpu)
    assert found.refused == {"not_a_number": 1, "duplicate": 2}
    assert len(found.scores) == POINTS - 1
    pd.testing.assert_series_equal(cpu, before)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, 2, 3], {}, "no times"),
        ([], {"step": "1m"}, "empty"),
        ([np.nan] * 3, {"step": "1m"}, "no usable points"),
        ([1, 2, 3], {"step": 60}, "not a duration"),
        ([1, 2, 3], {"time": TIMES}, "700 times for 3 rows"),
        ([1, 2, 3], {"step": "1m", "config": {"rulez": []}}, "did you mean `rules`"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(monitor.MonitorError, match=message):
        monitor.detect(data, **options)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, monitor.cli; print({'numpy', 'numba', 'pandas', 'river'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(getattr(monitor, name).__doc__ for name in monitor.__all__)
    assert not hasattr(monitor, "detcet")
