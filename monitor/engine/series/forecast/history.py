"""The past that forecasts are fitted on: rings of bins in local time."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.core.records import Doubles, Record
from monitor.engine.series.codes import decode, decoded, encode, encoded
from monitor.engine.series.forecast.arrays import Values, table

MEAN, LOW, HIGH, JUMP = range(4)
"""What is known of a coarse bin: its mean, its lowest and highest value, and its largest jump."""
DOWN, UP = range(2)
MONTH_SLOTS = 4
RINGS = ("minutes", "means", "extremes", "months")

_WIDTHS = [
    minutes * MINUTE for minutes in (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)
]
_BLANK = -32768
MINUTE_BINS, MEAN_BINS, EXTREME_BINS, MONTH_DAYS = 720, 29 * 96, 15 * 96, 66
Codes = NDArray[np.int16]


class Ring(Record):
    """The newest bin is `filling`. The others are 16-bit codes, in a `unit`."""

    width: int
    newest: int
    count: int
    unit: float
    filling: Doubles
    codes: Codes


def _ring(columns: int, bins: int) -> type[Ring]:
    sized = {"filling": Annotated[Doubles, columns], "codes": Annotated[Codes, columns, bins]}
    return type("Ring", (Ring,), {"__annotations__": sized})


class History(Record):
    anchor: float  # values are stored as offsets from this
    origin: int  # shifts the bins so that the points lie about their centres
    minutes: Annotated[Ring, _ring(1, MINUTE_BINS)]  # means, for short cycles
    means: Annotated[Ring, _ring(1, MEAN_BINS)]  # of quarter hours, for the day and the week
    extremes: Annotated[Ring, _ring(3, EXTREME_BINS)]  # of the same bins: LOW, HIGH and JUMP
    months: Annotated[Ring, _ring(2, MONTH_DAYS * MONTH_SLOTS)]  # the furthest from the plan on each side


@dataclass(frozen=True)
class Grid:
    """Evenly spaced bins: `bins[column, i]` belongs to the bin numbered `first + i`."""

    first: int
    width: int
    bins: Values

    @property
    def end(self) -> int:
        return self.first + self.bins.shape[1]

    @property
    def span(self) -> int:
        return self.bins.shape[1] * self.width

    @property
    def moments(self) -> NDArray[np.int64]:
        return np.arange(self.first, self.end) * self.width + self.width // 2

    def between(self, first: int, end: int) -> Values:
        """The bins with these numbers, known or not."""
        bins = np.full((len(self.bins), end - first), np.nan)
        start, stop = max(first, self.first), min(end, self.end)
        if start < stop:
            bins[:, start - first : stop - first] = self.bins[:, start - self.first : stop - self.first]
        return bins


_VALUES = decoded(np.arange(_BLANK, -_BLANK, dtype=float))
_VALUES[0] = np.nan


def bins_of(ring: np.void, first: int, end: int) -> Values:
    """A ring's bins with these numbers, known or not. The newest may still be filling."""
    codes, newest = ring["codes"], int(ring["newest"])
    bins = _read(codes, _VALUES, ring["unit"], newest, first, end)
    if first <= newest < end and ring["count"]:
        bins[:, newest - first] = ring["filling"]
    return bins


@kernel
def _read(codes: NDArray, values: Values, unit: float, newest: int, first: int, end: int) -> Values:
    bins, size = table(len(codes), end - first), codes.shape[1]
    start = max(first, newest + 1 - size)
    for column in range(len(codes)):
        slot = start % size
        for number in range(start, min(end, newest)):
            bins[column, number - first] = values[codes[column, slot] - _BLANK] * unit
            slot = slot + 1 if slot + 1 < size else 0
    return bins


def grid_of(ring: np.void) -> Grid:
    """A ring's bins from the first that is known."""
    end, width = int(ring["newest"]) + 1, int(ring["width"])
    bins = bins_of(ring, end - ring["codes"].shape[1], end)
    known = bins[0] == bins[0]
    start = int(known.argmax())
    bins = bins[:, start if width and known[start] else len(known) :]
    return Grid(end - bins.shape[1], width, bins)


