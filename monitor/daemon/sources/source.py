"""What a reader asks of each of its sources, and how they say where they are and how they do."""

import logging
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Generic, TypeVar

import msgspec

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, SECOND, steady_clock, to_datetime, wall_clock
from monitor.core.loss import Loss

log = logging.getLogger(__name__)

Item = TypeVar("Item")

NO_BOUND = -NEVER
"""The watermark of a source that owes nothing, and so holds nobody up."""
_CURRENT = 2 * MINUTE
_BATCH_POINTS = 50_000
_QUEUED_BATCHES = 10
_PROGRESS_PERIOD = 10 * SECOND


class Place(msgspec.Struct):
    """Where a reader is. Its sources keep it up to date, and it is stored with the points that they gave."""

    watermark: int = NEVER
    clock: int = NEVER
    """The latest event time that points have vouched for."""
    newest: int = NEVER
    """The latest that the input is known to have reached."""
    heard_at: int = NEVER
    """When the last point was written, by the wall clock."""
    usual_gap: int = 0
    stages: frozenset[int] = frozenset()
    """The stages of shaping that have been sent points."""
    offsets: list[tuple[str, int, int]] = []
    topic_ids: dict[str, str] = {}
    queries: dict[str, tuple[int, int]] = {}
    """By their text: up to when each is read, and up to when its history comes at a longer step."""
    warmed_to: int | None = None
    """How far the warm start has come, until it is done."""


class Flow(msgspec.Struct, frozen=True):
    """How the input is doing. Durations are in milliseconds, and moments are by the wall clock."""

    level: bool = False
    """Whether the backlog has been read and passed on."""
    caught_up: bool = False
    """Whether, besides, the allowance for its late points has run out."""
    lag: int = 0
    heard_at: int = NEVER
    usual_gap: int = 0
    fault: tuple[str, str] | None = None
    """Why the input cannot be read: the `cause` of the alert, and a sentence."""
    refusal: str | None = None
    """Why the last message was refused, if no point has come since."""
    incomplete: str | None = None
    """Why a part of the input is missing, though the rest is read."""
    deleted: Loss = Loss()
    """The messages that retention took before they were read."""
    dropped: Loss = Loss()
    """The messages and points that were refused."""
    failed: Loss = Loss()
    """The points that were lost to a fault in the monitor."""
    rival: bool = False
    """Whether another process reads the same input under the same name."""

    @classmethod
    def of_all(cls, flows: Sequence["Flow"]) -> "Flow":
        now, latest = wall_clock(), max(flows, key=lambda flow: flow.heard_at)
        return cls(
            all(flow.level for flow in flows),
            all(flow.caught_up for flow in flows),
            max(flow.lag for flow in flows),
            latest.heard_at,
            latest.usual_gap,
            next((flow.fault for flow in flows if flow.fault), None),
            next((flow.refusal for flow in flows if flow.refusal), None),
            next((flow.incomplete for flow in flows if flow.incomplete), None),
            Loss.recent([flow.deleted for flow in flows], now),
            Loss.recent([flow.dropped for flow in flows], now),
            Loss.recent([flow.failed for flow in flows], now),
            any(flow.rival for flow in flows),
        )


class Report(msgspec.Struct, frozen=True):
    """What a reader tells the leader, by way of shard 0's log."""

    shard: int
    at: int
    flow: Flow


@dataclass(slots=True)
class Intake:
    """What a reader's sources share. Each is given it when it is opened."""

    place: Place
    points: list[Batch] = field(default_factory=list)
    """What they have read since the last write, in any order."""
    past: list[Batch] = field(default_factory=list)
    """Shaped points of a query that catches up by itself. An empty batch says that all have caught up."""
    fronts: Sequence[int] = ()
    """Of this reader's busy partitions."""
    other_fronts: Sequence[int] = ()


class Source:
    flow: Flow
    watermark: int
    """It has given all its points up to this time."""

    def poll(self, paused: bool) -> bool:
        """Add what has come to the intake, without waiting. True if there was anything."""
        raise NotImplementedError

    def reconfigure(self, settings: Settings) -> None:
        """By default it ends as it began."""

    def close(self) -> None:
        """By default it holds nothing."""


class BatchFeed(Source):
    """Batches that are in order already. The iterator should yield, if only an empty batch, every second."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self.flow, self.watermark = Flow(), NEVER
        self._batches = iter(batches)

    def open(self, intake: Intake) -> Source:
        self._intake = intake
        return self

    def poll(self, paused: bool) -> bool:
        if paused:
            return False
        batch, place = next(self._batches, None), self._intake.place
        if batch is not None:
            self._intake.points.append(batch)
            self.watermark = int(batch.time.max(initial=max(batch.clock, self.watermark)))
            place.clock = max(place.clock, batch.clock)
        caught_up = self.flow.caught_up or batch is None or batch.clock > wall_clock() - _CURRENT
        self.flow = Flow(caught_up, caught_up, heard_at=wall_clock() if batch else self.flow.heard_at)
        return batch is not None


class Prefetch(Generic[Item]):
    """Asks a slow server on a thread of its own, so that the main loop goes on scoring.

    `produce` is given an event that is set on closing. What it raises, `get` raises.
    """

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
