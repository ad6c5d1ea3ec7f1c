"""The range around the curve: room for timing, habits and precedents, and the noise beyond that."""

from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.engine.series.codes import halve
from monitor.engine.series.forecast.arrays import (
    Rows,
    Values,
    fmax,
    highest,
    less,
    lift,
    median,
    peaks,
    quantile,
    row,
    scaled,
    shifts,
    widened,
)
from monitor.engine.series.forecast.days import Days, like_days
from monitor.engine.series.forecast.habits import (
    FEW_BINS,
    LEAST_LOOSE,
    habit_and_noise,
    noise_profile,
    usual_jumps,
)
from monitor.engine.series.forecast.history import DOWN, HIGH, JUMP, LOW, MEAN, UP
from monitor.engine.series.forecast.jobs import owed_jobs
from monitor.engine.series.forecast.precedents import JUMPS, recurring

JOB_HEIGHT = 4.0
"""A job stands this many times higher than most of the day's steps."""
LEAST_SCATTER = 0.4
"""Of the usual jump, since the curve has fitted some of the noise. With few bins, it is twice that."""
PRECEDENT_SIZE = 1.7
"""A departure is a precedent only if it went this many times as far as the series usually does."""


@kernel
def fill_ranges(
    out: NDArray,
    history: tuple[Days, Days, Days],
    curve: Values,
    weekdays: Rows,
    levels: Values,
    months: Rows,
    quietest: float,
    grain: float,
    unit: float,
) -> None:
    """`history` holds all days, the latest of the planned day's type, and the latest of any type.

    The range reaches down to `quietest` at least.
    """
    (days, own, every), bins = history, len(curve)
    own = like_days(own, row(1, 1.0), own.shape[1], JUMP) if highest(own[JUMP].ravel()) >= 0 else every
    for day in range(own.shape[1] if bins < FEW_BINS and own.shape[1] > 3 else 0):
        for i in range(bins):  # the step from one bin to the next is mostly season
            own[JUMP, day, i] = abs(own[MEAN, day, i] - own[MEAN, day - 1, i])
    noise = noise_profile(own[JUMP], (every if own.shape[1] < 4 else own)[JUMP], levels, grain)

    # A quarter hour early or late is always allowed. An hour, as after a clock change, is allowed to the
    # broad curve, which leaves out short jobs.
    hour, quarter = bins // 24, bins // 72
    broad = median(shifts(curve, max(2 * hour, 1), max(2 * hour, 1)), lower=False)
    timing = (_room(curve, -1.0, quarter), _room(curve, 1.0, quarter))
    jobs = widened(less(curve, broad), quarter)
    jump, slack = usual_jumps(own[JUMP], noise, grain)
    has_jobs = slack < bins // 12 or highest(less(jobs, scaled(noise, JOB_HEIGHT))) > 0
    owed = owed_jobs(own[HIGH], broad) if has_jobs else row(bins, 0.0)
    sharp = less(lift(scaled(timing[DOWN], 1.0), timing[UP]), row(bins, 2 * quantile(noise, 0.5)))

    seen = recurring(days, weekdays, less(curve, broad))
    lift(seen.ravel(), months.ravel())
    for side in range(2):
        sign = 2.0 * side - 1
        line = less(curve, scaled(timing[side], -sign))
        habit, scatter = habit_and_noise(own[LOW + side], own[MEAN], sign, line, sharp, noise)
        lift(scatter, scaled(jump, LEAST_SCATTER * (1 + (bins < FEW_BINS))))
        if side == UP:
            _allow_jobs(jump, habit, scatter, own[JUMP])
        leeway = _room(broad, sign, hour + quarter)
        for i in range(bins):
            slot, least = out[i], max(scatter[i], LEAST_LOOSE / 2 * jobs[i])
            precedent = seen[side, i] if seen[side, i] > PRECEDENT_SIZE * (habit[i] + least) else 0.0
            weekend = curve[i] - quietest if side == DOWN else 0.0
            slot.leeway[side] = halve(max(max(leeway[i], weekend), timing[side][i] + precedent) / unit)
            slot.habit[side] = halve((timing[side][i] + habit[i]) / unit)
            slot.noise[side] = halve(max(least, LEAST_LOOSE * precedent) / unit)
    for i in range(bins):
        out[i].jump = halve((seen[JUMPS, i] if seen[JUMPS, i] > PRECEDENT_SIZE * jump[i] else jump[i]) / unit)
        out[i].owed = halve(owed[i] / unit)


@kernel
def _room(curve: Values, sign: float, reach: int) -> Values:
    """How much further to one side the curve lies within so many bins."""
    return less(widened(scaled(curve, sign), reach), scaled(curve, sign))


@kernel
def _allow_jobs(jump: Values, habit: Values, scatter: Values, jumps: Rows) -> None:
    """A job may begin anywhere in its range."""
    tall, largest = (
        JOB_HEIGHT * quantile(less(habit, scaled(scatter, -1.0)), 0.5),
        quantile(peaks(jumps), 0.5),
    )
    for i in range(len(jump)):
        if habit[i] > tall:
            jump[i] = fmax(jump[i], largest if not habit[i] < largest else habit[i])
