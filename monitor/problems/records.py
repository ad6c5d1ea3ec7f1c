"""What is kept of an open problem and of its alerts."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR, NEVER
from monitor.core.events import Event, Resolution, Role, Severity, graver
from monitor.core.feedback import Judged
from monitor.core.problems import Member, Problem, Suspect
from monitor.problems.evidence import STOPPED, Pattern, Symptom, Tie, joined
from monitor.problems.harm import Course
from monitor.problems.labels import EVERYWHERE, HOSTS, SERVICES, Census, Label, labels_of

SKETCHED, FOLLOWED = 50, 500
"""So many of a problem's alerts keep their sketches and ties, and have their every point weighed."""
_LIMIT_NEAR = HOUR


class Life(msgspec.Struct, array_like=True, gc=False):
    """Of a series."""

    first: int
    counted: bool = True
    """It reports, or its stop is recent or has an open alert."""
    stopped: int | None = None
    """The time of its last point, while it is silent."""
    habit: int = NEVER
    """When it last stopped for hours and then came back."""
    returns: list[int] = []
    """When it did come back, in the last week."""


class Alert(msgspec.Struct, array_like=True, gc=False):
    """Stored by position: only append."""

    id: str
    problem: str
    """As its events name it, even after that problem has been merged into another."""
    order: int
    kind: str
    series: str
    symptom: Symptom
    summary: str
    starts_at: int
    moved_at: int
    """When its score began to rise."""
    seen_at: int
    severity: Severity
    ruled: bool
    """Whether a rule set its severity."""
    peak: float
    ends_at: int | None = None
    resolution: Resolution | None = None
    reaches_at: int | None = None
    course: Course = msgspec.field(default_factory=Course)
    home: Label = EVERYWHERE
    ties: frozenset[Tie] = frozenset()
    sketch: bytes = b""
    is_wanted: bool = False
    """The user has asked to hear of this series, or has just had its all-clear. Chance is no excuse."""
    is_late: bool = False
    """It departed when its problem had long been told, and people have not heard of that."""
    judged: Judged | None = None

    @property
    def wobble(self) -> NDArray[np.float64] | None:
        """Its sketch, turned the way that the series moved."""
        sign = -1.0 if self.symptom[1] == "down" else 1.0
        return sign * np.frombuffer(self.sketch, np.int8).astype(np.float64) if self.sketch else None

    @property
    def at_worst(self) -> "Alert":
        """As it was in its most harmful departure."""
        earlier = self.course.earlier
        is_past = earlier and earlier.harm > self.course.harm
        return msgspec.structs.replace(self, course=earlier) if is_past else self

    def is_active(self, now: int) -> bool:
        return self.ends_at is None and not self.course.relapses(now)

    def pattern(self, labels: frozenset[Label]) -> Pattern:
        start, course = self.starts_at, self.course
        days = {(f"like {ago}", 0, inf) for ago in range(course.like.bit_length()) if course.like >> ago & 1}
        where = labels, {self.symptom: 1}, {self.home}
        return Pattern(*where, start, start, [self], course.step, self.seen_at, self.ties | days, self.wobble)


