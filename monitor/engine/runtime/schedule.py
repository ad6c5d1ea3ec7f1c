"""What a policy's time zone and calendar mean at a moment, and for how long."""

from bisect import bisect_left
from datetime import UTC, timedelta
from typing import NamedTuple

from monitor.config.rules import Policy
from monitor.core.clock import DAY, MINUTE, NEVER, to_datetime

FOREVER = -NEVER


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
