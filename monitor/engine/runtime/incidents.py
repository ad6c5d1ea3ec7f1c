"""From scores to incidents, with hysteresis: one start and one end each, however the score wavers."""

from enum import IntEnum
from typing import Any

import numpy as np

from monitor.core.clock import HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.core.scores import State

CALM = 0.6
"""An open incident goes on while the score is above this."""
QUIET_POINTS = 20
QUIET_TIME = 5 * MINUTE
"""An incident has recovered after both this many calm points and this long."""
NEW_NORMAL_POINTS = 30
NEW_NORMAL_TIME = 8 * HOUR
"""What has lasted both this many points and this long is the new normal."""

INCIDENT = np.dtype(
    [
        ("starts_at", np.int64),
        ("calm_since", np.int64),
        ("peak", np.float32),
        ("points", np.int32),  # since the start; 0 while there is no incident
        ("calm_points", np.int32),
        ("firing", np.bool_),
        ("outage", np.bool_),  # a kind sets this while the service is dead, which is never a new normal
        ("severity", np.uint8),  # as it was sent, since a reload may change the rule
    ],
    align=True,
)


class Change(IntEnum):
    NONE = 0
    FIRED = 1
    RECOVERED = 2
    NEW_NORMAL = 3


@kernel
def track(record: Any, row: Any, score: float, excuse: State) -> Change:
    """Move a record's incident on by a row's score, and write the outcome into the row.

    With an `excuse` other than `NORMAL` the score cannot page, and an open incident winds down.
    """
    idle = excuse == State.LEARNING or excuse == State.CALENDAR
    if record.rule.never_pages and not idle:
        excuse = State.MUTED
    counts = excuse == State.NORMAL
    change = advance_incident(record.incident, row.time, score if counts else 0.0, record.rule.hold)
    row.score = 0.0 if idle else score if counts else min(score, 1.0)
    row.state = excuse if idle or (score > 1 and not counts) else _state_of(record.incident)
    row.firing = record.incident.firing
    return change


@kernel
def advance_incident(incident: Any, time: int, score: float, hold: int) -> Change:
    """Feed one score to an `INCIDENT` record. It fires once it has been anomalous for `hold`."""
    if incident.points == 0:
        if score <= 1:
            return Change.NONE
        incident.starts_at, incident.peak = time, score
    incident.points += 1
    incident.peak = max(incident.peak, score)
    if score > CALM:
        incident.calm_points = 0
    else:
        if incident.calm_points == 0:
            incident.calm_since = time
        incident.calm_points += 1

    if not incident.firing:
        if score > 1 and time - incident.starts_at >= hold:
            incident.firing = True
            return Change.FIRED
        if score <= CALM:
            close_incident(incident)
    elif incident.calm_points >= QUIET_POINTS and time - incident.calm_since >= QUIET_TIME:
        close_incident(incident)
        return Change.RECOVERED
    elif (
        incident.calm_points == 0
        and not incident.outage
        and incident.points >= NEW_NORMAL_POINTS
        and time - incident.starts_at >= NEW_NORMAL_TIME + hold
    ):
        close_incident(incident)
        return Change.NEW_NORMAL
    return Change.NONE


@kernel
def close_incident(incident: Any) -> None:
    """The times, peak and severity stay, for the event that reports the end."""
    incident.points, incident.calm_points, incident.firing = 0, 0, False


@kernel
def is_disturbed(incident: Any) -> bool:
    """Whether the latest point belongs to an anomaly, and so must not be learned."""
    return incident.points > 0 and incident.calm_points == 0


@kernel
def _state_of(incident: Any) -> State:
    if incident.points == 0:
        return State.NORMAL
    if not incident.firing:
        return State.PENDING
    return State.RECOVERING if incident.calm_points else State.ANOMALOUS
