"""Whatever comes, only Malformed is raised, and what is let in can be stored and shaped."""

import json
import random

import cramjam

from monitor.config.formats import FORMAT_NAMES, FieldMapping, Format
from monitor.config.limits import Limits
from monitor.config.load import parse_settings
from monitor.core.series import series_key, split_key
from monitor.decode import Decoder, Malformed
from tests.support.messages import message, otlp, otlp_metric, otlp_point
from tests.support.shaping import rows_of, shaper

MESSAGES = 80_000
T = 1_700_000_000_000
SPLINTERS = [
    *(bytes([byte]) for byte in b'"\\{}[],=:; \n\r\0#-.e'),
    *(
        b"\\ud800",
        b"\\udc00x",
        b"\xed\xa0\x80",
        b"\xff",
        b"\xc3",
        b"\xf0\x9f\x92\xa9",
        b"\\u0000",
        b"{histogram}",
    ),
    *(
        b"NaN",
        b"-Infinity",
        b"null",
        b"true",
        b"1e999",
        b"9" * 30,
        b"9" * 400,
        b"9" * 5000,
        b"[" * 40,
        b"{}",
        b"[]",
    ),
]
MAPPING = FieldMapping(
    points="rows", name="name", value="value", fields=("stats",), labels=("tags", "site"), timestamp="at"
)
STREAM = {"name": "e", "points": "rows", "timestamp": "at", "by": ["tags", "site"], "every": "2s"}
STREAM |= {"sum": ["value"], "quantiles": ["stats.x"], "ratios": {"ok": {"status": {"matches": "o.*"}}}}
EVENTS = parse_settings({"format": {"events": STREAM}}).format


def originals(format, time):
    if isinstance(format, Format):
        row = {"name": "a", "value": 1, "stats": {"x": 2}, "tags": {"h": "a"}, "status": "ok"}
        return [json.dumps({"site": "s", "at": time, "rows": [row, row]}).encode()]
    one = message(format, "cpu_idle", {"host": "a", "zone": "b"}, time, 0.25)
    if format.startswith("otlp"):
        counted = {"count": str(time % 997), "sum": 4.5}
        plain = otlp_point(
            time, start=time - 500, bucketCounts=["1", "2", "3"], explicitBounds=[1, 5], **counted
        )
        buckets = {"offset": -1, "bucketCounts": ["1", "2"]}
        exponential = otlp_point(time, scale=2, zeroCount="1", positive=buckets, negative=buckets, **counted)
        metrics = [
            otlp_metric(
                "s", "sum", [otlp_point(time, {"a": "b"}, time - 9, asInt="3")], aggregationTemporality=1
            ),
            otlp_metric("h", "histogram", [plain], aggregationTemporality=1),
            otlp_metric(
                "c", "histogram", [plain | {"startTimeUnixNano": "1000000"}], aggregationTemporality=2
            ),
            otlp_metric("e", "exponentialHistogram", [exponential], aggregationTemporality=2),
            otlp_metric(
                "q", "summary", [otlp_point(time, quantileValues=[{"quantile": 0.5, "value": 1}], **counted)]
            ),
        ]
        return [one, *(otlp(format, metric, resource={"service.name": "api"}) for metric in metrics)]
    if format == "remote-write":
        return [one, bytes(cramjam.snappy.decompress_raw(one)) * 2]
    if format == "influx":
        return [one * 2, b'm\\ 1,a=b\\,c n=2i,status="o\\"k",b=t 1700000000']
    return [one, one * 2 if format == "graphite" else b"[%s,%s]" % (one, one)]


def mutated(payload, chance):
    data = bytearray(payload)
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        at, kind = chance.randrange(len(data) + 1), chance.randrange(5)
        if kind == 0:
            data[at : at + 1] = chance.randbytes(1)
        elif kind == 1:
            del data[at : at + chance.choice((1, 4, 1000))]
        elif kind == 2:
            data[at:at] = data[chance.randrange(at + 1) : at]
        else:
            data[at : at + chance.randrange(3)] = chance.choice(SPLINTERS)
    return bytes(data)


def test_mutated_messages():
    chance, formats, rounds = random.Random(1), [*FORMAT_NAMES, Format(mapping=MAPPING), EVENTS], 50
    for format in formats:
        decoders = [
            Decoder(format, Limits(), fields) for fields in (frozenset(), frozenset({"status", "value"}))
        ]
        step, refused, points = shaper(format=format), 0, 0
        for turn in range(rounds):
            decoder, sound = decoders[turn % 2], originals(format, T + 1000 * turn)
            for _ in range(MESSAGES // len(formats) // rounds):
                before = len(decoder)
                try:
                    decoder.add(mutated(chance.choice(sound), chance), T)
                except Malformed as fault:
                    refused += 1
                    assert fault.detail.isprintable()
                    assert len(decoder) == before
            batch = decoder.flush()
            points += len(batch)
            for key in (step if turn % 5 else shaper(format=format)).process(batch).keys:
                assert series_key(*split_key(key.encode().decode())) == key
        assert min(refused, points) > 500, format


def test_many_messages_at_once_give_what_they_give_one_by_one():
    def order(chance, time):
        event = {"at": time, "site": chance.choice("ab"), "tags": "t", "status": chance.choice(["ok", "no"])}
        event |= {"value": chance.choice([1.5, 2, "3", None, True]), "stats": {"x": chance.random()}}
        return {key: value for key, value in event.items() if key == "at" or chance.random() < 0.99}

    def point(chance, time):
        return {"name": "a", chance.choice(["labels", "tags"]): {"h": 1}, "timestamp": time, "value": 2}

    def line(chance, time):
        return f"m,h={chance.choice('ab')} counter={chance.random()},n=-2i {time or 1}" + chance.choice(
            ["", "\n"]
        )

    chance, stream = random.Random(2), STREAM | {"points": None, "where": {"site": "a"}}
    events = parse_settings({"format": {"events": stream}}).format
    for format, make in (("json", point), (events, order), ("influx", line)):
        together, alone, faults = Decoder(format, Limits()), Decoder(format, Limits()), 0
        for _ in range(300):
            times = chance.choice([[T, T + 1], [T // 1000], [T * 1000, T], [T / 1000, None], ["2024-01-01"]])
            payloads = [make(chance, chance.choice(times)) for _ in range(20)]
            payloads = [(each if format == "influx" else json.dumps(each)).encode() for each in payloads]
            payloads[9] = mutated(payloads[9], chance) if chance.random() < 0.5 else payloads[9]
            messages = [(offset, T + offset, payload) for offset, payload in enumerate(payloads)]
            found = [(offset, str(fault)) for offset, _, fault in together.add_all(messages)]
            assert found == [(at, str(fault)) for one in messages for at, _, fault in alone.add_all([one])]
            many, single = together.flush(), alone.flush()
            assert str(rows_of(many)) == str(rows_of(single)) and many.counters == single.counters
            assert many.details().tolist() == single.details().tolist()
            faults += bool(found)
        assert 50 < faults < 250
