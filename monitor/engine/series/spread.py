"""How much the series has varied lately: the yardstick for whether a point stands out at all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.features import JUMP, RESIDUAL, USUAL_POINTS

RECENT_POINTS = 45.0
USUAL_POWER = 0.45
"""The spread blends the recent mean size with the usual root mean square, the latter to this power."""
RECENT_CLIP = 16.0
"""The recent mean takes in at most this many spreads."""
ANOMALY_POINTS = 40.0
_KEPT = JUMP + 1

SPREAD = np.dtype(
    [
        # Each of the residual and of the jump.
        ("size", np.float64, (_KEPT,)),
        ("recent", np.float64, (_KEPT,)),
        ("square", np.float64, (_KEPT,)),
        ("least", np.float64),
        # The residual's mean and mean deviation in an anomaly, in case that is the new normal.
        ("anomaly_level", np.float64),
        ("anomaly_spread", np.float64),
    ],
    align=True,
)


@kernel
def follow_spread(spread: Any, features: NDArray, points: int, bounded: bool) -> None:
    recent, usual = 1 / min(points, RECENT_POINTS), 1 / min(points, USUAL_POINTS)
    for feature in range(_KEPT):
        size = abs(features[feature])
        limit = RECENT_CLIP * spread.size[feature] if bounded else np.inf
        spread.recent[feature] += (min(size, limit) - spread.recent[feature]) * recent
        spread.square[feature] += (size**2 - spread.square[feature]) * usual


@kernel
def refresh_spread(spread: Any) -> None:
    """Bring `size` up to date. Not doing so during an anomaly keeps the anomaly from hiding itself."""
    for feature in range(_KEPT):
        recent = max(spread.recent[feature], spread.least)
        spread.size[feature] = recent * max(spread.square[feature] / recent**2, 1.0) ** (USUAL_POWER / 2)


@kernel
def follow_anomaly(spread: Any, features: NDArray, points: int) -> None:
    """`points` counts from the anomaly's start."""
    span = min(points, ANOMALY_POINTS)
    spread.anomaly_level += (features[RESIDUAL] - spread.anomaly_level) / span
    spread.anomaly_spread += (abs(features[RESIDUAL] - spread.anomaly_level) - spread.anomaly_spread) / span
