"""A real broker, a quick producer and a daemon under measurement."""

import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import confluent_kafka
import httpx
import numpy as np
import psutil

from benchmarks import traffic
from benchmarks.learned import STEP, patterns
from monitor.config.load import parse_settings
from monitor.core.clock import wall_clock
from monitor.daemon.moving import import_state
from tests.support.daemon import Monitor, merged
from tests.support.kafka import Kafka

PARTITIONS = 6
PATIENCE = 1800.0
_JVM = ("-Xmx1g", "-XX:+UseSerialGC")
_SHIFT = 3.0
_PACE_SECONDS = 0.01
_ASK_SECONDS = 2


class Producer:
    """Sends one point a message, keyed by series, with the series spread evenly over each step.

    It is librdkafka's producer, since kafka-python's would take much of a core from the daemon.
    """

    def __init__(self, address, topic, count, pattern_count, start):
        self.sent = 0
        self.shift_at = None
        """From this time on, every series has three times its usual value."""
        self.constant = False
        self._topic, self._count, self._pattern_count, self.start = topic, count, pattern_count, start
        self._templates = [traffic.message_template(number) for number in range(count)]
        self._keys = [b"%d" % number for number in range(count)]
        self._random = np.random.default_rng(start)
        options = {"enable.idempotence": True, "queue.buffering.max.messages": 0, "log_level": 0}
        self._options = {"bootstrap.servers": address} | options
        self._client = confluent_kafka.Producer(self._options)

    def due(self, end):
        """How many points come before the time `end`."""
        return (end - self.start) * self._count // STEP

    def send_until(self, end):
        due = self.due(end)
        for first in range(self.sent, due, self._count):
            serials = np.arange(first, min(due, first + self._count))
            numbers, times = serials % self._count, self.start + serials * STEP // self._count
            values = traffic.values(numbers % self._pattern_count, times, self._random)
            if self.constant:
                values[:] = 1
            if self.shift_at is not None:
                values[times >= self.shift_at] *= _SHIFT
            self._produce(zip(numbers.tolist(), times.tolist(), values.tolist(), strict=True))
            self.sent += len(serials)
            if self._client.flush(PATIENCE):
                raise TimeoutError("the broker did not take the messages")

    def _produce(self, points):
        for number, at, value in points:
            self._client.produce(self._topic, self._templates[number] % (at, value), self._keys[number])

    def send_at_once(self, end):
        """In one transaction, so that a running daemon meets the points as a backlog."""
        usual, options = self._client, {"transactional.id": self._topic, "transaction.timeout.ms": 900_000}
        self._client = confluent_kafka.Producer(self._options | options)
        self._client.init_transactions()
        self._client.begin_transaction()
        self.send_until(end)
        self._client.commit_transaction()
        self._client = usual

    @contextmanager
    def live(self):
        """Meanwhile, send each point at its own time."""
        with repeating(lambda: self.send_until(wall_clock()), _PACE_SECONDS):
            yield


class OtlpProducer(Producer):
    """Sends whole steps of the same series as OpenTelemetry gauges, in one JSON message a host."""

    def _produce(self, points):
        for host, own in groupby(points, lambda point: point[0] // traffic.METRICS_A_HOST):
            self._client.produce(self._topic, traffic.otlp_message(list(own)), self._keys[host])


@dataclass(frozen=True)
class Sample:
    """A daemon's progress at one moment; the difference of two is the work between them."""

    points: float
    cpu: float
    wall: float

    def __sub__(self, earlier):
        return Sample(self.points - earlier.points, self.cpu - earlier.cpu, self.wall - earlier.wall)


class MeasuredMonitor(Monitor):
    """It counts as started once it has restored its models."""

    def __init__(self, directory, settings):
        super().__init__(directory, settings)
        self._client = httpx.Client(base_url=f"http://{self.address}", timeout=PATIENCE, trust_env=False)

    def ready(self):
        return bool(self.logged("restored"))

    def request(self, path):
        """With compression, as Prometheus asks."""
        answer = self._client.get(path)
        return answer.status_code, answer.text

    def sample(self):
        times = psutil.Process(self.process.pid).cpu_times()
        return Sample(self.metric("monitor_points_total"), times.user + times.system, time.monotonic())

    def memory(self):
        return psutil.Process(self.process.pid).memory_info().rss

    def poll(self, condition, interval):
        """Wait for something, asking seldom: each question costs the daemon time."""
        self.until(lambda: condition() or time.sleep(interval), timeout=PATIENCE)


@dataclass(frozen=True)
class Rig:
    broker: Kafka
    topic: str
    producer: Producer
    monitor: MeasuredMonitor

    @contextmanager
    def replicas(self, count):
        """Running replicas with the Kafka store, to which the learned state has been moved."""
        settings = merged(self.monitor.settings, {"state": {"store": "kafka", "shards": PARTITIONS}})
        replicas = [
            MeasuredMonitor(self.monitor.directory / str(number), settings) for number in range(count)
        ]
        import_state(parse_settings(settings), self.monitor.state, replace=True)

        def settled():
            shares = [(each.metric("monitor_shards"), each.metric("monitor_ready")) for each in replicas]
            return set(shares) == {(PARTITIONS // count, 1)}

        with ExitStack() as stack:
            for replica in replicas:
                stack.callback(replica.kill)
            with ThreadPoolExecutor(count) as threads:
                list(threads.map(lambda replica: replica.start(PATIENCE), replicas))
            replicas[0].poll(settled, _ASK_SECONDS)
            yield replicas

    def warm_up(self):
        """Start the daemon and have it score one step, so that all its loading is behind it."""
        self.producer.send_until(self.producer.start + STEP)
        self.monitor.start(PATIENCE)
        return self.scored(self.producer.sent)

    def scored(self, points):
        """Wait until the daemon has scored so many points, and return its progress."""
        self.monitor.poll(lambda: self.monitor.metric("monitor_points_total") >= points, _ASK_SECONDS)
        return self.monitor.sample()


@contextmanager
def rig(count, backlog, quick, taught=True, **settings):
    """A daemon, not yet started, that has learned `count` series up to `backlog` ago, and their producer."""
    learned = patterns(quick)
    with tempfile.TemporaryDirectory() as folder, Kafka(Path(folder, "kafka"), jvm=_JVM) as broker:
        topic = broker.create_topic(partitions=PARTITIONS)
        monitor = MeasuredMonitor(
            Path(folder, "monitor"), {"kafka": {"brokers": broker.address, "topics": topic}} | settings
        )
        start = (wall_clock() - backlog) // STEP * STEP
        if taught:
            learned.at(start).save_clones(count, monitor.state)
        try:
            kind = OtlpProducer if settings.get("format") == "otlp-json" else Producer
            yield Rig(broker, topic, kind(broker.address, topic, count, learned.count, start), monitor)
        finally:
            monitor.kill()


def peak_memory(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


@contextmanager
def repeating(work, pause):
    """Meanwhile, call `work` again and again on another thread. Its failure is raised at the end."""
    stopping = threading.Event()

    def repeat():
        while not stopping.wait(pause):
            work()

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(repeat)
        try:
            yield
        finally:
            stopping.set()
        outcome.result()
