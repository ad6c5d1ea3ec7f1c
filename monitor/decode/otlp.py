"""OpenTelemetry metrics: the walk from resources to points that both encodings share."""

import base64
import math
import operator
from abc import abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any

import msgspec

from monitor.core.details import Delta, Histogram, Origin, quantile_suffix
from monitor.core.hashing import stable_hash
from monitor.core.series import series_key, split_key
from monitor.core.units import declare
from monitor.decode.errors import Malformed
from monitor.decode.reader import Reader, label_text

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
_COUNTER_SUFFIX = "_total"

Source = tuple[str, str, str]
"""A metric's name, and its resource's and its scope's labels, each as a key with no name."""


class OtlpReader(Reader):
    """Messages have the attributes of the protocol's generated classes, in either encoding."""

    def prepare(self) -> None:
        self._keys = self.memo(self._key)
        self._shared_labels = self.memo(self._resource_labels)
        self._default_time = 0
        self._bounds: list[float] = []
        self._origin = Origin(0, "")
        self._kinds = {
            "gauge": self._gauge,
            "sum": self._sum,
            "histogram": self._histogram,
            "exponential_histogram": self._exponential_histogram,
            "summary": self._summary,
        }

    @abstractmethod
    def written(self, attributes: Any) -> Hashable:
        """Attributes, unparsed, as a cache's key."""

    @abstractmethod
    def pairs(self, written: Any) -> Iterable[tuple[str, Any]]:
        """Those attributes' keys, each with text or an `AnyValue`."""

    @abstractmethod
    def kind(self, metric: Any) -> str | None: ...

    @abstractmethod
    def value(self, point: Any) -> float: ...

    @abstractmethod
    def total(self, point: Any) -> float | None:
        """The sum of a histogram's observations, which is optional."""

    def walk(self, resources: Iterable[Any], default_time: int) -> None:
        self._default_time = default_time
        for resource in resources:
            shared = self._shared_labels[self.written(resource.resource.attributes)]
            identity = int.from_bytes(stable_hash(shared, 7))
            for scope in resource.scope_metrics:
                scoped = self._shared_labels[self.written(scope.scope.attributes)]
                self._origin = Origin(identity, scope.scope.name[: self.limits.label_length])
                for metric in scope.metrics:
                    if kind := self.kind(metric):
                        data = getattr(metric, kind)
                        points = [point for point in data.data_points if not point.flags & _NO_VALUE]
                        if metric.unit and metric.name not in self.units:
                            declare(self.units, metric.name[: self.limits.label_length], metric.unit)
                        source = (metric.name, shared, scoped)
                        self.spend(len(points) * sum(map(len, source)))
                        self.each(points, self._kinds[kind], (source, data))

    def _gauge(self, point: Any, context: tuple[Source, Any]) -> None:
        key = self._keys[context[0], "", self.written(point.attributes)]
        self._add(key, self._time(point), self.value(point), self._origin)

    def _sum(self, point: Any, context: tuple[Source, Any]) -> None:
        source, data = context
        detail, suffix = self._origin, ""
        if data.aggregation_temporality in _DELTA:
            detail = Delta(detail.resource, detail.scope, _milliseconds(point.start_time_unix_nano))
            if source[0].endswith(_COUNTER_SUFFIX):  # under that name it would be rated again
                source, suffix = (source[0].removesuffix(_COUNTER_SUFFIX), *source[1:]), "_rate"
        key = self._keys[source, suffix, self.written(point.attributes)]
        self._add(key, self._time(point), self.value(point), detail)
        if data.is_monotonic and data.aggregation_temporality not in _DELTA:
            self.counters.add(key)

    def _histogram(self, point: Any, context: tuple[Source, Any]) -> None:
        self._reading(point, context, point.explicit_bounds[:], point.bucket_counts[:])

    def _exponential_histogram(self, point: Any, context: tuple[Source, Any]) -> None:
        if point.scale not in _SCALES:
            raise Malformed("malformed", f"a histogram has the scale {point.scale}")
        below, above = point.negative.bucket_counts[:], point.positive.bucket_counts[:]
        lower = [-edge for edge in reversed(_edges(point.negative.offset, len(below), point.scale))]
        upper = _edges(point.positive.offset, len(above), point.scale)
        # Empty buckets span the gaps around zero, and the two ends.
        counts = [0, *reversed(below), 0] if below else [0]
        counts += [point.zero_count, 0, *above, 0] if above else [point.zero_count, 0]
        self._reading(point, context, [*lower, 0.0, 0.0, *upper], counts)

    def _summary(self, point: Any, context: tuple[Source, Any]) -> None:
        time, attributes = self._time(point), self.written(point.attributes)
        self.spend(len(point.quantile_values) * len(self._keys[context[0], "", attributes]))
        self._add_reading(point, context[0], True, point.sum, [], [])
        for given in point.quantile_values:
            key = self._keys[context[0], quantile_suffix(given.quantile), attributes]
            self._add(key, time, float(given.value), self._origin)

    def _reading(self, point: Any, context: tuple[Source, Any], bounds: list, counts: list) -> None:
        if counts and len(counts) != len(bounds) + 1:
            raise Malformed("malformed", "a histogram needs one more bucket than it has bounds")
        if bounds and bounds[-1] == math.inf:
            bounds, counts = bounds[:-1], [*counts[:-2], sum(counts[-2:])] if counts else []
        if bounds != self._bounds:  # a metric's points mostly have the same ones, and then share the list
            if not all(map(math.isfinite, bounds)) or not all(map(operator.le, bounds, bounds[1:])):
                raise Malformed("malformed", "a histogram's bounds must be finite and rising")
            self._bounds = bounds
        bounds = self._bounds
        cumulative = context[1].aggregation_temporality not in _DELTA
        self._add_reading(point, context[0], cumulative, self.total(point), bounds if counts else [], counts)

    def _add_reading(
        self, point: Any, source: Source, cumulative: bool, total: float | None, bounds: list, counts: list
    ) -> None:
        if min(point.count, 0, *counts) < 0 or max(point.count, 0, *counts) not in _UINT64:
            raise Malformed("malformed", "a histogram's count is out of range")
        key = self._keys[source, "", self.written(point.attributes)]
        start = _milliseconds(point.start_time_unix_nano)
        resource, scope = self._origin.resource, self._origin.scope
        reading = Histogram(resource, scope, cumulative, start, total, bounds, counts, self.format.quantiles)
        self._add(key, self._time(point), float(point.count), reading)

    def _add(self, key: str, time: int, value: float, detail: Origin) -> None:
        self.cells += (key, time, value)
        self.details.append(detail)

    def _time(self, point: Any) -> int:
        return _milliseconds(point.time_unix_nano) or self._default_time

    def _key(self, identity: tuple[Source, str, Hashable]) -> str:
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


def _milliseconds(nanos: int) -> int:
    if nanos not in _UINT64:
        raise Malformed("bad_time", "a time is out of range")
    return nanos // _NANOS_PER_MILLISECOND


def _edges(offset: int, buckets: int, scale: int) -> list[float]:
    """The edges of an exponential histogram's buckets. Those of a coarser scale are among them exactly."""
    width = 2.0**-scale
    return [2.0 ** (index * width) for index in range(offset, offset + buckets + 1)] if buckets else []
