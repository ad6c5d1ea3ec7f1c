"""Calibration on a series' own tail: how far each feature usually reaches, on either side.

Only the peak of each block of points is kept. Blocks start short and double in length as the series
ages, so a young series is judged soon and an old one against weeks. The reach is read from ranks,
which a few incidents cannot move far.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR
from monitor.core.jit import kernel
from monitor.engine.series.features import DOWN, FEATURES, SIGNED, UP

BLOCKS = 64
FIRST_BLOCK_POINTS = 2
BLOCK_POINTS = 16
BLOCK_TIME = 6 * HOUR
"""Blocks stop growing once they span both this many points and this long."""
RANK_WEIGHTS = np.array([0.15, 0.15, 0.15, 0.15, 0.1, 0.1, 0.1, 0.1])
"""The reach is this blend of the highest peaks."""
YOUTH = 8.0
"""The reach is widened by this over the root of the points seen, since a short past hides extremes."""
INCIDENT_PEAK = 2.0
"""An anomaly is remembered as at most this many times the reach."""

TAILS = np.dtype(
    [
        ("peaks", np.float32, (FEATURES, 2, BLOCKS)),
        ("open_peaks", np.float32, (FEATURES, 2)),
        ("reach", np.float64, (FEATURES, 2)),
        ("points", np.int64),
        ("blocks", np.int64),  # closed so far, counting merged ones once
        ("block_points", np.int32),
        ("open_points", np.int32),
    ],
    align=True,
)


@kernel
def clear_tails(tails: Any) -> None:
    tails.peaks[:] = 0
    tails.open_peaks[:] = 0
    tails.reach[:] = np.inf
    tails.points = tails.blocks = tails.open_points = 0
    tails.block_points = FIRST_BLOCK_POINTS


@kernel
def observe(tails: Any, features: NDArray, disturbed: bool, step: int) -> bool:
    """Learn a point's features. True when a block has closed, and the reach should be read again."""
    for feature in range(FEATURES):
        side, size = int(features[feature] > 0), abs(features[feature])
        if disturbed:
            size = min(size, INCIDENT_PEAK * tails.reach[feature, side])
        tails.open_peaks[feature, side] = max(tails.open_peaks[feature, side], size)
    if disturbed:  # however long an anomaly lasts, it marks one block
        return False
    tails.points += 1
    tails.open_points += 1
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
            if merge:
                for block in range(BLOCKS):
                    peaks[block] = max(peaks[2 * block], peaks[2 * block + 1]) if block < BLOCKS // 2 else 0
    if merge:
        tails.blocks, tails.block_points = BLOCKS // 2, 2 * tails.block_points
    return True


@kernel
def read_reach(tails: Any, floors: NDArray) -> None:
    top = np.empty(len(RANK_WEIGHTS))
    widen = 1 + YOUTH / np.sqrt(tails.points)
    for feature in range(FEATURES):
        for side in range(2):
            top[:] = 0
            _rank(top, tails.open_peaks[feature, side])
            for peak in tails.peaks[feature, side]:
                _rank(top, peak)
            blend = 0.0
            for rank in range(len(top)):
                blend += RANK_WEIGHTS[rank] * top[rank]
            tails.reach[feature, side] = widen * blend
        reach = tails.reach[feature]
        if feature < SIGNED:  # one side may not have had its turn yet
            reach[DOWN], reach[UP] = (
                max(reach[DOWN], reach[UP] * OTHER_SIDE),
                max(reach[UP], reach[DOWN] * OTHER_SIDE),
            )
        reach[DOWN], reach[UP] = max(reach[DOWN], floors[feature]), max(reach[UP], floors[feature])


OTHER_SIDE = 0.3


@kernel
def _rank(top: NDArray, peak: float) -> None:
    """Insert into a list that is kept in falling order."""
    place = len(top) - 1
    if peak > top[place]:
        while place > 0 and top[place - 1] < peak:
            top[place] = top[place - 1]
            place -= 1
        top[place] = peak
