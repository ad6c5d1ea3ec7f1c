"""Has anything like this point happened before? LOF and the isolation forest answer from one window.

The window slides over a thinned stream, so that it reaches back weeks: it takes one point in every
stride, and every point that nears the usual extremes. Points are in units of the reach.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.detectors.forest import forest_fields, forest_score, grow_forest
from monitor.detectors.lof import NOT_A_MEMBER, window_lof, window_put
from monitor.engine.series.features import SIGNED

WINDOW = 768
DIMENSIONS = SIGNED
UNIT = 1024.0
"""One reach, in the window's 16-bit integers."""
NOTABLE, FARTHEST = 0.9, 1.4
"""In reaches: a point beyond the first enters out of turn, and none is stored beyond the second."""
NEIGHBOURS = 2
FLOOR = 0.5
"""In reaches. LOF takes no distance to be less."""
MAX_STRIDE = 32
TREES, HEIGHT, SAMPLE = 20, 6, 96
FEW_TREES = 2
REBUILD_AFTER = 64
"""The forest is rebuilt when this many points have entered the window, or a quarter of a young one."""

MEMORY = np.dtype(
    [
        ("admitted", np.int64),
        ("built_at", np.int64),
        ("passed", np.int64),  # points since the last one admitted
        ("k_distances", np.float32, (WINDOW,)),
        ("columns", np.int16, (DIMENSIONS, WINDOW)),
        *forest_fields(TREES, HEIGHT, np.int16, np.int8),
    ],
    align=True,
)


@kernel
def local_outlier_factor(memory: Any, point: NDArray) -> float:
    count = min(memory.admitted, WINDOW)
    return window_lof(
        memory.columns, memory.k_distances, count, point, NEIGHBOURS, FLOOR * UNIT, NOT_A_MEMBER
    )


@kernel
def isolation(memory: Any, point: NDArray, exact: bool) -> float:
    """The forest's score or, where it cannot decide anything, an estimate from a few trees."""
    trees = TREES if exact else FEW_TREES
    return forest_score(memory.features[:trees], memory.splits[:trees], memory.sizes[:trees], point, True)


@kernel
def offer(memory: Any, point: NDArray, seed: int) -> None:
    """Admit the point if it is notable or its turn has come, and rebuild the forest when that is due."""
    memory.passed += 1
    notable = False
    for coordinate in point:
        notable |= abs(coordinate) > NOTABLE * UNIT
    if not notable and memory.passed <= min(memory.admitted * MAX_STRIDE // WINDOW, MAX_STRIDE):
        return
    for dimension in range(DIMENSIONS):
        point[dimension] = min(max(point[dimension], -FARTHEST * UNIT), FARTHEST * UNIT)
    window_put(
        memory.columns, memory.k_distances, min(memory.admitted, WINDOW), memory.admitted % WINDOW, point
    )
    memory.admitted += 1
    memory.passed = 0
    if memory.admitted - memory.built_at < min(REBUILD_AFTER, 8 + memory.admitted // 4):
        return
    memory.built_at = memory.admitted
    count = min(memory.admitted, WINDOW)
    grow_forest(
        memory.features, memory.splits, memory.sizes, memory.columns, count, SAMPLE, seed + memory.admitted
    )
