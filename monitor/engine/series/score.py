"""What the combiner is told about a point of a single series, beside its signals and their rarity."""

import numpy as np

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.scoring.combiner import LARGEST, Scorer, bits, combine, rarity_inputs, show_rarity
from monitor.engine.scoring.rarity import SIGNALS, ask
from monitor.engine.series.forecast.expect import swing_of
from monitor.engine.series.signals import HEIGHT, NAMES
from monitor.engine.series.state import WARM_UP, Series

RISING = (
    *rarity_inputs(NAMES),
    "over_recent",  # the residual, against those of the last points
    "jump_over_recent",
    "over_swing",  # the departure, against the series' swing
    "jump_over_swing",
    "jump_over_usual",
    "pair",  # the lesser departure of the last two points
    "jump_held",  # what remains of a recent jump
    "beyond_extent",  # past the values of an ordinary day
    "fold",  # how many times the expected value it is, or how small a share
    "age",
    "points",  # in the window
)
"""The inputs that the score rises with."""
CONTEXT = ("side", "step", "daily", "restless", "changing", "smooth", "leeway")
"""The others, which describe the series: among them how restless it has lately been, and how smooth it is."""

CALMEST = 0.25
"""No yardstick counts as less than this share of the noise, or of the grain."""
LEAST_FOLD = 1.8
"""A smaller ratio says nothing, so that adding a constant to a series changes no page."""
GROWN_AGE = 10 * DAY
MOST_BITS = 4.0
"""Beyond these, an input that describes the series tells no more."""


@kernel
def weigh(series: Series, row: Row, side: int, scorer: Scorer) -> float:
    """Score the point just measured, and write the detectors' readings into its row."""
    window, spread, expected, trackers = series.windows[side], series.spread, series.expected, series.trackers
    ask(window, scorer)
    at = show_rarity(window, scorer, row, series.rarities)
    series.leader = 0
    for signal in range(SIGNALS):
        series.leader = signal if series.rarities[signal] > series.rarities[series.leader] else series.leader

    sign, swing, usual_jump = 2 * side - 1, swing_of(series), max(spread.scale[1], CALMEST * spread.grain)
    residual, jump = sign * (row.value - expected.value), sign * trackers.jump
    held = (residual - sign * trackers.before) * (trackers.displaced != 0 and abs(trackers.run) > 1)
    beyond = sign * (row.value - series.history.anchor - series.plan.extent[side]) / swing
    edge = max(expected.value + sign * expected.leeway[side], 0.0)
    fold = 1.0 if series.intake.negative else (max(row.value, 0.0) + spread.grain) / (edge + spread.grain)
    inputs = (
        bits(residual / expected.noise[side] / max(spread.recent[0], CALMEST)),
        bits(jump / expected.jump_noise / max(spread.recent[1], CALMEST)),
        bits((np.exp2(scorer.signals[HEIGHT]) - 1) * spread.height / swing),
        bits(jump / swing),
        bits(jump / usual_jump),
        trackers.pair,
        bits(held / expected.jump_noise),
        np.sign(beyond) * bits(abs(beyond)),
        min(bits((fold if side else 1 / fold) - LEAST_FOLD), MOST_BITS),
        bits(2 * min(row.time - series.intake.first_time, GROWN_AGE) / DAY),
        bits(window.points / WARM_UP / 2),
        1.0 * side,
        bits(series.intake.step / MINUTE),
        1.0 * series.plan.daily,
        bits(spread.recent[0]),
        spread.changing,
        min(bits(spread.scale[0] / usual_jump), MOST_BITS),
        min(bits(expected.leeway[side] / swing), MOST_BITS),
    )
    for place in range(len(inputs)):
        scorer.inputs[at + place] = min(inputs[place], LARGEST)
    return combine(scorer)
