"""Merging alerts and problems for as long as the evidence says that they have one cause.

New alerts and small problems that fill a part of the fleet are joined first, the best filled part first,
since no two of them may show what all of them do. What is left is joined in pairs, the likeliest pair first.
"""

import heapq
from collections import defaultdict
from itertools import count

from monitor.problems.evidence import Evidence, Pattern, Symptom, joined
from monitor.problems.labels import EVERYWHERE, Label

_AT_ONCE, _SMALL = 3, 4
PARTNERS = 24
"""A pattern is compared with this many of the largest others, and as many of the latest."""


def group(alerts: list[Pattern], problems: list[Pattern], evidence: Evidence) -> list[Pattern]:
    """The fresh patterns that are left after merging."""
    small = alerts + [problem for problem in problems if len(problem.homes) <= _SMALL]
    patterns = [*(_join_parts(small, evidence) if alerts else ()), *alerts, *problems]
    _join_pairs(patterns, evidence)
    return [pattern for pattern in patterns if pattern.fresh and not pattern.merged]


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
        if len(seen) > 2 * PARTNERS:
            seen[:-PARTNERS] = heapq.nlargest(PARTNERS, seen[:-PARTNERS], key=lambda other: other.size)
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
