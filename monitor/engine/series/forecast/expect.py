"""What to expect of one point: the plan, moved by as much as the series' level has lately moved."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY, HOUR
from monitor.core.jit import kernel
from monitor.engine.series.forecast.history import DOWN, UP
from monitor.engine.series.forecast.plan import PLAN_BINS, cycle_at

LEVEL_TIME, LEVEL_POINTS = 8 * HOUR, 24
"""The level follows the series over the longer of these."""
FIRST_LEVEL_TIME = 1.0
"""On the first day, when nothing is known of the day's shape, it follows over this many hours."""
SETTLING = 9 * DAY // 2
"""After a new normal the plan takes this long to catch up, since its trend is the median of a week."""
HABITS_UNKNOWN = 5 * DAY
"""Until this age, a series has not shown all its habits."""
LEAST_WEIGHT = 0.25
"""Where the season scales with the level, a quiet hour still moves by this share of the level's change."""
LEAST_NOISE = 5.5
"""No noise counts as less than this many of the finest changes that a series can make."""
CYCLE_SLACK = 0.06
"""The share of its period by which a cycle may come early or late."""
DOUBT = 0.26
"""Where the plan leaves leeway, this share of it adds to the noise as doubt about the expected value."""

LEVEL = np.dtype(
    [
        ("offset", np.float64),  # how far the series' level lies from the plan's
        ("moved_at", np.int64),  # the latest new normal
        ("new_noise", np.float64),  # how much the series varied on its way there
        # The residual during an anomaly: two averages, and its mean deviation.
        ("quick", np.float64),
        ("slow", np.float64),
        ("wobble", np.float64),
    ],
    align=True,
)

EXPECTATION = np.dtype(
    [
        ("value", np.float64),
        ("planned", np.float64),  # the same without the offset
        ("cycle", np.float64),  # the part of both that a cycle other than the day makes up
        ("weight", np.float64),  # how much of the offset applies at this time of day
        # Each pair is for the side below and the side above.
        ("leeway", np.float64, (2,)),  # the range that timing and precedents explain
        ("usual", np.float64, (2,)),  # and with the series' habits
        ("noise", np.float64, (2,)),
        ("jump_noise", np.float64),
        ("doubt", np.float64),
        ("settling", np.bool_),  # whether the plan has yet to catch up with a new normal
        ("lively", np.bool_),  # whether the value usually changes at this time
    ],
    align=True,
)


@kernel
def expect(series: Any, time: int, moment: int) -> None:
    """Fill in `series.expected`."""
    plan, level, out, grain = series.plan, series.level, series.expected, max(series.spread.grain, 1e-30)
    width = max(series.history.means.width, 1)
    slot, part = plan.bins[moment // width % PLAN_BINS], 2 * (moment % width) / width - 1
    out.cycle = early = late = 0.0
    if plan.cycle.trusted:
        slack = int(CYCLE_SLACK * plan.cycle.period)
        out.cycle = cycle_at(plan.cycle, moment)
        early, late = cycle_at(plan.cycle, moment - slack), cycle_at(plan.cycle, moment + slack)
    centre = series.history.anchor + slot.curve + out.cycle
    out.planned = centre + abs(part) * slot.slope[int(part > 0)]
    out.weight = max(out.planned / plan.level, LEAST_WEIGHT) if plan.proportional else 1.0
    shift = level.offset * out.weight
    out.value = min(max(out.planned + shift, lowest_of(series)), series.rule.highest)

    out.settling = settling = time - level.moved_at < SETTLING
    gain = max(1 + level.offset / plan.level, 1.0) if plan.proportional and settling else 1.0
    least = max(LEAST_NOISE * grain, level.new_noise * out.weight if settling else 0.0)
    for side in range(2):
        sign = 2.0 * side - 1
        timing = max(sign * (early - out.cycle), sign * (late - out.cycle), 0.0)
        edge = sign * centre + timing + max(slot.leeway[side], slot.habit[side]) if plan.made else -np.inf
        if settling:
            edge = max(edge, sign * (centre + shift) + gain * slot.habit[side])
        out.usual[side] = sign * max(edge, sign * out.value)
        out.leeway[side] = sign * max(sign * centre + slot.leeway[side], sign * out.planned, sign * out.value)
        out.noise[side] = max(gain * slot.noise[side], least)
    out.jump_noise = max(gain * slot.jump, least, abs(late - early))  # a cycle's edge may come at once
    young = time - series.intake.first_time < HABITS_UNKNOWN
    if (young or plan.proportional) and out.planned > 0 and not series.intake.negative:
        # Noise is taken to grow with the value, as in a morning's traffic, until the plan knows better.
        lately = (out.value + series.trackers.before) / out.planned
        out.jump_noise = max(out.jump_noise, slot.jump * min(lately, 30.0))
    out.doubt = max(out.noise[DOWN], out.noise[UP]) + DOUBT * max(slot.leeway[DOWN], slot.leeway[UP])
    out.lively = slot.jump > LEAST_NOISE * grain and series.spread.changing > 0.5


@kernel
def lowest_of(series: Any) -> float:
    """A series that has never been negative is not expected to be."""
    return series.rule.lowest if series.intake.negative else max(series.rule.lowest, 0.0)


@kernel
def follow_level(series: Any, value: float, most: float) -> None:
    """Move the offset a little towards a normal point, and less where the expected value is in doubt."""
    level, expected = series.level, series.expected
    error = min(max(value - expected.planned - level.offset * expected.weight, -most), most)
    duration = LEVEL_TIME if series.plan.made > 4 or series.plan.daily else FIRST_LEVEL_TIME * HOUR
    span = min(series.points, max(LEVEL_POINTS, duration / series.intake.step))
    noise, room = (
        max(expected.noise[DOWN], expected.noise[UP]),
        expected.leeway[int(error > 0)] - expected.value,
    )
    trust = noise / (noise + DOUBT * abs(room))
    level.offset += error * trust / max(expected.weight, 1.0) / span


@kernel
def follow_anomaly(series: Any, value: float) -> bool:
    """Track where an anomaly lies, in case it becomes the new normal. True while it still moves away."""
    level, points = series.level, series.episode.points
    span = max(LEVEL_TIME / series.intake.step, LEVEL_POINTS) / 4
    residual = (value - series.expected.value) / series.expected.weight
    level.quick += (residual - level.quick) / min(points, span / 2)
    level.slow += (residual - level.slow) / min(points, span)
    level.wobble += (abs(residual - level.quick) - level.wobble) / min(points, span)
    return 2 * (level.quick - level.slow) * np.sign(level.slow) > level.wobble


@kernel
def move_level(series: Any, time: int) -> float:
    """Accept the anomaly as the new normal. Gives the change in the expected value."""
    level = series.level
    level.new_noise, level.moved_at = 2 * level.wobble, time
    level.offset += level.quick
    return level.quick * series.expected.weight
