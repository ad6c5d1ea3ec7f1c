"""What operators tell the monitor: verdicts on what it did, and changes that they made."""

import hashlib
from datetime import datetime
from typing import Literal

import msgspec

Judgement = Literal["wrong", "useful", "missed"]


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """An operator's judgement of an alert, or of an incident that had none."""

    id: str
    verdict: Judgement
    series: str
    """The series' key or, for `missed`, a matcher."""
    at: datetime
    """A time in the incident."""
    given_at: datetime
    """The event time from which it applies."""
    comment: str = ""
    incident: str | None = None
    """The id of the alert that was judged. The fields below describe that alert."""
    direction: Literal["up", "down"] | None = None
    peak_score: float | None = None
    lasted_seconds: float | None = None


class ChangeMarker(msgspec.Struct, frozen=True, kw_only=True):
    """A deploy or another deliberate change to the series that a matcher selects."""

    id: str
    matcher: str
    at: datetime
    note: str
    given_at: datetime
    """The event time from which it applies."""


def short_id(*parts: object) -> str:
    """Eight hexadecimal digits, so that an id can be typed and fits the `verdict` column of a score."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=4).hexdigest()
