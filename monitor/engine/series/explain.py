"""Saying why a series paged."""

from typing import Any

import numpy as np

from monitor.core.counters import is_counter
from monitor.engine.alerts import figures
from monitor.engine.series.features import BRIEF, FROZEN, JUMP, NOISE, RESIDUAL, SUSTAINED, VALUE
from monitor.engine.series.score import FROZEN_THRESHOLD, MISSED_THRESHOLD, NOISE_THRESHOLD, departure

_NAMES = {
    RESIDUAL: "residual",
    JUMP: "jump",
    BRIEF: "brief",
    SUSTAINED: "sustained",
    VALUE: "range",
    NOISE: "noise",
    FROZEN: "frozen",
}


def explain(key: str, series: np.void, row: np.void) -> dict[str, Any]:
    """The summary, shape and detector readings of a firing event."""
    evidence = series["evidence"]
    ratios = evidence["ratios"]
    shape, reason = _diagnosis(series, float(row["score"]))
    value, lower, upper = figures(float(row["value"]), float(row["lower"]), float(row["upper"]))
    unit = "/s" if is_counter(series["intake"]) else ""
    summary = f"{shape.capitalize()}: {key} is {value}{unit}, expected {lower} to {upper}{unit}."
    if row["lower"] <= row["value"] <= row["upper"]:
        summary += f" That is inside the range, but {reason}."
    seen = {"lof": row["lof"], "iforest": row["iforest"]} | {name: ratios[i] for i, name in _NAMES.items()}
    seen |= {name: evidence[name] for name in ("missed", "plugin") if evidence[name]}
    detectors = {name: float(f"{number:.4g}") for name, number in seen.items() if np.isfinite(number)}
    return {"summary": summary, "shape": shape, "detectors": detectors}


def _diagnosis(series: np.void, score: float) -> tuple[str, str]:
    """The shape, and what is wrong even if the value is not."""
    evidence, trackers = series["evidence"], series["trackers"]
    ratios = evidence["ratios"]
    decisive = 0.999 * score / series["rule"]["sensitivity"]
    if ratios[FROZEN] / FROZEN_THRESHOLD >= decisive:
        return "frozen", f"it has not changed for {int(trackers['repeats'])} points"
    if ratios[NOISE] / NOISE_THRESHOLD >= decisive:
        return "noisy", f"it varies {1 + trackers['features'][NOISE]:.1f} times as much as usual"
    if evidence["missed"] / MISSED_THRESHOLD >= decisive:
        return "dip", "the burst that comes at this time every day did not come"
    leader = departure(ratios)[1]
    sudden = "spike" if ratios[leader] > 0 else "dip"
    side = "above" if ratios[leader] > 0 else "below"
    if evidence["plugin"] >= decisive:
        return sudden, "a plug-in detector finds it anomalous"
    if leader == JUMP or (leader != SUSTAINED and abs(ratios[JUMP]) > 0.6 * abs(ratios[leader])):
        return sudden, f"it jumped far {side} the points just before it"
    gradual = abs(trackers["before"]) > 0.7 * abs(trackers["fast"]) and abs(ratios[SUSTAINED]) > 1 > abs(
        ratios[JUMP]
    )
    if leader == VALUE:
        return "drift" if gradual else "shift", f"it is far {side} every value seen lately"
    return "drift" if gradual else "shift", f"it has stayed {side} its expected value for unusually long"
