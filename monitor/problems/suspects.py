"""Where to look: the place that is most to blame, widened to the fewest labels that explain its symptom."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from math import log, prod

from monitor.core.clock import MINUTE, SECOND
from monitor.core.conventions import signal_of
from monitor.core.problems import Suspect
from monitor.core.series import split_key
from monitor.problems import wording
from monitor.problems.alerts import DEPENDS
from monitor.problems.census import Census
from monitor.problems.evidence import STOPPED, cosine
from monitor.problems.harm import GRAVE, doublings
from monitor.problems.labels import EVERYWHERE, HOSTS, PATH, SERVICES, Label, labels_of
from monitor.problems.records import Alert, OpenProblem

_WEIGHED, _LISTED, _LABELS, _DEEPEST = 200, 3, 8, 3
_YOUNG, _BETWEEN = 5 * MINUTE, 10 * SECOND
"""For this long after its last new departure a problem's suspects follow its points, and this often."""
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
    size: float
    blame: float
    delay: float
    """What its blame was divided by for coming late. A slice ignores that, since causes spread."""
    reasons: list[str]


def review(problem: OpenProblem, census: Census, now: int, force: bool) -> None:
    """Bring a problem's suspects and headline up to date. A new first suspect is news."""
    header, alerts = problem.header, len(problem.alerts)
    young = now - max(header.joined_at, header.stirred_at) <= max(_YOUNG, 2 * problem.alerts[-1].course.step)
    due = young and header.abnormal_at == now and alerts <= _WEIGHED and now - header.reviewed[1] >= _BETWEEN
    if not (force or due or alerts >= (1.25 if alerts <= _WEIGHED else 2) * header.reviewed[0]):
        return
    clues = _clues(problem, now)
    ranked = _ranked(problem, clues, census)
    header.reviewed, header.suspects = (alerts, now), [suspect for suspect, _ in ranked]
    worst = max(clues, key=lambda clue: (_harm(clue.alert, now), clue in ranked[0][1], clue.blame))
    where = next((each.labels for each, own in ranked if worst in own), None) or _named(
        {worst.alert.home}, worst
    )
    header.headline = wording.headline(worst.alert, where, len(problem.series) > 1)
    crossed = any(clue.alert.symptom[1] == "at its limit" for clue in clues)
    if not header.headline and not crossed and (near := problem.near_limit(now)):
        header.headline = wording.nearing(near)
    elif header.headline and where != ranked[0][0].labels:
        header.headline += f"; suspect: {wording.place(ranked[0][0].labels)}"
    first = {name: value for name, value in header.suspects[0].labels.items() if name != "__name__"}
    is_clear = not header.named or _WEAK not in header.suspects[0].why
    if problem.severity != "info" and is_clear and first not in header.named:
        header.news += 0 < len(header.named) <= 2 * _LISTED
        header.named = [*header.named[-2 * _LISTED :], first]


def _harm(alert: Alert, now: int) -> int:
    course = alert.course
    if not wording.harm(alert):
        return 0
    return 1 + (course.harm >= GRAVE) * (1 + (course.role in ("health", "errors"))) + 3 * alert.is_active(now)


def _clues(problem: OpenProblem, now: int) -> list[_Clue]:
    alerts = heapq.nlargest(_WEIGHED, problem.alerts, key=lambda a: (a.course.harm, a.course.weight))
    active = [alert for alert in alerts if alert.is_active(now)] or alerts
    latest = max(map(_began, active))
    active = [
        a
        for a in active
        if a.course.harm or a.kind != "anomaly" or latest - _began(a) <= max(_OLD, 4 * a.course.step)
    ]
    finest = max(MINUTE, min(alert.course.step for alert in alerts))
    current = set(map(id, active))
    waiting = {(alert.home, alert.course.role) for alert in active if alert.course.waits}
    began = {alert.home: _began(alert) for alert in sorted(active, key=_began, reverse=True)}
    earliest = min(began.values())
    ahead = {alert.home for alert in active if _began(alert) < earliest + max(MINUTE, alert.course.step)}
    sought, clues = {tie for tie in problem.seeks if tie[0].startswith(DEPENDS)}, []
    for alert in alerts:
        course, delay, reasons = alert.course, 1.0, []
        blame = size = _size(alert)
        blame *= _AS_CAUSE[course.role] if course.value >= course.expected or course.role == "health" else 0.7
        if (alert.home, course.role) in waiting:
            blame *= _WAITING
        if course.role == "errors" and wording.harm(alert):  # a ratio with rarer points rests on fewer events
            blame *= _SHARE * min(1.0, finest / course.step) ** 0.25
        if course.evidence:
            blame *= _EVIDENCE
        if id(alert) not in current:
            blame *= _STALE
        if len(problem.homes) > 1:
            if alert.has & sought - alert.seeks:
                blame, reasons = blame * _DEPENDED_ON, ["the others depend on it"]
            late = (began.get(alert.home, earliest) - earliest) // max(MINUTE, course.step)
            delay += _LATE * min(late, 3)
            reasons += ["it moved first"] * (ahead == {alert.home})
            if (wobble := alert.wobble) is not None and problem.sketch is not None:
                likeness = max(0.0, cosine(wobble, problem.sketch - wobble))
                blame, reasons = (
                    blame * (1 + likeness / 2),
                    reasons + ["the others usually move with it"] * (likeness > 0.3),
                )
        clues.append(_Clue(alert, labels_of(alert.series), size, blame / delay, delay, reasons))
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
        far = min(1 + course.harm / 2.5 if wording.harm(alert) else far, _FAILED)
    return (far if abs(course.value) > abs(course.expected) else 2 - 2 ** (1 - far)) + log(1 + alert.peak) / 4


