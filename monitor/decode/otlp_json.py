"""OTLP in JSON. 64-bit integers and values such as NaN come in quotes."""

import math
from typing import Any, Generic, Literal, TypeVar

import msgspec

from monitor.decode.json_reader import JsonReader
from monitor.decode.otlp import DELTA, OtlpReader, attribute_text

_NO_ATTRIBUTES = msgspec.Raw(b"[]")
_KINDS = ("gauge", "sum", "histogram", "exponential_histogram", "summary")
_TemporalityName = Literal[
    "AGGREGATION_TEMPORALITY_UNSPECIFIED",
    "AGGREGATION_TEMPORALITY_DELTA",
    "AGGREGATION_TEMPORALITY_CUMULATIVE",
]


class _Message(msgspec.Struct, frozen=True, rename="camel"):
    pass


class _Described(_Message, frozen=True):
    attributes: msgspec.Raw = _NO_ATTRIBUTES


class _Point(_Described, frozen=True):
    start_time_unix_nano: int = 0
    time_unix_nano: int = 0
    flags: int = 0


class _NumberPoint(_Point, frozen=True):
    as_double: float = math.nan
    as_int: int | None = None


class _CountedPoint(_Point, frozen=True):
    count: int = 0
    sum: float | None = None


class _HistogramPoint(_CountedPoint, frozen=True):
    bucket_counts: list[int] = []
    explicit_bounds: list[float] = []


class _Buckets(_Message, frozen=True):
    offset: int = 0
    bucket_counts: list[int] = []


class _ExponentialPoint(_CountedPoint, frozen=True):
    scale: int = 0
    zero_count: int = 0
    positive: _Buckets = _Buckets()
    negative: _Buckets = _Buckets()


class _Quantile(_Message, frozen=True):
    quantile: float = 0.0
    value: float = 0.0


class _SummaryPoint(_Point, frozen=True):
    count: int = 0
    sum: float = 0.0
    quantile_values: tuple[_Quantile, ...] = ()


_P = TypeVar("_P")


class _Data(_Message, Generic[_P], frozen=True):
    data_points: tuple[_P, ...] = ()
    temporality: int | _TemporalityName = msgspec.field(default=0, name="aggregationTemporality")
    is_monotonic: bool = False

    @property
    def aggregation_temporality(self) -> int | str:
        return DELTA if self.temporality == "AGGREGATION_TEMPORALITY_DELTA" else self.temporality


class _Metric(_Message, frozen=True):
    name: str = ""
    unit: str = ""
    gauge: _Data[_NumberPoint] | None = None
    sum: _Data[_NumberPoint] | None = None
    histogram: _Data[_HistogramPoint] | None = None
    exponential_histogram: _Data[_ExponentialPoint] | None = None
    summary: _Data[_SummaryPoint] | None = None


class _Scope(_Described, frozen=True):
    name: str = ""


class _ScopeMetrics(_Message, frozen=True):
    scope: _Scope = _Scope()
    metrics: tuple[_Metric, ...] = ()


class _ResourceMetrics(_Message, frozen=True):
    resource: _Described = _Described()
    scope_metrics: tuple[_ScopeMetrics, ...] = ()


class _MetricsData(_Message, frozen=True):
    resource_metrics: tuple[_ResourceMetrics, ...]


class _Array(_Message, frozen=True):
    values: "tuple[_Value, ...]" = ()


class _Pairs(_Message, frozen=True):
    values: "tuple[_Pair, ...]" = ()


class _Value(_Message, frozen=True):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _Pairs | None = None

    def plain(self) -> Any:
        if self.array_value is not None:
            return [item.plain() for item in self.array_value.values]
        if self.kvlist_value is not None:
            return {pair.key: pair.value.plain() for pair in self.kvlist_value.values}
        return next((value for value in msgspec.structs.astuple(self) if value is not None), None)


class _Pair(_Message, frozen=True):
    key: str = ""
    value: _Value = _Value()


_PAIRS = msgspec.json.Decoder(list[_Pair] | None, strict=False)


class OtlpJsonReader(JsonReader, OtlpReader):
    def prepare(self) -> None:
        super().prepare()
        self.expect(_MetricsData, strict=False)

    def entry(self, message: _MetricsData, default_time: int) -> None:
        self.walk(message.resource_metrics, default_time)

    def written(self, attributes: msgspec.Raw) -> bytes:
        return bytes(attributes)

    def attributes(self, written: bytes) -> dict[str, str]:
        return {pair.key: attribute_text(pair.value.plain()) for pair in _PAIRS.decode(written) or ()}

    def kind(self, metric: _Metric) -> str | None:
        return next((kind for kind in _KINDS if getattr(metric, kind) is not None), None)

    def value(self, point: _NumberPoint) -> float:
        return point.as_double if point.as_int is None else float(point.as_int)

    def total(self, point: _CountedPoint) -> float | None:
        return point.sum
