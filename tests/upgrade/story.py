"""The traffic that the fixtures were made from, and what comes after it.

Neither may change for a format that has fixtures. Each later format adds to the story of the one before.
"""

from functools import cache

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
JUDGED, JUDGED_AGAIN = END - 2 * DAY, END + 2 * HOUR
"""Spikes in `backup` and `checkout`. The first of each gets a verdict."""
CLEANED = END + 4 * HOUR
"""Two disks fill until then."""
SERIES = ["traffic", "jobs_total", "spiking", "held", "lagging", "silenced", "orders", "rpc_mean"]
UNITS = ['box{host="a"}', 'latency:web{host="0"}', 'requests{status="*"}']
DOWN = [f'{name}{{host="db3"}}' for name in ("db_reads", "db_writes")]
ORDERS = {"match": "orders", "aggregate": "sum", "every": "15m"}
FEW = ("spiking", "held", "orders")
"""The series of the fixtures that `replay` and a reader of Prometheus left."""
_SALES = {"name": "sales", "points": "rows", "timestamp": "at", "sum": ["amount"], "quantiles": ["amount"]}
_PLUGIN = {"class": "river.anomaly.HalfSpaceTrees", "params": {"n_trees": 2}, "threshold": 0.999}
_NOT_JSON = ("rpc", "sent", "sales")


def settings(format, store, webhook, others=None):
    """`others` is the address of the receivers that format 3 adds."""
    name = f"released-{store}" if format == 1 else f"released-{format}-{store}"
    tree = {
        "kafka": {"topics": [f"{name}-json", f"{name}-otlp"], "group": name, "timeout": "3s"},
        "topic_formats": {f"{name}-otlp": "otlp-json"},
        "state": {"store": store, "shards": 2},
        "pipeline": {"lateness": "500ms"},
        "shape": [ORDERS],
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
    if format >= 3:
        _add_format_3(tree, others or webhook.url)
    return tree


def _add_format_3(tree, url):
    tree["kafka"]["topics"].append(events := tree["kafka"]["group"] + "-sales")
    tree["topic_formats"][events] = {"type": "json", "events": _SALES | {"every": "15m"}, "quantiles": [0.5]}
    ratio = {"numerator": "calls_failed_total", "denominator": "calls_total"}
    tree["shape"].append({"name": "failures", "ratio": ratio, "by": [], "every": "15m"})
    tree["rules"] += [
        {"match": "disk_*", "limit": {"max": 1000}},
        {"match": "plugged", "plugins": [_PLUGIN]},
        {"match": "spiking", "severity": "critical"},
    ]
    budget = {"type": "slack", "weekly_budget": 1, "storm_interval": "0"}
    receivers = {
        "pagerduty": {"type": "pagerduty", "routing_key": "key", "storm_interval": "0"},
        "alertmanager": {"type": "alertmanager"},
        "morning": budget | {"digest_hour": 8},
        "noon": budget | {"digest_hour": 12},
    }
    tree["alerts"]["receivers"] += [
        receiver | {"name": name, "url": f"{url}/{name}", "group_wait": "0"}
        for name, receiver in receivers.items()
    ]


def messages(format, after, through, only=lambda name: name != "lagging"):
    """For each topic: a message a day, or a step if the span is short."""
    times, columns = _columns(format)
    rows = np.flatnonzero((times > after) & (times <= through))
    native, telemetry, events = [], [], []
    for part in np.array_split(rows, len(rows) // 288 or len(rows)):
        points = [
            {"name": name, "labels": dict(labels), "timestamp": int(times[row]) // 1000, "value": values[row]}
            for row in part
            for (name, *labels), values in columns.items()
            if only(name) and name not in _NOT_JSON and not np.isnan(values[row])
        ]
        native += [points] * bool(points)
        recent = [row for row in part if times[row] > END - 4 * DAY]
        if recent and only("rpc"):
            timed = [_histogram(times, columns["rpc",], row) for row in recent]
            metrics = [otlp_metric("rpc", "histogram", timed, aggregationTemporality=2)]
            if format >= 3:
                metrics.append(_deltas(times, columns["sent",], recent))
                sales = [{"at": int(times[row]) // 1000, "amount": columns["sales",][row]} for row in recent]
                events.append({"rows": sales})
            telemetry.append(otlp("otlp-json", *metrics))
    return (native, telemetry, events) if format >= 3 else (native, telemetry)


def _deltas(times, counts, rows):
    rows = [row for row in rows if not np.isnan(counts[row])]
    points = [otlp_point(int(times[row]), start=int(times[row]) - STEP, asDouble=counts[row]) for row in rows]
    return otlp_metric("sent", "sum", points, aggregationTemporality=1, isMonotonic=True)


def _histogram(times, sums, row):
    fields = {"count": 100 * row, "sum": sums[row], "bucketCounts": [40 * row, 60 * row, 0]}
    fields = {name: np.asarray(field).tolist() for name, field in fields.items()}
    return otlp_point(int(times[row]), start=MONDAY, explicitBounds=[1, 1000], **fields)


@cache
def _columns(format):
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
    if format >= 3:
        just_now, away = {"first": END, "last": END}, (times > END - HOUR) & (times <= END + STEP)
        spikes = 300 * (abs(times - JUDGED - STEP) <= STEP) + 200 * (abs(times - JUDGED_AGAIN - STEP) <= STEP)
        hours_left = (CLEANED - times) / HOUR
        columns |= {
            ("constant",): 3 + recent,
            ("newborn",): np.where(times > END - 5 * STEP, steady(100), np.nan),
            ("plugged",): steady(100),
            ("backup",): steady(100) + spikes,
            ("checkout",): steady(100) + spikes,
            ("deployed",): steady(100, first=END + 2 * STEP, last=LAST),
            ("relearned",): steady(100),
            ("disk_warned",): np.where(hours_left > 0, 990 - 8 * hours_left, 200) + recent,
            ("disk_later",): np.where(hours_left > 0, 968 - 8 * hours_left, 200) + recent,
            ("db_reads", ("host", "db3")): np.where(away, np.nan, steady(100)),
            ("db_writes", ("host", "db3")): np.where(away, np.nan, steady(100)),
            ("worker", ("pod", "old")): steady(1000, first=END, last=END + 2 * STEP, rise=-900),
            ("worker", ("pod", "new")): np.where(times > END - 2 * STEP, steady(1000), np.nan),
            ("calls_total",): np.nancumsum(steady(10_000, 10)) + recent,
            ("calls_failed_total",): np.nancumsum(steady(100, **just_now, rise=9000)) + recent,
            ("sent",): np.where((times > END) & (times < END + HOUR), np.nan, steady(3000, 10)),
            ("sales",): steady(100, **just_now, rise=9000),
        }
    return times, {key: values.round(2).tolist() for key, values in columns.items()}
