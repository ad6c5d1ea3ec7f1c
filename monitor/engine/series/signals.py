"""Signals: views of a point's departure, each of which shows one kind of trouble best; and weighing them.

All are for the side of the forecast that the point is on. `leap`, `height` and `extent` are distances
as they look on the chart, beyond what the plan allows for. The others count in the plan's noise or in
points, and are 1 for nothing.
"""

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.runtime.incidents import is_disturbed
from monitor.engine.runtime.intake import one_count
from monitor.engine.scoring.combiner import RARITIES, Scorer, combine, show_rarity
from monitor.engine.scoring.window import GRID, SIGNALS, Query, ask, encode
from monitor.engine.series.forecast.expect import DEVIATIONS, RECENT_POINTS, least_noise
from monitor.engine.series.forecast.history import DOWN
from monitor.engine.series.state import HELD_POINTS, WARM_UP, Series

NAMES = (
    *("leap", "jump"),
    *("height", "residual", "extent"),
    *("held", "brief"),
    *("lasting", "stuck"),
    *("noisy", "frozen", "absent"),
)
"""Each line is one of LOF's views."""
LEAP, JUMP, HEIGHT, RESIDUAL, EXTENT, HELD, BRIEF, LASTING, STUCK, NOISY, FROZEN, ABSENT = range(len(NAMES))

BRIEF_POINTS = 3
"""A jump is measured from an average of so many points, and `brief` is the least of as many."""
LASTING_TIME = 3 * MINUTE
"""At a fine step, the average of `lasting` spans this."""
SUDDEN = 6.0
"""A jump of so many spreads is sudden."""
MOST_NOISE = 3.0
"""An average takes in at most this many times the noise, so that it soon forgets a spike."""
FEW_POINTS = 4.0
"""The unit of the signals that count points."""
UNSURE = 0.15
"""The forecast may be out by this share of its own distance from the series' mean."""
VISIBLE, PLAIN = 0.25, 0.75
"""The first share of the swing can just be seen on the chart, and the second plainly."""
LEAST_FOLD = 1.8
"""A smaller ratio says nothing, so that adding a constant to a series changes no page."""
GROWN_AGE = 10 * DAY
MOST = 16.0
"""Beyond these, an input that describes the series tells no more."""


@kernel
def measure(series: Series, time: int, value: float, query: Query) -> int:
    """Fill in the query's signals. Gives the side."""
    expected, signals, unit = series.expected, query.signals, series.history.means.unit or 1.0
    side = int(value > expected.value)
    sign, swing = 2 * side - 1, swing_of(series)
    jump, distance = max(sign * _jump(series, time, value), 0.0), sign * (value - expected.value)
    _follow_displacement(series, distance, side, jump / expected.jump_noise)
    excess, plain = max(distance - expected.room[side], 0.0), distance - expected.leeway[side] > PLAIN * swing
    unsure = UNSURE * abs(expected.value - series.spread.mean)
    signals[LEAP] = max(jump - max(expected.jump_noise / 2, unsure), 0.0) / unit
    beyond = distance - expected.leeway[side]
    signals[HEIGHT] = max(beyond - max(expected.noise[side] / 2, unsure), 0.0) / unit
    signals[EXTENT] = max(sign * (value - series.spread.mean), 0.0) / unit * (signals[HEIGHT] > 0)
    query.floors[LEAP] = _least_seen(expected.jump_noise, VISIBLE * swing, swing) / unit
    query.floors[HEIGHT] = query.floors[EXTENT] = _least_seen(expected.noise[side], swing, swing) / unit
    signals[JUMP] = 1 + DEVIATIONS * jump / expected.jump_noise
    signals[RESIDUAL] = 1 + DEVIATIONS * excess / expected.noise[side]
    # A habit that holds all day may come from short spikes, so it does not excuse what is held.
    unheld = max(expected.room[side] - series.plan.restless[side], expected.leeway[side])
    noise = expected.noise[side]
    _measure_stretch(series, sign, excess / noise, (distance - unheld) / noise, query)
    series.trackers.run = sign * (max(sign * series.trackers.run, 0) + 1) if plain else 0
    signals[STUCK] = 1 + abs(series.trackers.run) / FEW_POINTS
    _measure_manner(series, value, excess if side == DOWN else 0.0, query)
    for signal in range(HELD, 0 if series.rule.use_features else len(NAMES)):
        signals[signal] = 1
    return side


