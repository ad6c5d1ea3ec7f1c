"""A state directory as `replay --state` sees it: the units of an engine at rest."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import SupportsBytes

from monitor.core.delivery import PROBLEMS, Silence, stored_silences
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Change, Progress, Snapshot, unseal
from monitor.store.shelf import Shelf


def peek_at_silences(directory: Path) -> list[Silence]:
    """Those stored in a state directory, which a daemon may be using. Empty if it cannot be read."""
    in_use = (directory / "state.db-wal").exists()  # or else even reading would leave files there
    address = f"{(directory / 'state.db').absolute().as_uri()}?mode=ro&immutable={int(not in_use)}"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=1)) as db:
            rows = db.execute("SELECT name, record FROM blobs WHERE name LIKE 'notify/silence/%'").fetchall()
    except sqlite3.Error:
        return []
    return stored_silences({name: blob for name, sealed in rows if (blob := unseal(sealed, bytes, name))})


@dataclass(frozen=True)
class _Snapshots:
    """Made one at a time, and again if the transaction is tried again."""

    units: Mapping[str, SupportsBytes | None]
    position: int

    def __iter__(self) -> Iterator[Snapshot]:
        states = self.units.items()
        return (Snapshot(unit, self.position, bytes(state)) for unit, state in states if state is not None)


class SavedState(EmbeddedStore, AbstractContextManager["SavedState"]):
    """Holds the directory's lock until closed. `monitor run` can continue from what is saved here."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        entries, at_end = self.read(self.progress().covered)
        if not at_end or any(entry.points and entry.points.keys for _, entry in entries):
            self.close()
            raise MonitorError(
                f"the daemon that used {directory} did not stop cleanly; "
                "start `monitor run` on it and stop it with SIGTERM first"
            )

    def units(self) -> dict[str, SupportsBytes]:
        """What `Engine.load` takes, by unit. Damaged records are logged and left out."""
        shelf = Shelf()
        return {s.unit: shelf.put(s.state) for s in self.snapshots() if s.state is not None}

    def silences(self) -> list[Silence]:
        return stored_silences(self.blobs())

    def save(
        self,
        units: Mapping[str, SupportsBytes | None],
        notes: Mapping[str, bytes] = {},
        events: Iterable[Event] = (),
    ) -> None:
        """All or nothing. A unit given as None is deleted, and one not named is kept.

        Of `events`, only those that open or close an incident for good are kept, for a daemon to deliver.
        """
        was_open = {event.id for event in self.incidents()}
        last = {event.id: event for event in events}
        kept = [event for event in last.values() if (event.status == "firing") != (event.id in was_open)]
        done, clock = self.progress().done, self.progress().clock
        forget = [unit for unit, state in units.items() if state is None]
        progress = Progress(done, clock, done, clock)
        self.write(Change([], notes, kept, kept, _Snapshots(units, done), forget, progress))

    def hand_over(self, learned: Mapping[str, bytes]) -> None:
        """Give a daemon what a tracker has learned of the fleet's chance, unless it has its own tracker."""
        blobs = {PROBLEMS + name: blob for name, blob in learned.items()}
        if all(name in blobs for name in self.blobs() if name.startswith(PROBLEMS)):
            self.put_blobs(blobs)

    def __exit__(self, *_: object) -> None:
        self.close()
