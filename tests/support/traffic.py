"""A small fleet with planted incidents, and ways to compare what is delivered with what replay finds."""

import json
from collections import Counter

import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.series import series_key
from tests.support.signals import MONDAY, wave

STEP = 10 * MINUTE
DETECTION = {
    "rules": [{"match": "load", "no_data": "1h"}],
    "fleets": [{"name": "web", "match": "load"}],
    "groups": [{"name": "pair", "match": 'load{host=~"web-[12]"}'}],
}
"""Settings for `fleet`, under which every kind of unit but categories has work."""
_DELIVERY_FIELDS = ("late", "url")


def fleet(hosts=12, days=8, seed=0):
    """Native messages in time order. Every host has a few gross spikes; `web-0` also stops for a while."""
    random, messages = np.random.default_rng(seed), []
    for host in range(hosts):
        signal = wave(days * DAY, STEP).noisy(2, seed=1000 * seed + host)
        for day in random.choice(np.arange(1, days - 1), min(3, days - 2), replace=False):
            signal = signal.changed(day * DAY + int(random.integers(20)) * HOUR, 3 * STEP, lambda v: v + 900)
        if host == 0:
            signal = signal.only(~signal.during((days - 1) * DAY, 5 * HOUR))
        messages += points("load", {"host": f"web-{host}"}, signal.time + host * 1000, signal.value)
    return in_order(messages)


def points(name, labels, times, values):
    return [
        {"name": name, "labels": labels, "timestamp": int(time) // 1000, "value": round(float(value), 3)}
        for time, value in zip(times, values, strict=True)
    ]


def batch_of(messages):
    times = [message["timestamp"] * 1000 for message in messages]
    keys = [series_key(message["name"], message.get("labels")) for message in messages]
    return Batch.of(keys, times, [message["value"] for message in messages], max(times))


def pieces(items, count):
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]


def comparable(events):
    """Events as a set, without `pipeline` alerts and the fields that only delivery fills in."""
    return {
        json.dumps({name: event[name] for name in event if name not in _DELIVERY_FIELDS}, sort_keys=True)
        for event in events
        if event["kind"] != "pipeline"
    }


def duplicates(events):
    """How many deliveries repeated an earlier one. Also checks that no end came before its start."""
    seen = Counter()
    for event in events:
        assert event["status"] == "firing" or seen[event["id"], "firing"], f"{event} ended before it fired"
        seen[event["id"], event["status"]] += 1
    return seen.total() - len(seen)


def steady(name, count, spikes=(), labels=None, noise=1.0, start=MONDAY):
    """A point a minute around 100, but for those numbered in `spikes`."""
    values = np.random.default_rng(7).normal(100, noise, count)
    values[list(spikes)] = 900
    return points(name, labels or {}, start + MINUTE * np.arange(count), values)


def in_order(*streams):
    return sorted((message for stream in streams for message in stream), key=lambda m: m["timestamp"])
