"""Merging alerts and problems for as long as the evidence says that they have one cause.

New alerts and small problems that fill a part of the fleet are joined first, the best filled part first,
since no two of them may show what all of them do. What is left is joined in pairs, the likeliest pair first.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Any

from monitor.problems.evidence import Evidence, Pattern, Symptom, joined
from monitor.problems.labels import EVERYWHERE, Label

_AT_ONCE, _SMALL = 3, 4
PARTNERS = 24
"""A cluster is compared with this many of the largest others, and as many of the latest."""


@dataclass(slots=True, eq=False)
class Cluster:
    items: list[Any]
    pattern: Pattern
    size: int = 1
    fresh: bool = True
    """Whether it has changed, so that it must be compared with the others."""
    merged: bool = False


def group(alerts: list[Cluster], problems: list[Cluster], evidence: Evidence) -> list[Cluster]:
    """The fresh clusters that are left after merging."""
    small = alerts + [problem for problem in problems if len(problem.pattern.homes) <= _SMALL]
    made = _join_parts(small, evidence) if alerts and len(small) >= _AT_ONCE else []
    clusters = made + [cluster for cluster in (*alerts, *problems) if not cluster.merged]
    if len(clusters) > 1:
        _join_pairs(clusters, evidence)
    return [cluster for cluster in clusters if cluster.fresh and not cluster.merged]


def _join_parts(alerts: list[Cluster], evidence: Evidence) -> list[Cluster]:
    """Gives the clusters that it makes. The new alerts must come first."""
    parts: dict[tuple[Label, Symptom | None], list[Cluster]] = defaultdict(list)
    for alert in alerts:
        for label in (EVERYWHERE, *alert.pattern.scope):
            for symptom in (*alert.pattern.symptoms, None) if alert.fresh else alert.pattern.symptoms:
                if alert.fresh or (label, symptom) in parts:
                    parts[label, symptom].append(alert)

    def ranked(part: list[Cluster], name: str) -> tuple[float, str, list[Cluster]]:
        return -evidence.among([alert.pattern for alert in part]) / len(part), name, part

    distinct = {tuple(part): str(name) for name, part in sorted(parts.items(), key=lambda item: str(item[0]))}
    queue = [ranked(list(part), name) for part, name in distinct.items() if len(part) >= _AT_ONCE]
    heapq.heapify(queue)
    made = []
    while queue and queue[0][0] < 0:
        _, name, part = heapq.heappop(queue)
        left = [alert for alert in part if not alert.merged]
        if len(left) == len(part):
            made.append(_merge(part))
        elif len(left) >= _AT_ONCE:
            heapq.heappush(queue, ranked(left, name))
    return made


def _join_pairs(clusters: list[Cluster], evidence: Evidence) -> None:
    """Appends the clusters that it makes."""
    queue, order = list[tuple[float, int, Cluster, Cluster]](), count()
    seen = [cluster for cluster in clusters if not cluster.fresh]

    def compare(cluster: Cluster) -> None:
        partners = seen[:] = [other for other in seen if not other.merged]
        if len(partners) > 2 * PARTNERS:
            largest = heapq.nlargest(PARTNERS, seen[:-PARTNERS], key=lambda other: other.size)
            partners = seen[:] = largest + seen[-PARTNERS:]
        for other in partners:
            if (odds := evidence.between(other.pattern, cluster.pattern)) > 0:
                heapq.heappush(queue, (-odds, next(order), other, cluster))
        seen.append(cluster)

    for cluster in [cluster for cluster in clusters if cluster.fresh]:
        compare(cluster)
    while queue:
        *_, one, other = heapq.heappop(queue)
        if not (one.merged or other.merged):
            clusters.append(_merge([one, other]))
            compare(clusters[-1])


def _merge(parts: list[Cluster]) -> Cluster:
    for part in parts:
        part.merged = True
    items = [item for part in parts for item in part.items]
    return Cluster(items, joined([part.pattern for part in parts]), sum(part.size for part in parts))
