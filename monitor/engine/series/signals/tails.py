"""Calibration on a series' own tail: how far each signal usually peaks, on either side.

Only the peak of each block of points is kept. Blocks start short and double in length as the series
ages, so a young series is judged soon and an old one against weeks. The usual peak is read from ranks,
which a few incidents cannot move far.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.engine.runtime.intake import LARGEST_VALUE
from monitor.engine.series.codes import decode, encode
from monitor.engine.series.forecast.history import DOWN, UP
from monitor.engine.series.signals.measure import BRIEF, FROZEN, HELD, LASTING, NOISE, RESIDUAL, RUN, SIGNALS

BLOCKS = 48
FIRST_BLOCK_POINTS = 4
BLOCK_POINTS, BLOCK_TIME = 12, 6 * HOUR
"""Blocks stop growing once they span both."""
USUAL_FROM, USUAL_TO = 0.2, 0.55
"""The usual peak is the mean of those that rank between these shares, counting from the top."""
SHORT_BLOCK_POWER = 0.12
COARSE_POWER = 0.25
"""A block of fewer points has a lower peak. These powers of its length make up for that: the first while
it still grows, and the second for a step above half a minute."""
FINE_STEP_POWER = 0.06
"""A finer step gives more chances a day to page wrongly, which this power of it offsets."""
LEAST_PEAK = 0.78
LEAST_AVERAGE = 0.68
LEAST_RUN = 4.5
LEAST_ZIGZAG = 0.25
"""The least usual peaks: of a point or a jump; of an average, in spreads; of a run; and of the zigzag."""
SKEW_FROM = 1.5
SPACING_POWER = 6.0
SKEW_POWER = 0.6
"""A tail that reaches that many times further up than down, and whose peaks lie far apart, goes on further
still. Its usual peak is raised by the last power of the skew, or of the spacing if that is less."""
HEAVY_LASTING = 0.6
HEAVY_RUN = 2.6
"""Slow signals have few independent peaks, so a record far above the usual raises it by these powers."""
THRICE = 0.88
"""The zigzag and a held departure may peak only at some hours. This share of their third highest is usual."""

TAILS = np.dtype(
    [
        ("codes", np.int16, (2, SIGNALS, BLOCKS)),  # the closed blocks' peaks
        ("open_peaks", np.float32, (2, SIGNALS)),
        ("usual", np.float32, (SIGNALS, 2)),
        ("blocks", np.int64),  # closed so far, counting merged ones once
        ("edition", np.int64),  # rises whenever `codes` change
        ("read", np.int64),  # the edition that `usual` comes from
        ("block_points", np.int32),
        ("open_points", np.int32),
    ],
    align=True,
)


@kernel
def observe(tails: Any, signals: NDArray, step: int) -> None:
    for signal in range(SIGNALS):
        side = int(signals[signal] > 0)
        tails.open_peaks[side, signal] = max(
            tails.open_peaks[side, signal], min(abs(signals[signal]), LARGEST_VALUE)
        )
    tails.open_points += 1
    if tails.open_points < max(tails.block_points, FIRST_BLOCK_POINTS):
        return
    tails.block_points, tails.open_points = tails.open_points, 0
    grown = tails.block_points >= BLOCK_POINTS and tails.block_points * step >= BLOCK_TIME
    place = tails.blocks % BLOCKS
    tails.blocks, tails.edition = tails.blocks + 1, tails.edition + 1
    merge = tails.blocks == BLOCKS and not grown
    for side in range(2):
        for signal in range(SIGNALS):
            peaks = tails.codes[side, signal]
            peaks[place] = encode(np.float64(tails.open_peaks[side, signal]))
            tails.open_peaks[side, signal] = 0
            for block in range(BLOCKS // 2 if merge else 0):
                peaks[block] = max(peaks[2 * block], peaks[2 * block + 1])
    if merge:
        tails.blocks, tails.block_points = BLOCKS // 2, 2 * tails.block_points


@kernel
def read_peaks(tails: Any, step: int, spread: float) -> None:
    count, grown = min(tails.blocks, BLOCKS), max(BLOCK_TIME / step, BLOCK_POINTS)
    first, last = int(USUAL_FROM * count), max(int(USUAL_TO * count), 3)
    unit = max(BLOCK_TIME / (MINUTE / 2) / grown, 1.0) ** COARSE_POWER * (MINUTE / step) ** FINE_STEP_POWER
    widen = unit * max(grown / max(tails.block_points, FIRST_BLOCK_POINTS), 1.0) ** SHORT_BLOCK_POWER
    young = 1 + 2 / (count + 2)
    peak, average = LEAST_PEAK * unit * young, LEAST_AVERAGE * unit * young * spread
    least = (peak, peak, average, average, LEAST_RUN, LEAST_ZIGZAG * young**2, LEAST_RUN, 1e-30, 1e-30, 1e-30)
    top = np.empty(last, np.float32)
    for signal in range(SIGNALS):
        counted = signal in (RUN, FROZEN)
        heavy = HEAVY_LASTING if signal == LASTING else HEAVY_RUN if counted else 0.0
        for side in range(2):
            _highest(tails.codes[side, signal, :count], top)
            total = 0.0
            for rank in range(first, last):
                total += top[rank]
            usual = max((1.0 if signal == NOISE else widen) * total / (last - first), least[signal])
            if signal in (NOISE, HELD):
                usual = max(usual, THRICE * top[2])
            tails.usual[signal, side] = usual * min(max(top[2] / usual, 1.0), 4.0) ** heavy
    # `top` now holds the upper peaks of the value itself.
    skew = tails.usual[RESIDUAL, UP] / tails.usual[RESIDUAL, DOWN] / SKEW_FROM
    spacing = (top[first] / max(top[last - 1], 1e-30)) ** SPACING_POWER
    for signal in range(BRIEF):
        tails.usual[signal, UP] *= min(max(min(skew, spacing), 1.0), 5.0) ** SKEW_POWER
    tails.read = tails.edition


@kernel
def _highest(codes: NDArray, top: NDArray) -> None:
    """Fill `top` with peaks, in falling order."""
    for place in range(len(top)):
        top[place] = 0
    for peak in codes:
        place = len(top) - 1
        if peak > top[place]:
            while place > 0 and top[place - 1] < peak:
                top[place] = top[place - 1]
                place -= 1
            top[place] = peak
    for place in range(len(top)):
        top[place] = decode(np.float64(top[place]))
