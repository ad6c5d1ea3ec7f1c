"""The notifier's durable state, written behind so that a slow or broken store delays no page."""

import logging
import threading
from typing import TypeVar

import msgspec

from monitor.config.settings import Settings
from monitor.core.delivery import PROBLEMS
from monitor.core.errors import MonitorError
from monitor.core.ledger import START, Ledger
from monitor.core.threads import supervise
from monitor.notify.incidents import Incident
from monitor.problems import Tracker
from monitor.problems.tables import Table

VERSION = 2
_PREFIX = "notify/"
_HEAD = _PREFIX + "head"
_INCIDENTS_A_BLOB = 64
_GATHER_SECONDS = 0.1
"""How long a change that nobody waits for may wait for others."""
_RETRY_SECONDS = 2.0

Record = TypeVar("Record")
log = logging.getLogger(__name__)


class _Versioned(msgspec.Struct):
    version: int


class Head(_Versioned):
    first_start: int
    cursor: int = START
    """The last record of the event log that has been taken in."""


class State:
    """Records are mutable, and are encoded when they are written. `lock` guards them and this.

    All changes are written at once or not at all, so the records always agree with the cursor.
    """

    def __init__(self, ledger: Ledger, lock: threading.Condition, now: int) -> None:
        self._ledger = ledger
        self._lock = lock
        self._stored = dict(ledger.blobs())
        self._dirty: dict[str, object] = {}
        self._tracker: Tracker | None = None
        self._changes = self._saved = self._awaited = 0
        self._failing = self._closing = False
        versioned = self._decoded(_HEAD, _Versioned)
        if versioned and versioned.version > VERSION:
            raise MonitorError("the stored alerts are from a newer version of the monitor; upgrade it")
        head = self._decoded(_HEAD, Head) if versioned else None
        self.head = head or Head(VERSION, first_start=now)
        self.saved_cursor = self.head.cursor
        if not head or head.version < VERSION:
            self.head.version = VERSION
            self._mark(_HEAD, self.head)
        self.incidents = self._open_incidents()
        """By id, in the order of firing. Whoever changes it calls `changed`."""

    @property
    def cursor(self) -> int:
        return self.head.cursor

    def _open_incidents(self) -> Table[Incident]:
        """Version 1 had a record for each, and two if a crash had made an event come again."""
        table = Table(_PREFIX + "incidents", Incident, self._stored, _INCIDENTS_A_BLOB)
        for name, incident in sorted(self.restore("incident", Incident).items(), key=lambda i: i[1].fired):
            table.put(incident.id, incident)
            self.put("incident", name, None)
        for incident in sorted(table.values(), key=lambda each: each.fired):
            table[incident.id] = table.pop(incident.id)
        self._stored = {
            n: blob for n, blob in self._stored.items() if not n.startswith(_PREFIX + "incidents")
        }
        return table

    def open_tracker(self, settings: Settings) -> Tracker:
        """The stored problems. From now on their changes are saved too."""
        names = [name for name in self._stored if name.startswith(PROBLEMS)]
        self._tracker = Tracker(
            settings, {name.removeprefix(PROBLEMS): self._stored.pop(name) for name in names}
        )
        return self._tracker

    def restore(self, kind: str, record_type: type[Record]) -> dict[str, Record]:
        """The stored records of one kind, by name. Each kind can be asked for once."""
        prefix, records = f"{_PREFIX}{kind}/", {}
        for name in [name for name in self._stored if name.startswith(prefix)]:
            if record := self._decoded(name, record_type):
                records[name.removeprefix(prefix)] = record
            del self._stored[name]
        return records

    def put(self, kind: str, name: str, record: msgspec.Struct | None) -> None:
        self._mark(f"{_PREFIX}{kind}/{name}", record)

    def changed(self) -> None:
        if self._changes == self._saved:
            self._lock.notify_all()
        self._changes += 1

    def discard(self) -> None:
        """Forget the changes, for a state that is never saved."""
        self._dirty.clear()
        self.incidents.dirty.clear()

    def advance(self, cursor: int) -> None:
        self.head.cursor = cursor
        self._mark(_HEAD, self.head)

    def flush(self, timeout: float) -> bool:
        """With the lock held: wait for all changes so far, and say whether they are durable."""
        wanted = self._awaited = self._changes
        self._lock.notify_all()
        self._lock.wait_for(lambda: self._saved >= wanted or self._failing, timeout)
        return self._saved >= wanted

    def start(self) -> None:
        self._writer = supervise("notify-state", self._write_behind)

    def close(self, timeout: float) -> None:
        with self._lock:
            self._closing = True
            self._lock.notify_all()
        self._writer.join(timeout)

    def save(self) -> None:
        """Write what has changed, or raise the store's error and keep it for the next call."""
        with self._lock:
            dirty, self._dirty = self._dirty, {}
            changes, cursor = self._changes, self.cursor
            if self._tracker:
                dirty |= {PROBLEMS + name: blob for name, blob in self._tracker.changes().items()}
            dirty |= self.incidents.changes()
            blobs = {name: _encoded(record) for name, record in dirty.items()}
        try:
            if blobs:
                self._ledger.put_blobs(blobs)
        except Exception:
            with self._lock:
                self._dirty = dirty | self._dirty
            raise
        with self._lock:
            self._saved, self.saved_cursor, self._failing = changes, cursor, False
            self._lock.notify_all()

    def _mark(self, name: str, record: object) -> None:
        self._dirty[name] = record
        self.changed()

    def _decoded(self, name: str, record_type: type[Record]) -> Record | None:
        if name not in self._stored:
            return None
        try:
            return msgspec.msgpack.decode(self._stored[name], type=record_type)
        except (msgspec.DecodeError, UnicodeDecodeError):
            log.warning("a damaged record of alerts is left out", extra={"record": name})
            self._mark(name, None)
            return None

    def _write_behind(self) -> None:
        closing = False
        while not closing:
            with self._lock:
                if self._failing:
                    self._lock.wait_for(lambda: self._closing, _RETRY_SECONDS)
                self._lock.wait_for(lambda: self._changes > self._saved or self._closing)
                self._lock.wait_for(lambda: self._awaited > self._saved or self._closing, _GATHER_SECONDS)
                closing = self._closing
            try:
                self.save()
            except Exception as error:
                with self._lock:
                    if not self._failing:
                        text = "cannot store the state of alerts; they are still sent, and may repeat later"
                        log.error(text, extra={"cause": str(error)})
                    self._failing = True
                    self._lock.notify_all()


def _encoded(record: object) -> bytes | None:
    return record if record is None or isinstance(record, bytes) else msgspec.msgpack.encode(record)


def cursor_in(blobs: dict[str, bytes]) -> int:
    return msgspec.msgpack.decode(blobs[_HEAD], type=Head).cursor if _HEAD in blobs else START


def with_cursor(blobs: dict[str, bytes], cursor: int) -> dict[str, bytes]:
    """For moving the state to an event log with other offsets."""
    if _HEAD not in blobs:
        return blobs
    return blobs | {_HEAD: msgspec.msgpack.encode(msgspec.msgpack.decode(blobs[_HEAD]) | {"cursor": cursor})}
