"""What to expect of one point: the plan, moved by as much as the series' level has lately moved."""

import numpy as np

from monitor.core.clock import DAY, HOUR, SECOND
from monitor.core.counters import is_counter
from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.runtime.intake import one_count
from monitor.engine.series.forecast.history import DOWN, UP
from monitor.engine.series.forecast.plan import LEAST_WEIGHT, PLAN_BINS, cycle_at
from monitor.engine.series.forecast.repeats import room_for_repeat
from monitor.engine.series.state import Series

LEVEL_TIME, LEVEL_POINTS = 8 * HOUR, 24
"""The level follows the series over the longer of these, and over an hour on its first day."""
SCALE_TIME, SCALE_POINTS = 3 * DAY, 100
"""The noise is the mean residual over the longer of these."""
CLIP = 4.0
"""Level and noise take in at most this many times the noise."""
BAND = 4.0
"""The band reaches this many times the noise beyond the leeway."""
CYCLE_SLACK = 0.06
"""The share of its period by which a cycle may come early or late."""
LOOSE = 0.08
"""This share of the leeway adds to the noise."""
COARSEST_GRAIN = 0.05
"""A series that has made no finer change is taken to move in steps of this share of its level."""
FINEST_GRAIN = 0.002
"""No change below this share of a series' usual swing counts, even if it has no noise at all."""


