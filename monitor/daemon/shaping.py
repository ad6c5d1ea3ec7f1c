"""A shard's share of the shaping.

Points that need it come in a log of their own, and wait there for the marks of the stages before theirs.
What a stage makes of them is sent on as a reader sends its points, with a mark. After a crash the log is
read again from the last checkpoint, and what it makes up to the last write is left out.
"""

import logging

import msgspec

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.delivery import START
from monitor.core.loss import Loss, losses
from monitor.daemon.gate import Gate
from monitor.daemon.meters import Meters, count
from monitor.daemon.shards import Router, stages_of
from monitor.daemon.sources.source import Flow, Report
from monitor.shape.shaper import FORMATS, STAGES, Shaper
from monitor.store.records import Addressed, Change, Entry, Mark, Shard

log = logging.getLogger(__name__)

SHAPER = "shaper"
"""The note of the open windows. `replay --state` reads and writes it too."""
_CHECKPOINT, _SENT = "shaping", "shaped"
_CHECKPOINT_PERIOD = 5 * SECOND
_CHECKPOINT_REST = 50
"""After a checkpoint, this many times its cost passes before the next."""
_STEP = 100


class Shaping:
    def __init__(self, settings: Settings, shard: Shard, router: Router, meters: Meters) -> None:
        self._shard, self._router, self._meters = shard, router, meters
        note, sent = shard.note(_CHECKPOINT), shard.note(_SENT)
        position, gate = msgspec.msgpack.decode(note) if note else (START, None)
        self.gate = Gate(router.shards, gate)
        self.shaper = Shaper(settings)
        self._note_newest(settings)
        self.shaper.restore(shard.note(SHAPER), log.warning)
        self.reports: dict[int, Report] = {}
        """The latest of the other readers, which only shard 0 is sent."""
        self.at_end = False
        self._position = self._saved = position
        self._sent: int = msgspec.msgpack.decode(sent) if sent else START
        self._log = shard.unshaped(position)
        self._made: Addressed = []
        self._done = {stage: Mark(0, stage) for stage in STAGES}
        self._moved: set[int] = set()
        """The stages whose marks are to be sent."""
        self._lost = self._failed = Loss()
        self._written_at = self._checkpoint_at = NEVER

    @property
    def flow(self) -> Flow:
        return Flow(level=True, caught_up=True, dropped=self._lost, failed=self._failed)

    def reconfigure(self, settings: Settings, router: Router) -> None:
        self._router = router
        self._note_newest(settings)
        self.shaper.reconfigure(settings)
        self.write(checkpoint=True)

    def step(self) -> bool:
        """Do a bounded piece of work. True if it has sent anything on, or has more to read."""
        deadline, self.at_end = steady_clock() + _STEP, False
        while not self.at_end and steady_clock() < deadline:
            entries, self.at_end = self._log.read(self._position)
            if not entries:
                break
            for self._position, entry in entries:
                self._take(entry)
        now, behind = steady_clock(), steady_clock() >= deadline
        checkpoint = now >= self._checkpoint_at and self._position > self._saved
        rested = self._router.shards == 1 or now - self._written_at >= self._router.period // 2
        if checkpoint or (self._moved and rested):
            return self.write(checkpoint) or behind
        return behind

    def write(self, checkpoint: bool) -> bool:
        """True if anything was sent on."""
        made, began = self._made, steady_clock()
        stages = self.gate.stages | stages_of(made)
        for stage in sorted(self._moved):
            mark = msgspec.structs.replace(self._done[stage], shard=self._shard.number, stages=stages)
            made += self._router.marked(mark)
        notes = {_SENT: msgspec.msgpack.encode(max(self._position, self._sent))}
        if checkpoint:
            stored = msgspec.msgpack.encode((self._position, self.gate.dump()))
            notes |= {_CHECKPOINT: stored, SHAPER: self.shaper.dump()}
            self._checkpoint_at = began + max(_CHECKPOINT_PERIOD, _CHECKPOINT_REST * (steady_clock() - began))
        self._shard.write(Change(made, notes))
        self._made, self._moved, self._written_at = [], set(), steady_clock()
        if checkpoint:
            self._saved = self._position
        self._log.trim(self._saved)
        return bool(made)

    def _note_newest(self, settings: Settings) -> None:
        """The readers have routed points up to there by the old rules, and some reload a little later."""
        if (newest := max(mark.newest for mark in self.gate.readers)) > NEVER:
            self.shaper.newest = max(self.shaper.newest, newest + settings.pipeline.lateness)

    def _take(self, entry: Entry) -> None:
        if entry.report:
            report = msgspec.msgpack.decode(entry.report, type=Report)
            self.reports[report.shard] = report
        elif entry.points and entry.stage is not None:
            self.gate.waiting[entry.stage].add(entry.points.batch())
        elif entry.mark:
            self.gate.hear(entry.mark)
            for stage in sorted(self.gate.stages):
                bound = self.gate.bound(stage)
                due = self.gate.waiting[stage].release(bound.watermark, bound.clock)
                if len(due) or bound != self._done[stage]:
                    self._shape(due, stage)
                    self._done[stage] = bound

    def _shape(self, batch: Batch, stage: int) -> None:
        """It outlives a fault, since the same points would be read again at every start."""
        refused = self.shaper.refused
        refused.clear()
        try:
            shaped = self.shaper.process(batch, stage)
        except MemoryError:
            raise
        except Exception:
            log.exception("shaping failed on a batch, which is skipped; please report this")
            self._failed = self._failed.plus(len(batch), dict.fromkeys(batch.keys, "shaping"))
            shaped, refused["internal_error"] = Batch.tick(NEVER), len(batch)
        if self._position <= self._sent:
            return
        count(self._meters.points_refused, refused)
        if lost := losses(refused):
            behind = batch.take(batch.time <= self._done[stage].clock).keys or ["shaped series"]
            self._lost = self._lost.plus(lost.total(), dict.fromkeys(behind, ", ".join(lost)))
        router, number = self._router, self._shard.number
        self._made += router.divide(shaped) if stage == FORMATS else router.made_in(number, shaped)
        self._moved.add(stage)
