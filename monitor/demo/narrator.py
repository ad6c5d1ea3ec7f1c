"""Tells a person at the terminal what the demo is doing."""

from rich.console import Console
from rich.text import Text

from monitor.core.clock import DAY, from_datetime
from monitor.core.events import Event
from monitor.core.scores import Result
from monitor.demo.fleet import HISTORY, STEP, planted

_COLOURS = {"firing": "bold red", "resolved": "bold green"}
_INDENT = " " * 24


class Narrator:
    def __init__(self, start: int) -> None:
        self._start = start
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._page = ""
        self._live = False

    def say(self, text: str) -> None:
        self._console.print(text)

    def introduce(self, page: str) -> None:
        self._page = page
        self.say(f"Watching a small online shop, in which faults are planted. Charts: {page}")
        self.say(
            f"Learning from {HISTORY // DAY} days of history. The first run also compiles the detectors.\n"
        )

    def observe(self, result: Result) -> None:
        for event in result.events:
            self._console.print(self._told(event))
        if not self._live and len(result.rows) and result.rows["time"].max() > self._start - STEP:
            self._live = True
            self.say(f"\nLive now, with a new fault every few minutes. Charts: {self._page}  Ctrl-C stops.\n")

    def _told(self, event: Event) -> Text:
        status = (f"{event.status.upper():10}", _COLOURS[event.status])
        told = Text.assemble((f"{event.at.astimezone():%a %H:%M:%S}  ", "dim"), status, event.summary)
        incident = planted(self._start, event.series, from_datetime(event.at))
        if incident and event.status == "firing":
            told.append(f"\n{_INDENT}Planted: {incident.fault.story}.", "dim")
        return told
