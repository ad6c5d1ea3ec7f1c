"""The past that seasons are fitted on: rings of bins in local time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel

FINE_BINS = 720
"""Twelve hours of minutes, for short cycles."""
COARSE_BINS = 2688
"""Four weeks of quarter hours, for the day and the week."""
JUMP_BINS = 672
"""For each of the latest coarse bins, its largest jump: how noisy that time of day is."""

_WIDTHS = [
    minutes * MINUTE for minutes in (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)
]


def _ring(bins: int) -> np.dtype:
    return np.dtype(
        [("width", np.int64), ("newest", np.int64), ("count", np.int64), ("values", np.float32, (bins,))],
        align=True,
    )


HISTORY = np.dtype(
    [
        ("anchor", np.float64),  # values are stored as offsets from this
        ("origin", np.int64),  # shifts the bins so that the points lie about their centres
        ("fine", _ring(FINE_BINS)),
        ("coarse", _ring(COARSE_BINS)),
        ("jumps", _ring(JUMP_BINS)),
    ],
    align=True,
)


@dataclass(frozen=True)
class Grid:
    """Evenly spaced values: value i is the mean of the bin numbered `first + i`."""

    first: int
    width: int
    values: NDArray[np.float64]

    @property
    def end(self) -> int:
        return self.first + len(self.values)

    @property
    def span(self) -> int:
        return len(self.values) * self.width

    @property
    def moments(self) -> NDArray[np.int64]:
        return np.arange(self.first, self.end) * self.width + self.width // 2

    def less(self, values: NDArray[np.float64]) -> "Grid":
        return Grid(self.first, self.width, self.values - values)

    def latest(self, span: int) -> "Grid":
        skipped = max(len(self.values) - span // self.width, 0)
        return Grid(self.first + skipped, self.width, self.values[skipped:])


def grid_of(ring: np.void) -> Grid:
    """A ring's finished bins, from the first that is known."""
    values, newest, width = ring["values"], int(ring["newest"]), int(ring["width"])
    split = newest % len(values)
    ordered = np.concatenate([values[split + 1 :], values[:split]], dtype=np.float64)
    known = np.isfinite(ordered)
    ordered = ordered[known.argmax() :] if width and known.any() else ordered[:0]
    return Grid(newest - len(ordered), width, ordered)


def lay_grid(history: np.void, step: int, time: int, value: float) -> None:
    """Choose bins that suit the step. The values that the rings hold are carried over to the new bins."""
    if not history["coarse"]["width"]:
        history["anchor"] = value
    origin = time % step - step // 2
    for name, least in (("fine", MINUTE), ("coarse", 15 * MINUTE), ("jumps", 15 * MINUTE)):
        ring, width = history[name], _width(step, least)
        old = grid_of(ring) if ring["width"] and name != "jumps" else None
        ring["width"], ring["newest"], ring["count"], ring["values"] = (
            width,
            (time - origin) // width,
            0,
            np.nan,
        )
        if old and len(old.values):
            numbers = ring["newest"] - np.arange(len(ring["values"]))
            times, old_times = (numbers + 0.5) * width + origin, old.moments + history["origin"]
            ring["values"][numbers % len(numbers)] = np.interp(times, old_times, old.values, np.nan, np.nan)
    history["origin"] = origin


def move_anchor(history: np.void, offset: float) -> None:
    """Keep the stored offsets small, and so precise, wherever the series goes."""
    history["anchor"] += np.float32(offset)
    for ring in ("fine", "coarse"):
        history[ring]["values"] -= np.float32(offset)


def _width(step: int, least: int) -> int:
    """A divisor of the day, near `least` if the step allows, and if possible a multiple of the step."""
    fitting = [width for width in _WIDTHS if width >= max(least, 0.9 * step)]
    if not fitting:
        return round(step / DAY) * DAY
    whole = (width for width in fitting[:3] if abs(width / step - round(width / step)) < 0.1)
    return next(whole, fitting[0])


@kernel
def remember(history: Any, moment: int, value: float, jump: float) -> None:
    """`moment` is local time less the origin."""
    offset = value - history.anchor
    _average_in(history.fine, moment, offset)
    _average_in(history.coarse, moment, offset)
    slot = _enter(history.jumps, moment)
    if history.jumps.count == 1 or jump > history.jumps.values[slot]:
        history.jumps.values[slot] = jump


@kernel
def _average_in(ring: Any, moment: int, offset: float) -> None:
    slot = _enter(ring, moment)
    mean = ring.values[slot] if ring.count > 1 else offset
    ring.values[slot] = mean + (offset - mean) / ring.count


@kernel
def _enter(ring: Any, moment: int) -> int:
    """Count a point into its bin, blanking the bins passed over, and give the bin's place."""
    number, size = moment // ring.width, len(ring.values)
    if number != ring.newest:
        for passed in range(max(ring.newest + 1, number - size), number):
            ring.values[passed % size] = np.nan
        ring.newest, ring.count = number, 0
    ring.count += 1
    return number % size
