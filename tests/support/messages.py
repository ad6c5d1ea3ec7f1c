"""Writing the same points as each kind of producer would."""

import json
from datetime import UTC, datetime

from google.protobuf import json_format
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData


def attributes(labels):
    return [{"key": label, "value": {"stringValue": value}} for label, value in labels.items()]


def otlp_point(time, labels=None, start=None, **fields):
    point = {"attributes": attributes(labels or {}), "timeUnixNano": str(time * 10**6), **fields}
    return point | ({"startTimeUnixNano": str(start * 10**6)} if start else {})


def otlp_metric(name, kind, points, **options):
    return {"name": name, kind: {"dataPoints": points, **options}}


def otlp(format, *metrics, resource=None):
    """An export request in `otlp` or `otlp-json`. The official classes write the Protobuf."""
    scope = {"scope": {"name": "test"}, "metrics": list(metrics)}
    source = {"attributes": resource if isinstance(resource, list) else attributes(resource or {})}
    request = {"resourceMetrics": [{"resource": source, "scopeMetrics": [scope]}]}
    if format == "otlp":
        return json_format.ParseDict(request, MetricsData()).SerializeToString()
    return json.dumps(request).encode()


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
        case _:
            return otlp(format, otlp_metric(name, "gauge", [otlp_point(time, labels, asDouble=value)]))
    return json.dumps(document).encode()
