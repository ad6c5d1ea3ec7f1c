"""Alert events for any kind of unit."""

from typing import Any

import numpy as np

from monitor.config.rules import Policy
from monitor.core.clock import format_duration, to_datetime
from monitor.core.events import ENDINGS, SEVERITIES, Event, Kind, Resolution, incident_id
from monitor.core.series import split_key

_PREFIXES = {"M": 1e6, "G": 1e9, "T": 1e12}


def firing(kind: Kind, key: str, policy: Policy, incident: np.void, at: int, **evidence: Any) -> Event:
    """The event that opens an `INCIDENT`. `evidence` is the summary and any other fields of `Event`."""
    incident["severity"] = SEVERITIES.index(policy.severity or "warning")
    return _event(kind, key, policy, incident, at, status="firing", **evidence)


def resolved(
    kind: Kind, key: str, policy: Policy, incident: np.void, at: int, resolution: Resolution, **evidence: Any
) -> Event:
    """The event that ends an `INCIDENT`. A recovery ends when the calm began."""
    ends_at = int(incident["calm_since"]) if resolution == "recovered" else at
    lasted = format_duration(round(ends_at - int(incident["starts_at"]), -3))
    evidence.setdefault("summary", f"{key} {ENDINGS[resolution].format(lasted)}.")
    ending = {"status": "resolved", "resolution": resolution, "ends_at": to_datetime(ends_at)}
    return _event(kind, key, policy, incident, at, **ending, **evidence)


def readings(row: np.void) -> dict[str, float]:
    """The numbers of a `SCORE` row that an event repeats."""
    return {field: float(row[field]) for field in ("value", "expected", "lower", "upper", "score")}


def figures(*numbers: float) -> list[str]:
    """With three digits, or as many more as it takes to tell the numbers apart."""
    for digits in range(3, 17):
        texts = [_figure(float(f"{number:.{digits}g}"), max(digits, 12)) for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts


def _figure(number: float, digits: int) -> str:
    for prefix, size in _PREFIXES.items():
        if size <= abs(number) < 1000 * size:
            return f"{number / size:.{digits}g}{prefix}"
    return f"{number:,.{digits}g}"


def _event(kind: Kind, key: str, policy: Policy, incident: np.void, at: int, **fields: Any) -> Event:
    name, labels = split_key(key)
    starts_at = int(incident["starts_at"])
    return Event(
        id=incident_id(kind, key, starts_at),
        kind=kind,
        series=key,
        name=name,
        labels=labels,
        at=to_datetime(at),
        starts_at=to_datetime(starts_at),
        severity=SEVERITIES[incident["severity"]],
        peak_score=float(incident["peak"]) or None,
        peak_deviation=float(incident["deviation"]) or None,
        runbook=policy.runbook,
        **fields,
    )
