"""Judging one point, and learning from it."""

import numpy as np

from monitor.core.clock import DAY
from monitor.core.jit import kernel
from monitor.core.scores import Row, State
from monitor.engine.runtime.incidents import Change, advance_incident, close_incident, is_disturbed, track
from monitor.engine.runtime.intake import ranked
from monitor.engine.runtime.policy import excuse_for
from monitor.engine.scoring.combiner import Scorer
from monitor.engine.scoring.rarity import admit, rescale, slide
from monitor.engine.series.forecast.expect import (
    CLIP,
    expect,
    follow,
    follow_anomaly,
    follow_grain,
    move_level,
    show_band,
    swing_of,
)
from monitor.engine.series.forecast.history import DOWN, UP, remember
from monitor.engine.series.forecast.jobs import shortfall
from monitor.engine.series.forecast.plan import PLAN_BINS
from monitor.engine.series.forecast.repeats import follow_repeats
from monitor.engine.series.score import weigh
from monitor.engine.series.signals import (
    FROZEN,
    HEIGHT,
    LASTING_POINTS,
    MISSED,
    NOISY,
    measure,
    move_on,
)
from monitor.engine.series.state import WARM_UP, Series

LONGEST_CLIMB = 5 * DAY
"""An anomaly that keeps growing is no new normal until it has lasted this long."""
WAY_BACK = 2 * DAY
"""For this long after a new normal, a return to the former level is accepted at once."""
DEAD = 0.05
"""A series that pages below this share of its expected value is dead, until it reaches twice that."""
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
        move_level(series, -series.level.moved_by)
        series.level.moved_by = 0.0
        expect(series, row.time, moment)
        row.expected = expected.value
    side = measure(series, row.time, value, scorer)
    score = max(weigh(series, row, side, scorer), series.vote) * series.rule.sensitivity
    show_band(series, row)
    if not series.dead_below or row.time - episode.starts_at < LONGEST_DEATH:
        remember(series.history, moment, value, trackers.plain_jump, value - expected.planned)
        if series.history.means.count == 1 or trackers.missed:
            trackers.missed = shortfall(
                series.history, series.plan.bins[series.history.means.newest % PLAN_BINS].owed
            )

    dead = _follow_death(series, row, score > 1)
    score = max(score, 1.0) if dead else score
    growing = episode.points > 0 and follow_anomaly(series, value)
    episode.outage = series.incident.outage = dead or (
        growing and row.time - episode.starts_at < LONGEST_CLIMB
    )
    departure = -trackers.missed if series.leader == MISSED else value - expected.value
    aimless = series.leader == NOISY or (series.leader == FROZEN and value != 0)
    excuse = State.NORMAL if aimless else excuse_for(series.rule, departure, expected.value)
    change = track(series, row, score, excuse)
    ending = advance_incident(episode, row.time, score, series.rule.hold)
    follow_repeats(series.repeats, series.intake, row.time, value - expected.value, score > 1)
    _admit(series, side, scorer, ending >= Change.RECOVERED)
    if ending == Change.NEW_NORMAL or change == Change.NEW_NORMAL:
        if series.incident.firing:
            change = Change.NONE if change == Change.FIRED else Change.NEW_NORMAL
        _accept_new_normal(series, row)
        return change
    if not is_disturbed(episode) and not (episode.points and trackers.displaced):
        sizes = abs(value - expected.value) / expected.noise[side], trackers.plain_jump / expected.jump_noise
        for kind in range(2):
            recent = series.spread.recent
            recent[kind] += (min(sizes[kind], CLIP * CLIP) - recent[kind]) / LASTING_POINTS
        follow(series, value)
    move_on(series, row.time, value, value - expected.value)
    return change


@kernel
def _admit(series: Series, side: int, scorer: Scorer, ends_block: bool) -> None:
    admit(series.windows[side], scorer)
    spread = series.spread
    height = swing_of(series)
    moved = not 0.5 < spread.height / height < 2
    for window in series.windows:
        if not series.episode.firing:
            slide(window, series.intake.step, ends_block)
        if moved:
            rescale(window, HEIGHT, spread.height / height)
    spread.height = height if moved else spread.height


@kernel
def _has_returned(series: Series, value: float) -> bool:
    """Whether the value is nearer to the level before the latest new normal, and out of the present band."""
    expected = series.expected
    residual, back = value - expected.value, -series.level.moved_by * expected.weight
    near = abs(residual - back) < abs(back) / 2
    return near and abs(residual) > CLIP * expected.noise[int(residual > 0)] and series.episode.points == 0


@kernel
def _follow_death(series: Series, row: Row, anomalous: bool) -> bool:
    """Whether the series has collapsed to about nothing, and stayed there."""
    expected, value = series.expected, row.value
    if not 0 <= value <= min(series.dead_below, expected.value / 2):
        series.dead_below = 0.0
    low, known = expected.value - expected.leeway[DOWN], row.time - series.intake.first_time > DAY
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
        spread, last = series.spread, centre
        low, high = ranked(first[:WARM_UP], 1), ranked(first[:WARM_UP], WARM_UP - 2)
        series.plan.extent[DOWN], series.plan.extent[UP] = low, high
        for count in range(WARM_UP):
            residual = min(max(first[count], low), high)
            follow_grain(series, row.expected - centre + residual, abs(residual - last), count + 1)
            spread.scale[0] += abs(residual - centre) / WARM_UP
            spread.scale[1] += abs(residual - last) / WARM_UP
            first[count], last = first[count] - centre, residual
        fill_windows(series, row.time, moment, scorer)
    row.lof = row.iforest = row.lower = row.upper = np.nan
    return track(series, row, 0.0, State.LEARNING)


@kernel
def fill_windows(series: Series, time: int, moment: int, scorer: Scorer) -> None:
    """With the signals of the first residuals, once their noise is known."""
    spread, trackers, last_value = series.spread, series.trackers, series.trackers.last_value
    expect(series, time, moment)
    spread.points, spread.recent[0], spread.recent[1] = WARM_UP, 1.0, 1.0
    spread.height, trackers.last_value = swing_of(series), series.expected.value
    for residual in series.first_residuals:
        series.points += 1
        value = series.expected.value + residual
        _admit(series, measure(series, time, value, scorer), scorer, False)
        move_on(series, time, value, residual)
    series.points, trackers.last_value = series.points - WARM_UP, last_value


@kernel
def _accept_new_normal(series: Series, row: Row) -> None:
    level = series.level
    close_incident(series.episode)
    close_incident(series.incident)
    earlier = level.moved_by if row.time - level.moved_at < WAY_BACK else 0.0
    row.firing, level.moved_at, level.moved_by = False, row.time, earlier + level.quick
    move_level(series, level.quick)
    series.spread.scale[0] = max(series.spread.scale[0], level.wobble)
    move_on(series, row.time, row.value, row.value - row.expected - level.quick * series.expected.weight)
    if series.trackers.repeats > LASTING_POINTS:
        series.trackers.repeats = -1
