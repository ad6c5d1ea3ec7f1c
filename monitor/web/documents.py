"""The JSON that the page draws. The API serves it and the report embeds it."""

from itertools import compress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import MinDeviation
from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.core.clock import NEVER, format_duration, to_datetime
from monitor.core.delivery import Notice
from monitor.core.problems import Problem
from monitor.core.scores import Description, State
from monitor.core.series import split_key
from monitor.prometheus.span import Span
from monitor.web.archive import Incident

Document = dict[str, Any]

SEVERITY_ORDER = {"critical": 0, "warning": 1, "info": 2}
_LEVELS = ("value", "expected", "lower", "upper")
_SCORE_DECIMALS = 3
_RESOLUTION_DIGITS = 5
"""A chart's numbers keep this many digits of their spread."""
_JOINED_STEPS = 2.5
_DOWNSAMPLED_STEPS = 1.5
"""Points further apart than so many steps have a gap between them, or points that were left out."""
_FROM_FIRING = (
    *("id", "kind", "series", "name", "labels", "severity", "summary", "shape", "score", "starts_at", "at"),
    *("detectors", "contributors", "runbook", "problem", "reaches_at", "change", "role", *_LEVELS),
)

REASONS = {state.label: state.reason for state in State} | {
    "no_data": "No point has arrived lately.",
    "stopped": "No point has arrived lately, or none since the monitor started. Its next one is judged.",
    "ignored": "A rule with `ignore` turns its points away, so it is not judged.",
}


def series(key: str, state: str, firing: bool, last: np.void | None, score: float) -> Document:
    """One line of the list of series. NaN, like None, is written as null."""
    name, labels = split_key(key)
    return {
        "series": key,
        "name": name,
        "labels": labels,
        "state": state,
        "firing": bool(firing),
        "at": None if last is None else to_datetime(last["time"]),
        **{level: None if last is None else float(last[level]) for level in _LEVELS},
        "score": None if last is None else round(float(score), _SCORE_DECIMALS),
        "verdict": f"{last['verdict']:08x}" if last is not None and last["verdict"] else None,
    }


def incident(incident: Incident, peak: float = 0.0) -> Document:
    """The firing event's account of an incident, and how it ended. `peak` is a score seen since."""
    firing, resolved = incident
    highest = max(peak, firing.score or 0, (resolved or firing).peak_score or 0)
    return {
        **{field: getattr(firing, field) for field in _FROM_FIRING},
        "peak_score": round(highest, _SCORE_DECIMALS) or None,
        "status": (resolved or firing).status,
        "ends_at": resolved and (resolved.ends_at or resolved.at),
        "resolution": resolved and resolved.resolution,
    }


def gravity(problem: Problem) -> tuple:
    """Sorts the gravest first."""
    return SEVERITY_ORDER[problem.severity], -problem.size, -(problem.peak_score or 0), problem.starts_at


def brief(notice: Notice) -> Document:
    """A storm's notice holds thousands of ids, of which readers need only the count."""
    return msgspec.structs.asdict(notice) | {"incidents": notice.count, "ended": len(notice.ended)}


def model(description: Description | None) -> Document | None:
    if description is None:
        return None
    return {
        "step": format_duration(description.step) if description.step > 0 else None,
        "seasons": [format_duration(season) for season in description.seasons],
        "counter": bool(description.counter),
        "points": int(description.points),
        "unit": description.unit,
    }


