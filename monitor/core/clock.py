"""Event time: integer milliseconds since the Unix epoch, and durations in the same unit."""

import re
from datetime import UTC, datetime, timedelta
from time import monotonic_ns, time_ns

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
NEVER = -(2**62)
"""Earlier than every real time, yet safe to subtract from one."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_TERM = re.compile(r"(\d+(?:\.\d+)?)(ms|[wdhms])")


def wall_clock() -> int:
    return time_ns() // 1_000_000


def steady_clock() -> int:
    """Milliseconds that never jump, for measuring waits."""
    return monotonic_ns() // 1_000_000


def to_datetime(time: int) -> datetime:
    return _EPOCH + _MILLISECOND * int(time)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def parse_duration(text: str) -> int:
    """Read `90s`, `1h30m` or `0`."""
    text = text.strip()
    if text == "0":
        return 0
    if not text or _TERM.sub("", text):
        raise ValueError(f"{text!r} is not a duration; write it like 30s, 5m, 1h30m or 7d")
    return round(sum(float(number) * _UNITS[unit] for number, unit in _TERM.findall(text)))


def format_duration(duration: int) -> str:
    terms = []
    for unit, size in _UNITS.items():
        count, duration = divmod(int(duration), size)
        if count:
            terms.append(f"{count}{unit}")
    return "".join(terms) or "0s"


def in_words(duration: float) -> str:
    """Rounded to one unit: `4 minutes`, `7 hours`."""
    size, unit = (DAY, "day") if duration >= 2 * DAY else (HOUR, "hour")
    if duration < 90 * MINUTE:
        size, unit = MINUTE, "minute"
    count = max(round(duration / size), 1)
    return f"{count} {unit}{'s' * (count > 1)}"
