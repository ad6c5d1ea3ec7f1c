"""What is known of an alert as it fires: what its series means, its past, and what ties it to others."""

import re
from collections.abc import Mapping
from math import log2, nan

import msgspec

from monitor.config.settings import Settings
from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, from_datetime
from monitor.core.conventions import words_of
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.core.sightings import Reading
from monitor.problems.evidence import Tie
from monitor.problems.harm import Course
from monitor.problems.labels import EVERYWHERE, HOSTS, SERVICES, Label
from monitor.problems.moves import Move
from monitor.problems.records import Alert, OpenProblem, symptom_of
from monitor.problems.stops import Stops
from monitor.problems.tables import Table

DEPENDS = "depends "
_DEPENDS, _TRADED, _VIEWS, _CALLS, _FAILED_TOGETHER = 7.0, 7.0, 7.0, 3.0, 2.0
"""The evidence of one cause that each tie gives."""
_FEW, _NAMED = 4, 10
"""Every alert is wanted if the monitor watches no more series than the first, or a rule than the second."""
_LINGER = 2 * MINUTE
_HALF_LIFE, _KEPT, _MOST_KEPT = 3 * HOUR, 30 * DAY, 200


class Past(msgspec.Struct, array_like=True, gc=False):
    """How a series' last alert went: its weight if nobody was told. Also the last problem that it shared."""

    at: int
    weight: float = 0.0
    problem: str = ""


