"""Opening a series that an earlier release saved."""

import numpy as np

from monitor.core.clock import DAY
from monitor.engine.series.codes import encoded
from monitor.engine.series.forecast.history import MONTH_SLOTS, Grid, store_grid
from monitor.engine.series.judge import WARM_UP
from monitor.engine.series.signals.measure import HELD
from monitor.engine.series.signals.units import reset_yardsticks


def from_version_2(series: np.void, old: np.void) -> None:
    """It lacked HELD. That never exceeds the residual, whose peaks stand in until it has its own."""
    tails = series["tails"]
    peaks, tails["open_peaks"], tails["usual"] = (
        np.insert(old["tails"][name], HELD, old["tails"][name].take(HELD, axis), axis)
        for name, axis in (("peaks", 1), ("open_peaks", 1), ("usual", 0))
    )
    tails["codes"] = encoded(peaks)
    for part, name in (("trackers", "signals"), ("evidence", "scores")):
        series[part][name] = np.insert(old[part][name], HELD, 0)


def from_version_1(series: np.void, old: np.void) -> None:
    """History and incidents are kept, and the rest is refitted."""
    history, trackers, spread = series["history"], old["trackers"], series["spread"]
    reset_yardsticks(series)
    series["trackers"]["fast"], series["trackers"]["before"] = trackers["fast"], trackers["before"]
    series["trackers"]["last_time"], series["usual_absence"] = (
        old["intake"]["last_time"],
        trackers["zero_at"] / 3,
    )
    for name in ("mean", "swing", "changing"):
        spread[name] = trackers[name]
    spread["least_change"], spread["grain"] = trackers["grain"], max(old["spread"]["least"] / 0.3, 1e-30)
    series["plan"]["level"] = old["model"]["level"]
    if not old["history"]["coarse"]["width"] or old["tails"]["points"] < WARM_UP:
        series["level"]["offset"] = 0
        series["new_step"] = bool(old["history"]["coarse"]["width"])
        return
    series["warm_points"] = WARM_UP
    minutes, means, jumps = (_grid(old["history"][name]) for name in ("fine", "coarse", "jumps"))
    # It knew no extremes. A bin's values lie within about its largest jump of its mean.
    jump, mean = jumps.between(jumps.first, means.end)[0], means.between(jumps.first, means.end)[0]
    reach = jump * (means.width > 1.5 * old["intake"]["step"])
    store_grid(history["minutes"], minutes)
    store_grid(history["means"], means)
    store_grid(
        history["extremes"], Grid(jumps.first, means.width, np.array([mean - reach, mean + reach, jump]))
    )
    width = DAY // MONTH_SLOTS
    store_grid(
        history["months"], Grid((means.end - 1) * means.width // width, width, np.full((2, 1), np.nan))
    )


def _grid(ring: np.void) -> Grid:
    end, values = int(ring["newest"]) + 1, ring["values"].astype(float)
    return Grid(end - len(values), int(ring["width"]), np.roll(values, -end)[None])
