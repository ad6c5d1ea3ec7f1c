"""Alert events for any kind of unit."""

from typing import Any, get_args

import numpy as np

from monitor.config.rules import Policy
from monitor.core.clock import format_duration, to_datetime
from monitor.core.events import Event, Kind, Resolution, Severity, incident_id
from monitor.core.series import split_key

_SEVERITIES: tuple[Severity, ...] = get_args(Severity)
_PREFIXES = {"M": 1e6, "G": 1e9, "T": 1e12}
_ENDINGS: dict[Resolution, str] = {
    "recovered": "is back to normal after {}",
    "new_normal": "has not recovered after {}; its present behaviour now counts as normal",
    "data_stopped": "is no longer watched, {} after the incident began",
}


def firing(kind: Kind, key: str, policy: Policy, incident: np.void, at: int, **evidence: Any) -> Event:
    """The event that opens an `INCIDENT`. `evidence` is the summary and any other fields of `Event`."""
    incident["severity"] = _SEVERITIES.index(policy.severity or "warning")
    return _event(kind, key, policy, incident, at, status="firing", **evidence)


def resolved(
    kind: Kind, key: str, policy: Policy, incident: np.void, at: int, resolution: Resolution, **evidence: Any
) -> Event:
    """The event that ends an `INCIDENT`. A recovery ends when the calm began."""
    ends_at = int(incident["calm_since"]) if resolution == "recovered" else at
    lasted = format_duration(round(ends_at - int(incident["starts_at"]), -3))
    evidence.setdefault("summary", f"{key} {_ENDINGS[resolution].format(lasted)}.")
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
        severity=_SEVERITIES[incident["severity"]],
        peak_score=float(incident["peak"]) or None,
        peak_deviation=float(incident["deviation"]) or None,
        runbook=policy.runbook,
        **fields,
    )
