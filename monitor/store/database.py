"""The SQLite file in a state directory: locking, versioning, and surviving damage and a full disk."""

import fcntl
import logging
import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from monitor.core.errors import MonitorError
from monitor.store.records import FORMAT, check_format

log = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")

_TABLES = {
    "notes": "name TEXT PRIMARY KEY, record BLOB",
    "blobs": "name TEXT PRIMARY KEY, record BLOB",
    "incidents": "name TEXT PRIMARY KEY, record BLOB",
    "events": "position INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB",
    "points": "position INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB",
    "shaping": "position INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB",
    "snapshots": "unit TEXT PRIMARY KEY, position INTEGER, alive INTEGER, record BLOB",
}
_LAST_ROW = 2**62


class Database:
    """One connection, shared by threads, in a directory that no other process may use meanwhile.

    When the disk refuses a transaction, `persevere` is asked whether to try it again.
    """

    def __init__(self, directory: Path, persevere: Callable[[], bool] = lambda: False) -> None:
        self._refusals: dict[int, str] = {}
        """By thread: a small write may succeed while a large one still waits."""
        self._path = directory / "state.db"
        self._persevere = persevere
        self._mutex = threading.Lock()
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (directory / "lock").open("a+", encoding="ascii", errors="replace")
        except OSError as error:
            raise MonitorError(f"cannot keep state in {directory}: {error.strerror}") from None
        try:
            self._open()
        except BaseException:
            self._lock.close()
            raise

    @property
    def trouble(self) -> str | None:
        return next(iter(self._refusals.copy().values()), None)

    def run(self, work: Callable[[sqlite3.Connection], Outcome]) -> Outcome:
        """Do `work` as one transaction. It may be called more than once."""
        thread = threading.get_ident()
        while True:
            try:
                with self._mutex:
                    outcome = self._attempt(work)
            except (sqlite3.OperationalError, OSError) as error:
                refusal = self._refusals[thread] = self._refusal(error)
                if not self._persevere():
                    raise MonitorError(refusal) from None
                log.error("%s; trying again", refusal)
            else:
                self._refusals.pop(thread, None)
                return outcome

    def query(self, statement: str, *values: object) -> list[Any]:
        return self.run(lambda db: db.execute(statement, values).fetchall())

    def close(self) -> None:
        with self._mutex:
            self._db.close()
            self._lock.close()

    def _open(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._lock.seek(0)
            known = self._lock.read().strip()
            if known and not (self._path.exists() and self._path.stat().st_size):
                log.error("the state file is empty or gone; starting afresh", extra={"file": self._path})
            try:
                self._db = _connect(self._path)
            except sqlite3.DatabaseError as error:
                self._salvage(error)
            if not known:
                print(known := uuid.uuid4().hex, file=self._lock, flush=True)
            self.identity = uuid.uuid5(uuid.NAMESPACE_OID, known).hex
        except BlockingIOError:
            raise MonitorError(
                f"the state directory {self._path.parent} is in use by another process; "
                "give each its own --state"
            ) from None
        except (sqlite3.OperationalError, OSError) as error:
            raise MonitorError(self._refusal(error)) from None

    def _attempt(self, work: Callable[[sqlite3.Connection], Outcome]) -> Outcome:
        try:
            with self._db:
                return work(self._db)
        except sqlite3.DatabaseError as error:
            self._salvage(error)
        with self._db:
            return work(self._db)

    def _refusal(self, error: Exception) -> str:
        return f"cannot write the state in {self._path.parent}: {error}; check the disk's free space"

    def _salvage(self, error: sqlite3.DatabaseError) -> None:
        """If `error` means damage, set the file aside and carry on with a copy of its readable rows."""
        if not _is_damage(error, self._path):
            raise error
        names = (f".damaged-{number}" if number > 1 else ".damaged" for number in count(1))
        aside = next(path for path in map(self._path.with_suffix, names) if not path.exists())
        copy = self._path.with_suffix(".new")
        copy.unlink(missing_ok=True)
        with closing(sqlite3.connect(self._path)) as old, closing(_connect(copy)) as new, new:
            old.execute("PRAGMA writable_schema = ON")  # lets a truncated file be read
            for table, columns in _TABLES.items():
                slots = ",".join("?" * len(columns.split(",")))
                new.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({slots})", _readable_rows(old, table))
            (kept,) = new.execute("SELECT count(*) FROM snapshots WHERE alive").fetchone()
        if hasattr(self, "_db"):
            self._db.close()
        self._path.replace(aside)
        with suppress(FileNotFoundError):
            self._path.with_suffix(".db-wal").replace(f"{aside}-wal")
        copy.replace(self._path)
        self._db = _connect(self._path)
        log.error(
            "the state file is damaged; what could be read is kept, and other series are learned afresh",
            extra={"cause": error, "snapshots_kept": kept, "damaged_copy": aside},
        )


def _is_damage(error: sqlite3.DatabaseError, path: Path) -> bool:
    """SQLite's general error can mean damage too, so then the file is examined."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    if isinstance(error, sqlite3.ProgrammingError):
        return False
    if code != sqlite3.SQLITE_ERROR:
        return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    try:
        with closing(sqlite3.connect(path)) as db:
            for table, columns in _TABLES.items():
                names = ",".join(column.split()[0] for column in columns.split(","))
                db.execute(f"SELECT {names} FROM {table} LIMIT 0")
            return db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",)
    except sqlite3.DatabaseError as second:
        return second.sqlite_errorcode & 0xFF in (code, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        check_format(version, f"the state in {path.parent}")
        db.execute("PRAGMA page_size = 8192")
        db.execute("PRAGMA journal_mode = WAL")
        # A power cut may undo the last commits, whole; they are then made again from Kafka.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA journal_size_limit = {64 << 20}")
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("PRAGMA temp_store = MEMORY")
        for table, columns in _TABLES.items():
            db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        db.execute("CREATE INDEX IF NOT EXISTS catalogue ON snapshots (position, unit, alive)")
        if version != FORMAT:
            db.execute(f"PRAGMA user_version = {FORMAT}")
    except BaseException:
        db.close()
        raise
    return db


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[tuple]:
    """Walk a table, and leap ever further over the parts that cannot be read."""
    after, leap = -1, 1
    while after < _LAST_ROW:
        try:
            statement = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
            row = db.execute(statement, (after,)).fetchone()
        except sqlite3.DatabaseError:
            after, leap = after + leap, leap + 1 + leap // 8
            continue
        if row is None:
            return
        after, leap = max(row[0], after + 1), 1
        yield row[1:]