def _ranked(problem: OpenProblem, clues: list[_Clue], census: Census) -> list[tuple[Suspect, list[_Clue]]]:
    """Each suspect, with the clues that it accounts for."""
    found: list[tuple[float, _Clue, frozenset[Label], int, list[_Clue]]] = []
    while clues and len(found) < _LISTED:
        by_role: dict[Label, dict[str, float]] = defaultdict(dict)
        for clue in clues:
            roles, role = by_role[clue.alert.home], clue.alert.course.role
            roles[role] = max(roles.get(role, 0.0), clue.blame)
        blames = {home: (max(roles.values()) + sum(roles.values())) / 2 for home, roles in by_role.items()}
        lead = max(clues, key=lambda clue: (blames[clue.alert.home], clue.blame))
        if found and lead.alert.course.evidence:
            break
        labels, possible = _slice(lead, clues, problem, census)
        own = [c for c in clues if labels <= c.labels and (labels or c.alert.symptom == lead.alert.symptom)]
        found.append((blames[lead.alert.home], lead, labels, possible, own))
        clues = [clue for clue in clues if clue not in own]
    ranked = []
    for number, (blame, lead, labels, possible, own) in enumerate(found):
        alike = [clue for clue in own if clue.alert.symptom == lead.alert.symptom]
        shared = frozenset.intersection(*(clue.labels for clue in alike))
        things = {label for label in shared if label[0] in HOSTS or label[0] in SERVICES}
        named = _named(labels | things, lead)
        spread = len({c.alert.series for c in alike}) if len(problem.alerts) <= _WEIGHED else 0
        reasons = lead.reasons if len(found) > 1 else []
        if len(found) > 1 and labels and not number:
            reasons = reasons + ["it moved most"] * all(lead.size > other[1].size for other in found[1:])
            reasons += [_WEAK] * (found[1][0] > _CLOSE * blame)
        why = wording.why(lead.alert, spread, possible, _lost(lead, own), reasons)
        ranked.append((Suspect(named, why), own))
    return ranked


def _slice(
    lead: _Clue, clues: list[_Clue], problem: OpenProblem, census: Census
) -> tuple[frozenset[Label], int]:
    """The cell of the cube over the lead's labels that holds most of its symptom, and little else.

    An alert counts for less the further it is below the lead. Also gives the cell's number of series, or 0
    if that is only estimated.
    """
    symptom = lead.alert.symptom
    alike = [clue for clue in clues if clue.alert.symptom == symptom]
    shares = [(clue.labels, _likeness(clue, lead)) for clue in alike]
    unseen = problem.symptoms[symptom] / len(alike) if len(problem.alerts) > _WEIGHED else 1.0
    everywhere, total = max(census.count(EVERYWHERE, symptom[0]), 1), sum(share for _, share in shares) or 1.0
    telling = [label for label in lead.labels if census.count(label, symptom[0]) < everywhere]
    telling = sorted(telling, key=lambda label: census.width(label, symptom[0]))[:_LABELS]
    best: tuple[float, frozenset[Label], int] = -1.0, frozenset(), 0
    for depth in range(_DEEPEST + 1):
        for cell in map(frozenset, combinations(telling, depth)):
            inside = [share for labels, share in shares if cell <= labels]
            possible = everywhere * prod(census.count(label, symptom[0]) / everywhere for label in cell)
            fit = sum(inside) / total * min(1.0, unseen * sum(inside) / max(possible, len(inside))) ** 1.5
            if fit * 0.97**depth > best[0]:
                best = fit * 0.97**depth, cell, round(possible) * (depth < 2)
        if best[0] >= 0.97 ** (depth + 1):
            break
    if not best[1] and symptom != STOPPED and len(alike) == 1 and lead.alert.home is not EVERYWHERE:
        return frozenset({lead.alert.home} - {EVERYWHERE}), 1
    return best[1:]


def _likeness(clue: _Clue, lead: _Clue) -> float:
    """Shares of failures differ much by chance. Other sizes differ if one is only a copy of the other."""
    if lead.alert.course.role == "errors" and lead.alert.course.harm >= GRAVE:
        return min(1.5 * clue.alert.course.harm / lead.alert.course.harm, 1.0)
    return min(clue.blame * clue.delay / (lead.blame * lead.delay or 1.0), 1.0) ** 3


def _lost(lead: _Clue, clues: list[_Clue]) -> float:
    """How many more than usual have failed, by the counters behind a derived ratio."""
    family, signal = signal_of(lead.alert.symptom[0])
    counters = [c.alert for c in clues if c.alert.course.evidence and c.alert.symptom[0] == f"{family}_total"]
    if not signal or lead.alert.course.role != "errors":
        return 0.0
    return sum(alert.course.excess for alert in counters if alert.course.role == "errors")


def _named(labels: set[Label] | frozenset[Label], lead: _Clue) -> dict[str, str]:
    named = {name: value for name, value in sorted(labels) if name}
    if PATH in named:
        return {"__name__": f"{named[PATH]}.*"}
    return named or {"__name__": split_key(lead.alert.series)[0]}
