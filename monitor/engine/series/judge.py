"""Judging one point, and learning from it."""

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.scores import Row, State
from monitor.engine.runtime.incidents import Change, advance_incident, close_incident, is_disturbed, track
from monitor.engine.runtime.intake import ranked
from monitor.engine.runtime.policy import excuse_for
from monitor.engine.scoring.combiner import Scorer
from monitor.engine.scoring.window import SIGNALS, admit, encode, slide
from monitor.engine.series.forecast.expect import (
    BAND,
    RECENT_POINTS,
    expect,
    follow,
    follow_anomaly,
    follow_grain,
    move_level,
    reset_spread,
    show_expectation,
)
from monitor.engine.series.forecast.history import DOWN, UP, remember
from monitor.engine.series.forecast.jobs import MISSED_SHARE, follow_repeats, missing_share
from monitor.engine.series.forecast.plan import PLAN_BINS
from monitor.engine.series.forecast.rings import halve, restore
from monitor.engine.series.signals import FROZEN, NOISY, measure, move_on, weigh
from monitor.engine.series.state import WARM_UP, Series

LONGEST_CLIMB = 5 * DAY
"""An anomaly that keeps growing is no new normal until it has lasted this long."""
WAY_BACK = 2 * DAY
"""For this long after a new normal, a return to the former level is accepted at once."""
LATELY = 2 * DAY
"""An incident counts as recent for about this long."""
DEAD = 0.05
"""A series that pages below this share of its usual range is dead, until it reaches twice that."""
LONGEST_DEATH = 3 * DAY
"""After this long, a dead series is left out of the history, where it would soon be the majority."""


@kernel
def judge(series: Series, row: Row, moment: int, scorer: Scorer) -> Change:
    """`series.expected` has been filled in."""
    series.points += 1
    if series.warm_points < WARM_UP:
        return _warm_up(series, row, moment, scorer)
    expected, value, episode, trackers = series.expected, row.value, series.episode, series.trackers
    if row.time - series.level.moved_at < WAY_BACK and _has_returned(series, value):
        move_level(series, series.level.former - series.level.offset)
        expect(series, row.time, moment)
    show_expectation(series, row)
    side = measure(series, row.time, value, scorer)
    if not series.dead_below or row.time - episode.starts_at < LONGEST_DEATH:
        remember(series.history, moment, value, trackers.plain_jump, value - expected.planned)
        if series.rule.use_features and (series.history.means.count == 1 or trackers.missed):
            owed = restore(series.plan.bins[series.history.means.newest % PLAN_BINS].owed)
            trackers.missed = missing_share(series.history, owed * series.history.means.unit)
    score = max(weigh(series, row, side, scorer), series.vote) * series.rule.sensitivity

    dead = _follow_death(series, row, score > 1)
    score = max(score, _lingering(series, value), 1.0 * dead)
    growing = episode.points > 0 and follow_anomaly(series, value)
    climbing = growing and row.time - episode.starts_at < LONGEST_CLIMB
    episode.outage = series.incident.outage = dead or climbing
    change = track(series, row, score, _excuse(series, value))
    ending = advance_incident(episode, row.time, score, series.rule.hold)
    follow_repeats(series.repeats, series.intake, row.time, value - expected.value, score > 1)
    trackers.pages += (ending >= Change.RECOVERED) - trackers.pages * min(series.intake.step / LATELY, 1.0)
    _admit(series, side, scorer, ending >= Change.RECOVERED)
    if ending == Change.NEW_NORMAL or change == Change.NEW_NORMAL:
        if series.incident.firing:
            change = Change.NONE if change == Change.FIRED else Change.NEW_NORMAL
        _accept_new_normal(series, row)
        return change
    if not is_disturbed(episode):
        follow(series, value)
    move_on(series, row.time, value, value - expected.value)
    return change


@kernel
def leading_signal(rarities: np.ndarray) -> int:
    leader = 0
    for signal in range(SIGNALS):
        leader = signal if rarities[signal] > rarities[leader] else leader
    return leader


@kernel
def _excuse(series: Series, value: float) -> State:
    """A rule's direction and least deviation apply to where a series is, and not to how it behaves."""
    expected = series.expected.value
    excuse = excuse_for(series.rule, value - expected, expected)
    if excuse == State.NORMAL:
        return excuse
    if series.trackers.missed > MISSED_SHARE:
        lack = series.trackers.missed * max(abs(expected), series.spread.swing)
        return excuse_for(series.rule, -lack, expected)
    return State.NORMAL if NOISY <= leading_signal(series.rarities) <= FROZEN else excuse


