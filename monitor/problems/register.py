"""The open problems and the latest resolved ones, and which problem each alert belongs to."""

from collections.abc import Iterator, Set
from itertools import count

import msgspec

from monitor.core.clock import DAY, NEVER, from_datetime
from monitor.core.delivery import Standing
from monitor.core.events import Event, Severity, raised
from monitor.core.problems import Problem
from monitor.core.series import stable_hash
from monitor.problems import story
from monitor.problems.evidence import STOPPED
from monitor.problems.labels import Census, Label
from monitor.problems.records import SKETCHED, Alert, OpenProblem
from monitor.problems.tables import Tables

_KEPT, _KEPT_FOR = 1000, 30 * DAY
_ALERTS_KEPT = 1000
"""Of a resolved problem, this many alerts can still be looked up by id."""


class _Resolved(msgspec.Struct):
    problem: Problem
    alerts: list[str]
    escalated: Severity | bool
    """What its alerts were raised to. Format 3 says whether they became critical."""


class Register:
    def __init__(self, tables: Tables, taken: Set[str]) -> None:
        self.census, self._taken = Census(), taken
        self._ids: tuple[int | None, Iterator[str]] = None, iter(())
        self.alerts = tables.open("alerts", Alert)
        """Those of the open problems, ended or not."""
        self.open, self.resolved = tables.open("open", OpenProblem, 8), tables.open("resolved", _Resolved, 4)
        self.open.sort(lambda problem: problem.order)
        self.resolved.sort(_end_of)
        orders = [a.order for a in self.alerts.values()] + [p.order for p in self.open.values()]
        self.order = count(max(orders, default=0) + 1)
        """Numbers alerts and problems."""
        self._known_as = {id: p for p in self.open.values() for id in (p.id, *p.merged)}
        self.firing: dict[str, Alert] = {}
        self.silent: dict[str, Alert] = {}
        """By series: its open anomaly, and its open `no_data` alert."""
        self.latest: dict[str, Alert] = {}
        for alert in sorted(self.alerts.values(), key=lambda alert: alert.order):
            if alert.problem in self._known_as:
                self._index(self.of(alert), [alert])
            else:
                self.alerts.drop(alert.id)
        for problem in [problem for problem in self.open.values() if not problem.alerts]:
            self._forget(problem)
        self._closed = {id: each.problem.id for each in self.resolved.values() for id in _ids(each)}

    def of(self, alert: Alert) -> OpenProblem:
        return self._known_as[alert.problem]

    def find(self, id: str) -> OpenProblem | None:
        """By its own id, that of a problem that it took in, or that of one of its alerts."""
        return self._known_as.get(self.alerts[id].problem if id in self.alerts else id)

    def id_of(self, id: str) -> str | None:
        problem = self.find(id)
        return problem.id if problem else self._closed.get(id)

    def standing(self, id: str) -> Standing | None:
        """Of an alert. Once its problem is over, only its own events tell its peak and a rule's severity."""
        if alert := self.alerts.get(id):
            problem = self.of(alert)
            severity = alert.severity if alert.ruled else problem.derived
            return Standing(problem=problem.id, severity=severity, peak_score=alert.peak or None)
        return Standing(problem=self._closed[id], severity=self.derived(id)) if id in self._closed else None

    def alerts_of(self, id: str) -> list[str]:
        """The ids of a problem's alerts, as far as they are kept."""
        if problem := self._known_as.get(id):
            return [alert.id for alert in problem.alerts[:_ALERTS_KEPT]]
        resolved = self.resolved.get(self._closed.get(id, ""))
        return resolved.alerts if resolved and id not in resolved.alerts else []

    def whole(self, id: str) -> Problem | None:
        if problem := self.find(id):
            return story.whole(problem, self.census)
        return self.resolved[self._closed[id]].problem if id in self._closed else None

    def ids(self) -> list[str]:
        """The open ones and then the resolved, each newest first."""
        resolved = sorted(self.resolved.values(), key=_end_of, reverse=True)
        return [*reversed(self.open), *(each.problem.id for each in resolved)]

    def derived(self, id: str) -> Severity:
        """The severity of those of a problem's alerts for which no rule sets one."""
        if problem := self.find(id):
            return problem.derived if problem.unruled else "info"
        return raised(id in self._closed and self.resolved[self._closed[id]].escalated)

    def note(self, id: str, receiver: str, outcome: str) -> None:
        """Record what became of a problem at a receiver. Once it was sent, it stays so."""
        if id := self.id_of(id) or "":
            notified = (self.open.get(id) or self.resolved[id].problem).notified
            if notified.get(receiver) not in (outcome, "sent"):
                notified[receiver] = outcome
                (self.open if id in self.open else self.resolved).dirty.add(id)

    def start(self, id: str, scope: frozenset[Label], time: int) -> OpenProblem:
        """A new id comes from the time, and not from an alert, so that the alerts' order hardly matters."""
        if self._ids[0] != time:
            self._ids = time, (stable_hash(f"{time} {number}", 12).hex() for number in count())
        id = id or next(id for id in self._ids[1] if not (self.id_of(id) or id in self._taken))
        problem = self._known_as[id] = OpenProblem(id, next(self.order), scope, time, "info")
        self.open.put(id, problem)
        return problem

    def add(self, problem: OpenProblem, alerts: list[Alert]) -> None:
        for number, alert in enumerate(alerts, len(problem.alerts)):
            alert.problem = problem.id
            self.alerts.put(alert.id, alert)
            if number >= SKETCHED:
                alert.sketch, alert.ties = b"", frozenset()
        self._index(problem, alerts)

    def revise(self, forecast: Event) -> OpenProblem:
        """A limit's forecast has moved."""
        alert = self.alerts[forecast.id]
        alert.summary, self.of(alert).reviewed = forecast.summary, (0, NEVER)
        alert.reaches_at = from_datetime(forecast.reaches_at) if forecast.reaches_at else None
        self.alerts.dirty.add(alert.id)
        return self.of(alert)

    def end(self, alert: Alert, event: Event) -> None:
        alert.ends_at, alert.resolution = from_datetime(event.ends_at or event.at), event.resolution
        alert.peak = max(alert.peak, event.peak_score or 0.0)
        self.of(alert).firing -= 1
        self.alerts.dirty.add(alert.id)
        by_series = self.silent if alert.symptom == STOPPED else self.firing
        if by_series.get(alert.series) is alert:
            del by_series[alert.series]

    def merge(self, problem: OpenProblem, other: OpenProblem) -> None:
        self._forget(other)
        problem.absorb(other)
        self._known_as |= dict.fromkeys(problem.merged, problem)

    def close(self, problem: OpenProblem, now: int) -> Problem:
        told = story.whole(problem, self.census)
        ids = dict.fromkeys([m.id for m in told.members] + [a.id for a in problem.alerts[:_ALERTS_KEPT]])
        resolved = _Resolved(told, list(ids), self.derived(problem.id))
        self._forget(problem)
        for alert in problem.alerts:
            self.alerts.drop(alert.id)
            if self.latest.get(alert.series) is alert:
                del self.latest[alert.series]
        while oldest := next(iter(self.resolved.values()), None):
            if len(self.resolved) < _KEPT and _end_of(oldest)[0] >= now - _KEPT_FOR:
                break
            for id in _ids(oldest):
                self._closed.pop(id, None)
            self.resolved.drop(oldest.problem.id)
        self.resolved.put(told.id, resolved)
        self._closed |= dict.fromkeys(_ids(resolved), told.id)
        return told

    def _index(self, problem: OpenProblem, alerts: list[Alert]) -> None:
        problem.add(alerts)
        for alert in alerts:
            self.latest[alert.series] = alert
            if alert.ends_at is None and alert.kind != "limit":
                (self.silent if alert.symptom == STOPPED else self.firing)[alert.series] = alert

    def _forget(self, problem: OpenProblem) -> None:
        self.open.drop(problem.id)
        for id in (problem.id, *problem.merged):
            del self._known_as[id]


def _end_of(resolved: _Resolved) -> tuple[int, str]:
    return from_datetime(resolved.problem.ends_at or resolved.problem.starts_at), resolved.problem.id


def _ids(resolved: _Resolved) -> list[str]:
    return [resolved.problem.id, *resolved.problem.merged, *resolved.alerts]
