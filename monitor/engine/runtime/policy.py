"""A policy in the form that compiled code reads, for any kind of unit."""

from typing import Annotated

import numpy as np

from monitor.config.rules import MinDeviation, Policy, ValidRange
from monitor.core.clock import NEVER
from monitor.core.jit import kernel
from monitor.core.records import Record
from monitor.core.scores import State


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