class Alerts:
    def __init__(self, stops: Stops, blobs: Mapping[str, bytes]) -> None:
        self._stops, self._census = stops, stops.census
        self.pasts = Table("pasts", Past, blobs)
        self.excused = Table("excused", int, blobs)
        """Past problems whose traffic is up again as it was when they were marked wrong, and until when."""

    def reconfigure(self, settings: Settings) -> None:
        self._policies, self._depends = settings.policies, settings.depends_on
        self._named: dict[str, list[Matcher]] = {}
        for matcher in (each for rule in settings.rules for each in rule.match.alternatives):
            self._named.setdefault(matcher.name, []).append(matcher)

    def make(self, event: Event, metric: str, labels: frozenset[Label], move: Move | None, now: int) -> Alert:
        start, life = from_datetime(event.starts_at), self._stops.lives.get(event.series)
        meaning = self._policies.meaning(event.name, event.labels)
        if meaning.role != event.role != "other":  # from a unit that only the source declared
            meaning = meaning._replace(role=event.role, bad="low" if event.role == "traffic" else "high")
        policy = self._policies.of(event.name, event.labels)
        asked = policy.no_data if event.kind == "no_data" else event.kind == "limit" or life is None
        wanted = bool(asked) or (event.kind == "anomaly" and self._is_named(event, metric))
        alert = Alert(
            event.id,
            "",
            0,
            event.kind,
            event.series,
            symptom_of(event, metric),
            event.summary,
            start,
            move.first if move and move.is_real and move.first < start <= move.last else start,
            now,
            event.severity,
            event.severity != "warning" or policy.severity is not None,
            event.peak_score or event.score or 0.0,
            reaches_at=from_datetime(event.reaches_at) if event.reaches_at else None,
            course=Course.of(event.name, meaning, life.first if life else NEVER),
            home=self._census.home(labels),
            sketch=move.sketch if move else b"",
            is_wanted=wanted,
        )
        alert.course.evidence &= not wanted
        if event.kind == "anomaly":
            alert.course.excused = self.is_excused(alert, now)
            self._begin(alert, event, move, now)
        return alert

    def held(self, key: str, time: int, reading: Reading) -> None:
        """A verdict has held back a point."""
        if (past := self.pasts.get(key)) and past.problem and reading[1] > reading[2]:
            self.excused.put(past.problem, time + 3 * max(reading[3], _LINGER))

    def is_excused(self, alert: Alert, time: int) -> bool:
        """Whether it is the load that came with that traffic then."""
        past = self.pasts.get(alert.series) if self.excused else None
        return bool(past and alert.symptom[1] == "up" and self.excused.get(past.problem, NEVER) >= time)

    def remember(self, problem: OpenProblem, now: int) -> None:
        is_told = problem.severity != "info"
        for alert in problem.alerts[:_MOST_KEPT]:
            before = self.pasts.get(alert.series, Past(now)).problem
            shared = problem.id if is_told and len(problem.series) > 1 else before
            self.pasts.put(alert.series, Past(now, 0.0 if is_told else alert.course.weight, shared))

    def forget_old(self, now: int) -> None:
        for problem in [problem for problem, until in self.excused.items() if until < now]:
            self.excused.drop(problem)
        for key in [
            key for key, past in self.pasts.items() if now - past.at > (_KEPT if past.problem else DAY)
        ]:
            self.pasts.drop(key)

    def _begin(self, alert: Alert, event: Event, move: Move | None, now: int) -> None:
        """Take in the points that came before the event. What recurs goes on from where it left off."""
        course, readings = (
            alert.course,
            [each for each in move.readings if each[0] >= alert.starts_at] if move else [],
        )
        if event.contributors or not readings:
            numbers = (
                nan if number is None else number for number in (event.score, event.value, event.expected)
            )
            readings = [(now, (*numbers, MINUTE, nan))]  # type: ignore[list-item]
        for time, reading in readings:
            course.follow(time, reading, True)
        if (past := self.pasts.get(alert.series)) and now - past.at <= DAY:
            course.weight += past.weight * 0.5 ** (max(0, now - past.at) / _HALF_LIFE)

    def _is_named(self, event: Event, metric: str) -> bool:
        """By a rule that gives its metric's name, and so many of its labels that few series are left."""
        if len(self._census) <= _FEW:
            return True
        for matcher in self._named.get(event.name, ()):
            if matcher.matches(event.name, event.labels):
                tests = [(name, event.labels.get(name, ""), test.pattern) for name, test, _ in matcher.tests]
                given = [(name, value) for name, value, test in tests if value and re.escape(value) in test]
                if min(self._census.count(label, metric) for label in (EVERYWHERE, *given)) <= _NAMED:
                    return True
        return False

    def tie(self, alert: Alert, event: Event) -> None:
        has, seeks = set[Tie](), set[Tie]()
        for number, edge in enumerate(self._depends):
            for ties, matcher in ((seeks, edge.match), (has, edge.on)):
                if matcher.matches(event.name, event.labels):
                    ties.add((f"{DEPENDS}{number}", _DEPENDS))
        if alert.home[0] not in HOSTS and alert.home[0] not in SERVICES:  # slices of one thing that overlap
            thing, fleet = words_of(event.name)[1:].partition(" ")[0], len(self._census)
            narrow = [label for label in event.labels.items() if 2 * self._census.count(label) <= fleet]
            views = {(f"{thing} {label}", _VIEWS) for label in narrow}
            alike = (
                {(f"{thing} {alert.course.role} {alert.symptom[1]}", _CALLS)} if alert.course.harm else set()
            )
            has |= views | alike | {(thing, _VIEWS)} if views else set()
            seeks |= views | alike if event.labels else {(thing, _VIEWS)}
        if alert.course.role in ("latency", "errors") and alert.course.harm:
            (seeks if alert.course.waits else has).add((alert.course.role, _CALLS))
        if (past := self.pasts.get(alert.series)) and past.problem:
            has.add((past.problem, _FAILED_TOGETHER))
            seeks.add((past.problem, _FAILED_TOGETHER))
        if (change := alert.course.deviation) and alert.home[
            0
        ] in HOSTS:  # what one host loses, another gains
            role, size = self._stops.roles(alert.series)[0], round(log2(abs(change)))
            has.add((f"{change > 0} {size} {role}", _TRADED))
            seeks.update((f"{change < 0} {near} {role}", _TRADED) for near in (size - 1, size, size + 1))
        alert.has, alert.seeks = frozenset(has), frozenset(seeks)
