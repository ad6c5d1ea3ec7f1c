"""The past that forecasts are fitted on: rings of bins in local time."""

from functools import lru_cache
from typing import Annotated

import numpy as np

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.core.records import Record
from monitor.engine.series.forecast.arrays import Rows
from monitor.engine.series.forecast.rings import Grid, Ring, bins_of, enter, grid_of, ring_of, store_grid

MEAN, LOW, HIGH, JUMP = range(4)
"""What is known of a coarse bin: its mean, its lowest and highest value, and its largest jump."""
DOWN, UP = range(2)
MONTH_SLOTS = 4
RINGS = ("minutes", "means", "extremes", "months")

_WIDTHS = [
    minutes * MINUTE for minutes in (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)
]
MINUTE_BINS, MEAN_BINS, EXTREME_BINS, MONTH_DAYS = 720, 29 * 96, 15 * 96, 66


class History(Record):
    anchor: float  # values are stored as offsets from this
    origin: int  # shifts the bins so that the points lie about their centres
    minutes: Annotated[Ring, ring_of(1, MINUTE_BINS)]  # means, for short cycles
    means: Annotated[Ring, ring_of(1, MEAN_BINS)]  # of quarter hours, for the day and the week
    # Of the same bins: how far they went below and above their mean, and their largest jump.
    extremes: Annotated[Ring, ring_of(3, EXTREME_BINS, sizes=True)]
    months: Annotated[Ring, ring_of(2, MONTH_DAYS * MONTH_SLOTS, sizes=True)]  # the furthest from the plan


def with_extremes(history: np.void, means: Grid, first: int, end: int) -> Rows:
    """The columns from MEAN to JUMP, for the bins with these numbers."""
    bins = np.concatenate([means.between(first, end), bins_of(history["extremes"], first, end)])
    bins[LOW], bins[HIGH] = bins[MEAN] - bins[LOW], bins[MEAN] + bins[HIGH]
    return bins


def coarse_grid(history: np.void) -> Grid:
    means = grid_of(history["means"])
    return Grid(means.first, means.width, with_extremes(history, means, means.first, means.end))


def lay_grid(history: np.void, step: int, time: int) -> None:
    """Choose bins that suit the step. What the rings hold is carried over to the new bins."""
    origin, coarse = time % step - step // 2, _width(step, 15 * MINUTE)
    if (history["minutes"]["width"], history["means"]["width"]) == (_width(step, MINUTE), coarse):
        return
    for name, width in zip(RINGS, (_width(step, MINUTE), coarse, coarse, DAY // MONTH_SLOTS), strict=True):
        old, shape = grid_of(history[name]), history[name]["codes"].shape
        new = Grid((time - origin) // width + 1 - shape[1], width, np.full(shape, np.nan))
        for column, values in enumerate(old.bins if old.span else ()):
            moments = old.moments + history["origin"]
            new.bins[column] = np.interp(new.moments + origin, moments, values, np.nan, np.nan)
        store_grid(history[name], new)
    history["origin"] = origin


def move_anchor(history: np.void, offset: float) -> None:
    """Keep the stored offsets small, and so precise, wherever the series goes."""
    history["anchor"] += offset
    for name in ("minutes", "means"):
        grid, count = grid_of(history[name]), history[name]["count"]
        grid.bins[MEAN] -= offset
        store_grid(history[name], grid)
        history[name]["count"] = count


@lru_cache(256)
def _width(step: int, least: int) -> int:
    """A divisor of the day, near `least` if the step allows, and if possible a multiple of the step."""
    fitting = [width for width in _WIDTHS if width >= max(least, 0.9 * step)]
    if not fitting:
        return round(step / DAY) * DAY
    whole = (width for width in fitting[:3] if abs(width / step - round(width / step)) < 0.1)
    return next(whole, fitting[0])


@kernel
def remember(history: History, moment: int, value: float, jump: float, departure: float) -> None:
    """`moment` is local time less the origin."""
    offset = value - history.anchor
    enter(history.minutes, moment)
    history.minutes.filling[0] += (offset - history.minutes.filling[0]) / history.minutes.count
    enter(history.means, moment)
    enter(history.extremes, moment)
    means, extremes, months = history.means.filling, history.extremes.filling, history.months.filling
    rise = (offset - means[0]) / history.means.count
    means[0] += rise
    if history.extremes.count > 1:
        extremes[DOWN] = max(extremes[DOWN] + rise, means[0] - offset)
        extremes[UP] = max(extremes[UP] - rise, offset - means[0])
    extremes[JUMP - LOW] = max(extremes[JUMP - LOW], jump)
    enter(history.months, moment)
    months[DOWN], months[UP] = max(months[DOWN], -departure), max(months[UP], departure)
