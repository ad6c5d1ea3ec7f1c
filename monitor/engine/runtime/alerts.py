"""Alert events for any kind of unit."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from monitor.config.rules import Policy
from monitor.core.clock import format_duration, to_datetime
from monitor.core.events import ENDINGS, SEVERITIES, Event, Kind, Resolution, Severity, Status, incident_id
from monitor.core.scores import SCORE
from monitor.core.series import split_key
from monitor.core.text import figures as figures
from monitor.engine.runtime.incidents import INCIDENT


class Alarm(NamedTuple):
    """A sort of alert. A rule may give it another severity, and an explanation another shape."""

    kind: Kind
    severity: Severity = "warning"
    shape: str | None = None


def reader(dtype: np.dtype, *fields: str) -> Callable[[np.void], tuple]:
    """Gives these fields of a record as Python's own numbers, for a third of what it costs one by one."""
    pick = itemgetter(*map(list(dtype.names or ()).index, fields))
    return lambda record: pick(record.item())


_read_row = reader(SCORE, "value", "expected", "lower", "upper", "score")
_read_incident = reader(INCIDENT, "starts_at", "peak", "deviation", "severity")


def firing(alarm: Alarm, key: str, policy: Policy, incident: np.void, at: int, **evidence: Any) -> Event:
    """The event that opens an `INCIDENT`. `evidence` is the summary and any other fields of `Event`."""
    incident["severity"] = SEVERITIES.index(policy.severity or alarm.severity)
    return _event(alarm, key, policy, incident, at, "firing", evidence)


def resolved(
    alarm: Alarm, key: str, policy: Policy, incident: np.void, at: int, how: Resolution, **evidence: Any
) -> Event:
    """The event that ends an `INCIDENT`. A recovery ends when the calm began."""
    ends_at = int(incident["calm_since"]) if how == "recovered" else at
    lasted = format_duration(round(ends_at - int(incident["starts_at"]), -3))
    evidence.setdefault("summary", f"{key} {ENDINGS[how].format(lasted)}.")
    ending = {"resolution": how, "ends_at": to_datetime(ends_at)}
    return _event(alarm, key, policy, incident, at, "resolved", ending | evidence)


def readings(row: np.void) -> dict[str, float | None]:
    """The numbers of a `SCORE` row that an event repeats. A point that was not judged has no band."""
    value, expected, lower, upper, score = _read_row(row)
    if lower != lower:
        lower = upper = None
    return {"value": value, "expected": expected, "lower": lower, "upper": upper, "score": score}


def _event(
    alarm: Alarm, key: str, policy: Policy, incident: np.void, at: int, status: Status, fields: dict[str, Any]
) -> Event:
    name, labels = split_key(key)
    fields.setdefault("shape", alarm.shape)
    starts_at, peak, deviation, severity = _read_incident(incident)
    return Event(
        id=incident_id(alarm.kind, key, starts_at),
        status=status,
        kind=alarm.kind,
        series=key,
        name=name,
        labels=labels,
        at=to_datetime(at),
        starts_at=to_datetime(starts_at),
        severity=SEVERITIES[severity],
        peak_score=peak or None,
        peak_deviation=deviation or None,
        runbook=policy.runbook,
        **fields,
    )
