"""From signals to one score, and to the band in which a value would not have paged.

A signal counts when it is some times its usual peak. A sudden departure must also be loud beside how the
series has varied lately. LOF and the forest then clear what the series has shown to be its own way.
"""

from typing import Any

import numpy as np

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from monitor.core.jit import kernel
from monitor.engine.runtime.incidents import CALM
from monitor.engine.series.forecast.expect import HABITS_UNKNOWN, lowest_of
from monitor.engine.series.forecast.history import DOWN, UP
from monitor.engine.series.signals.absence import vanishing
from monitor.engine.series.signals.familiar import NEIGHBOURS, follow_departure, local_outlier_factor
from monitor.engine.series.signals.isolation import isolation
from monitor.engine.series.signals.measure import (
    BRIEF,
    FROZEN,
    HELD,
    JUMP,
    LASTING,
    NOISE,
    POINT,
    RUN,
    VALUE,
    beyond,
    side_of,
)
from monitor.engine.series.signals.spread import RARELY

POINT_PEAKS = 1.85
JUMP_PEAKS = 1.5
BRIEF_PEAKS = 2.5
LASTING_PEAKS = 5.3
RUN_PEAKS = 1.6
NOISE_PEAKS = 1.6
FROZEN_PEAKS = 6.0
HELD_PEAKS = 3.0
"""For each signal, how many of its usual peaks are anomalous."""
LOUD_RESIDUAL = 2.6
LOUD_JUMP = 10.0
"""How many spreads are loud."""
PLAIN_FALL = 2.0
FALL_MOST = 1.5
"""Values seldom stray far downward, so a fall louder than the first counts more, by up to the second."""
VISIBLE = 1.5
"""A departure that is no jump must be this many of the series' usual swings, or half that if it lasts.
Anything less cannot be seen on a chart of the day."""
HELD_VISIBLE = 2.0
"""A held departure need not be loud. It must be so many swings, and more than the habit at this time."""
DWARFED = 0.06
DWARFED_PEAKS = 15.0
DWARFED_TYPICAL = 6.0
"""What is below this share of a recent departure is not loud, unless it is so many usual peaks, and so
many typical departures."""
BLIPS = 2.0
"""A series that hardly ever changes has no noise but its departures. So many typical ones are loud."""
IN_RANGE_PEAKS = 1.5
IN_RANGE_POWER = 0.7
"""At a step of an hour, a value within this many usual peaks of the mean counts less, by this power. At
finer steps the power shrinks, since a sharp change is then plain wherever it lies."""
ROUGH = 0.12
"""It also shrinks for a smooth series, whose noise is less than this share of its swing."""
YOUTH_POWER = 0.14
"""While a series' habits are unknown, a jump must be larger by this power of how much history is missing,
and a departure that comes gradually by more."""
RESTLESS_POWER = 0.2
"""And by this power of how often it has departed so far."""
LASTING_YOUTH = 0.3
"""The long average must be larger for twice as long, by this power."""
SAME_AGAIN = 0.2
"""What is left of the score of a departure that LOF finds to be a habit."""
ISOLATED = 0.94
FOREST_POWER = 0.5
FOREST_SLOW_POWER = 1.25
"""An isolation below the first lowers the score by these powers: if it is sudden, and if it is slow."""
LARGE = 10.0
"""Beyond this, a score grows only with the logarithm of the departure."""

MISSED, VANISHED, PLUGIN, LOUD = range(HELD + 1, HELD + 5)
EVIDENCE = np.dtype([("scores", np.float64, (LOUD + 1,)), ("leader", np.int64)], align=True)
"""By signal, each 1 at its threshold; and the one that decided."""


