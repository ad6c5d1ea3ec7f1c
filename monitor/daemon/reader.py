"""A shard's reader: what its sources give goes straight to the logs of the shards that need it.

Points, watermark and place are one transaction, so a reader holds nothing that a crash could lose.
"""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing

import msgspec

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND, steady_clock, wall_clock
from monitor.daemon.outage import Outage
from monitor.daemon.shaping import Shaping
from monitor.daemon.shards import Router, stages_of
from monitor.daemon.sources.source import NO_BOUND, Flow, Intake, Place, Report, Source
from monitor.sequence.watermarks import WINDOW
from monitor.shape.shaper import FORMATS
from monitor.store.records import READING, Change, Entry, Mark, Shard

PLACE = "place"
HEARTBEAT = 2 * SECOND
_POINTS_A_WRITE = 40_000


def window(shards: int) -> int:
    """How many of one reader's points may wait."""
    return min(WINDOW, 2 * WINDOW // shards)


class Reader:
    """It hears the other readers by way of the shard's `shaping`."""

    def __init__(
        self,
        shard: Shard,
        router: Router,
        shaping: Shaping,
        sources: Callable[[Intake], Iterable[Source]],
        outage: Outage,
        stack: ExitStack,
    ) -> None:
        self._shard, self._router, self._shaping, self._outage = shard, router, shaping, outage
        self._stored = shard.note(PLACE) or b""
        self._intake = Intake(msgspec.msgpack.decode(self._stored, type=Place))
        self._resumes_until()
        self._sources = [stack.enter_context(closing(source)) for source in sources(self._intake)]
        self._ahead: list[deque[tuple[int, int]]] = [deque() for _ in self._sources]
        """For each source: its watermark and points at each poll that the other sources have yet to reach."""
        self._mark: Mark | None = None
        self._written_at = self._reported_at = NEVER
        self._reported = self.flow = Flow()

    def reconfigure(self, settings: Settings, router: Router) -> None:
        self.write()
        self._router = router
        for source in self._sources:
            source.reconfigure(settings)

    def step(self, paused: bool) -> bool:
        """True if there was something to read."""
        intake, heard, busy = self._intake, self._shaping.gate, False
        others = [mark for mark in heard.readers if mark.shard != self._shard.number]
        intake.place.newest = max([intake.place.newest, *(mark.newest for mark in others)])
        intake.other_fronts = [front for mark in others for front in mark.fronts]
        slowest = min(mark.watermark for mark in heard.readers)
        for source, ahead in zip(self._sources, self._ahead, strict=True):
            while ahead and ahead[0][0] <= slowest:
                ahead.popleft()
            before = len(intake.points)
            busy |= source.poll(paused or sum(size for _, size in ahead) > window(self._router.shards))
            if size := sum(map(len, intake.points[before:])):
                ahead.append((source.watermark, size))
        self.flow = Flow.of_all([self._shaping.flow, *(source.flow for source in self._sources)])
        waiting = sum(map(len, intake.points + intake.past))
        if waiting >= _POINTS_A_WRITE or steady_clock() - self._written_at >= self._router.period:
            self.write()
        return busy

    def write(self) -> None:
        intake, place, router = self._intake, self._intake.place, self._router
        entries = [entry for batch in intake.past for entry in router.past(batch)]
        entries += router.divide(Batch.join(intake.points))
        place.stages |= stages_of(entries)
        mark = self._next_mark()
        if entries or mark != self._mark:
            entries += router.marked(mark)
        if self._shard.number and self._has_news():
            self._reported, self._reported_at = self.flow, steady_clock()
            report = msgspec.msgpack.encode(Report(self._shard.number, wall_clock(), self.flow))
            entries.append((0, Entry(stage=FORMATS, report=report)))
        stored = msgspec.msgpack.encode(place)
        if entries or stored != self._stored:
            self._shard.write(Change(entries, {PLACE: stored}))
        intake.points, intake.past = [], []
        self._mark, self._stored, self._written_at = mark, stored, steady_clock()

    def _next_mark(self) -> Mark:
        place, number = self._intake.place, self._shard.number
        watermark = min((source.watermark for source in self._sources), default=NO_BOUND)
        place.watermark = place.watermark if watermark == NO_BOUND else max(place.watermark, watermark)
        place.clock = max(place.clock, *(mark.clock for mark in self._shaping.gate.readers))
        return Mark(
            number,
            READING,
            max(place.watermark, watermark),
            place.clock,
            self.flow.level,
            self.flow.caught_up,
            place.stages,
            place.newest,
            tuple(self._intake.fronts),
            self._resumes_until(),
        )

    def _resumes_until(self) -> int:
        place = self._intake.place
        return NEVER if self._shard.number else self._outage.resumes_until(min(place.watermark, place.clock))

    def _has_news(self) -> bool:
        old, new = self._reported, self.flow
        changed = (old.level, old.caught_up, old.fault) != (new.level, new.caught_up, new.fault)
        return changed or steady_clock() - self._reported_at >= HEARTBEAT
