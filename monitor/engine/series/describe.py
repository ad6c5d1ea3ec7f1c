"""What a series' model knows, for charts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, WEEK
from monitor.core.jit import kernel
from monitor.core.scores import SCORE
from monitor.engine.series.forecast.expect import expect, show_expectation
from monitor.engine.series.forecast.fitting import Outlook
from monitor.engine.series.forecast.history import HIGH, LOW, MEAN, coarse_grid
from monitor.engine.series.planning import make_plan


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
