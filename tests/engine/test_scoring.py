"""LOF, the forest and the combiner, against plain twins; and the kernels with the compiler off."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.engine.groups import signals as groups
from monitor.engine.scoring.combiner import BENDS, ODDS_A_DOUBLING, Combiner, combine, trained
from monitor.engine.scoring.neighbours import BLOCKS, NEAR, NEIGHBOURS, VIEW
from monitor.engine.scoring.rarity import FOREST_EVERY, GRID, USUAL, VIEWS
from monitor.engine.series import score as series
from monitor.engine.series.pool import SeriesPool
from monitor.engine.series.signals import HEIGHT
from monitor.engine.series.state import WARM_UP
from tests.detectors import naive
from tests.support.replay import command, replay, write_csv
from tests.support.signals import day, flat, random, wave

COMBINERS = {"series": series, "groups": groups}


def plain_lof(blocks, point):
    """The paper's definitions, where only excess is distance and no reach is below `NEAR`."""

    def distances(one):
        return np.sqrt((np.maximum(one - blocks, 0) ** 2).sum(axis=1))

    among = np.array([distances(block) for block in blocks]) + np.diag(np.full(len(blocks), np.inf))
    k_distances = np.sort(among, axis=1)[:, NEIGHBOURS - 1]

    def near(own):
        return own <= np.sort(own)[NEIGHBOURS - 1]

    def density(own):
        return 1 / np.maximum(np.maximum(own, k_distances), NEAR)[near(own)].mean()

    own = distances(point)
    return np.mean([density(other) for other in among[near(own)]]) / density(own)


@pytest.mark.parametrize("seed", range(2))
def test_every_point_has_the_scores_of_a_plain_lof_and_forest_on_the_peaks_of_its_past(seed):
    signal = wave(22 * DAY, HOUR).skewed(0.1, seed).changed(day(19, 5), 3 * HOUR, 900)
    pool, open_peaks, forests, scores = SeriesPool(Settings()), None, set(), set()
    for time, value in zip(signal.time, signal.value, strict=True):
        before = pool.records[:1].copy()
        [row] = pool.process(Batch.of(["a"], [time], [value])).rows
        if not len(before) or before["points"][0] < WARM_UP:
            assert np.isnan([row["lof"], row["iforest"]]).all()
            continue
        if pool.records[0]["plan"]["daily"] > before[0]["plan"]["daily"]:  # which trims the peaks
            open_peaks = None
            continue
        side = int(row["value"] > row["expected"])
        past, now = before[0]["windows"][side], pool.records[0]["windows"][side]
        peaks = past["peaks"][:, : past["blocks"]].T.astype(float)
        usual = np.sort(peaks, axis=0)[::-1][int((1 - USUAL) * len(peaks))]
        codes = np.minimum(np.floor(GRID * pool.combiner.scorers[0]["signals"] + np.float32(0.5)), 255)
        blocks, point = np.maximum(peaks - usual, 0), np.maximum(codes - usual, 0)

        views = np.arange(VIEWS * VIEW).reshape(VIEWS, VIEW)
        assert row["lof"] == pytest.approx(max(plain_lof(blocks[:, v], point[v]) for v in views), rel=1e-4)
        trees = now["features"], now["splits"].astype(float), now["sizes"].astype(int)
        assert row["iforest"] == pytest.approx(naive.forest_score(*trees, point, True), rel=1e-5)
        assert past["blocks"] - now["grown"] < FOREST_EVERY or now["blocks"] < past["blocks"]
        forests.add(now["splits"].tobytes())
        scores.add((float(row["lof"]), float(row["iforest"])))

        if open_peaks is not None:
            open_peaks[side] = np.maximum(open_peaks[side], codes)
        if now["blocks"] < past["blocks"]:  # young blocks were merged
            open_peaks = None
        if now["blocks"] > past["blocks"]:
            closed = pool.records[0]["windows"]["peaks"][..., past["blocks"] % BLOCKS]
            if open_peaks is not None:  # the unit of one signal changes with the series' swing
                assert np.array_equal(np.delete(closed, HEIGHT, 1), np.delete(open_peaks, HEIGHT, 1))
            open_peaks = np.zeros(closed.shape)
    assert now["blocks"] > BLOCKS and len(forests) > 20 and len(scores) > 100


@pytest.mark.parametrize("name", COMBINERS)
def test_the_combiner_is_its_weights_and_rises_with_every_rarity_and_size(name):
    weights, rising = trained(name), COMBINERS[name].RISING
    assert tuple(weights["inputs"]) == rising + COMBINERS[name].CONTEXT
    scorer, rng = Combiner.of(weights).scorers[0], random()
    hidden, direct = (
        np.array([each[part] for each in weights["inputs"].values()]) for part in ("weights", "direct")
    )

    def score(inputs):
        scorer["inputs"][: len(inputs)] = inputs
        return combine(scorer)

    for _ in range(50):
        inputs = rng.exponential(rng.uniform(0.2, 1.5), len(direct))
        sums = inputs @ hidden + weights["biases"]
        units = np.where(BENDS, sums + BENDS * np.hypot(1, sums), 2 * sums / np.hypot(1, sums))
        odds = units @ weights["outputs"] + inputs @ direct + weights["bias"]
        if -100 < odds < 0:
            assert score(inputs) == pytest.approx(2 ** (odds / ODDS_A_DOUBLING), rel=1e-3)
        for more in np.eye(len(inputs))[: len(rising)]:
            assert score(inputs + more * rng.exponential(1)) >= score(inputs) * (1 - 1e-5)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("step", [MINUTE, HOUR])
def test_a_larger_departure_never_scores_less(step, sign):
    signal = wave(3000 * step, step, 1000).noisy(3)
    engine = replay(signal.only(slice(-1))).engine
    [unit], scores = engine.units(), []
    state = engine.dump(unit)
    for size in 10 * 1.3 ** np.arange(40):
        engine.load(unit, state)
        batch = Batch.of([unit.partition(":")[2]], signal.time[-1:], signal.value[-1:] + sign * size)
        scores.append(engine.process(batch).rows["score"][0])

    assert np.all(np.diff(scores) >= 0) and scores[0] < 1 < scores[-1]


def test_with_the_compiler_off_the_kernels_give_the_same_alerts(tmp_path):
    signal = wave(5 * DAY, 30 * MINUTE).noisy(2).changed(day(5, 9), HOUR, 400)
    other = flat(5 * DAY, 30 * MINUTE).noisy(2, 1).changed(day(5, 9), HOUR, 400)
    file = write_csv(tmp_path / "box.csv", signal, other=other.value)
    for options in ([], ["--joint"]):
        arguments = ["replay", str(file), "--alerts", "-", *options]
        plain = subprocess.run(
            [sys.executable, "-m", "monitor", *arguments],
            env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
            capture_output=True,
            text=True,
        )

        assert plain.returncode == 0, plain.stderr
        ours, compiled = (
            [json.loads(line) for line in run.stdout.splitlines()] for run in (plain, command(*arguments))
        )
        assert [(e["id"], e["at"]) for e in ours] == [(e["id"], e["at"]) for e in compiled] != []
        assert [e["score"] for e in ours] == pytest.approx([e["score"] for e in compiled], rel=0.02)
