"""Learning from a point that has been judged.

The level never learns an anomaly, and the yardsticks only its start, unless it becomes the new normal.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import WEEK
from monitor.core.jit import kernel
from monitor.engine.runtime.incidents import CALM, Change, advance_incident, close_incident, is_disturbed
from monitor.engine.runtime.intake import one_count
from monitor.engine.series.features import (
    BRIEF,
    FEATURES,
    FROZEN,
    JUMP,
    NOISE,
    RESIDUAL,
    SIGNED,
    SUSTAINED,
    rebase,
    settle,
)
from monitor.engine.series.forecast import follow_level
from monitor.engine.series.neighbours import offer
from monitor.engine.series.spread import follow_anomaly, follow_spread, refresh_spread
from monitor.engine.series.tails import BLOCKS, clear_tails, close_full_block, observe, read_reach

WARM_UP_POINTS = 24
ONSET_POINTS = 32
"""The yardsticks learn this many points of an anomaly, so that a series' habitual bursts stop paging."""
ZERO_HABIT, ZERO_MEMORY = 0.22, WEEK
"""After three drops to 0 within about that time, the next is judged like any other dip."""
LEVEL_CLIP = 4.0
"""The level takes in at most this many spreads."""
NEW_LEVEL_POINTS = 12
"""The weight that a new normal's level starts with, so that it can still move quickly."""
REFRESH_POINTS = 4
GAINS = np.array([1.0, 1.0, 0.45, 0.2, 1.0])
"""How much of the series' noise each signed feature keeps."""
GRAIN_REACH = 2.2
GRAIN_SPREAD = 0.3
"""The least reach and spread, in the smallest changes that the series can make."""
RARELY, CONSTANT_GRAIN = 0.05, 0.01
"""A series that changes at fewer than that share of points moves in steps of this share of its level."""
SWING_GRAIN = 0.002
"""No change below this share of the series' usual swing counts, even if it has no noise at all."""
LEAST_NOISE_REACH = 0.4
LEAST_FROZEN_REACH = 5.0
UNSEEN = 4.0
ERROR_PEAK = 3.0
"""A fit's mean error, times these, bounds its spread on points that it has not seen, and its peaks."""


@kernel
def begin(series: Any, time: int, value: float) -> None:
    """Start the model at its first value."""
    trackers = series.trackers
    series.model.level = trackers.mean = trackers.last_value = value
    series.model.level_at = series.normal_since = time
    clear_tails(series.tails)


@kernel
def is_warm(series: Any) -> bool:
    return series.tails.points >= WARM_UP_POINTS


@kernel
def learn(series: Any, row: Any, score: float, point: NDArray, change: Change, excused: bool) -> Change:
    """`change` is the incident's. It is given back, unless the series has reached a new normal.

    A point is `excused` if its residual was cut short because of last week; that would teach too much calm.
    """
    episode = advance_incident(series.episode, row.time, score, series.rule.hold)
    if episode == Change.NEW_NORMAL or change == Change.NEW_NORMAL:
        if series.incident.firing:
            change = Change.NONE if change == Change.FIRED else Change.NEW_NORMAL
        _accept_new_normal(series, row)
    elif not excused:
        _take_in(series, row, point)
    series.trackers.last_value = row.value
    return change


@kernel
def _take_in(series: Any, row: Any, point: NDArray) -> None:
    trackers, tails, step = series.trackers, series.tails, series.intake.step
    warm, disturbed = is_warm(series), is_disturbed(series.episode)
    if series.disturbed_points:  # the way back from an anomaly is not one of the series' own steps
        trackers.last_value = row.value
    series.disturbed_points = series.disturbed_points + 1 if disturbed else 0
    if warm and not disturbed:
        offer(series.memory, point, series.seed)
    if series.disturbed_points <= ONSET_POINTS:
        observe(tails, trackers.features)
        follow_spread(series.spread, trackers.features, tails.points, warm)
    if row.value == 0 and series.disturbed_points == 1:
        trackers.zero_at += ZERO_HABIT * max(row.expected - trackers.zero_at, 0.0)
    if disturbed:
        follow_anomaly(series.spread, trackers.features, series.episode.points)
        return
    limit = LEVEL_CLIP * series.spread.size[RESIDUAL] if warm else np.inf
    follow_level(series.model, row.time, min(max(trackers.features[RESIDUAL], -limit), limit), step)
    trackers.zero_at *= 1 - min(step / ZERO_MEMORY, 0.01)
    settle(trackers, row.value, row.expected, series.points)
    if (close_full_block(tails, step) or not warm) and is_warm(series):
        recalibrate(series)
    elif series.points % REFRESH_POINTS == 0:
        refresh_spread(series.spread)


