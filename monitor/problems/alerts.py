"""What is known of an alert as it fires: what its series means, its past, and its ties to others."""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import inf, log2, nan

import msgspec

from monitor.config.alerts import Dependency
from monitor.config.settings import Settings
from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, from_datetime
from monitor.core.conventions import words_of
from monitor.core.events import Event
from monitor.core.feedback import Judged
from monitor.core.matcher import Matcher
from monitor.core.sightings import JUDGED, SKETCH
from monitor.problems.assign import Assignment
from monitor.problems.evidence import STOPPED, Tie
from monitor.problems.harm import GRAVE, Course
from monitor.problems.labels import HOSTS, SERVICES, SITES, Census, described
from monitor.problems.moves import Move
from monitor.problems.records import SKETCHED, Alert, Life, OpenProblem, symptom_of
from monitor.problems.tables import Tables

_FEW, _NAMED = 4, 10
"""Every alert is wanted if the monitor watches no more series than the first, or a rule than the second."""
_HALF_LIFE, _KEPT, _MOST_KEPT = 3 * HOUR, 30 * DAY, 200
DEPENDS = "depends "
_SPREADING, _STRONG, _GOOD, _FAIR, _SLIGHT = 30.0, 7.0, 5.0, 3.0, 2.0
"""The evidence that a tie gives. The first takes about 40 minutes to fade."""
_WORD = re.compile(r"[^\W\d_]{2}[^\W_]*")


class Past(msgspec.Struct, array_like=True, gc=False):
    """How a series' last alert went."""

    at: int
    weight: float = 0.0
    """If nobody was told."""
    told: str = ""
    """If people were: how it moved."""
    problem: str = ""
    """The last that it shared."""


class Alerts:
    def __init__(self, tables: Tables, lives: Mapping[str, Life], census: Census) -> None:
        self._lives, self._census, self._pasts = lives, census, tables.open("pasts", Past)

    def reconfigure(self, settings: Settings) -> None:
        self._policies, self._depends = settings.policies, settings.depends_on
        self._named: dict[str, list[Matcher]] = {}
        for matcher in (each for rule in settings.rules for each in rule.match.alternatives):
            self._named.setdefault(matcher.name, []).append(matcher)

    def make(self, event: Event, order: int, move: Move | None, assignment: Assignment, now: int) -> Alert:
        """And hand it to the assignment."""
        metric, labels = described(event.name, event.labels)
        start = from_datetime(event.starts_at)
        alert = Alert(
            event.id,
            event.problem or "",
            order,
            event.kind,
            event.series,
            symptom_of(event, metric),
            event.summary,
            start,
            move.first if move and move.is_real and move.first < start <= move.last else start,
            now,
            event.severity,
            event.severity != "warning" or self._policies.of(event.name, event.labels).severity is not None,
            event.peak_score or event.score or 0.0,
            reaches_at=from_datetime(event.reaches_at) if event.reaches_at else None,
            home=self._census.home(event.labels, labels),
        )
        problem = assignment.obvious(alert.series, alert.symptom, labels)
        if not problem or problem.follows(event.role):
            self._begin(alert, event, move or Move(now, now, 0.0), now)
        if not problem or len(problem.alerts) < SKETCHED:
            alert.sketch = move.notes.get(SKETCH, b"") if move else b""
            shared = self._pasts.get(alert.series, Past(now)).problem
            alert.ties = frozenset(_ties_of(alert, event, shared, self._depends, self._census))
        assignment.add(alert, labels, problem)
        return alert

    def remember(self, problem: OpenProblem, now: int) -> None:
        is_told = problem.severity != "info"
        for alert in problem.alerts[:_MOST_KEPT]:
            before = self._pasts.get(alert.series, Past(now)).problem
            told = Past(now, 0.0, alert.symptom[1], problem.id if len(problem.series) > 1 else before)
            self._pasts.put(alert.series, told if is_told else Past(now, alert.course.weight, "", before))

    def forget_old(self, now: int) -> None:
        for key, past in list(self._pasts.items()):
            if now - past.at > (_KEPT if past.problem else DAY):
                self._pasts.drop(key)

    def _begin(self, alert: Alert, event: Event, move: Move, now: int) -> None:
        """Take in the points that came before the event. What recurs goes on from where it left off."""
        meaning, life = self._policies.meaning(event.name, event.labels), self._lives.get(event.series)
        if meaning.role != event.role != "other":  # from a unit that only the source declared
            meaning = meaning._replace(role=event.role, bad="low" if event.role == "traffic" else "high")
        course = alert.course = Course.of(event.name, meaning, life.first if life else NEVER)
        if event.kind != "anomaly":
            policy = self._policies.of(event.name, event.labels)
            alert.is_wanted = event.kind == "limit" or bool(policy.no_data)
            return
        alert.is_wanted = not life or self._is_named(event, alert.symptom[0])
        course.evidence &= not alert.is_wanted
        if JUDGED in move.notes:
            alert.judged, course.excused = msgspec.msgpack.decode(move.notes[JUDGED], type=Judged), True
        readings = [each for each in move.readings if each[0] >= alert.starts_at and not event.contributors]
        score, value, expected = (nan if x is None else x for x in (event.score, event.value, event.expected))
        for time, reading in readings or [(now, (score, value, expected, MINUTE, nan, 0))]:
            course.follow(time, reading, True)
        if past := self._pasts.get(alert.series):
            course.weight += past.weight * 0.5 ** (max(0, now - past.at) / _HALF_LIFE)
            is_relapse = past.told == alert.symptom[1] and alert.starts_at - past.at <= course.a_while
            alert.is_wanted |= is_relapse and not course.evidence  # the all-clear was wrong

    def _is_named(self, event: Event, metric: str) -> bool:
        """By a rule that gives its metric's name, and so many of its labels that few series are left."""
        for matcher in self._named.get(event.name, ()):
            if matcher.matches(event.name, event.labels):
                tests = [(name, event.labels.get(name, ""), test.pattern) for name, test, _ in matcher.tests]
                given = [(name, value) for name, value, test in tests if value and re.escape(value) in test]
                if self._census.within(given, metric) <= _NAMED:
                    return True
        return len(self._census) <= _FEW


