"""The thread that stores the notifier's state, so that a slow or broken store delays no page for long."""

import logging
import threading
import time

from monitor.core.ledger import Ledger
from monitor.core.threads import supervise
from monitor.notify.state import State

_GATHER_SECONDS = 0.25
"""How long a change that nobody waits for may wait for others."""
_RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Writer:
    """`lock` guards the state and this."""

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
