"""OpenTelemetry metrics, in Protobuf or in JSON."""

import base64
import math
import operator
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any, Literal, NamedTuple

import msgspec
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from monitor.core.conventions import declare
from monitor.core.details import Delta, Histogram, Origin, quantile_suffix
from monitor.core.series import series_key, split_key, stable_hash
from monitor.decode.decoder import Decoder, label_text
from monitor.decode.errors import Malformed
from monitor.decode.json_decoder import JsonDecoder

_DELTA = (1, "AGGREGATION_TEMPORALITY_DELTA")
_NO_VALUE = 1
_NANOS_PER_MILLISECOND = 1_000_000
_UINT64 = range(2**64)
_SCALES = range(-10, 21)
_DESCRIPTIVE = (
    "telemetry.",
    "os.",
    "process.command",
    "process.executable.path",
    "process.runtime.",
    "host.arch",
    "host.cpu.",
    "host.ip",
    "host.mac",
)
"""Resource attributes that tell no two sources apart. Some are huge, and others change on every upgrade."""
_UNREAD = ("exemplars", "metadata", "entity_refs", "description", "version", "schema_url", "min", "max")


class _Metric(NamedTuple):
    """What a metric's points share."""

    source: tuple[str, str, str]
    """Its name, and its resource's and its scope's labels, each as a key with no name."""
    kind: str
    delta: bool
    counter: bool
    origin: Origin
    default_time: int


class _Pair(msgspec.Struct):
    key: str = ""
    value: dict[str, Any] = {}


_PAIRS = msgspec.json.Decoder(list[_Pair] | None)


