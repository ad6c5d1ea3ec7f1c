"""Saying why a series paged."""

import math
from itertools import compress
from typing import Any

import numpy as np

from monitor.core.counters import Kind
from monitor.core.scores import SCORE
from monitor.engine.runtime.alerts import figures, reader
from monitor.engine.series.signals.measure import BRIEF, FROZEN, HELD, JUMP, LASTING, NOISE, POINT, RUN
from monitor.engine.series.signals.score import MISSED, PLUGIN
from monitor.engine.series.signals.spread import RARELY

_NAMES = (
    "residual",
    "jump",
    "brief",
    "lasting",
    "stuck",
    "noisy",
    "frozen",
    "held",
    "missed",
    "vanished",
    "plugin",
    "loud",
)
_SHAPES = {
    BRIEF: "shift",
    LASTING: "drift",
    RUN: "shift",
    HELD: "shift",
    NOISE: "noisy",
    FROZEN: "frozen",
    MISSED: "dip",
}
_REASONS = {
    NOISE: "it varies much more than usual",
    FROZEN: "it has not changed for {} points",
    MISSED: "the job that runs at about this time every day has not run",
    PLUGIN: "a plug-in detector finds it anomalous",
}
"""For the signals that judge how a series behaves, and not where it is."""
_read_row = reader(SCORE, "value", "expected", "lower", "upper", "lof", "iforest")


def explain(key: str, series: np.void, row: np.void) -> dict[str, Any]:
    """The summary, shape and detector readings of a firing event."""
    evidence, spread = series["evidence"], series["spread"]
    scores, leader = evidence["scores"].tolist(), int(evidence["leader"])
    value, expected, lower, upper, lof, iforest = _read_row(row)
    shape = _SHAPES.get(leader, "spike" if value > expected else "dip")
    if leader in (POINT, BRIEF, RUN, HELD) and scores[JUMP] < scores[leader] / 2:
        signals = series["trackers"]["signals"]
        shape = "drift" if abs(signals[LASTING]) > abs(signals[BRIEF]) / 3 and signals[BRIEF] else "shift"
    unit, inside = "/s" if int(series["intake"]["kind"]) >= Kind.COUNTER else "", lower <= value <= upper
    if (
        spread["changing"] < RARELY
        and np.diff(series["expected"]["usual"])[0] < spread["grain"]
        and not inside
    ):
        grain = 10.0 ** math.floor(math.log10(spread["grain"]))
        shown, wanted = figures(value, round(expected / grain) * grain)
    else:
        shown, *edges = figures(value, lower, upper)
        wanted = " to ".join(edges)
    summary = f"{shape.capitalize()}: {key} is {shown}{unit}, expected {wanted}{unit}."
    if inside and leader in _REASONS:
        summary += f" That is inside the range, but {_REASONS[leader].format(series['trackers']['repeats'])}."
    elif leader == RUN:
        summary += f" It has stayed on this side for {abs(series['trackers']['signals'][RUN]):.0f} points."
    seen = [("lof", lof), ("iforest", iforest), *compress(zip(_NAMES, scores, strict=True), scores)]
    # Three decimals, without the trip through text that `round(number, 3)` makes.
    detectors = {
        name: (min(number, 1e6) * 1000 + 0.5) // 1 / 1000 for name, number in seen if math.isfinite(number)
    }
    return {"summary": summary, "shape": shape, "detectors": detectors}
