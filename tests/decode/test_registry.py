"""Messages that Confluent's own serializers wrote."""

import errno
import json
import random
import ssl
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaReference

from monitor.config.load import parse_settings
from monitor.core.errors import MonitorError
from monitor.decode import Decoder, Malformed, Unavailable
from tests.support.kafka import self_sign
from tests.support.messages import field, varint
from tests.support.registry import ORDER_AVRO, Registry, proto_classes
from tests.support.shaping import rows_of
from tests.support.webhook import Reply, Webhook

T = 1_700_000_000_000
AT = datetime.fromtimestamp(T / 1000, UTC)
ORDER = {"at": T, "country": "DE", "amount": 12.5}
POINT = ('sale{country="DE"}', T, 12.5)
MAPPING = {"prefix": "sale", "value": "amount", "labels": ["country"], "timestamp": "at"}
KINDS = pytest.mark.parametrize("kind", ["avro", "protobuf", "json-schema"])
SHOP = {
    "place.proto": 'syntax = "proto3"; package geo; message Place { string country = 1; }',
    "shop.proto": """
        syntax = "proto3";
        package shop;
        import "google/protobuf/timestamp.proto";
        import "google/protobuf/wrappers.proto";
        import "google/type/money.proto";
        import "place.proto";
        message Refund { double amount = 1; }
        message Events {
          message Order {
            enum Status { NEW = 0; PAID = 1; }
            google.protobuf.Timestamp at = 1;
            geo.Place place = 2;
            Status status = 3;
            map<string, string> tags = 4;
            google.type.Money price = 5;
            google.protobuf.Int32Value items = 6;
            optional double tip = 7;
            int32 retries = 8;
            repeated double waits = 9;
          }
        }""",
}


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("monitor.decode.registry.monotonic", lambda: now[0])
    return now


def decoder_for(kind, registry, **mapping):
    settings = parse_settings({"format": {"type": kind, "registry": registry, "mapping": MAPPING | mapping}})
    return Decoder(settings.format, settings.limits)


def read(decoder, *messages):
    for value, headers in messages:
        assert decoder.add(b"".join(dict(headers).values()) + value, 0) is None
    return rows_of(decoder.flush())


@KINDS
def test_both_framings_and_one_request_for_each_schema(kind, registry):
    messages = [registry.order_writer(kind, in_header)(ORDER) for in_header in (False, True)]
    assert [bool(headers) for _, headers in messages] == [False, True]
    registry.requests.clear()
    assert read(decoder_for(kind, registry.url), *messages * 3) == [POINT] * 6
    assert len(registry.requests) == (0 if kind == "json-schema" else 2)


def test_avro_with_references_logical_types_and_a_later_version(registry):
    place = {
        "type": "record",
        "name": "geo.Place",
        "fields": [{"name": "country", "type": ["null", "string"]}],
    }
    registry.register("geo/place", {"schema": json.dumps(place)})
    fields = [
        {"name": "note", "type": "string", "default": ""},
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "place", "type": "geo.Place"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    ]
    later = registry.writer(
        "avro", ORDER_AVRO | {"fields": fields}, [SchemaReference("geo.Place", "geo/place", 1)]
    )
    new = later({"note": "x", "amount": Decimal("12.50"), "place": {"country": "DE"}, "at": AT})
    old = registry.order_writer("avro")(ORDER)
    decoder = decoder_for("avro", registry.url, labels={"country": "country", "to": "place.country"})
    assert read(decoder, old, new, old) == [POINT, ('sale{to="DE"}', T, 12.5), POINT]


