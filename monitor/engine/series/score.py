"""What the combiner is told about a point of a single series, beside how rare LOF and the forest find it."""

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.scoring.combiner import Scorer, combine, rarity_inputs, show_rarity
from monitor.engine.scoring.window import GRID, SIGNALS, ask, encode
from monitor.engine.series.forecast.expect import DEVIATIONS
from monitor.engine.series.signals import HEIGHT, HELD, JUMP, LEAP, NAMES, RESIDUAL, swing_of
from monitor.engine.series.state import HELD_POINTS, WARM_UP, Series

RISING = (
    *rarity_inputs(NAMES),
    *NAMES[HELD:],
    "jump",
    "residual",
    "pair",  # the lesser residual of the last two points
    "distance_over_spread",  # against the residuals of the last points
    "jump_over_spread",
    "distance_over_jumps",
    "jump_held",  # what remains of a sudden jump
    "distance_over_swing",
    "distance_over_bulge",  # against the forecast's own distance from the mean
    "excess_over_swing",
    "extent_over_swing",
    "jump_over_swing",
    "held_over_swing",
    "fold",  # how many times the range's edge it is, or how small a share
    "grains",
    "missed",  # of a daily job
    "age",
    "points",
)
"""The inputs that the score rises with."""
CONTEXT = (
    "side",
    "step",
    "daily",
    "changing",
    "smooth",  # its noise against its jumps
    "room",
    "pages",
    "rough",  # its noise against its swing
    "lively",  # its last points against its noise
    "leap_tail",  # how far the higher blocks lie above the usual
    "height_tail",
    "skew",  # this side's noise against the other's
)
"""The others, which describe the series."""
_SIGNALS_AT, _WIDTH = RISING.index("held"), len(RISING) + len(CONTEXT)

LEAST_FOLD = 1.8
"""A smaller ratio says nothing, so that adding a constant to a series changes no page."""
GROWN_AGE = 10 * DAY
MOST = 16.0
"""Beyond these, an input that describes the series tells no more."""


@kernel
def weigh(series: Series, row: Row, side: int, scorer: Scorer) -> float:
    """Score the point just measured, and write the detectors' readings into its row."""
    window, spread, expected, trackers = series.windows[side], series.spread, series.expected, series.trackers
    signals, sign, swing, noise = scorer.signals, 2 * side - 1, swing_of(series), expected.noise[side]
    distance, before = (
        sign * (row.value - expected.value),
        trackers.outside[0, series.points % HELD_POINTS - 1],
    )
    jump = (signals[JUMP] - 1) / DEVIATIONS * expected.jump_noise
    excess, held = (signals[RESIDUAL] - 1) / DEVIATIONS, (signals[HELD] - 1) / DEVIATIONS
    for signal in range(HELD, SIGNALS):
        scorer.inputs[_SIGNALS_AT - HELD + signal] = signals[signal]
    encode(scorer)
    ask(window, scorer)
    edge, grain = max(expected.value + sign * expected.room[side], 0.0), max(spread.grain, 1e-30)
    fold = 1.0 if series.intake.negative else (max(row.value, 0.0) + grain) / (edge + grain)
    sizes = (
        DEVIATIONS * jump / expected.jump_noise,
        DEVIATIONS * excess,
        DEVIATIONS * min(excess, sign * before),
        distance / expected.doubt / spread.size[0],
        jump / expected.jump_noise / spread.size[1],
        DEVIATIONS * distance / expected.jump_noise,
        DEVIATIONS * (distance - sign * trackers.before) / expected.jump_noise * (trackers.displaced != 0),
        distance / swing,
        2 * distance / max(abs(expected.value - spread.mean), swing),
        excess * noise / swing,
        sign * (row.value - spread.mean) / swing,
        jump / swing,
        held * noise / swing,
        min((fold if side else 1 / fold) - LEAST_FOLD, MOST),
        min(distance / grain, MOST),
        MOST * trackers.missed,
        2 * min(row.time - series.intake.first_time, GROWN_AGE) / DAY,
        window.points / WARM_UP / 2,
        1.0 * side,
        series.intake.step / MINUTE,
        1.0 * series.plan.daily,
        spread.changing,
        min(noise / expected.jump_noise, MOST),
        min(expected.room[side] / swing, MOST),
        min(trackers.pages, MOST),
        min(MOST * noise / swing, MOST * MOST),
        MOST * spread.size[0],
        window.tails[LEAP] / GRID,
        window.tails[HEIGHT] / GRID,
        min(2 * noise / expected.noise[1 - side], MOST),
    )
    at = _WIDTH - len(sizes)
    for place in range(len(sizes)):
        scorer.inputs[at + place] = 1 + max(sizes[place], 0.0)
    show_rarity(window, scorer, row, series.rarities)
    return combine(scorer)
