"""What the combiner is told about a point of a single series, beside how rare LOF and the forest find it."""

from monitor.core.clock import DAY, MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import Row
from monitor.engine.scoring.combiner import RARITIES, Scorer, combine, show_rarity
from monitor.engine.scoring.window import GRID, SIGNALS, ask, encode
from monitor.engine.series.forecast.expect import DEVIATIONS
from monitor.engine.series.signals import HEIGHT, HELD, JUMP, LEAP, RESIDUAL, swing_of
from monitor.engine.series.state import HELD_POINTS, WARM_UP, Series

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
