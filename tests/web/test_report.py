import base64
import gzip
import io
import json
import re
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

from monitor.cli import main
from monitor.config.settings import Settings
from monitor.core.clock import DAY, MINUTE
from monitor.core.scores import Description, Result
from monitor.web import report as reports
from monitor.web.report import Report
from tests.web.samples import NOW, event, problem, scored


def contents(page):
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    charts = json.loads(gzip.decompress(base64.b64decode(data["packed"]["charts"])))
    for line, chart in zip(data["report"]["series"], charts, strict=True):
        line["points"] = chart["points"]
    return data["report"]


def written(report):
    file = io.StringIO()
    report.write(file, Counter(), [])
    return contents(file.getvalue())


@pytest.mark.parametrize("seed", range(8))
def test_thinning_keeps_the_extremes_and_joins_no_points_across_a_gap(seed, monkeypatch):
    monkeypatch.setattr(reports, "_READ_AT_ONCE", 3000)
    monkeypatch.setattr(reports, "OTHER_POINTS", 900)
    random, report = np.random.default_rng(seed), Report("thin", Settings())
    count = int(random.integers(100, 20_000))
    times = NOW + np.cumsum(random.choice([MINUTE, DAY], count, p=[0.999, 0.001]))
    scores, values = random.exponential(0.4, count).round(2), random.standard_cauchy(count).round(2)
    for part in np.array_split(np.arange(count), 4):
        for key in "ab":
            report.add(scored(key, times[part], scores[part], values[part]))
    report.describe(lambda key: Description(MINUTE, (), False, count))
    for points in (line["points"] for line in written(report)["series"]):
        assert len(points["time"]) <= 900
        assert (points["time"][0], points["time"][-1]) == (times[0], times[-1])
        assert (min(points["value"]), max(points["value"])) == (values.min(), values.max())
        assert max(points["score"]) == scores.max()
        places = np.searchsorted(times, points["time"])
        assert points["joined"][1:] == (np.diff(points["time"]) == MINUTE * np.diff(places)).tolist()


def test_the_gravest_problem_comes_first_and_every_incident_has_its_onset_whole():
    """Its alerts were warnings when they fired, and each of the many spikes scores higher."""
    report, times = Report("spikes", Settings()), NOW + MINUTE * np.arange(30_000)
    keys = [f"s{n}" for n in range(650)]
    shifts = [event(key, start=NOW + 999 * MINUTE, problem="shift", score=1.5) for key in keys[-3:]]
    spikes = [event(key, start=NOW + 100 * MINUTE, problem=key, score=90.0) for key in keys[:-3]]
    for key in keys:
        own = times if key in keys[-3:] else times[:400]
        report.add(scored(key, own, value=np.sin(own)))
    report.add(Result(events=spikes + shifts))
    report.problems = [problem(e.problem, "info", e) for e in spikes] + [
        problem("shift", "critical", *shifts)
    ]
    data = written(report)
    assert data["problems"][0]["id"] == "shift" and 300 < len(data["problems"]) < data["summary"]["problems"]
    assert [(i["series"], i["severity"]) for i in data["incidents"][:3]] == [
        (k, "critical") for k in keys[-3:]
    ]
    assert {m["id"] for p in data["problems"] for m in p["members"]} == {i["id"] for i in data["incidents"]}
    drawn = {line["series"]: set(line["points"]["time"]) for line in data["series"]}
    assert len(drawn) <= reports.MAX_SERIES
    for incident in data["incidents"]:
        onset = 999 if incident["problem"] == "shift" else 100
        assert drawn[incident["series"]].issuperset(times[onset - 30 : onset + 90].tolist())


def test_a_thinned_spike_keeps_its_neighbours_and_a_calm_series_keeps_to_its_room(monkeypatch):
    monkeypatch.setattr(reports, "OTHER_POINTS", 300)
    report, times = Report("spike", Settings()), NOW + MINUTE * np.arange(20_000)
    report.add(
        scored("a", times, value=np.random.default_rng(1).normal(size=20_000) + 50 * (times == times[777]))
    )
    drawn = written(report)["series"][0]["points"]["time"]
    assert set(times[776:779]) < set(drawn) and len(drawn) <= 310


def test_of_many_series_it_shows_those_with_incidents_first():
    report, keys = Report("wide", Settings()), [f"s{n}" for n in range(2000)]
    result = scored(keys, score=np.arange(2000) / 2000)
    result.events = [event("s5"), event("silent", kind="no_data")]
    report.add(result)
    asked = set()
    report.describe(asked.add)
    data = written(report)
    shown = [line["series"] for line in data["series"]]
    assert shown[:4] == ["s5", "silent", "s1999", "s1998"]
    assert asked == set(shown)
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
    data = written(report)
    assert [i["series"] for i in data["incidents"][:2]] == ["critical", "gravest"]
    assert {line["series"]: line["incident_count"] for line in data["series"]}["noisiest"] == 30
    assert 400 < len(data["incidents"]) <= 2000 < data["summary"]["incidents"] == 6032


def test_an_incident_that_began_in_an_earlier_run_is_counted_without_a_first_reading():
    report = Report("resumed", Settings())
    report.add(Result(events=[event("cpu", "resolved", value=100.0)]))
    data = written(report)
    assert len(data["incidents"]) == data["summary"]["incidents"] == 1
    assert data["incidents"][0]["value"] is data["incidents"][0]["at"] is None


def test_equal_keys_from_different_files_stay_apart_and_end_with_their_own():
    report = Report("two", Settings())
    report.add(scored("cpu", NOW + 999 * DAY, value=1), source="a.csv")
    report.add(scored("cpu", value=2), source="b.csv")
    report.add(Result(events=[event("cpu")]), source="b.csv")
    data = written(report)
    lines = [(s["source"], s["value"], s["incident_count"]) for s in data["series"]]
    assert lines == [("b.csv", 2, 1), ("a.csv", 1, 0)]
    assert data["incidents"][0]["as_of"] == data["incidents"][0]["starts_at"]


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1, 1e9), (1e300, 0), (1e-310, 0)])
def test_rounding_keeps_the_shape_at_any_scale(scale, offset):
    report, values = Report("scale", Settings()), offset + scale * np.random.default_rng(1).normal(size=100)
    report.add(scored("a", NOW + MINUTE * np.arange(100), value=values))
    assert written(report)["series"][0]["points"]["value"] == pytest.approx(values, rel=0, abs=scale / 1000)


def test_a_joint_replay_charts_its_channels_and_an_interrupted_one_leaves_the_last_report(
    tmp_path, monkeypatch
):
    values = np.random.default_rng(1).normal(100, 1, (1500, 3)).round(2)
    values[1200:1210] += 300
    lines = [f"{1_700_000_000 + 60 * i},{a},{b},{c}" for i, (a, b, c) in enumerate(values)]
    (tmp_path / "host.csv").write_text("\n".join(["timestamp,a,b,c", *lines]))
    arguments = ["replay", str(tmp_path / "host.csv"), "--joint", "--report", str(tmp_path / "r.html")]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    page = (tmp_path / "r.html").read_text()
    series = {line["series"]: line for line in contents(page)["series"]}
    assert [series[key]["points"]["value"] for key in series["host"]["channels"]] == values.T.round(
        2
    ).tolist()
    assert contents(page)["summary"]["series"] == 1

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Report, "write", interrupt)
    assert CliRunner().invoke(main, arguments).exit_code != 0
    assert (tmp_path / "r.html").read_text() == page
    assert sorted(file.name for file in tmp_path.iterdir()) == ["host.csv", "r.html"]
