"""Giving each new alert its problem."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set

import msgspec

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.events import Event
from monitor.problems.alerts import Alerts
from monitor.problems.census import Census
from monitor.problems.evidence import Evidence, Symptom
from monitor.problems.grouping import PARTNERS, Cluster, group
from monitor.problems.labels import Label, described
from monitor.problems.moves import Moves
from monitor.problems.records import SKETCHED, Alert, Header, OpenProblem, Update
from monitor.problems.register import Register
from monitor.problems.tables import Table

_REACH, _REACH_STEPS = HOUR, 4
"""A problem takes in alerts for this long after its last abnormal point, once it has been told."""
_QUIET = 5 * MINUTE
_CROWD = 20
"""While alerts pour in, a problem with this many of a symptom takes the next in its scope unweighed."""


class _Counts(msgspec.Struct):
    alerts: int = 0
    problems: int = 0


class Assigner:
    def __init__(
        self,
        register: Register,
        census: Census,
        alerts: Alerts,
        moves: Moves,
        blobs: Mapping[str, bytes],
        taken: Set[str],
    ) -> None:
        self._register, self._census, self._taken = register, census, taken
        self._alerts, self._moves = alerts, moves
        self.stored = Table("counts", _Counts, blobs, 1)
        self._counts = self.stored.setdefault("", _Counts())

    def assign(self, events: list[Event], vanished: set[str], evidence: Evidence, update: Update) -> None:
        """`vanished` are the series among them whose stop is part of an outage."""
        register, now = self._register, update.time
        crowded: dict[Symptom, list[OpenProblem]] = defaultdict(list)
        for each in register.open.values() if events else ():
            if len(each.alerts) >= _CROWD and now - each.header.joined_at <= MINUTE:
                for symptom in (symptom for symptom, count in each.symptoms.items() if count >= _CROWD):
                    crowded[symptom].append(each)
        joining: dict[OpenProblem, list[tuple[Alert, frozenset[Label]]]] = defaultdict(list)
        clusters = []
        for event in events:
            metric, labels = described(event.name, event.labels)
            alert = self._alerts.make(event, metric, labels, self._moves.table.drop(event.series), now)
            alert.order = self._counts.alerts = self._counts.alerts + 1
            update.moved.append(alert)
            obvious = self._obvious(alert, labels, crowded, alert.series in vanished)
            if not obvious or len(obvious.alerts) < SKETCHED:
                self._alerts.tie(alert, event)
            if event.problem:
                problem = register.find(event.problem) or self._open(event.problem, labels, update)
                joining[problem].append((alert, labels))
            elif obvious:
                joining[obvious].append((alert, labels))
            else:
                clusters.append(Cluster([alert], alert.pattern(labels)))
        for problem, found in joining.items():
            scope = problem.header.scope.intersection(*(labels for _, labels in found))
            self._add(problem, [alert for alert, _ in found], scope, vanished, update)
            if _has_grown(len(problem.alerts), len(found)):
                update.stirred[problem] = None
        if clusters or (update.stirred and len(register.open) > 1):
            near = [
                Cluster([problem], problem.pattern(now), len(problem.alerts), problem in update.stirred)
                for problem in self._near(update)
            ]
            ids = register.new_ids(now, self._taken)
            for cluster in sorted(group(clusters, near, evidence), key=lambda c: -c.size):
                self._place(cluster, ids, vanished, update)
        self.stored.dirty.add("")

    def _near(self, update: Update) -> list[OpenProblem]:
        """Those that may take more alerts. Of very many: the changed, the largest and the latest."""
        near = [problem for problem in self._register.open.values() if _takes_more(problem, update.time)]
        if len(near) <= 2 * PARTNERS:
            return near
        chosen = {*heapq.nlargest(PARTNERS, near, key=lambda each: len(each.alerts)), *near[-PARTNERS:]}
        return [problem for problem in near if problem in chosen or problem in update.stirred]

    def _obvious(
        self, alert: Alert, labels: frozenset[Label], crowded: Mapping[Symptom, list[OpenProblem]], gone: bool
    ) -> OpenProblem | None:
        """The problem that the series is still in, or the narrowest that is pouring in around it."""
        if earlier := self._register.latest.get(alert.series):
            problem = self._register.of(earlier)
            is_in = earlier.ends_at is None or alert.series in problem.header.awaited
            if is_in and (not gone or len(problem.homes) == 1):  # a dead host is no part of a wider problem
                return problem
        around = [problem for problem in crowded.get(alert.symptom, ()) if problem.header.scope <= labels]
        return max(around, key=lambda problem: len(problem.header.scope), default=None)

    def _place(self, cluster: Cluster, ids: Iterator[str], vanished: set[str], update: Update) -> None:
        alerts = sorted((item for item in cluster.items if isinstance(item, Alert)), key=lambda a: a.order)
        problems = [item for item in cluster.items if isinstance(item, OpenProblem)]
        problems.sort(key=lambda each: (each.severity == "info", -len(each.series), each.header.order))
        problem = problems[0] if problems else self._open(next(ids), cluster.pattern.scope, update)
        for other in problems[1:]:
            if other.header.derived != problem.header.derived:
                update.escalated[problem] = None
            self._register.merge(problem, other)
            update.changed.pop(other, None)
            update.changed[problem] = None
            update.merged.append(other.id)
        if alerts:
            self._add(problem, alerts, cluster.pattern.scope, vanished, update)

    def _open(self, id: str, scope: frozenset[Label], update: Update) -> OpenProblem:
        self._counts.problems += 1
        update.opened += 1
        return self._register.start(Header(id, self._counts.problems, scope, update.time, "info"))

    def _add(
        self,
        problem: OpenProblem,
        alerts: list[Alert],
        scope: frozenset[Label],
        vanished: set[str],
        update: Update,
    ) -> None:
        header, is_new = problem.header, not problem.alerts
        widened = not header.scope <= scope
        is_late = header.derived != "info" and update.time - header.joined_at > _QUIET
        for number, alert in enumerate(alerts, len(problem.alerts)):
            alert.is_late = is_late and alert.symptom not in problem.symptoms
            header.mass += alert.course.weight
            header.related.pop(alert.series, None)  # or members would crowd out those that only moved
            if number >= SKETCHED:
                alert.sketch, alert.has, alert.seeks = b"", frozenset(), frozenset()
        self._register.add(problem, alerts)
        header.scope, header.joined_at = header.scope & scope, update.time
        header.peak, header.abnormal_at = max(header.peak, *(alert.peak for alert in alerts)), update.time
        header.vanished |= bool(vanished) and any(alert.series in vanished for alert in alerts)
        update.changed[problem] = None
        if is_new or widened:
            self._moves.look_back(problem)


def _has_grown(size: int, added: int) -> bool:
    """Whether to compare a problem with the others again. Past 32 alerts, it must grow by about 5%."""
    ignored = max(0, size.bit_length() - 5)
    return size >> ignored != (size - added) >> ignored


def _takes_more(problem: OpenProblem, now: int) -> bool:
    header, step = problem.header, problem.alerts[-1].course.step
    reach = max(_QUIET, 2 * step) if problem.severity == "info" else max(_REACH, _REACH_STEPS * step)
    is_near = now - max(header.joined_at, header.abnormal_at) <= reach or bool(header.awaited)
    return is_near and now - problem.first <= max(DAY, 20 * step)
