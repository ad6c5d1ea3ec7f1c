"""Between two plans: what to expect of a point, and following the series' level and how much it varies."""

import numpy as np

from monitor.core.clock import DAY, HOUR, SECOND
from monitor.core.counters import is_counter
from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.runtime.intake import one_count
from monitor.engine.series.forecast.history import DOWN, UP
from monitor.engine.series.forecast.jobs import room_for_repeat
from monitor.engine.series.forecast.plan import LEAST_WEIGHT, PLAN_BINS, cycle_at
from monitor.engine.series.forecast.rings import restore
from monitor.engine.series.state import Series, Spread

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
RECENT_POINTS, USUAL_POINTS = 24, 1000
"""The lengths of a short average and of a long one."""
LEVEL_TIME = 8 * HOUR
"""The level follows the series over this and `RECENT_POINTS`, but over an hour on its first day."""
CLIP = 3.0
"""The level takes in at most this many spreads."""
MOST_NOISE = 8.0
"""The spread takes in at most this many times the noise."""
LEAST_SPREAD = 0.07
"""In units of noise, the spread of a series that does not move."""
COARSEST_GRAIN = 0.05
"""A series that has made no finer change is taken to move in steps of this share of its level."""
FINEST_GRAIN = 0.008
"""No change below this share of a series' usual swing counts, even if it has no noise at all."""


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


@kernel
def follow(series: Series, value: float) -> None:
    """Learn from a normal point. Where there is leeway, it does little to draw the level from the plan."""
    level, expected, spread, intake = series.level, series.expected, series.spread, series.intake
    most, noise = CLIP * spread.size[0] * expected.doubt, max(expected.noise[DOWN], expected.noise[UP])
    error = min(max(value - expected.planned - level.offset * expected.weight, -most), most)
    duration = LEVEL_TIME if intake.last_time - intake.first_time > DAY or series.plan.daily else HOUR
    span = min(series.points, max(RECENT_POINTS, duration / intake.step))
    leeway = 0.0 if error * level.offset < 0 else expected.leeway[int(error > 0)]
    trust = (noise / (noise + DOUBT * leeway)) ** 2
    level.offset += error * trust / max(expected.weight, 1.0) / span

    spread.points += 1
    _follow_spread(spread, 0, abs(value - expected.value) / expected.doubt)
    _follow_spread(spread, 1, series.trackers.plain_jump / expected.jump_noise)
    follow_grain(series, value, abs(value - series.trackers.last_value), series.points)


@kernel
def _follow_spread(spread: Spread, kind: int, size: float) -> None:
    size = min(size, MOST_NOISE)
    spread.recent[kind] += (size - spread.recent[kind]) / min(spread.points, RECENT_POINTS)
    spread.square[kind] += (size * size - spread.square[kind]) / min(spread.points, USUAL_POINTS)
    recent = max(spread.recent[kind], LEAST_SPREAD)
    spread.size[kind] = np.sqrt(recent * max(np.sqrt(spread.square[kind]), recent))


@kernel
def reset_spread(spread: Spread) -> None:
    """To that of plain noise."""
    spread.points = RECENT_POINTS // 2
    for kind in range(2):
        spread.size[kind] = spread.recent[kind] = 1 / DEVIATIONS
        spread.square[kind] = 1 / DEVIATIONS**2


@kernel
def follow_grain(series: Series, value: float, change: float, points: int) -> None:
    spread, rate = series.spread, 1 / min(points, USUAL_POINTS)
    spread.mean += rate * (value - spread.mean)
    spread.swing += rate * (abs(value - spread.mean) - spread.swing)
    spread.changing += rate * ((change > 0) - spread.changing)
    spread.change += rate * (change - spread.change)
    spread.zeros += rate * ((value == 0) - spread.zeros)
    if change > 0 and not 0 < spread.least_change <= change:
        spread.least_change = change
    coarsest = COARSEST_GRAIN * max(abs(spread.mean), spread.least_change)
    step = max(min(spread.least_change, coarsest), spread.least_change * spread.changing)
    spread.grain = max(one_count(series.intake), step, FINEST_GRAIN * spread.swing)
    if spread.changing < COARSEST_GRAIN:  # it is judged by its blips' size, its level or one whole count
        blip = spread.change / spread.changing / DEVIATIONS if spread.changing else 0.0
        still = max(coarsest, blip, is_counter(series.intake) * SECOND / series.intake.step)
        spread.grain = max(spread.grain, still * (1 - spread.changing / COARSEST_GRAIN))


@kernel
def follow_anomaly(series: Series, value: float) -> bool:
    """Track where an anomaly lies, in case it becomes the new normal. True while it still moves away."""
    level, points = series.level, series.episode.points
    span = max(LEVEL_TIME / series.intake.step, RECENT_POINTS) / 4
    residual = (value - series.expected.value) / series.expected.weight
    level.quick += (residual - level.quick) / min(points, span / 2)
    level.slow += (residual - level.slow) / min(points, span)
    level.wobble += (abs(residual - level.quick) - level.wobble) / min(points, span)
    return 2 * (level.quick - level.slow) * np.sign(level.slow) > level.wobble


@kernel
def move_level(series: Series, by: float) -> None:
    """The signals start afresh at the new level."""
    trackers = series.trackers
    series.level.offset += by
    series.spread.mean += by
    trackers.fast = trackers.before = trackers.lasting = trackers.unrest = 0.0
    trackers.run = trackers.displaced = 0
    for point in range(trackers.outside.shape[1]):
        trackers.outside[0, point] = trackers.outside[1, point] = 0
