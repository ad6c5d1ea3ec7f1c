"""Do many channels move more, together, than at any moment remembered?

A frame is a point with one coordinate for each core channel: its unrest, against its own usual. The
coordinates are clipped, so that breadth counts and no one channel can carry the finding. The point's
size is then weighed by how strange LOF and the forest find it among the remembered frames.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.detectors.forest import forest_score
from monitor.detectors.lof import NOT_A_MEMBER, window_lof
from monitor.engine.groups.habits import beyond_habit
from monitor.engine.groups.state import BY_UNREST, UNREST

GRID, CLIP = 40, 3.0
"""Coordinates are stored as bytes, with so many steps to a channel's scale, and so many scales at most."""
NEIGHBOURS = 24
"""More than a brief incident leaves in the memory, so that one does not excuse the next."""
FLOOR = 0.5
"""LOF's least distance, in scales for each coordinate."""
LIMIT = 1.4
YOUTH = 8.0
"""The limit is widened by this over the root of the frames remembered."""


@kernel
def judge_unrest(head: Any, channels: NDArray, columns: NDArray, row: Any, local_time: int) -> float:
    if head.core_size == 0:
        return 0.0
    point, squares = np.zeros(head.core_size, np.float32), 0.0
    for place in range(head.core_size):
        channel = channels[head.core[place]]
        if channel.present and channel.fitted and not channel.excused:
            size = (channel.features[UNREST] - channel.centre[UNREST]) / channel.scale[UNREST]
            size = min(max(size, -CLIP), CLIP)
            point[place], squares = GRID * size, squares + size * size
            channel.blame[BY_UNREST] = max(size, 0.0) * (channel.move / channel.usual_move) ** 2
    count, width = columns.shape[1], len(point)
    floor = FLOOR * GRID * np.sqrt(width)
    row.lof = window_lof(columns, head.k_distances, count, point, NEIGHBOURS, floor, NOT_A_MEMBER)
    row.iforest = forest_score(head.features, head.splits, head.sizes, point, True)
    limit = LIMIT * (1 + YOUTH / np.sqrt(count)) * (1 + 1 / width)  # few channels stray further
    size = np.sqrt(squares / width)
    return min(
        size * np.sqrt(row.lof * row.iforest) / limit, beyond_habit(head.unrest_habits, local_time, size)
    )
