"""How grave a problem is. Harm makes it critical, and standing out from the fleet's chance a warning."""

from collections.abc import Mapping
from math import log2, sqrt

from monitor.core.clock import MINUTE
from monitor.core.events import SEVERITIES, Severity, graver
from monitor.core.sightings import Reading
from monitor.problems.background import Background
from monitor.problems.census import Census
from monitor.problems.evidence import STOPPED
from monitor.problems.harm import HURTS
from monitor.problems.labels import EVERYWHERE
from monitor.problems.records import Alert, OpenProblem, Update
from monitor.problems.register import Register
from monitor.problems.tables import Table

_STOPPED_SIZE = 10.0
_FOLLOWED = 500
"""A critical problem of more alerts than this no longer follows each one's points."""
_AGAIN = 5 * MINUTE
"""After people have heard that a problem is active again, they rest this long, and then ever longer."""


class Judge:
    def __init__(self, register: Register, census: Census, blobs: Mapping[str, bytes]) -> None:
        self._register, self._census = register, census
        self.stored = Table("background", Background, blobs, 1)
        self.background = self.stored.setdefault("", Background())

    def follow(self, alert: Alert, time: int, reading: Reading, departed: bool, update: Update) -> None:
        """Take in the next point of a firing series."""
        problem, course = self._register.of(alert), alert.course
        header = problem.header
        if header.derived != "critical" or len(problem.alerts) <= _FOLLOWED:
            if departed and course.relapses(time):
                alert.is_late, header.stirred_at = header.derived != "info", time
                if not alert.is_late:  # it was chance until now, and may have a cause in common with others
                    update.stirred[problem] = None
            header.mass += course.follow(time, reading, departed)
            self._register.alerts.dirty.add(alert.id)
            if departed := course.last == time:
                alert.peak = max(alert.peak, reading[0])
                update.moved.append(alert)
        if departed:
            header.abnormal_at, header.peak = max(header.abnormal_at, time), max(header.peak, reading[0])
            update.changed[problem] = None

    def judge(self, update: Update) -> None:
        """Raise the severity of the problems that have changed."""
        now, wanted, late = update.time, dict[OpenProblem, Severity](), dict[OpenProblem, None]()
        for alert in update.moved:
            problem, course = self._register.of(alert), alert.course
            header = problem.header
            header.weight, header.hurts = (
                max(header.weight, course.weight),
                header.hurts or course.harm >= HURTS,
            )
            if alert.is_late:
                late[problem] = None
            if alert.ruled or header.derived == "critical" or wanted.get(problem) == "critical":
                continue
            if course.is_grave and not self._is_excused(problem, alert):
                wanted[problem] = "critical"
            elif alert.is_wanted or (course.role == "health" and course.harm == HURTS):
                wanted[problem] = "warning"
        for problem in late:
            self._announce(problem, now)
        for problem in update.changed:
            header, severity = problem.header, wanted.get(problem, "info")
            header.weight = max(header.weight, header.mass / problem.breadth())
            if header.derived == "critical":
                continue
            if header.vanished or problem.near_limit(now):
                severity = "critical"
            elif header.derived == "info" and header.weight >= self._bar(problem):
                severity = graver(severity, "warning")
            if severity != "critical" and header.weight:
                header.level = self.background.count(header.level, header.weight, header.hurts)
                self.stored.dirty.add("")
            if graver(severity, header.derived) != header.derived:
                header.derived, update.escalated[problem] = severity, None

    def ended(self, problem: OpenProblem, alert: Alert) -> None:
        if problem.severity == "info" and alert.kind == "anomaly" and alert.course.began == alert.course.last:
            self.background.spikes[alert.symptom[0]] = self.background.spikes.get(alert.symptom[0], 0.0) + 1
            self.stored.dirty.add("")

    def _bar(self, problem: OpenProblem) -> float:
        return self.background.bar(len(self._census), problem.header.hurts)

    def _announce(self, problem: OpenProblem, now: int) -> None:
        """New departures in an old problem are news once they weigh what a problem of their own must.

        That is unless people have just heard of another problem, which is their likely cause.
        """
        header = problem.header
        late = [a for a in problem.alerts[-_FOLLOWED:] if a.is_late and a.is_active(now)]
        weights = [alert.course.weight for alert in late if alert.course.weight] or [0.0]
        if max(*weights, sum(weights) / sqrt(len(weights))) < self._bar(problem):
            return
        for alert in late:
            alert.is_late = False
            self._register.alerts.dirty.add(alert.id)
        since = min(alert.course.began - 2 * alert.course.step for alert in late)
        others = (p for p in self._register.open.values() if p is not problem and p.header.derived != "info")
        if now >= header.rests_until and not any(other.first >= since for other in others):
            header.news, header.rested = header.news + 1, header.rested + 1
            header.rests_until = now + (_AGAIN << min(header.rested - 1, 8))

    def _is_excused(self, problem: OpenProblem, alert: Alert) -> bool:
        """Traffic is not lost if it has gone to another member, or if it is a quiet day for all."""
        course, metric = alert.course, alert.symptom[0]
        if course.role != "traffic":
            return False
        fallen = problem.symptoms[alert.symptom]
        if not course.sudden and fallen >= max(3, self._census.count(EVERYWHERE, metric) / 2):
            return True
        if (metric, "up") not in problem.symptoms:
            return False
        changes = [a.course.deviation for a in problem.alerts if a.symptom[0] == metric and a.ends_at is None]
        return sum(changes) > sum(change for change in changes if change < 0) / 2


def gravity(problem: OpenProblem) -> float:
    """Orders problems for a budget: by severity, then by breadth, size and duration. It never falls."""
    size = max(problem.header.peak, _STOPPED_SIZE if STOPPED in problem.symptoms else 1.0)
    lasted = max(0, problem.header.abnormal_at - problem.first)
    impact = log2(len(problem.series)) + log2(min(size, 1e6)) + log2(1 + lasted / (5 * MINUTE))
    return 100 * SEVERITIES.index(problem.severity) + impact
