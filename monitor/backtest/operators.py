"""Standing in for the person on call: giving a replay verdicts and change markers at the right times.

They come from the files of `--feedback` and `--changes`, with one JSON object a line, or from labels.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np

from monitor.backtest.accuracy import incident_spans
from monitor.backtest.summary import minute
from monitor.core.batch import Batch
from monitor.core.clock import DAY, NEVER, from_datetime, parse_time, to_datetime
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.feedback import ChangeMarker, Judgement, Note, Verdict, selector
from monitor.core.matcher import Matcher
from monitor.engine.feedback.guidance import EARLY
from monitor.engine.feedback.teaching import REACH, Tutor
from monitor.engine.runtime.incidents import QUIET_POINTS, QUIET_TIME
from monitor.engine.runtime.policy import FOREVER
from monitor.files.recording import Timeline

_PATIENCE = DAY
"""How long a verdict waits for its alert, which a rule's `for` may delay."""


class _Time(int):
    """Written as a date or as an epoch number."""


class Line(msgspec.Struct):
    """A verdict as a file gives it."""

    at: _Time
    series: str
    verdict: Any
    comment: str = ""
    place: str = ""
    """The file and line."""

    def __post_init__(self) -> None:
        self.verdict = str(self.verdict).strip().lower()
        if self.verdict not in get_args(Judgement):
            raise ValueError(f"the verdict {self.verdict!r} is not one of {', '.join(get_args(Judgement))}")


class _Change(msgspec.Struct):
    at: _Time
    matcher: Matcher
    note: Note


_Entry = TypeVar("_Entry", Line, _Change)


class Script:
    """Those of a whole replay, and which have found what they are about."""

    def __init__(self, lines: Iterable[Line], changes: Iterable[ChangeMarker]) -> None:
        self.lines = sorted(lines, key=msgspec.structs.astuple)
        self.changes = sorted(changes, key=lambda change: change.at)
        self.used: set[str] = set()
        """The places of lines, and the ids of changes."""

    def notes(self) -> Iterator[str]:
        for line in self.lines:
            if line.place not in self.used:
                lack = "nothing unusual was seen on" if line.verdict == "missed" else "no alert fired for"
                yield f"{line.place} changes nothing: {lack} {line.series} near {minute(line.at)} UTC"
        for change in self.changes:
            if change.id not in self.used:
                yield f"the change {change.note!r} is about nothing: no series matches {change.matcher}"


def read_script(feedback: Path | None, changes: Path | None) -> Script:
    lines = [msgspec.structs.replace(line, place=place) for place, line in _entries(feedback, Line)]
    markers = [
        ChangeMarker.of(change.matcher.text, at := to_datetime(change.at), change.note, at)
        for _, change in _entries(changes, _Change)
    ]
    return Script(lines, markers)


