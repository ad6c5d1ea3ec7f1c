"""Event time: integer milliseconds since the Unix epoch, durations, and how both are written."""

import re
from datetime import UTC, date, datetime, timedelta
from time import monotonic_ns, time_ns

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
NEVER = -(2**62)
"""Earlier than every real time, yet safe to subtract from one."""

_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_TERM = re.compile(r"(\d+(?:\.\d+)?)(ms|[wdhms])")
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MOST_SECONDS = 10**11
"""The year 5138. As milliseconds it is 1973, so no date of ours can be read in two units."""
_SCALES = {None: tuple(PER_SECOND.values())} | {unit: (scale,) for unit, scale in PER_SECOND.items()}
_EPOCH, _ZONELESS_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)


def wall_clock() -> int:
    return time_ns() // 1_000_000


def steady_clock() -> int:
    """Milliseconds that never jump, for measuring waits."""
    return monotonic_ns() // 1_000_000


def to_datetime(time: int) -> datetime:
    return _EPOCH + _MILLISECOND * int(time)


def from_datetime(moment: date) -> int:
    """A time that names no zone is in UTC."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment - (_EPOCH if moment.tzinfo else _ZONELESS_EPOCH)) // _MILLISECOND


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


def parse_time(text: str, unit: str | None = None) -> int:
    """Milliseconds since the epoch. Raises ValueError."""
    try:
        number = int(text) if text.isdigit() else float(text)
    except ValueError:
        return from_rfc3339(text)
    return from_epoch(number, unit)


def from_rfc3339(text: str) -> int:
    return from_datetime(datetime.fromisoformat(text.upper()))


def from_epoch(number: float, unit: str | None = None) -> int:
    """Without a unit, the number's size tells."""
    for per_second in _SCALES[unit]:
        if abs(number) < MOST_SECONDS * per_second:
            if type(number) is int:
                return number * 1000 // per_second
            return round(number * 1_000_000 / per_second) // 1000
    raise ValueError("out of range")


def from_epochs(numbers: list[int], unit: str | None = None) -> list[int] | None:
    """As `from_epoch` does, for whole numbers that are all positive and in one unit. Otherwise None."""
    low, high = min(numbers), max(numbers)
    for scale in [PER_SECOND[unit]] if unit else PER_SECOND.values():
        if low < MOST_SECONDS * scale:
            if low < 0 or high >= MOST_SECONDS * scale:
                return None
            return numbers if scale == 1000 else [number * 1000 // scale for number in numbers]
    return None