def coarse_grid(history: np.void) -> Grid:
    """With the columns from MEAN to JUMP."""
    means = grid_of(history["means"])
    extremes = bins_of(history["extremes"], means.first, means.end)
    return Grid(means.first, means.width, np.concatenate([means.bins, extremes]))


def store_grid(ring: np.void, grid: Grid) -> None:
    """The inverse of `grid_of`."""
    size, ring["unit"] = ring["codes"].shape[1], ring["unit"] or 1.0
    bins = grid.between(grid.end - size, grid.end)
    with np.errstate(all="ignore"):
        ring["codes"] = np.roll(
            np.where(bins == bins, encoded(bins / ring["unit"]), _BLANK), grid.end % size, axis=1
        )
    ring["width"], ring["newest"] = grid.width, grid.end - 1
    ring["filling"], ring["count"] = bins[:, -1], np.isfinite(bins[0, -1])


def lay_grid(history: np.void, step: int, time: int) -> None:
    """Choose bins that suit the step. What the rings hold is carried over to the new bins."""
    origin, coarse = time % step - step // 2, _width(step, 15 * MINUTE)
    if (history["minutes"]["width"], history["means"]["width"]) == (_width(step, MINUTE), coarse):
        return
    widths = {
        "minutes": _width(step, MINUTE),
        "means": coarse,
        "extremes": coarse,
        "months": DAY // MONTH_SLOTS,
    }
    for name, width in widths.items():
        old, shape = grid_of(history[name]), history[name]["codes"].shape
        new = Grid((time - origin) // width + 1 - shape[1], width, np.full(shape, np.nan))
        for column, values in enumerate(old.bins if old.span else ()):
            new.bins[column] = np.interp(
                new.moments + origin, old.moments + history["origin"], values, np.nan, np.nan
            )
        store_grid(history[name], new)
    history["origin"] = origin


def move_anchor(history: np.void, offset: float) -> None:
    """Keep the stored offsets small, and so precise, wherever the series goes."""
    history["anchor"] += offset
    for name in ("minutes", "means", "extremes"):
        grid, count = grid_of(history[name]), history[name]["count"]
        grid.bins[:2] -= offset  # all but the jumps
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
    _enter(history.minutes, moment)
    _enter(history.means, moment)
    history.minutes.filling[0] += (offset - history.minutes.filling[0]) / history.minutes.count
    history.means.filling[0] += (offset - history.means.filling[0]) / history.means.count
    extremes, months = history.extremes.filling, history.months.filling
    if _enter(history.extremes, moment):
        extremes[0] = extremes[1] = offset
    extremes[0], extremes[1], extremes[2] = (
        min(extremes[0], offset),
        max(extremes[1], offset),
        max(extremes[2], jump),
    )
    _enter(history.months, moment)
    months[DOWN], months[UP] = max(months[DOWN], -departure), max(months[UP], departure)


@kernel
def bin_at(ring: Ring, column: int, number: int) -> float:
    """Of a finished bin."""
    code = ring.codes[column, number % ring.codes.shape[1]]
    return np.nan if code == _BLANK else decode(float(code)) * ring.unit


@kernel
def _enter(ring: Ring, moment: int) -> bool:
    """Count a point into its bin. True if it is the first there, and `filling` is at zero."""
    if not 0 <= moment - ring.newest * ring.width < ring.width or ring.count == 0:
        _move_on(ring.codes[:], ring.filling[:], ring.unit, ring.newest, ring.count, moment // ring.width)
        ring.newest, ring.count = moment // ring.width, 0
    ring.count += 1
    return ring.count == 1


@kernel
def _move_on(codes: NDArray, filling: NDArray, unit: float, newest: int, count: int, number: int) -> None:
    """Finish the newest bin, and blank those that are passed over."""
    size = codes.shape[1]
    for column in range(len(codes)):
        codes[column, newest % size] = encode(filling[column] / unit) if count else _BLANK
        filling[column] = 0.0
        for passed in range(max(newest + 1, number - size), number):
            codes[column, passed % size] = _BLANK
