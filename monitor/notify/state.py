"""The notifier's durable state, as named blobs, and the thread that stores them."""

import logging
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import msgspec

from monitor.config.settings import Settings
from monitor.core.clock import NEVER
from monitor.core.delivery import PROBLEMS, START, Ledger, Notice, Silence
from monitor.core.errors import MonitorError
from monitor.core.threads import supervise
from monitor.notify.incidents import Incident
from monitor.notify.pace import ReceiverState
from monitor.problems import Tracker
from monitor.problems.tables import Table, decoded

VERSION = 2
_PREFIX, _COPY = "notify/", "notify/copy/"
_HEAD = _PREFIX + "head"
_COPIED = tuple(_PREFIX + kind for kind in ("head", "incidents/", "pace/", "silence/"))
"""A store drops a damaged blob whole. These say what is owed to whom, so each is kept twice."""
_INCIDENTS_A_BLOB = 64
_GATHER_SECONDS = 0.25
"""How long a change that nobody waits for may wait for others."""
_RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)
Record = TypeVar("Record")


class Progress(NamedTuple):
    """The event log holds every event up to `clock`. `caught_up` says that no input is waiting."""

    clock: int = NEVER
    caught_up: bool = False


class Head(msgspec.Struct):
    version: int
    first_start: int = 0
    cursor: int = START
    """The last record of the event log that has been taken in."""


class State:
    """Records are mutable, and are encoded when `changes` is called. Not thread-safe."""

    def __init__(
        self, blobs: Mapping[str, bytes], settings: Settings, now: int, tracker: Tracker | None = None
    ) -> None:
        stored = _mended(blobs)
        lone = (name for name in stored if not (name in blobs and _COPY + name in blobs))
        self._dirty: dict[str, object] = {name: stored[name] for name in lone if name.startswith(_COPIED)}

        def restore(kind: str, record_type: type[Record]) -> dict[str, Record]:
            found = decoded(stored, _PREFIX + kind, record_type)
            self._dirty |= {_PREFIX + kind + name: None for name, record in found.items() if not record}
            return {name: record for name, record in found.items() if record}

        self.head = restore("head", Head).get("") or Head(VERSION, first_start=now)
        if self.head.version > VERSION:
            raise MonitorError("the stored alerts are from a newer version of the monitor; upgrade it")
        self.head.version = VERSION
        self.advance()
        problems = {n.removeprefix(PROBLEMS): blob for n, blob in blobs.items() if n.startswith(PROBLEMS)}
        self.tracker = tracker or Tracker(settings, problems)
        self.incidents = Table(_PREFIX + "incidents", Incident, stored, _INCIDENTS_A_BLOB)
        # Version 1 had a record for each, and two if a crash had made an event come again.
        for name, incident in sorted(restore("incident/", Incident).items(), key=lambda i: i[1].fired):
            self.incidents.put(incident.id, incident)
            self.put("incident", name, None)
        self.lines = dict(sorted((int(number), line) for number, line in restore("notice/", Notice).items()))
        self.silences, self.receivers = restore("silence/", Silence), restore("pace/", ReceiverState)
        self._written = dict.fromkeys(self.receivers, b"")
        """The receivers are few, so each is written whenever it differs from what is stored."""

    def put(self, kind: str, name: object, record: object) -> None:
        self._dirty[f"{_PREFIX}{kind}/{name}"] = record

    def touch(self, incident: Incident) -> None:
        """It has changed. It is forgotten once it is over and owed to nobody."""
        if incident.resolved and not incident.legs:
            self.incidents.drop(incident.firing.id)
        else:
            self.incidents.put(incident.firing.id, incident)

    def advance(self, cursor: int = START) -> None:
        """The log has been taken in up to there. In any case, the problems or receivers may have changed."""
        self.head.cursor = max(cursor, self.head.cursor)
        self._dirty[_HEAD] = self.head

    def discard(self) -> None:
        """Forget the changes, for a state that is never stored."""
        self._dirty.clear()
        self.incidents.dirty.clear()

    def changes(self) -> dict[str, bytes | None]:
        """The blobs to write or delete, all or not at all, so that the records agree with the cursor."""
        if not (self._dirty or self.incidents.dirty):
            return {}
        encode = msgspec.msgpack.encode
        before, self._written = self._written, {key: encode(each) for key, each in self.receivers.items()}
        for key, _ in before.items() ^ self._written.items():
            self.put("pace", key, self._written.get(key))
        blobs = {n: r if r is None or isinstance(r, bytes) else encode(r) for n, r in self._dirty.items()}
        self._dirty = {}
        blobs |= self.incidents.changes()
        blobs |= {_COPY + name: blob for name, blob in blobs.items() if name.startswith(_COPIED)}
        return blobs | {PROBLEMS + name: blob for name, blob in self.tracker.changes().items()}


def _mended(blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name.removeprefix(_COPY): blob for name, blob in blobs.items()}


def cursor_in(blobs: dict[str, bytes]) -> int:
    head = _mended(blobs).get(_HEAD)
    return msgspec.msgpack.decode(head, type=Head).cursor if head else START


def with_cursor(blobs: dict[str, bytes], cursor: int) -> dict[str, bytes]:
    """For moving the state to an event log with other offsets."""
    blobs = _mended(blobs)
    if _HEAD in blobs:
        blobs[_HEAD] = msgspec.msgpack.encode(msgspec.msgpack.decode(blobs[_HEAD]) | {"cursor": cursor})
    return blobs


class Writer:
    """Writes behind, so that a slow or broken store delays no page for long. `lock` guards the state too."""

    def __init__(self, ledger: Ledger, state: State, lock: threading.Condition) -> None:
        self._ledger, self._state, self._lock = ledger, state, lock
        self._asked = threading.Event()
        self._begun = self._done = 0
        self._failing = self._closing = False
        self.cursor, self.succeeded_at = state.head.cursor, time.monotonic()
        self._unsaved: dict[str, bytes | None] = {}
        self._thread = supervise("notify-state", self._run)

    def flush(self, timeout: float) -> bool:
        """With the lock held: wait for all changes so far, and say whether they are durable."""
        wanted = self._begun + 1
        if not self._failing:
            self._asked.set()
        self._lock.wait_for(lambda: self._done >= wanted or self._failing, timeout)
        return self._done >= wanted

    def close(self, timeout: float) -> None:
        self._closing = True
        self._asked.set()
        self._thread.join(timeout)

    def _run(self) -> None:
        closing = False
        while not closing:
            self._asked.wait(_RETRY_SECONDS if self._failing else _GATHER_SECONDS)
            with self._lock:
                self._asked.clear()
                self._begun += 1
                self._unsaved |= self._state.changes()
                closing, cursor = self._closing, self._state.head.cursor
            try:
                if self._unsaved:
                    self._ledger.put_blobs(self._unsaved)
                self._unsaved, self.cursor, self.succeeded_at = {}, cursor, time.monotonic()
                self._done, self._failing = self._begun, False
            except Exception as error:
                if not self._failing:
                    text = "cannot store the state of alerts; they are still sent, and may repeat later"
                    log.error(text, extra={"cause": str(error)})
                self._failing = True
            with self._lock:
                self._lock.notify_all()
