"""`pipeline` events, which are about the monitor itself. The daemon and `replay` both make them."""

from msgspec.structs import replace

from monitor.core.clock import MINUTE, to_datetime
from monitor.core.events import Event, Severity, incident_id
from monitor.core.series import series_key

LINGER = 10 * MINUTE
"""How long an alert about single refusals or losses stays open after the last."""
NAME = "monitor_pipeline"


def pipeline_fault(cause: str, group: str, summary: str, time: int, severity: Severity = "warning") -> Event:
    labels = {"cause": cause, "group": group}
    key, at = series_key(NAME, labels), to_datetime(time)
    return Event(
        id=incident_id("pipeline", key, time),
        status="firing",
        kind="pipeline",
        series=key,
        name=NAME,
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
