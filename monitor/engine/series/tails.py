"""Calibration on a series' own tail: how far each feature usually reaches, on either side.

Only the peak of each block of points is kept. Blocks start short and double in length as the series
ages, so a young series is judged soon and an old one against weeks. The reach is read from ranks,
which a few incidents cannot move far.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.engine.series.features import DOWN, FEATURES, RESIDUAL, SIGNED, UP

BLOCKS = 64
FIRST_BLOCK_POINTS = 4
BLOCK_POINTS = 12
BLOCK_TIME = 6 * HOUR
"""Blocks stop growing once they span both this many points and this long."""
REACH_FROM = 0.2
REACH_TO = 0.55
"""The reach is the mean of the peaks that rank between these shares, counting from the top."""
RECORD_RANK = 3
"""The record is this highest peak, so that it outlasts an incident or two."""
FULL_BLOCK = 720.0
SHORT_BLOCK_POWER = 0.24
"""Short blocks have lower peaks, for which the reach makes up by this power of their length."""
FINE_STEP_POWER = 0.08
"""A step below a minute gives more chances a day to page wrongly, which this power of it offsets."""
SKEW_FROM, SKEW_MOST, SKEW_POWER = 1.6, 7.0, 0.55
"""A tail that reaches further up than down goes on further still: by this power of the excess."""
SKEW_POINTS, SKEW_YOUTH = 2000.0, 0.3
"""With fewer points a skew shows less, so it counts from a lower ratio."""
OTHER_SIDE = 0.4
"""Each side reaches at least this share of the other, which may just have had its turn first."""

TAILS = np.dtype(
    [
        ("peaks", np.float32, (FEATURES, 2, BLOCKS)),
        ("open_peaks", np.float32, (FEATURES, 2)),
        ("reach", np.float64, (FEATURES, 2)),
        ("record", np.float64, (FEATURES, 2)),
        ("highest", np.float64, (2,)),  # of the residual's peaks
        ("points", np.int64),
        ("blocks", np.int64),  # closed so far, counting merged ones once
        ("block_points", np.int32),
        ("open_points", np.int32),
    ],
    align=True,
)


@kernel
def clear_tails(tails: Any) -> None:
    for feature in range(FEATURES):
        for side in range(2):
            tails.open_peaks[feature, side] = 0
            tails.reach[feature, side] = tails.record[feature, side] = np.inf
    tails.points = tails.blocks = tails.open_points = 0
    tails.block_points = FIRST_BLOCK_POINTS


@kernel
def observe(tails: Any, features: NDArray) -> None:
    for feature in range(FEATURES):
        side = int(features[feature] > 0)
        tails.open_peaks[feature, side] = max(tails.open_peaks[feature, side], abs(features[feature]))
    tails.points += 1
    tails.open_points += 1


@kernel
def close_full_block(tails: Any, step: int) -> bool:
    """True if there was one, and the reach should be read again."""
    if tails.open_points < tails.block_points:
        return False
    grown = tails.block_points >= BLOCK_POINTS and tails.block_points * step >= BLOCK_TIME
    place = tails.blocks % BLOCKS
    tails.blocks += 1
    tails.open_points = 0
    merge = tails.blocks == BLOCKS and not grown
    for feature in range(FEATURES):
        for side in range(2):
            peaks = tails.peaks[feature, side]
            peaks[place], tails.open_peaks[feature, side] = tails.open_peaks[feature, side], 0
            for block in range(BLOCKS // 2 if merge else 0):
                peaks[block] = max(peaks[2 * block], peaks[2 * block + 1])
    if merge:
        tails.blocks, tails.block_points = BLOCKS // 2, 2 * tails.block_points
    return True


@kernel
def read_reach(tails: Any, floors: NDArray, step: int) -> None:
    """Read each feature's reach and record from its peaks, but no lower than its floor."""
    count = min(tails.blocks, BLOCKS)
    first = int(REACH_FROM * count)
    top = np.empty(max(int(REACH_TO * count), first + 1, RECORD_RANK), np.float32)
    widen = max(FULL_BLOCK / tails.block_points, 1.0) ** SHORT_BLOCK_POWER
    widen *= max(MINUTE / step, 1.0) ** FINE_STEP_POWER
    reach, record = tails.reach, tails.record
    for feature in range(FEATURES):
        for side in range(2):
            _highest(tails.peaks[feature, side, :count], top)
            reach[feature, side] = max(widen * top[first:].mean(), floors[feature])
            record[feature, side] = top[RECORD_RANK - 1]
            if feature == RESIDUAL:
                tails.highest[side] = max(top[0], tails.open_peaks[feature, side])
    _balance_sides(reach, tails.points)
    for feature in range(FEATURES):
        for side in range(2):
            record[feature, side] = max(record[feature, side], reach[feature, side])


@kernel
def _balance_sides(reach: NDArray, points: int) -> None:
    ordinary = SKEW_FROM ** min(points / SKEW_POINTS, 1.0) ** SKEW_YOUTH
    skew = min(max(reach[RESIDUAL, UP] / reach[RESIDUAL, DOWN] / ordinary, 1.0), SKEW_MOST)
    for feature in range(SIGNED):
        down, up = reach[feature, DOWN], reach[feature, UP]
        reach[feature, DOWN] = max(down, OTHER_SIDE * up)
        reach[feature, UP] = max(up, OTHER_SIDE * down) * skew**SKEW_POWER


@kernel
def _highest(peaks: NDArray, top: NDArray) -> None:
    """Fill `top` in falling order."""
    top[:] = 0
    for peak in peaks:
        place = len(top) - 1
        if peak > top[place]:
            while place > 0 and top[place - 1] < peak:
                top[place] = top[place - 1]
                place -= 1
            top[place] = peak
