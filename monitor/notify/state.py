"""The notifier's durable state, written behind so that a slow or broken store delays no page."""

import logging
import threading
from itertools import islice
from typing import TypeVar

import msgspec

from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.core.ledger import START, Ledger
from monitor.core.threads import supervise
from monitor.problems import Tracker

VERSION = 2
_PREFIX = "notify/"
_HEAD = _PREFIX + "head"
_PROBLEMS = _PREFIX + "problems/"
_BLOBS_PER_WRITE = 1000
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
    """Records are mutable, and are encoded when they are written. `lock` guards them and this."""

    def __init__(self, ledger: Ledger, lock: threading.Condition, now: int) -> None:
        self._ledger = ledger
        self._lock = lock
        self._stored = dict(ledger.blobs())
        self._dirty: dict[str, object] = {}
        self._last = {_HEAD}
        """Records that must agree with the cursor, and so are written with it."""
        self._tracker: Tracker | None = None
        self._changes = self._saved = 0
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

    @property
    def cursor(self) -> int:
        return self.head.cursor

    def open_tracker(self, settings: Settings) -> Tracker:
        """The stored problems. From now on their changes are saved too."""
        names = [name for name in self._stored if name.startswith(_PROBLEMS)]
        self._tracker = Tracker(
            settings, {name.removeprefix(_PROBLEMS): self._stored.pop(name) for name in names}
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

    def put(self, kind: str, name: str, record: msgspec.Struct | None, last: bool = False) -> None:
        self._mark(name := f"{_PREFIX}{kind}/{name}", record)
        if last:
            self._last.add(name)

    def discard(self) -> None:
        """Forget the changes, for a state that is never saved."""
        self._dirty.clear()

    def advance(self, cursor: int) -> None:
        self.head.cursor = cursor
        self._mark(_HEAD, self.head)

    def flush(self, timeout: float) -> bool:
        """With the lock held: wait for all changes so far, and say whether they are durable."""
        wanted = self._changes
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
                dirty |= {_PROBLEMS + name: blob for name, blob in self._tracker.changes().items()}
            # A crash may keep only the first writes. So records are written before others are deleted,
            # and the cursor passes an event only after all that follows from it is stored.
            blobs = {name: _encoded(record) for name, record in dirty.items()}
            final = {
                name: blobs.pop(name) for name in dirty if name in self._last or name.startswith(_PROBLEMS)
            }
        try:
            earlier = iter(sorted(blobs.items(), key=lambda item: item[1] is None))
            for _ in range((len(blobs) - 1) // _BLOBS_PER_WRITE):
                self._ledger.put_blobs(dict(islice(earlier, _BLOBS_PER_WRITE)))
            if final := dict(earlier) | final:
                self._ledger.put_blobs(final)
        except Exception:
            with self._lock:
                self._dirty = dirty | self._dirty
            raise
        with self._lock:
            self._saved, self.saved_cursor, self._failing = changes, cursor, False
            self._lock.notify_all()

    def _mark(self, name: str, record: object) -> None:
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


def _encoded(record: object) -> bytes | None:
    return record if record is None or isinstance(record, bytes) else msgspec.msgpack.encode(record)


def cursor_in(blobs: dict[str, bytes]) -> int:
    return msgspec.msgpack.decode(blobs[_HEAD], type=Head).cursor if _HEAD in blobs else START


def with_cursor(blobs: dict[str, bytes], cursor: int) -> dict[str, bytes]:
    """For moving the state to an event log with other offsets."""
    if _HEAD not in blobs:
        return blobs
    return blobs | {_HEAD: msgspec.msgpack.encode(msgspec.msgpack.decode(blobs[_HEAD]) | {"cursor": cursor})}
