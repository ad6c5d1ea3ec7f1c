"""Writing the same points as each kind of producer would."""

import json
import struct
from datetime import UTC, datetime

import cramjam
from google.protobuf import json_format
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData


def attributes(labels):
    return [{"key": label, "value": {"stringValue": value}} for label, value in labels.items()]


def otlp_point(time, labels=None, start=None, **fields):
    point = {"attributes": attributes(labels or {}), "timeUnixNano": str(time * 10**6), **fields}
    return point | ({"startTimeUnixNano": str(start * 10**6)} if start else {})


def otlp_metric(name, kind, points, **options):
    return {"name": name, kind: {"dataPoints": points, **options}}


def otlp(format, *metrics, resource=None, scope="test"):
    """An export request in `otlp` or `otlp-json`. The official classes write the Protobuf."""
    scope = {"scope": {"name": scope}, "metrics": list(metrics)}
    source = {"attributes": resource if isinstance(resource, list) else attributes(resource or {})}
    request = {"resourceMetrics": [{"resource": source, "scopeMetrics": [scope]}]}
    if format == "otlp":
        return json_format.ParseDict(request, MetricsData()).SerializeToString()
    return json.dumps(request).encode()


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, value):
    """A Protobuf field, written without the code under test."""
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def remote_write(series):
    """A request of version 1, from each series' labels and its times and values."""
    body = b""
    for labels, samples in series:
        parts = [field(1, field(1, label) + field(2, text)) for label, text in labels.items()]
        parts += [field(2, field(1, float(value)) + field(2, time)) for time, value in samples]
        body += field(1, b"".join(parts))
    return bytes(cramjam.snappy.compress_raw(body))


def message(format, name, labels, time, value):
    """One point. Its name has two parts, such as `cpu_idle`, and its time is whole seconds in ms."""
    measurement, _, field = name.partition("_")
    seconds = time // 1000
    match format:
        case "json":
            document = {"name": name, "labels": labels, "timestamp": seconds, "value": value}
        case "telegraf":
            document = {"fields": {field: value}, "name": measurement, "tags": labels, "timestamp": seconds}
        case "prometheus":
            moment = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
            document = {
                "labels": {"__name__": name, **labels},
                "name": name,
                "timestamp": moment,
                "value": str(value),
            }
        case "influx":
            tags = "".join(f",{label}={text}" for label, text in labels.items())
            return f"{measurement}{tags} {field}={value} {time * 10**6}\n".encode()
        case "graphite":
            tags = "".join(f";{label}={text}" for label, text in labels.items())
            return f"{name}{tags} {value} {seconds}\n".encode()
        case "remote-write":
            return remote_write([({"__name__": name, **labels}, [(time, value)])])
        case _:
            return otlp(format, otlp_metric(name, "gauge", [otlp_point(time, labels, asDouble=value)]))
    return json.dumps(document).encode()