@pytest.mark.parametrize("as_text", [False, True])
def test_protobuf_with_references_nesting_and_well_known_types(registry, as_text):
    order = {"at": AT, "place": {"country": "DE"}, "tags": {"app": "ios"}, "items": {"value": 3}}
    order |= {"price": {"units": 12, "nanos": 500_000_000}, "waits": [0.5, 2]}
    message = registry.writer("protobuf", proto_classes(SHOP)["shop.Events"].Order)(order)
    if as_text:  # the serializer sends the compiled form, and a real registry gives back the source
        for schema in registry.schemas:
            name = schema["subject"].replace("orders-value", "shop.proto")
            schema["schema"] = SHOP.get(name, schema["schema"])
        assert sum(schema["schema"] in SHOP.values() for schema in registry.schemas) == 2
    fields = ["items", "tip", "retries", "waits.1"]
    labels = ["place.country", "status", "tags"]
    decoder = decoder_for("protobuf", registry.url, value="price.amount", fields=fields, labels=labels)
    values = {"sale": 12.5, "sale_items": 3, "sale_retries": 0, "sale_waits_1": 2}
    assert read(decoder, message) == [
        (name + '{app="ios",country="DE",status="NEW"}', T, value) for name, value in values.items()
    ]


def test_protobuf_source_may_import_confluents_own_files(registry):
    text = """
        syntax = "proto3";
        import "confluent/meta.proto";
        import "confluent/types/decimal.proto";
        message Sale {
          option (confluent.message_meta) = {doc: "a sale"};
          confluent.type.Decimal amount = 1 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
        }"""
    registry.register("sales", {"schema": text, "schemaType": "PROTOBUF"})
    message = b"\0\0\0\0\1\0" + field(1, field(1, (1250).to_bytes(2)) + field(3, 2))
    assert read(decoder_for("protobuf", registry.url, timestamp=None), (message, [])) == [("sale", 0, 12.5)]


def test_a_protobuf_reference_is_not_written_where_its_name_says(registry, tmp_path):
    name = str(tmp_path / "place.proto")
    registry.register("place", {"schema": SHOP["place.proto"], "schemaType": "PROTOBUF"})
    text = f'syntax = "proto3"; import "{name}"; message Sale {{ geo.Place place = 1; }}'
    references = [{"name": name, "subject": "place", "version": 1}]
    registry.register("sales", {"schema": text, "schemaType": "PROTOBUF", "references": references})
    with pytest.raises(Malformed, match="cannot be used"):
        decoder_for("protobuf", registry.url).add(b"\0\0\0\0\2\0", 0)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_does_not_condemn_a_protobuf_schema(registry, clock, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    message, decoder = registry.order_writer("protobuf")(ORDER), decoder_for("protobuf", registry.url)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="no room"):
        patch.setattr("pathlib.Path.write_text", full)
        read(decoder, message)
    clock[0] += 2
    assert read(decoder, message) == [POINT]


def test_a_record_with_the_native_fields_needs_no_time():
    decoder = Decoder("json-schema", parse_settings({}).limits)
    for time in ({}, {"timestamp": None}, {"timestamp": T + 1}):
        assert decoder.add(b"\0\0\0\0\1" + json.dumps({"name": "a", "value": 2} | time).encode(), T) is None
    assert rows_of(decoder.flush()) == [("a", T, 2), ("a", T, 2), ("a", T + 1, 2)]


def test_the_subject_tells_apart_ids_that_repeat_across_contexts(registry):
    message = registry.order_writer("avro")(ORDER)
    registry.schemas.insert(0, {"id": 1, "subject": "another-context", "schema": '"boolean"'})
    format = {"type": "avro", "registry": registry.url, "mapping": MAPPING}
    for topic, given in [("orders", {}), ("renamed", {"subject": "orders-value"})]:
        settings = parse_settings({"format": format | given})
        assert read(Decoder(settings.format_of(topic), settings.limits), message) == [POINT]
    del registry.schemas[0]
    by_record_name = parse_settings({"format": format}).format_of("has-no-subject")
    assert read(Decoder(by_record_name, settings.limits), message) == [POINT]


def test_apicurio_names_a_protobuf_message_in_place_of_its_position(registry):
    message, _ = registry.writer("protobuf", proto_classes(SHOP)["shop.Events"].Order)(
        {"at": AT, "retries": 7}
    )
    assert message[5:8] == b"\4\2\0"
    named = message[:5] + b"\7\n\5Order" + message[8:]
    assert read(decoder_for("protobuf", registry.url, value="retries"), (named, [])) == [("sale", T, 7)]


