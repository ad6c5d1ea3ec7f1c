"""LOF, the forest and the combiner, against plain twins."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks.training.inputs import INPUTS
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.engine.scoring.combiner import BENDS, LARGEST, ODDS_A_DOUBLING, Combiner, combine, trained
from monitor.engine.scoring.neighbours import BLOCKS, FLOOR, NEAREST, NEIGHBOURS
from monitor.engine.scoring.window import EDGES, LATEST, NOTHING, USUAL, take_logarithms
from monitor.engine.series.pool import SeriesPool
from monitor.engine.series.state import WARM_UP
from tests.detectors import naive
from tests.support.replay import replay
from tests.support.signals import day, random, wave


class FurthestSignalLof(naive.Lof):
    def measure(self, point):
        return np.abs(self.points - point).max(axis=1)


@pytest.mark.parametrize("seed", range(2))
def test_every_point_has_the_scores_of_a_plain_lof_and_forest_on_the_peaks_of_its_past(seed):
    signal = wave(34 * DAY, HOUR).skewed(0.1, seed).changed(day(29, 5), 3 * HOUR, 900)
    pool, open_peaks, forests, scores = SeriesPool(Settings()), None, set(), set()
    for time, value in zip(signal.time, signal.value, strict=True):
        before = pool.records[:1].copy()
        [row] = pool.process(Batch.of(["a"], [time], [value])).rows
        if not len(before) or before["points"][0] < WARM_UP:
            assert np.isnan([row["lof"], row["iforest"]]).all()
            continue
        side, codes = int(row["value"] > row["expected"]), pool.combiner.scorers[0]["codes"]
        past, now = before[0]["windows"][side], pool.records[0]["windows"][side]
        if now["blocks"] < past["blocks"] or pool.records[0]["plan"]["daily"] > before[0]["plan"]["daily"]:
            open_peaks = None  # young blocks were merged, or trimmed for a first season
            continue
        peaks, usual = past["peaks"][:, : past["blocks"]].T.astype(float), now["usual"]
        assert (usual >= np.sort(peaks, axis=0)[::-1][int((1 - USUAL) * len(peaks))]).all()
        blocks, point = np.maximum(peaks - usual, 0), np.maximum(codes - usual, 0.0)

        k = max(int(NEIGHBOURS * len(blocks)), NEAREST)
        factors = [FurthestSignalLof(blocks[:, a:b], k, FLOOR).of_new(point[a:b]) for a, b in pairwise(EDGES)]
        assert row["lof"] == pytest.approx(max(factors), rel=1e-3)
        trees = now["features"], now["splits"].astype(float), now["sizes"].astype(int)
        assert row["iforest"] == pytest.approx(naive.forest_score(*trees, point, True), rel=1e-5)
        assert past["blocks"] - now["grown"] < LATEST
        forests.add(now["splits"].tobytes())
        scores.add((float(row["lof"]), float(row["iforest"])))

        if open_peaks is not None:
            open_peaks[side] = np.maximum(open_peaks[side], codes)
        if now["blocks"] > past["blocks"]:
            closed = pool.records[0]["windows"]["peaks"][..., past["blocks"] % BLOCKS]
            assert open_peaks is None or np.array_equal(closed, open_peaks)
            open_peaks = np.full(closed.shape, NOTHING)
    assert now["blocks"] > BLOCKS and len(forests) > 20 and len(scores) > 100


def test_the_quick_logarithms_are_right_to_a_hundredth_and_keep_the_order():
    sizes = np.sort(np.float32(10 ** random().uniform(-30, 30, 100_000)))
    logarithms = sizes.copy()

    take_logarithms(logarithms)

    assert np.abs(logarithms - np.log2(sizes)).max() < 0.01
    assert (np.diff(logarithms) >= 0).all()


@pytest.mark.parametrize("name", INPUTS)
def test_the_combiner_is_its_weights_and_rises_with_every_rarity_and_size(name):
    weights, rising = trained(name), INPUTS[name].rising
    assert tuple(weights["inputs"]) == rising + INPUTS[name].context
    scorer, rng = Combiner.of(weights).scorers[0], random()
    hidden, direct = (
        np.array([each[part] for each in weights["inputs"].values()]) for part in ("weights", "direct")
    )

    plain = np.arange(len(direct)) <= rising.index("lof_far")  # the others are given as sizes

    def score(inputs):
        scorer["inputs"][: len(inputs)] = np.where(plain, inputs, 2**inputs)
        return combine(scorer)

    for _ in range(50):
        inputs = rng.exponential(rng.uniform(0.2, 1.5), len(direct)).clip(0, LARGEST)
        score(inputs)
        seen = scorer["inputs"][: len(inputs)].copy()
        assert seen == pytest.approx(inputs, abs=0.01)
        sums = seen @ hidden + weights["biases"]
        units = np.where(BENDS, sums + BENDS * np.hypot(1, sums), 2 * sums / np.hypot(1, sums))
        odds = units @ weights["outputs"] + seen @ direct + weights["bias"]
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
