"""Telling counters from gauges."""

import re
from enum import IntEnum
from typing import Protocol

from monitor.core.clock import DAY, HOUR
from monitor.core.jit import kernel

PLAINLY_RISING = 100
"""A series that rises this often and never falls, resets aside, is a counter."""
SLOWLY_RISING = 24
"""Fewer rises will do if they took a day."""
FIRST_RESET, LATER_RESET = 0.1, 0.5
"""A fall is a reset if it leaves less than this share. A heap or a disk falls less far."""
PLAINLY_FALLING = 8
"""A series named like a counter is a gauge if it falls this often, and nearly as often as it rises."""
LONGEST_TOOTH = 6 * HOUR
"""What starts again from nothing more often than this may be a sawtooth, and no counter."""
_COUNTER_NAME = re.compile(
    r"_(?:total|rq(?:_xx)?|(?:[a-z]*seconds|bytes|duration|latency)_(?:sum|count|bucket))$"
)


class Kind(IntEnum):
    UNDECIDED = 0  # a gauge so far
    GAUGE = 1
    COUNTER = 2
    NAMED_COUNTER = 3
    RISING_COUNTER = 4


class Counted(Protocol):
    kind: int
    rises: int
    falls: int
    step: int
    received: int
    last_raw: float


def first_kind(name: str, declared: bool) -> Kind:
    """What a series is taken for before its points are seen. `declared` is its format's word."""
    return Kind.COUNTER if declared else Kind.NAMED_COUNTER if named_counter(name) else Kind.UNDECIDED


def named_counter(name: str) -> bool:
    """A total, Envoy's requests, or a part of a histogram. Without a unit, `_count` is as often a gauge's."""
    return _COUNTER_NAME.search(name) is not None


@kernel
def is_counter(intake: Counted) -> bool:
    return intake.kind >= Kind.COUNTER


@kernel
def reconsider_kind(intake: Counted, raw: float, most: int = PLAINLY_RISING) -> bool:
    """Weigh one more point as evidence. True if the series turns from gauge to counter or back.

    `most` is the number of rises that makes a counter at any step.
    """
    if intake.received == 0 or intake.kind in (Kind.GAUGE, Kind.COUNTER):
        return False
    was_counter = is_counter(intake)
    intake.rises = min(intake.rises + (raw > intake.last_raw), 1 << 30)
    fell = raw < intake.last_raw
    intake.falls += fell
    left = FIRST_RESET if intake.falls == 1 else LATER_RESET
    enough = min(max(DAY // max(intake.step, 1), SLOWLY_RISING), most)
    plain_fall = raw < 0 or (fell and raw > left * intake.last_raw)
    tooth = min(2 * enough, max(enough, LONGEST_TOOTH // max(intake.step, 1)))
    sawtooth = intake.falls >= 3 and intake.rises < tooth * intake.falls  # as the age of a queue is
    if intake.falls >= PLAINLY_FALLING and 4 * intake.falls > intake.rises:
        intake.kind = Kind.GAUGE
    elif intake.kind == Kind.UNDECIDED:
        if plain_fall:
            intake.kind = Kind.GAUGE
        elif intake.rises >= enough * (1 + intake.falls) and not sawtooth:
            intake.kind = Kind.RISING_COUNTER
    elif intake.kind == Kind.RISING_COUNTER and (plain_fall or sawtooth):
        intake.kind = Kind.GAUGE
    return is_counter(intake) != was_counter
