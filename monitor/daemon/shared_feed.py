"""The leader's feed when replicas share the input: the readers' reports, merged.

It passes the slowest reader's watermark through the stages of shaping, and then on to scoring. Its only
points are those that a single reader had not yet shaped. Its checkpoint and cursor work as those of
`KafkaFeed` do.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import sleep

import msgspec

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, SECOND, steady_clock
from monitor.core.ledger import START
from monitor.core.loss import Loss
from monitor.daemon.feed import Flow
from monitor.daemon.input_reader import HEARTBEAT, Frontier, Report
from monitor.daemon.kafka_feed import NO_PARTITIONS, KafkaFeed, Place, release_period
from monitor.daemon.shards import Router, stages_of
from monitor.sequence.sequencer import Now
from monitor.sequence.waiting import Waiting
from monitor.shape.shaper import FORMATS, STAGES
from monitor.store.contract import Inbox
from monitor.store.records import Columns, Mark

_UNMARKED = (NEVER, NEVER)
_IDLE_PERIOD = 10 * SECOND
_BEHIND = MINUTE
"""A reader that has not reported for so long will have a backlog."""


class _Checkpoint(msgspec.Struct, frozen=True):
    frontier: Frontier
    watermarks: dict[int, int]
    clock: int
    held: Columns
    shaped: dict[int, dict[int, Mark]]


def frontier_of(cursor: bytes | None) -> Frontier | None:
    """None unless it is this feed's cursor."""
    try:
        return msgspec.msgpack.decode(cursor or b"", type=Frontier)
    except msgspec.DecodeError:
        return None