@kernel
def expect(series: Series, time: int, moment: int) -> None:
    """Fill in `series.expected`."""
    plan, out, spread = series.plan, series.expected, series.spread
    width = max(series.history.means.width, 1)
    slot, part = plan.bins[moment // width % PLAN_BINS], 2 * (moment % width) / width - 1
    cycle = early = late = 0.0
    if plan.cycle.trusted:
        slack = int(CYCLE_SLACK * plan.cycle.period)
        cycle = cycle_at(plan.cycle, moment)
        early, late = (
            cycle_at(plan.cycle, moment - slack) - cycle,
            cycle_at(plan.cycle, moment + slack) - cycle,
        )
    tilt = abs(part) * slot.slope[int(part > 0)]
    out.planned = series.history.anchor + slot.curve + cycle + tilt
    out.weight = max(out.planned / plan.level, LEAST_WEIGHT) if plan.proportional else 1.0
    out.value = min(
        max(out.planned + series.level.offset * out.weight, lowest_of(series)), series.rule.highest
    )

    least, repeat = _least_noise(series), room_for_repeat(series.repeats, series.intake, time)
    gain = max(1 + series.level.offset / plan.level, 0.0) if plan.proportional else 1.0
    for side in range(2):
        sign = 2.0 * side - 1
        timing = max(sign * early, sign * late, 0.0)
        out.leeway[side] = max(max(gain * slot.leeway[side] - sign * tilt, 0.0) + timing, sign * repeat)
        out.profile[side] = slot.noise[side]
        usual = max(spread.scale[0] * slot.noise[side], least * max(slot.noise[side], 1.0))
        out.noise[side] = usual + LOOSE * max(out.leeway[side], abs(late), abs(early))
    out.profile[2], climb = slot.jump, abs(slot.slope[1] - slot.slope[0]) * series.intake.step / width / CLIP
    out.jump_noise = max(
        spread.scale[1] * slot.jump,
        least * max(slot.jump, 1.0),
        max(max(abs(late), abs(early), abs(repeat)) / CLIP, climb),
    )


@kernel
def _least_noise(series: Series) -> float:
    """A series that seldom changes has the noise of its rare steps."""
    return series.spread.grain * np.sqrt(series.spread.changing + 1 / max(series.points, 1))


@kernel
def swing_of(series: Series) -> float:
    return max(series.spread.swing, _least_noise(series))


@kernel
def show_band(series: Series, row: Row) -> None:
    expected = series.expected
    row.lower = max(expected.value - expected.leeway[DOWN] - BAND * expected.noise[DOWN], lowest_of(series))
    row.upper = min(expected.value + expected.leeway[UP] + BAND * expected.noise[UP], series.rule.highest)


@kernel
def lowest_of(series: Series) -> float:
    """A series that has never been negative is not expected to be."""
    return series.rule.lowest if series.intake.negative else max(series.rule.lowest, 0.0)


@kernel
def follow(series: Series, value: float) -> None:
    """Learn level and noise from a normal point. One that the leeway explains says little of either."""
    level, expected, spread, step = series.level, series.expected, series.spread, series.intake.step
    residual = value - expected.value
    side = int(residual > 0)
    noise, error = expected.noise[side], value - expected.planned - level.offset * expected.weight
    trust = (noise / (noise + max(expected.leeway[DOWN], expected.leeway[UP]) / CLIP)) ** 2
    duration = (
        LEVEL_TIME
        if series.intake.last_time - series.intake.first_time > DAY + HOUR or series.plan.daily
        else HOUR
    )
    span = min(series.points, max(LEVEL_POINTS, duration / step)) * max(expected.weight, 1.0)
    most = CLIP * min(noise, max(spread.scale[0], spread.grain) * expected.weight)
    level.offset += (
        (noise / (noise + expected.leeway[side] / CLIP)) ** 2 * min(max(error, -most), most) / span
    )

    spread.points += 1
    rate = 1 / min(spread.points, max(SCALE_POINTS, SCALE_TIME / step))
    size = min(abs(residual), CLIP * noise) / expected.profile[side]
    jump = min(series.trackers.plain_jump, CLIP * expected.jump_noise) / expected.profile[2]
    spread.scale[0] += rate * trust * (size - spread.scale[0])
    spread.scale[1] += rate * trust * (jump - spread.scale[1])
    follow_grain(series, value, abs(value - series.trackers.last_value), series.points)


@kernel
def follow_grain(series: Series, value: float, change: float, points: int) -> None:
    spread = series.spread
    rate = 1 / min(points, max(SCALE_POINTS, SCALE_TIME / series.intake.step))
    spread.mean += rate * (value - spread.mean)
    spread.swing += rate * (abs(value - spread.mean) - spread.swing)
    spread.changing += rate * ((change > 0) - spread.changing)
    if change > 0 and not 0 < spread.least_change <= change:
        spread.least_change = change
    coarsest = COARSEST_GRAIN * max(abs(spread.mean), spread.least_change)
    # A series that is nearly still is judged by the size of its blips, its level or one whole count.
    blip = spread.swing / spread.changing / CLIP if spread.changing else 0.0
    still = max(coarsest, blip, is_counter(series.intake) * SECOND / series.intake.step)
    still *= (1 - spread.changing) ** SCALE_POINTS
    grain = max(one_count(series.intake), min(spread.least_change, coarsest), still)
    spread.grain = max(grain, FINEST_GRAIN * spread.swing, 1e-30)


@kernel
def follow_anomaly(series: Series, value: float) -> bool:
    """Track where an anomaly lies, in case it becomes the new normal. True while it still moves away."""
    level, points = series.level, series.episode.points
    span = max(LEVEL_TIME / series.intake.step, LEVEL_POINTS) / 4
    residual = (value - series.expected.value) / series.expected.weight
    level.quick += (residual - level.quick) / min(points, span / 2)
    level.slow += (residual - level.slow) / min(points, span)
    level.wobble += (abs(residual - level.quick) - level.wobble) / min(points, span)
    return 2 * (level.quick - level.slow) * np.sign(level.slow) > level.wobble


@kernel
def move_level(series: Series, by: float) -> None:
    """The noise is learned afresh at the new level."""
    level, spread, trackers = series.level, series.spread, series.trackers
    level.offset += by
    spread.points, spread.mean = LEVEL_POINTS // 2, spread.mean + by
    series.plan.extent[int(by > 0)] += by
    trackers.fast = trackers.before = trackers.lasting = trackers.unrest = 0.0
    trackers.run = trackers.displaced = 0
    for point in range(len(trackers.outside)):
        trackers.outside[point] = 0
