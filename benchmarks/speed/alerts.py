"""An outage's alerts, from the event log to a webhook."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
import msgspec
from prometheus_client import CollectorRegistry

from benchmarks.harness import Row, cpu_time
from monitor.config.load import parse_settings
from monitor.core.clock import SECOND, from_datetime, wall_clock
from monitor.notify import Notifier
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Change
from tests.notify.rig import census, firing, resolved
from tests.support.traffic import pieces
from tests.support.webhook import Webhook

SERIES_PER_ALERT = 2
POSTS = 200
STEP = 15 * SECOND


def measure(quick):
    with Webhook() as webhook, httpx.Client(trust_env=False) as client:
        body = msgspec.json.encode({"version": 1, "alerts": [firing()]})
        peer = cpu_time(lambda: [client.post(webhook.url, content=body) for _ in range(POSTS)]) / POSTS
    yield Row("One bare POST an event", peer * 1e6, "CPU µs an event", "with the receiver's own work")
    for size in (600,) if quick else (10_000, 100_000):
        cost = _outage(size)
        note = f"{size:,} incidents among {SERIES_PER_ALERT * size:,} series; stored, grouped and sent"
        yield Row("An outage fires and resolves", cost * 1e6, "CPU µs an event", note)
        yield Row("The same against a POST an event", peer / cost, "times as fast")


def _outage(size):
    """The log grows in up to 150 commits a step, and each is delivered before the next."""
    start, count = wall_clock() - 3 * STEP, SERIES_PER_ALERT * size
    fleet = [
        firing(n, start + n * STEP // count, labels={"zone": str(n % SERIES_PER_ALERT)}, expected=30.0)
        for n in range(count)
    ]
    starts, everything = fleet[::SERIES_PER_ALERT], census((event.series for event in fleet), start - 1)
    ends = [resolved(event, from_datetime(event.at) + STEP) for event in starts]
    del fleet
    with (
        tempfile.TemporaryDirectory() as state,
        closing(EmbeddedStore(Path(state))) as store,
        Webhook() as hook,
    ):
        receiver = {"type": "webhook", "url": hook.url, "group_wait": "0"}
        notifier = Notifier(parse_settings({"alerts": {"receivers": [receiver]}}), store, CollectorRegistry())
        notifier.start()
        store.write(Change(events=[everything]))
        notifier.open_incidents()
        seconds, commits = 0.0, min(150, size // 60)
        for events in pieces(starts, commits) + pieces(ends, commits):
            hook.requests.clear()
            last = f'{events[-1].id}","status'.encode()
            store.write(Change(events=[*events, census([], from_datetime(events[-1].at))]))
            began = time.process_time()
            notifier.wake()
            while not any(last in request.body for request in hook.requests):
                time.sleep(0.01)
            seconds += time.process_time() - began
        seconds += cpu_time(notifier.stop)
    return seconds / (2 * size)
