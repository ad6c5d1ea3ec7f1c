"""What a reader asks of each of its sources, and how they say where they are and how they do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, wall_clock
from monitor.core.loss import Loss

NO_BOUND = -NEVER
"""The watermark of a source that owes nothing, and so holds nobody up."""
_CURRENT = 2 * MINUTE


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