class OtlpDecoder(Decoder):
    """Attributes stay unparsed in a message, so that each set is parsed only once."""

    def prepare(self) -> None:
        self._shared_labels = self.memo(self._resource_labels)
        self._bounds: list[float] = []

    def read(self, payload: bytes, default_time: int) -> None:
        message = _message_class().FromString(payload)
        if not message.resource_metrics:
            raise Malformed("malformed", "the message holds no OTLP metrics")
        self.walk(message.resource_metrics, default_time)

    def written(self, attributes: Any) -> Hashable:
        """Attributes as a cache's key."""
        return tuple(attributes[:])

    def pairs(self, written: Any) -> Iterable[tuple[str, Any]]:
        """Those attributes' keys, each with text or an `AnyValue`."""
        return [(pair.key, pair.value) for pair in map(common_pb2.KeyValue.FromString, written)]

    def walk(self, resources: Iterable[Any], default_time: int) -> None:
        for resource in resources:
            shared = self._shared_labels[self.written(resource.resource.attributes)]
            identity = int.from_bytes(stable_hash(shared, 7))
            for scope in resource.scope_metrics:
                scoped = self._shared_labels[self.written(scope.scope.attributes)]
                origin = Origin(identity, scope.scope.name[: self.limits.label_length])
                for metric in scope.metrics:
                    if kind := metric.WhichOneof("data"):
                        self._metric(metric, kind, (shared, scoped), origin, default_time)

    def _metric(self, metric: Any, kind: str, labels: tuple[str, str], origin: Origin, time: int) -> None:
        name, data = metric.name, getattr(metric, kind)
        if metric.unit and name not in self.units:
            declare(self.units, name[: self.limits.label_length], metric.unit)
        points = [point for point in data.data_points if not point.flags & _NO_VALUE]
        self.spend(len(points) * sum(map(len, (name, *labels))))
        delta = kind not in ("gauge", "summary") and data.aggregation_temporality in _DELTA
        if kind == "sum" and delta and name.endswith("_total"):  # it would be rated again
            name = name.removesuffix("_total") + "_rate"
        counter = kind == "sum" and data.is_monotonic and not delta
        read = self._number if kind in ("gauge", "sum") else self._histogram
        self.each(points, read, _Metric((name, *labels), kind, delta, counter, origin, time))

    def _number(self, point: Any, metric: _Metric) -> None:
        source, _, delta, counter, detail, default_time = metric
        if delta:
            detail = Delta(detail.resource, detail.scope, _milliseconds(point.start_time_unix_nano))
        key = self._keys[source, "", self.written(point.attributes)]
        value = point.as_double or point.as_int or (0 if point.WhichOneof("value") else math.nan)
        self.cells += (key, _milliseconds(point.time_unix_nano) or default_time, float(value))
        self.details.append(detail)
        if counter:
            self.counters.add(key)

    def _histogram(self, point: Any, metric: _Metric) -> None:
        """A summary is a histogram with no buckets, and with quantiles of its own."""
        source, kind, delta, _, origin, default_time = metric
        bounds, counts = ([], []) if kind == "summary" else self._buckets(point, kind)
        if min(point.count, 0, *counts) < 0 or max(point.count, 0, *counts) not in _UINT64:
            raise Malformed("malformed", "a histogram's count is out of range")
        attributes, time = self.written(point.attributes), _milliseconds(point.time_unix_nano) or default_time
        total = point.sum if kind == "summary" or point.sum or point.HasField("sum") else None
        reading = not delta, _milliseconds(point.start_time_unix_nano), total, bounds, counts
        self.cells += (key := self._keys[source, "", attributes], time, float(point.count))
        self.details.append(Histogram(origin.resource, origin.scope, *reading, self.format.quantiles))
        for given in point.quantile_values if kind == "summary" else ():
            self.spend(len(key))
            self.cells += (self._keys[source, quantile_suffix(given.quantile), attributes], time, given.value)
            self.details.append(origin)

    def _buckets(self, point: Any, kind: str) -> tuple[list[float], list[int]]:
        plain = kind == "histogram"
        bounds, counts = (point.explicit_bounds[:], point.bucket_counts[:]) if plain else _exponential(point)
        if counts and len(counts) != len(bounds) + 1:
            raise Malformed("malformed", "a histogram needs one more bucket than it has bounds")
        if bounds and bounds[-1] == math.inf:
            bounds, counts = bounds[:-1], [*counts[:-2], sum(counts[-2:])] if counts else []
        if bounds != self._bounds:  # a metric's points mostly have the same ones, and then share the list
            if not all(map(math.isfinite, bounds)) or not all(map(operator.le, bounds, bounds[1:])):
                raise Malformed("malformed", "a histogram's bounds must be finite and rising")
            self._bounds = bounds
        return self._bounds if counts else [], counts

    def key_of(self, identity: tuple[tuple[str, str, str], str, Hashable]) -> str:
        (name, shared, scoped), suffix, own = identity
        labels = split_key(shared)[1] | split_key(scoped)[1] | self._attributes(own)
        return self.key(name and name + suffix, labels)

    def _resource_labels(self, written: Hashable) -> str:
        pairs = self._attributes(written).items()
        return series_key("", {label: value for label, value in pairs if not label.startswith(_DESCRIPTIVE)})

    def _attributes(self, written: Hashable) -> dict[str, str]:
        plain = {key: v if type(v) is str else self._plain(v, 1) for key, v in self.pairs(written)}
        return {
            key: msgspec.json.encode(value).decode() if isinstance(value, list | dict) else label_text(value)
            for key, value in plain.items()
        }

    def _plain(self, value: Any, depth: int) -> Any:
        if depth > self.limits.nesting:
            raise Malformed("too_deep", f"an attribute is nested deeper than limits.nesting, {depth - 1}")
        match kind := value.WhichOneof("value"):
            case "array_value":
                return [self._plain(item, depth + 1) for item in value.array_value.values]
            case "kvlist_value":
                return {pair.key: self._plain(pair.value, depth + 1) for pair in value.kvlist_value.values}
            case "bytes_value":
                return base64.b64encode(value.bytes_value).decode()
        return getattr(value, kind) if kind else None


