"""Where to look: the place that is most to blame, widened to the fewest labels that explain its symptom."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import filterfalse
from math import log

import numpy as np

from monitor.config.policies import Policies
from monitor.core.clock import MINUTE, SECOND
from monitor.core.conventions import signal_of
from monitor.core.problems import Suspect
from monitor.core.series import split_key
from monitor.core.sightings import DAYS_BACK
from monitor.detectors.cube import explaining
from monitor.problems import story
from monitor.problems.alerts import DEPENDS
from monitor.problems.evidence import STOPPED, cosine
from monitor.problems.harm import GRAVE, doublings
from monitor.problems.labels import EVERYWHERE, HOSTS, PATH, SERVICES, Census, Label, host_of, labels_of
from monitor.problems.records import Alert, OpenProblem

_WEIGHED, _LISTED, _LABELS = 200, 3, 6
_YOUNG, _BETWEEN = 5 * MINUTE, 10 * SECOND
"""For this long after its last new departure a problem's suspects follow its points, at most this often."""
_AS_CAUSE = {"health": 1.5, "resource": 1.3, "errors": 1.0, "latency": 1.0, "traffic": 1.5, "other": 0.6}
"""What a departure of each role counts for. Load and health are causes more often than symptoms."""
_LATE, _SHARE, _DEPENDED_ON, _WAITING, _STALE, _EVIDENCE = 0.25, 1.3, 3.0, 0.3, 0.2, 0.05
_FAILED = 5.0
_OLD = 20 * MINUTE
"""A harmless departure that began this long before the latest does not explain it."""
_CLOSE, _WEAK = 0.85, "the evidence is weak, and the next suspect is about as likely"


@dataclass(slots=True, eq=False)
class _Clue:
    alert: Alert
    labels: frozenset[Label]
    blame: float
    delay: float
    """What its blame is divided by for coming late. A slice ignores that, since causes spread."""
    reasons: list[str]


def review(problem: OpenProblem, census: Census, policies: Policies, now: int, force: bool) -> None:
    """Bring a problem's suspects and headline up to date. A new first suspect is news."""
    size = len(problem.alerts)
    if size > _WEIGHED and size < 2 * problem.reviewed[0] and not force:
        return
    step = problem.alerts[-1].course.step
    young = now - max(problem.joined_at, problem.stirred_at) <= max(_YOUNG, 2 * step)
    due = young and problem.abnormal_at == now and now - problem.reviewed[1] >= max(_BETWEEN, step / 2)
    if not (force or due or size >= 1.25 * problem.reviewed[0]):
        return
    problem.reviewed = size, now
    if problem.derived != "critical" and problem.is_wide(census) and (day := _other_day(problem, now)):
        problem.headline, suspect = story.other_day(*day, census, policies)
        problem.suspects = [suspect]
        return
    clues = _clues(problem, now)
    ranked = _ranked(problem, clues, census)
    problem.suspects = [suspect for suspect, _ in ranked]
    first, own = ranked[0]
    worst = _worst(clues, own, now)
    where = next((each.labels for each, own in ranked if worst in own), None)
    where = where or _named({worst.alert.home}, worst.alert)
    problem.headline = story.headline(worst.alert.at_worst, where, len(problem.series) > 1)
    if problem.headline and where != first.labels:
        problem.headline += f"; suspect: {story.place(first.labels)}"
    elif not problem.headline and all(clue.alert.symptom[1] != "at its limit" for clue in clues):
        problem.headline = story.nearing(near) if (near := problem.near_limit(now)) else ""
    place = {name: value for name, value in first.labels.items() if name != "__name__"}
    is_doubtful = problem.named and _WEAK in first.why
    if problem.severity != "info" and not is_doubtful and place not in problem.named:
        problem.news += 0 < len(problem.named) <= 2 * _LISTED
        problem.named = [*problem.named[-2 * _LISTED :], place]


def _other_day(problem: OpenProblem, now: int) -> tuple[list[Alert], int] | None:
    """The alerts that follow the course of so many days ago, if most do and none goes far the other way."""
    alerts = [alert for alert in problem.alerts[:_WEIGHED] if not alert.course.evidence]
    heavy = [alert for alert in alerts if alert.is_active(now) and alert.course.weight > 2]
    for ago in range(1, DAYS_BACK + 1):
        alike = [alert for alert in alerts if alert.course.like >> ago & 1]
        ways = {alert.course.value > alert.course.expected for alert in alike}
        against = (a for a in heavy if (a.course.value > a.course.expected) not in ways)
        if len(alike) >= max(2, len(alerts) / 2) and not any(against):
            return alike, ago
    return None


