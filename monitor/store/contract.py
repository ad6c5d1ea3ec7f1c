"""What the daemon needs from a store.

The point log is split into shards by unit. Whoever holds a `Shard` scores it; whoever holds the
`Journal` moves their clock and delivers the events. The embedded store has one shard and one holder.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Protocol

from monitor.core.events import Event
from monitor.core.ledger import Ledger, Logged
from monitor.store.records import Entry, Progress, Snapshot


class Shard(Protocol):
    """One shard of the point log, with the snapshots and open incidents of its units."""

    def progress(self) -> Progress: ...

    def incidents(self) -> list[Event]:
        """The firing events in the event log that no resolved event has followed."""

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        """For each unit with a snapshot: its position, and whether the unit was alive there."""

    def snapshots(self) -> Iterator[Snapshot]:
        """The readable snapshots, by position."""

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        """A few entries with their positions, which rise and may have gaps, and whether they are the last."""

    def commit(
        self,
        progress: Progress,
        events: Sequence[Logged] = (),
        snapshots: Sequence[Snapshot] = (),
        forget: Collection[str] = (),
        notes: Mapping[str, bytes] = {},
    ) -> None:
        """All or nothing: append the events, keep the snapshots and notes, and delete those of `forget`."""

    def note(self, name: str) -> bytes | None:
        """As it was when the shard was taken over."""

    def put_incidents(self, firing: Sequence[Event]) -> None:
        """Record incidents that come from another store, without logging them."""

    def trim(self, through: int) -> None:
        """Give up the entries up to a position."""

    def release(self) -> None: ...


class SharedShard(Shard, Protocol):
    """A shard whose holder also reads a share of the input."""

    def forward(
        self, entries: Sequence[tuple[int, Entry]], report: bytes | None, notes: Mapping[str, bytes]
    ) -> None:
        """All or nothing: append to the shards named, report to the leader, and keep the notes."""


class Inbox(Protocol):
    """The log of the readers' reports."""

    def read(self, after: int, until: int | None) -> tuple[list[tuple[int, bytes]], bool]:
        """The next few reports with their positions, none past `until`, and whether that is reached."""

    def last(self) -> int: ...

    def trim(self, through: int) -> None: ...

    def close(self) -> None: ...


class Journal(Ledger, Protocol):
    """The leader's side of the store. Notes are the daemon's named records, as blobs are the notifier's."""

    def note(self, name: str) -> bytes | None: ...

    def append(self, entries: Sequence[tuple[int, Entry]], notes: Mapping[str, bytes] = {}) -> None:
        """All or nothing: append each entry to the shard named beside it, and keep the notes."""

    def put_events(self, records: Sequence[Logged]) -> int:
        """Append records that come from another store. Gives the offset of the log's last one."""

    def progresses(self) -> list[Progress]:
        """Every shard's last committed progress."""

    def trim_events(self, through: int) -> None:
        """Give up the events up to an offset, but for the last `KEPT_EVENTS`."""

    def release(self) -> None: ...


class Store(Protocol):
    shards: int

    @property
    def trouble(self) -> str | None:
        """Why the store cannot be written just now."""

    @property
    def joined(self) -> bool:
        """Whether it is settled which shards are this process's."""

    def assigned(self) -> Collection[int]:
        """The shards that this process should hold. Whoever holds shard 0 also leads."""

    def shard(self, number: int) -> Shard:
        """Take a shard over, and fence its previous holder."""

    def journal(self) -> Journal:
        """Take the lead, and fence the previous leader."""

    def fence(self) -> None:
        """Fence every holder, so that no unfinished write hides the end of a log."""

    def history(self) -> list[Event]:
        """The latest events, oldest first, for people to look at."""

    def serve(self, answer: Callable[[bytes], bytes | None]) -> None:
        """Have `answer` see every replica's requests, on any thread."""

    def ask(self, request: bytes) -> Iterator[bytes]:
        """The answers of the replicas, this one included, for as long as it is worth waiting."""

    def close(self) -> None: ...


KEPT_EVENTS = 10_000
