"""OTLP in Protobuf, the OpenTelemetry Collector's default."""

import math
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from monitor.decode.errors import Malformed
from monitor.decode.otlp import OtlpReader


@cache
def _message_class() -> Any:
    """MetricsData with its attributes left as bytes, so that each set is parsed only once."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, metrics_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            for field in message.field:
                if field.name == "attributes":
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(file)
    name = metrics_pb2.MetricsData.DESCRIPTOR.full_name
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


class OtlpProtoReader(OtlpReader):
    def read(self, payload: bytes, default_time: int) -> None:
        resources = _parsed(_message_class(), payload).resource_metrics
        if not resources:
            raise Malformed("malformed", "the message holds no OTLP metrics")
        self.walk(resources, default_time)

    def written(self, attributes: Any) -> tuple[bytes, ...]:
        return tuple(attributes[:])

    def pairs(self, written: tuple[bytes, ...]) -> list[tuple[str, Any]]:
        pairs = (_parsed(common_pb2.KeyValue, pair) for pair in written)
        return [(pair.key, pair.value) for pair in pairs]

    def kind(self, metric: Any) -> str | None:
        return metric.WhichOneof("data")

    def value(self, point: Any) -> float:
        return point.as_double or point.as_int or (0.0 if point.WhichOneof("value") else math.nan)

    def total(self, point: Any) -> float | None:
        return point.sum if point.HasField("sum") else None


def _parsed(message_class: Any, data: bytes) -> Any:
    try:
        return message_class.FromString(data)
    except DecodeError:
        raise Malformed("malformed", "the message is not OTLP metrics in Protobuf") from None
