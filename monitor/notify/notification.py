"""A notification: the events that one receiver gets at once, and how they read to a person."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from monitor.core.events import SEVERITIES, Event, Resolution, Severity
from monitor.core.problems import Problem
from monitor.core.series import stable_hash
from monitor.core.text import clip
from monitor.notify.budget import Digest
from monitor.problems.story import place

TITLE_LENGTH = 1000
MOST_RELATED = 10
_NAMED_PROBLEMS = _NAMED_RELATED = 3
_LEAST_GROWTH = 3
_FOR_PROGRAMS = [f for f in Problem.__struct_fields__ if f not in ("members", "notified", "hurt", "share")]
_ENDED: dict[Resolution | None, str] = {
    "new_normal": "Ended as the new normal",
    "data_stopped": "No longer watched",
}


def rank(event: Event) -> int:
    return SEVERITIES.index(event.severity)


def sentence(event: Event) -> str:
    """The summary, with the series before it unless it names it."""
    named = event.kind == "pipeline" or event.series in event.summary
    return event.summary if named else f"{clip(event.series, 300)}: {event.summary}"


class Announced(msgspec.Struct, array_like=True, frozen=True):
    """What a receiver is told of a problem, as far as a change in it is news."""

    size: int
    severity: int
    stopped: bool
    news: int = 0

    def is_news(self, before: "Announced", to_people: bool) -> bool:
        """People hear again when a problem has become graver, has doubled or stopped, or has other news."""
        has_grown = self.size >= max(2 * before.size, before.size + _LEAST_GROWTH)
        is_story = has_grown or self.stopped > before.stopped or self.news > before.news
        return self.severity > before.severity or (to_people and is_story)


@dataclass
class Report:
    """A group as it stands once the notification has arrived."""

    id: str
    """The id of the first alert, by which the receiver knows them all."""
    size: int
    first: Event
    starts: dict[str, Event]
    """The firing event of the first alert and, by id, those of the alerts in `events`."""
    events: list[Event]
    """The part of the notification that is about this problem."""
    firing: int
    state: Announced
    resolutions: set[Resolution | None]
    """How its series ended, once none is firing."""
    problem: Problem | None
    """None for an alert about the monitor itself, or if the problem is long forgotten."""
    escalated: bool
    """It is graver than one of its alerts was sent as. That holds until it is over, whatever joins it."""
    is_update: bool = False
    """The receiver has had these events before."""

    @property
    def severity(self) -> Severity:
        return SEVERITIES[self.state.severity]

    @property
    def over(self) -> bool:
        return not self.firing and (self.problem is None or self.problem.status == "resolved")

    @cached_property
    def opening(self) -> dict[str, Event]:
        """The firing events among `events`, by id."""
        return {event.id: event for event in self.events if event.status == "firing"}

    @property
    def is_single(self) -> bool:
        return self.size == 1 and (self.problem is None or self.problem.size == 1)

    @property
    def is_plain(self) -> bool:
        """Whether its one alert says all that its title does."""
        return self.is_single and (self.problem is None or self.first.summary in self.problem.title)

    @property
    def suspects(self) -> list[str]:
        found = self.problem.suspects if self.problem and not self.is_single else []
        return [f"{place(suspect.labels)}: {suspect.why}" for suspect in found]

    @property
    def url(self) -> str | None:
        return self.ranked[0].url if self.is_single or not self.problem else self.problem.url

    @property
    def links(self) -> dict[str, str | None]:
        return {"Chart": self.url, "Runbook": self.ranked[0].runbook}

    @property
    def byline(self) -> str:
        return f"{self.severity} · since {(self.problem or self.ranked[0]).starts_at:%Y-%m-%d %H:%M} UTC"

    @cached_property
    def ranked(self) -> list[Event]:
        """Each incident's latest event, the most pressing first."""
        latest = {event.id: event for event in self.events}.values()
        return sorted(latest, key=lambda e: (e.status != "firing", -rank(e), -(e.score or 0)))

    @cached_property
    def title(self) -> str:
        starts = list(self.opening.values())
        subject = self.problem.title if self.problem else f"{self.size} alerts"
        late = ", reported late" * (starts[0] if starts else self.events[-1]).late
        if self.is_update:
            title = f"Update, {self.severity}: {subject}"
        elif not starts and not self.over:
            title = f"{len(self.events):,} of its alerts ended, and it is not over: {subject}"
        elif self.is_plain:
            title = self.line(self.ranked[0])
        elif not self.over:
            title = f"Firing{late}: {subject}"
        elif len(starts) == self.size:
            title = f"Fired and resolved{late}: {subject}"
        else:
            ended = next((words for how, words in _ENDED.items() if how in self.resolutions), "Resolved")
            title = f"{ended}{late}: {subject}"
        return clip(title, TITLE_LENGTH)

    def line(self, event: Event) -> str:
        """One incident in one line."""
        if event.status == "resolved" and (firing := self.opening.get(event.id)):
            return f"Fired and resolved{', reported late' if firing.late else ''}: {sentence(firing)}"
        return f"{event.status.capitalize()}{', reported late' if event.late else ''}: {sentence(event)}"

    def text(self, most: int) -> list[str]:
        """The lines below the title: the story, up to `most` incidents, and a count of the rest."""
        story = self._story(self.problem) if self.problem and not self.over else []
        if self.is_plain:
            return story
        lines = [clip(self.line(event), TITLE_LENGTH) for event in self.ranked[:most]]
        rest = (self.size if self.is_update else len(self.ranked)) - len(lines)
        return story + lines + [f"…and {rest:,} more."] * (rest > 0)

    def _story(self, problem: Problem) -> list[str]:
        """Where to look, what moved first, and what else moved."""
        lines = [f"{'Or' if number else 'Suspect'}: {each}" for number, each in enumerate(self.suspects)]
        if problem.first:
            lines.append(f"First to move: {clip(problem.first, 300)}")
        if related := problem.related:
            more = f" and {len(related) - _NAMED_RELATED} more" * (len(related) > _NAMED_RELATED)
            named = ", ".join(clip(key, 300) for key in related[:_NAMED_RELATED])
            lines.append(f"Also moved, without alerting: {named}{more}")
        return lines


