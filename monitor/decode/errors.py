"""Why a message is refused."""

from itertools import islice
from typing import Literal

from monitor.core.errors import MonitorError
from monitor.core.text import printable

Reason = Literal[
    "malformed",
    "wrong_format",
    "bad_time",
    "too_large",
    "too_deep",
    "too_many_labels",
    "label_too_long",
    "unknown_schema",
]
_LONGEST_DETAIL = 300
_LONGEST_EXCERPT = 60


class Malformed(Exception):
    """`reason` is a metric's label; `detail` is one printable line for a person."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason = reason
        self.detail = printable(detail[:_LONGEST_DETAIL])
        super().__init__(reason, self.detail)

    def __str__(self) -> str:
        return self.detail


class Unavailable(MonitorError):
    """Something that is needed to read a message cannot be had now. The message must be read again later."""

    offset = 0
    """The message's, if it was one of several."""


def excerpt(value: object) -> str:
    """The start of something that a message held, quoted."""
    if isinstance(value, list):
        return "[...]"
    if isinstance(value, dict):
        return f"an object with {excerpt(', '.join(islice(value, _LONGEST_EXCERPT)))}"
    text = value[: _LONGEST_EXCERPT + 1].decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text[:_LONGEST_EXCERPT] + ("..." if len(text) > _LONGEST_EXCERPT else ""))
