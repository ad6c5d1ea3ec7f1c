"""When a series will reach a limit.

An envelope holds its lowest and highest value in each bucket of time, at five scales from minutes to days.
At each scale, a line is fitted to the latest peaks. Peaks, because it is they that reach a limit, and
because a bucket wider than a rotation or a daily wave hides it. A steady climb is extrapolated, unless
the series has a habit of climbing like this and then coming back. That works on heights: 0 is the limit,
and inside it is below 0, so that a fill is a climb whether the limit is an upper or a lower one.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, MINUTE, WEEK
from monitor.core.jit import kernel
from monitor.core.records import Record, Singles

WIDTHS = (MINUTE, 8 * MINUTE, HOUR, 4 * HOUR, DAY)
BUCKETS = 48


class Envelope(Record):
    first_time: int
    last_time: int
    origin: float  # the first value; the others are kept relative to it, for precision
    low: Annotated[Singles, len(WIDTHS), BUCKETS]  # oldest first; NaN for a bucket without points
    high: Annotated[Singles, len(WIDTHS), BUCKETS]
    begun: bool


@kernel
def add_point(envelope: Envelope, time: int, value: float) -> None:
    """Points come in time order."""
    if not envelope.begun:
        envelope.first_time, envelope.origin = time, value
    value -= envelope.origin
    for scale in range(len(WIDTHS)):
        low, high = envelope.low[scale], envelope.high[scale]
        passed = time // WIDTHS[scale] - envelope.last_time // WIDTHS[scale] if envelope.begun else BUCKETS
        if passed:
            for bucket in range(BUCKETS):
                kept = bucket + passed < BUCKETS
                low[bucket] = low[bucket + passed] if kept else np.nan
                high[bucket] = high[bucket + passed] if kept else np.nan
            low[-1] = high[-1] = value
        low[-1], high[-1] = min(low[-1], value), max(high[-1], value)
    envelope.last_time, envelope.begun = time, True


WINDOWS = (9, 15, 21, 30, 45)
"""The numbers of whole buckets that lines are fitted to."""
FEWEST_PEAKS = 2
"""In each third of a window."""
ROUGHNESS = 0.11
"""A steady climb strays from its line by at most this share of its rise. A single step has 0.17."""
EXTRAPOLATION = 3
"""A smooth climb is trusted to go on for this many times as long as it has lasted."""
YOUNG_EXTRAPOLATION, YOUTH = 0.4, DAY + 6 * HOUR
"""Less until a whole day's habits are known."""
FROM_REST_EXTRAPOLATION, REST = 1.2, 0.01
"""More again for a climb that follows a flat stretch, which varied by at most this share of the rise."""
SLOWING = 0.9
"""Until then, a climb that slows to this share of its speed may be the top of a daily wave."""
BEND = 1.4
"""A window that gets this many times steeper than its first third holds the start of a climb."""
SLOWER = 3
"""An earlier climb is like this one unless it was this many times slower."""
NEAR_MISS = 0.1
"""One climb that ended nearer to the limit than this share of its rise was a rescue, not a habit."""
OVERSHOOT = 0.1
"""A habitual climb may pass its usual peak by this share of its rise."""

_LAST = BUCKETS - 2
"""The latest whole bucket."""


@kernel
def time_to_limit(envelope: Envelope, value: float, limit: float, side: int, horizon: int) -> float:
    """Milliseconds from the envelope's latest point, which had this value. Infinity if past the horizon.

    `side` is 1 for an upper limit and -1 for a lower one.
    """
    near, far = np.empty((len(WIDTHS), BUCKETS)), np.empty((len(WIDTHS), BUCKETS))
    for scale in range(len(WIDTHS)):
        for bucket in range(BUCKETS):
            low = side * (envelope.low[scale, bucket] + envelope.origin - limit)
            high = side * (envelope.high[scale, bucket] + envelope.origin - limit)
            near[scale, bucket], far[scale, bucket] = (high, low) if side > 0 else (low, high)
    height, soonest = side * (value - limit), np.inf
    trust = EXTRAPOLATION if envelope.last_time - envelope.first_time >= YOUTH else YOUNG_EXTRAPOLATION
    for scale in range(len(WIDTHS)):
        width = WIDTHS[scale]
        if _has_dropped(near[scale], far[scale]):
            continue
        for window in WINDOWS:
            buckets, slope = _climb(near[scale], window, height, envelope.last_time % width / width, trust)
            if buckets * width <= min(horizon, soonest) and not _is_habit(
                near, far, scale, height, slope / width, slope * window
            ):
                soonest = buckets * width
    return soonest


@kernel
def _has_dropped(near: NDArray, far: NDArray) -> bool:
    """Whether a cleanup has just made the whole buckets' trend void."""
    floor, top = np.fmin(far[_LAST - 1], far[_LAST - 2]), np.fmax(near[_LAST - 1], near[_LAST - 2])
    return np.fmin(far[_LAST], far[_LAST + 1]) < floor - (top - floor) / 2


