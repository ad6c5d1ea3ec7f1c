"""Giving each new alert its problem, by merging for as long as the evidence says that there is one cause.

New alerts and small problems that fill a part of the fleet are joined first, the best filled part first,
since no two of them may show what all of them do. What is left is joined in pairs, the likeliest pair first.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.problems.evidence import Evidence, Pattern, Symptom, joined
from monitor.problems.labels import EVERYWHERE, Label
from monitor.problems.records import Alert, OpenProblem, Update
from monitor.problems.register import Register
from monitor.problems.severity import Background

_REACH, _REACH_STEPS = HOUR, 4
"""A problem takes in alerts for this long after its last abnormal point, once it has been told."""
_QUIET = 5 * MINUTE
_CROWD = 20
"""While alerts pour in, a problem with this many of a symptom takes the next in its scope unweighed."""
_AT_ONCE, _SMALL = 3, 4
_PARTNERS = 24
"""A pattern is compared with this many of the largest others, and as many of the latest."""


class Assignment:
    """Of the alerts of one moment."""

    def __init__(self, register: Register, background: Background, update: Update) -> None:
        self._register, self._background, self._update = register, background, update
        self._patterns: list[Pattern] = []
        self._joining: dict[OpenProblem, list[tuple[Alert, frozenset[Label]]]] = defaultdict(list)
        large = [problem for problem in register.open.values() if len(problem.alerts) >= _CROWD]
        self._crowds = [problem for problem in large if update.time - problem.joined_at <= MINUTE]
        self._crowds.sort(key=lambda problem: -len(problem.scope))

    def obvious(self, key: str, symptom: Symptom, labels: frozenset[Label]) -> OpenProblem | None:
        """The problem that a series is still in, or the narrowest that is pouring in around it."""
        if earlier := self._register.latest.get(key):
            problem = self._register.of(earlier)
            is_in = earlier.ends_at is None or key in problem.awaited
            # A dead host is no part of a wider problem.
            if is_in and (key not in self._update.outage or len(problem.homes) == 1):
                return problem
        for problem in self._crowds:
            if problem.symptoms.get(symptom, 0) >= _CROWD and problem.scope <= labels:
                return problem
        return None

    def add(self, alert: Alert, labels: frozenset[Label], obvious: OpenProblem | None) -> None:
        if alert.problem:
            obvious = self._register.find(alert.problem) or self._open(labels, alert.problem)
        if obvious:
            self._joining[obvious].append((alert, labels))
        else:
            self._patterns.append(alert.pattern(labels))

    def finish(self) -> None:
        update = self._update
        for problem, found in self._joining.items():
            self._join(problem, [alert for alert, _ in found], (labels for _, labels in found))
            size = len(problem.alerts)
            ignored = max(0, size.bit_length() - 5)  # past 32 alerts, it must grow by about 5%
            if size >> ignored != (size - len(found)) >> ignored:
                update.stirred[problem] = None
        if self._patterns or (update.stirred and len(self._register.open) > 1):
            self._group()

    def _group(self) -> None:
        """Merge the new alerts and the problems near them, and place what has changed."""
        update, alerts = self._update, self._patterns
        evidence = Evidence(self._register.census, self._background.rarity)
        problems = [problem.pattern(update.time, problem in update.stirred) for problem in self._near()]
        small = alerts + [problem for problem in problems if len(problem.homes) <= _SMALL]
        patterns = [*(_join_parts(small, evidence) if alerts else ()), *alerts, *problems]
        _join_pairs(patterns, evidence)
        for pattern in sorted(patterns, key=lambda each: -each.size):
            if pattern.fresh and not pattern.merged:
                self._place(pattern)

    def _near(self) -> list[OpenProblem]:
        """Those that may take more alerts. Of very many: the changed, the largest and the latest."""
        near = list(filter(self._takes_more, self._register.open.values()))
        chosen = {*heapq.nlargest(_PARTNERS, near, key=lambda each: len(each.alerts)), *near[-_PARTNERS:]}
        return [problem for problem in near if problem in chosen or problem in self._update.stirred]

    def _place(self, pattern: Pattern) -> None:
        update, problems = self._update, [item for item in pattern.items if isinstance(item, OpenProblem)]
        problems.sort(key=lambda each: (each.severity == "info", -len(each.series), each.order))
        problem = problems[0] if problems else self._open(pattern.scope)
        for other in problems[1:]:
            if other.derived != problem.derived:
                update.escalated[problem] = None
            self._register.merge(problem, other)
            update.changed.pop(other, None)
            update.changed[problem] = None
            update.merged.append(other.id)
        if alerts := [item for item in pattern.items if isinstance(item, Alert)]:
            self._join(problem, sorted(alerts, key=lambda alert: alert.order), [pattern.scope])

    def _open(self, scope: frozenset[Label], id: str = "") -> OpenProblem:
        self._update.opened += 1
        return self._register.start(id, scope, self._update.time)

    def _join(self, problem: OpenProblem, alerts: list[Alert], scopes: Iterable[frozenset[Label]]) -> None:
        now = self._update.time
        is_late = problem.derived != "info" and now - problem.joined_at > _QUIET
        for alert in alerts:
            alert.is_late = is_late and alert.symptom not in problem.symptoms
            problem.mass += alert.course.weight
            problem.peak = max(problem.peak, alert.peak)
        self._register.add(problem, alerts)
        problem.scope, problem.joined_at, problem.abnormal_at = problem.scope.intersection(*scopes), now, now
        self._update.changed[problem] = None

    def _takes_more(self, problem: OpenProblem) -> bool:
        now, step = self._update.time, problem.alerts[-1].course.step
        reach = max(_QUIET, 2 * step) if problem.severity == "info" else max(_REACH, _REACH_STEPS * step)
        is_near = now - max(problem.joined_at, problem.abnormal_at) <= reach or bool(problem.awaited)
        return is_near and now - problem.first <= max(DAY, 20 * step)


def _join_parts(patterns: list[Pattern], evidence: Evidence) -> list[Pattern]:
    """Gives the patterns that it makes. The fresh ones must come first."""
    parts: dict[tuple[Label, Symptom | None], list[Pattern]] = defaultdict(list)
    for pattern in patterns:
        for label in (EVERYWHERE, *pattern.scope):
            for symptom in (*pattern.symptoms, None) if pattern.fresh else pattern.symptoms:
                if pattern.fresh or (label, symptom) in parts:
                    parts[label, symptom].append(pattern)
    distinct = {tuple(parts[name]): str(name) for name in sorted(parts, key=str)}
    queue = [(-evidence.among(part), name, part) for part, name in distinct.items() if len(part) >= _AT_ONCE]
    heapq.heapify(queue)
    made = []
    while queue and queue[0][0] < 0:
        _, name, part = heapq.heappop(queue)
        left = tuple(pattern for pattern in part if not pattern.merged)
        if len(left) == len(part):
            made.append(joined(part))
        elif len(left) >= _AT_ONCE:
            heapq.heappush(queue, (-evidence.among(left), name, left))
    return made


def _join_pairs(patterns: list[Pattern], evidence: Evidence) -> None:
    """Appends the patterns that it makes."""
    queue, order = list[tuple[float, int, Pattern, Pattern]](), count()
    seen = [pattern for pattern in patterns if not pattern.fresh]

    def compare(pattern: Pattern) -> None:
        seen[:] = [other for other in seen if not other.merged]
        if len(seen) > 2 * _PARTNERS:
            seen[:-_PARTNERS] = heapq.nlargest(_PARTNERS, seen[:-_PARTNERS], key=lambda other: other.size)
        for other in seen:
            if (odds := evidence.between(other, pattern)) > 0:
                heapq.heappush(queue, (-odds, next(order), other, pattern))
        seen.append(pattern)

    for pattern in [pattern for pattern in patterns if pattern.fresh and not pattern.merged]:
        compare(pattern)
    while queue:
        *_, one, other = heapq.heappop(queue)
        if not (one.merged or other.merged):
            patterns.append(joined([one, other]))
            compare(patterns[-1])
