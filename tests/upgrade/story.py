"""The traffic that the fixtures of format 1 were made from, and what comes after it. Neither may change."""

import numpy as np

from monitor.core.clock import DAY, HOUR, MINUTE, WEEK
from tests.support.messages import otlp, otlp_metric, otlp_point
from tests.support.signals import MONDAY

STEP = 5 * MINUTE
END = MONDAY + 23 * DAY + 9 * HOUR
"""The last moment that was scored. The next step's points were read, and held back."""
SEASONAL_DIP = END + 3 * HOUR
"""For an hour from this Wednesday noon, `traffic` is at its usual level for the night."""
LAST = END + 6 * HOUR
SERIES = ["traffic", "jobs_total", "spiking", "held", "lagging", "silenced", "orders", "rpc_mean"]
UNITS = ['box{host="a"}', 'latency:web{host="0"}', 'requests{status="*"}']


def settings(store, webhook):
    name = f"released-{store}"
    return {
        "kafka": {"topics": [f"{name}-json", f"{name}-otlp"], "group": name, "timeout": "3s"},
        "topic_formats": {f"{name}-otlp": "otlp-json"},
        "state": {"store": store, "shards": 2},
        "pipeline": {"lateness": "500ms"},
        "shape": [{"match": "orders", "aggregate": "sum", "every": "15m"}],
        "groups": [{"name": "box", "match": "box_*", "by": ["host"]}],
        "fleets": [{"name": "web", "match": "latency"}],
        "rules": [
            *({"match": name, "ignore": True} for name in ("box_*", "latency", "rpc_p*", "rpc_rate")),
            {"match": "requests", "categories": ["status"]},
            {"match": "stopped", "no_data": "30m"},
        ],
        "alerts": {
            "max_age": "5000w",
            "receivers": [{"type": "webhook", "name": "hook", "url": webhook.url, "group_wait": "0"}],
        },
    }


def messages(after, through, only=lambda name: name != "lagging"):
    """For the JSON topic and for the OTLP topic: a message a day, or a step if the span is short."""
    times, columns = _columns()
    rows = np.flatnonzero((times > after) & (times <= through))
    native, histograms = [], []
    for part in np.array_split(rows, len(rows) // 288 or len(rows)):
        points = [
            {"name": name, "labels": dict(labels), "timestamp": int(times[row]) // 1000, "value": values[row]}
            for row in part
            for (name, *labels), values in columns.items()
            if only(name) and name != "rpc" and not np.isnan(values[row])
        ]
        native += [points] * bool(points)
        timed = [_histogram(times, columns["rpc",], row) for row in part if times[row] > END - 4 * DAY]
        if timed and only("rpc"):
            metric = otlp_metric("rpc", "histogram", timed, aggregationTemporality=2)
            histograms.append(otlp("otlp-json", metric))
    return native, histograms


def _histogram(times, sums, row):
    fields = {"count": 100 * row, "sum": sums[row], "bucketCounts": [40 * row, 60 * row, 0]}
    fields = {name: np.asarray(field).tolist() for name, field in fields.items()}
    return otlp_point(int(times[row]), start=MONDAY, explicitBounds=[1, 1000], **fields)


def _columns():
    times, random = np.arange(MONDAY, LAST + 1, STEP), np.random.RandomState(0)  # its stream is frozen
    since, recent = times - MONDAY, np.where(times > END - 4 * DAY, 0, np.nan)

    def steady(level, noise=1.0, first=LAST + 1, last=0, rise=900):
        return (
            level + recent + random.normal(0, noise, len(times)) + rise * ((times >= first) & (times <= last))
        )

    open_now, next_step = {"first": END - STEP, "last": END + STEP}, {"first": END + STEP, "last": END + STEP}
    daytime = (1 - np.cos(2 * np.pi * since / DAY)) / 2 * np.where(since % WEEK >= 5 * DAY, 0.3, 1)
    daytime[(times >= SEASONAL_DIP) & (times < SEASONAL_DIP + HOUR)] = 0
    load = 30 * np.sin(since / (37 * MINUTE)) + 20 * np.sin(since / (211 * MINUTE))
    columns = {
        ("traffic",): 200
        + 400 * daytime
        + 40 * np.sin(2 * np.pi * since / HOUR)
        + random.normal(0, 3, len(times)),
        ("jobs_total",): np.nancumsum(steady(300, 3, **open_now, rise=3000)) + recent,
        ("spiking",): steady(100, **open_now),
        ("held",): steady(100, **next_step),
        ("lagging",): steady(100, first=END, last=END + STEP),
        ("silenced",): steady(100, first=END + HOUR, last=END + HOUR),
        ("stopped",): np.where((times > END - 2 * HOUR) & (times <= END + STEP), np.nan, steady(100)),
        ("orders", ("shop", "a")): steady(100, first=END, last=END, rise=9000),
        ("orders", ("shop", "b")): steady(100),
        ("box_cpu", ("host", "a")): steady(100, **open_now) + load,
        ("box_net", ("host", "a")): steady(100) + load,
        ("latency", ("host", "0")): steady(100, first=END - 4 * STEP, last=END + STEP),
        **{("latency", ("host", host)): steady(100) for host in "123"},
        ("requests", ("status", "200")): steady(900, 20).round(),
        ("requests", ("status", "500")): steady(20, 3, **open_now).round(),
        ("rpc",): np.nancumsum(steady(200, 2, **next_step, rise=9000)),
    }
    return times, {key: values.round(2).tolist() for key, values in columns.items()}
