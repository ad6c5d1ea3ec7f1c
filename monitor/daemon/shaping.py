"""One shard's share of the shaping, when replicas share the input.

Points that need shaping come in the shard's log, and wait there for their stage's mark from the leader.
What a stage makes of them is sent on as a reader sends its points, with a report of the mark that is done.
The leader then gives that mark to the next stage, and at last to scoring. The checkpoint and the cursor
work as those of `KafkaFeed` do.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, wall_clock
from monitor.core.ledger import START, Logged
from monitor.core.loss import Loss, losses
from monitor.daemon.feed import CHECKPOINT, CURSOR, Checkpoints, Flow
from monitor.daemon.input_reader import Report
from monitor.daemon.meters import Meters, count
from monitor.daemon.shards import Addressed, Router, shapes, stages_of
from monitor.sequence.sequencer import Now
from monitor.sequence.waiting import Waiting
from monitor.shape.shaper import FORMATS, STAGES, Shaper
from monitor.shape.step import Mine
from monitor.store.contract import SharedShard
from monitor.store.records import Columns, Entry, Mark, Progress, Snapshot

log = logging.getLogger(__name__)

_NOTES = "shaping/"


class GuardedShaper(Shaper):
    """Counts what it loses, and outlives a fault: the same points would be read again at every start."""

    lost = failed = Loss()
    unrepeatable = False
    """Whether a late point has missed a window that was open at the last dump, and on a repeat would not."""
    _clock = _dumped = NEVER

    def dump(self) -> bytes:
        self._dumped, self.unrepeatable = self._clock, False
        return super().dump()

    def shape(self, batch: Batch, stage: int | None = None) -> tuple[Batch, Counter[str]]:
        """The points to pass on, and how many were refused for each reason."""
        self.refused.clear()
        before, self._clock = self._clock, batch.clock
        self.unrepeatable |= bool((batch.time <= before).any()) and self.may_close_windows(
            self._dumped, before
        )
        try:
            shaped = self.process(batch, stage)
        except MemoryError:
            raise
        except Exception:
            log.exception("shaping failed on a batch, which is skipped; please report this")
            self.failed = self.failed.plus(len(batch), dict.fromkeys(batch.keys, "shaping"))
            return Batch.tick(batch.clock), Counter(internal_error=len(batch))
        if lost := losses(self.refused):
            behind = batch.take(batch.time <= before).keys or ["shaped series"]
            self.lost = self.lost.plus(lost.total(), dict.fromkeys(behind, ", ".join(lost)))
        return shaped, self.refused


class _Checkpoint(msgspec.Struct):
    position: int
    shaper: bytes
    waiting: list[Columns]


class ShapingShard:
    """Stands between a shard and its scorer, and shapes as the scorer reads the log."""

    def __init__(
        self,
        settings: Settings,
        shard: SharedShard,
        place: tuple[int, int],
        router: Callable[[], Router],
        meters: Meters,
    ) -> None:
        self.shaper, self.waiting = GuardedShaper(settings), [Waiting() for _ in STAGES]
        self.mine: Mine = partial(shapes, *place)
        self._shard, self._number, self._router, self._meters = shard, place[0], router, meters
        self._checkpoints, self._unsaved = Checkpoints(), False
        self._position = START
        self._done: dict[int, Mark] = {}
        self._sent = msgspec.msgpack.decode(note) if (note := shard.note(_NOTES + CURSOR)) else START
        """What the entries up to here made has been sent on."""
        if note := shard.note(_NOTES + CHECKPOINT):
            stored = msgspec.msgpack.decode(note, type=_Checkpoint)
            self._position = stored.position
            self.shaper.restore(stored.shaper, log.warning)
            for waiting, points in zip(self.waiting, stored.waiting, strict=True):
                waiting.add(points.batch())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shard, name)

    def reconfigure(self, settings: Settings) -> None:
        self.shaper.reconfigure(settings)
        self._checkpoints = Checkpoints()

    def read(self, after: int) -> tuple[list[tuple[int, Entry]], bool]:
        entries, at_end = self._shard.read(after)
        made, done = [], dict(self._done)
        for position, entry in entries:
            if position > self._position:
                made += self.take_in(entry, repeating=position <= self._sent)
                self._position = position
        if made or done != self._done:
            report = Report(self._number, Now.read(), Flow(), NEVER, bool(made), stages_of(made), self._done)
            self._shard.forward(made, msgspec.msgpack.encode(report), self._notes(self._checkpoints.due))
        return entries, at_end

    def take_in(self, entry: Entry, repeating: bool = False) -> Addressed:
        """Gives the entries to send on."""
        made = []
        self._unsaved |= bool(entry.shaper or entry.marks) or entry.stage is not None
        self.shaper.restore(entry.shaper, log.warning, self.mine)
        if entry.stage is not None and entry.points:
            self.waiting[entry.stage].add(entry.points.batch())
        for stage, mark in entry.marks.items():
            shaped, refused = self.shaper.shape(self.waiting[stage].release(*mark), stage)
            if not repeating:
                count(self._meters.points_refused, refused)
                self._done[stage] = mark
                made += self._route(shaped, stage)
        return made

    def commit(
        self,
        progress: Progress,
        events: Sequence[Logged] = (),
        snapshots: Sequence[Snapshot] = (),
        forget: Collection[str] = (),
        notes: Mapping[str, bytes] = {},
    ) -> None:
        if self._unsaved and progress.covered > self._shard.progress().covered:  # the log is about to go
            notes = {**notes, **self._notes(checkpoint=True)}
        lost = Loss.recent([progress.lost, self.shaper.lost], wall_clock())
        failed = Loss.recent([progress.failed, self.shaper.failed], wall_clock())
        progress = msgspec.structs.replace(progress, lost=lost, failed=failed)
        self._shard.commit(progress, events, snapshots, forget, notes)

    def cursor(self) -> bytes:
        return msgspec.msgpack.encode(max(self._position, self._sent))

    def checkpoint(self) -> bytes:
        waiting, self._unsaved = [Columns.of(each.unreleased()) for each in self.waiting], False
        return msgspec.msgpack.encode(_Checkpoint(self._position, self.shaper.dump(), waiting))

    def _notes(self, checkpoint: bool) -> dict[str, bytes]:
        return {_NOTES + name: note for name, note in self._checkpoints.notes(self, checkpoint).items()}

    def _route(self, shaped: Batch, stage: int) -> Addressed:
        router = self._router()
        if stage == FORMATS:
            return router.divide(shaped)
        return router.for_scoring(router.made_in(self._number, shaped))
