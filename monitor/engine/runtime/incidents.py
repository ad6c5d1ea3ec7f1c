"""From scores to incidents, with hysteresis: one start and one end each, however the score wavers."""

from enum import IntEnum
from typing import TYPE_CHECKING

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.core.records import Byte, Int32, Record, Single, dtype_of
from monitor.core.scores import Row, State
from monitor.engine.feedback.lessons import FAINTER, NEAR, SMALLER, holding, note_near_miss, wanting

if TYPE_CHECKING:
    from monitor.engine.runtime.lifecycle import Scored

CALM = 0.6
"""An open incident goes on while the score is above this."""
QUIET_POINTS = 20
QUIET_TIME = 5 * MINUTE
"""An incident has recovered after both this many calm points and this long, or after a calm day."""
NEW_NORMAL_POINTS = 30
NEW_NORMAL_TIME = 8 * HOUR
"""What has lasted both this many points and this long is the new normal.

At a coarse step, four points over three days are enough.
"""
CHANGED_POINTS, CHANGED_TIME = 8, HOUR
"""The same after a marked change."""


class Incident(Record):
    starts_at: int
    calm_since: int
    peak: Single
    deviation: Single  # the value less the expected one, at its furthest
    points: Int32  # since the start; 0 while there is no incident
    calm_points: Int32
    firing: bool
    outage: bool  # a kind sets this while the service is dead, which is never a new normal
    held: bool  # by a verdict: it runs its course like one that fired, but without events
    wanted: bool  # it reached the threshold only because of a `missed` verdict
    changed: bool  # it followed a marked change
    severity: Byte  # as it was sent, since a reload may change the rule


INCIDENT = dtype_of(Incident)


class Change(IntEnum):
    NONE = 0
    FIRED = 1
    RECOVERED = 2
    NEW_NORMAL = 3


@kernel
def track(record: "Scored", row: Row, score: float, excuse: State) -> Change:
    """Move a record's incident on by a row's score, and write the outcome into the row.

    With an `excuse` other than `NORMAL` the score cannot page, and an open incident winds down.
    """
    idle = excuse == State.LEARNING or excuse == State.CALENDAR
    if record.rule.never_pages and not idle:
        excuse = State.MUTED
    counts = excuse == State.NORMAL
    if counts and score > FAINTER * NEAR:
        score = _heed_verdicts(record, row, score)
    change = advance_incident(record.incident, row.time, score if counts else 0.0, record.rule.hold)
    if counts and score > 1 and record.incident.held:
        counts, excuse = False, State.FEEDBACK
    row.score = 0.0 if idle else score if counts else min(score, 1.0)
    row.state = excuse if idle or (score > 1 and not counts) else _state_of(record.incident)
    row.firing = record.incident.firing
    return change


@kernel
def _heed_verdicts(record: "Scored", row: Row, score: float) -> float:
    """Raise a score that is like a missed incident's, and hold an incident that is like a wrong alert."""
    incident, feedback, step = record.incident, record.feedback, record.intake.step
    deviation = row.value - row.expected
    place = wanting(feedback, score, deviation) if score <= 1 else -1
    if place >= 0:
        least = SMALLER * feedback.lessons[place].deviation
        score = max(deviation / least, 1.001)
        if least > 0:
            row.upper = min(row.upper, row.expected + least)
        else:
            row.lower = max(row.lower, row.expected + least)
    if score > 1:
        if incident.points == 0:
            incident.starts_at, incident.peak, incident.deviation = row.time, 0.0, 0.0
        if abs(deviation) > abs(incident.deviation):
            incident.deviation = deviation
        if not incident.firing:
            peak, lasted = max(incident.peak, score), row.time - incident.starts_at
            held, verdict = holding(feedback, peak, incident.deviation, lasted, step)
            incident.held, incident.wanted, row.verdict = held, place >= 0, verdict if held else 0
    if not incident.firing and (NEAR < score <= 1 or (score > 1 and incident.held)):
        note_near_miss(feedback, row.time, score, deviation, step)
    return score


@kernel
def advance_incident(incident: Incident, time: int, score: float, hold: int) -> Change:
    """Feed one score to an `INCIDENT` record. It fires once it has been anomalous for `hold`."""
    if incident.points == 0:
        if score <= 1:
            return Change.NONE
        incident.starts_at, incident.peak, incident.changed = time, score, False
    incident.points, was_calm = incident.points + 1, incident.calm_points > 3
    incident.peak = max(incident.peak, score)
    if score > CALM:
        incident.calm_points = 0
    else:
        if incident.calm_points == 0:
            incident.calm_since = time
        incident.calm_points += 1

    points, lasted = (
        (CHANGED_POINTS, CHANGED_TIME) if incident.changed else (NEW_NORMAL_POINTS, NEW_NORMAL_TIME)
    )
    if not incident.firing and not incident.held:
        if score > 1 and time - incident.starts_at >= hold:
            incident.firing = True
            return Change.FIRED
        if score <= CALM:
            close_incident(incident)
    elif _is_over(incident, time):
        close_incident(incident)
        return Change.RECOVERED
    elif (
        incident.calm_points == 0
        and not was_calm  # one stray point during a recovery is no new normal
        and not incident.outage
        and (incident.points >= points or (incident.points > 3 and time - incident.starts_at >= 3 * DAY))
        and time - incident.starts_at >= lasted + hold
    ):
        close_incident(incident)
        return Change.NEW_NORMAL
    return Change.NONE


@kernel
def _is_over(incident: Incident, time: int) -> bool:
    calm_for = time - incident.calm_since if incident.calm_points else 0
    return (incident.calm_points >= QUIET_POINTS and calm_for >= QUIET_TIME) or calm_for >= DAY


@kernel
def close_incident(incident: Incident) -> None:
    """Its other fields stay, for the event that reports the end."""
    incident.points, incident.calm_points, incident.firing = 0, 0, False


@kernel
def is_disturbed(incident: Incident) -> bool:
    """Whether the latest point belongs to an anomaly, and so must not be learned."""
    return incident.points > 0 and incident.calm_points == 0


@kernel
def _state_of(incident: Incident) -> State:
    if incident.points == 0 or incident.held:
        return State.NORMAL
    if not incident.firing:
        return State.PENDING
    return State.RECOVERING if incident.calm_points else State.ANOMALOUS
