"""Whom a problem hurts, and where most of its damage lies."""

import heapq
from collections import defaultdict

from monitor.core.problems import Hurt, Share
from monitor.core.series import split_key
from monitor.problems import wording
from monitor.problems.labels import HOSTS, SERVICES, labels_of
from monitor.problems.records import OpenProblem

_SEARCHED, _WEIGHED, _LISTED = 1000, 200, 12
"""Of a larger problem only the first alerts are looked at, since this is worked out often."""


def hurt(problem: OpenProblem) -> list[Hurt]:
    """The worst harm of each role in each place, the worst first."""
    harmful = [worst for alert in problem.alerts[:_SEARCHED] if (worst := alert.at_worst).course.harm]
    found: dict[tuple, Hurt] = {}
    for alert in heapq.nlargest(_WEIGHED, harmful, key=lambda alert: alert.course.harm):
        if words := wording.harm(alert):
            name, labels = split_key(alert.series)
            is_thing = alert.home[0] in HOSTS or alert.home[0] in SERVICES
            labels = dict([alert.home]) if is_thing else labels or {"__name__": name}
            found.setdefault((*labels.items(), alert.course.role), Hurt(labels, alert.course.role, words))
    return list(found.values())[:_LISTED]


def share(problem: OpenProblem) -> Share | None:
    """Of the first suspect, in the metric that has moved most there. Only amounts can be added up."""
    if not (problem.suspects and 1 < len(problem.alerts) <= _WEIGHED):
        return None
    place = problem.suspects[0].labels.items()
    inside: dict[tuple, float] = defaultdict(float)
    total: dict[tuple, float] = defaultdict(float)
    for alert in problem.alerts:
        course, labels = alert.course, labels_of(alert.series)
        if course.role == "traffic" or (course.role == "errors" and course.unit in ("a second", "a point")):
            view = *alert.symptom, frozenset(dict(labels))  # a sum by other labels counts the same again
            total[view] += abs(course.excess)
            inside[view] += abs(course.excess) * labels.issuperset(place)
    if not any(inside.values()):
        return None
    view = max(inside, key=inside.__getitem__)
    is_alone = sum(alert.symptom == view[:2] for alert in problem.alerts) == 1
    return None if is_alone else Share(view[0], view[1], round(inside[view] / total[view], 3))
