"""Alert events: the event log's records and the webhook's payload. `pipeline` ones are about the monitor."""

import hashlib
from datetime import datetime
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from monitor.core.clock import MINUTE, to_datetime
from monitor.core.series import series_key

Status = Literal["firing", "resolved"]
Kind = Literal["anomaly", "no_data", "limit", "pipeline"]
Severity = Literal["info", "warning", "critical"]
Role = Literal["health", "errors", "latency", "traffic", "resource", "other"]
Resolution = Literal["recovered", "new_normal", "data_stopped"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""From the least to the gravest."""
ENDINGS: dict[Resolution, str] = {
    "recovered": "is back to normal after {}",
    "new_normal": "has not recovered after {}; its present behaviour now counts as normal",
    "data_stopped": "is no longer watched, {} after the incident began",
}
LINGER = 10 * MINUTE
"""How long an alert about single refusals or losses stays open after the last."""
PIPELINE = "monitor_pipeline"


class Event(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One end of an incident. Both ends carry the same `id`."""

    id: str
    status: Status
    kind: Kind
    series: str
    name: str
    labels: dict[str, str]
    at: datetime
    starts_at: datetime
    ends_at: datetime | None = None
    value: float | None = None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    score: float | None = None
    summary: str
    severity: Severity = "warning"
    late: bool = False
    url: str | None = None
    resolution: Resolution | None = None
    shape: str | None = None
    """What the anomaly looks like, such as `spike` or `frozen`."""
    detectors: dict[str, float] = {}
    """What each detector saw at the deciding point."""
    contributors: dict[str, float] = {}
    """For a unit of several channels: each responsible one's share, largest first."""
    runbook: str | None = None
    peak_score: float | None = None
    """The incident's highest score so far."""
    peak_deviation: float | None = None
    """The value less the expected one, at its furthest so far."""
    problem: str | None = None
    """An id shared by the alerts of one cause."""
    reaches_at: datetime | None = None
    """For a `limit`: when the value is forecast to reach it, or when it did."""
    change: str | None = None
    """The note of a marked change that came shortly before the incident."""
    role: Role = "other"
    """What the series means for a service."""


def graver(*severities: Severity) -> Severity:
    return max(severities, key=SEVERITIES.index)


def raised(escalated: Severity | bool) -> Severity:
    """Stored state may say only whether something became critical."""
    return "critical" if escalated is True else escalated or "info"


def incident_id(kind: Kind, series: str, starts_at: int) -> str:
    """The same incident gets the same id in every run and on every replica."""
    return hashlib.blake2b(f"{kind} {starts_at} {series}".encode(), digest_size=12).hexdigest()


def is_revision(event: Event, known: Event) -> bool:
    """A limit's forecast fires again, under its id, when its time has moved."""
    return event.kind == "limit" and event.shape == "forecast" and event.at > known.at


def pipeline_fault(cause: str, group: str, summary: str, time: int, severity: Severity = "warning") -> Event:
    labels = {"cause": cause, "group": group}
    key, at = series_key(PIPELINE, labels), to_datetime(time)
    return Event(
        id=incident_id("pipeline", key, time),
        status="firing",
        kind="pipeline",
        series=key,
        name=PIPELINE,
        labels=labels,
        at=at,
        starts_at=at,
        summary=summary,
        severity=severity,
    )


def pipeline_mended(fault: Event, time: int) -> Event:
    at = to_datetime(time)
    summary = f"The monitor's pipeline is sound again ({fault.labels['cause'].replace('_', ' ')})."
    return replace(fault, status="resolved", resolution="recovered", at=at, ends_at=at, summary=summary)


def series_limit_summary(limit: int, memory: int | None = None) -> str:
    if memory:
        cause = f"the {memory / 1e9:.1f} GB of memory that the monitor may use hold only {limit}"
        return f"New series are refused, because {cause}. Drop labels or give it more."
    return f"New series are refused, because limits.series is {limit}. Drop labels or raise it."