@kernel
def recalibrate(series: Any) -> None:
    """Read the yardsticks again. Their floors follow from how finely the series can move."""
    trackers, count = series.trackers, one_count(series.intake)
    grain = count or trackers.grain
    if trackers.changing < RARELY:
        grain = max(CONSTANT_GRAIN * abs(trackers.mean), grain)
    grain = max(grain, SWING_GRAIN * trackers.swing, 1e-30)
    floors = np.empty(FEATURES)
    for feature in range(SIGNED):
        floors[feature] = GRAIN_REACH * GAINS[feature] * grain
    floors[NOISE], floors[FROZEN] = LEAST_NOISE_REACH, LEAST_FROZEN_REACH
    read_reach(series.tails, floors, series.intake.step)
    series.spread.least = GRAIN_SPREAD * grain
    refresh_spread(series.spread)


@kernel
def forget_errors(series: Any, error: float) -> None:
    """A new season makes smaller errors than the yardsticks remember. `error` is its mean on coarse bins."""
    spread, tails, jumps = series.spread, series.tails, series.history.jumps
    point_error = UNSEEN * error * np.sqrt(max(jumps.width / series.intake.step, 1.0))
    shrink = min(point_error / max(np.sqrt(spread.square[JUMP]), 1e-30), 1.0)
    for feature in (JUMP, RESIDUAL, BRIEF, SUSTAINED):
        gain, margin = (shrink, 0.0) if feature == JUMP else (GAINS[feature], error)
        if feature <= JUMP:
            spread.recent[feature] = min(spread.recent[feature], gain * spread.recent[JUMP] + margin)
            spread.square[feature] = min(
                spread.square[feature], (gain * np.sqrt(spread.square[JUMP]) + margin) ** 2
            )
        for side in range(2):
            tails.open_peaks[feature, side] = 0
            for block in range(BLOCKS):
                limit = gain * tails.peaks[JUMP, side, block] + ERROR_PEAK * margin
                tails.peaks[feature, side, block] = min(tails.peaks[feature, side, block], limit)
    if is_warm(series):
        recalibrate(series)


@kernel
def _accept_new_normal(series: Any, row: Any) -> None:
    """Move the level to where the series now is, and allow it to vary as it has since it moved."""
    trackers, spread, tails = series.trackers, series.spread, series.tails
    close_incident(series.episode)
    close_incident(series.incident)
    shift = trackers.fast
    series.model.level_points = 0
    follow_level(series.model, row.time, shift, series.intake.step)
    series.model.level_points = NEW_LEVEL_POINTS
    rebase(trackers, shift)
    trackers.mean += shift
    trackers.before, series.normal_since = 0.0, row.time
    if series.evidence.frozen > 1:
        trackers.repeats = -1
    if row.value == 0:
        trackers.zero_at = max(trackers.zero_at, row.expected)
    for feature in (RESIDUAL, JUMP):  # the move itself was no noise
        spread.recent[feature] = max(spread.size[feature], spread.anomaly_spread)
        spread.square[feature] = spread.recent[feature] ** 2
    for side in range(2):
        peak = tails.open_peaks[RESIDUAL, side]
        tails.open_peaks[RESIDUAL, side] = min(
            peak, tails.record[RESIDUAL, side] + ERROR_PEAK * spread.anomaly_spread
        )
    if series.evidence.noisy > CALM:
        trackers.usual_jitter = max(trackers.jitter, spread.anomaly_spread)
    refresh_spread(spread)
