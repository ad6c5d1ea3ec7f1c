"""Judging one point, and then learning from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.incidents import Change, advance_incident, close_incident, incident_state, is_disturbed
from monitor.engine.series.features import (
    BRIEF,
    DOWN,
    FEATURES,
    FROZEN,
    JUMP,
    NOISE,
    RESIDUAL,
    SIGNED,
    SUSTAINED,
    UP,
    VALUE,
    clip,
    measure,
    settle,
)
from monitor.engine.series.forecast import follow_level, missed_burst, noise_at, slack_at
from monitor.engine.series.history import remember
from monitor.engine.series.intake import one_count
from monitor.engine.series.neighbours import DIMENSIONS, UNIT, isolation, local_outlier_factor, offer
from monitor.engine.series.score import THRESHOLD, combine, departure, manner
from monitor.engine.series.tails import clear_tails, observe, read_reach

WARM_UP_POINTS = 24
NOTABLE = 0.6
GRAINS = np.array([1.5, 1.5, 0.7, 0.25, 1.5])
"""The least reach of each signed feature, in the smallest changes that the series can make."""
CONSTANT_GRAIN = 0.01
"""A series that has never changed is taken to move in steps of this share of its level."""
LEAST_NOISE_REACH = 0.3
LEAST_FROZEN_REACH = 4.0
BAND = 1.6


@kernel
def begin(series: Any, time: int, value: float) -> None:
    """Start the model at its first value."""
    trackers = series.trackers
    series.model.level = trackers.mean = trackers.last_value = value
    series.model.level_at = series.normal_since = time
    clear_tails(series.tails)


@kernel
def judge(series: Any, row: Any, moment: int, point: NDArray) -> Change:
    """Score a row that holds its time, value and forecast; move the incident on; learn."""
    rule, trackers, tails, evidence = series.rule, series.trackers, series.tails, series.evidence
    below, above = slack_at(series.model, moment)
    residual = row.value - row.expected
    residual -= min(max(residual, -below), above)
    noise = noise_at(series.model, moment)
    series.points += 1
    jump = measure(trackers, tails.reach, row.value, residual, noise, series.points)
    evidence.missed = 0.0
    if series.history.coarse.width:
        remember(series.history, moment, row.value, jump)
        if series.history.coarse.count == 1:
            evidence.missed = missed_burst(series.model, series.history.coarse)

    for feature in range(FEATURES):
        size = trackers.features[feature]
        used = rule.use_features or feature == RESIDUAL
        evidence.ratios[feature] = size / tails.reach[feature, int(size > 0)] if used else 0.0
    for dimension in range(DIMENSIONS):
        point[dimension] = UNIT * min(max(evidence.ratios[dimension], -1e6), 1e6)
    size, leader = departure(evidence.ratios)
    row.lof = local_outlier_factor(series.memory, point) if rule.use_lof else np.nan
    row.iforest = isolation(series.memory, point) if rule.use_forest else np.nan
    score = combine(
        size, row.lof if rule.use_lof else max(size, 1.0), row.iforest if rule.use_forest else 0.7
    )
    odd = manner(evidence)
    side = np.sign(evidence.ratios[leader]) if score >= odd else -np.sign(evidence.missed)
    judged = tails.points >= WARM_UP_POINTS
    score = min(max(score, odd) * rule.sensitivity, 1e30) if judged else 0.0

    width = BAND * THRESHOLD * noise / rule.sensitivity
    row.lower = row.expected - below - width * tails.reach[RESIDUAL, DOWN]
    row.upper = row.expected + above + width * tails.reach[RESIDUAL, UP]
    if not judged:
        row.lower = row.upper = np.nan
    change = _decide(series, row, score, side)
    if not judged and row.state == State.NORMAL:
        row.state = State.LEARNING

    episode = advance_incident(series.episode, row.time, score, rule.hold)
    if episode == Change.NEW_NORMAL or change == Change.NEW_NORMAL:
        if series.incident.firing:
            change = Change.NEW_NORMAL
        _accept_new_normal(series, row)
    else:
        disturbed = is_disturbed(series.episode)
        if not disturbed:
            follow_level(
                series.model,
                row.time,
                noise * clip(residual / noise, tails.reach[RESIDUAL], 1.0),
                series.points,
                series.intake.step,
            )
            settle(trackers, row.value, series.points)
            if judged:
                offer(series.memory, point, size > NOTABLE, series.seed)
        closed = observe(tails, trackers.features, disturbed, series.intake.step)
        if (closed and tails.points >= WARM_UP_POINTS) or episode == Change.RECOVERED:
            read_reach(tails, _floors(series))
    trackers.last_value = row.value
    row.firing = series.incident.firing
    return change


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
    excused = excuse != State.NORMAL
    change = advance_incident(series.incident, row.time, 0.0 if excused else score, rule.hold)
    row.score = min(score, 1.0) if excused else score
    row.state = excuse if excused and score > 1 else incident_state(series.incident)
    return change


@kernel
def _floors(series: Any) -> NDArray:
    trackers = series.trackers
    grain, count = trackers.grain, one_count(series.intake)
    if grain == 0:
        grain = max(CONSTANT_GRAIN * abs(trackers.mean), count)
    elif count:
        grain = count
    floors = np.empty(FEATURES)
    for feature in range(SIGNED):
        floors[feature] = max(
            GRAINS[feature] * grain,
            1e-3 * series.tails.reach[VALUE, UP] if series.tails.reach[VALUE, UP] < np.inf else 0.0,
            1e-30,
        )
    floors[NOISE], floors[FROZEN] = LEAST_NOISE_REACH, LEAST_FROZEN_REACH
    return floors


@kernel
def _accept_new_normal(series: Any, row: Any) -> None:
    """Move the level to where the series now is, and widen the tails if it has grown noisier."""
    trackers, tails = series.trackers, series.tails
    close_incident(series.episode)
    close_incident(series.incident)
    follow_level(series.model, row.time, trackers.fast, 1, 1)
    trackers.mean += trackers.fast
    trackers.fast = trackers.before = trackers.features[BRIEF] = trackers.features[SUSTAINED] = 0.0
    series.normal_since = row.time
    if series.evidence.ratios[FROZEN] > 1:
        trackers.repeats = -1
    growth = trackers.raw_jitter / trackers.usual_jitter
    if growth > 1.5:
        clear_tails(tails)
        trackers.jitter = trackers.usual_jitter = trackers.raw_jitter
