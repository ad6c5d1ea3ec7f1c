"""Putting a log's points in time order, by the marks that travel with them.

Every reader tells every shard its watermark, and so does every stage of shaping that has ever had a
point. A shard takes the points that lie under the lowest. No one coordinates this: the same log always
gives the same batches.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from msgspec.structs import asdict

from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.shape.shaper import STAGES
from monitor.store.records import READING, Columns, Entry, Mark

SCORING = len(STAGES)


class Waiting:
    """Has no clock: the same calls always give the same batches. Points of one time keep their order."""

    def __init__(self) -> None:
        self._runs: list[tuple[int, Batch]] = []
        """Each with its earliest time."""

    def add(self, batch: Batch) -> None:
        if len(batch):
            self._runs.append((int(batch.time.min()), batch))

    def release(self, watermark: int, clock: int) -> Batch:
        due, runs, self._runs = [], self._runs, []
        for earliest, run in runs:
            if earliest > watermark:
                self._runs.append((earliest, run))
            elif (ripe := run.time <= watermark).all():
                due.append(run)
            else:
                due.append(run.take(ripe))
                self.add(run.take(~ripe))
        joined = Batch.join(due)
        return replace(joined.rows(np.argsort(joined.time, kind="stable")), clock=clock)

    def unreleased(self) -> Batch:
        return replace(Batch.join([run for _, run in self._runs]), clock=NEVER)


class _Stored(Columns, frozen=True):
    """Formats 1 and 3 have only the points that wait for scoring."""

    marks: Sequence[Mark] = ()
    unshaped: Sequence[Columns] = ()


class Gate:
    """The latest mark of each writer to a log, and the points that wait there. `saved` is from `dump`."""

    def __init__(self, shards: int, saved: bytes | None = None) -> None:
        self.stages: frozenset[int] = frozenset()
        """The stages of shaping that are in use. A writer names one before its watermark passes any point."""
        self.waiting = [Waiting() for _ in (*STAGES, SCORING)]
        self.clock, self.caught_up = NEVER, False
        self.resuming = False
        """Whether the last points follow an outage of the whole input, so that the clock was held."""
        self._latest = {stage: [Mark(n, stage) for n in range(shards)] for stage in (READING, *STAGES)}
        self.readers = self._latest[READING]
        if saved:
            stored = msgspec.msgpack.decode(saved, type=_Stored)
            self.clock = stored.clock
            for stage, points in (*enumerate(stored.unshaped), (SCORING, stored)):
                self.waiting[stage].add(points.batch())
            for mark in stored.marks:
                self.hear(mark)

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

    def take(self, entry: Entry) -> list[Batch]:
        """What an entry lets through to scoring. Formats 1 and 3 have entries that are in order already."""
        points = entry.points.batch() if entry.points and entry.stage is None else None
        self.resuming, waiting = entry.resuming, self.waiting[SCORING]
        if entry.mark:
            self.hear(entry.mark)
            bound, until = self.bound(SCORING), self.readers[0].resumes_until
            moved = bound.clock > self.clock or bound.caught_up != self.caught_up
            self.resuming, self.caught_up = self.clock < until, bound.caught_up
            self.clock = max(self.clock, bound.clock)
            due = waiting.release(bound.watermark, self.clock)
            if not self.resuming:
                return [due] if moved or len(due) else []
            return [replace(due, clock=NEVER), Batch.tick(self.clock if self.clock >= until else NEVER)]
        if points is None:
            return []
        if entry.waits:
            waiting.add(points)
            return []
        self.clock = max(self.clock, points.clock)
        if entry.watermark is None:
            return [points]
        return [waiting.release(entry.watermark, points.clock)]

    def dump(self) -> bytes:
        *unshaped, points = (
            Columns.of(replace(each.unreleased(), clock=self.clock)) for each in self.waiting
        )
        marks = [mark for marks in self._latest.values() for mark in marks]
        return msgspec.msgpack.encode(_Stored(**asdict(points), marks=marks, unshaped=unshaped))
