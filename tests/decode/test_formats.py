import json
import math

import cramjam
import msgspec
import pytest

from monitor.config.formats import FORMAT_NAMES, Format
from monitor.config.limits import Limits
from monitor.core.memo import Memo
from monitor.decode import Decoder, Malformed, guess_format
from tests.support.messages import field, message, otlp, otlp_metric, otlp_point
from tests.support.shaping import rows_of, shaper

T = 1_700_000_000_000
RECORD_TIME = T + 5
OTLP = pytest.mark.parametrize("format", ["otlp", "otlp-json"])
EVERY_FORMAT = pytest.mark.parametrize("format", FORMAT_NAMES)


def decode(format, payload, text_fields=(), **limits):
    format = msgspec.convert(format, Format) if isinstance(format, dict) else format
    decoder = Decoder(format, Limits(**limits), frozenset(text_fields))
    assert (
        decoder.add(payload if isinstance(payload, bytes) else json.dumps(payload).encode(), RECORD_TIME)
        is None
    )
    return decoder.flush()


def points(*arguments, **options):
    return rows_of(decode(*arguments, **options))


def refusal(*arguments, **options):
    with pytest.raises(Malformed) as caught:
        decode(*arguments, **options)
    return caught.value


@EVERY_FORMAT
def test_every_format_gives_the_same_point(format):
    payload = message(format, "cpu_idle", {"zone": "é", "host": "a"}, T, 0.25)
    assert points(format, payload) == [('cpu_idle{host="a",zone="é"}', T, 0.25)]