@kernel
def _climb(peaks: NDArray, window: int, height: float, elapsed: float, trust: float) -> tuple[float, float]:
    """For a steady climb over the window, the buckets left until the limit and the rise in each.

    `elapsed` is the share of the present bucket that has passed.
    """
    first, third = _LAST + 1 - window, window // 3
    slope, level, stray = _line(peaks, first, _LAST + 1)
    if not (slope > 0 and stray <= ROUGHNESS * slope * window):
        return np.inf, 0.0
    early = _line(peaks, first, first + third)[0]
    middle = _line(peaks, first + third, first + 2 * third)[0]
    late = _line(peaks, first + 2 * third, _LAST + 1)[0]
    if not (0 < middle < BEND * early and 0 < late < BEND * early):
        return np.inf, 0.0
    if trust < EXTRAPOLATION:
        if late < SLOWING * middle:
            return np.inf, 0.0
        if (peaks[:first] <= np.nanmin(peaks) + REST * slope * window).sum() >= third:
            trust = FROM_REST_EXTRAPOLATION
    slope = min(slope, late)
    room = -max(np.fmin(level, peaks[_LAST]) + slope * elapsed, height)
    # A climb that keeps slowing as it has, third after third, adds up to only so much.
    levels_off = late < middle and late * third * late / (middle - late) < room
    if levels_off or room > min(trust, _trust(peaks, first, slope * window)) * slope * window:
        return np.inf, 0.0
    return max(room / slope, 0.0), slope


@kernel
def _trust(peaks: NDArray, first: int, rise: float) -> float:
    """How far to extrapolate, in windows. Less if the steps are so uneven that chance could add them up."""
    count = total = squares = 0.0
    previous = np.nan
    for peak in peaks[first : _LAST + 1]:
        if not np.isnan(peak - previous):
            count, total, squares = count + 1, total + peak - previous, squares + (peak - previous) ** 2
        previous = previous if np.isnan(peak) else peak
    deviations = rise / np.sqrt(max(squares - total * total / count, 0.0))
    return max(deviations - 3, 0.5)


@kernel
def _line(peaks: NDArray, start: int, stop: int) -> tuple[float, float, float]:
    """Least squares: the slope, the height at the last bucket, and the residuals' root mean square."""
    count = x = y = xx = xy = yy = 0.0
    for bucket in range(start, stop):
        peak, back = peaks[bucket], bucket + 1 - stop
        if not np.isnan(peak):
            count, x, y = count + 1, x + back, y + peak
            xx, xy, yy = xx + back * back, xy + back * peak, yy + peak * peak
    if count < max(FEWEST_PEAKS, (stop - start) // 8):
        return np.nan, np.nan, np.nan
    xx, xy, yy = xx - x * x / count, xy - x * y / count, yy - y * y / count
    slope = xy / xx
    return slope, (y - slope * x) / count, np.sqrt(max(yy - slope * xy, 0.0) / count)


@kernel
def _is_habit(near: NDArray, far: NDArray, scale: int, height: float, speed: float, rise: float) -> bool:
    """Whether earlier climbs say that this one will turn back in time. `speed` is a millisecond's rise.

    Days are searched only for slow climbs, so that the accidents of weeks ago excuse no sudden one.
    """
    for wider in range(scale, min(max(scale + 2, len(WIDTHS) - 1), len(WIDTHS))):
        if height <= _usual_peak(near[wider], far[wider], WIDTHS[wider], height, speed, rise / 2):
            return True
    return False


@kernel
def _usual_peak(near: NDArray, far: NDArray, width: int, height: float, speed: float, turn: float) -> float:
    """How high the present climb may go as a matter of habit, or minus infinity if there is none.

    The history is cut into climbs, each ended by a fall of at least `turn`.
    """
    climbs = 0
    highest = second_highest = -np.inf
    largest = second_largest = 0.0
    trough, peak, previous, steepest, peak_at, age = np.inf, -np.inf, np.nan, 0.0, 0, 0
    for bucket in range(BUCKETS):
        if np.isnan(near[bucket]):
            continue
        if far[bucket] < peak - turn and peak - trough > turn:
            peak = max(peak, near[bucket])
            rise = peak - trough
            if peak < 0 and steepest * SLOWER >= min(speed * width, rise):
                climbs, age = climbs + 1, BUCKETS - 1 - peak_at
                highest, second_highest = max(highest, peak), max(second_highest, min(highest, peak))
                largest, second_largest = max(largest, rise), max(second_largest, min(largest, rise))
            trough = np.inf
        if far[bucket] < trough:
            trough, peak, steepest = far[bucket], -np.inf, 0.0
        elif near[bucket] > peak:
            steepest = np.fmax(steepest, near[bucket] - previous)
            peak, peak_at = near[bucket], bucket
        previous = far[bucket]

    if climbs == 1:  # a habit only if it repeats at once, or a day or a week later
        period = age * width + max(highest - height, 0.0) / speed
        scheduled = min(abs(period - DAY), abs(period - WEEK)) <= width + HOUR
        if highest > -NEAR_MISS * largest or not (scheduled or period <= 4 * largest / speed + width):
            return -np.inf
        second_highest, second_largest = highest, largest
    usual = max(second_highest, trough + second_largest)
    if climbs == 0 or usual >= 0:
        return -np.inf
    return usual + min(OVERSHOOT * second_largest + highest - second_highest, -usual / 2)
