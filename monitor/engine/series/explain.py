"""Saying why a series paged. The shape, the band and the sentence always agree."""

import math
from typing import Any

import numpy as np

from monitor.core.counters import Kind
from monitor.core.scores import SCORE
from monitor.engine.runtime.alerts import figures, reader
from monitor.engine.series.signals import (
    FROZEN,
    JUMP,
    MISSED,
    NAMES,
    NOISY,
)
from monitor.engine.series.state import HELD_POINTS

_AT_ZERO = -1
STEADY = 0.05
"""A series that changes at fewer than this share of its points is expected at one value, and no range."""
_SHAPES = {NOISY: "noisy", FROZEN: "frozen"}
_REASONS = {
    JUMP: "it has just moved by {jump}, far more than it usually does",
    NOISY: "it varies much more than usual",
    FROZEN: "it has not changed for {repeats} points",
    _AT_ZERO: "it has been 0 for too long",
    MISSED: "the job that runs at about this time every day has not run",
}
_read_row = reader(SCORE, "value", "expected", "lower", "upper", "lof", "iforest")


def explain(key: str, series: np.void, row: np.void) -> dict[str, Any]:
    """The summary, shape and detector readings of a firing event."""
    spread, trackers, vote = series["spread"], series["trackers"], float(series["vote"])
    rarities, leader = series["rarities"].tolist(), int(series["leader"])
    value, expected, lower, upper, lof, iforest = _read_row(row)
    leader = _AT_ZERO if leader == FROZEN and value == 0 else leader
    unit, inside = "/s" if int(series["intake"]["kind"]) >= Kind.COUNTER else "", lower <= value <= upper
    shape = _SHAPES.get(leader, "drift" if abs(trackers["run"]) > 2 * HELD_POINTS else "shift")
    if not inside and (
        leader == _AT_ZERO or (leader not in (NOISY, FROZEN) and 2 * rarities[JUMP] > max(rarities))
    ):
        shape = "spike" if value > upper else "dip"
    shown, *edges = figures(value, lower, upper)
    if spread["changing"] < STEADY and upper - lower < spread["grain"] * 2 and not inside:
        grain = 10.0 ** math.floor(math.log10(spread["grain"]))
        if (steady := round(expected / grain) * grain) != value:
            shown, *edges = figures(value, steady)
    summary = f"{shape.capitalize()}: {key} is {shown}{unit}, expected {' to '.join(edges)}{unit}."
    if inside or leader in (NOISY, FROZEN):
        leader = JUMP if trackers["displaced"] and leader not in _REASONS else leader
        reason = _REASONS.get(leader, "it has stayed on this side for {run} points").format(
            jump=figures(
                abs(value - expected - trackers["before"] if trackers["displaced"] else trackers["jump"])
            )[0]
            + unit,
            repeats=trackers["repeats"],
            run=max(abs(trackers["run"]), 1),
        )
        reason = "a plug-in detector finds it anomalous" if vote > 1 else reason
        summary += f" That is inside the range, but {reason}." if inside else f" {reason.capitalize()}."
    # Each signal is given as a multiple of its usual peak.
    seen = {name: 2**rarity for name, rarity in zip(NAMES, rarities, strict=True) if rarity > 0}
    seen = {"lof": lof, "iforest": iforest} | seen | ({"plugin": vote} if vote else {})
    # Three decimals, without the trip through text that `round(number, 3)` makes.
    detectors = {
        name: (min(size, 1e6) * 1000 + 0.5) // 1 / 1000 for name, size in seen.items() if size == size
    }
    return {"summary": summary, "shape": shape, "detectors": detectors}