class OpenProblem(msgspec.Struct, omit_defaults=True, eq=False, dict=True):
    """Its fields are stored, since they cannot be worked out again from its alerts."""

    id: str
    order: int
    scope: frozenset[Label]
    joined_at: int
    """When it last gained an alert."""
    derived: Severity = "warning"
    """The severity of its alerts for which no rule sets one."""
    peak: float = 0.0
    abnormal_at: int = NEVER
    stirred_at: int = NEVER
    """When one of its series was last seen outside its band, and when one last left it again."""
    mass: float = 0.0
    """The sum of its points' weights."""
    weight: float = 0.0
    """That of its heaviest alert or, if it is more, the mass over its breadth."""
    level: int = 0
    """How far the background has counted it."""
    hurts: bool = False
    vanished: bool = False
    """It holds a host, or a large part of the fleet, that has stopped."""
    awaited: set[str] = set()
    """Its series that fell silent while they were firing, until it is known why."""
    notified: dict[str, str] = {}
    merged: list[str] = []
    related: dict[str, float] = {}
    """Series that moved without alerting, and their highest scores."""
    headline: str = ""
    """Its harm, in its users' words."""
    suspects: list[Suspect] = []
    reviewed: tuple[int, int] = (0, NEVER)
    """How many alerts it had when those two were worked out, and when that was."""
    named: list[dict[str, str]] = []
    """The first suspects that people have been given."""
    news: int = 0
    """Goes up when people should hear of it again."""
    rests_until: int = NEVER

    def __post_init__(self) -> None:
        """Running totals over the alerts, so that no change walks all of them."""
        self.alerts: list[Alert] = []
        self.series: set[str] = set()
        self.symptoms: dict[Symptom, int] = {}
        self.homes: set[Label] = set()
        self.judged: dict[str, set[tuple[Symptom, Role]]] = {}
        """By problem that was marked wrong: those of its symptoms that this one has."""
        self.sketch: NDArray[np.float64] | None = None
        self._sketched, self.alike = 0.0, 1.0
        """The second is 1 if its series wobble apart, and their number if they all say the same thing."""
        self._joined: tuple[list[tuple[int, int, int]], list[Pattern]] = [], []
        """Which alerts `pattern` last joined, and what that gave."""
        self.ruled: set[Severity] = set()
        self.unruled = self.weighed = self.firing = 0
        self.forecasts: list[Alert] = []
        self.first, self.last = -NEVER, NEVER
        """The earliest and the latest start of an alert."""
        self.walked: tuple[int, str | None, list[Member]] = 0, None, []
        """A count of its changes, and who had moved first and its members at that count."""

    @property
    def severity(self) -> Severity:
        return graver(*self.ruled, self.derived if self.unruled else "info")

    def follows(self, role: Role) -> bool:
        """Whether points of such a series are weighed. In a storm, only while they could make it graver."""
        if len(self.alerts) <= FOLLOWED or self.derived == "info" or role == "health":
            return True
        return self.derived != "critical" and role not in ("resource", "other")

    def repeats(self, judged: Judged) -> bool:
        """Whether it has most symptoms of a problem that was marked wrong. Load needs its traffic too."""
        found = self.judged[judged.problem]
        has_traffic = any(role == "traffic" for _, role in found)
        return 2 * len(found) > judged.symptoms and (has_traffic or not judged.traffic)

    def pattern(self, now: int, fresh: bool) -> Pattern:
        """Of the alerts that were last active, so that a problem does not attract whatever it once held."""
        is_large = len(self.alerts) > FOLLOWED
        active = self.alerts[:SKETCHED] if is_large else self.alerts
        active = [alert for alert in active if not alert.course.relapses(self.abnormal_at)] or active
        state = [(alert.order, alert.course.like, alert.course.step) for alert in active]
        known, parts = self._joined if state[: len(self._joined[0])] == self._joined[0] else ([], [])
        if added := [alert.pattern(labels_of(alert.series)) for alert in active[len(known) :]]:
            self._joined = state, [joined(parts + added)]
        pattern = replace(self._joined[1][0], items=[self], fresh=fresh)
        if is_large:
            pattern.scope, pattern.symptoms, pattern.homes = self.scope, self.symptoms, self.homes
            pattern.last = self.last
        pattern.active_at = now if STOPPED in self.symptoms and self.firing else self.abnormal_at
        if self.derived == "info" and self.stirred_at > pattern.last:
            pattern.first = pattern.last = self.stirred_at
        return pattern

    def is_wide(self, census: Census) -> bool:
        """Whether it reaches beyond one host or service, as a holiday does."""
        parts = (label for label in self.scope if label[0] in HOSTS or label[0] in SERVICES)
        return len(self.homes) > 1 and all(census.count(label) >= len(census) for label in parts)

    def near_limit(self, now: int) -> Alert | None:
        ahead = (alert for alert in self.forecasts if alert.ends_at is None and alert.reaches_at)
        return next((alert for alert in ahead if (alert.reaches_at or 0) - now <= _LIMIT_NEAR), None)

    def add(self, alerts: Sequence[Alert]) -> None:
        self.alerts += alerts
        starts = [alert.starts_at for alert in alerts]
        self.first, self.last = min(self.first, *starts), max(self.last, *starts)
        for alert in alerts:
            self.symptoms[alert.symptom] = self.symptoms.get(alert.symptom, 0) + 1
            self.series.add(alert.series)
            self.homes.add(alert.home)
            if alert.ruled:
                self.ruled.add(alert.severity)
            else:
                self.unruled += 1
            self.firing += alert.ends_at is None
            self.weighed += alert.kind == "anomaly" and not alert.course.evidence
            if alert.kind == "limit" and not alert.ruled:
                self.forecasts.append(alert)
            if alert.judged:
                self.judged.setdefault(alert.judged.problem, set()).add((alert.symptom, alert.course.role))
            if alert.sketch and (wobble := alert.wobble) is not None:
                self.sketch = wobble if self.sketch is None else self.sketch + wobble
                self._sketched += float(wobble @ wobble)
                self.alike = max(float(self.sketch @ self.sketch) / self._sketched, 1.0)

    def absorb(self, other: "OpenProblem") -> None:
        self.add(other.alerts)
        self.alerts.sort(key=lambda alert: alert.order)
        self.merged += [other.id, *other.merged]
        self.scope &= other.scope
        self.derived, self.mass = graver(self.derived, other.derived), self.mass + other.mass
        for name in ("peak", "abnormal_at", "stirred_at", "weight", "level", "hurts", "vanished", "news"):
            setattr(self, name, max(getattr(self, name), getattr(other, name)))
        self.awaited |= other.awaited
        self.named += other.named
        self.related, self.notified = other.related | self.related, other.notified | self.notified


class Update(msgspec.Struct):
    """What changed at one time."""

    time: int
    events: list[Event] = []
    """Each has its `problem`, and the severity that follows from it."""
    changed: dict[OpenProblem, None] = {}
    """The problems that are still open, and have opened, grown or become graver."""
    escalated: dict[OpenProblem, None] = {}
    """Those of them whose open alerts may now count as graver than they were."""
    merged: list[str] = []
    """The problems that have become part of another."""
    resolved: list[tuple[Problem, float]] = []
    """Each with the gravity that it reached."""
    opened: int = 0
    judged: bool = False
    """Whether the series that had stopped have been judged."""
    outage: set[str] = set()
    """Those of them that are part of an outage."""
    moved: list[Alert] = []
    """The alerts that are new, or have had an abnormal point."""
    stirred: dict[OpenProblem, None] = {}
    """The problems that must be compared with the others again."""


def symptom_of(event: Event, metric: str) -> Symptom:
    if event.kind == "no_data":
        return STOPPED
    if event.kind == "limit":
        return metric, "nearing its limit" if event.shape == "forecast" else "at its limit"
    if event.shape in ("frozen", "noisy"):
        return metric, event.shape
    if event.value is None or event.expected is None or event.contributors or event.value == event.expected:
        return metric, "unusual"
    return metric, "up" if event.value > event.expected else "down"
