"""Has the series done this before? LOF answers from a sliding window of its past departures.

A restart, a switch to another mode and a job at no fixed hour each lead to the same value every time, for
about as long. Incidents seldom repeat so exactly.
"""

from typing import Any

import numpy as np

from monitor.core.clock import MINUTE, WEEK
from monitor.core.jit import kernel
from monitor.detectors.lof import NOT_A_MEMBER, UNKNOWN, window_lof
from monitor.engine.runtime.incidents import QUIET_POINTS

WINDOW, KEPT = 64, 4 * WEEK
NEIGHBOURS = 3
"""So many earlier departures make a habit: the same incident on three days pages three times."""
ORDINARY = NEIGHBOURS + 1
"""So many points stand for the series at rest."""
RADIUS = 0.05
"""Departures are the same if they differ by this share of their size. LOF takes no distance to be less."""
PUNCTUAL = 8.0
"""Departures that came at even intervals are a new job. They count by size alone, and so much nearer."""
GAP = 8
"""So many calm points part two departures."""
YOUNG_RADIUS = 0.7
"""While its habits are unknown, two departures within this make one, and a larger stands for a smaller."""

DEPARTURES = np.dtype(
    [
        ("admitted", np.int64),
        ("own", np.int32),  # how many of the latest entries belong to the present departure
        ("points", np.int32),  # that it has lasted
        ("start", np.int32),  # the series' age in minutes when it began
        ("calm", np.int32),  # points since it was last seen
        # For each side: the present departure's peak, and of the earlier ones the largest and a typical one.
        ("peak", np.float32, (2,)),
        ("largest", np.float32, (2,)),
        ("typical", np.float32, (2,)),
        ("count", np.int32, (2,)),
        # A departure is entered at its 1st, 2nd, 4th, 8th... point.
        ("doublings", np.int8, (WINDOW,)),
        ("starts", np.int32, (WINDOW,)),
        ("values", np.float32, (WINDOW,)),  # less the history's anchor
        ("sizes", np.float32, (WINDOW,)),
    ],
    align=True,
)


@kernel
def local_outlier_factor(window: Any, value: float, size: float, age: int, young: bool) -> tuple[float, bool]:
    """Among ordinary points and earlier departures of about this length; and whether they make a habit."""
    neighbours, radius = (NEIGHBOURS - 1, YOUNG_RADIUS) if young else (NEIGHBOURS, RADIUS)
    columns = np.empty((2, WINDOW + ORDINARY), np.float32)
    count, doublings = ORDINARY, max(int(np.log2(window.points + 1)) - 1 - young, 0)
    for slot in range(count):
        columns[0, slot], columns[1, slot] = -1.0, -0.5
    end, start = window.admitted - window.own, window.start if window.own else age // MINUTE
    punctual, interval = 0, max(start - window.starts[(end - 1) % WINDOW], 1)
    for entry in range(end - 1, max(window.admitted - WINDOW, 0) - 1, -1):
        slot, most = entry % WINDOW, 0.0 if young else np.inf
        if window.doublings[slot] == doublings and age - window.starts[slot] * MINUTE <= KEPT:
            columns[0, count] = min((window.values[slot] - value) / size, most)
            columns[1, count] = min(window.sizes[slot] / size - 1, most) / 2
            unbroken = not young and punctual == count - ORDINARY
            punctual += unbroken and abs((start - window.starts[slot]) / interval - punctual - 1) < 0.1
            count += 1
    for slot in range(ORDINARY, ORDINARY + punctual if punctual >= NEIGHBOURS else 0):
        columns[0, slot], columns[1, slot] = 0.0, columns[1, slot] / PUNCTUAL
    k_distances, point = np.empty(count, np.float32), np.empty(2, np.float32)
    for slot in range(count):
        k_distances[slot], point[slot % 2] = UNKNOWN, 0.0
    factor = window_lof(columns, k_distances, count, point, neighbours, radius, NOT_A_MEMBER)
    return factor, factor == 1  # which it is exactly when all its neighbours lie within the radius


@kernel
def follow_departure(window: Any, value: float, size: float, departs: bool, age: int, step: int) -> None:
    if departs:
        window.calm, window.points, side = 0, window.points + 1, int(size > 0)
        if window.points & (window.points - 1) == 0:
            slot = window.admitted % WINDOW
            window.doublings[slot], window.values[slot], window.sizes[slot] = (
                np.log2(window.points),
                value,
                size,
            )
            window.starts[slot] = window.start = window.start if window.own else age // MINUTE
            window.admitted, window.own = window.admitted + 1, window.own + 1
        first = (window.admitted - window.own) % WINDOW
        if window.own <= WINDOW and window.points <= 4 and size / window.sizes[first] > 1:
            window.values[first], window.sizes[first] = value, size  # its first point may catch only its edge
        window.peak[side] = max(window.peak[side], abs(size))
        return
    window.calm = min(window.calm + 1, QUIET_POINTS)
    if window.calm >= GAP:
        window.own = window.points = 0
    for side in range(2):
        window.largest[side] *= 1 - min(step / WEEK, 0.5)
        peak, typical = window.peak[side], window.typical[side]
        if window.calm == QUIET_POINTS and peak > 0:
            window.count[side], window.peak[side] = window.count[side] + 1, 0
            window.largest[side] = max(window.largest[side], peak)
            window.typical[side] = (
                min(peak, 1.3 * typical) if peak > typical > 0 else max(peak, typical / 1.6)
            )