def test_an_avro_value_that_fits_no_logical_type_does_not_cost_its_message(registry):
    plain = {"until": "long", "user": "string", "at": "long", "amount": "double"}
    logical = {"until": "timestamp-millis", "user": "uuid", "at": "timestamp-micros"}
    schema = ORDER_AVRO | {"fields": [{"name": name, "type": kind} for name, kind in plain.items()]}
    message = registry.writer("avro", schema)({"until": 2**63 - 1, "user": "", "at": T * 1000, "amount": 2})
    for each in schema["fields"][:3]:
        each["type"] = {"type": each["type"], "logicalType": logical[each["name"]]}
    registry.schemas[0]["schema"] = json.dumps(schema)
    assert read(decoder_for("avro", registry.url), message) == [("sale", T, 2)]


def test_debeziums_decimal_of_variable_scale_in_avro(registry):
    parts = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    amount = {"type": "record", "name": "io.debezium.data.VariableScaleDecimal", "fields": parts}
    write = registry.writer("avro", ORDER_AVRO | {"fields": [{"name": "amount", "type": amount}]})
    message = write({"amount": {"scale": 2, "value": (-1250).to_bytes(2, signed=True)}})
    decoder = decoder_for("avro", registry.url, value=[], fields=["amount"], timestamp=None)
    assert read(decoder, message) == [("sale_amount", 0, -12.5)]


@pytest.mark.parametrize("copies", [1, 20], ids=["singly", "in bulk"])
def test_debeziums_decimals_in_json_are_summed(copies):
    fixed = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"fields": [{"field": "after", "fields": [fixed, {"field": "tip"}]}]}
    row = {
        "price": "1234",
        "tip": {"scale": 1, "value": "fQ=="},
    }  # the first is Base64, though it is all digits
    events = {"name": "sales", "sum": ["payload.after.price", "payload.after.tip"]}
    settings = parse_settings({"format": {"events": events}})
    decoder = Decoder(settings.format, settings.limits)
    message = json.dumps({"schema": schema, "payload": {"after": row}}).encode()
    assert not list(decoder.add_all([(0, T, message)] * copies))
    assert [value for _, _, value in rows_of(decoder.flush())] == [1, -26588.24, 12.5] * copies
    without_schema = json.dumps({"payload": {"after": {"price": "BOI="}}}).encode()
    assert "set decimal.handling.mode to double" in str(decoder.add(without_schema, T))


def test_a_registry_that_is_down_refuses_no_message_and_is_not_hammered(registry, clock):
    message, decoder = registry.order_writer("avro")(ORDER), decoder_for("avro", registry.url)
    registry.requests.clear()
    registry.script(503, 404, 200)  # the last two are not from a registry
    for status in (503, 404, 200):
        for _ in range(5):
            with pytest.raises(Unavailable, match=f"registry at 127.0.0.1:.* answers HTTP {status}"):
                read(decoder, message)
        clock[0] += 2
    assert len(registry.requests) == 3
    registry.stop()
    with pytest.raises(Unavailable, match="cannot be reached"):
        read(decoder, message)
    registry.start()
    clock[0] += 2
    assert read(decoder, message) == [POINT]
    registry.stop()
    assert read(decoder, message) == [POINT]


def test_logins(registry):
    message = registry.order_writer("avro")(ORDER)
    with_login = registry.url.replace("//", "//key:hush@")
    for authorization, server in [
        ("Basic a2V5Omh1c2g=", {"url": registry.url, "username": "key", "password": "hush"}),
        ("Basic a2V5Omh1c2g=", with_login),
        ("Bearer hush", {"url": registry.url, "token": "hush"}),
    ]:
        registry.authorization = authorization
        assert read(decoder_for("avro", server), message) == [POINT]
    with pytest.raises(Unavailable, match="refuses the credentials") as caught:
        read(decoder_for("avro", with_login), message)
    settings = parse_settings({"format": {"type": "avro", "registry": with_login}})
    assert "hush" not in f"{caught.value} {settings}"


