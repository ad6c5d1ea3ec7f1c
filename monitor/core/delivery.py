"""What the notifier needs from a store, and what it shows of its work: silences and the notification log."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, Protocol

import msgspec

from monitor.core.events import Event, Severity
from monitor.core.sightings import Sightings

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
    scheduled: bool = False
    """It was made before its start."""


def stored_silences(blobs: Mapping[str, bytes]) -> list[Silence]:
    """Those among the notifier's blobs."""
    stored = (blob for name, blob in blobs.items() if name.startswith("notify/silence/"))
    return [msgspec.msgpack.decode(blob, type=Silence) for blob in stored]


Outcome = Literal[
    "queued",
    "sent",
    "trial",  # it would have been sent, but there is no receiver
    "joined",  # a person had been sent its problem, so it was not sent by itself
    "failed",  # and is being tried again
    "rejected",  # the receiver objected to it
    "refused",  # the receiver's queue was full, or the receiver is gone
    "capped",
    "silenced",
    "digest",
    "unrouted",
    "too_old",
    "verdict",
]


class Notice(msgspec.Struct, gc=False):
    """A line of the notification log."""

    at: datetime
    receiver: str
    outcome: Outcome
    title: str
    """Its own problem's, even if it left together with others."""
    incidents: list[str]
    ended: list[str] = []
    """The ids of the alerts whose starts it is about, and of those whose ends."""
    why: str = ""
    problem: str = ""
    count: int = 0
    url: str | None = None
    """These two are filled in for readers, who get at most 1,000 ids of each kind."""


class Standing(msgspec.Struct, frozen=True, kw_only=True):
    """What only the leader knows of an alert."""

    problem: str
    severity: Severity
    """The present one. An alert for which no rule sets one rises with its problem."""
    peak_score: float | None = None
    notified: dict[str, str] = {}
    """What became of this alert, by receiver. One that it was never routed to is left out."""


Logged = Event | Sightings
"""A record of the event log."""
START = -1
"""The offset before the log's first event."""


class Ledger(Protocol):
    """Called from several threads. A method may block or raise; the notifier tries again later."""

    def events_after(self, offset: int, limit: int) -> list[tuple[int, Logged]]:
        """Up to `limit` events with their offsets, oldest first. Empty only at the end of the log.

        Offsets rise, may have gaps, and are never used again, even after the log is trimmed.
        """
        ...

    def blobs(self) -> dict[str, bytes]:
        """Every blob, by name. Read once, when the notifier starts."""
        ...

    def put_blobs(self, changes: Mapping[str, bytes | None]) -> None:
        """Write blobs, deleting those given as None, all or nothing. Returns once they are durable."""
        ...