def _entries(path: Path | None, kind: type[_Entry]) -> Iterator[tuple[str, _Entry]]:
    try:
        text = path.read_text(encoding="utf-8-sig") if path else ""
    except (OSError, UnicodeDecodeError) as error:
        raise MonitorError(f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            try:
                yield place, msgspec.json.decode(line, type=kind, dec_hook=_read)
            except (msgspec.DecodeError, RecursionError) as error:
                hint = "" if line.lstrip().startswith("{") else "; write one JSON object on each line"
                raise MonitorError(f"{place}: {error}{hint}") from None


def _read(kind: type, written: object) -> Matcher | _Time:
    if kind is Matcher:
        return Matcher(msgspec.convert(written, str))
    try:
        return _Time(parse_time(str(written).strip()))
    except ValueError:
        raise ValueError(f"{written!r} is not a time; write it like 2026-03-01T14:05:00Z") from None


class Operator(ABC):
    """Looks in whenever event time passes `due`.

    A verdict is given while its alert fires, so that it holds from the very end, and again with the final
    figures, for the siblings. No alert can fire and recover within `QUIET_TIME` or `QUIET_POINTS`.
    """

    def __init__(self) -> None:
        self.due = self._now = NEVER
        self._alerts: dict[str, dict[str, Event]] = defaultdict(dict)
        """Each series' alerts, by id, as their latest events."""

    @abstractmethod
    def _look_in(self, tutor: Tutor, until: int) -> int:
        """Act on what has happened before `until`, the time of the next point. Gives the next `due`."""

    def attend(self, tutor: Tutor, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The same points, cut where it looks in. It must `see` each part's events before the next."""
        for batch in batches:
            start = 0
            while start < len(batch):
                if self.due < batch.time[start]:
                    self.due = self._look_in(tutor, int(batch.time[start]))
                stop = int(np.searchsorted(batch.time, max(self.due, batch.time[start]), "right"))
                self._now = int(batch.time[stop - 1])
                yield batch.take(slice(start, stop), self._now)
                start = stop
        self._finish(tutor)

    def see(self, events: list[Event]) -> None:
        for event in events:
            if event.kind == "anomaly":
                self._alerts[event.series][event.id] = event

    def _finish(self, tutor: Tutor) -> None:
        self._look_in(tutor, self._now + 1)

    def _judge(self, tutor: Tutor, alert: Event, verdict: Judgement, comment: str = "") -> None:
        tutor.give(Verdict.on(alert, verdict, to_datetime(self._now), comment))

    def _distance(self, alert: Event, first: int, last: int) -> int:
        """From an alert to a span of time; 0 if they overlap."""
        end = from_datetime(alert.at) if alert.ends_at else self._now
        return max(from_datetime(alert.starts_at) - last, first - end, 0)


class ScriptedOperator(Operator):
    def __init__(self, script: Script) -> None:
        super().__init__()
        self._script = script
        self._lines, self._changes = script.lines[::-1], script.changes[::-1]
        self._waiting: list[Line] = []
        """Their time has come, and their incident is not over."""

    def _finish(self, tutor: Tutor) -> None:
        self._look_in(tutor, self._now + REACH + 1)
        keys = tutor.keys()
        self._script.used.update(c.id for c in self._script.changes if any(map(selector(c.matcher), keys)))

    def _look_in(self, tutor: Tutor, until: int) -> int:
        while self._changes and from_datetime(self._changes[-1].at) - EARLY <= until:
            tutor.give(self._changes.pop())
        while self._lines and self._lines[-1].at < until:
            self._waiting.append(self._lines.pop())
        self._waiting = [line for line in self._waiting if not self._settle(tutor, line, until)]
        due = [until - until % QUIET_TIME + QUIET_TIME - 1 if self._waiting else FOREVER]
        due += [line.at for line in self._lines[-1:]]
        return min(due + [from_datetime(change.at) - EARLY - 1 for change in self._changes[-1:]])

    def _settle(self, tutor: Tutor, line: Line, until: int) -> bool:
        """Give a verdict if its incident is known. True if no more is to be done about it."""
        ripe, stale = until > line.at + REACH, until > line.at + _PATIENCE
        if line.verdict == "missed":
            if not ripe:
                return False
            verdict = Verdict.missed(line.series, to_datetime(line.at), to_datetime(self._now), line.comment)
            seen = [miss for miss in tutor.near_misses(verdict) if miss.score]
            if any(miss.last >= self._now for miss in seen) and not stale:
                return False
            if seen:
                tutor.give(verdict.with_near_miss(max(seen, key=lambda miss: miss.score)))
                self._script.used.add(line.place)
            return True
        keys = [line.series] if line.series in self._alerts else filter(selector(line.series), self._alerts)
        settled = []
        for key in keys:
            alert = min(self._alerts[key].values(), key=lambda alert: self._distance(alert, line.at, line.at))
            if self._distance(alert, line.at, line.at) <= (REACH if ripe else 0):
                self._judge(tutor, alert, line.verdict, line.comment)
                self._script.used.add(line.place)
                settled.append(alert.ends_at is not None)
        return all(settled) and (ripe or keys == [line.series]) if settled else stale


class LabelOperator(Operator):
    """Knows the labels. A page on an incident is useful, any other is wrong, and the rest are missed."""

    def __init__(self, timelines: Sequence[Timeline]) -> None:
        super().__init__()
        self._timelines: dict[str, tuple[Timeline, list[list[int]]]] = {}
        self._incidents: list[tuple[int, int, int, str]] = []
        for line in timelines:
            spans = incident_spans(line.time, line.label).tolist()
            for key in line.keys:
                self._timelines[key] = line, spans
                self._incidents += [(end, start, middle, key) for start, middle, end in spans]
        self._incidents.sort(reverse=True)
        steps = [int(np.median(np.diff(line.time))) for line in timelines if len(line.time) > 1]
        self._pace = max(QUIET_TIME, (QUIET_POINTS - 1) * min(steps, default=0))
        self._news: dict[str, Event] = {}

    def see(self, events: list[Event]) -> None:
        super().see(events)
        self._news |= {e.id: e for e in events if e.kind == "anomaly" and e.series in self._timelines}

    def _look_in(self, tutor: Tutor, until: int) -> int:
        for alert in self._news.values():
            timeline, spans = self._timelines[alert.series]
            row = np.searchsorted(timeline.time, from_datetime(alert.starts_at))
            if any(self._overlaps(alert, start, end) for start, _, end in spans):
                self._judge(tutor, alert, "useful")
            elif timeline.label.take(row, mode="clip") == 0:
                self._judge(tutor, alert, "wrong")
        self._news.clear()
        while self._incidents and self._incidents[-1][0] < until:
            end, start, middle, key = self._incidents.pop()
            if not any(self._overlaps(alert, start, end) for alert in self._alerts[key].values()):
                tutor.give(Verdict.missed(key, to_datetime(middle), to_datetime(self._now)))
        return min([until + self._pace - 1, *(incident[0] for incident in self._incidents[-1:])])

    def _overlaps(self, alert: Event, start: int, end: int) -> bool:
        last = from_datetime(alert.ends_at) if alert.ends_at else self._now
        return from_datetime(alert.starts_at) <= end and last >= start
