"""What the daemon needs from a store.

The work is split into shards. Whoever holds a `Shard` reads, shapes and scores its share; whoever holds
the `Journal` delivers the events. The embedded store has one shard and one holder. A hold lasts until the
stack that it was given is closed.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from monitor.core.delivery import Ledger, Logged
from monitor.core.events import Event
from monitor.store.records import Entry, Progress, Snapshot

KEPT_EVENTS = 10_000

Addressed = list[tuple[int, Entry]]
"""Entries, each with the shard that it is for. One with a stage goes to that shard's log of shaping."""


class Change(NamedTuple):
    """One transaction. Entries and events are appended to their logs, and the holder keeps the rest."""

    entries: Sequence[tuple[int, Entry]] = ()
    notes: Mapping[str, bytes] = {}
    events: Sequence[Logged] = ()
    incidents: Sequence[Event] = ()
    """Each firing event is kept until a resolved one follows it."""
    snapshots: Iterable[Snapshot] = ()
    forget: Collection[str] = ()
    """The units whose snapshots are deleted."""
    progress: Progress | None = None
    """The part of the point log that it covers is given up."""


class Holder(Protocol):
    def note(self, name: str) -> bytes | None: ...

    def write(self, change: Change) -> None:
        """All or nothing."""


class Log(Protocol):
    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        """A few entries with their positions, which rise and may have gaps, and whether they are the last."""

    def trim(self, through: int) -> None:
        """Give up the entries up to a position, now or at a later call."""


class Models(Holder, Log, Protocol):
    """One shard of the point log, with the snapshots and open incidents of its units."""

    def progress(self) -> Progress:
        """This and the next three say what was stored when the hold began."""

    def incidents(self) -> list[Event]: ...

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        """For each unit with a snapshot: its position, and whether the unit was alive there."""

    def snapshots(self) -> Iterator[Snapshot]:
        """The readable snapshots, by position."""


class Shard(Holder, Protocol):
    number: int

    def unshaped(self, after: int) -> Log:
        """Its log of shaping."""

    def models(self, stack: ExitStack) -> Models:
        """This may take long, and any thread may call it while another uses the shard."""


class Journal(Holder, Ledger, Protocol):
    """The leader's side of the store."""

    def progresses(self) -> list[Progress]:
        """Every shard's last committed progress."""

    def trim_events(self, through: int) -> None:
        """Give up the events up to an offset, but for the last `KEPT_EVENTS`."""


class Store(Protocol):
    shards: int

    @property
    def trouble(self) -> str | None:
        """Why the store cannot be written just now."""

    def assigned(self) -> Collection[int] | None:
        """The shards that this process should hold, once that is settled. With shard 0 it also leads."""

    def confirmed_since(self, moment: int) -> bool:
        """Whether they are known to have been this process's lately, and after this steady time."""

    def shard(self, number: int, stack: ExitStack) -> Shard:
        """Take a shard over, and fence its previous holder."""

    def journal(self, stack: ExitStack) -> Journal:
        """Take the lead, and fence the previous leader."""

    def leaders_notes(self) -> dict[str, bytes]:
        """What the journal has kept. It fences nobody."""

    def history(self) -> list[Event]:
        """The latest events, oldest first, for people to look at."""