@kernel
def _least_seen(noise: float, scale: float, swing: float) -> float:
    """The least distance that stands out, both from the noise and on a chart of this scale."""
    return max(min(noise, DEVIATIONS * swing) / 2, VISIBLE * scale)


@kernel
def swing_of(series: Series) -> float:
    return max(series.spread.swing, least_noise(series))


@kernel
def _follow_displacement(series: Series, distance: float, side: int, jump: float) -> None:
    """A series that has jumped or paged is displaced until it is most of the way back."""
    trackers, expected, sign = series.trackers, series.expected, 2 * side - 1
    sudden = jump > SUDDEN * max(series.spread.size[1], 1 / DEVIATIONS) or is_disturbed(series.episode)
    away = distance - max(sign * trackers.before, 0.0) > min(expected.noise[side], expected.jump_noise)
    trackers.displaced = sign if away and (sudden or trackers.displaced == sign) else 0


@kernel
def _measure_stretch(series: Series, sign: int, brief: float, held: float, query: Query) -> None:
    """None of these is more than the present point's, so they end with the anomaly."""
    trackers, signals, place = series.trackers, query.signals, series.points % HELD_POINTS
    span = max(RECENT_POINTS, LASTING_TIME / series.intake.step)
    trackers.lasting += (sign * min(brief, MOST_NOISE) - trackers.lasting) / span
    signals[LASTING] = 1 + BRIEF_POINTS * DEVIATIONS * max(min(sign * trackers.lasting, brief), 0.0)
    trackers.outside[0, place], trackers.outside[1, place] = sign * brief, sign * max(held, 0.0)
    for ago in range(1, HELD_POINTS):
        brief = min(brief, sign * trackers.outside[0, place - ago]) if ago < BRIEF_POINTS else brief
        held = min(held, sign * trackers.outside[1, place - ago])
    signals[BRIEF], signals[HELD] = 1 + DEVIATIONS * max(brief, 0.0), 1 + DEVIATIONS * max(held, 0.0)


@kernel
def _measure_manner(series: Series, value: float, lacking: float, query: Query) -> None:
    trackers, expected, signals = series.trackers, series.expected, query.signals
    step = min(DEVIATIONS * trackers.plain_jump / expected.jump_noise, SUDDEN)
    trackers.unrest += (step - trackers.unrest) / RECENT_POINTS
    signals[NOISY] = 1 + trackers.unrest**3  # an average varies little
    lively = expected.jump_noise > DEVIATIONS * series.spread.grain and series.spread.changing > VISIBLE
    if value != trackers.last_value:
        trackers.repeats = 0
    elif trackers.repeats >= 0 and value != 0 and lively:
        trackers.repeats += 1
    signals[FROZEN] = 1 + 2 * max(trackers.repeats, 0) / FEW_POINTS
    # Standing still at 0 counts by what was expected meanwhile, so that a thin stream is seen to stop.
    trackers.absent, signals[ABSENT] = trackers.absent + lacking if value == 0 else 0.0, 1
    if lacking > 0:  # in events, whose size is the variance over the mean
        variance = (expected.noise[DOWN] / DEVIATIONS) ** 2
        event = max(one_count(series.intake), variance / max(expected.value, lacking))
        signals[ABSENT] += trackers.absent / event / FEW_POINTS * (1 - series.spread.zeros) ** 2


