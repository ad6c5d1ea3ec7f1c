"""Judging one point: the score, the band, and the rule's say."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.runtime.incidents import CALM, Change, track
from monitor.engine.runtime.intake import one_count
from monitor.engine.series.features import DOWN, JUMP, RESIDUAL, SUSTAINED, UP, measure
from monitor.engine.series.forecast import missed_burst, noise_at, slack_at
from monitor.engine.series.history import remember
from monitor.engine.series.learn import RARELY, is_warm, learn
from monitor.engine.series.neighbours import DIMENSIONS, UNIT, isolation, local_outlier_factor
from monitor.engine.series.score import (
    MISSED,
    VANISHED,
    VANISHED_SPREADS,
    consult,
    departure,
    loud_size,
    manner,
    rare_size,
    weigh,
)

SETTLED_POINTS = 200
SETTLED_TIME = 2 * DAY
"""Records mean little until the present normal has lasted both."""


@kernel
def judge(series: Any, row: Any, moment: int, point: NDArray) -> Change:
    """Score a row that holds its time, value and forecast; move the incident on; learn.

    `moment` is the row's time on the seasons' clock, and `point` is scratch space.
    """
    below, above = slack_at(series.model, moment)
    residual = row.value - row.expected
    excused = min(max(residual, -below), above)
    residual -= excused
    noise = noise_at(series.model, moment)
    series.points += 1
    jump = measure(series.trackers, series.tails.reach, row.value, residual, noise, series.points)
    if series.history.coarse.width:
        remember(series.history, moment, row.value, jump)

    warm = is_warm(series)
    if not warm:
        row.lof, row.iforest, row.lower, row.upper = 1.0, 0.5, np.nan, np.nan
        score = side = 0.0
    else:
        score, side = _score(series, row, point)
        _draw_band(series, row, noise, below, above, score)
    change = _decide(series, row, score, side)
    if not warm and row.state == State.NORMAL:
        row.state = State.LEARNING
    change = learn(series, row, score, point, change, excused != 0)
    row.firing = series.incident.firing
    return change


@kernel
def _score(series: Any, row: Any, point: NDArray) -> tuple[float, float]:
    """The score, and whether the trouble is upward (1), downward (-1) or neither."""
    rule, evidence, trackers = series.rule, series.evidence, series.trackers
    weigh(evidence, trackers.features, series.spread, series.tails, rule.use_features)
    if row.time - series.normal_since < max(SETTLED_TIME, SETTLED_POINTS * series.intake.step):
        evidence.lasting = 0.0

    for dimension in range(DIMENSIONS):
        point[dimension] = UNIT * min(max(evidence.ratios[dimension], -1e6), 1e6)
    row.lof = local_outlier_factor(series.memory, point) if rule.use_lof else np.nan
    decisive = evidence.loud * rule.sensitivity > CALM
    row.iforest = isolation(series.memory, point, decisive) if rule.use_forest else np.nan
    evidence.rare = consult(evidence.rare, row.lof, row.iforest) / _caution(series, row.time)

    evidence.missed = evidence.vanished = 0.0
    if rule.use_features:
        if series.history.coarse.count == 1:
            evidence.missed = missed_burst(series.model, series.history.coarse) / MISSED
        if row.value == 0 and not series.intake.negative:
            evidence.vanished = row.expected / max(_least_missed(series), 2 * trackers.zero_at)

    score = max(departure(evidence), manner(evidence))
    if score == departure(evidence):
        side = np.sign(evidence.ratios[SUSTAINED if score == evidence.lasting else evidence.leader])
    elif score == evidence.plugin:
        side = np.sign(row.value - row.expected)
    else:
        side = -1.0 if score == max(evidence.missed, evidence.vanished) else 0.0
    return min(score * rule.sensitivity, 1e30), side


@kernel
def _least_missed(series: Any) -> float:
    """The expected value above which exactly 0 is no chance."""
    count = one_count(series.intake)
    if not count:
        return VANISHED_SPREADS * series.spread.size[JUMP]
    steady = series.trackers.changing < RARELY  # such as `up`, or a number of replicas: it counts no events
    return count * (0.5 if steady else VANISHED)


@kernel
def _caution(series: Any, time: int) -> float:
    """Until a whole day has been seen twice only what is this much rarer pages, the more so if skewed."""
    youth, reach = 1 - (time - series.intake.first_time) / SETTLED_TIME, series.tails.reach
    return 1 + youth * max(reach[RESIDUAL, UP] / reach[RESIDUAL, DOWN], 1.0) if youth > 0 else 1.0


@kernel
def _draw_band(series: Any, row: Any, noise: float, below: float, above: float, score: float) -> None:
    """The values that a lone point could take without being anomalous."""
    spread, tails, unit = series.spread, series.tails, noise / series.rule.sensitivity
    caution = _caution(series, row.time)
    down = max(loud_size(spread, tails, RESIDUAL, DOWN), caution * rare_size(tails, DOWN))
    up = max(loud_size(spread, tails, RESIDUAL, UP), caution * rare_size(tails, UP))
    row.lower, row.upper = row.expected - below - unit * down, row.expected + above + unit * up
    if not series.intake.negative:
        row.lower = max(row.lower, 0.0)
    if score <= 1:  # LOF or the forest has seen the like before
        row.lower, row.upper = min(row.lower, row.value), max(row.upper, row.value)


@kernel
def _decide(series: Any, row: Any, score: float, side: float) -> Change:
    """Apply the rule's filters, which hold the score at 1 or less, and move the incident on."""
    rule = series.rule
    least = max(rule.min_absolute, rule.min_relative * abs(row.expected))
    row.lower = max(min(row.lower, row.expected - least), rule.lowest)
    row.upper = min(max(row.upper, row.expected + least), rule.highest)
    excuse = State.NORMAL
    if side * rule.direction < 0:
        excuse = State.WRONG_DIRECTION
    elif abs(row.value - row.expected) < least:
        excuse = State.TOO_SMALL
    return track(series, row, score, excuse)
