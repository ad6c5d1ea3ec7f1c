"""Hosts that are off at night: whether a stop is their habit, and when they are due back."""

from datetime import UTC

from monitor.config.rules import Policy
from monitor.core.clock import DAY, HOUR, MINUTE, WEEK, to_datetime

A_NIGHT, KEPT = 4 * HOUR, 8 * DAY
_SAME_TIME = 30 * MINUTE


def is_habit(earlier: int, time: int) -> bool:
    """Whether they are at about the same time of day, in one week."""
    return time - earlier < KEPT and (time - earlier + _SAME_TIME) % DAY <= 2 * _SAME_TIME


def overdue_at(returns: list[int], now: int, policy: Policy) -> int | None:
    """As it came back a week before or, in its first week, on the next weekday."""
    zone = policy.timezone or UTC
    if len(returns) < 2 or not is_habit(*returns[-2:]):
        return None
    weekly = [time + WEEK for time in returns if time + WEEK > now]
    daily = [time for time in range(returns[-1], now + 4 * DAY, DAY) if time > now]
    daily = [time for time in daily if to_datetime(time).astimezone(zone).weekday() < 5]
    due = weekly[0] if weekly and now - returns[0] > 6 * DAY else daily[0]
    spans = (span for window in policy.calendar or () for span in window.spans_near(due, zone))
    return None if any(start <= due < end for start, end in spans) else due + _SAME_TIME
