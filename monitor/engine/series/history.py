"""The past that seasons are fitted on: rings of bins in local time."""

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


def lay_grid(history: np.void, step: int, time: int, value: float) -> None:
    """Choose bins that suit the step. What the rings hold is carried over to the new bins."""
    widths = {"fine": _width(step, MINUTE), "coarse": _width(step, 15 * MINUTE)}
    widths["jumps"] = widths["coarse"]
    if not history["coarse"]["width"]:
        history["anchor"] = value
    old_origin = int(history["origin"])
    history["origin"] = time % step - step // 2
    for name, width in widths.items():
        ring = history[name]
        newest = (time - int(history["origin"])) // width
        numbers = np.arange(newest - len(ring["values"]) + 1, newest + 1)
        values = np.full(len(numbers), np.nan)
        if ring["width"] and name != "jumps":
            first, old = unrolled(ring)
            centres = (first + np.arange(len(old)) + 0.5) * ring["width"] + old_origin
            if len(old):
                values = np.interp((numbers + 0.5) * width + history["origin"], centres, old, np.nan, np.nan)
        ring["width"], ring["newest"], ring["count"] = width, newest, 0
        ring["values"][numbers % len(numbers)] = values


def _width(step: int, least: int) -> int:
    """A divisor of the day, near `least` if the step allows, and if possible a multiple of the step."""
    fitting = [width for width in _WIDTHS if width >= max(least, 0.9 * step)]
    if not fitting:
        return round(step / DAY) * DAY
    whole = (width for width in fitting[:3] if abs(width / step - round(width / step)) < 0.1)
    return next(whole, fitting[0])


def unrolled(ring: np.void) -> tuple[int, NDArray[np.float64]]:
    """The first known bin's number, and the finished bins from there on."""
    values = ring["values"]
    split = (int(ring["newest"]) + 1) % len(values)
    ordered = np.concatenate([values[split:], values[:split]], dtype=np.float64)
    if ring["count"] > 0:
        ordered[-1] = np.nan
    known = np.isfinite(ordered)
    ordered = ordered[known.argmax() : -1] if known.any() else ordered[:0]
    return int(ring["newest"]) - len(ordered), ordered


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
