"""Timestamps as producers write them: epoch numbers in any unit, or RFC 3339."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from monitor.config.formats import TimeUnit
from monitor.core.clock import from_datetime
from monitor.core.memo import Memo
from monitor.decode.errors import Malformed, excerpt

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MOST_SECONDS = 10**11
"""The year 5138. As milliseconds it is 1973, so no date of ours can be read in two units."""
_MEMO_BYTES = 1 << 20


def time_reader(unit: TimeUnit | None) -> Callable[[Any], int]:
    """A function from a written time to milliseconds. Neighbouring points mostly share theirs."""
    scales = [_PER_SECOND[unit]] if unit else list(_PER_SECOND.values())
    ranges = [(_MOST_SECONDS * scale, scale) for scale in scales]

    def from_number(number: float) -> int:
        for end, per_second in ranges:
            if -end < number < end:
                if type(number) is int:
                    return number * 1000 // per_second
                return round(number * 1_000_000 / per_second) // 1000
        raise Malformed("bad_time", f"the time {excerpt(number)} is out of range")

    def from_text(text: str | bytes) -> int:
        try:
            if text.isdigit():
                return from_number(int(text))
            try:
                return from_number(float(text))
            except ValueError:
                moment = datetime.fromisoformat((text if isinstance(text, str) else text.decode()).upper())
        except ValueError:
            raise Malformed("bad_time", f"the time {excerpt(text)} is not RFC 3339 or epoch") from None
        return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=UTC))

    texts = Memo(from_text, _MEMO_BYTES)

    def read(written: Any) -> int:
        kind = type(written)
        if kind is int or kind is float:
            return from_number(written)
        if kind is str or kind is bytes:
            return texts[written]
        raise Malformed("bad_time", f"the time {excerpt(written)} is not text or a number")

    return read
