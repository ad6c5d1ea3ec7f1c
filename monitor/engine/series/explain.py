"""Saying why a series paged."""

import math
from typing import Any

import numpy as np

from monitor.core.counters import is_counter
from monitor.engine.runtime.alerts import figures
from monitor.engine.series.features import JUMP, NOISE, VALUE
from monitor.engine.series.score import EVIDENCE, departure

_FEATURES = ("residual", "jump", "brief", "sustained", "range")
_MANNERS = ("noisy", "frozen", "missed", "vanished", "plugin")
_SUDDEN = 0.7
"""A departure is sudden if its jump is this share of its strongest feature."""


def explain(key: str, series: np.void, row: np.void) -> dict[str, Any]:
    """The summary, shape and detector readings of a firing event."""
    evidence = dict(zip(EVIDENCE.names or (), series["evidence"].item(), strict=True))
    ratios, leader = evidence.pop("ratios").tolist(), evidence.pop("leader")
    shape, reason = _diagnosis(series, evidence, ratios, leader)
    numbers = float(row["value"]), float(row["lower"]), float(row["upper"])
    value, lower, upper = figures(*numbers)
    unit = "/s" if is_counter(series["intake"]) else ""
    summary = f"{shape.capitalize()}: {key} is {value}{unit}, expected {lower} to {upper}{unit}."
    if numbers[1] <= numbers[0] <= numbers[2]:
        summary += f" That is inside the range, but {reason}."
    seen = {"lof": float(row["lof"]), "iforest": float(row["iforest"])} | dict(
        zip(_FEATURES, ratios, strict=True)
    )
    seen |= {name: verdict for name, verdict in evidence.items() if verdict}
    detectors = {name: round(number, 3) for name, number in seen.items() if math.isfinite(number)}
    return {"summary": summary, "shape": shape, "detectors": detectors}


def _diagnosis(
    series: np.void, verdicts: dict[str, float], ratios: list[float], leader: int
) -> tuple[str, str]:
    """The shape, and what is wrong even if the value is not."""
    sudden, side = ("spike", "above") if ratios[leader] > 0 else ("dip", "below")
    manner = max(_MANNERS, key=verdicts.__getitem__)
    match manner if verdicts[manner] > departure(series["evidence"]) else None:
        case "noisy":
            return (
                "noisy",
                f"it varies {1 + series['trackers']['features'][NOISE]:.1f} times as much as usual",
            )
        case "frozen":
            return "frozen", f"it has not changed for {series['trackers']['repeats']} points"
        case "missed":
            return "dip", "the burst that comes at this time every day did not come"
        case "vanished":
            return "dip", "exactly 0 is too unlikely at this level"
        case "plugin":
            return sudden, "a plug-in detector finds it anomalous"
    if abs(ratios[JUMP]) > _SUDDEN * abs(ratios[leader]):
        return sudden, f"it jumped far {side} the points just before it"
    gradual = verdicts["lasting"] > verdicts["loud"]
    shape = "drift" if gradual else "shift"
    if leader == VALUE:
        return shape, f"it is far {side} the values seen lately"
    return shape, f"it has stayed {side} its expected value for unusually long"
