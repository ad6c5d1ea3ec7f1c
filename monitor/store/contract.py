"""What the daemon needs from a store.

The work is split into shards. Whoever holds a `Shard` reads, shapes and scores its share; whoever holds
the `Journal` delivers the events. The embedded store has one shard and one holder.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol

from monitor.core.events import Event
from monitor.core.ledger import Ledger, Logged
from monitor.store.records import Entry, Progress, Snapshot

KEPT_EVENTS = 10_000

Addressed = list[tuple[int, Entry]]
"""Entries, each with the shard that it is for. One with a stage goes to that shard's log of shaping."""


class Log(Protocol):
    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        """A few entries with their positions, which rise and may have gaps, and whether they are the last."""

    def trim(self, through: int) -> None:
        """Give up the entries up to a position, now or at a later call."""


class Models(Log, Protocol):
    """One shard of the point log, with the snapshots and open incidents of its units."""

    def progress(self) -> Progress: ...

    def incidents(self) -> list[Event]:
        """The firing events in the event log that no resolved event has followed."""

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        """For each unit with a snapshot: its position, and whether the unit was alive there."""

    def snapshots(self) -> Iterator[Snapshot]:
        """The readable snapshots, by position."""

    def note(self, name: str) -> bytes | None: ...

    def commit(
        self,
        progress: Progress,
        events: Sequence[Logged] = (),
        snapshots: Sequence[Snapshot] = (),
        forget: Collection[str] = (),
        notes: Mapping[str, bytes] = {},
    ) -> None:
        """All or nothing: append the events, keep the snapshots and notes, and delete those of `forget`."""

    def put_incidents(self, firing: Sequence[Event]) -> None:
        """Record incidents that come from another store, without logging them."""

    def release(self) -> None: ...


class Shard(Protocol):
    number: int

    def note(self, name: str) -> bytes | None:
        """What `forward` has kept under this name."""

    def forward(self, entries: Addressed, notes: Mapping[str, bytes]) -> None:
        """All or nothing: append the entries, and keep the notes."""

    def unshaped(self, after: int) -> Log:
        """Its log of shaping, which is released with the shard."""

    def models(self) -> Models:
        """This may take long, and any thread may call it while another uses the shard."""

    def release(self) -> None: ...


class Journal(Ledger, Protocol):
    """The leader's side of the store."""

    def forward(self, entries: Addressed, notes: Mapping[str, bytes]) -> None: ...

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

    def assigned(self) -> Collection[int] | None:
        """The shards that this process should hold, once that is settled. With shard 0 it also leads."""

    def confirmed_since(self, moment: int) -> bool:
        """Whether they are known to have been this process's lately, and after this steady time."""

    def shard(self, number: int) -> Shard:
        """Take a shard over, and fence its previous holder."""

    def journal(self) -> Journal:
        """Take the lead, and fence the previous leader."""

    def leaders_notes(self) -> dict[str, bytes]:
        """What the journal has kept. It fences nobody."""

    def history(self) -> list[Event]:
        """The latest events, oldest first, for people to look at."""

    def close(self) -> None: ...