class OtlpJsonDecoder(JsonDecoder, OtlpDecoder):
    """64-bit integers and values such as NaN come in quotes."""

    def prepare(self) -> None:
        super().prepare()
        resources = _struct(metrics_pb2.ResourceMetrics.DESCRIPTOR)
        fields = [("resourceMetrics", list[resources])]  # type: ignore[valid-type]
        self.expect(msgspec.defstruct("MetricsData", fields), strict=False)

    def entry(self, message: Any, default_time: int) -> None:
        self.walk(message.resourceMetrics, default_time)

    def written(self, attributes: msgspec.Raw) -> bytes:
        return bytes(attributes)

    def pairs(self, written: bytes) -> Iterable[tuple[str, Any]]:
        for pair in _PAIRS.decode(written) or ():
            value = pair.value.get("stringValue")  # nearly all are, and the library is slow
            if type(value) is not str:
                value = json_format.ParseDict(pair.value, common_pb2.AnyValue(), ignore_unknown_fields=True)
            yield pair.key, value


@cache
def _message_class() -> Any:
    """MetricsData, with its attributes left as bytes."""
    modules = common_pb2, resource_pb2, metrics_pb2
    files = [FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) for module in modules]
    for field in (field for file in files for message in file.message_type for field in message.field):
        if field.name == "attributes":
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")
    return message_factory.GetMessages(files)[metrics_pb2.MetricsData.DESCRIPTOR.full_name]


@cache
def _struct(message: Any) -> Any:
    """It stands in for the generated class, and is many times faster to fill from JSON."""
    fields = [(field.name, *_typed(field)) for field in message.fields if field.name not in _UNREAD]
    choices = {oneof.name: [field.name for field in oneof.fields] for oneof in message.oneofs}

    def which(self: Any, oneof: str) -> str | None:
        for name in choices[oneof]:
            if getattr(self, name) is not None:
                return name
        return None

    methods = {"WhichOneof": which, "HasField": lambda self, name: getattr(self, name) is not None}
    return msgspec.defstruct(message.name, fields, namespace=methods, frozen=True, rename="camel")


def _typed(field: Any) -> tuple[Any, Any]:
    """A field's type and its default."""
    if field.name == "attributes":
        return msgspec.Raw, msgspec.Raw(b"[]")
    if field.enum_type:
        return int | Literal[tuple(field.enum_type.values_by_name)], 0
    kind = _struct(field.message_type) if field.message_type else type(field.default_value)
    if field.is_repeated:
        each = kind if field.message_type else float if field.type == field.TYPE_DOUBLE else int
        return list[each], []  # type: ignore[valid-type]
    return (kind | None, None) if field.containing_oneof else (kind, kind())


def _milliseconds(nanos: int) -> int:
    if nanos not in _UINT64:
        raise Malformed("bad_time", "a time is out of range")
    return nanos // _NANOS_PER_MILLISECOND


def _exponential(point: Any) -> tuple[list[float], list[int]]:
    """An exponential histogram's bounds and counts."""
    if point.scale not in _SCALES:
        raise Malformed("malformed", f"a histogram has the scale {point.scale}")
    below, above = point.negative.bucket_counts[:], point.positive.bucket_counts[:]
    lower = [-edge for edge in reversed(_edges(point.negative.offset, len(below), point.scale))]
    upper = _edges(point.positive.offset, len(above), point.scale)
    # Empty buckets span the gaps around zero, and the two ends.
    counts = [0, *reversed(below), 0] if below else [0]
    counts += [point.zero_count, 0, *above, 0] if above else [point.zero_count, 0]
    return [*lower, 0.0, 0.0, *upper], counts


def _edges(offset: int, buckets: int, scale: int) -> list[float]:
    """The edges of an exponential histogram's buckets. Those of a coarser scale are among them exactly."""
    width = 2.0**-scale
    return [2.0 ** (index * width) for index in range(offset, offset + buckets + 1)] if buckets else []
