"""The JSON that the page draws. The API serves it and the report embeds it."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.config.rules import MinDeviation
from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.core.clock import NEVER, format_duration, to_datetime
from monitor.core.delivery import Notice, Standing
from monitor.core.events import Event
from monitor.core.problems import Problem
from monitor.core.scores import Description, State
from monitor.core.series import split_key
from monitor.metrics.live import STATES, SeriesTable

Document = dict[str, Any]

SEVERITY_ORDER = {"critical": 0, "warning": 1, "info": 2}
LEVELS = ("value", "expected", "lower", "upper")
SCORE_DECIMALS = 3
_IDENTITY = ("id", "kind", "series", "name", "labels", "role", "shape", "starts_at", "runbook", "change")
_SEEN = ("at", "summary", "score", "reaches_at", *LEVELS)

REASONS = {state.label: state.reason for state in State} | {
    "no_data": "No point has arrived lately.",
    "stopped": "No point has arrived lately. Its next one is judged.",
    "ignored": "A rule with `ignore` turns its points away, so it is not judged.",
    "waiting": "No point has arrived since the monitor started. Its next one is judged.",
}


def series(key: str, state: str, firing: bool, last: np.void | None) -> Document:
    """One line of the list of series. NaN, like None, is written as null."""
    name, labels = split_key(key)
    return {
        "series": key,
        "name": name,
        "labels": labels,
        "state": state,
        "firing": bool(firing),
        "at": None if last is None else to_datetime(last["time"]),
        **{level: None if last is None else float(last[level]) for level in LEVELS},
        "score": None if last is None else round(float(last["score"]), SCORE_DECIMALS),
        "verdict": f"{last['verdict']:08x}" if last is not None and last["verdict"] else None,
    }


def lines(table: SeriesTable) -> list[Document]:
    rows = zip(table.keys, table.states, table.firing, table.heads["last"], strict=True)
    return [
        series(key, STATES[state], firing, None if last["time"] == NEVER else last)
        for key, state, firing, last in rows
    ]


def joined(lines: list[Document]) -> Document:
    """One series' lines as one. The replica that scores it has its points, and the leader its `no_data`."""
    line = max(lines, key=lambda each: each["at"] is not None)
    silent = any(each["state"] == "no_data" for each in lines)
    return line | {"state": "no_data", "firing": True} if silent else line


def present(settings: Settings, event: Event, standing: Standing | None) -> Event:
    """With the severity and the highest score that its incident has by now."""
    highest = max(event.score or 0, event.peak_score or 0, (standing and standing.peak_score) or 0)
    has_risen = standing and standing.severity != event.severity and not is_ruled(settings, event)
    severity = standing.severity if standing and has_risen else event.severity
    return replace(event, peak_score=highest, severity=severity)


def incident(
    settings: Settings, firing: Event, resolved: Event | None, standing: Standing | None
) -> Document:
    """An incident as it stands, for every view. What the alert saw is of the time `at`."""
    latest = resolved or firing
    now = present(settings, replace(firing, peak_score=latest.peak_score), standing)
    return {
        **{field: getattr(firing, field) for field in (*_IDENTITY, "detectors", "contributors")},
        **{field: getattr(firing, field) if firing.status == "firing" else None for field in _SEEN},
        "severity": now.severity,
        "problem": standing.problem if standing else None,
        "notified": standing.notified if standing else {},
        "peak_score": round(now.peak_score or 0, SCORE_DECIMALS) or None,
        "status": latest.status,
        "ends_at": resolved and (resolved.ends_at or resolved.at),
        "resolution": resolved and resolved.resolution,
    }


def is_ruled(settings: Settings, event: Event) -> bool:
    """Whether an alert keeps its own severity, whatever its problem's is."""
    return event.shape == "crossed" or bool(settings.policies.of(event.name, event.labels).severity)


def gravity(problem: Problem) -> tuple:
    """Sorts the gravest first."""
    return SEVERITY_ORDER[problem.severity], -problem.size, -(problem.peak_score or 0), problem.starts_at


def notices(lines: Iterable[Notice]) -> list[Document]:
    """A storm's line holds thousands of ids, of which readers need only the count."""
    return [
        msgspec.structs.asdict(line)
        | {"incidents": line.count, "ended": len(line.ended)}
        | {"series": line.incidents[0] if line.outcome == "verdict" and not line.problem else None}
        for line in lines
        if line.outcome not in ("queued", "unrouted")
    ]


def learned(settings: Settings, key: str, description: Description | None) -> Document:
    """A series' model, and its rules: as the configuration writes it, and as numbers for the page."""
    name, labels = split_key(key)
    policy = settings.policies.of(name, labels)
    given = {field.encode_name: getattr(policy, field.name) for field in msgspec.structs.fields(policy)}
    given["ephemeral_labels"] = None  # a long list that every series has, and that says nothing of this one
    meaning = settings.policies.meaning(name, labels, description.unit if description else "")
    least = policy.min_deviation or MinDeviation()
    bounds = (policy.limit.min, policy.limit.max) if policy.limit else ()
    model = description and {
        "step": format_duration(description.step) if description.step > 0 else None,
        "seasons": [format_duration(season) for season in description.seasons],
        "counter": bool(description.counter),
        "points": int(description.points),
        "unit": description.unit,
    }
    return {
        "model": model,
        "channels": description.channels if description else [],
        "rule": {setting: _written(value) for setting, value in given.items() if value is not None},
        "role": {"name": meaning.role, "why": meaning.why, "evidence": meaning.evidence},
        "presets": settings.policies.presets_of(name, labels),
        "limits": [bound for bound in bounds if np.isfinite(bound)],
        "tuning": {
            "sensitivity": policy.sensitivity or 1.0,
            "direction": policy.direction or "both",
            "for": format_duration(policy.hold or 0),
            "absolute": least.absolute,
            "relative": least.relative,
        },
    }


def _written(value: Any) -> str:
    match value:
        case Duration():
            return format_duration(value)
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}"
        case tuple():
            return "; ".join(map(_written, value)) or "none"
        case msgspec.Struct():
            fields = msgspec.structs.asdict(value).items()
            given = ((name, item) for name, item in fields if item not in (None, np.inf, -np.inf))
            return ", ".join(f"{name} {_written(item)}" for name, item in given)
    return str(value)
