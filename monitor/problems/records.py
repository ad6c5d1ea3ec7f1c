"""What is kept of an open problem and of its alerts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from monitor.core.clock import NEVER, from_datetime
from monitor.core.events import Event, Resolution, Severity
from monitor.core.problems import Member, Problem
from monitor.problems.grouping import STOPPED, Symptom
from monitor.problems.labels import Label


class Alert(msgspec.Struct, array_like=True, gc=False):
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


class Header(msgspec.Struct, omit_defaults=True):
    """What cannot be worked out again from a problem's alerts."""

    id: str
    order: int
    scope: frozenset[Label]
    joined_at: int
    """When it last gained an alert."""
    derived: Severity = "warning"
    """The severity of its alerts for which no rule sets one."""
    peak: float = 0.0
    abnormal_at: int = NEVER
    """When one of its series was last seen outside its band."""
    exposure: float = 0.0
    """The time that its series have spent outside their bands, weighted by their scores."""
    vanished: bool = False
    """It holds a host, or a large part of the fleet, that has stopped."""
    awaited: set[str] = set()
    """Its series that fell silent while they were firing, until it is known why."""
    notified: dict[str, str] = {}
    merged: list[str] = []
    related: dict[str, float] = {}
    """Series that moved without alerting, and their highest scores."""


class OpenProblem:
    """A header, and running totals over the alerts, so that no change walks all of them."""

    def __init__(self, header: Header) -> None:
        self.header, self.id = header, header.id
        self.alerts: list[Alert] = []
        self.series: set[str] = set()
        self.symptoms: dict[Symptom, int] = {}
        self.ruled: set[Severity] = set()
        self.unruled = self.firing = 0
        self.forecasts: list[Alert] = []
        self.first, self.last = -NEVER, NEVER
        """The earliest and the latest start of an alert."""
        self.walked: tuple[int, str | None, list[Member]] = 0, None, []
        """A count of its changes, and who had moved first and its members at that count."""

    def add(self, alerts: Sequence[Alert]) -> None:
        self.alerts += alerts
        self.series.update([alert.series for alert in alerts])
        symptoms = self.symptoms
        for alert in alerts:
            symptoms[alert.symptom] = symptoms.get(alert.symptom, 0) + 1
            if alert.ruled:
                self.ruled.add(alert.severity)
            else:
                self.unruled += 1
            self.firing += alert.ends_at is None
            if alert.reaches_at and not alert.ruled:
                self.forecasts.append(alert)
        starts = [alert.starts_at for alert in alerts]
        self.first, self.last = min(self.first, *starts), max(self.last, *starts)

    def end(self, alert: Alert, event: Event) -> None:
        alert.ends_at, alert.resolution = from_datetime(event.ends_at or event.at), event.resolution
        alert.peak = max(alert.peak, event.peak_score or 0.0)
        self.firing -= 1

    def absorb(self, other: "OpenProblem") -> None:
        ours, theirs = self.header, other.header
        self.add(other.alerts)
        self.alerts.sort(key=lambda alert: alert.order)
        ours.merged += [theirs.id, *theirs.merged]
        ours.scope &= theirs.scope
        ours.derived = "critical" if theirs.derived == "critical" else ours.derived
        ours.peak, ours.abnormal_at = max(ours.peak, theirs.peak), max(ours.abnormal_at, theirs.abnormal_at)
        ours.exposure += theirs.exposure
        ours.vanished |= theirs.vanished
        ours.awaited |= theirs.awaited
        ours.related, ours.notified = theirs.related | ours.related, theirs.notified | ours.notified


@dataclass(slots=True)
class Update:
    """What changed at one time."""

    time: int
    events: list[Event] = field(default_factory=list)
    """Each has its `problem`, and the severity that follows from it."""
    changed: dict[OpenProblem, None] = field(default_factory=dict)
    """The problems that are still open, and have opened, grown or become graver."""
    escalated: list[str] = field(default_factory=list)
    """Earlier alerts, still open, that now count as critical."""
    merged: list[str] = field(default_factory=list)
    """The problems that have become part of another."""
    resolved: list[tuple[Problem, float]] = field(default_factory=list)
    """Each with the gravity that it reached."""
    opened: int = 0
    judged: bool = False
    """Whether the series that had stopped have been judged."""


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
