"""Where the daemon's points come from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import sleep
from typing import Protocol

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, SECOND, steady_clock, wall_clock
from monitor.core.loss import Loss
from monitor.store.records import Mark

CHECKPOINT, CURSOR = "checkpoint", "cursor"

_CURRENT = 2 * MINUTE
_CHECKPOINT_PERIOD = 5 * SECOND
_CHECKPOINT_REST = 50
"""After a checkpoint, this many times its cost passes before the next."""


@dataclass(frozen=True, slots=True)
class Flow:
    """How the input is doing. Durations are in milliseconds, and moments are steady times."""

    level: bool = False
    """Whether the backlog has been read and passed on."""
    caught_up: bool = False
    """Whether, besides, the allowance for its late points has run out."""
    lag: int = 0
    heard_at: int = NEVER
    """When the last point came."""
    usual_gap: int = 0
    fault: str | None = None
    """Why the input cannot be read."""
    waiting: bool = False
    """Whether that fault is the schema registry's, and not the broker's."""
    refusal: str | None = None
    """Why the last message was refused, if no point has come since."""
    incomplete: str | None = None
    """Why a part of the input is missing, though the rest is read."""
    lost: int = 0
    lost_at: int = NEVER
    dropped: Loss = field(default_factory=Loss)
    """The messages and points that were refused."""
    rival: bool = False
    """Whether another process reads the same input under the same name."""
    watermark: int | None = None
    """Where several read the input: the event time up to which this feed has given all its points."""
    newest: int = NEVER
    """The latest event time that it has seen."""
    marks: dict[int, Mark] = field(default_factory=dict)
    """Where the shards shape: how far each stage that is in use may go."""


class Resumable(Protocol):
    def cursor(self) -> bytes:
        """How far the batches given so far reach. Small, as it is stored with each."""

    def checkpoint(self) -> bytes:
        """All that is needed to go on from here."""


class Feed(Resumable, Protocol):
    flow: Flow

    @property
    def repeating(self) -> bool:
        """The next batch is what the last run logged after its checkpoint: do not log it again."""

    def poll(self, wait: int) -> Batch | None:
        """The next points in time order, with their clock."""

    def reconfigure(self, settings: Settings) -> None: ...

    def close(self) -> None: ...


class Checkpoints:
    """The notes to store with a feed's batches: always its cursor, and at times a checkpoint."""

    def __init__(self) -> None:
        self._due_at = NEVER

    @property
    def due(self) -> bool:
        return steady_clock() >= self._due_at

    def notes(self, feed: Resumable, checkpoint: bool, **more: Callable[[], bytes]) -> dict[str, bytes]:
        notes, began = {CURSOR: feed.cursor()}, steady_clock()
        if checkpoint:
            notes |= {CHECKPOINT: feed.checkpoint()} | {name: dump() for name, dump in more.items()}
            self._due_at = began + max(_CHECKPOINT_PERIOD, _CHECKPOINT_REST * (steady_clock() - began))
        return notes


class BatchFeed:
    """Batches that are in order already. The iterator should yield, if only an empty batch, every second."""

    repeating = False

    def __init__(self, batches: Iterable[Batch]) -> None:
        self.flow = Flow()
        self._batches = iter(batches)

    def poll(self, wait: int) -> Batch | None:
        batch = next(self._batches, None)
        if batch is None:
            sleep(wait / SECOND)
        caught_up = self.flow.caught_up or batch is None or batch.clock > wall_clock() - _CURRENT
        self.flow = Flow(caught_up, caught_up, heard_at=steady_clock() if batch else self.flow.heard_at)
        return batch

    def cursor(self) -> bytes:
        return b""

    def checkpoint(self) -> bytes:
        return b""

    def reconfigure(self, settings: Settings) -> None:
        """No setting bears on it."""

    def close(self) -> None:
        """The iterator is its owner's to close."""
