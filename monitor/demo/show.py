"""Running the demo, on its own, through a broker or as traffic alone, and telling a person what it does."""

import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from rich.console import Console
from rich.text import Text

from monitor.config.kafka import Kafka
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.core.clock import DAY, to_datetime, wall_clock
from monitor.core.errors import MonitorError
from monitor.core.problems import Problem
from monitor.core.scores import Result
from monitor.core.sightings import Sightings
from monitor.daemon.daemon import Daemon, serve
from monitor.daemon.sources.source import BatchFeed
from monitor.demo import traffic
from monitor.demo.fleet import HISTORY, STEP, Shop, planted
from monitor.problems import Tracker, Update
from monitor.problems.story import place

_COLOURS = {"FIRING": "bold red", "UPDATE": "bold yellow", "RESOLVED": "bold green"}
_INDENT = " " * 24


class Narrator:
    def __init__(self, start: int) -> None:
        self._start = start
        self._say = Console(highlight=False, markup=False, emoji=False, soft_wrap=True).print
        self._page = ""
        self._live = False
        self._tracker = Tracker(Settings())
        self._told: dict[str, tuple[int, str, int]] = {}
        """Each problem's size, severity and count of news, when it was last printed."""

    def introduce(self, page: str) -> None:
        self._page = page
        self._say(f"Watching a small online shop, in which faults are planted. Charts: {page}")
        self._say(f"Learning from {HISTORY // DAY} days of history. A first run compiles the detectors.\n")

    def observe(self, result: Result) -> None:
        alerts = [event for event in result.events if event.kind != "pipeline"]
        self._tracker.feed([*alerts, Sightings(result.sightings, result.clock)])
        for update in self._tracker.advance():
            self._tell(update)
        if not self._live and len(result.rows) and result.rows["time"].max() > self._start - STEP:
            self._live = True
            self._say(f"\nLive now, with a fault every few minutes. Charts: {self._page}  Ctrl-C stops.\n")

    def _tell(self, update: Update) -> None:
        """As a chat would hear it: when a problem opens, has doubled or has news, and is over."""
        for each in update.changed:
            size, *told = self._told.get(each.id, (0, "info", 0))
            is_news = len(each.series) >= 2 * size or told != [each.severity, each.news]
            if each.severity != "info" and is_news and (problem := self._tracker.register.whole(each.id)):
                self._told[problem.id] = problem.size, problem.severity, each.news
                self._print(update.time, "UPDATE" if size else "FIRING", problem)
        for problem, _ in update.resolved:
            if self._told.pop(problem.id, None):
                self._print(update.time, "RESOLVED", problem)

    def _print(self, time: int, status: str, problem: Problem) -> None:
        clock = f"{to_datetime(time).astimezone():%a %H:%M:%S}  "
        told = Text.assemble(
            (clock, "dim"), (f"{status:10}", _COLOURS[status]), f"{problem.severity}: {problem.title}"
        )
        if status == "FIRING" and (incident := planted(self._start, problem)):
            told.append(f"\n{_INDENT}Planted: {incident.fault.story}.", "dim")
        if status != "RESOLVED" and problem.size > 1:
            suspect = problem.suspects[0]
            told.append(f"\n{_INDENT}Suspect: {place(suspect.labels)}. {suspect.why}", "dim")
        self._say(told)


def show(overrides: Mapping[str, Any]) -> None:
    """Run the daemon on the shop until it is stopped. Its state, and its topic if any, go with it."""
    _end_on_signals()
    start, name = wall_clock(), f"monitor-demo-{secrets.token_hex(4)}"
    stopping, narrator = threading.Event(), Narrator(start)
    batches = Shop(start).live(stopping)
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
            traffic.create_topic(settings.kafka, name)
            parts.callback(traffic.remove_topic, settings.kafka, name)
            daemon = Daemon(settings, None, narrator.observe)
            thread = parts.enter_context(ThreadPoolExecutor(1, "traffic"))
            sending = thread.submit(traffic.send, settings.kafka, name, batches)
            sending.add_done_callback(lambda _: daemon.stop())
            parts.callback(sending.result)  # raises the error that stopped the daemon, if any
            parts.callback(stopping.set)
        else:
            daemon = Daemon(settings, BatchFeed(batches), narrator.observe)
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


def _end_on_signals() -> None:
    """So that being stopped, or losing the terminal, still cleans up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
