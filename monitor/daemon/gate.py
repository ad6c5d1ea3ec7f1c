"""Putting a log's points in time order, by the marks that travel with them.

Every reader tells every shard its watermark, and so does every stage of shaping that has ever had a
point. A shard takes the points that lie under the lowest. No one coordinates this: the same log always
gives the same batches.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import msgspec

from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.sequence.waiting import Waiting
from monitor.shape.shaper import STAGES
from monitor.store.records import READING, Columns, Entry, Mark

SCORING = len(STAGES)


class Marks:
    """The latest of each writer to a log."""

    def __init__(self, shards: int, marks: Iterable[Mark] = ()) -> None:
        self.stages: frozenset[int] = frozenset()
        """The stages of shaping that are in use. A writer names one before its watermark passes any point."""
        self._latest = {stage: [Mark(n, stage) for n in range(shards)] for stage in (READING, *STAGES)}
        for mark in marks:
            self.hear(mark)

    @property
    def readers(self) -> list[Mark]:
        return self._latest[READING]

    def all(self) -> list[Mark]:
        return [mark for marks in self._latest.values() for mark in marks]

    def hear(self, mark: Mark) -> None:
        self._latest[mark.stage][mark.shard] = mark
        self.stages |= mark.stages

    def bound(self, stage: int) -> Mark:
        """How far a stage may go. Any reader's points vouch for the clock."""
        shaped = [mark for earlier in self.stages if earlier < stage for mark in self._latest[earlier]]
        marks = self.readers + shaped
        watermark = min(mark.watermark for mark in marks)
        clock = min([watermark, max(mark.clock for mark in self.readers), *(mark.clock for mark in shaped)])
        level, caught_up = all(mark.level for mark in marks), all(mark.caught_up for mark in marks)
        return Mark(0, stage, watermark, clock, level, caught_up)


class Gate:
    """The order in which a shard's points are scored. `saved` is what `dump` gave."""

    def __init__(self, shards: int, saved: bytes | None) -> None:
        stored = msgspec.msgpack.decode(saved, type=_Stored) if saved else None
        self.waiting, self._marks = Waiting(), Marks(shards, stored.marks if stored else ())
        self.clock = stored.clock if stored else NEVER
        self.caught_up = False
        self.resuming = False
        """Whether the last points follow an outage of the whole input, so that the clock was held."""
        if stored:
            self.waiting.add(stored.batch())

    def take(self, entry: Entry) -> list[Batch]:
        """What an entry lets through. Formats 1 and 3 have entries that were put in order for it."""
        points = entry.points.batch() if entry.points and entry.stage is None else None
        self.resuming = entry.resuming
        if entry.mark:
            self._marks.hear(entry.mark)
            bound, until = self._marks.bound(SCORING), self._marks.readers[0].resumes_until
            moved = bound.clock > self.clock or bound.caught_up != self.caught_up
            self.resuming, self.caught_up = self.clock < until, bound.caught_up
            self.clock = max(self.clock, bound.clock)
            due = self.waiting.release(bound.watermark, self.clock)
            if not self.resuming:
                return [due] if moved or len(due) else []
            return [replace(due, clock=NEVER), Batch.tick(self.clock if self.clock >= until else NEVER)]
        if points is None:
            return []
        if entry.waits:
            self.waiting.add(points)
            return []
        self.clock = max(self.clock, points.clock)
        if entry.watermark is None:
            return [points]
        return [self.waiting.release(entry.watermark, points.clock)]

    def dump(self) -> bytes:
        points = Columns.of(replace(self.waiting.unreleased(), clock=self.clock))
        return msgspec.msgpack.encode(_Stored(**msgspec.structs.asdict(points), marks=self._marks.all()))


class _Stored(Columns, frozen=True):
    marks: Sequence[Mark] = ()
