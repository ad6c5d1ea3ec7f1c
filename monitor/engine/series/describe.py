"""What a series' model knows, for charts."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY, WEEK
from monitor.engine.series.forecast.cycles import cycle_over
from monitor.engine.series.forecast.expect import LEAST_NOISE, LEAST_WEIGHT
from monitor.engine.series.forecast.fitting import fit_day
from monitor.engine.series.forecast.history import HIGH, LOW, MEAN, coarse_grid
from monitor.engine.series.forecast.seasons import Seasons
from monitor.engine.series.signals.measure import POINT
from monitor.engine.series.signals.score import POINT_PEAKS, VISIBLE


def past_and_future(series: np.void, seasons: Seasons) -> dict[str, Any]:
    """Fields of a `Description`."""
    plan, history = series["plan"], series["history"]
    grid, shift = coarse_grid(history), int(history["origin"] - series["rule"]["offset"])
    values = np.maximum(grid.bins + history["anchor"], _lowest(series))  # history is stored rounded
    found = {int(plan["cycle"]["period"]): plan["cycle"]["trusted"], DAY: plan["daily"], WEEK: plan["weekly"]}
    fields = {
        "seasons": tuple(sorted(period for period, used in found.items() if used)),
        "history_time": grid.moments - grid.width // 2 + shift,
        "history_width": grid.width,
        "history_value": values[MEAN],
        "history_low": values[LOW],
        "history_high": values[HIGH],
    }
    return fields | _day_ahead(series, seasons, grid.end, grid.width, shift) if plan["made"] else fields


def _lowest(series: np.void) -> float:
    return -np.inf if series["intake"]["negative"] else 0.0


def _day_ahead(series: np.void, seasons: Seasons, first: int, width: int, shift: int) -> dict[str, Any]:
    """The band leaves out what depends on the points before, so the one at the time may be narrower."""
    plan, history, spread = series["plan"], series["history"], series["spread"]
    count = max(DAY // width, 1)
    with np.errstate(all="ignore"):
        fits = [
            fit_day(history, plan["cycle"], first // count + day, seasons, spread["grain"]) for day in (0, 1)
        ]
    bins = np.concatenate([fit.bins for fit in fits])[first % count :][:count]
    planned = history["anchor"] + bins["curve"]
    if plan["cycle"]["trusted"]:
        planned += cycle_over(plan["cycle"], first, first + count, width)
    weight = np.maximum(planned / plan["level"], LEAST_WEIGHT) if plan["proportional"] else 1
    expected = planned + series["level"]["offset"] * weight
    noise = np.maximum(bins["noise"], LEAST_NOISE * spread["grain"])
    margin = np.maximum(POINT_PEAKS * series["tails"]["usual"][POINT] * noise, VISIBLE * spread["swing"])
    below, above = (np.maximum(bins["leeway"], bins["habit"]) + margin / series["rule"]["sensitivity"]).T
    lowest = _lowest(series)
    return {
        "ahead_time": (first + np.arange(count)) * width + width // 2 + shift,
        "ahead_expected": np.maximum(expected, lowest),
        "ahead_lower": np.maximum(expected - below, lowest),
        "ahead_upper": expected + above,
    }