def _worst(clues: list[_Clue], suspected: list[_Clue], now: int) -> _Clue:
    """Of harms that are alike grave, one that goes on, unless its role has done more harm before."""
    harms = {clue: alert for clue in clues if story.harm(alert := clue.alert.at_worst)}

    def rank(clue: _Clue) -> tuple:
        is_grave, role = harms[clue].course.harm >= GRAVE, clue.alert.course.role
        fails = is_grave and role in ("health", "errors")
        return is_grave, harms[clue].is_active(now), fails, clue in suspected, clue.blame

    if not (lead := max(harms, key=rank, default=None)):
        return clues[0]
    past = [c for c, a in harms.items() if a.course.role == lead.alert.course.role and not a.is_active(now)]
    return max([lead, *past], key=lambda clue: harms[clue].course.harm)


def _clues(problem: OpenProblem, now: int) -> list[_Clue]:
    alerts = heapq.nlargest(_WEIGHED, problem.alerts, key=lambda a: (a.course.harm, a.course.weight))
    live = [alert for alert in alerts if alert.is_active(now)] or alerts
    latest, finest = max(map(_began, live)), max(MINUTE, min(alert.course.step for alert in alerts))
    harmless = (alert for alert in live if alert.kind == "anomaly" and not alert.course.harm)
    old = {alert.id for alert in harmless if latest - _began(alert) > max(_OLD, 4 * alert.course.step)}
    active, live_ids = [alert for alert in live if alert.id not in old], {alert.id for alert in live}
    waiting = {(alert.home, alert.course.role) for alert in active if alert.course.waits}
    began = {alert.home: _began(alert) for alert in sorted(active, key=_began, reverse=True)}
    earliest = min(began.values())
    ahead = {alert.home for alert in active if _began(alert) < earliest + max(MINUTE, alert.course.step)}
    sought = {name for a in alerts for name, side, _ in a.ties if side < 0 and name.startswith(DEPENDS)}
    clues = []
    for alert in alerts:
        course, reasons = alert.course, []
        delay = 1 / _STALE if alert.id in old else 1.0
        blame = _size(alert) * (1 if alert.id in live_ids else _STALE) * (_EVIDENCE if course.evidence else 1)
        blame *= _AS_CAUSE[course.role] if course.value >= course.expected or course.role == "health" else 0.7
        if course.like:
            blame *= _STALE
        if (alert.home, course.role) in waiting:
            blame *= _WAITING
        if course.role == "errors" and story.harm(alert):  # a ratio with rarer points rests on fewer events
            blame *= _SHARE * min(1.0, finest / course.step) ** 0.25
        if len(problem.homes) > 1:
            if any(sum(side for name, side, _ in alert.ties if name == edge) > 0 for edge in sought):
                blame, reasons = blame * _DEPENDED_ON, ["the others depend on it"]
            steps_behind = (began.get(alert.home, earliest) - earliest) // max(MINUTE, course.step)
            delay *= 1 + _LATE * min(steps_behind, 3)
            reasons += ["it moved first"] * (ahead == {alert.home})
            if (wobble := alert.wobble) is not None and problem.sketch is not None:
                likeness = max(0.0, cosine(wobble, problem.sketch - wobble))
                blame *= 1 + likeness / 2
                reasons += ["the others usually move with it"] * (likeness > 0.3)
        clues.append(_Clue(alert, labels_of(alert.series), blame, delay, reasons))
    return clues


def _began(alert: Alert) -> int:
    """When its latest departure did."""
    return alert.course.began if alert.course.began > alert.seen_at else alert.moved_at


def _size(alert: Alert) -> float:
    """What follows a cause is a diluted copy of it, so the cause has moved furthest for its own size."""
    course = alert.course
    if alert.kind != "anomaly" or course.role == "health":
        return 10.0 if course.harm >= GRAVE else 3.0
    far = doublings(course.value, course.expected)
    if course.role == "errors":  # what is usually near 0 is soon many times that
        far = min(1 + course.harm / 2.5 if story.harm(alert) else far, _FAILED)
    return (far if abs(course.value) > abs(course.expected) else 2 - 2 ** (1 - far)) + log(1 + alert.peak) / 4


