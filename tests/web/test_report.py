import io
import json
import re
from collections import Counter

import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.core.clock import MINUTE
from monitor.core.scores import Result
from monitor.web import documents
from monitor.web import report as reports
from monitor.web.downsampling import CONTEXT, downsample
from monitor.web.report import Report
from tests.web.samples import NOW, event, scored


def written(report):
    file = io.StringIO()
    report.write(file, Counter(), [])
    return json.loads(re.search(r'id="data">(.*?)</script>', file.getvalue())[1])["report"], len(
        file.getvalue()
    )


@pytest.mark.parametrize("seed", range(30))
def test_downsampling_keeps_within_its_quota_and_keeps_the_extremes(seed):
    random = np.random.default_rng(seed)
    count, quota = int(random.integers(1, 20_000)), int(random.choice([16, 17, 100, 250, 1000]))
    times = NOW + np.cumsum(random.integers(1, 10 ** random.integers(1, 8), count))
    scores = np.where(random.random(count) < 0.1, np.nan, random.exponential(0.4, count))
    rows = scored("a", times, scores, random.standard_cauchy(count)).rows
    rows["series"] = random.choice(3, count, p=[0.9, 0.099, 0.001])

    kept, widths = rows[:0], np.zeros(3, np.int64)
    for piece in np.array_split(rows, 4):
        kept = downsample(np.concatenate([kept, piece]), quota, widths)
    for series in np.unique(rows["series"]):
        before, after = rows[rows["series"] == series], kept[kept["series"] == series]
        assert len(after) <= quota
        assert len(after) == len(before) or len(before) > quota
        assert (np.diff(after["time"]) > 0).all()
        for field in ("time", "value"):
            assert (after[field].min(), after[field].max()) == (before[field].min(), before[field].max())
        assert np.fmax.reduce(after["score"], initial=0) == np.fmax.reduce(before["score"], initial=0)
        if width := widths[series]:
            (ranges,) = documents.chart(after, 1, width)["ranges"]
            buckets = before["time"] // width * width
            assert ranges["time"] == np.unique(buckets).tolist()
            highs = [before["value"][buckets == start].max() for start in ranges["time"]]
            assert ranges["high"] == pytest.approx(highs, abs=0.1)


def test_the_points_around_spikes_are_all_kept():
    times, spikes = NOW + MINUTE * np.arange(100_000), np.arange(777, 80_000, 10_000)
    rows = scored("a", times, np.where(np.isin(times, times[spikes]), 5, 0.2)).rows
    kept = downsample(rows, 1000, np.zeros(1, np.int64))
    assert all(set(times[at - CONTEXT : at + 1 + CONTEXT]) <= set(kept["time"]) for at in spikes)


def test_a_long_replay_makes_a_small_report_with_every_spike(monkeypatch):
    monkeypatch.setattr(reports, "ROWS_IN_MEMORY", 50_000)
    report, random, spikes = Report("long", Settings()), np.random.default_rng(1), {}
    for piece in range(40):
        times = NOW + MINUTE * np.arange(piece * 10_000, (piece + 1) * 10_000)
        result = scored("a", times, 0.2, random.normal(10, 1, len(times)))
        spike = result.rows[random.integers(len(times))]
        spike["value"], spike["score"] = 10 + piece / 1000, 3  # no extreme: only its score marks it
        spikes[int(spike["time"])] = 3
        report.add(result)
    data, size = written(report)
    points = data["series"][0]["chart"]["points"]
    assert {t: s for t, s in zip(points["time"], points["score"], strict=True) if s > 1} == spikes
    assert data["summary"]["points"] == data["series"][0]["scored"] == 400_000
    assert size < 1_500_000


def test_of_many_series_it_shows_those_with_incidents_first():
    report, keys = Report("wide", Settings()), [f"s{n}" for n in range(2000)]
    result = scored(keys, score=np.arange(2000) / 2000)
    result.events = [event("s5"), event("silent", kind="no_data")]
    report.add(result)
    asked = []
    report.describe(asked.append)
    data, _ = written(report)
    shown = [line["series"] for line in data["series"]]
    assert shown[:4] == ["s5", "silent", "s1999", "s1998"]
    assert asked == shown
    assert (data["summary"]["series"], len(shown)) == (2000, 500)


def test_past_its_caps_it_keeps_the_gravest_incident_and_the_noisiest_series():
    report = Report("caps", Settings())

    def incident(key, start, peak, **fields):
        ends = (
            event(key, start=start, score=1.1, **fields),
            event(key, "resolved", start=start, peak_score=peak),
        )
        report.add(Result(events=list(ends)))

    incident("gravest", NOW, 367.0)
    incident("critical", NOW, 1.2, severity="critical")
    for n in range(30):
        incident("noisiest", NOW + n, 1.1)
    for n in range(6000):
        incident(f"s{n % 1000}", NOW + MINUTE + n, 50.0)
    data, _ = written(report)
    assert [i["series"] for i in data["incidents"][:2]] == ["critical", "gravest"]
    assert {line["series"]: line["incident_count"] for line in data["series"]}["noisiest"] == 30
    assert "noisiest" in {i["series"] for i in data["incidents"]}
    assert 500 < len(data["incidents"]) <= 2000 < data["summary"]["incidents"] == 6032


def test_an_incident_that_began_in_an_earlier_run_is_counted():
    report = Report("resumed", Settings())
    report.add(Result(events=[event("cpu", "resolved")]))
    data, _ = written(report)
    assert len(data["incidents"]) == data["summary"]["incidents"] == 1


def test_equal_keys_from_different_files_stay_apart():
    report = Report("two", Settings())
    report.add(scored("cpu", value=1), source="a.csv")
    report.add(scored("cpu", value=2), source="b.csv")
    report.add(Result(events=[event("cpu")]), source="b.csv")
    lines = written(report)[0]["series"]
    assert [(s["source"], s["value"], s["incident_count"]) for s in lines] == [
        ("b.csv", 2, 1),
        ("a.csv", 1, 0),
    ]


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1, 1e9), (1e300, 0), (1e-310, 0)])
def test_rounding_keeps_the_shape_at_any_scale(scale, offset):
    report, values = Report("scale", Settings()), offset + scale * np.random.default_rng(1).normal(size=100)
    report.add(scored("a", NOW + MINUTE * np.arange(100), value=values))
    assert written(report)[0]["series"][0]["chart"]["points"]["value"] == pytest.approx(
        values, rel=0, abs=scale / 1000
    )
