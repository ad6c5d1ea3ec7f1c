"""The life of a watched series, in compiled code: it is heard, falls silent, and is at last forgotten."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.core.jit import kernel
from monitor.engine.feedback.lessons import FEEDBACK
from monitor.engine.runtime.incidents import INCIDENT, Change
from monitor.engine.runtime.intake import INTAKE
from monitor.engine.runtime.policy import RULE_FIELDS
from monitor.engine.runtime.saving import Layout

SILENCE_STEPS = 10
SILENCE_TIME = 5 * MINUTE
"""Unless a rule says otherwise, a series is silent once it has missed both."""
KEEP_AT_LEAST, KEEP_AT_MOST = 6 * HOUR, 15 * DAY
KEEP_LIVES = 3
"""A silent series' model is kept for this many times its age, within those bounds.

So a series that exists only in working hours outlasts its first night.
"""
KEEP_STRAY = 26 * HOUR
"""A lone point waits this long for a second. One dated on the hour, as weekly ones are, waits longer."""


class Need(IntEnum):
    """Why a loop has stopped: after the point for a change in its incident, otherwise before it."""

    NOTHING = 0
    FIRED = Change.FIRED
    RECOVERED = Change.RECOVERED
    NEW_NORMAL = Change.NEW_NORMAL
    SILENCE = 4  # the point ends a silence that nobody has noticed yet
    WAKING = 5
    SCHEDULE = 6
    NEW_KIND = 7  # a gauge has turned out a counter, or the reverse
    OWN = 8  # from here on, the numbers are for each kind of unit to use


def layout(
    *fields: tuple, rule: Sequence[tuple] = (), transient: Sequence[str] = (), scored: bool = True
) -> Layout:
    """A record with the fields that the runtime needs, and then a kind's own. `rule` holds its settings.

    Only a `scored` record can be given to `track`.
    """
    settings = [*RULE_FIELDS, *rule]
    common = [
        ("heard", np.int64),  # the stream's clock when the last point came
        ("due", np.int64),  # when it falls silent or, once it has, is forgotten
        ("live", np.bool_),
        ("rule", np.dtype(settings, align=True)),
        ("intake", INTAKE),
        ("incident", INCIDENT),
        ("silence", INCIDENT),
        *[("feedback", FEEDBACK)] * scored,
    ]
    # The offset is saved because seasons were learned with it, whatever the next rule says.
    unsaved = [f"rule.{name}" for name, *_ in settings if name != "offset"]
    return Layout(np.dtype([*common, *fields], align=True), [*unsaved, *transient])


@kernel
def need_before(record: Any, time: int) -> int:
    """What the runtime must do before a series may take a point."""
    if time > record.due:
        return Need.SILENCE.value
    if record.intake.received and not record.live:
        return Need.WAKING.value
    return Need.SCHEDULE.value if time >= record.rule.until else Need.NOTHING.value


@kernel
def hear(record: Any, pace: Any, heard: int) -> None:
    """Put off a series' silence, by a patience that suits the intake `pace`."""
    patience = record.rule.no_data or max(SILENCE_TIME, SILENCE_STEPS * pace.step, 3 * pace.usual_gap)
    record.live, record.heard, record.due = True, heard, heard + patience


@kernel
def hear_again(records: NDArray, slot: int) -> None:
    """For a rule that may have changed the patience. Python passes an array far faster than a record."""
    record = records[slot]
    hear(record, record.intake, record.heard)


def kept_for(record: np.void, at_least: int) -> int:
    """How long a series is remembered once it has fallen silent."""
    intake = record["intake"]
    lived = min(KEEP_LIVES * (intake["last_time"] - intake["first_time"]), KEEP_AT_MOST)
    if intake["received"] < 2:
        lived = KEEP_STRAY if intake["last_time"] % HOUR else KEEP_AT_MOST
    if record["silence"]["firing"]:
        lived = KEEP_AT_MOST
    return int(max(lived, at_least, 3 * SILENCE_STEPS * intake["step"]))
