"""How grave a problem is. Harm makes it critical, and standing out from the fleet's chance a warning."""

from math import exp, inf, log, log2, sqrt

import msgspec

from monitor.core.clock import DAY, HOUR, MINUTE, NEVER, WEEK
from monitor.core.events import SEVERITIES, Severity, graver
from monitor.core.sightings import Reading
from monitor.problems.evidence import STOPPED
from monitor.problems.harm import HURTS
from monitor.problems.labels import EVERYWHERE, Census
from monitor.problems.records import FOLLOWED, Alert, OpenProblem, Update
from monitor.problems.register import Register

_MEMORY, _LEAST_SPAN = WEEK, 6 * HOUR
_LEVELS = 48
"""Each is heavier than the last by the root of two. The first holds all that weighs up to 1."""
_ALLOWED = 0.4
"""How many problems a day chance may bring to people, of those that hurt and again of those that do not."""
_ROUTINE = 10
"""Fewer problems of a weight may all have been real, and say nothing of chance."""
_TAIL = 3
"""Beyond what is routine, chance is taken to grow rarer with this power of the weight."""
_STOPPED_SIZE = 10.0
_AGAIN = 5 * MINUTE
"""After people have heard that a problem is active again, they rest this long, and then ever longer."""


class Background(msgspec.Struct):
    """How heavy this fleet's problems get by chance, and so what one must weigh to reach a person."""

    reached: list[list[float]] = msgspec.field(default_factory=lambda: [[0.0] * _LEVELS for _ in range(2)])
    """How many problems got to each level, without harm and with it. Older ones count for less."""
    spikes: dict[str, float] = {}
    """By metric: how many alerts were one point that nobody was told of."""
    since: int = NEVER
    at: int = NEVER

    def age(self, now: int) -> None:
        if self.since == NEVER:
            self.since = self.at = now
        if now - self.at >= HOUR:
            kept, self.at = exp((self.at - now) / _MEMORY), now
            self.reached = [[count * kept for count in counts] for counts in self.reached]
            self.spikes = {metric: count * kept for metric, count in self.spikes.items() if count > 0.1}

    def count(self, level: int, weight: float, hurts: bool) -> int:
        """Note that a problem which was counted below `level` has grown. Gives its new level."""
        if level and weight < 2 ** (level / 2):
            return level
        reached = min(max(int(2 * log2(max(weight, 1.0))) + 1, level), _LEVELS)
        for each in range(level, reached):
            self.reached[hurts][each] += 1
        return reached

    def bar(self, series: int, hurts: bool) -> float:
        """A large fleet's is high from the start, before its chance has been seen."""
        least, counts = 2.5 * max(series, 1) ** 0.125, self.reached[hurts]
        level = next((level for level in reversed(range(_LEVELS)) if counts[level] >= _ROUTINE), None)
        if level is None:
            return least
        return max(least, 2 ** (level / 2) * (counts[level] * DAY / self._span / _ALLOWED) ** (1 / _TAIL))

    def rarity(self, step: int, metric: str | None = None) -> float:
        """Minus the log of the chance that a problem, or a spike of a metric, begins in a given step."""
        if metric is None:
            return log(self._span / step / (1 + self.reached[False][0] + self.reached[True][0]))
        return log(self._span / step / count) if (count := self.spikes.get(metric, 0)) >= _ROUTINE else inf

    @property
    def _span(self) -> float:
        return max(_LEAST_SPAN, _MEMORY * (1 - exp((self.since - self.at) / _MEMORY)))


def follow(
    alert: Alert, time: int, reading: Reading, departed: bool, register: Register, update: Update
) -> None:
    """Take in the next point of a firing series."""
    problem, course, was_like = register.of(alert), alert.course, alert.course.like
    if problem.follows(course.role):
        if departed and course.begins_again(time, reading[1] - reading[2]):
            alert.is_late, problem.stirred_at = problem.derived != "info", time
        if judged := alert.judged:  # the other symptoms get a while to show
            lasted, longest = time - alert.starts_at, judged.lasted + 5 * course.step
            is_like = abs(reading[1] - reading[2]) <= judged.deviation and lasted <= longest
            course.excused = is_like and (problem.repeats(judged) or lasted < course.a_while)
        problem.mass += course.follow(time, reading, departed)
        register.alerts.dirty.add(alert.id)
        if (problem.stirred_at == time and problem.derived == "info") or (course.like and not was_like):
            update.stirred[problem] = None  # it may now have a cause in common with others
        if departed := course.last == time:
            alert.peak = max(alert.peak, reading[0])
            update.moved.append(alert)
    if departed:
        problem.abnormal_at, problem.peak = max(problem.abnormal_at, time), max(problem.peak, reading[0])
        update.changed[problem] = None


