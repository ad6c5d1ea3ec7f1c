from contextlib import ExitStack

import pytest
from prometheus_client import CollectorRegistry

from monitor.config.load import parse_settings
from monitor.notify import Notifier, worker
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Change


class Running:
    """A real notifier on a real store."""

    def __init__(self, directory, tree):
        self.store, self.registry = EmbeddedStore(directory), CollectorRegistry()
        self.settings = parse_settings(tree)
        self.start()

    def start(self):
        self.notifier = Notifier(self.settings, self.store, self.registry)
        self.notifier.start()

    def log(self, *events):
        self.store.write(Change(events=events))
        self.notifier.wake()

    def metric(self, name, **labels):
        return self.registry.get_sample_value(name, labels)

    def outcomes(self, outcome, receiver="webhook"):
        return self.metric("monitor_deliveries_total", receiver=receiver, outcome=outcome)

    def close(self):
        self.notifier.stop()
        self.store.close()


@pytest.fixture
def start(tmp_path_factory, monkeypatch):
    """Starts a notifier whose receivers do not wait for groups, and whose retries are quick."""
    monkeypatch.setattr(worker, "FIRST_RETRY", 0.05)
    monkeypatch.setattr(worker, "LONGEST_RETRY", 0.4)
    with ExitStack() as stack:

        def start(*receivers, **tree):
            assert all("url" in each or each["type"] == "kafka" for each in receivers), (
                "never a hosted default"
            )
            quick = [{"group_wait": "0", "storm_interval": "0"} | each for each in receivers]
            running = Running(tmp_path_factory.mktemp("state"), {"alerts": {"receivers": quick}} | tree)
            stack.callback(running.close)
            return running

        yield start
