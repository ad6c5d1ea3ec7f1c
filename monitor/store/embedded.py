"""The store in one SQLite file. It is its own only shard, and its own journal."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from monitor.core.clock import from_datetime, wall_clock
from monitor.core.delivery import START, Logged
from monitor.core.events import Event
from monitor.store.database import Database
from monitor.store.records import (
    KEPT_EVENTS,
    Change,
    Entry,
    Journal,
    Log,
    Models,
    Progress,
    Record,
    Shard,
    Snapshot,
    seal,
    unseal,
)

_PROGRESS = "progress"
_SOUND = "typeof(unit) = 'text' AND typeof(position) = 'integer'"
_POSITIONS_A_MILLISECOND = 1000
_ROWS_A_STATEMENT = 200
_ENTRIES_A_READ = 8
_ENTRIES_A_TRIM = 1000


class _Log:
    def __init__(self, db: Database, table: str) -> None:
        self._db, self._table = db, table

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        entries = self._records(self._table, Entry, after, _ENTRIES_A_READ)
        return entries, len(entries) < _ENTRIES_A_READ

    def trim(self, through: int) -> None:
        """Deletes a bounded part, so that scoring never waits long. Later calls take the rest."""
        chosen = f"SELECT position FROM {self._table} WHERE position <= ? ORDER BY 1 LIMIT {_ENTRIES_A_TRIM}"
        self._db.query(f"DELETE FROM {self._table} WHERE position IN ({chosen})", through)

    def _records(self, table: str, kind: type[Record], after: int, limit: int) -> list[tuple[int, Record]]:
        found: list[tuple[int, Record]] = []
        statement = f"SELECT position, record FROM {table} WHERE position > ? ORDER BY 1 LIMIT ?"
        while len(found) < limit and (rows := self._db.query(statement, after, limit - len(found))):
            for after, sealed in rows:
                if (record := unseal(sealed, kind)) is not None:
                    found.append((after, record))
                else:
                    self._db.query(f"DELETE FROM {table} WHERE position = ?", after)
        return found


class EmbeddedStore(_Log):
    shards = 1
    number = 0

    def __init__(self, directory: Path, persevere: Callable[[], bool] = lambda: False) -> None:
        super().__init__(Database(directory, persevere), "points")
        self.identity = self._db.identity
        self._sightings: list[int] = []
        """Their positions in the event log. They go first, so that they do not push its history out."""

    @property
    def trouble(self) -> str | None:
        return self._db.trouble

    def assigned(self) -> Collection[int]:
        return (0,)

    def confirmed_since(self, moment: int) -> bool:
        return True

    def shard(self, number: int, stack: ExitStack) -> Shard:
        return self

    def models(self, stack: ExitStack) -> Models:
        return self

    def journal(self, stack: ExitStack) -> Journal:
        return self

    def leaders_notes(self) -> dict[str, bytes]:
        rows = self._db.query("SELECT name FROM notes WHERE name != ?", _PROGRESS)
        return {name: note for (name,) in rows if (note := self.note(name)) is not None}

    def close(self) -> None:
        self._db.close()

    def history(self) -> list[Event]:
        rows = self._db.query("SELECT position FROM events ORDER BY 1 DESC LIMIT 1 OFFSET ?", KEPT_EVENTS)
        records = self.events_after(rows[0][0] if rows else START, KEPT_EVENTS)
        return [record for _, record in records if isinstance(record, Event)]

    # The shard

    def note(self, name: str) -> bytes | None:
        return self._record("notes", "name", name, bytes)

    def write(self, change: Change) -> None:
        entries, events, incidents = change.entries, change.events, _incident_rows(change.incidents)
        notes = {**change.notes, _PROGRESS: change.progress} if change.progress else change.notes

        def write(db: sqlite3.Connection) -> None:
            _append(db, "points", [entry for _, entry in entries if entry.stage is None])
            _append(db, "shaping", [entry for _, entry in entries if entry.stage is not None])
            positions = enumerate(events, _append(db, "events", events))
            self._sightings += [position for position, record in positions if not isinstance(record, Event)]
            _put(db, "incidents", incidents)
            _in_bulk(db, "DELETE FROM snapshots WHERE unit IN ({})", [(unit,) for unit in change.forget])
            rows = ((s.unit, s.position, s.state is not None, seal(s, s.unit)) for s in change.snapshots)
            _in_bulk(db, "REPLACE INTO snapshots VALUES {}", rows)
            _put(db, "notes", notes)

        self._db.run(write)
        if change.progress:
            self.trim(change.progress.covered)

    def unshaped(self, after: int) -> Log:
        return _Log(self._db, "shaping")

    def progress(self) -> Progress:
        return self._record("notes", "name", _PROGRESS, Progress) or Progress()

    def incidents(self) -> list[Event]:
        """The kept events tell the same as the table, so damage to either leaves no alert open."""
        known = {event.id: event for event in self._named("incidents", Event).values()}
        last = {event.id: event for event in self.history()}
        return list((known | {id: event for id, event in last.items() if event.status == "firing"}).values())

    def catalogue(self) -> dict[str, tuple[int, bool]]:
        """Those of one position come as they were written, so that the disk can read ahead."""
        rows = self._db.query(f"SELECT unit, position, alive FROM snapshots WHERE {_SOUND} ORDER BY 2, rowid")
        return {unit: (position, bool(alive)) for unit, position, alive in rows}

    def snapshots(self) -> Iterator[Snapshot]:
        return filter(None, (self._record("snapshots", "unit", unit, Snapshot) for unit in self.catalogue()))

    # The journal

    def progresses(self) -> list[Progress]:
        return [self.progress()]

    def trim_events(self, through: int) -> None:
        read = [(position,) for position in self._sightings if position <= through]
        self._db.run(lambda db: _in_bulk(db, "DELETE FROM events WHERE position IN ({})", read))
        del self._sightings[: len(read)]
        kept = f"SELECT position FROM events ORDER BY 1 DESC LIMIT 1 OFFSET {KEPT_EVENTS}"
        self._db.query(f"DELETE FROM events WHERE position <= min(?, ({kept}))", through)

    def events_after(self, offset: int, limit: int) -> list[tuple[int, Logged]]:
        return self._records("events", Logged, offset, limit)  # type: ignore[arg-type]

    def blobs(self) -> dict[str, bytes]:
        return self._named("blobs", bytes)

    def put_blobs(self, changes: Mapping[str, bytes | None]) -> None:
        self._db.run(lambda db: _put(db, "blobs", changes))

    def _record(self, table: str, column: str, name: str, kind: type[Record]) -> Record | None:
        rows = self._db.query(f"SELECT record FROM {table} WHERE {column} = ?", name)
        return unseal(rows[0][0], kind, str(name)) if rows else None

    def _named(self, table: str, kind: type[Record]) -> dict[str, Record]:
        rows = self._db.query(f"SELECT name, record FROM {table}")
        records = {name: unseal(sealed, kind, str(name)) for name, sealed in rows}
        if damaged := {name: None for name, record in records.items() if record is None}:
            self._db.run(lambda db: _put(db, table, damaged))
        return {name: record for name, record in records.items() if record is not None}


def _incident_rows(events: Sequence[Event]) -> dict[str, Event | None]:
    """Named by time, so that a storm's rows share the index's pages. Format 1 named them by id alone."""
    rows: dict[str, Event | None] = {}
    for event in events:
        name = f"{from_datetime(event.starts_at)}-{event.id}"
        if event.status == "firing":
            rows[name] = event
        else:
            rows[name] = rows[event.id] = None
    return rows


def _append(db: sqlite3.Connection, table: str, records: Sequence[object]) -> int:
    """Positions keep up with the wall clock, so none is used again even if damage takes the last rows."""
    first = 0
    if records:
        (last,) = db.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = ?", (table,)).fetchone()
        first = max(wall_clock() * _POSITIONS_A_MILLISECOND, last + 1 if isinstance(last, int) else 0)
        _in_bulk(db, f"INSERT INTO {table} VALUES {{}}", list(enumerate(map(seal, records), first)))
    return first


def _put(db: sqlite3.Connection, table: str, changes: Mapping[str, object | None]) -> None:
    kept = [(name, seal(record, name)) for name, record in changes.items() if record is not None]
    _in_bulk(db, f"REPLACE INTO {table} VALUES {{}}", kept)
    gone = [(name,) for name, record in changes.items() if record is None]
    _in_bulk(db, f"DELETE FROM {table} WHERE name IN ({{}})", gone)


def _in_bulk(db: sqlite3.Connection, statement: str, rows: Iterable[tuple]) -> None:
    """Many rows a statement. `executemany` gives up the GIL for each, which is slow in a storm of alerts."""
    rows = iter(rows)
    while part := list(islice(rows, _ROWS_A_STATEMENT)):
        slots = f"({','.join('?' * len(part[0]))})"
        db.execute(statement.format(",".join([slots] * len(part))), [cell for row in part for cell in row])