@pytest.mark.parametrize(
    ("written", "time"),
    [
        (T // 1000, T),
        (1_700_000_000.123, T + 123),
        (T + 123, T + 123),
        (T * 1000 + 123_999, T + 123),
        (T * 10**6 + 123_999_999, T + 123),
        (str(T), T),
        ("2023-11-14T22:13:20.123456789Z", T + 123),
        ("2023-11-14t23:13:20+01:00", T),
        ("2023-11-14 22:13:20", T),
        (None, RECORD_TIME),
    ],
)
def test_times(written, time):
    assert points("json", {"name": "a", "timestamp": written, "value": 1}) == [("a", time, 1)]


def test_a_stated_unit_overrides_the_size():
    assert points({"time_unit": "ms"}, {"name": "a", "timestamp": 5000, "value": 1}) == [("a", 5000, 1)]


@pytest.mark.parametrize("written", ["yesterday", "", "nan", 1e300, 10**30])
def test_bad_times(written):
    assert refusal("json", {"name": "a", "timestamp": written, "value": 1}).reason == "bad_time"


def test_native_lists_values_and_labels():
    payload = [
        {"name": "a", "labels": {"code": 500, "up": True, "none": None}, "value": "1.5", "unit": "s"},
        {"name": "b", "tags": {"host": "x"}, "value": True},
        {"name": "NaN", "value": math.nan},
    ]
    first, second, third = points("json", payload)
    assert (first, second) == (('a{code="500",up="true"}', RECORD_TIME, 1.5), ('b{host="x"}', RECORD_TIME, 1))
    assert third[0] == "NaN"
    assert math.isnan(third[2])


@pytest.mark.parametrize(
    ("format", "payload"),
    [
        ("json", b'[{"name":"a","value":1}, {"name":"x","value":"?"}, 7, {"name":"b","value":2}]'),
        ("influx", b"a value=1\nx good=1,bad=?\nx\nb value=2"),
        ("graphite", b"a 1\nx ? 5\nx\nb 2"),
        (
            "telegraf",
            b'{"metrics":[{"name":"a","fields":{"value":1}},{},7,{"name":"b","fields":{"value":2}}]}',
        ),
    ],
)
def test_a_bad_entry_costs_only_itself(format, payload):
    decoder = Decoder(format, Limits())
    assert "2 of the message's entries skipped" in decoder.add(payload, T).detail
    assert rows_of(decoder.flush()) == [("a", T, 1), ("b", T, 2)]


def test_a_refused_message_leaves_the_others_alone():
    decoder = Decoder("graphite", Limits(bad_entries=2))
    decoder.add(b"a 1", T)
    with pytest.raises(Malformed):
        decoder.add(b"x 1\n?\n?\n?", T)
    assert decoder.add(b"b 2", T) is None
    assert rows_of(decoder.flush()) == [("a", T, 1), ("b", T, 2)]
    assert len(decoder.flush()) == 0


def test_line_protocol():
    payload = (
        b'# a comment\r\n\r\nmy\\ m\\,1,ta\\=g=a\\ b\\,c,q="x" '
        b'f\\ 1=1.5e1,n=-2i,u=3u,s="a \\" b,\nc=1",b=TRUE 1700000000\r\n'
        b"prometheus,path=C:\\dir up=0\nhits counter=7"
    )
    tags = '{q="\\"x\\"",ta\\=g="a b,c"}'
    assert points("influx", payload) == [
        *((f"my m,1_{name}{tags}", T, value) for name, value in [("f 1", 15), ("n", -2), ("u", 3), ("b", 1)]),
        ('up{path="C:\\\\dir"}', RECORD_TIME, 0),
        ("hits", RECORD_TIME, 7),
    ]
    assert decode("influx", payload).counters == {"hits"}


@pytest.mark.parametrize("tag", [r"\\server\share", r"C:\dir", r"a\\b c", r"a\ b", r"a\,b", "a=b,c d", 'q"'])
def test_telegraf_s_two_formats_give_the_same_labels(tag):
    """Telegraf escapes commas, equal signs and spaces in a tag, and leaves backslashes as they are."""
    written = tag.replace(",", r"\,").replace("=", r"\=").replace(" ", r"\ ")
    line = points("influx", message("influx", "disk_free", {"path": written, "z": "1"}, T, 1.0))
    assert line == points("telegraf", message("telegraf", "disk_free", {"path": tag, "z": "1"}, T, 1.0))


def test_a_doubled_backslash_may_end_a_tag():
    assert points("influx", rb"disk,a=C:\\,b=D:\\ free=1") == [
        (r'disk_free{a="C:\\",b="D:\\"}', RECORD_TIME, 1)
    ]


def test_remote_write_2_with_a_counter_a_stale_mark_and_a_native_histogram():
    symbols = b"".join(field(4, text) for text in ("", "__name__", "hits", "job", "api", "size"))
    samples = field(2, field(1, 7.0) + field(2, T)) + field(2, field(1, math.nan) + field(2, T + 1))
    counter = field(1, bytes([1, 2, 3, 4])) + samples + field(5, field(1, 1))
    histogram = field(1, bytes([1, 5])) + field(3, field(1, 4) + field(3, 2.5) + field(15, T))
    body = symbols + field(5, counter) + field(5, histogram)
    for payload in (body, bytes(cramjam.snappy.compress_raw(body))):
        batch = decode("remote-write", payload)
        assert rows_of(batch) == [('hits{job="api"}', T, 7), ("size_count", T, 4), ("size_sum", T, 2.5)]
        assert batch.counters == set(batch.keys)
    assert "symbols" in refusal("remote-write", field(5, counter)).detail


def test_the_prometheus_adapter_s_special_values():
    sample = {"name": "up", "labels": {"__name__": "up"}, "timestamp": "2023-11-14T22:13:20Z"}
    values = decode("prometheus", [sample | {"value": text} for text in ("+Inf", "-Inf", "NaN")]).value
    assert list(map(str, values)) == ["inf", "-inf", "nan"]


@pytest.mark.parametrize(
    ("mapping", "payload", "expected"),
    [
        (
            {"name": "m", "value": "v.0", "labels": {"host": "k8s.node"}, "timestamp": "at"},
            {"m": "cpu", "v": [3], "k8s.node": "a", "at": T},
            [('cpu{host="a"}', T, 3)],
        ),
        (
            {
                "prefix": "shop",
                "points": "data.rows",
                "fields": ["sold", "stock.left"],
                "labels": ["meta.site", "id"],
            },
            {"meta": {"site": "x"}, "data": {"rows": [{"id": 1, "sold": 2, "stock": {"left": 5}}]}},
            [
                ('shop_sold{id="1",site="x"}', RECORD_TIME, 2),
                ('shop_stock_left{id="1",site="x"}', RECORD_TIME, 5),
            ],
        ),
        (
            {"name": "name", "value": ["gauge.value", "counter.value"], "labels": ["tags"]},
            {"name": "hits", "tags": {"a": "b"}, "counter": {"value": 4}},
            [('hits{a="b"}', RECORD_TIME, 4)],
        ),
        (
            {"fields": ["stats"], "labels": ["from.id", "to.id"]},
            {"stats": {"rtt": 1, "note": "x"}, "from": {"id": "a"}, "to": {"id": "b"}},
            [('rtt{from_id="a",to_id="b"}', RECORD_TIME, 1)],
        ),
    ],
)
def test_mappings(mapping, payload, expected):
    assert points({"mapping": mapping}, payload) == expected


def test_a_mapping_names_the_path_that_is_missing():
    assert "`m.name`" in refusal({"mapping": {"name": "m.name"}}, {"value": 1}).detail
    assert "`value`" in refusal({"mapping": {"prefix": "a"}}, {"v": 1}).detail
    assert "format.mapping" in refusal("json", {"metric": "a", "value": 1}).detail


@pytest.mark.parametrize(
    ("format", "with_value", "alone"),
    [
        ("json", {"name": "r", "status": "ok", "other": "x", "value": 3}, {"name": "r", "status": "ok"}),
        ({"mapping": {"prefix": "r"}}, {"status": "ok", "value": 3}, {"status": "ok"}),
        ("influx", b'r status="ok",other="x",value=3', b'r status="ok"'),
        (
            "telegraf",
            {"name": "r", "fields": {"status": "ok", "value": 3}},
            {"name": "r", "fields": {"status": "ok"}},
        ),
    ],
)
def test_text_fields_become_labels(format, with_value, alone):
    assert points(format, with_value, ["status"]) == [('r{status="ok"}', RECORD_TIME, 3)]
    assert points(format, alone, ["status"]) == [('r{status="ok"}', RECORD_TIME, 1)]


@OTLP
def test_otlp_sums(format):
    def sums(name, temporality, monotonic):
        point = otlp_point(T, start=T - 10_000, asInt="50")
        return otlp_metric(name, "sum", [point], aggregationTemporality=temporality, isMonotonic=monotonic)

    metrics = sums("hits", 2, True), sums("open", 2, False), sums("sent", 1, True), sums("got_total", 1, True)
    batch = decode(format, otlp(format, *metrics))
    rows = rows_of(shaper().process(batch))
    assert rows == [("hits", T, 50), ("open", T, 50), ("sent", T, 5), ("got_rate", T, 5)]
    assert batch.counters == {"hits"}


@OTLP
def test_otlp_attributes_and_stale_points(format):
    values = {
        "service.name": {"stringValue": "api"},
        "process.command_line": {"stringValue": "java " * 1000},
        "n": {"intValue": "0"},
        "b": {"boolValue": False},
        "l": {"arrayValue": {"values": [{"doubleValue": 1.5}, {"bytesValue": "AQ=="}]}},
        "own": {"stringValue": "resource"},
    }
    gauge = otlp_metric("g", "gauge", [otlp_point(T, {"own": "point"}, asDouble=0), otlp_point(T, flags=1)])
    payload = otlp(format, gauge, resource=[{"key": key, "value": value} for key, value in values.items()])
    key = 'g{b="false",l="[1.5,\\"AQ==\\"]",n="0",own="point",service.name="api"}'
    assert points(format, payload) == [(key, T, 0)]


@pytest.mark.parametrize(
    ("bounds", "counts"),
    [([1], [1]), ([2, 1], [1, 1, 1]), (["NaN"], [1, 1]), ([1], [5, -5]), ([1], [1, 10**400])],
)
def test_an_impossible_histogram_is_refused(bounds, counts):
    histogram = otlp_metric("h", "histogram", [otlp_point(T, explicitBounds=bounds, bucketCounts=counts)])
    assert "histogram" in refusal("otlp-json", otlp("otlp-json", histogram)).detail


@pytest.mark.parametrize("written", FORMAT_NAMES)
@EVERY_FORMAT
def test_the_wrong_format_names_the_right_one(format, written):
    payload = message(written, "cpu_idle", {"host": "a"}, T, 0.25)
    assert guess_format(payload) == written
    if {format, written} <= {"json", "prometheus"} or format == written:
        assert points(format, payload) == [('cpu_idle{host="a"}', T, 0.25)]
    else:
        fault = refusal(format, payload)
        assert fault.reason == "wrong_format"
        assert f"set the format to {written} " in fault.detail


@pytest.mark.parametrize(
    ("payload", "kind"), [(b"\0\0\0\0\7\2a", "Avro"), (b'{"resourceSpans":[]}', "traces")]
)
def test_unsupported_kinds_are_named(payload, kind):
    assert kind in refusal("json", payload).detail


@EVERY_FORMAT
def test_limits(format):
    payload = message(format, "cpu_idle", {"a": "x" * 20, "b": "y"}, T, 1.0)
    size = cramjam.snappy.decompress_raw_len(payload) if format == "remote-write" else len(payload)
    assert len(decode(format, payload, message_bytes=size, labels=2, label_length=20)) == 1
    assert refusal(format, payload, message_bytes=size - 1).reason == "too_large"
    assert refusal(format, payload, labels=1).reason == "too_many_labels"
    assert refusal(format, payload, label_length=19).reason == "label_too_long"
    assert refusal(format, b"").reason == "malformed"


@pytest.mark.parametrize("format", ["influx", "telegraf", "mapping", "otlp", "otlp-json"])
def test_labels_that_many_points_share_cannot_multiply_without_limit(format):
    labels, fields = {f"l{n}": "x" * 1000 for n in range(20)}, {f"f{n}": 1 for n in range(100)}
    if format == "influx":
        parts = (",".join(f"{key}={value}" for key, value in part.items()) for part in (labels, fields))
        payload = ("m," + " ".join(parts)).encode()
    elif format.startswith("otlp"):
        metrics = [otlp_metric(field, "gauge", [otlp_point(T)]) for field in fields]
        payload = otlp(format, *metrics, resource=labels)
    else:
        payload = {"name": "m", "tags": labels, "fields": fields}
    format = {"mapping": {"fields": ["fields"], "labels": ["tags"]}} if format == "mapping" else format
    assert len(decode(format, payload)) == 100
    assert "written out" in refusal(format, payload, message_bytes=50_000).detail


def test_nesting_counts_brackets_outside_strings():
    def nested(depth):
        return b'{"name":"[[\\"[[[[","value":1,"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    assert len(decode("json", nested(4), nesting=4)) == 1
    assert refusal("json", nested(5), nesting=4).reason == "too_deep"
    assert refusal("json", nested(10**6)).reason == "too_deep"


def test_nesting_of_protobuf_attributes():
    value = {"stringValue": "x"}
    for _ in range(5):
        value = {"arrayValue": {"values": [value]}}
    payload = otlp(
        "otlp", otlp_metric("g", "gauge", [otlp_point(T)]), resource=[{"key": "k", "value": value}]
    )
    assert refusal("otlp", payload, nesting=5).reason == "too_deep"


def test_the_cache_of_keys_is_bounded():
    memo = Memo(str.upper, 10_000)
    assert all(memo[f"key{n}"] == f"KEY{n}" for n in range(5000))
    assert 0 < len(memo) < 100
