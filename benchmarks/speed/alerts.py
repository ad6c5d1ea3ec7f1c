"""A storm of alerts, from the event log to a webhook."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx
import msgspec
from prometheus_client import CollectorRegistry

from benchmarks.harness import Row, cpu_time
from monitor.config.load import parse_settings
from monitor.notify import Notifier
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Progress
from tests.notify.rig import firing, resolved
from tests.support.webhook import Webhook

SERIES_PER_ALERT = 4
POSTS = 200


def measure(quick):
    with Webhook() as webhook, httpx.Client(trust_env=False) as client:
        body = msgspec.json.encode({"version": 1, "alerts": [firing()]})
        peer = cpu_time(lambda: [client.post(webhook.url, content=body) for _ in range(POSTS)]) / POSTS
    yield Row("One bare POST an event", peer * 1e6, "CPU µs an event", "with the receiver's own work")
    for size in (500,) if quick else (2_500, 25_000):
        cost = _storm(size)
        note = f"{size:,} incidents among {SERIES_PER_ALERT * size:,} series; stored, rolled up and sent"
        yield Row("A storm fires and resolves", cost * 1e6, "CPU µs an event", note)
        yield Row("The same against a POST an event", peer / cost, "times as fast")


def _storm(size):
    fleet = [firing(n, labels={"zone": str(n % SERIES_PER_ALERT)}) for n in range(SERIES_PER_ALERT * size)]
    starts = fleet[::SERIES_PER_ALERT]
    del fleet
    with (
        tempfile.TemporaryDirectory() as state,
        closing(EmbeddedStore(Path(state))) as store,
        Webhook() as hook,
    ):
        settings = parse_settings({"alerts": {"webhook": hook.url}})
        notifier = Notifier(settings, store, CollectorRegistry())
        notifier.start()
        seconds = 0.0
        for events in (starts, list(map(resolved, starts))):
            hook.requests.clear()
            last = f'{events[-1].id}","status'.encode()
            store.commit(Progress(), events)
            start = time.process_time()
            while not (hook.requests and last in hook.requests[-1].body):
                time.sleep(0.1)
            seconds += time.process_time() - start
        seconds += cpu_time(notifier.stop)
    return seconds / (2 * size)
