"""OTLP in JSON. 64-bit integers and values such as NaN come in quotes."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import msgspec
from google.protobuf import json_format
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.metrics.v1 import metrics_pb2

from monitor.decode.errors import Malformed
from monitor.decode.json_reader import JsonReader
from monitor.decode.otlp import OtlpReader

_KINDS = [field.name for field in metrics_pb2.Metric.DESCRIPTOR.oneofs_by_name["data"].fields]
_UNREAD = ("exemplars", "metadata", "entity_refs", "description", "version", "schema_url", "min", "max")


class _Pair(msgspec.Struct):
    key: str = ""
    value: dict[str, Any] = {}


_PAIRS = msgspec.json.Decoder(list[_Pair] | None)


@cache
def _struct(message: Any) -> Any:
    """With the attributes of the generated class, but many times faster to fill from JSON."""
    fields = [(field.name, *_typed(field)) for field in message.fields if field.name not in _UNREAD]
    return msgspec.defstruct(message.name, fields, frozen=True, rename="camel")


def _typed(field: Any) -> tuple[Any, Any]:
    """A field's type and its default. Attributes stay unparsed, so that each set is parsed only once."""
    if field.name == "attributes":
        return msgspec.Raw, msgspec.Raw(b"[]")
    if field.enum_type:
        return int | Literal[tuple(field.enum_type.values_by_name)], 0
    kind = _struct(field.message_type) if field.message_type else type(field.default_value)
    if field.is_repeated:
        each = kind if field.message_type else float if field.type == field.TYPE_DOUBLE else int
        return list[each], []  # type: ignore[valid-type]
    return (kind | None, None) if field.containing_oneof else (kind, kind())


class OtlpJsonReader(JsonReader, OtlpReader):
    def prepare(self) -> None:
        super().prepare()
        resources = _struct(metrics_pb2.ResourceMetrics.DESCRIPTOR)
        fields = [("resourceMetrics", list[resources])]  # type: ignore[valid-type]
        self.expect(msgspec.defstruct("MetricsData", fields), strict=False)

    def entry(self, message: Any, default_time: int) -> None:
        self.walk(message.resourceMetrics, default_time)

    def written(self, attributes: msgspec.Raw) -> bytes:
        return bytes(attributes)

    def pairs(self, written: bytes) -> Iterator[tuple[str, Any]]:
        for pair in _PAIRS.decode(written) or ():
            text = pair.value.get("stringValue")  # nearly all are, and the library is slow
            try:
                value = text if type(text) is str else json_format.ParseDict(pair.value, AnyValue(), True)
            except json_format.ParseError as error:
                raise Malformed("malformed", f"an attribute is not OTLP's: {error}") from None
            yield pair.key, value

    def kind(self, metric: Any) -> str | None:
        return next((kind for kind in _KINDS if getattr(metric, kind) is not None), None)

    def value(self, point: Any) -> float:
        value = point.as_double if point.as_int is None else point.as_int
        return math.nan if value is None else float(value)

    def total(self, point: Any) -> float | None:
        return point.sum