@kernel
def _jump(series: Series, time: int, value: float) -> float:
    """A jump must show both with and without the season, and must not be a return towards the forecast."""
    trackers, expected = series.trackers, series.expected.value
    if time - trackers.last_time > HELD_POINTS * series.intake.step:  # across a gap, nothing is sudden
        trackers.fast = value - expected
    trackers.plain_jump = min(abs(value - expected - trackers.fast), abs(value - trackers.last_value))
    home = 0.0 if abs(value - expected) < abs(trackers.fast) else trackers.fast
    low = min(expected + min(trackers.fast, trackers.before, home), trackers.last_value)
    high = max(expected + max(trackers.fast, trackers.before, home), trackers.last_value)
    return value - min(max(value, low), high) if series.rule.use_features else 0.0


@kernel
def move_on(series: Series, time: int, value: float, residual: float) -> None:
    """Make the point just measured one of the points before."""
    trackers = series.trackers
    trackers.fast += (residual - trackers.fast) / BRIEF_POINTS
    trackers.last_value, trackers.last_time = value, time
    if not trackers.displaced:
        trackers.before = trackers.fast


@kernel
def weigh(series: Series, row: Row, side: int, scorer: Scorer) -> float:
    """Score the point just measured, and write the detectors' readings into its row."""
    window, spread, expected, trackers = series.windows[side], series.spread, series.expected, series.trackers
    signals, sign, swing, noise = scorer.signals, 2 * side - 1, swing_of(series), expected.noise[side]
    distance = sign * (row.value - expected.value)
    before = trackers.outside[0, series.points % HELD_POINTS - 1]
    jump = (signals[JUMP] - 1) / DEVIATIONS * expected.jump_noise
    excess, held = (signals[RESIDUAL] - 1) / DEVIATIONS, (signals[HELD] - 1) / DEVIATIONS
    for signal in range(HELD, SIGNALS):
        scorer.inputs[RARITIES - HELD + signal] = signals[signal]
    encode(scorer)
    ask(window, scorer)
    edge, grain = max(expected.value + sign * expected.room[side], 0.0), max(spread.grain, 1e-30)
    fold = 1.0 if series.intake.negative else (max(row.value, 0.0) + grain) / (edge + grain)
    sizes = (
        DEVIATIONS * jump / expected.jump_noise,
        DEVIATIONS * excess,
        DEVIATIONS * min(excess, sign * before),  # the lesser residual of the last two points
        distance / expected.doubt / spread.size[0],  # against the residuals of the last points
        jump / expected.jump_noise / spread.size[1],
        DEVIATIONS * distance / expected.jump_noise,
        DEVIATIONS * (distance - sign * trackers.before) / expected.jump_noise * (trackers.displaced != 0),
        distance / swing,
        2 * distance / max(abs(expected.value - spread.mean), swing),  # against the forecast's own bulge
        excess * noise / swing,
        sign * (row.value - spread.mean) / swing,
        jump / swing,
        held * noise / swing,
        min((fold if side else 1 / fold) - LEAST_FOLD, MOST),  # as a multiple or a share of the edge
        min(distance / grain, MOST),
        MOST * trackers.missed,  # of a daily job
        2 * min(row.time - series.intake.first_time, GROWN_AGE) / DAY,
        window.points / WARM_UP / 2,
        # The score rises with those above. The rest describe the series.
        1.0 * side,
        series.intake.step / MINUTE,
        1.0 * series.plan.daily,
        spread.changing,
        min(noise / expected.jump_noise, MOST),
        min(expected.room[side] / swing, MOST),
        min(trackers.pages, MOST),
        min(MOST * noise / swing, MOST * MOST),
        MOST * spread.size[0],  # its last points against its noise
        window.tails[LEAP] / GRID,  # how far the higher blocks lie above the usual
        window.tails[HEIGHT] / GRID,
        min(2 * noise / expected.noise[1 - side], MOST),
    )
    for place in range(len(sizes)):
        scorer.inputs[RARITIES + SIGNALS - HELD + place] = 1 + max(sizes[place], 0.0)
    show_rarity(window, scorer, row, series.rarities)
    return combine(scorer)