def rules(settings: Settings, key: str, declared_unit: str = "") -> Document:
    """What the rules set for a series: as the configuration writes it, and as numbers for the page."""
    name, labels = split_key(key)
    policy = settings.policies.of(name, labels)
    given = {field.encode_name: getattr(policy, field.name) for field in msgspec.structs.fields(policy)}
    given["ephemeral_labels"] = None  # a long list that every series has, and that says nothing of this one
    meaning = settings.policies.meaning(name, labels, declared_unit)
    least = policy.min_deviation or MinDeviation()
    bounds = (policy.limit.min, policy.limit.max) if policy.limit else ()
    return {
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


def points(rows: NDArray[np.void]) -> Document:
    """Scored rows as columns, with time in epoch milliseconds."""
    labels, score = [state.label for state in State], rows["score"].astype(np.float64)
    rounded = score.round(_SCORE_DECIMALS)
    return {
        "time": rows["time"].tolist(),
        **levels(**{level: rows[level] for level in _LEVELS}),
        "score": np.where(score > 1, rounded.clip(1 + 10**-_SCORE_DECIMALS), rounded).tolist(),
        "state": [labels[state] for state in rows["state"].tolist()],
    }


def history(description: Description | None, before: int) -> Document:
    """The model's coarse history, as far as the latest points do not cover it."""
    if description is None:
        return {"time": [], "value": []}
    earlier = description.history_time < before
    return {
        "time": description.history_time[earlier].tolist(),
        **levels(value=description.history_value[earlier]),
    }


def chart(rows: NDArray[np.void], step: int, width: int = 0, run_ends: NDArray | None = None) -> Document:
    """One series' rows, to be drawn. A point is `joined` to the one before only if nothing lies between.

    Rows that were downsampled into buckets of `width` also give ranges. `run_ends` has the times of points
    that end a run of equal ones.
    """
    time = rows["time"]
    joined = np.diff(time, prepend=NEVER) <= step * (_DOWNSAMPLED_STEPS if width else _JOINED_STEPS)
    if run_ends is not None and not width:
        joined |= np.isin(time, run_ends) & (np.diff(rows["value"], prepend=np.nan) == 0)
    document = {"step": step, "points": points(rows) | {"joined": joined.astype(int).tolist()}, "ranges": []}
    if width and len(rows):
        first = np.flatnonzero(np.diff(time // width, prepend=NEVER))
        low, lower = (np.fmin.reduceat(rows[name], first) for name in ("value", "lower"))
        high, upper = (np.fmax.reduceat(rows[name], first) for name in ("value", "upper"))
        document["ranges"] = [
            ranges(time[first] // width * width, width, low, high, lower=lower, upper=upper)
        ]
    return document


def ranges(time: NDArray[np.int64], width: int, low: NDArray, high: NDArray, **band: NDArray) -> Document:
    """The lowest and highest value in each interval that starts at `time`."""
    known = np.isfinite(low) & np.isfinite(high)
    columns = {name: column[known] for name, column in ({"low": low, "high": high} | band).items()}
    return {"width": int(width), "time": time[known].tolist(), **levels(**columns)}


def stored(span: Span | None) -> Document:
    """What Prometheus has of a series, as points or as ranges."""
    if span is None:
        return {"points": None, "ranges": []}
    if span.width:
        none: Document = {"time": [], "value": [], "joined": []}
        return {"points": none, "ranges": [ranges(span.time, span.width, span.low, span.high)]}
    gaps = np.diff(span.time)
    joined = [0, *(gaps <= _JOINED_STEPS * np.median(gaps)).astype(int).tolist()] if len(gaps) else [0]
    return {"points": {"time": span.time.tolist(), **levels(value=span.low), "joined": joined}, "ranges": []}


def learned_ranges(description: Description, start: int, end: int) -> list[Document]:
    time, width = description.history_time, description.history_width
    if not width:
        return []
    shown = (time + width >= start) & (time <= end)
    return [ranges(time[shown], width, description.history_low[shown], description.history_high[shown])]


def beside_line(layer: Document, points: Document) -> Document:
    """Those of the ranges that no line between the points passes through."""
    time, starts = np.array(points["time"], np.int64), np.array(layer["time"], np.int64)
    joined = np.flatnonzero(points["joined"])
    following = np.searchsorted(time[joined], starts)
    bare = np.append(time[joined - 1], -NEVER)[following] >= starts + layer["width"]
    return layer | {name: list(compress(layer[name], bare)) for name in ("time", "low", "high")}


def forecast(description: Description, latest: NDArray[np.void]) -> Document | None:
    """None while the latest row is outside its band, as the forecast would then mislead."""
    if ((latest["value"] < latest["lower"]) | (latest["value"] > latest["upper"])).any():
        return None
    band = {name: getattr(description, f"ahead_{name}") for name in _LEVELS[1:]}
    return {"time": description.ahead_time.tolist(), **levels(**band)}


def levels(**columns: NDArray) -> dict[str, list[float]]:
    """Rounded to places that keep the first column's ordinary differences, whatever their size and offset."""
    numbers = {name: column.astype(np.float64) for name, column in columns.items()}
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(next(iter(numbers.values()))))
        steps = steps[np.isfinite(steps) & (steps > 0)]
        if len(steps) > 2:
            decimals = max(0, _RESOLUTION_DIGITS - 1 - int(np.log10(np.median(steps))))
            for name, column in numbers.items():
                rounded = column.round(decimals)
                numbers[name] = np.where(np.isfinite(rounded), rounded, column)
    return {name: column.tolist() for name, column in numbers.items()}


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
