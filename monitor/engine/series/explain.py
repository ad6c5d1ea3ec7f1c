"""A series for people: why it paged, and what its model knows. The shape, band and sentence always agree."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, WEEK
from monitor.core.counters import Kind
from monitor.core.jit import kernel
from monitor.core.scores import SCORE
from monitor.core.text import figures
from monitor.engine.runtime.table import reader
from monitor.engine.scoring.window import GRID
from monitor.engine.series.forecast.expect import COARSEST_GRAIN, expect, show_expectation
from monitor.engine.series.forecast.history import HIGH, LOW, MEAN, coarse_grid
from monitor.engine.series.forecast.jobs import MISSED_SHARE
from monitor.engine.series.planning import Outlook, make_plan
from monitor.engine.series.signals import ABSENT, FROZEN, JUMP, LEAP, NAMES, NOISY
from monitor.engine.series.state import HELD_POINTS

_MISSED, _PLUGIN = -1, -2
_SHAPES = {NOISY: "noisy", FROZEN: "frozen"}
_REASONS = {
    JUMP: "it has just moved by {jump}, far more than it usually does",
    NOISY: "it varies much more than usual",
    FROZEN: "it has not changed for {repeats} points",
    ABSENT: "it has been 0 for too long",
    _MISSED: "the job that runs at about this time every day has not run",
    _PLUGIN: "a plug-in detector finds it anomalous",
}
_read_row = reader(SCORE, "value", "expected", "lower", "upper", "lof", "iforest")


def explain(key: str, series: np.void, row: np.void) -> dict[str, Any]:
    """The summary, shape and detector readings of a firing event."""
    spread, trackers, vote = series["spread"], series["trackers"], float(series["vote"])
    rarities, run, missed = series["rarities"].tolist(), abs(int(trackers["run"])), float(trackers["missed"])
    value, expected, lower, upper, lof, iforest = _read_row(row)
    leader = _MISSED if missed > MISSED_SHARE else rarities.index(max(rarities))
    unit, inside = "/s" if int(series["intake"]["kind"]) >= Kind.COUNTER else "", lower <= value <= upper
    sudden = leader not in _SHAPES and 2 * max(rarities[LEAP], rarities[JUMP]) > max(rarities)
    shape = _SHAPES.get(leader, "drift" if run > 2 * HELD_POINTS and not sudden else "shift")
    if not inside and (sudden or leader == ABSENT):
        shape = "spike" if value > upper else "dip"
    shown, *edges = figures(value, lower, upper)
    if spread["changing"] < COARSEST_GRAIN and upper - lower < spread["grain"] * 2 and not inside:
        grain = 10.0 ** math.floor(math.log10(spread["grain"]))  # a steady series is expected at one value
        if (steady := round(expected / grain) * grain) != value:
            shown, *edges = figures(value, steady)
    summary = f"{shape.capitalize()}: {key} is {shown}{unit}, expected {' to '.join(edges)}{unit}."
    if inside or leader in _SHAPES:
        leader = JUMP if leader not in _REASONS and (sudden or trackers["displaced"]) else leader
        moved = value - expected - trackers["before"] if trackers["displaced"] else trackers["plain_jump"]
        [jump] = figures(abs(moved))
        reason = _REASONS.get(_PLUGIN if vote > 1 else leader, "it has stayed on this side for {run} points")
        reason = reason.format(jump=jump + unit, repeats=trackers["repeats"], run=max(run, 1))
        summary += f" That is inside the range, but {reason}." if inside else f" {reason.capitalize()}."
    # Each signal is given as a multiple of its usual peak.
    seen = {name: 2 ** (rarity / GRID) for name, rarity in zip(NAMES, rarities, strict=True) if rarity}
    extras = {name: size for name, size in (("missed", missed), ("plugin", vote)) if size}
    seen = {"lof": lof, "iforest": iforest} | seen | extras
    # Three decimals, without the trip through text that `round(number, 3)` makes.
    detectors = {
        name: (min(size, 1e6) * 1000 + 0.5) // 1 / 1000 for name, size in seen.items() if size == size
    }
    return {"summary": summary, "shape": shape, "detectors": detectors}


def past_and_future(records: NDArray, outlook: Outlook) -> dict[str, Any]:
    """Fields of a `Description`. `records` holds a copy of one series, whose plans are carried on."""
    series = records[0]
    plan, history = series["plan"], series["history"]
    grid, shift = coarse_grid(history), int(history["origin"] - series["rule"]["offset"])
    lowest = -np.inf if series["intake"]["negative"] else 0.0
    values = np.maximum(grid.bins + history["anchor"], lowest)  # history is stored rounded
    found = {int(plan["cycle"]["period"]): plan["cycle"]["trusted"], DAY: plan["daily"], WEEK: plan["weekly"]}
    fields = {
        "seasons": tuple(sorted(period for period, used in found.items() if used)),
        "history_time": grid.moments - grid.width // 2 + shift,
        "history_width": grid.width,
        "history_value": values[MEAN],
        "history_low": values[LOW],
        "history_high": values[HIGH],
    }
    if not plan["made"]:
        return fields
    series["repeats"]["times"] = 0
    rows = np.zeros(max(DAY // grid.width, 1), SCORE)
    rows["time"] = (grid.end + np.arange(len(rows))) * grid.width + grid.width // 2
    planned = int(np.searchsorted(rows["time"], plan["end"]))
    _forecast(records, rows[:planned])
    if planned < len(rows):
        make_plan(series, int(rows["time"][planned]), outlook)
        _forecast(records, rows[planned:])
    ahead = {f"ahead_{name}": rows[name] for name in ("expected", "lower", "upper")}
    return fields | ahead | {"ahead_time": rows["time"] + shift}


@kernel
def _forecast(records: NDArray, rows: NDArray) -> None:
    for row in rows:
        expect(records[0], records[0].intake.last_time, row.time)
        show_expectation(records[0], row)