@kernel
def _admit(series: Series, side: int, scorer: Scorer, ends_block: bool) -> None:
    """An incident fills one block, however long it lasts."""
    admit(series.windows[side], scorer)
    if not series.episode.firing:
        for window in series.windows:
            slide(window, series.intake.step, ends_block)


@kernel
def _lingering(series: Series, value: float) -> float:
    """An anomaly keeps its peak score while it stays as far away, and is down to 1 half way back."""
    episode, residual = series.episode, value - series.expected.value
    if episode.points == 0 or abs(residual) > abs(episode.deviation):
        episode.deviation = residual
    share = min(2 * (residual - series.trackers.before) / episode.deviation - 1, 1.0)
    return episode.peak**share if is_disturbed(episode) and series.trackers.displaced and share > 0 else 0.0


@kernel
def _has_returned(series: Series, value: float) -> bool:
    """Whether the value is nearer to the former level, and out of the present band."""
    expected = series.expected
    residual, back = value - expected.value, (series.level.former - series.level.offset) * expected.weight
    near = 1 / 2 < residual / back < 3 / 2 + expected.room[int(back > 0)] / abs(back)
    return near and abs(residual) > BAND * expected.noise[int(residual > 0)] and series.episode.points == 0


@kernel
def _follow_death(series: Series, row: Row, anomalous: bool) -> bool:
    """Whether the series has collapsed to about nothing, and stayed there."""
    expected, value = series.expected, row.value
    if not 0 <= value <= min(series.dead_below, expected.value / 2):
        series.dead_below = 0.0
    low, known = expected.value - expected.room[DOWN], row.time - series.intake.first_time > DAY
    if anomalous and not series.dead_below and not series.intake.negative and value <= known * DEAD * low:
        series.dead_below = max(2 * DEAD * low, 0.0)
    return series.dead_below > 0


@kernel
def _warm_up(series: Series, row: Row, moment: int, scorer: Scorer) -> Change:
    """Collect the first residuals. They are learned together, so an absurd one can be told from the rest."""
    first, expected, trackers = series.first_residuals, series.expected, series.trackers
    first[series.warm_points] = row.value - expected.value
    series.warm_points += 1
    centre = ranked(first[: series.warm_points], series.warm_points // 2)
    if series.history.means.width:
        remember(series.history, moment, row.value, abs(row.value - trackers.last_value), 0.0)
    trackers.last_value, trackers.last_time = row.value, row.time
    row.expected += centre
    if series.warm_points == WARM_UP:
        series.level.offset += centre / expected.weight
        low, high, last = ranked(first[:WARM_UP], 2), ranked(first[:WARM_UP], WARM_UP - 3), centre
        for count in range(WARM_UP):
            residual = min(max(first[count], low), high)
            follow_grain(series, row.expected - centre + residual, abs(residual - last), count + 1)
            first[count], last = first[count] - centre, residual
        span = halve((high - low) / series.history.means.unit)
        for slot in series.plan.bins:
            slot.noise[DOWN] = slot.noise[UP] = slot.jump = max(slot.jump, span)
        fill_windows(series, row.time, moment, scorer)
    row.lof = row.iforest = row.lower = row.upper = np.nan
    return track(series, row, 0.0, State.LEARNING)


@kernel
def fill_windows(series: Series, time: int, moment: int, scorer: Scorer) -> None:
    """With the signals of the first residuals, once their noise is known."""
    trackers, last_value = series.trackers, series.trackers.last_value
    expect(series, time, moment)
    reset_spread(series.spread)
    trackers.last_value = series.expected.value
    for residual in series.first_residuals:
        series.points += 1
        value = series.expected.value + residual
        side = measure(series, time, value, scorer)
        encode(scorer)
        admit(series.windows[side], scorer)
        for window in series.windows:
            slide(window, series.intake.step, False)
        move_on(series, time, value, residual)
    series.points, trackers.last_value = series.points - WARM_UP, last_value


@kernel
def _accept_new_normal(series: Series, row: Row) -> None:
    level = series.level
    close_incident(series.episode)
    close_incident(series.incident)
    away, since = level.offset - level.former, row.time - level.moved_at
    if 2 * abs(away + level.quick) < abs(away) and since < LONGEST_CLIMB + WAY_BACK:
        level.former = level.offset + level.quick  # one that only undoes the last leaves no way back
    elif since >= WAY_BACK:
        level.former = level.offset
    row.firing, level.moved_at = False, row.time
    level.new_noise = 2 * level.wobble
    move_level(series, level.quick)
    move_on(series, row.time, row.value, row.value - row.expected - level.quick * series.expected.weight)
    if series.trackers.repeats > RECENT_POINTS:
        series.trackers.repeats = -1