def test_an_oauth_token_is_renewed(registry, webhook, clock, monkeypatch):
    monkeypatch.setattr("monitor.config.oauth.steady_clock", lambda: int(clock[0] * 1000))
    first, second = (registry.order_writer("avro", in_header)(ORDER) for in_header in (False, True))
    oauth = {"token_url": webhook.url, "client_id": "me", "client_secret": "hush"}
    decoder = decoder_for("avro", {"url": registry.url, "oauth": oauth})
    for token, message in [("one", first), ("two", second)]:
        webhook.reply = 503
        with pytest.raises(Unavailable, match=r"token endpoint .* answered 503"):
            read(decoder, message)
        clock[0] += 5
        webhook.reply = Reply(body=json.dumps({"access_token": token, "expires_in": 60}).encode())
        registry.authorization = f"Bearer {token}"
        assert read(decoder, message) == [POINT]
        clock[0] += 61


def test_a_private_authority_does_not_shut_out_a_public_oauth_provider(registry, tmp_path, monkeypatch):
    key, private, public = (tmp_path / name for name in ("key", "private", "public"))
    self_sign(key, private)
    self_sign(key, public)
    monkeypatch.setenv("SSL_CERT_FILE", str(public))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(public, key)
    message, registry.authorization = registry.order_writer("avro")(ORDER), "Bearer one"
    with Webhook(Reply(body=b'{"access_token": "one"}'), tls) as provider:
        oauth = {"token_url": provider.url, "client_id": "me", "client_secret": "hush"}
        server = {"url": registry.url, "oauth": oauth, "ca": str(private)}
        assert read(decoder_for("avro", server), message) == [POINT]


def test_messages_that_waiting_cannot_help_are_refused_by_cause(registry):
    (avro, _), (proto, _) = (registry.order_writer(kind)(ORDER) for kind in ("avro", "protobuf"))
    registry.register("broken", {"schema": '{"type": "record"}'})
    decoder = decoder_for("avro", registry.url)
    for payload, reason, text in [
        (b"\0\0\0\1\0" + avro[5:], "unknown_schema", "does not have schemas/ids/256"),
        (b"\0\0\0\0\3" + avro[5:], "unknown_schema", "cannot be used"),
        (proto, "wrong_format", "set the format's type to protobuf"),
        (avro[:-1], "malformed", "does not fit"),
        (avro + b"x", "malformed", "longer than"),
        (b'{"at": 1}', "malformed", "no schema id"),
    ]:
        with pytest.raises(Malformed, match=text) as caught:
            decoder.add(payload, 0)
        assert caught.value.reason == reason


def test_avro_that_is_nested_or_repeated_without_end_is_refused(registry):
    chain = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}
    registry.register("chain", {"schema": json.dumps(chain)})
    nothing = {
        "type": "record",
        "name": "N",
        "fields": [{"name": "n", "type": {"type": "array", "items": "null"}}],
    }
    registry.register("nothing", {"schema": json.dumps(nothing)})
    decoder = decoder_for("avro", registry.url)
    for payload in (b"\0\0\0\0\1" + b"\2" * 1_000_000 + b"\0", b"\0\0\0\0\2" + varint(2**60) + b"\0"):
        with pytest.raises(Malformed) as caught:
            decoder.add(payload, 0)
        assert caught.value.reason == ("too_deep" if len(payload) > 99 else "malformed")


@KINDS
def test_damaged_messages_are_only_ever_refused(kind, registry):
    (sound, _), decoder = registry.order_writer(kind)(ORDER), decoder_for(kind, registry.url)
    chance, refused = random.Random(1), 0
    for _ in range(2000):
        at = chance.randrange(5, len(sound))
        damaged = sound[:at] + chance.randbytes(chance.randrange(4)) + sound[at + chance.randrange(4) :]
        refused += len(list(decoder.add_all([(0, T, damaged)])))
    assert refused > 200 and len(decoder) > 200


@pytest.mark.parametrize(("kind", "library"), [("avro", "fastavro"), ("protobuf", "grpc_tools")])
def test_a_missing_extra_gives_the_install_command(kind, library, registry, monkeypatch):
    monkeypatch.delitem(sys.modules, f"monitor.decode.{kind}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MonitorError, match=rf"pip install 'anomaly-monitor\[{kind}\]'"):
        decoder_for(kind, registry.url)
