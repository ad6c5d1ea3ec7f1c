import contextlib
import io
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.limits import Limits
from monitor.core.clock import HOUR, MINUTE
from monitor.core.errors import MonitorError
from monitor.files.columns import Reading, frame_series, read_series
from monitor.files.times import TimeStyle

T = 1_710_426_600
"""2024-03-14 14:30 UTC."""


def read(text, **reading):
    return read_series(io.BytesIO(text.encode()), "f.csv", "f", Reading(**reading), Limits())


def points(recording):
    """Each point's key, minutes after `T`, and value."""
    batch = recording.points
    minutes = (batch.time - T * 1000) / MINUTE
    return [(batch.keys[i], *rest) for i, *rest in zip(batch.index, minutes, batch.value, strict=True)]


TWO_HOSTS = [
    ('cpu{host="a"}', 0, 1),
    ('cpu{host="b"}', 0, 2),
    ('cpu{host="a"}', 1, 3),
    ('cpu{host="b"}', 1, 4),
]
SHAPES = {
    "long": f"timestamp,name,host,value\n{T},cpu,a,1\n{T},cpu,b,2\n{T + 60},cpu,a,3\n{T + 60},cpu,b,4\n",
    "long, series by series": "name,host,ts,value\n"
    f"cpu,a,{T},1\ncpu,a,{T + 60},3\ncpu,b,{T},2\ncpu,b,{T + 60},4\n",
    "wide with a label column": f"time,host,cpu\n{T},a,1\n{T},b,2\n{T + 60},a,3\n{T + 60},b,4\n",
    "Grafana, joined by time": '"Time","cpu{host=""a""}","{__name__=""cpu"", host=""b""}"\n'
    "2024-03-14 14:31:00,3,4\n2024-03-14 14:30:00,1,2\n",
    "Grafana, series to rows": "Time,Metric,Value\n"
    + "".join(f'{T + 60 * m}000,"{key.replace(chr(34), chr(34) * 2)}",{v}\n' for key, m, v in TWO_HOSTS),
    "pandas, with its row numbers": ',timestamp,"cpu{host=""a""}","cpu{host=""b""}"\n'
    f"0,{T},1,2\n1,{T + 60},3,4\n",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_points(shape):
    assert points(read(SHAPES[shape])) == TWO_HOSTS


@pytest.mark.parametrize("header", ["timestamp,value\n", "Time,Value\n", ",value\n", "when,value\n", ""])
def test_a_lone_value_is_named_after_the_file(header):
    assert points(read(f"{header}{T},5\n{T + 60},6\n")) == [("f", 0, 5), ("f", 1, 6)]


def test_the_label_column_is_the_truth_and_never_a_series():
    recording = read(f"timestamp,a,b,Label\n{T},1,,-1\n{T + 60},,,\n{T + 120},3,4,1\n")
    assert points(recording) == [("a", 0, 1), ("a", 2, 3), ("b", 2, 4)]
    [timeline] = recording.timelines
    assert (timeline.keys, timeline.label.tolist()) == (["a", "b"], [-1, 0, 1])
    assert not recording.refused


def test_a_long_table_keeps_numeric_labels_and_drops_further_measurements():
    rows = "".join(f"{T + 60 * i},http,007,{i},{i}.5,{i},fine\n" for i in range(100))
    recording = read("timestamp,name,code,value,max,id,comment\n" + rows)
    assert recording.points.keys == ['http{code="007"}']
    assert "left out 'max', 'id', 'comment'" in recording.notes[0]


def test_text_beside_one_series_is_a_label_only_on_request():
    text = "timestamp,value,status\n" + "".join(f"{T + i},1,{'bad' if i == 9 else 'ok'}\n" for i in range(20))
    assert read(text).points.keys == ["f"]
    assert read(text, labels=["status"]).points.keys == ['f{status="ok"}', 'f{status="bad"}']


def test_a_constant_beside_other_labels_is_a_label():
    text = "time,zone,host,cpu\n" + "".join(f"{T + i // 2},eu,{'ab'[i % 2]},1\n" for i in range(6))
    assert read(text).points.keys == ['cpu{host="a",zone="eu"}', 'cpu{host="b",zone="eu"}']


def test_a_measurement_called_time_is_not_taken_for_the_time():
    assert points(read("at,time\n2024-03-14 14:30,0.25\n2024-03-14 14:31,2\n")) == [
        ("time", 0, 0.25),
        ("time", 1, 2),
    ]


def test_rows_of_categories_alone_are_occurrences():
    recording = read(f"timestamp,status\n{T},200\n{T},200\n{T},503\n", categories={"status", "other"})
    assert points(recording) == [('f{status="200"}', 0, 1)] * 2 + [('f{status="503"}', 0, 1)]


def test_bad_rows_are_counted_by_cause():
    rows = [
        f"{T},a,1",
        f"{T + 60},a,oops",
        "soon,a,3",
        "0,a,4",
        f"{T + 120},{'x' * 2000},5",
        f"{T + 180},a,6",
    ]
    recording = read("timestamp,name,value\n" + "\n".join(rows))
    assert points(recording) == [("a", 0, 1), ("a", 3, 6)]
    assert recording.refused == {
        "not_a_number": 1,
        "no_timestamp": 1,
        "impossible_date": 1,
        "label_too_long": 1,
    }


@pytest.mark.parametrize(
    "written",
    [
        *(f"{T}{zeros}" for zeros in ("", ".0", "000", "000000", "000000000")),
        "2024-03-14T14:30:00Z",
        "2024-03-14 15:30:00+01:00",
        "2024-03-14 14:30:00 UTC",
        "2024/03/14 14:30",
        "14.03.2024 14:30",
        "14/03/24 14:30:00",
        "3/14/2024 2:30 PM",
        "14 Mar 2024 14:30:00",
        '"Mar 14, 2024 14:30:00"',
        '"Thu, 14 Mar 2024 14:30:00 GMT"',
        "20240314143000",
        "45365.604166667",
    ],
)
def test_a_time_is_read_however_it_is_spelled(written):
    assert points(read(f"timestamp,value\n{written},1\n")) == [("f", 0, 1)]


def test_a_date_and_a_time_of_day_may_have_a_column_each():
    assert points(read("Date,Time,value\n2024-03-14,14:30,1\n2024-03-14,14:31,2\n")) == [
        ("f", 0, 1),
        ("f", 1, 2),
    ]


def test_an_ambiguous_date_needs_its_format():
    text = "timestamp,value\n03/04/2024 14:30,1\n"
    with pytest.raises(MonitorError, match=r"day or the month first.*--time-format '%d/%m/%Y %H:%M'"):
        read(text)
    assert points(read(text, time=TimeStyle(pattern="%m/%d/%Y %H:%M"))) == [("f", -10 * 24 * 60, 1)]


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("step", [20 * MINUTE, HOUR])
def test_local_times_run_evenly_through_the_hour_that_repeats(order, step):
    moments = pd.date_range("2024-10-26 22:00", periods=15, freq=f"{step}ms", tz="UTC")
    rows = [f"{moment:%Y-%m-%d %H:%M},{i}\n" for i, moment in enumerate(moments.tz_convert("Europe/Berlin"))]
    batch = read("time,value\n" + "".join(rows[::order]), time=TimeStyle(ZoneInfo("Europe/Berlin"))).points
    assert batch.time.tolist() == moments.as_unit("ms").asi8.tolist()
    assert batch.value.tolist() == list(range(15))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4\n", "no column of times among 'a', 'b'"),
        ("time,value\nnoon,2\n", "cannot read the time 'noon' in the column 'time'"),
        (f"time,state\n{T},up\n", "no column of numbers among 'time', 'state'"),
    ],
)
def test_a_table_without_series_says_what_it_lacks(text, message):
    with pytest.raises(MonitorError, match=message):
        read(text)


def test_a_data_frame_follows_the_same_rules():
    when = pd.to_datetime([T, T, T + 60, T + 60], unit="s", utc=True).tz_convert("Asia/Tokyo")
    frame = pd.DataFrame({"name": "cpu", "host": list("abab"), "value": [1, 2, 3, 4], "time": when})
    assert points(frame_series(frame, "f", Reading(), Limits())) == TWO_HOSTS


CELLS = ["", "1", "2.5", "1,5", "1e999", "-", "x", '"', " ", "Total", "name", "value", "label", "time"]
CELLS += ["date", str(T), "2024-03-14", "1/2/2024", "12:30", "\0", "9" * 20]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from(["", "time,value\n", "time,name,value,label\n", "date;time;a;b\n"]),
    st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), max_size=5),
)
def test_any_table_is_read_or_refused_with_a_message(header, rows):
    separator = ";" if ";" in header else ","
    with contextlib.suppress(MonitorError):
        time = read(header + "\n".join(map(separator.join, rows))).points.time
        assert (time[1:] >= time[:-1]).all()