def _ranked(problem: OpenProblem, clues: list[_Clue], census: Census) -> list[tuple[Suspect, list[_Clue]]]:
    """Each suspect, with the clues that it accounts for."""
    found: list[tuple[float, _Clue, frozenset[Label], list[_Clue]]] = []
    while clues and len(found) < _LISTED:
        by_role: dict[Label, dict[str, float]] = defaultdict(dict)
        for clue in clues:
            roles, role = by_role[clue.alert.home], clue.alert.course.role
            roles[role] = max(roles.get(role, 0.0), clue.blame / clue.delay)
        blames = {home: (max(roles.values()) + sum(roles.values())) / 2 for home, roles in by_role.items()}
        lead = max(clues, key=lambda clue: (blames[clue.alert.home], clue.blame / clue.delay))
        if found and lead.alert.course.evidence:
            break
        labels = _slice(lead, clues, problem, census)
        own = [c for c in clues if labels <= c.labels and (labels or c.alert.symptom == lead.alert.symptom)]
        found.append((blames[lead.alert.home], lead, labels, own))
        clues = list(filterfalse(set(own).__contains__, clues))
    ranked: list[tuple[Suspect, list[_Clue]]] = []
    for blame, lead, labels, own in found:
        alike = [clue for clue in own if clue.alert.symptom == lead.alert.symptom]
        shared = frozenset.intersection(*(clue.labels for clue in alike))
        things = {label for label in shared if label[0] in HOSTS or label[0] in SERVICES}
        members = {host_of(clue.labels) for clue in own if clue.alert.course.evidence}
        if labels and len(members) == 1:  # a service's signal has moved by one pod's raw series
            things.update(filter(None, members))
        spread = len({clue.alert.series for clue in alike}) if len(problem.alerts) <= _WEIGHED else 0
        reasons = lead.reasons if len(found) > 1 else []
        if len(found) > 1 and labels and not ranked:
            is_furthest = all(_size(lead.alert) > _size(other[1].alert) for other in found[1:])
            reasons = reasons + ["it moved most"] * is_furthest + [_WEAK] * (found[1][0] > _CLOSE * blame)
        possible = census.within(labels, lead.alert.symptom[0])
        why = story.why(lead.alert, spread, possible, _lost(lead, own), reasons)
        ranked.append((Suspect(_named(labels | things, lead.alert), why), own))
    return ranked


def _slice(lead: _Clue, clues: list[_Clue], problem: OpenProblem, census: Census) -> frozenset[Label]:
    """The cell of the cube over the lead's labels that holds most of its symptom, and little else."""
    symptom, metric = lead.alert.symptom, lead.alert.symptom[0]
    alike = [clue for clue in clues if clue.alert.symptom == symptom]
    seen = len(alike) / problem.symptoms[symptom] if len(problem.alerts) > _WEIGHED else 1.0
    everywhere = census.count(EVERYWHERE, metric)
    telling = [label for label in lead.labels if census.count(label, metric) < everywhere]
    telling = sorted(telling, key=lambda label: census.width(label, metric))[:_LABELS]
    cell = explaining(
        [np.array([label in clue.labels for clue in alike], np.intp) for label in telling],
        np.array([_likeness(clue, lead) for clue in alike]),
        alike.index(lead),
        lambda cell: seen * census.within([telling[number] for number in cell], metric),
    )
    if not cell and symptom != STOPPED and len(alike) == 1:
        return frozenset({lead.alert.home} - {EVERYWHERE})
    return frozenset(telling[number] for number in cell)


def _likeness(clue: _Clue, lead: _Clue) -> float:
    """Shares of failures differ much by chance. Other sizes differ if one is only a copy of the other."""
    if lead.alert.course.role == "errors" and lead.alert.course.harm >= GRAVE:
        return min(1.5 * clue.alert.course.harm / lead.alert.course.harm, 1.0)
    return min(clue.blame / lead.blame, 1.0) ** 3 if lead.blame else 1.0


def _lost(lead: _Clue, clues: list[_Clue]) -> float:
    """How many more than usual have failed, by the counters behind a derived ratio."""
    family, signal = signal_of(lead.alert.symptom[0])
    counters = [c.alert.course for c in clues if c.alert.symptom[0] == f"{family}_total"]
    is_ratio = signal and lead.alert.course.role == "errors"
    return sum(each.excess for each in counters if is_ratio and each.evidence and each.role == "errors")


def _named(labels: set[Label] | frozenset[Label], lead: Alert) -> dict[str, str]:
    named = {name: value for name, value in sorted(labels) if name}
    if PATH in named:
        return {"__name__": f"{named[PATH]}.*"}
    return named or {"__name__": split_key(lead.series)[0]}
