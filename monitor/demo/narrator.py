"""Tells a person at the terminal what the demo is doing."""

from rich.console import Console
from rich.text import Text

from monitor.config.settings import Settings
from monitor.core.clock import DAY, to_datetime
from monitor.core.problems import Problem
from monitor.core.scores import Result
from monitor.core.sightings import Sightings
from monitor.demo.fleet import HISTORY, STEP, planted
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
