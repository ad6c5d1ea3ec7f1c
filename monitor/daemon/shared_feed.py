"""The leader's feed when replicas share the input: the readers' reports, merged.

It gives the watermark of the slowest reader, and the points that must be shaped. Its checkpoint and
cursor work as those of `KafkaFeed` do.
"""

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
from monitor.sequence.sequencer import Now
from monitor.sequence.waiting import Waiting
from monitor.store.contract import Inbox
from monitor.store.records import Columns

_IDLE_PERIOD = 10 * SECOND
_BEHIND = MINUTE
"""A reader that has not reported for so long will have a backlog."""


class _Checkpoint(msgspec.Struct, frozen=True):
    frontier: Frontier
    watermarks: dict[int, int]
    clock: int
    held: Columns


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
        self._clock = self._released_at = NEVER
        self._began, self._news = steady_clock(), True
        self._redo = frontier_of(cursor)
        self._frontier = Frontier(START, start=msgspec.msgpack.encode(Place()))
        self._alone = alone() if cursor and not self._redo else None
        with suppress(msgspec.DecodeError):  # there is none yet, or it is the warm start's
            stored = msgspec.msgpack.decode(checkpoint or b"", type=_Checkpoint)
            self._frontier, self._watermarks, self._clock = stored.frontier, stored.watermarks, stored.clock
            self._waiting.add(stored.held.batch())
        if self._redo == self._frontier:
            self._redo = None
        self._checkpointed = self._frontier.position
        self.reconfigure(settings)

    @property
    def repeating(self) -> bool:
        return self._alone.repeating if self._alone else self._redo is not None

    def reconfigure(self, settings: Settings) -> None:
        self._period = release_period(settings) // 2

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
            return self._release()
        before, self.flow = self.flow, self._combined(Now.read())
        self._news |= (before.level, before.caught_up) != (self.flow.level, self.flow.caught_up)
        if steady_clock() - self._released_at < (self._period if self._news else _IDLE_PERIOD):
            sleep(0 if reports else wait / SECOND)
            return None
        self._news, self._released_at = False, steady_clock()
        if len(self._watermarks) == self._shards:
            slowest = min(self._watermarks.values())
            watermark = max(self._frontier.watermark, NEVER if slowest == NO_PARTITIONS else slowest)
            self._frontier = msgspec.structs.replace(self._frontier, watermark=watermark, start=None)
            self.flow = replace(self.flow, watermark=watermark)
        return self._release()

    def cursor(self) -> bytes:
        return self._alone.cursor() if self._alone else msgspec.msgpack.encode(self._redo or self._frontier)

    def checkpoint(self) -> bytes:
        if self._alone:
            return self._alone.checkpoint()
        self._inbox.trim(self._checkpointed)  # the last one has been stored by now
        self._checkpointed = self._frontier.position
        held = Columns.of(self._waiting.unreleased())
        return msgspec.msgpack.encode(_Checkpoint(self._frontier, self._watermarks, self._clock, held))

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
        if report.points:
            self._waiting.add(report.points.batch())
        watermark = NEVER if report.flow.watermark is None else report.flow.watermark
        newest = max(self._frontier.newest, report.flow.newest)
        self._news |= report.news or newest > self._frontier.newest
        self._news |= self._watermarks.get(report.shard) != watermark
        self._reports[report.shard] = msgspec.structs.replace(report, points=None)
        self._watermarks[report.shard], self._clock = watermark, max(self._clock, report.clock)
        self._frontier = msgspec.structs.replace(self._frontier, position=position, newest=newest)

    def _release(self) -> Batch:
        return self._waiting.release(self._frontier.watermark, self._release_clock())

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
            watermark=self._frontier.watermark,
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
