"""Signals: views of a point's departure, each of which shows one kind of trouble best.

All are `bits` of a size, and all are for the side of the forecast that the point is on.
"""

from monitor.core.clock import MINUTE
from monitor.core.jit import kernel
from monitor.engine.runtime.incidents import is_disturbed
from monitor.engine.runtime.intake import one_count
from monitor.engine.scoring.combiner import bits
from monitor.engine.scoring.rarity import GRID, Query
from monitor.engine.series.forecast.expect import LOOSE
from monitor.engine.series.forecast.history import DOWN
from monitor.engine.series.state import HELD_POINTS, Series

NAMES = ("residual", "jump", "height", "brief", "held", "lasting", "stuck", "noisy", "frozen", "missed")
"""LOF's views are the first three, the next three and the three after those."""
RESIDUAL, JUMP, HEIGHT, BRIEF, HELD, LASTING, STUCK, NOISY, FROZEN, MISSED = range(len(NAMES))

BRIEF_POINTS = 3
"""A jump is measured from an average of so many points, and `brief` is the least of as many."""
LASTING_POINTS, LASTING_TIME = 24, 3 * MINUTE
"""The slow averages span both."""
SUDDEN = 6.0
"""So many times the noise cannot be chance, in a jump or in what is missing at 0."""
FEW_POINTS = 4.0
"""The unit of the signals that count points."""


@kernel
def measure(series: Series, time: int, value: float, query: Query) -> int:
    """Fill in the query's signals. Gives the side."""
    expected, signals = series.expected, query.signals
    side = int(value > expected.value)
    sign = 2 * side - 1
    jump = sign * _jump(series, time, value) / expected.jump_noise
    distance = sign * (value - expected.value)
    leeway = _leeway(series, distance, side, jump)
    excess, noise = distance - leeway, expected.noise[side] - LOOSE * (expected.leeway[side] - leeway)
    signals[RESIDUAL], signals[JUMP] = bits(excess / max(noise, LOOSE * expected.noise[side])), bits(jump)
    signals[HEIGHT] = bits(excess / series.spread.height)
    _measure_stretch(series, sign, query)
    _measure_manner(series, value, excess if side == DOWN else 0.0, query)
    for signal in range(BRIEF, 0 if series.rule.use_features else len(NAMES)):
        signals[signal] = 0
    return side


@kernel
def _leeway(series: Series, distance: float, side: int, jump: float) -> float:
    """Leeway is for what comes gradually or on time. Anything else keeps only what it had been using."""
    trackers, expected, sign = series.trackers, series.expected, 2 * side - 1
    used = min(expected.leeway[side], max(sign * trackers.before, 0.0))
    sudden = jump > SUDDEN * max(series.spread.recent[1], 1.0) or is_disturbed(series.episode)
    away = distance - used > expected.noise[side]
    trackers.displaced = sign if away and (sudden or trackers.displaced == sign) else 0
    return used if trackers.displaced else expected.leeway[side]


@kernel
def _measure_stretch(series: Series, sign: int, query: Query) -> None:
    """None of these is more than the present point's, so all end with the anomaly."""
    trackers, signals = series.trackers, query.signals
    least = outside = signals[RESIDUAL]
    trackers.outside[series.points % HELD_POINTS] = sign * outside
    for ago in range(1, HELD_POINTS):
        least = min(least, max(sign * trackers.outside[(series.points - ago) % HELD_POINTS], 0.0))
        trackers.pair = least if ago == 1 else trackers.pair
        signals[BRIEF if ago < BRIEF_POINTS else HELD] = least
    span = max(LASTING_POINTS, LASTING_TIME / series.intake.step)
    trackers.lasting += (sign * outside - trackers.lasting) / span
    signals[LASTING] = max(min(sign * trackers.lasting, outside), 0.0)
    trackers.run = sign * (max(sign * trackers.run, 0) + 1) if outside * GRID > 0.5 else 0
    signals[STUCK] = bits(abs(trackers.run) / FEW_POINTS)


@kernel
def _measure_manner(series: Series, value: float, lacking: float, query: Query) -> None:
    trackers, expected, spread, signals = series.trackers, series.expected, series.spread, query.signals
    step = min(trackers.plain_jump / expected.jump_noise, FEW_POINTS)
    trackers.unrest += (step - trackers.unrest) / LASTING_POINTS
    signals[NOISY] = bits(trackers.unrest**3)  # an average varies little
    if value != trackers.last_value:
        trackers.repeats = 0
    elif trackers.repeats >= 0 and value != 0 and expected.jump_noise > spread.grain:
        trackers.repeats += 1
    # Standing still at 0 counts by what was expected meanwhile, so that a thin stream is seen to stop.
    trackers.absent = (
        trackers.absent + lacking if value == 0 and lacking > 0 else trackers.absent * (value == 0)
    )
    absence = trackers.absent / (one_count(series.intake) or expected.noise[DOWN]) / SUDDEN
    signals[FROZEN] = bits(max(trackers.repeats / FEW_POINTS, absence * (lacking > 0)) ** 2)
    signals[MISSED] = bits((trackers.missed / max(spread.scale[1], spread.grain)) ** 2)


@kernel
def _jump(series: Series, time: int, value: float) -> float:
    """A jump must show both with and without the season, and must not be a return towards the forecast."""
    trackers, expected = series.trackers, series.expected.value
    if time - trackers.last_time > HELD_POINTS * series.intake.step:  # across a gap, nothing is sudden
        trackers.fast = value - expected
    trackers.plain_jump = min(abs(value - expected - trackers.fast), abs(value - trackers.last_value))
    low = min(expected + min(trackers.fast, trackers.before, 0.0), trackers.last_value)
    high = max(expected + max(trackers.fast, trackers.before, 0.0), trackers.last_value)
    trackers.jump = value - (min(max(value, low), high) if series.rule.use_features else expected)
    return trackers.jump


@kernel
def move_on(series: Series, time: int, value: float, residual: float) -> None:
    """Make the point just measured one of the points before."""
    trackers = series.trackers
    trackers.fast += (residual - trackers.fast) / BRIEF_POINTS
    trackers.last_value, trackers.last_time = value, time
    if not trackers.displaced:
        trackers.before = trackers.fast
