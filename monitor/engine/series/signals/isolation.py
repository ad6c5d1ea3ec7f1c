"""Is this stretch unlike the series' earlier ones? The isolation forest answers from all signals at once.

Its data are the peaks of past blocks, so it changes whenever a block closes. It is grown only as far
as it is asked, and not kept, which saves each series a tenth of its memory.
"""

from typing import Any

import numpy as np

from monitor.core.jit import kernel
from monitor.detectors.forest import forest_fields, forest_score, grow_towards, plant_forest
from monitor.engine.runtime.intake import LARGEST_VALUE
from monitor.engine.series.codes import decode
from monitor.engine.series.signals.measure import SIGNALS
from monitor.engine.series.signals.tails import BLOCKS

TREES, HEIGHT, SAMPLE = 32, 5, 32

FOREST = np.dtype(
    [
        ("edition", np.int64),  # of the tails that it was grown from, doubled, plus the side; -1 for none
        ("peaks", np.float32, (SIGNALS, BLOCKS)),
        ("point", np.float32, (SIGNALS,)),
        ("ordinary", np.float32, (SIGNALS,)),
        *forest_fields(TREES, HEIGHT, np.float32, np.int8),
        ("starts", np.int8, (TREES, 2 ** (HEIGHT + 1))),
        ("samples", np.uint8, (TREES, SAMPLE)),
    ],
    align=True,
)


@kernel
def isolation(series: Any, forest: Any, side: int) -> float:
    """`forest` is scratch space, which must be marked as stale before it serves another series."""
    peaks, count = forest.peaks, min(series.tails.blocks, BLOCKS)
    edition = 2 * series.tails.edition + side
    if forest.edition != edition:
        forest.edition = edition
        plant_forest(forest.features, forest.sizes, forest.starts, forest.samples, count)
        for signal in range(SIGNALS):
            total = 0.0
            for block in range(count):
                peaks[signal, block] = decode(np.float64(series.tails.codes[side, signal, block]))
                total += np.sqrt(peaks[signal, block])
            forest.ordinary[signal] = (total / max(count, 1)) ** 2
    if series.forest_editions[side] != edition:
        series.forest_editions[side], series.new_forests = edition, series.new_forests + 1
    for signal in range(SIGNALS):  # being calmer than usual is no anomaly
        forest.point[signal] = max(
            min(series.trackers.signals[signal] * (2 * side - 1), LARGEST_VALUE), forest.ordinary[signal]
        )
    grow_towards(
        forest.features, forest.splits, forest.sizes, forest.starts, forest.samples, peaks, forest.point
    )
    return forest_score(forest.features, forest.splits, forest.sizes, forest.point, True)