@kernel
def weigh(series: Any, row: Any, forest: Any) -> float:
    """Score the point just measured, and write its band and its detectors' readings into the row."""
    scores, residual = series.evidence.scores, row.value - series.expected.value
    age, value = row.time - series.intake.first_time, row.value - series.history.anchor
    caution = _caution(series, age)
    sudden, slow = _sudden(series, row, caution), _slow(series, row.value, age, caution)
    at_zero = vanishing(series)
    scores[VANISHED] = at_zero if row.value == 0 else 0.0
    if at_zero * series.rule.sensitivity > 1:
        row.lower = max(row.lower, series.spread.grain / 2)

    row.lof, row.iforest, kept = 1.0, 0.5, 1.0
    plain = max(sudden, slow) if residual != 0 else 0.0
    if plain * series.rule.sensitivity > CALM:
        if series.rule.use_lof:
            young = age < HABITS_UNKNOWN and not series.plan.shaped  # a daily curve says more
            row.lof, habit = local_outlier_factor(series.departures, value, residual, age, young)
            kept = SAME_AGAIN / max(SAME_AGAIN * plain / CALM, 1.0) if habit else 1.0
        if series.rule.use_forest:
            row.iforest = isolation(series, forest, int(residual > 0))
            share = min(row.iforest / ISOLATED, 1.0)
            sudden, slow = (
                sudden * share**FOREST_POWER,
                slow * share**FOREST_SLOW_POWER,
            )
    departs = plain > (CALM if series.departures.points else 1.0)
    follow_departure(series.departures, value, residual, departs, age, series.intake.step)

    departure = max(kept * sudden, kept * slow, scores[VANISHED])
    _agree(row, series.expected.value, departure * series.rule.sensitivity)
    leader, score = POINT if sudden >= slow else LASTING, departure
    for signal in (JUMP, BRIEF) if sudden >= slow else (RUN, HELD):
        leader = signal if scores[signal] > scores[leader] else leader
    leader = VANISHED if scores[VANISHED] >= departure > 0 else leader
    for signal in (NOISE, FROZEN, MISSED, PLUGIN):
        if scores[signal] > score:
            leader, score = signal, scores[signal]
    series.evidence.leader = leader
    return (LARGE * (1 + np.log(score / LARGE)) if score > LARGE else score) * series.rule.sensitivity


@kernel
def _caution(series: Any, age: int) -> float:
    """How many times larger a departure must be, because the series is young."""
    if age >= HABITS_UNKNOWN:
        return 1.0
    known = max(age, 1) / HABITS_UNKNOWN
    departures = series.departures.count[DOWN] + series.departures.count[UP]
    return ((1 + departures * (1 - known)) ** RESTLESS_POWER if departures else 1.0) / known**YOUTH_POWER


@kernel
def _sudden(series: Any, row: Any, caution: float) -> float:
    """Each side's edge is where a lone point becomes both rare and loud."""
    trackers, expected, usual, spread = series.trackers, series.expected, series.tails.usual, series.spread
    signals, scores, value, window = trackers.signals, series.evidence.scores, row.value, series.departures
    features = series.rule.use_features
    scores[POINT] = scores[JUMP] = scores[BRIEF] = scores[LOUD] = 0.0
    for side in range(2):
        sign, noise, jump_noise = 2.0 * side - 1, expected.noise[side], expected.jump_noise
        start, jump_start = sign * expected.usual[side], sign * trackers.jump_from[side]
        visible = max(VISIBLE * spread.swing, (start - sign * spread.mean) / 3)
        point = caution**3 * max(POINT_PEAKS * usual[POINT, side] * noise, visible)
        jump = caution * JUMP_PEAKS * usual[JUMP, side] * jump_noise if features else np.inf
        typical = window.typical[side] if window.count[side] > NEIGHBOURS else 0.0
        never_dwarfed = max(DWARFED_PEAKS * usual[POINT, side] * noise, DWARFED_TYPICAL * typical)
        blip = BLIPS * typical if spread.changing < RARELY else 0.0
        dwarfed = max(min(DWARFED * window.largest[side], never_dwarfed), blip)
        loud = max(LOUD_RESIDUAL * spread.size[0] * expected.doubt, dwarfed)
        loud_jump = max(LOUD_JUMP * spread.size[1] * jump_noise, dwarfed)

        excess, leap = sign * value - start, sign * value - jump_start
        scores[POINT], scores[JUMP] = max(scores[POINT], excess / point), max(scores[JUMP], leap / jump)
        scores[LOUD] = max(scores[LOUD], sign * (value - expected.value) / loud, leap / loud_jump)
        if excess > 0 and features:
            brief = min(sign * signals[BRIEF], 3 * excess / noise) / (BRIEF_PEAKS * usual[BRIEF, side])
            scores[BRIEF] = max(min(brief, excess / visible), 0.0) / caution**2
        ease = 1 / series.rule.sensitivity
        rare_from = min(start + ease * point, jump_start + ease * jump)
        edge = sign * max(rare_from, min(sign * expected.value + ease * loud, jump_start + ease * loud_jump))
        if side == UP:
            row.upper = min(edge, series.rule.highest)
        else:
            row.lower = max(edge, lowest_of(series))
    score = min(max(scores[POINT], scores[JUMP], scores[BRIEF]), scores[LOUD])
    if value < expected.value:
        score *= min(max(scores[LOUD] / PLAIN_FALL, 1.0), FALL_MOST)
    if score * series.rule.sensitivity > CALM and series.intake.step < DAY / 2:
        out_of_range = abs(signals[VALUE]) / (IN_RANGE_PEAKS * usual[VALUE, int(signals[VALUE] > 0)])
        rough = min(series.plan.noise[0] / (ROUGH * spread.swing + 1e-30), 1.0)
        power = IN_RANGE_POWER * min(series.intake.step / HOUR, 1.0) * rough
        score *= min(max(out_of_range, 0.4), 1.0) ** power
    return score