@dataclass
class Notification:
    events: list[Event]
    """In the log's order, so firing comes before resolved."""
    reports: list[Report]
    note: str = ""
    """What the hourly cap did."""
    digest: Digest | None = None
    """If it is a digest, it has no events."""

    @cached_property
    def id(self) -> str:
        """The same for the same news, so that a receiver can tell a retry."""
        parts = [f"{event.id}/{event.status}" for event in self.events]
        parts += [f"{each.size} {each.title} {each.suspects}" for each in self.reports if each.is_update]
        parts += [entry.id for entry in self.digest.problems] if self.digest else []
        return "msg_" + stable_hash(" ".join(parts), 12).hex()

    @cached_property
    def firing(self) -> list[Event]:
        return [event for event in self.events if event.status == "firing"]

    @cached_property
    def ranked(self) -> list[Report]:
        """The most pressing first."""
        return sorted(self.reports, key=lambda r: (r.over, -r.state.severity, -r.size))

    @property
    def problems(self) -> list[dict[str, Any]]:
        """For programs. Their alerts are in the notification, and so are left out."""
        problems = {report.problem.id: report.problem for report in self.ranked if report.problem}.values()
        return [
            {name: getattr(p, name) for name in _FOR_PROGRAMS} | {"related": p.related[:MOST_RELATED]}
            for p in problems
        ]

    @property
    def only(self) -> Report | None:
        """Its report, if it is about one problem."""
        return self.reports[0] if len(self.reports) == 1 else None

    @property
    def is_update(self) -> bool:
        return any(report.is_update for report in self.reports)

    @cached_property
    def title(self) -> str:
        if self.digest:
            count = len(self.digest.problems)
            return f"Daily digest: {count:,} problem{'s' * (count != 1)} did not page"
        if self.only:
            return self.only.title
        named = "; ".join(clip(report.title.rstrip("."), 300) for report in self.ranked[:_NAMED_PROBLEMS])
        return clip(f"{len(self.reports):,} problems. {named}", TITLE_LENGTH)

    def lines(self, most: int) -> list[tuple[str, str | None]]:
        """Below the title, with their links: up to `most` incidents or problems, how many more, the note."""
        if self.only:
            found: list[tuple[str, str | None]] = [(line, None) for line in self.only.text(most)]
        else:
            found = [(report.title, report.url) for report in self.ranked[:most]]
            for e in (entries := self.digest.problems if self.digest else [])[:most]:
                line = f"{e.starts_at:%a %H:%M} UTC, {e.severity}, {e.status}: {e.title}"
                found.append((clip(line, TITLE_LENGTH), e.url))
            rest = len(entries or self.reports) - most
            found += [(f"…and {rest:,} more.", None)] * (rest > 0)
        return found + [(self.note, None)] * bool(self.note)

    def text(self, most: int) -> list[str]:
        return [line for line, _ in self.lines(most)]


class Group:
    """One problem's alerts at one receiver. Running totals spare each notification a walk over them all."""

    def __init__(self, id: str, problem: str) -> None:
        self.id, self.problem = id, problem
        self.starts: dict[str, Event] = {}
        """Each member's firing event, by id."""
        self._ranks: Counter[int] = Counter()
        self._series: Counter[str] = Counter()
        self._stopped = 0
        self._ends: dict[str, Resolution | None] = {}
        """The members whose ends were delivered."""

    @property
    def over(self) -> bool:
        return len(self._ends) == len(self.starts)

    def join(self, firing: Event) -> None:
        self.starts[firing.id] = firing
        self._count(firing, 1)

    def leave(self, incident_id: str) -> None:
        self._count(self.starts.pop(incident_id), -1)

    def end(self, resolved: Event) -> None:
        self._ends[resolved.id] = resolved.resolution

    def state(self, derived: Severity = "info", news: int = 0) -> Announced:
        severity = max(SEVERITIES.index(derived), *+self._ranks)
        return Announced(len(self._series), severity, self._stopped > 0, news)

    def report(self, events: list[Event], problem: Problem | None, state: Announced) -> Report:
        """How it stands once these events have arrived."""
        ending = {e.id: e.resolution for e in events if e.status == "resolved" and e.id not in self._ends}
        firing = len(self.starts) - len(self._ends) - len(ending)
        resolutions: set[Resolution | None] = set()
        if not firing:  # a series that stopped and then came back has recovered
            ends = self._ends | ending
            resolutions = set({event.series: ends[id] for id, event in self.starts.items()}.values())
        first, starts = next(iter(self.starts.values())), {e.id: self.starts[e.id] for e in events}
        size, outgrown = len(self.starts), state.severity > min(+self._ranks)
        return Report(self.id, size, first, starts, events, firing, state, resolutions, problem, outgrown)

    def _count(self, firing: Event, by: int) -> None:
        self._ranks[rank(firing)] += by
        self._stopped += by * (firing.kind == "no_data")
        if count := self._series.get(firing.series, 0) + by:
            self._series[firing.series] = count
        else:
            del self._series[firing.series]
