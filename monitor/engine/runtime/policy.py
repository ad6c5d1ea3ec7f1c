"""A policy in the form that compiled code reads, and what its time zone and calendar mean at a moment."""

from bisect import bisect_left
from datetime import UTC, timedelta
from typing import Annotated, NamedTuple

import numpy as np

from monitor.config.rules import MinDeviation, Policy, ValidRange
from monitor.core.clock import DAY, MINUTE, NEVER, to_datetime
from monitor.core.jit import kernel
from monitor.core.records import Record
from monitor.core.scores import State

FOREVER = -NEVER


class Rule(Record):
    sensitivity: float
    min_absolute: float
    min_relative: float
    lowest: float
    highest: float
    hold: int
    no_data: int
    offset: int  # local time less UTC
    until: int  # when `offset` and `muted` must be looked up again
    muted: bool  # by a calendar window
    never_pages: bool
    direction: Annotated[int, np.int8]  # 1 up, -1 down, 0 both


_DIRECTIONS = {"up": 1, "down": -1}


def write_rule(rule: np.void, policy: Policy, sensitivity: float) -> None:
    """Fill a `Rule` record. Its schedule is looked up again at the next point."""
    least, valid = policy.min_deviation or MinDeviation(), policy.valid_range or ValidRange()
    rule["sensitivity"] = sensitivity * (policy.sensitivity or 1.0)
    rule["min_absolute"], rule["min_relative"] = least.absolute, least.relative
    rule["lowest"], rule["highest"] = valid.min, valid.max
    rule["hold"], rule["no_data"] = policy.hold or 0, policy.no_data or 0
    rule["direction"] = _DIRECTIONS.get(policy.direction or "", 0)
    rule["until"] = NEVER


@kernel
def excuse_for(rule: Rule, departure: float, expected: float) -> State:
    """Why a rule lets this departure pass; `NORMAL` if it does not."""
    if departure * rule.direction < 0:
        return State.WRONG_DIRECTION
    if abs(departure) < max(rule.min_absolute, rule.min_relative * abs(expected)):
        return State.TOO_SMALL
    return State.NORMAL


class Period(NamedTuple):
    offset: int
    """Local time less UTC."""
    muted: bool
    """Whether a calendar window is in force."""
    until: int
    """When to ask again."""


def period_at(policy: Policy, time: int) -> Period:
    if not policy.timezone and not policy.calendar:
        return Period(0, False, FOREVER)
    zone = policy.timezone or UTC

    def offset_at(moment: int) -> int:
        return (to_datetime(moment).astimezone(zone).utcoffset() or timedelta()) // timedelta(milliseconds=1)

    offset, until = offset_at(time), time + DAY
    if offset_at(until) != offset:
        minutes = range(time - time % MINUTE, until + MINUTE, MINUTE)
        until = minutes[bisect_left(minutes, True, key=lambda minute: offset_at(minute) != offset)]
    muting = (window for window in policy.calendar or () if not window.like)
    spans = [span for window in muting for span in window.spans_near(time, zone)]
    edges = [edge for span in spans for edge in span if edge > time]
    return Period(offset, any(start <= time < end for start, end in spans), min([until, *edges]))
