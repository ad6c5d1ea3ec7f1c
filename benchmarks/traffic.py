"""Synthetic series with daily and weekly seasons, interleaved as on a real topic."""

import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import DAY
from monitor.core.series import series_key

MONDAY = 1_704_067_200_000
METRICS_A_HOST = 10
_NOISE = 0.03
_WEEKEND = 0.6


def identity(number):
    """The name and labels of one series of a fleet that has ten metrics a host."""
    host, metric = divmod(number, METRICS_A_HOST)
    return f"metric_{metric}", {
        "host": f"host-{host:05}",
        "service": f"service-{host % 20}",
        "zone": "abc"[host % 3],
    }


def keys(count):
    return [series_key(*identity(number)) for number in range(count)]


def values(patterns, times, rng):
    """A value for each pattern number and time (the two broadcast). A pattern has its own level and phase."""
    days = (times - MONDAY) / DAY
    level = 10.0 ** (1 + patterns % 4) * (1 + patterns % 7)
    wave = 1 + 0.5 * np.sin(2 * np.pi * (days - patterns % 24 / 24))
    weekend = np.clip(4 * (1.125 - np.abs((days - 2.5) % 7 - 3.5)), 0, 1)  # eases in and out over six hours
    clean = level * wave * (1 - (1 - _WEEKEND) * weekend)
    return np.round(clean * (1 + _NOISE * rng.standard_normal(clean.shape)), 3)


def table(count, start, end, step):
    """The times, and the values with a row a time and a column a series."""
    times = np.arange(start, end, step)
    return times, values(np.arange(count), times[:, None], np.random.default_rng(start))


def batch(count, start, end, step):
    times, rows = table(count, start, end, step)
    index = np.tile(np.arange(count, dtype=np.int32), len(times))
    return Batch(keys(count), index, times.repeat(count), rows.ravel(), int(times[-1]))


def message_template(number):
    """A native message of this series, which `%` completes with the time in milliseconds and the value."""
    name, labels = identity(number)
    pairs = ",".join(f'"{label}":"{value}"' for label, value in labels.items())
    return f'{{"name":"{name}","labels":{{{pairs}}},"timestamp":%d,"value":%.3f}}'.encode()


def otlp_message(points):
    """One host's points, each a series' number, a time and a value."""
    labels = identity(points[0][0])[1].items()
    attributes = ",".join(f'{{"key":"{key}","value":{{"stringValue":"{value}"}}}}' for key, value in labels)
    gauge = '{"name":"metric_%d","gauge":{"dataPoints":[{"timeUnixNano":"%d000000","asDouble":%.3f}]}}'
    metrics = ",".join(gauge % (number % METRICS_A_HOST, time, value) for number, time, value in points)
    resource = f'"resource":{{"attributes":[{attributes}]}},"scopeMetrics":[{{"metrics":[{metrics}]}}]'
    return f'{{"resourceMetrics":[{{{resource}}}]}}'.encode()
