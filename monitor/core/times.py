"""Times as people and programs write them: RFC 3339, or an epoch number in any unit."""

from datetime import UTC, date, datetime, timedelta

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MOST_SECONDS = 10**11
"""The year 5138. As milliseconds it is 1973, so no date of ours can be read in two units."""

_SCALES = {None: tuple(PER_SECOND.values())} | {unit: (scale,) for unit, scale in PER_SECOND.items()}
_EPOCH, _ZONELESS_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)


def parse_time(text: str, unit: str | None = None) -> int:
    """Milliseconds since the epoch. Raises ValueError."""
    try:
        number = int(text) if text.isdigit() else float(text)
    except ValueError:
        return from_rfc3339(text)
    return from_epoch(number, unit)


def from_rfc3339(text: str) -> int:
    return from_moment(datetime.fromisoformat(text.upper()))


def from_moment(moment: date) -> int:
    """A time that names no zone is in UTC."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return (moment - (_EPOCH if moment.tzinfo else _ZONELESS_EPOCH)) // _MILLISECOND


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
