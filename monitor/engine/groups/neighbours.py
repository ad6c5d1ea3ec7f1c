"""Are many channels, together, unlike any moment remembered? LOF and the forest, in the chosen subspace.

Features are clipped, so that breadth counts: no one channel of a large group can carry the verdict.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.detectors.forest import forest_score
from monitor.detectors.lof import NOT_A_MEMBER, window_lof
from monitor.engine.groups.state import FEATURES, RESIDUAL

GRID = 40
"""Features are stored as bytes, with so many steps to a channel's scale."""
CLIP = 3.0
SEEN_FEATURES = FEATURES - RESIDUAL
NEIGHBOURS = 8
FLOOR = 0.5
"""LOF's least distance, in scales for each feature."""
LIMIT = 1.05
"""Of LOF times the forest's score, which is about 0.45 for an ordinary frame."""
YOUTH = 8.0
"""The limit is widened by this over the root of the frames remembered."""


@kernel
def judge_neighbours(head: Any, channels: NDArray, columns: NDArray, row: Any) -> float:
    """How unlike the remembered frames this one is: 1 at the limit."""
    if head.subspace_size == 0:
        return 0.0
    point = np.zeros(len(columns), np.float32)
    for place in range(head.subspace_size):
        channel = channels[head.subspace[place]]
        if channel.present and channel.fitted and not channel.excused:
            for feature in range(RESIDUAL, FEATURES):
                size = (channel.features[feature] - channel.centre[feature]) / channel.scale[feature]
                size = min(max(size, -CLIP), CLIP)
                point[place * SEEN_FEATURES + feature - RESIDUAL] = GRID * size
                channel.oddness += size * size
    count = columns.shape[1]
    floor = FLOOR * GRID * np.sqrt(len(point))
    row.lof = window_lof(columns, head.k_distances, count, point, NEIGHBOURS, floor, NOT_A_MEMBER)
    row.iforest = forest_score(head.features, head.splits, head.sizes, point, True)
    limit = LIMIT * (1 + YOUTH / np.sqrt(count)) * (1 + 1 / len(point))  # few features stray further
    return row.lof * row.iforest / limit
