"""What to expect of one point: the plan, moved by as much as the series' level has lately moved."""

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.series.codes import restore
from monitor.engine.series.forecast.history import DOWN, UP
from monitor.engine.series.forecast.jobs import room_for_repeat
from monitor.engine.series.forecast.plan import LEAST_WEIGHT, PLAN_BINS, cycle_at
from monitor.engine.series.state import Series

SETTLING = 9 * DAY // 2
"""After a new normal the plan takes this long to catch up."""
HABITS_UNKNOWN = 5 * DAY
"""Until this age, a series has not shown all its habits."""
DEVIATIONS = 3.5
"""The plan's noise is about so many times the residual's mean size."""
BAND = 1.5
"""The band reaches this many times the noise beyond the range."""
CYCLE_SLACK = 0.06
"""The share of its period by which a cycle may come early or late."""
DOUBT = 0.25
"""Where the plan leaves leeway, this share of it adds to the noise as doubt about the expected value."""
MOST_GAIN = 30.0
"""A jump's noise grows with the value by at most this."""


@kernel
def expect(series: Series, time: int, moment: int) -> None:
    """Fill in `series.expected`."""
    plan, level, out = series.plan, series.level, series.expected
    width, unit = max(series.history.means.width, 1), series.history.means.unit
    slot, part = plan.bins[moment // width % PLAN_BINS], 2 * (moment % width) / width - 1
    out.cycle = early = late = 0.0
    if plan.cycle.trusted:
        slack = int(CYCLE_SLACK * plan.cycle.period)
        out.cycle = unit * cycle_at(plan.cycle, moment)
        early, late = unit * cycle_at(plan.cycle, moment - slack), unit * cycle_at(plan.cycle, moment + slack)
    centre = series.history.anchor + slot.curve + out.cycle
    out.planned = centre + abs(part) * unit * restore(slot.slope[int(part > 0)])
    out.weight = max(out.planned / plan.level, LEAST_WEIGHT) if plan.proportional else 1.0
    shift = level.offset * out.weight
    out.value = min(max(out.planned + shift, lowest_of(series)), series.rule.highest)
    out.trend = plan.level + level.offset + plan.slope * ((moment - plan.end) / DAY + 0.5)

    # The range spans the plan and the expected value, unless the series has left the plan for a new normal.
    settling, least = time - level.moved_at < SETTLING, DEVIATIONS * least_noise(series)
    gain = max(1 + level.offset / plan.level, 1.0) if plan.proportional and settling else 1.0
    if settling:
        centre, least = centre + shift, max(least, level.new_noise * out.weight)
    repeat = room_for_repeat(series.repeats, series.intake, time)
    scale, jump = gain * unit, unit * restore(slot.jump)
    for side in range(2):
        sign = 2.0 * side - 1
        start = sign * (centre - out.value) if plan.made else -np.inf
        timing = max(sign * (early - out.cycle), sign * (late - out.cycle), 0.0)
        # The move to a new normal may be the leeway's precedent.
        leeway = scale * restore(slot.leeway[side]) - settling * max(sign * shift, 0.0)
        out.leeway[side] = max(start + leeway, sign * repeat, 0.0)
        habit = scale * restore(slot.habit[side])
        out.room[side] = max(start + timing + max(leeway, habit), out.leeway[side])
        out.noise[side] = max(scale * restore(slot.noise[side]), least, DOUBT * sign * repeat)
    out.jump_noise = max(gain * jump, least, abs(late - early), abs(repeat))  # a cycle may have a sharp edge
    young = time - series.intake.first_time < HABITS_UNKNOWN
    if (young or plan.proportional) and out.planned > 0 and not series.intake.negative:
        # Noise is taken to grow with the value, as in a morning's traffic, until the plan knows better.
        lately = (out.value + series.trackers.before) / out.planned
        out.jump_noise = max(out.jump_noise, jump * min(lately, MOST_GAIN))
    widest = unit * restore(max(slot.leeway[DOWN], slot.leeway[UP]))
    out.doubt = max(out.noise[DOWN], out.noise[UP]) + DOUBT * widest


@kernel
def least_noise(series: Series) -> float:
    """A series that seldom changes has the noise of its rare steps."""
    return max(series.spread.grain * np.sqrt(series.spread.changing + 1 / max(series.points, 1)), 1e-30)


@kernel
def show_expectation(series: Series, row: Row) -> None:
    expected = series.expected
    row.expected, row.trend = expected.value, expected.trend
    row.lower = max(expected.value - expected.room[DOWN] - BAND * expected.noise[DOWN], lowest_of(series))
    row.upper = min(expected.value + expected.room[UP] + BAND * expected.noise[UP], series.rule.highest)


@kernel
def lowest_of(series: Series) -> float:
    """A series that has never been negative is not expected to be."""
    return series.rule.lowest if series.intake.negative else max(series.rule.lowest, 0.0)
