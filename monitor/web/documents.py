"""The JSON that the page draws. The API serves it and the report embeds it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import format_duration, to_datetime
from monitor.core.scores import Description, State
from monitor.core.series import split_key
from monitor.metrics.incidents import Incident

Document = dict[str, Any]

_LEVELS = ("value", "expected", "lower", "upper")
_SCORE_DECIMALS = 3
_RESOLUTION_DIGITS = 5
"""A chart's numbers keep this many digits of their spread."""

REASONS = {state.label: state.reason for state in State} | {"no_data": "No point has arrived lately."}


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
    }


def incident(incident: Incident) -> Document:
    """The firing event's account of an incident, and how it ended."""
    firing, resolved = incident.firing, incident.resolved
    told = ("id", "kind", "series", "name", "labels", "severity", "summary", "shape", "score", "starts_at")
    return {
        **{field: getattr(firing, field) for field in (*told, "at", "detectors", "contributors", "runbook")},
        "status": (resolved or firing).status,
        "ends_at": resolved and (resolved.ends_at or resolved.at),
        "resolution": resolved and resolved.resolution,
    }


def model(description: Description | None) -> Document | None:
    if description is None:
        return None
    return {
        "step": format_duration(description.step) if description.step > 0 else None,
        "seasons": [format_duration(season) for season in description.seasons],
        "counter": bool(description.counter),
        "points": int(description.points),
    }


def points(rows: NDArray[np.void]) -> Document:
    """Scored rows as columns, with time in epoch milliseconds."""
    decimals = _decimals(rows["value"])
    labels = [state.label for state in State]
    return {
        "time": rows["time"].tolist(),
        **{level: _rounded(rows[level], decimals) for level in _LEVELS},
        "score": _rounded(rows["score"], _SCORE_DECIMALS),
        "state": [labels[state] for state in rows["state"].tolist()],
    }


def history(description: Description | None, before: int) -> Document:
    """The model's coarse history, as far as the trace does not cover it."""
    if description is None:
        return {"time": [], "value": []}
    earlier = description.history_time < before
    values = description.history_value[earlier]
    return {"time": description.history_time[earlier].tolist(), "value": _rounded(values, _decimals(values))}


def _decimals(values: NDArray[np.float64]) -> int | None:
    """Decimal places that keep the ordinary differences between values, whatever their size and offset."""
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(values))
    steps = steps[np.isfinite(steps) & (steps > 0)]
    return max(0, _RESOLUTION_DIGITS - 1 - int(np.log10(np.median(steps)))) if len(steps) > 2 else None


def _rounded(column: NDArray, decimals: int | None) -> list[float]:
    numbers = column.astype(np.float64)
    if decimals is None:
        return numbers.tolist()
    with np.errstate(all="ignore"):
        rounded = numbers.round(decimals)
    return np.where(np.isfinite(rounded), rounded, numbers).tolist()