def judge(register: Register, background: Background, update: Update) -> None:
    """Raise the severity of the problems that have changed."""
    wanted: dict[OpenProblem, Severity] = {}
    now, late = update.time, set()
    for alert in update.moved:
        problem, course = register.of(alert), alert.course
        problem.weight = max(problem.weight, course.weight)
        problem.hurts |= course.harm >= HURTS
        if alert.is_late:
            late.add(problem)
        if alert.ruled or problem.derived == "critical" or wanted.get(problem) == "critical":
            continue
        if course.is_grave and not _is_excused(problem, alert, register.census):
            wanted[problem] = "critical"
        elif (alert.is_wanted or (course.role == "health" and course.harm == HURTS)) and not course.excused:
            wanted[problem] = "warning"
    for problem in update.changed:
        severity = wanted.get(problem, "info")
        if (weight := problem.mass / sqrt((problem.weighed or 1) * problem.alike)) > problem.weight:
            problem.weight = weight
        if problem in late or problem.derived == "info":
            bar = background.bar(len(register.census), problem.hurts)
            severity = graver(severity, "warning" if problem.weight >= bar else "info")
            if problem in late:
                _announce(problem, register, bar, now)
        if problem.vanished or problem.near_limit(now):
            severity = "critical"
        if severity not in ("info", problem.derived) and problem.derived != "critical":
            problem.derived, update.escalated[problem] = severity, None
        if problem.derived != "critical" and problem.weight:
            problem.level = background.count(problem.level, problem.weight, problem.hurts)


def _announce(problem: OpenProblem, register: Register, bar: float, now: int) -> None:
    """New departures in an old problem are news once they weigh what a problem of their own must.

    That is unless people have just heard of another problem, which is their likely cause.
    """
    late = [alert for alert in problem.alerts[-FOLLOWED:] if alert.is_late and alert.is_active(now)]
    weights = [alert.course.weight for alert in late if alert.course.weight] or [0.0]
    if max(*weights, sum(weights) / sqrt(len(weights))) < bar:
        return
    for alert in late:
        alert.is_late = False
        register.alerts.dirty.add(alert.id)
    since = min(alert.course.began - 2 * alert.course.step for alert in late)
    others = (p for p in register.open.values() if p is not problem and p.derived != "info")
    if now >= problem.rests_until and not any(other.first >= since for other in others):
        problem.rests_until, problem.news = now + (_AGAIN << min(problem.news, 8)), problem.news + 1


def _is_excused(problem: OpenProblem, alert: Alert, census: Census) -> bool:
    """By a verdict. Nor is traffic lost if it has gone to another member, or on a quiet day for many."""
    course, metric = alert.course, alert.symptom[0]
    if alert.judged and course.excused and problem.repeats(alert.judged):
        return True
    if course.role != "traffic":
        return False
    many = 2 if course.like and problem.is_wide(census) else max(3, census.count(EVERYWHERE, metric) / 2)
    if not course.sudden and problem.symptoms[alert.symptom] >= many:
        return True
    if (metric, "up") not in problem.symptoms:
        return False
    alike = [each for each in problem.alerts if each.symptom[0] == metric]
    changes = [each.course.deviation for each in alike if each.ends_at is None]
    has_stayed = any(each.symptom[1] == "up" and each.resolution == "new_normal" for each in alike)
    return has_stayed or sum(changes) > sum(change for change in changes if change < 0) / 2


def gravity(problem: OpenProblem) -> float:
    """Orders problems for a budget: by severity, then by breadth, size and duration. It never falls."""
    size = max(problem.peak, _STOPPED_SIZE if STOPPED in problem.symptoms else 1.0)
    lasted = max(0, problem.abnormal_at - problem.first)
    impact = log2(len(problem.series)) + log2(min(size, 1e6)) + log2(1 + lasted / (5 * MINUTE))
    return 100 * SEVERITIES.index(problem.severity) + impact
