"""A real daemon on a made-up fleet with gross faults, and a reverse proxy in front of it."""

import logging
import queue
import threading
from contextlib import contextmanager, suppress

import httpx
import numpy as np
from werkzeug.exceptions import NotFound
from werkzeug.middleware.http_proxy import ProxyMiddleware
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE, wall_clock
from monitor.daemon.daemon import Daemon
from monitor.daemon.sources.source import BatchFeed
from tests.support.daemon import TOKEN, merged
from tests.support.ports import free_address
from tests.support.wait import wait_until

STEP = 2 * MINUTE
LOGIN = {"username": "on-call", "password": "proxy-password"}
LATENCY = 'checkout_latency_milliseconds{service="checkout",zone="a"}'
CPU, QUERIES, WAITS = (
    f'{name}{{host="db-3"}}' for name in ("cpu_percent", "db_queries", "disk_wait_seconds")
)
WEB = [f'cpu_percent{{host="web-{number}"}}' for number in (1, 2, *range(10, 38))]
DISK = 'disk_used_percent{host="files-1"}'
DETECTION = {
    "presets": False,
    "rules": [
        {"match": "debug_*", "ignore": True},
        {"match": "disk_used_percent", "limit": {"max": 100}},
        {"match": "db_queries", "severity": "critical", "runbook": "https://example.com/runbook"},
    ],
    "groups": [{"name": "orders", "match": "orders_*"}],
}


def history(end):
    """Each key's times and values, up to `end`. A time is known here by its age."""
    random, age = np.random.default_rng(1), np.arange(8 * DAY, -1, -STEP)
    wave, young = np.sin(2 * np.pi * age / DAY), age < 6 * HOUR

    def noise(size):
        return random.normal(0, size, len(age))

    def during(start, length):
        return (age <= start) & (age > start - length)

    spikes = 380 * during(3 * HOUR, 2 * STEP) + 150 * during(2 * DAY, 15 * STEP) - 90 * during(4 * DAY, STEP)
    demand = 400 + 60 * wave + noise(30)
    series = {
        LATENCY: 120 + 20 * wave + noise(2) + spikes,
        WAITS: 5 + noise(0.2) + 40 * during(16 * MINUTE, DAY),
        CPU: 35 + 10 * wave + noise(1) + 50 * during(14 * MINUTE, DAY),
        QUERIES: 900 + 200 * wave + noise(10) - 700 * during(12 * MINUTE, DAY),
        DISK: 71 + noise(0.01),
        'up{host="db-3"}': np.ones(len(age)),
        "orders_placed": demand + noise(1),
        "orders_paid": demand + noise(1) - 60 * during(9 * HOUR, 10 * STEP),
        "orders_shipped": demand + noise(1),
    }
    others = {key: (young, 30 + noise(1)) for key in (*WEB, "debug_counter", "batch_jobs")}
    whole = {key: (age >= 0, values) for key, values in series.items()}
    return {key: (end - age[shown], values[shown]) for key, (shown, values) in (whole | others).items()}


def batches(series):
    keys = np.repeat(list(series), [len(times) for times, _ in series.values()])
    times, values = (np.concatenate(column) for column in zip(*series.values(), strict=True))
    order = np.argsort(times, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(times[order] // HOUR)) + 1):
        yield Batch.of(keys[part].tolist(), times[part], values[part], int(times[part[-1]]))


class World:
    """The daemon runs on a thread of this process, and reads the batches that `send` is given."""

    def __init__(self, directory, settings=None):
        self.end = wall_clock() // MINUTE * MINUTE
        self.address = free_address()
        own = {"http": {"listen": self.address, "token": TOKEN}, "state": {"directory": str(directory)}}
        self.settings = merged(DETECTION | own, settings or {})
        self.url = f"http://{self.address}/"
        self._batches, self._scored = queue.SimpleQueue(), 0
        self._client = httpx.Client(base_url=f"{self.url}api/v1/", timeout=60, trust_env=False)

    def start(self):
        self.daemon = Daemon(parse_settings(self.settings), BatchFeed(self._waiting()), self._note)
        self._thread = threading.Thread(target=self.daemon.run)
        self._thread.start()
        wait_until(lambda: self.daemon.leader)
        return self

    def stop(self):
        self.daemon.stop()
        self._thread.join()

    def send(self, series):
        """Returns once the last point is scored."""
        for batch in batches(series):
            self._batches.put(batch)
        wait_until(lambda: self._scored >= batch.clock, 600)

    def get(self, path, **parameters):
        return self._client.get(path, params=parameters).raise_for_status().json()

    def post(self, path, **body):
        answer = self._client.post(path, json=body, headers={"Authorization": f"Bearer {TOKEN}"})
        return answer.raise_for_status().json()

    def delete(self, path):
        self._client.delete(path, headers={"Authorization": f"Bearer {TOKEN}"}).raise_for_status()

    def incident_of(self, key, age):
        """The incident that began nearest to so long before the end."""
        incidents = self.get("series/detail", series=key)["incidents"]
        starts = [np.datetime64(i["starts_at"].rstrip("Z"), "ms").astype(np.int64) for i in incidents]
        return incidents[np.abs(self.end - age - np.array(starts)).argmin()]

    def _waiting(self):
        while True:
            batch = None
            with suppress(queue.Empty):
                batch = self._batches.get(timeout=0.05)
            yield batch

    def _note(self, result):
        self._scored = int(result.rows["time"].max(initial=self._scored))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._client.close()


@contextmanager
def proxy(address, target, path):
    """Serves `target` under `path`, to those who give the proxy's own `LOGIN`."""
    forward = ProxyMiddleware(NotFound(), {path: {"target": target, "remove_prefix": True}}, timeout=60)

    def guarded(environ, start_response):
        given = Request(environ).authorization
        if not (given and dict(given.parameters) == LOGIN):
            return Response("Log in.", 401, {"WWW-Authenticate": "Basic"})(environ, start_response)
        if environ["PATH_INFO"] == path:
            environ["PATH_INFO"] += "/"
        return forward(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    host, port = address.split(":")
    server = make_server(host, int(port), guarded, threaded=True)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
