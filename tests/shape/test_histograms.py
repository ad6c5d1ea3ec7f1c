from pathlib import Path

import msgspec
import numpy as np
import pytest

from monitor.config.limits import Limits
from monitor.core.clock import MINUTE
from monitor.decode import Decoder
from monitor.store.records import Columns, seal, unseal
from tests.support.messages import otlp, otlp_metric, otlp_point
from tests.support.shaping import START, rows_of, series_of, shaper

pytestmark = pytest.mark.parametrize("format", ["otlp", "otlp-json"])
DELTA, CUMULATIVE = 1, 2


def explicit(minute, start, counts, total):
    fields = {"count": str(sum(counts)), "sum": total, "bucketCounts": list(map(str, counts))}
    return otlp_point(START + minute * MINUTE, start=START + start * MINUTE, explicitBounds=[1, 2], **fields)


def exponential(minute, values, scale):
    def buckets(sizes):
        indexes = np.ceil(np.log2(sizes) * 2**scale).astype(int) - 1
        return {"offset": int(indexes.min()), "bucketCounts": np.bincount(indexes - indexes.min()).tolist()}

    sides = {"positive": values[values > 0], "negative": -values[values < 0]}
    fields = {side: buckets(sizes) for side, sizes in sides.items() if len(sizes)}
    fields |= {
        "count": len(values),
        "sum": values.sum(),
        "scale": scale,
        "zeroCount": int((values == 0).sum()),
    }
    return otlp_point(START + minute * MINUTE, start=START - MINUTE, **fields)


def decoded(format, kind, points, temporality=None):
    decoder = Decoder(format, Limits())
    options = {"aggregationTemporality": temporality} if temporality else {}
    assert decoder.add(otlp(format, otlp_metric("h", kind, points, **options)), 0) is None
    return decoder.flush()


def test_delta_and_cumulative_histograms_give_the_same_series(format):
    deltas = [explicit(1, 0, [30, 60, 30], 180), explicit(2, 1, [0, 0, 0], 0), explicit(3, 2, [60, 0, 0], 6)]
    sums = [explicit(0, -9, [5, 5, 5], 20), *(explicit(m, -9, [35, 65, 35], 200) for m in (1, 2))]
    sums.append(explicit(3, -9, [95, 65, 35], 206))
    expected = {
        "h_rate": {1: 2, 2: 0, 3: 1},
        "h_mean": {1: 1.5, 3: 0.1},
        "h_p50": {1: 1.5, 3: 0.5},
        "h_p99": {1: 2, 3: 0.99},
    }
    assert series_of(shaper().process(decoded(format, "histogram", deltas, DELTA))) == expected
    assert series_of(shaper().process(decoded(format, "histogram", sums, CUMULATIVE))) == expected


def test_a_restart_of_the_source_is_no_dip(format):
    points = [explicit(0, -9, [900, 0, 0], 0), explicit(1, -9, [960, 0, 0], 0), explicit(2, 1, [60, 0, 0], 0)]
    points += [explicit(3, -9, [5, 0, 0], 0), explicit(4, -9, [65, 0, 0], 0)]
    assert series_of(shaper().process(decoded(format, "histogram", points, CUMULATIVE)))["h_rate"] == {
        1: 1,
        2: 1,
        4: 1,
    }


@pytest.mark.parametrize("before", [[0.5, 0.7], [0, 0, -3, 4000], [0]])
def test_exponential_quantiles_hold_when_the_scale_and_range_change(format, before):
    old = np.repeat(np.array(before, float), 500)
    new = np.concatenate([np.random.default_rng(0).lognormal(3, 1, 5000), [0] * 300, [-1] * 200])
    points = [exponential(0, old, 5), exponential(1, np.concatenate([old, new]), 3)]
    series = series_of(shaper().process(decoded(format, "exponentialHistogram", points, CUMULATIVE)))
    assert [series["h_p50"][1], series["h_p99"][1]] == pytest.approx(np.quantile(new, [0.5, 0.99]), rel=0.05)
    assert series["h_mean"][1] == pytest.approx(new.mean())


def test_a_summary_keeps_its_own_quantiles(format):
    given = [{"quantile": 0.999, "value": 7}]
    points = [otlp_point(START + m * MINUTE, count=60 * m, sum=120 * m, quantileValues=given) for m in (1, 2)]
    series = series_of(shaper().process(decoded(format, "summary", points)))
    assert series == {"h_p99_9": {1: 7, 2: 7}, "h_rate": {2: 1}, "h_mean": {2: 2}}


def test_restarts_of_the_shaper_change_nothing(format):
    points = [explicit(m, -9, [m * m, m, 0], m**3) for m in range(9)]
    batch, rows, state = decoded(format, "histogram", points, CUMULATIVE), [], shaper().dump()
    for row in range(len(batch)):
        step = shaper()
        step.load(state)
        rows += rows_of(step.process(batch.take([row])))
        state = step.dump()
    assert rows == rows_of(shaper().process(batch))
    assert len(rows) == 32


def test_open_histograms_and_held_points_go_on_from_format_1_and_from_ours(format):
    """The file holds a shaper that has had two of these readings, and the other two as held points."""
    points = [explicit(m, -9, [m * m, m, 0], m**3) for m in range(4)]
    whole = decoded(format, "histogram", points, CUMULATIVE)
    expected = series_of(shaper().process(whole))
    expected = {key: {minute: series[minute] for minute in (2, 3)} for key, series in expected.items()}
    saved = Path(__file__).with_name("histograms-format-1.msgpack").read_bytes()
    state, held = msgspec.msgpack.decode(saved, type=tuple[bytes, Columns])
    for columns in (held, unseal(seal(Columns.of(held.batch())), Columns)):
        step = shaper()
        step.load(state)
        assert series_of(step.process(columns.batch())) == expected | {"plain": {3: 7}}
