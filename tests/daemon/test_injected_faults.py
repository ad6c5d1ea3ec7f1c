"""Every call to the store and the broker fails once, during start-up, takeover and reload."""

import gc
import logging
import random
import sys
import threading
import uuid
from contextlib import suppress
from functools import wraps

import httpx
import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaTimeoutError

from monitor.config.load import parse_settings
from monitor.core.errors import Lost, MonitorError
from monitor.daemon import parts
from monitor.daemon.daemon import Daemon
from monitor.daemon.scorer import Scorer
from monitor.kafka import partitions
from monitor.notify import Notifier
from monitor.store.database import Database
from monitor.store.embedded import EmbeddedStore
from monitor.store.replicated import ReplicatedStore
from tests.support.daemon import receiver
from tests.support.ports import free_address
from tests.support.traffic import in_order, steady
from tests.support.wait import wait_until

HOSTS = "abcdef"
BROKER_CALLS = {
    KafkaAdminClient: ["__init__", "list_topics", "create_topics", "describe_topics"],
    KafkaConsumer: ["__init__", "poll", "position", "end_offsets"],
    KafkaProducer: ["__init__", "init_transactions", "begin_transaction"],
    partitions: ["commit_within"],
}


class Faults:
    """Each way of reaching a call fails once. A write may have taken effect all the same."""

    def __init__(self, monkeypatch, seed):
        self.met, self._chance = set(), random.Random(seed)
        for owner, names in BROKER_CALLS.items():
            for name in names:
                monkeypatch.setattr(owner, name, self._failing(getattr(owner, name), KafkaTimeoutError))
        monkeypatch.setattr(Database, "run", self._failing(Database.run, MonitorError))
        self.unanswered, self._spared = [], None
        monkeypatch.setattr(Scorer, "commit", self._unanswered_once(Scorer.commit))

    def _unanswered_once(self, commit):
        """The first commit to end an incident always takes effect and then fails, whatever the timing."""

        def failing(scorer, change):
            ends = [event for event in change.incidents if event.status == "resolved"]
            if self.unanswered or not ends:
                return commit(scorer, change)
            self._spared = threading.current_thread()
            try:
                commit(scorer, change)
            finally:
                self._spared = None
            self.unanswered = ends
            raise Lost("injected")

        return failing

    def _failing(self, call, error):
        @wraps(call)
        def failing(*arguments, **options):
            frame, way = sys._getframe(1), []
            while frame:
                module = frame.f_globals["__name__"]
                way += [(module, frame.f_code.co_name)] if module.startswith("monitor.") else []
                frame = frame.f_back
            spared = self._spared is threading.current_thread()
            if spared or not way or (way := (call.__qualname__, *way)) in self.met:
                return call(*arguments, **options)
            self.met.add(way)
            if call.__name__ in ("commit_within", "run") and self._chance.random() < 0.5:
                call(*arguments, **options)
            raise error("injected")

        return failing


class Supervised:
    """A daemon that is started again whenever it exits with one line, as a container would be."""

    def __init__(self, settings):
        self.settings, self.daemon, self.crash, self._stopping = settings, None, None, False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        try:
            while not self._stopping:
                with suppress(MonitorError):
                    self.daemon = Daemon(self.settings)
                    self.daemon.run()
        except BaseException as error:
            self.crash = error

    def until(self, condition, what):
        wait_until(lambda: self.crash or condition(), 240, what=what)
        if self.crash:
            raise self.crash

    def firing(self):
        """The series that it exports as firing, or None while it does not answer."""
        with suppress(httpx.TransportError):
            lines = httpx.get(
                f"http://{self.settings.http.listen}/metrics", trust_env=False
            ).text.splitlines()
            firing = (line for line in lines if line.startswith("anomaly_firing{") and line.endswith(" 1"))
            return sorted(line.split('host="')[1][0] for line in firing if 'host="' in line)

    def stop(self):
        self._stopping = True
        wait_until(lambda: self.daemon.stop() or not self._thread.is_alive())


@pytest.fixture
def notifiers(monkeypatch):
    """How many ran at once, after each start."""
    running, counts, start, stop = set(), [], Notifier.start, Notifier.stop
    monkeypatch.setattr(
        Notifier, "start", lambda it: (start(it), running.add(it), counts.append(len(running)))
    )
    monkeypatch.setattr(Notifier, "stop", lambda it: (stop(it), running.discard(it)))
    return counts


@pytest.mark.parametrize(("store", "seed"), [("embedded", 1), ("kafka", 0)])
@pytest.mark.filterwarnings("ignore:.*KafkaProducer.__del__")  # of a producer whose making was failed
def test_it_recovers_or_exits_with_no_phantom_and_no_second_notifier(
    store, seed, kafka, webhook, notifiers, tmp_path, monkeypatch, caplog
):
    topic = kafka.create_topic(partitions=2)
    messages = in_order(*(steady("cpu", 330, range(298, 302), {"host": host}) for host in HOSTS))
    kafka.produce(topic, messages[: 300 * len(HOSTS)])
    tree = {
        "kafka": {"brokers": kafka.address, "topics": topic, "group": uuid.uuid4().hex, "timeout": "6s"},
        "state": {"store": store, "shards": 2, "directory": str(tmp_path)},
        "pipeline": {"lateness": "300ms", "broker_down": "0"},
        "http": {"listen": free_address()},
        "alerts": {"max_age": "5000w", "receivers": [receiver(webhook)]},
    }
    kind, away = ReplicatedStore if store == "kafka" else EmbeddedStore, threading.Event()
    assigned = kind.assigned
    monkeypatch.setattr(kind, "assigned", lambda store: () if away.is_set() else assigned(store))
    monkeypatch.setattr(parts, "_REST", 50)
    faults, monitor = Faults(monkeypatch, seed), Supervised(parse_settings(tree))

    def settles_on(hosts):
        def settled():
            ready = monitor.daemon and monitor.daemon.health().ready
            return ready and monitor.firing() == list(hosts) and bool(monitor.daemon.leader) != away.is_set()

        monitor.until(settled, f"{hosts!r} to be firing")

    try:
        settles_on(HOSTS)
        for _ in range(2):
            away.set()
            settles_on("")
            away.clear()
            settles_on(HOSTS)
        reloaded = monitor.settings = parse_settings(
            tree | {"rules": [{"match": '{host="a"}', "ignore": True}]}
        )
        monitor.daemon.reload(lambda: reloaded)
        settles_on(HOSTS[1:])
        kafka.produce(topic, messages[300 * len(HOSTS) :])
        settles_on("")
        monitor.until(
            lambda: len({a["id"] for a in webhook.alerts(status="resolved")}) >= len(HOSTS), "the ends"
        )
    finally:
        monitor.stop()
        gc.collect()

    told = {
        status: {alert["id"] for alert in webhook.alerts(status=status)} for status in ("firing", "resolved")
    }
    assert told["firing"] == told["resolved"] and len(told["firing"]) == len(HOSTS)
    assert [event.labels["host"] for event in faults.unanswered] == ["a"]
    assert max(notifiers) == 1 and len(notifiers) > 2 and len(faults.met) > 30
    assert not [r for r in caplog.records if r.levelno >= logging.ERROR and "please report" in r.message]