@kernel
def _slow(series: Any, value: float, age: int, caution: float) -> float:
    """The signals that need a past to compare with. Gives the score for a value that stays away."""
    trackers, expected, usual, scores = (
        series.trackers,
        series.expected,
        series.tails.usual,
        series.evidence.scores,
    )
    signals, side, visible = trackers.signals, side_of(expected, value), VISIBLE / 2 * series.spread.swing
    scores[LASTING] = scores[RUN] = scores[NOISE] = scores[FROZEN] = scores[HELD] = 0.0
    if not series.rule.use_features:
        return 0.0
    scores[FROZEN] = signals[FROZEN] / (caution * FROZEN_PEAKS * usual[FROZEN, UP])
    if age < (2 * DAY if series.intake.step > 10 * SECOND else 2 * HOUR):  # or the day's own rise would page
        return 0.0
    if age > HABITS_UNKNOWN and expected.lively and abs(trackers.fast) < expected.jump_noise:
        # Squared, or ordinary noise would score enough to hold incidents open.
        scores[NOISE] = (signals[NOISE] / (NOISE_PEAKS * usual[NOISE, UP])) ** 2
    excess = abs(signals[POINT])
    away = abs(beyond(value + expected.cycle, expected.leeway[DOWN], expected.leeway[UP]))
    if excess > 0:
        youth = max(2 * HABITS_UNKNOWN / age * min(series.intake.step / MINUTE, 1.0), 1.0) ** LASTING_YOUTH
        lasting = min((2 * side - 1) * signals[LASTING], 3 * excess) / (
            youth * LASTING_PEAKS * usual[LASTING, side]
        )
        scores[LASTING] = max(min(lasting, abs(value - expected.planned) / visible), 0.0)
    if signals[HELD] != 0:
        scores[HELD] = _held(series, int(signals[HELD] > 0)) / (caution * caution)
    if (
        age > HABITS_UNKNOWN and away > 0 and not expected.settling and not series.plan.shaped
    ):  # beside a daily curve, days on one side of it are ordinary
        run = abs(signals[RUN]) / (RUN_PEAKS * usual[RUN, UP if signals[RUN] > 0 else DOWN])
        scores[RUN] = min(run, away / max(visible, 2 * series.spread.grain))
    return max(scores[LASTING], scores[RUN], scores[HELD])


@kernel
def _held(series: Any, side: int) -> float:
    spread, expected = series.spread, series.expected
    visible = max(
        HELD_VISIBLE * max(spread.swing, 2 * spread.grain), DWARFED * series.departures.largest[side]
    )
    habit = abs(expected.usual[side] - expected.value)
    rare = max(HELD_PEAKS * series.tails.usual[HELD, side], habit)
    return abs(series.trackers.signals[HELD]) / max(visible, rare)


@kernel
def _agree(row: Any, expected: float, score: float) -> None:
    """Where more than the point itself has decided, move the band's edge towards the score."""
    if score > 0 and (score > 1) == (row.lower <= row.value <= row.upper):
        edge = expected + (row.value - expected) / max(score, CALM)
        if row.value > expected:
            row.upper = edge
        else:
            row.lower = edge
