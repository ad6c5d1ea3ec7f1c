"""Every incident and its chart, in a SQLite file of their own.

Nothing here is needed to score or to alert. So a file that is damaged is begun again, and a write that the
disk refuses is dropped; neither stops the daemon.
"""

import json
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import DAY, from_datetime
from monitor.core.events import Event
from monitor.core.series import stable_hash
from monitor.metrics import trace

log = logging.getLogger(__name__)

RETENTION = 30 * DAY
MEGABYTE = 1_000_000

_ROWS_A_STATEMENT = 200
_SHARE_EVICTED = 10
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA journal_size_limit = 4000000;
CREATE TABLE IF NOT EXISTS chunks (written INT, series BLOB, first INT, last INT, samples BLOB,
    UNIQUE (series, last, first));
CREATE TABLE IF NOT EXISTS events (written INT, id TEXT, status TEXT, series TEXT, at INT, record BLOB,
    UNIQUE (id, status));
CREATE INDEX IF NOT EXISTS chunks_by_age ON chunks (written);
CREATE INDEX IF NOT EXISTS events_by_age ON events (written);
CREATE INDEX IF NOT EXISTS events_by_series ON events (series, at);
CREATE INDEX IF NOT EXISTS events_by_end ON events (status, at);
"""
_BYTES_USED = """SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_IF_LATER = """(id, status) DO UPDATE
    SET written = excluded.written, at = excluded.at, record = excluded.record WHERE excluded.at > at"""
"""A limit's forecast fires again when its time has moved."""
_TABLES = {"chunks": "series, first, last, samples", "events": "id, status, series, at, record"}


class Incident(NamedTuple):
    """Its latest firing event, and its end. If it began out of sight, the end stands for both."""

    firing: Event
    resolved: Event | None = None


class Chunk(msgspec.Struct, frozen=True, array_like=True):
    """A stretch of one series' chart."""

    series: str
    first: int
    last: int
    samples: bytes
    """As `trace.encode` gives them."""


class Update(msgspec.Struct, frozen=True):
    """What is added to the archive at one time. Adding it twice changes nothing."""

    written: int
    events: list[Event] = []
    chunks: list[Chunk] = []


class Archive:
    """Thread-safe. With no `path` the file is temporary."""

    def __init__(self, path: Path | None, megabytes: int) -> None:
        self.trouble: str | None = None
        self._path, self._room = path, megabytes * MEGABYTE
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None

    def add(self, update: Update) -> None:
        written, pack = update.written, msgspec.msgpack.encode
        chunks = [(written, _digest(c.series), c.first, c.last, c.samples) for c in update.chunks]
        events = [(written, e.id, e.status, e.series, from_datetime(e.at), pack(e)) for e in update.events]

        def write(db: sqlite3.Connection) -> list:
            _insert(db, "chunks", chunks, "DO NOTHING")
            _insert(db, "events", events, _IF_LATER)
            self._evict(db, written - RETENTION)
            self.trouble = None
            return []

        self._run(write)

    def samples(self, key: str, start: int, end: int) -> NDArray[np.void]:
        statement = "SELECT samples FROM chunks WHERE series = ? AND last >= ? AND first <= ?"
        parts = [trace.decode(blob).data for (blob,) in self._query(statement, _digest(key), start, end)]
        return np.frombuffer(b"".join(parts), trace.SAMPLE)

    def ends(self, most: int) -> list[Event]:
        """Of the last incidents to end."""
        return self._events("status = 'resolved' ORDER BY at DESC LIMIT ?", most)

    def incidents_of(self, key: str, most: int) -> list[Incident]:
        """The latest first."""
        rows = self._query("SELECT id FROM events WHERE series = ? ORDER BY at DESC LIMIT ?", key, 2 * most)
        return self.incidents(id for (id,) in rows)[:most]

    def incidents(self, ids: Iterable[str]) -> list[Incident]:
        """Those that are kept, in the order asked for."""
        ends: dict[str, dict[str, Event]] = {id: {} for id in ids}
        for event in self._events("id IN (SELECT value FROM json_each(?))", json.dumps(list(ends))):
            ends.get(event.id, {})[event.status] = event
        return [Incident(e.get("firing") or e["resolved"], e.get("resolved")) for e in ends.values() if e]

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def _evict(self, db: sqlite3.Connection, expired: int) -> None:
        for table in _TABLES:
            db.execute(f"DELETE FROM {table} WHERE written < ?", (expired,))
        while db.execute(_BYTES_USED).fetchone()[0] > self._room:
            before = db.total_changes
            for table in _TABLES:
                share = f"(SELECT count(*) / {_SHARE_EVICTED} + 1 FROM {table})"
                oldest = f"SELECT rowid FROM {table} ORDER BY written LIMIT {share}"
                db.execute(f"DELETE FROM {table} WHERE rowid IN ({oldest})")
            if db.total_changes == before:
                break

    def _events(self, condition: str, value: object) -> list[Event]:
        events = []
        for (record,) in self._query(f"SELECT record FROM events WHERE {condition}", value):
            with suppress(ValueError, TypeError):  # a damaged record
                events.append(msgspec.msgpack.decode(record, type=Event))
        return events

    def _query(self, statement: str, *values: object) -> list[Any]:
        return self._run(lambda db: db.execute(statement, values).fetchall())

    def _run(self, work: Callable[[sqlite3.Connection], list[Any]]) -> list[Any]:
        with self._lock:
            try:
                if self._db is None:
                    self._db = sqlite3.connect(self._path or "", check_same_thread=False)
                    self._db.executescript(_SCHEMA)
                with self._db:
                    return work(self._db)
            except sqlite3.DatabaseError as error:
                if self.trouble is None:
                    log.error("incident charts cannot be kept", extra={"cause": error, "file": self._path})
                self.trouble = f"Incident charts cannot be kept: {error}."
                if self._path and self._db:
                    self._db.close()
                    self._db = None
                    if not isinstance(error, sqlite3.OperationalError):
                        self._path.unlink(missing_ok=True)
                return []


def _digest(key: str) -> bytes:
    return stable_hash(key, 8)


def _insert(db: sqlite3.Connection, table: str, rows: list[Any], otherwise: str) -> None:
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        part = rows[start : start + _ROWS_A_STATEMENT]
        places = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
        statement = f"INSERT INTO {table} (written, {_TABLES[table]}) VALUES {places} ON CONFLICT {otherwise}"
        db.execute(statement, list(chain.from_iterable(part)))
