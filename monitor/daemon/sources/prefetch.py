"""Asking a slow server on a thread of its own, so that the main loop goes on scoring."""

import logging
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Generic, TypeVar

from monitor.core.batch import Batch
from monitor.core.clock import SECOND, steady_clock, to_datetime

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_BATCH_POINTS = 50_000
_QUEUED_BATCHES = 10
_PROGRESS_PERIOD = 10 * SECOND


class Prefetch(Generic[Item]):
    """`produce` is given an event that is set on closing. What it raises, `get` raises."""

    def __init__(self, name: str, produce: Callable[[threading.Event], Iterable[Item]]) -> None:
        self.done = False
        self._queue: queue.Queue[Item | Exception | None] = queue.Queue(_QUEUED_BATCHES)
        self._closed = threading.Event()
        threading.Thread(target=self._run, args=(produce,), name=name, daemon=True).start()

    def get(self) -> Item | None:
        try:
            item = self._queue.get_nowait()
        except queue.Empty:
            return None
        if isinstance(item, Exception):
            raise item
        self.done = item is None
        return item

    def close(self) -> None:
        self._closed.set()
        with suppress(queue.Empty):
            while True:  # so that the thread is not left waiting for room
                self._queue.get_nowait()

    def _run(self, produce: Callable[[threading.Event], Iterable[Item]]) -> None:
        try:
            for item in takewhile(lambda _: not self._closed.is_set(), produce(self._closed)):
                self._queue.put(item)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)


class Progress:
    """Says in the log how far a long load has come."""

    def __init__(self, start: int) -> None:
        self._start, self._points, self._due = start, 0, steady_clock() + _PROGRESS_PERIOD

    def note(self, reached: int, end: int, points: int) -> None:
        self._points += points
        if steady_clock() >= self._due and reached < end:
            self._due = steady_clock() + _PROGRESS_PERIOD
            share = 100 * (reached - self._start) // (end - self._start)
            when = f"{to_datetime(reached):%Y-%m-%d %H:%M}"
            log.info("loading history: %d%%, up to %s UTC", share, when, extra={"points": self._points})


def pieces(chunk: Batch) -> Iterator[Batch]:
    """A chunk in batches of a size that suits the point log. An empty one gives none."""
    for start in range(0, len(chunk), _BATCH_POINTS):
        stop = start + _BATCH_POINTS
        yield chunk.take(slice(start, stop), int(chunk.time[stop]) - 1 if stop < len(chunk) else chunk.clock)