class SharedFeed:
    """If the stored place is that of a single reader, `alone` opens that, and the readers go on from it."""

    def __init__(
        self,
        settings: Settings,
        shards: int,
        inbox: Inbox,
        checkpoint: bytes | None,
        cursor: bytes | None,
        alone: Callable[[], KafkaFeed],
    ) -> None:
        self.flow = Flow(watermark=NEVER)
        self._shards, self._inbox = shards, inbox
        self._waiting = Waiting()
        self._reports: dict[int, Report] = {}
        self._watermarks: dict[int, int] = {}
        self._shaped: dict[int, dict[int, Mark]] = {}
        """By shard and stage."""
        self._passing: deque[tuple[int, int, Flow]] = deque()
        """The readers' watermarks that have not reached scoring, each with a steady time and their flow."""
        self._passed = self._read = Flow()
        self._clock = self._released_at = NEVER
        self._began, self._news = steady_clock(), True
        self._redo = frontier_of(cursor)
        self._frontier = Frontier(START, start=msgspec.msgpack.encode(Place()))
        self._alone = alone() if cursor and not self._redo else None
        with suppress(msgspec.DecodeError):  # there is none yet, or it is the warm start's
            stored = msgspec.msgpack.decode(checkpoint or b"", type=_Checkpoint)
            self._frontier, self._watermarks, self._clock = stored.frontier, stored.watermarks, stored.clock
            self._waiting.add(stored.held.batch())
            self._shaped = stored.shaped
        if self._redo == self._frontier:
            self._redo = None
        self._checkpointed = self._frontier.position
        self.reconfigure(settings)

    @property
    def repeating(self) -> bool:
        return self._alone.repeating if self._alone else self._redo is not None

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self._period = settings, release_period(settings) // 2

    def poll(self, wait: int) -> Batch | None:
        if self._alone:
            if self._alone.repeating:
                return self._alone.poll(wait)
            self._take_over(self._alone)
        until = self._redo.position if self._redo else None
        reports, at_end = self._inbox.read(self._frontier.position, until)
        for position, report in reports:
            self._take_in(position, msgspec.msgpack.decode(report, type=Report))
        if self._redo:
            if not at_end:
                return None
            self._frontier, self._redo = self._redo, None
            return self._waiting.release(self._frontier.watermark, self._release_clock())
        now = Now.read()
        before, self._read = self._read, self._combined(now)
        self._news |= (before.level, before.caught_up) != (self._read.level, self._read.caught_up)
        batch = None
        if now.steady - self._released_at < (self._period if self._news else _IDLE_PERIOD):
            sleep(0 if reports else wait / SECOND)
        else:
            self._news, self._released_at, batch = False, now.steady, self._release()
            self._passing.append((self._frontier.watermark, now.steady, self._read))
        self.flow = self._as_scoring_sees_it(now)
        return batch

    def cursor(self) -> bytes:
        return self._alone.cursor() if self._alone else msgspec.msgpack.encode(self._redo or self._frontier)

    def checkpoint(self) -> bytes:
        if self._alone:
            return self._alone.checkpoint()
        self._inbox.trim(self._checkpointed)  # the last one has been stored by now
        self._checkpointed = self._frontier.position
        held = Columns.of(self._waiting.unreleased())
        stored = _Checkpoint(self._frontier, self._watermarks, self._clock, held, self._shaped)
        return msgspec.msgpack.encode(stored)

    def drain(self) -> tuple[Frontier, Batch]:
        """For moving the state: the frontier, and every point that has not been shaped."""
        at_end, last = False, self._inbox.last()
        while not at_end:
            reports, at_end = self._inbox.read(self._frontier.position, last)
            for position, report in reports:
                self._take_in(position, msgspec.msgpack.decode(report, type=Report))
        return self._frontier, replace(self._waiting.unreleased(), clock=self._release_clock())

    def close(self) -> None:
        self._inbox.close()
        if self._alone:
            self._alone.close()

    def _take_over(self, alone: KafkaFeed) -> None:
        place = msgspec.msgpack.decode(alone.checkpoint(), type=Place)
        if place.held:
            self._waiting.add(held := place.held.batch())
            self._clock = held.clock
        start = msgspec.msgpack.encode(msgspec.structs.replace(place, held=None))
        newest = int(self._waiting.unreleased().time.max(initial=NEVER))
        self._frontier = Frontier(START, place.watermark, newest, start)
        alone.close()
        self._alone = None

    def _take_in(self, position: int, report: Report) -> None:
        shard, frontier = report.shard, self._frontier
        newest, stages = max(frontier.newest, report.flow.newest), frontier.stages | report.stages
        self._frontier = msgspec.structs.replace(frontier, position=position, newest=newest, stages=stages)
        self._news |= report.news or newest > frontier.newest or bool(report.shaped)
        if report.shaped:
            self._shaped.setdefault(shard, {}).update(report.shaped)
            return
        watermark = NEVER if report.flow.watermark is None else report.flow.watermark
        self._news |= self._watermarks.get(shard) != watermark
        self._reports[shard] = report
        self._watermarks[shard], self._clock = watermark, max(self._clock, report.clock)

    def _release(self) -> Batch:
        """Move every mark as far as it may go."""
        held, self._waiting = self._waiting.unreleased(), Waiting()
        stages = self._frontier.stages
        if len(held):
            stages |= stages_of(Router(self._settings, self._shards).divide(held))
        if any(format.events for format in self._settings.formats):  # totals go on as zeros, with no point
            stages |= {FORMATS}
        if len(self._watermarks) == self._shards:
            slowest = min(self._watermarks.values())
            watermark = max(self._frontier.watermark, NEVER if slowest == NO_PARTITIONS else slowest)
            self._frontier = msgspec.structs.replace(self._frontier, watermark=watermark, start=None)
        marks = [(self._frontier.watermark, self._release_clock())]
        for stage in STAGES:
            done = min(self._shaped.get(shard, {}).get(stage, _UNMARKED) for shard in range(self._shards))
            marks.append(max(self._frontier.marks[stage + 1], done if stage in stages else marks[-1]))
        self._frontier = msgspec.structs.replace(self._frontier, stages=stages, marks=tuple(marks))
        return replace(held, clock=marks[-1][1])

    def _as_scoring_sees_it(self, now: Now) -> Flow:
        """A backlog is not over while its points are being shaped."""
        marks, read = self._frontier.marks, self._read
        while self._passing and self._passing[0][0] <= marks[-1][0]:
            self._passed = self._passing.popleft()[2]
        return replace(
            read,
            level=read.level and self._passed.level,
            caught_up=read.caught_up and self._passed.caught_up,
            lag=read.lag + (now.steady - self._passing[0][1] if self._passing else 0),
            watermark=marks[-1][0],
            marks={stage: marks[stage] for stage in sorted(self._frontier.stages)},
        )

    def _release_clock(self) -> int:
        return min(self._clock, self._frontier.watermark)

    def _combined(self, now: Now) -> Flow:
        running = now.steady - self._began
        flows = [_seen_from(now, report, running) for report in self._reports.values()]
        flows += [Flow(lag=running)] * (len(flows) < self._shards)
        latest = max(flows, key=lambda flow: flow.heard_at)
        return replace(
            next((flow for flow in flows if flow.fault), latest),
            level=all(flow.level for flow in flows),
            caught_up=all(flow.caught_up for flow in flows),
            lag=max(flow.lag for flow in flows),
            heard_at=latest.heard_at,
            usual_gap=latest.usual_gap,
            refusal=next((flow.refusal for flow in flows if flow.refusal), None),
            lost=sum(flow.lost for flow in flows),
            lost_at=max(flow.lost_at for flow in flows),
            dropped=Loss.recent([flow.dropped for flow in flows], now.wall),
        )


def _seen_from(now: Now, report: Report, running: int) -> Flow:
    """A reader's flow, with its moments by this process's steady clock, and its age added to its lag."""
    flow, age = report.flow, now.wall - report.now.wall
    shift = now.steady - age - report.now.steady
    current = age <= min(running, _BEHIND)
    return replace(
        flow,
        level=flow.level and current,
        caught_up=flow.caught_up and current,
        lag=flow.lag + max(0, min(age, running) - 2 * HEARTBEAT),
        heard_at=flow.heard_at if flow.heard_at == NEVER else flow.heard_at + shift,
        lost_at=flow.lost_at if flow.lost_at == NEVER else flow.lost_at + shift,
        fault=flow.fault if current else None,
    )
