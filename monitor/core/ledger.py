"""What the notifier needs from a store: the event log to read, and named blobs to keep its place in."""

from collections.abc import Mapping
from typing import Protocol

from monitor.core.events import Event
from monitor.core.sightings import Sightings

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
