"""Saying why a series paged."""

from typing import Any

import numpy as np

from monitor.core.counters import is_counter
from monitor.engine.alerts import figures
from monitor.engine.series.features import JUMP, NOISE, SIGNED, VALUE
from monitor.engine.series.score import departure

_FEATURES = ("residual", "jump", "brief", "sustained", "range")
_VERDICTS = ("loud", "rare", "lasting", "noisy", "frozen", "missed", "vanished", "plugin")


def explain(key: str, series: np.void, row: np.void) -> dict[str, Any]:
    """The summary, shape and detector readings of a firing event."""
    evidence = series["evidence"]
    ratios = evidence["ratios"]
    shape, reason = _diagnosis(series)
    value, lower, upper = figures(float(row["value"]), float(row["lower"]), float(row["upper"]))
    unit = "/s" if is_counter(series["intake"]) else ""
    summary = f"{shape.capitalize()}: {key} is {value}{unit}, expected {lower} to {upper}{unit}."
    if row["lower"] <= row["value"] <= row["upper"]:
        summary += f" That is inside the range, but {reason}."
    seen = {"lof": row["lof"], "iforest": row["iforest"]} | dict(zip(_FEATURES, ratios[:SIGNED], strict=True))
    seen |= {name: evidence[name] for name in _VERDICTS if evidence[name]}
    detectors = {name: float(f"{number:.4g}") for name, number in seen.items() if np.isfinite(number)}
    return {"summary": summary, "shape": shape, "detectors": detectors}


def _diagnosis(series: np.void) -> tuple[str, str]:
    """The shape, and what is wrong even if the value is not."""
    evidence, trackers = series["evidence"], series["trackers"]
    ratios, leader = evidence["ratios"], int(evidence["leader"])
    sudden, side = ("spike", "above") if ratios[leader] > 0 else ("dip", "below")
    manners = {
        "frozen": ("frozen", f"it has not changed for {int(trackers['repeats'])} points"),
        "noisy": ("noisy", f"it varies {1 + trackers['features'][NOISE]:.1f} times as much as usual"),
        "missed": ("dip", "the burst that comes at this time every day did not come"),
        "vanished": ("dip", "a count of exactly 0 is too unlikely at this level"),
        "plugin": (sudden, "a plug-in detector finds it anomalous"),
    }
    strongest = max(manners, key=lambda name: evidence[name])
    if evidence[strongest] > departure(evidence):
        return manners[strongest]
    if leader == JUMP or abs(ratios[JUMP]) > 0.7 * abs(ratios[leader]):
        return sudden, f"it jumped far {side} the points just before it"
    shape = "drift" if evidence["lasting"] > evidence["loud"] else "shift"
    if leader == VALUE:
        return shape, f"it is far {side} the values seen lately"
    return shape, f"it has stayed {side} its expected value for unusually long"
