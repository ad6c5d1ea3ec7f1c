"""Running the demo: on its own, through a broker, or as traffic alone."""

import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from monitor.config.kafka import Kafka
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.core.clock import wall_clock
from monitor.core.errors import MonitorError
from monitor.daemon.daemon import Daemon
from monitor.daemon.process import serve
from monitor.daemon.sources.source import BatchFeed
from monitor.demo import traffic
from monitor.demo.fleet import Shop
from monitor.demo.narrator import Narrator


def show(overrides: Mapping[str, Any]) -> None:
    """Run the daemon on the shop until it is stopped. Its state, and its topic if any, go with it."""
    _end_on_signals()
    start, name = wall_clock(), f"monitor-demo-{secrets.token_hex(4)}"
    shop, narrator = Shop(start), Narrator(start)
    with ExitStack() as parts:
        directory = parts.enter_context(tempfile.TemporaryDirectory(prefix="monitor-demo-"))
        own = {
            "state.directory": directory,
            "kafka.topics": name,
            "kafka.group": name,
            "pipeline.lateness": "1s",
        }
        settings = load_settings(None, own | dict(overrides))
        if settings.kafka.addresses:
            parts.enter_context(traffic.temporary_topic(settings.kafka, name))
            daemon = Daemon(settings, None, narrator.observe)
            parts.enter_context(_sending(shop, settings, daemon))
        else:
            daemon = Daemon(settings, BatchFeed(shop.live(threading.Event())), narrator.observe)
        narrator.introduce(f"http://{daemon.address}/")
        serve(daemon)


def send_traffic(kafka: Kafka) -> None:
    """Write the shop's points to a topic until stopped, going on from where an earlier run ended."""
    _end_on_signals()
    if len(kafka.topic_names) != 1:
        raise MonitorError("the demo writes to one topic")
    topic, start = kafka.topic_names[0], wall_clock()
    traffic.create_topic(kafka, topic)
    shop = Shop(start, traffic.last_sent(kafka, topic))
    print(f"Writing the demo's metrics to the topic {topic}. Ctrl-C stops.", flush=True)
    traffic.send(kafka, topic, shop.live(threading.Event()))


@contextmanager
def _sending(shop: Shop, settings: Settings, daemon: Daemon) -> Iterator[None]:
    """Feeds the daemon's topic from a thread. If that fails, the daemon stops and the error is raised."""
    stopping, kafka = threading.Event(), settings.kafka
    with ThreadPoolExecutor(1, "traffic") as thread:
        sending = thread.submit(traffic.send, kafka, kafka.topic_names[0], shop.live(stopping))
        sending.add_done_callback(lambda _: daemon.stop())
        try:
            yield
        finally:
            stopping.set()
        sending.result()


def _end_on_signals() -> None:
    """So that being stopped, or losing the terminal, still cleans up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
