"""How much a series has varied lately, and how finely it can move at all."""

from typing import Any

import numpy as np

from monitor.core.jit import kernel
from monitor.engine.runtime.intake import one_count

RECENT_POINTS = 24.0
USUAL_POINTS = 1000
"""The spread lies between the mean size over the first and the root mean square over the second."""
SPREAD_CLIP = 8.0
"""In units of noise, the most that the first takes in. The second takes in four times that."""
FIRST_SPREAD = 0.35
"""In the same units, the spread of normal noise, with which a series starts."""
LEAST_SPREAD = 0.07
"""The spread of a series that does not move."""
RARELY = 0.05
"""A series is steady if it changes at fewer than this share of its points."""
STEADY_GRAIN = 0.01
"""A steady series is taken to move in steps of this share of its level."""
SWING_GRAIN = 0.002
"""No change below this share of a series' usual swing counts, even if it has no noise at all."""

SPREAD = np.dtype(
    [
        ("points", np.int64),
        # Each pair is for the residual and for the jump.
        ("size", np.float64, (2,)),
        ("recent", np.float64, (2,)),
        ("square", np.float64, (2,)),
        ("grain", np.float64),  # the finest change that counts
        ("least_change", np.float64),
        ("changing", np.float64),  # the share of points that differ from the one before
        ("zeros", np.float64),  # and of those that are 0
        ("mean", np.float64),  # of the value
        ("swing", np.float64),  # its mean deviation
    ],
    align=True,
)


@kernel
def follow_spread(spread: Any, residual: float, jump: float, disturbed: bool) -> None:
    """`size` stands still in an anomaly, which would otherwise hide itself."""
    spread.points += 1
    for i, size in enumerate((abs(residual), jump)):
        spread.recent[i] += (min(size, SPREAD_CLIP) - spread.recent[i]) / min(spread.points, RECENT_POINTS)
        spread.square[i] += (min(size, 4 * SPREAD_CLIP) ** 2 - spread.square[i]) / min(
            spread.points, USUAL_POINTS
        )
        if not disturbed:
            recent = max(spread.recent[i], LEAST_SPREAD)
            spread.size[i] = np.sqrt(recent * max(np.sqrt(spread.square[i]), recent))


@kernel
def follow_grain(spread: Any, intake: Any, value: float, change: float, points: int) -> None:
    span = min(points, USUAL_POINTS)
    spread.mean += (value - spread.mean) / span
    spread.swing += (abs(value - spread.mean) - spread.swing) / span
    spread.changing += ((change > 0) - spread.changing) / span
    spread.zeros += ((value == 0) - spread.zeros) / span
    if change > 0 and not 0 < spread.least_change <= change:
        spread.least_change = change
    grain = max(one_count(intake), min(spread.least_change, RARELY * abs(spread.mean)))
    steady = STEADY_GRAIN * abs(spread.mean) if spread.changing < RARELY else 0.0
    spread.grain = max(grain, steady, SWING_GRAIN * spread.swing, 1e-30)
