"""The plan: the forecast for each bin of the day, in the form that compiled code reads."""

from collections.abc import Sequence
from typing import Annotated

from monitor.core.jit import kernel
from monitor.core.records import Pair, Record, Single, dtype_of
from monitor.engine.series.forecast.rings import Half, Halves, restore

PLAN_BINS = 104
"""A day of quarter hours, and the end of the day before, during which the plan is made."""
CYCLE_BINS = 240
LEAST_WEIGHT = 0.25
"""Where the season scales with the level, a quiet hour still moves by this share of the level's change."""


class Bin(Record):
    """Each pair is for the side below the curve and the side above it. Halves are in the history's unit."""

    curve: Single  # the expected value, less the history's anchor
    slope: Annotated[Halves, 2]  # its change over half a bin, towards the bin before and the bin after
    leeway: Annotated[Halves, 2]  # room for timing and for precedents
    habit: Annotated[Halves, 2]  # how far the series often goes at this time
    noise: Annotated[Halves, 2]  # how far its points scatter beyond that, in an ordinary six hours
    jump: Half  # its largest usual jump
    owed: Half  # the height of a job that should have run by now


class Cycle(Record):
    period: int  # of a cycle other than the day, or 0
    proofs: int  # how many fits in a row have kept time with the one before
    trusted: bool
    bins: int
    values: Annotated[Halves, CYCLE_BINS]  # value i belongs to the middle of the period's i-th part


class Plan(Record):
    end: int  # the moment at which the bins run out
    due: int  # when the next plan is made
    made: int  # how many have been
    level: float  # the trend at the day's noon
    slope: float  # and its rise in a day
    restless: Pair  # for each side, the part of the habits that holds all day
    proportional: bool  # whether season and noise grow with the level
    daily: bool
    weekly: bool
    cycle: Cycle
    bins: Annotated[Sequence[Bin], PLAN_BINS]  # a ring, by the number of the history's bin


BIN = dtype_of(Bin)


@kernel
def cycle_at(cycle: Cycle, moment: int) -> float:
    position = moment % cycle.period * cycle.bins / cycle.period + 0.5
    after = int(position)
    left = restore(cycle.values[after - 1 if after > 0 else cycle.bins - 1])
    right = restore(cycle.values[after if after < cycle.bins else 0])
    return left + (right - left) * (position - after)
