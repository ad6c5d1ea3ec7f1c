"""Judging one point, and learning from it."""

from typing import Any

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.scores import State
from monitor.engine.runtime.incidents import (
    CALM,
    Change,
    advance_incident,
    close_incident,
    is_disturbed,
    track,
)
from monitor.engine.runtime.intake import ranked
from monitor.engine.runtime.policy import excuse_for
from monitor.engine.series.forecast.expect import follow_anomaly, follow_level, move_level
from monitor.engine.series.forecast.history import remember
from monitor.engine.series.signals.absence import follow_death, follow_zeros, missed_job
from monitor.engine.series.signals.measure import BRIEF, FROZEN, LASTING, NOISE, POINT, RUN, measure, move_on
from monitor.engine.series.signals.score import MISSED, weigh
from monitor.engine.series.signals.spread import LEAST_SPREAD, follow_grain, follow_spread
from monitor.engine.series.signals.tails import observe, read_peaks

WARM_UP = 24
ONSET_POINTS = 16
"""The yardsticks learn this many points of an anomaly, so that a series' habitual bursts stop paging."""
LONGEST_CLIMB = 5 * DAY
"""An anomaly that keeps growing is no new normal until it has lasted this long."""
LONGEST_DEATH = 3 * DAY
"""After this long, a dead series is left out of the history, where it would soon be the majority."""
CREEP = 0.3
"""While a slow signal scores above this, the yardsticks are not read, or a leak would outrun its own."""
LEVEL_CLIP = 3.0
"""The level takes in at most this many spreads."""


@kernel
def judge(series: Any, row: Any, moment: int, forest: Any) -> Change:
    """`series.expected` has been filled in."""
    series.points += 1
    if series.warm_points < WARM_UP:
        return _warm_up(series, row, moment)
    expected, value, episode, tails = series.expected, row.value, series.episode, series.tails
    creeping = max(series.evidence.scores[LASTING], series.evidence.scores[RUN]) > CREEP
    if tails.read < 0 or (tails.read != tails.edition and not is_disturbed(episode) and not creeping):
        read_peaks(tails, series.intake.step, max(np.sqrt(series.spread.square[0]), LEAST_SPREAD))
    measure(series, row.time, value)
    if not series.dead_below or row.time - episode.starts_at < LONGEST_DEATH:
        remember(series.history, moment, value, series.trackers.plain_jump, value - expected.planned)
        if series.history.means.count == 1:
            series.evidence.scores[MISSED] = missed_job(series, row.time) * series.rule.use_features
    score = weigh(series, row, forest)

    dead = follow_death(series, row.time, value, score > 1)
    score = max(score, 1.0) if dead or _is_displaced(series, value) else score
    growing = episode.points > 0 and follow_anomaly(series, value)
    episode.outage = series.incident.outage = dead or (
        growing and row.time - episode.starts_at < LONGEST_CLIMB
    )
    change = track(series, row, score, excuse_for(series.rule, value - expected.value, expected.value))
    ending = advance_incident(episode, row.time, score, series.rule.hold)
    if ending == Change.NEW_NORMAL or change == Change.NEW_NORMAL:
        if series.incident.firing:
            change = Change.NONE if change == Change.FIRED else Change.NEW_NORMAL
        _accept_new_normal(series, row)
    else:
        _learn(series, row.time, value)
    return change


@kernel
def _is_displaced(series: Any, value: float) -> bool:
    """Whether an anomaly goes on in plain sight, although the plan leaves leeway for such a value."""
    expected, residual = series.expected, value - series.expected.value
    away = min(abs(residual - series.trackers.before), abs(residual))
    excused = expected.leeway[0] <= value <= expected.leeway[1] and is_disturbed(series.episode)
    return excused and away > max(series.departures.peak[int(residual > 0)], series.spread.swing) / 2 > 0


@kernel
def _warm_up(series: Any, row: Any, moment: int) -> Change:
    """Collect the first residuals. They are learned together, so an absurd one can be told from the rest."""
    first, expected, trackers = series.first_residuals, series.expected, series.trackers
    first[series.warm_points] = row.value - expected.value
    series.warm_points += 1
    centre = ranked(first[: series.warm_points], series.warm_points // 2)
    if series.history.means.width:
        remember(series.history, moment, row.value, abs(row.value - trackers.last_value), 0.0)
    trackers.last_value, trackers.last_time = row.value, row.time
    if series.warm_points == WARM_UP:
        series.level.offset += centre / expected.weight
        low, high, last = ranked(first[:WARM_UP], 2), ranked(first[:WARM_UP], WARM_UP - 3), centre
        for count in range(WARM_UP):
            residual = min(max(first[count], low), high)
            follow_grain(
                series.spread, series.intake, expected.value + residual, abs(residual - last), count + 1
            )
            last = residual
        trackers.fast = trackers.before = last - centre
        for slot in series.plan.bins:
            slot.noise[0], slot.noise[1] = max(slot.noise[0], high - low), max(slot.noise[1], high - low)
            slot.jump = max(slot.jump, high - low)
        series.plan.noise[0] = series.plan.noise[1] = max(series.plan.noise[1], high - low)
    row.expected += centre
    row.lof, row.iforest, row.lower, row.upper = 1.0, 0.5, np.nan, np.nan
    return track(series, row, 0.0, State.LEARNING)


@kernel
def _learn(series: Any, time: int, value: float) -> None:
    """The level never learns an anomaly, and the yardsticks only its start."""
    trackers, expected, spread = series.trackers, series.expected, series.spread
    disturbed, residual = is_disturbed(series.episode), value - expected.value
    series.disturbed_points = series.disturbed_points + 1 if disturbed else 0
    follow_zeros(series, value)
    if not disturbed:
        follow_level(series, value, LEVEL_CLIP * spread.size[0] * expected.doubt)
        follow_grain(spread, series.intake, value, abs(value - trackers.last_value), series.points)
    if series.disturbed_points <= ONSET_POINTS:
        away = disturbed or series.evidence.scores[POINT] > CALM  # or a gradual departure would hide itself
        follow_spread(spread, residual / expected.doubt, trackers.plain_jump / expected.jump_noise, away)
        observe(series.tails, trackers.signals, series.intake.step)
    move_on(trackers, time, value, residual, disturbed)


@kernel
def _accept_new_normal(series: Any, row: Any) -> None:
    trackers = series.trackers
    close_incident(series.episode)
    close_incident(series.incident)
    row.firing = False
    shift = move_level(series, row.time)
    trackers.fast -= shift
    series.spread.mean += shift
    move_on(trackers, row.time, row.value, row.value - series.expected.value - shift, False)
    for signal in (BRIEF, LASTING, RUN, NOISE):
        trackers.signals[signal] = 0.0
    if series.evidence.scores[FROZEN] > 1:
        trackers.repeats = -1
