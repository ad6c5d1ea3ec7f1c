"""The notifier's durable state, written behind so that a slow or broken store delays no page."""

import logging
import threading
from itertools import islice
from typing import TypeVar

import msgspec

from monitor.core.errors import MonitorError
from monitor.core.ledger import START, Ledger

VERSION = 1
_PREFIX = "notify/"
_HEAD = _PREFIX + "head"
_BLOBS_PER_WRITE = 1000
_RETRY_SECONDS = 2.0

Record = TypeVar("Record", bound=msgspec.Struct)
log = logging.getLogger(__name__)


class _Versioned(msgspec.Struct):
    version: int


class Head(_Versioned):
    first_start: int
    cursor: int = START
    """The last event of the log that has been taken in."""


class Journal:
    """Records are mutable, and are encoded when they are written. `lock` guards them and this."""

    def __init__(self, ledger: Ledger, lock: threading.Condition, now: int) -> None:
        self._ledger = ledger
        self._lock = lock
        self._stored = dict(ledger.blobs())
        self._dirty: dict[str, msgspec.Struct | None] = {}
        self._changes = self._saved = 0
        self._failing = self._closing = False
        self._writer = threading.Thread(target=self._write_behind, name="notify-journal", daemon=True)
        versioned = self._decoded(_HEAD, _Versioned)
        if versioned and versioned.version > VERSION:
            raise MonitorError("the stored alerts are from a newer version of the monitor; upgrade it")
        head = self._decoded(_HEAD, Head) if versioned else None
        self.head = head or Head(VERSION, first_start=now)
        self.saved_cursor = self.head.cursor
        if not head:
            self._mark(_HEAD, self.head)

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

    def advance(self, cursor: int) -> None:
        self.head.cursor = cursor
        self._mark(_HEAD, self.head)

    def flush(self, timeout: float) -> bool:
        """With the lock held: wait for all changes so far, and say whether they are durable."""
        wanted = self._changes
        self._lock.wait_for(lambda: self._saved >= wanted or self._failing, timeout)
        return self._saved >= wanted

    def start(self) -> None:
        self._writer.start()

    def close(self, timeout: float) -> None:
        with self._lock:
            self._closing = True
            self._lock.notify_all()
        self._writer.join(timeout)

    def save(self) -> None:
        """Write what has changed, or raise the store's error and keep it for the next call."""
        with self._lock:
            dirty, self._dirty = self._dirty, {}
            changes, cursor = self._changes, self.head.cursor
            # A crash may keep only the first writes. So records are written before others are deleted,
            # and the cursor passes an event only after all that follows from it is stored.
            order = sorted(dirty.items(), key=lambda item: (item[0] == _HEAD, item[1] is None))
            blobs = iter(
                [(name, msgspec.msgpack.encode(record) if record else None) for name, record in order]
            )
        try:
            while part := dict(islice(blobs, _BLOBS_PER_WRITE)):
                self._ledger.put_blobs(part)
        except Exception:
            with self._lock:
                self._dirty = dirty | self._dirty
            raise
        with self._lock:
            self._saved, self.saved_cursor, self._failing = changes, cursor, False
            self._lock.notify_all()

    def _mark(self, name: str, record: msgspec.Struct | None) -> None:
        if not self._dirty:
            self._lock.notify_all()
        self._dirty[name] = record
        self._changes += 1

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
                self._lock.wait_for(lambda: self._dirty or self._closing)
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
