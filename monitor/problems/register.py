"""The open problems and the latest resolved ones, and which problem each alert belongs to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from datetime import datetime
from itertools import count

import msgspec

from monitor.core.clock import DAY, from_datetime
from monitor.core.delivery import Standing
from monitor.core.events import Severity, raised
from monitor.core.hashing import stable_hash
from monitor.core.problems import Problem
from monitor.problems import story
from monitor.problems.census import Census
from monitor.problems.evidence import STOPPED
from monitor.problems.records import Alert, Header, OpenProblem
from monitor.problems.tables import Table

_KEPT, _KEPT_FOR = 1000, 30 * DAY
_ALERTS_KEPT = 1000
"""Of a resolved problem, this many alerts can still be looked up by id."""


class _Resolved(msgspec.Struct):
    problem: Problem
    alerts: list[str]
    escalated: Severity | bool
    """What its alerts were raised to. Format 3 says whether they became critical."""


class Register:
    def __init__(self, blobs: Mapping[str, bytes], census: Census) -> None:
        self._census = census
        self.alerts = Table("alerts", Alert, blobs)
        """Those of the open problems, ended or not."""
        self.headers = Table("open", Header, blobs, 8)
        self.resolved = Table("resolved", _Resolved, blobs, 4)
        self.open = {h.id: OpenProblem(h) for h in sorted(self.headers.values(), key=lambda h: h.order)}
        self._known_as = {id: p for p in self.open.values() for id in (p.id, *p.header.merged)}
        self.firing: dict[str, Alert] = {}
        self.silent: dict[str, Alert] = {}
        """By series: its open anomaly, and its open `no_data` alert."""
        self.latest: dict[str, Alert] = {}
        by_problem = defaultdict(list)
        for alert in sorted(self.alerts.values(), key=lambda alert: alert.order):
            if alert.problem in self._known_as:
                by_problem[self._known_as[alert.problem]].append(alert)
            else:
                self.alerts.drop(alert.id)
        for problem in list(self.open.values()):
            if problem in by_problem:
                self._index(problem, by_problem[problem])
            else:
                self._forget(problem)
        self._history = dict.fromkeys(sorted(self.resolved, key=lambda id: self._end_of(id)))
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
            severity = alert.severity if alert.ruled else problem.header.derived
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
            return story.whole(problem, self._census)
        return self.resolved[self._closed[id]].problem if id in self._closed else None

    def ids(self) -> list[str]:
        """The open ones and then the resolved, each newest first."""
        return [*reversed(self.open), *sorted(self._history, key=self._recency, reverse=True)]

    def derived(self, id: str) -> Severity:
        """The severity of those of a problem's alerts for which no rule sets one."""
        if problem := self.find(id):
            return problem.header.derived if problem.unruled else "info"
        return raised(id in self._closed and self.resolved[self._closed[id]].escalated)

    def severities(self) -> Counter[Severity]:
        return Counter(problem.severity for problem in self.open.values())

    def note(self, id: str, receiver: str, outcome: str) -> None:
        """Record what became of a problem at a receiver. Once it was sent, it stays so."""
        if problem := self.find(id):
            table: Table = self.headers
            id, notified = problem.id, problem.header.notified
        elif id in self._closed:
            table, id = self.resolved, self._closed[id]
            notified = self.resolved[id].problem.notified
        else:
            return
        if notified.get(receiver) not in (outcome, "sent"):
            notified[receiver] = outcome
            table.dirty.add(id)

    def new_ids(self, time: int, taken: Set[str]) -> Iterator[str]:
        """From the time, and not from an alert, so that the order in which alerts arrive hardly matters."""
        for number in count():
            id = stable_hash(f"{time} {number}", 12).hex()
            if id not in self._known_as and id not in self._closed and id not in taken:
                yield id

    def start(self, header: Header) -> OpenProblem:
        problem = self.open[header.id] = self._known_as[header.id] = OpenProblem(header)
        self.headers.put(header.id, header)
        return problem

    def add(self, problem: OpenProblem, alerts: list[Alert]) -> None:
        for alert in alerts:
            alert.problem = problem.id
        ids = [alert.id for alert in alerts]
        self.alerts.update(zip(ids, alerts, strict=True))
        self.alerts.dirty.update(ids)
        self._index(problem, alerts)

    def ended(self, alert: Alert) -> None:
        self.alerts.dirty.add(alert.id)
        by_series = self.silent if alert.symptom == STOPPED else self.firing
        if by_series.get(alert.series) is alert:
            del by_series[alert.series]

    def merge(self, problem: OpenProblem, other: OpenProblem) -> None:
        self._forget(other)
        problem.absorb(other)
        self._known_as |= dict.fromkeys(problem.header.merged, problem)

    def close(self, problem: OpenProblem, now: int) -> Problem:
        told = story.whole(problem, self._census)
        ids = dict.fromkeys([m.id for m in told.members] + [a.id for a in problem.alerts[:_ALERTS_KEPT]])
        escalated = self.derived(problem.id)
        self._forget(problem)
        for alert in problem.alerts:
            self.alerts.drop(alert.id)
            if self.latest.get(alert.series) is alert:
                del self.latest[alert.series]
        self.resolved.put(told.id, _Resolved(told, list(ids), escalated))
        self._history[told.id] = None
        self._closed |= dict.fromkeys(_ids(self.resolved[told.id]), told.id)
        while len(self._history) > _KEPT or self._end_of(next(iter(self._history))) < now - _KEPT_FOR:
            if (oldest := next(iter(self._history))) == told.id:
                break
            for id in _ids(self.resolved[oldest]):
                self._closed.pop(id, None)
            del self._history[oldest]
            self.resolved.drop(oldest)
        return self.resolved[told.id].problem

    def _recency(self, id: str) -> tuple[datetime | None, str]:
        return self.resolved[id].problem.ends_at, id

    def _end_of(self, id: str) -> int:
        problem = self.resolved[id].problem
        return from_datetime(problem.ends_at or problem.starts_at)

    def _index(self, problem: OpenProblem, alerts: list[Alert]) -> None:
        problem.add(alerts)
        for alert in alerts:
            self.latest[alert.series] = alert
            if alert.ends_at is None and alert.kind != "limit":
                (self.silent if alert.symptom == STOPPED else self.firing)[alert.series] = alert

    def _forget(self, problem: OpenProblem) -> None:
        del self.open[problem.id]
        self.headers.drop(problem.id)
        for id in (problem.id, *problem.header.merged):
            del self._known_as[id]


def _ids(resolved: _Resolved) -> list[str]:
    return [resolved.problem.id, *resolved.problem.merged, *resolved.alerts]
