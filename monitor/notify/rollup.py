"""Naming the part of the fleet that a storm comes from."""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.core.events import Event
from monitor.core.series import split_key
from monitor.detectors.cube import Census, find_slice
from monitor.notify.notification import clip

_SLICE_LENGTH = 400
_SPARE_ROWS = 10_000
"""The census starts afresh once it holds twice the live series and this many more."""
_NO_ROW = -1

Item = TypeVar("Item")
log = logging.getLogger(__name__)


class _Rows(Generic[Item]):
    """The census rows of a list that mostly grows at its end, as a storm and a fleet do."""

    def __init__(self, row_of: Callable[[Item], int]) -> None:
        self._row_of = row_of
        self._items: list[Item] = []
        self.rows: NDArray[np.intp] = np.empty(0, np.intp)

    def follow(self, items: list[Item]) -> bool:
        """Whether they differ from the last."""
        added = items[len(self._items) :]
        self._items += added
        if grew := self._items == items:
            if not added:
                return False
        else:
            self._items = added = items
        rows = np.fromiter(map(self._row_of, added), np.intp, len(added))
        rows = rows[rows != _NO_ROW]
        self.rows = np.concatenate([self.rows, rows]) if grew else rows
        return True


class RollUp:
    """Compares a storm's series with the live ones. Receivers share it, and so its last answer."""

    def __init__(self, live_keys: Callable[[], Iterable[str]]) -> None:
        self._live_keys = live_keys
        self._lock = threading.Lock()
        self._answer: str | None
        self._start_afresh()

    def __call__(self, events: Iterable[Event]) -> str | None:
        with self._lock:
            try:
                if self._firing.follow(list(events)):
                    self._live.follow(list(self._live_keys()))
                    found = find_slice(self._census, self._firing.rows, self._live.rows)
                    self._answer = clip(str(found), _SLICE_LENGTH) if found else None
            except Exception:  # the page matters more than its explanation
                log.exception("cannot roll a storm up")
                self._start_afresh()
            return self._answer

    def prepare(self) -> None:
        """Read the labels of new series now, so that no storm waits for it."""
        keys = list(self._live_keys())
        with self._lock:
            if len(self._census) > 2 * len(keys) + _SPARE_ROWS:
                self._start_afresh()
            self._live.follow(keys)

    def _start_afresh(self) -> None:
        self._census = Census()
        self._known: dict[str, int] = {}
        self._live = _Rows(self._row_of_key)
        self._firing = _Rows(self._row_of_event)
        self._answer = None

    def _row_of_event(self, event: Event) -> int:
        return _NO_ROW if event.kind == "pipeline" else self._row_of_key(event.series)

    def _row_of_key(self, key: str) -> int:
        if (row := self._known.get(key)) is None:
            name, labels = split_key(key)
            labels["__name__" if "metric" in labels else "metric"] = name
            row = self._known[key] = self._census.add(labels)
        return row
