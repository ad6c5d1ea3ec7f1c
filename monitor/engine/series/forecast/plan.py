"""The plan: the forecast for each bin of the day, in the form that compiled code reads."""

from typing import Any

import numpy as np

from monitor.core.jit import kernel

PLAN_BINS = 104
"""A day of quarter hours, and the end of the day before, during which the plan is made."""
CYCLE_BINS = 240

BIN = np.dtype(
    [
        ("curve", np.float32),  # the expected value, less the history's anchor
        ("slope", np.float32, (2,)),  # its change over half a bin, towards the bin before and the bin after
        # Each pair is for the side below the curve and the side above it.
        ("leeway", np.float32, (2,)),  # room for timing and for precedents
        ("habit", np.float32, (2,)),  # how far the series often goes at this time
        ("noise", np.float32, (2,)),  # how far its points scatter beyond that
        ("jump", np.float32),  # its largest usual jump
        ("owed", np.float32),  # the height of a job that should have run by now
    ],
    align=True,
)

CYCLE = np.dtype(
    [
        ("period", np.int64),  # of a cycle other than the day, or 0
        ("proofs", np.int64),  # how many fits in a row have kept time with the one before
        ("trusted", np.bool_),
        ("bins", np.int64),
        ("values", np.float32, (CYCLE_BINS,)),  # value i belongs to the middle of the period's i-th part
    ],
    align=True,
)

PLAN = np.dtype(
    [
        ("end", np.int64),  # the moment at which the bins run out
        ("due", np.int64),  # when the next plan is made
        ("made", np.int64),  # how many have been
        ("level", np.float64),  # the series' mean over a day, as the trend has it
        ("noise", np.float64, (2,)),  # the bins' geometric means, of the upper noise and of the jump
        ("restless", np.float64, (2,)),  # for each side, the part of the habits that holds all day
        ("proportional", np.bool_),  # whether season and noise grow with the level
        ("daily", np.bool_),
        ("shaped", np.bool_),  # whether the daily curve says more than the habits around it
        ("weekly", np.bool_),
        ("cycle", CYCLE),
        ("bins", BIN, (PLAN_BINS,)),  # a ring, by the number of the history's bin
    ],
    align=True,
)


@kernel
def cycle_at(cycle: Any, moment: int) -> float:
    position = moment % cycle.period * cycle.bins / cycle.period + 0.5
    after = int(position)
    left = cycle.values[after - 1 if after > 0 else cycle.bins - 1]
    right = cycle.values[after if after < cycle.bins else 0]
    return left + (right - left) * (position - after)
