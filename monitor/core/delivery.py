"""What the notifier shows of its work: silences, and a record of notifications."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from monitor.core.events import Severity

PROBLEMS = "notify/problems/"
"""How the names of a tracker's blobs begin, in a store."""


class Silence(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    matcher: str
    starts_at: datetime
    ends_at: datetime
    comment: str = ""
    warning: str | None = None
    """Set if its matcher selected no series when it was made."""


def stored_silences(blobs: Mapping[str, bytes]) -> list[Silence]:
    """Those among the notifier's blobs."""
    stored = (blob for name, blob in blobs.items() if name.startswith("notify/silence/"))
    return [msgspec.msgpack.decode(blob, type=Silence) for blob in stored]


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """A notification that was sent, would have been sent, or was withheld."""

    at: datetime
    receiver: str
    outcome: str
    """`sent`, `trial`, or why it was not sent, such as `silenced`, `too_old` or `failed`."""
    title: str
    incidents: list[str]
    """The ids of the events in it."""


class Standing(msgspec.Struct, frozen=True, kw_only=True):
    """What only the leader knows of an alert."""

    problem: str
    severity: Severity
    """The present one. An alert for which no rule sets one rises with its problem."""
    peak_score: float | None = None
    notified: dict[str, str] = {}
    """What became of this alert, by receiver. One that it was never routed to is left out."""