def _ties_of(
    alert: Alert, event: Event, past: str, depends: Sequence[Dependency], census: Census
) -> Iterator[Tie]:
    """The ways in which one cause reaches several series. `past` is the last problem that this one shared."""
    course, home, (metric, moved) = alert.course, alert.home, alert.symptom
    narrow = [label for label in event.labels.items() if 2 * census.count(label) <= len(census)]
    services = [label for label in event.labels.items() if label[0] in SERVICES]
    is_down = alert.symptom == STOPPED or (course.role == "health" and course.harm >= GRAVE)
    others = sorted(label for label in event.labels.items() if label != home and label[0] not in HOSTS)
    post, is_member = f"{metric} {others}", home[0] not in SERVICES

    # They have failed together before.
    if alert.judged:
        yield alert.judged.problem, 0, _STRONG
    if past:
        yield past, 0, _SLIGHT

    # One depends on the other: by the user's word, or because it names it, as `peer=db` does `service=db`.
    for number, edge in enumerate(depends):
        for side, matcher in ((-1, edge.match), (1, edge.on)):
            if matcher.matches(event.name, event.labels):
                yield f"{DEPENDS}{number}", side, _STRONG
    words = {word for name, value in narrow if name not in SITES for word in (value, *_WORD.findall(value))}
    yield from ((f"named {word}", -1, _STRONG) for word in words - {home[1]} if _WORD.match(word))
    yield f"named {home[1].partition(':')[0]}", 1, _STRONG

    # Harm travels from a server to its callers, and from one host, site or slice to its like.
    if course.role in ("latency", "errors") and course.harm:
        yield course.role, -1 if course.waits else 1, _FAIR
        yield "outage", -1, _GOOD
        if is_member:
            yield post, 0, _SPREADING
    if is_down and metric and census.within(services, metric) <= 2:  # it has hardly a peer to stand in
        yield "outage", 1, _GOOD
    if is_down and home in narrow:
        yield f"down {home}", 0, inf

    # What one member loses, another gains.
    is_lost = is_down or (course.role == "traffic" and course.harm > 0)
    if is_lost or (moved == "up" and course.role in ("traffic", "resource")):
        pools = [str(label) for label in services if label in narrow]
        pools += [post] * (is_member and course.role == "traffic")
        yield from ((f"load {pool}", -1 if is_lost else 1, inf) for pool in pools)
    if home[0] in HOSTS and course.deviation:
        for size in (log2(abs(course.deviation)) - 0.5, log2(abs(course.deviation)) + 0.5):
            yield f"{round(size)} {post}", 1 if course.deviation > 0 else -1, _STRONG

    # Slices of one thing overlap each other, and its total.
    if is_member and home[0] not in HOSTS:
        thing = words_of(event.name)[1:].partition(" ")[0]
        yield from ((f"{thing} {label}", 0, _STRONG) for label in narrow)
        if narrow or not event.labels:
            yield thing, 1 if narrow else -1, _STRONG
        if narrow and course.harm:
            yield f"{thing} {course.role} {moved}", 0, _FAIR
