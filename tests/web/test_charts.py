"""Each incident's own chart: what is recorded, for how long, and how it is to be drawn."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND, wall_clock
from monitor.core.scores import Description, Result, State
from monitor.metrics import trace
from monitor.web import recorder
from monitor.web.archive import Archive, Chunk, Update
from tests.support.prometheus import openmetrics
from tests.web.samples import NOW, Site, event, scored

TIMES = NOW + MINUTE * np.arange(-600, 600)
VALUES = np.where((TIMES >= NOW) & (TIMES < NOW + 2 * MINUTE), 500, 10 + np.sin(TIMES).round(2))


def play(site, events, key="a", size=7, **columns):
    for part in np.array_split(np.arange(len(TIMES)), len(TIMES) // size):
        result = scored(
            key, TIMES[part], value=VALUES[part], **{name: c[part] for name, c in columns.items()}
        )
        result.events = [e for e in events if e.at.timestamp() * 1000 in TIMES[part]]
        site.update(result)
    site.recorder.flush()


def chart(site, key="a", start=NOW - 5 * HOUR, end=NOW + 5 * HOUR):
    with site.serving() as client:
        return client.get("/api/v1/series/chart", params={"series": key, "start": start, "end": end}).json()


def incident(key="a", fired=NOW, **fields):
    return [event(key, at=fired, **fields), event(key, "resolved", at=fired + 22 * MINUTE)]


@pytest.mark.parametrize("size", [1, 7, 300])
def test_an_incident_keeps_every_point_with_lead_up_and_aftermath_through_a_restart(tmp_path, size):
    site = Site(tmp_path / "charts.db")
    play(site, incident(), size=size)
    site.recorder.close()
    points = chart(Site(tmp_path / "charts.db"))["points"]
    wanted = (TIMES >= NOW - HOUR) & (TIMES <= NOW + 50 * MINUTE)
    kept = dict(zip(points["time"], points["value"], strict=True))
    assert [kept.get(time) for time in TIMES[wanted].tolist()] == VALUES[wanted].tolist()
    assert max(kept) < NOW + HOUR


def test_points_that_are_far_apart_are_not_joined_and_older_history_is_ranges():
    site, bins = Site(), NOW + HOUR * np.arange(-20, 9)
    learned = {"history_width": HOUR, "history_low": np.full(29, 9.0), "history_high": np.full(29, 11.0)}
    site.models["a"] = Description(MINUTE, (), False, 9000, bins, np.full(29, 10.0), **learned)
    play(site, incident())
    drawn = chart(site, end=NOW + DAY)
    times, joined = (np.array(drawn["points"][name]) for name in ("time", "joined"))
    assert (joined[1:] == (np.diff(times) == MINUTE)).all() and joined.tolist().count(0) == 2
    (ranges,), first, last = drawn["ranges"], times[0], times[np.flatnonzero(joined == 0)[1] - 1]
    covered = np.zeros(len(TIMES), np.bool_)
    for start, end in zip(ranges["time"], ranges["end"], strict=True):
        covered |= (start < TIMES + 1) & (end > TIMES + 1)
    bare = ((first > TIMES) | (last <= TIMES)) & (TIMES >= NOW - 6 * HOUR) & (times[-trace.RECENT] > TIMES)
    assert (covered == bare).all()


def test_no_range_is_drawn_through_an_outage():
    site, bins = Site(), NOW + HOUR * np.arange(-5, 0)
    learned = {"history_width": HOUR, "history_low": np.full(5, 9.0), "history_high": np.full(5, 11.0)}
    site.models["a"] = Description(MINUTE, (), False, 9000, bins, np.full(5, 10.0), **learned)
    start, end = NOW - 100 * MINUTE, NOW - 80 * MINUTE
    site.update(Result(events=[event("a", s, "no_data", start, end) for s in ("firing", "resolved")]))
    (ranges,) = chart(site)["ranges"]
    assert (ranges["end"][-3], ranges["time"][-2]) == (start, end)


def test_charts_that_were_stored_with_fewer_columns_are_read():
    samples = np.zeros(3, trace.SAMPLE)
    trace.pack(samples, scored("a", NOW + MINUTE * np.arange(3), value=[1, 2, 3]).rows)
    site = Site()
    old = b"".join(sample.tobytes()[:28] for sample in samples)
    site.recorder.archive.add(Update(NOW, [], [Chunk("a", NOW, NOW + 2 * MINUTE, old)]))
    points = chart(site)["points"]
    assert (points["value"], points["upper"], points["lof"]) == ([1, 2, 3], [12] * 3, [None] * 3)


def test_a_file_that_was_made_with_more_columns_takes_events(tmp_path):
    columns = "written INT, id TEXT, status TEXT, series TEXT, at INT, severity TEXT, peak REAL, record BLOB"
    with closing(sqlite3.connect(tmp_path / "charts.db")) as db:
        db.execute(f"CREATE TABLE events ({columns}, UNIQUE (id, status))")
    archive = Archive(tmp_path / "charts.db", 10)
    archive.add(Update(NOW, incident()))
    assert archive.incidents_of("a", 1) == [tuple(incident())]


def test_a_constant_series_is_one_line_in_any_span():
    site = Site()
    site.update(scored("a", TIMES, 0, 1))
    points = chart(site, start=NOW, end=NOW + HOUR)["points"]
    assert (points["time"][0] < NOW, points["time"][-1], points["joined"]) == (True, TIMES[-1], [0, 1])


def test_a_long_wait_before_firing_does_not_lose_the_lead_up():
    site, waiting = Site(), (TIMES >= NOW) & (TIMES < NOW + 3 * HOUR)
    play(site, incident(fired=NOW + 3 * HOUR), state=np.where(waiting, State.PENDING, State.NORMAL))
    assert set(TIMES[(TIMES > NOW - HOUR) & (TIMES < NOW + 3 * HOUR)]) <= set(chart(site)["points"]["time"])


@pytest.mark.parametrize("blamed", ["a", "b"])
def test_a_group_is_recorded_with_its_channels(blamed):
    site = Site()
    site.models["group"] = Description(MINUTE, (), False, 9000, channels=("a", "b"))
    play(site, incident("group", contributors={blamed: 1.0}))
    points = chart(site)["points"]
    assert max(points["value"]) == 500 and NOW + 2 * HOUR not in points["time"]


def test_a_storm_records_only_so_many_series_but_keeps_every_incident(monkeypatch):
    monkeypatch.setattr(recorder, "MOST_BEGUN", 3)
    site, keys = Site(), list("abcde")
    site.update(scored([*keys, "later"], NOW - MINUTE))
    site.update(Result(events=[*map(event, keys), event("later", start=NOW + HOUR)]))
    site.recorder.flush()
    archive = site.recorder.archive
    assert [key for key in [*keys, "later"] if len(archive.samples(key, 0, NOW))] == ["a", "b", "c", "later"]
    assert all(archive.incidents_of(key, 1) for key in keys)


def test_an_event_that_is_not_yet_written_is_there_for_whoever_asks():
    site, start = Site(), event("a")
    site.update(Result(events=[start]))
    assert site.recorder.archive.incidents([start.id]) == []
    assert [incident.firing for incident in site.recorder.current().incidents([start.id])] == [start]


def test_more_incidents_can_be_asked_for_than_a_statement_has_variables():
    archive, start = Archive(None, 10), event("a")
    archive.add(Update(NOW, [start]))
    found = archive.incidents([*map(str, range(260_000)), start.id])
    assert ([incident.firing for incident in found], archive.trouble) == ([start], None)


def chunk(number):
    samples = np.zeros(100, trace.SAMPLE)
    samples["second"] = 1 + np.arange(100)
    return Chunk(f"s{number}", 0, 1, trace.encode(samples))


def test_charts_go_after_30_days():
    archive = Archive(None, 10)
    for day in (0, 29, 31):
        archive.add(Update(NOW + day * DAY, [event(f"s{day}")], [chunk(day)]))
        assert bool(len(archive.samples("s0", 0, 1))) == bool(archive.incidents_of("s0", 1)) == (day < 30)


def test_the_oldest_go_first_when_the_room_is_full(tmp_path):
    archive = Archive(tmp_path / "charts.db", 1)
    for turn in range(100):
        archive.add(Update(NOW + turn, [], [chunk(10 * turn + n) for n in range(10)]))
    assert [len(archive.samples(key, 0, 1)) for key in ("s0", "s900")] == [0, 100]
    archive.close()
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.1e6


def test_a_damaged_file_is_reported_and_begun_again(tmp_path):
    (tmp_path / "charts.db").write_bytes(b"not a database" * 1000)
    site = Site(tmp_path / "charts.db")
    site.update(Result(events=[event("a")]))
    site.recorder.flush()
    with site.serving() as client:
        assert "charts cannot be kept" in client.get("/api/v1/status").json()["troubles"][0]
        play(site, incident())
        assert client.get("/api/v1/status").json()["troubles"] == []
    assert max(chart(site)["points"]["value"]) == 500


def test_no_forecast_is_drawn_from_a_point_outside_its_band():
    site, ahead = Site(), {f"ahead_{name}": np.array([10.0]) for name in ("expected", "lower", "upper")}
    site.models["a"] = Description(
        MINUTE, (), False, 9000, np.zeros(0), np.zeros(0), ahead_time=TIMES[-1:], **ahead
    )
    for time, value, drawn in [(NOW, 10, True), (NOW + MINUTE, 1e6, False)]:
        result = scored("a", np.array([time]), 0, value)
        result.rows["lower"], result.rows["upper"] = 9, 11
        site.update(result)
        assert bool(chart(site)["ahead"]) == drawn


def test_a_counter_from_prometheus_ends_with_its_last_whole_step(start_prometheus):
    last = wall_clock() // HOUR * HOUR - HOUR
    times = np.arange(last - HOUR, last + 16 * SECOND, 15 * SECOND)
    prometheus = start_prometheus(history=openmetrics({"sent_total": (times, (times - times[0]) / 100)}))
    site = Site(prometheus={"url": prometheus.url, "queries": ["sent_total"], "step": "1m"})
    site.models["sent_total"] = Description(MINUTE, (), True, 60)
    site.update(scored("sent_total", last))
    with site.serving() as client:
        span = {"series": "sent_total", "start": last - 30 * MINUTE, "end": last + 30 * MINUTE}
        assert set(client.get("/api/v1/series/stored", params=span).json()["points"]["value"]) == {10}
