"""One shard's share of the input: its partitions are read, decoded and sent on to the shards that need them.

The points go straight to the shards' logs, where they wait for the leader's watermark. The leader gets
only a report of how far this reader has come, and the points that must be shaped.
"""

from collections import deque
from collections.abc import Callable

import msgspec

from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.daemon.feed import Checkpoints, Flow
from monitor.daemon.kafka_feed import KafkaFeed
from monitor.daemon.shards import Router
from monitor.sequence.sequencer import Now
from monitor.store.contract import SharedShard
from monitor.store.records import Columns

HEARTBEAT = 2 * SECOND


class Report(msgspec.Struct, frozen=True):
    shard: int
    now: Now
    flow: Flow
    clock: int
    news: bool
    """Whether points went to any shard with it."""
    points: Columns | None = None
    """To be shaped."""


class Frontier(msgspec.Struct, frozen=True):
    """The leader's cursor, which the readers follow."""

    position: int
    """Of the last report that it has taken in."""
    watermark: int = NEVER
    """That of the slowest reader."""
    newest: int = NEVER
    """The latest event time that any reader has seen."""
    start: bytes | None = None
    """Where a reader begins that has no place of its own. It is kept until all have reported."""


class InputReader:
    def __init__(
        self, number: int, shard: SharedShard, feed: KafkaFeed, router: Callable[[], Router]
    ) -> None:
        self.feed = feed
        self._number, self._shard, self._router = number, shard, router
        self._checkpoints = Checkpoints()
        self._ahead: deque[tuple[int, int]] = deque()
        """The watermark and size of each batch that still waits for a slower reader."""
        self._reported_at, self._reported = NEVER, Flow()
        self._clock = NEVER

    def step(self, frontier: Frontier) -> bool:
        """True if there was something to read."""
        feed = self.feed
        while self._ahead and self._ahead[0][0] <= frontier.watermark:
            self._ahead.popleft()
        feed.follow(frontier.newest, sum(size for _, size in self._ahead))
        repeating, messages = feed.repeating, feed.messages
        batch = feed.poll(0)
        if batch is not None and not repeating:
            self._clock = max(self._clock, batch.clock)
            if len(batch) or _state(feed.flow) != _state(self._reported):
                self._send(batch, self._checkpoints.due)
        if steady_clock() - self._reported_at >= HEARTBEAT and not (repeating and batch is not None):
            notes = self._checkpoints.notes(feed, True) if self._checkpoints.due and not repeating else {}
            self._shard.forward([], self._report(False), notes)
        return feed.messages > messages

    def save(self) -> None:
        self._shard.forward([], None, self._checkpoints.notes(self.feed, True))

    def _send(self, batch: Batch, checkpoint: bool) -> None:
        direct, to_shape = self._router().divide(batch)
        report = self._report(len(batch) > 0, Columns.of(to_shape) if len(to_shape) else None)
        self._shard.forward(direct, report, self._checkpoints.notes(self.feed, checkpoint))
        if len(batch):
            self._ahead.append((self.feed.flow.watermark or NEVER, len(batch)))

    def _report(self, news: bool, points: Columns | None = None) -> bytes:
        self._reported_at, self._reported = steady_clock(), self.feed.flow
        return msgspec.msgpack.encode(
            Report(self._number, Now.read(), self._reported, self._clock, news, points)
        )


def _state(flow: Flow) -> tuple:
    return flow.watermark, flow.newest, flow.level, flow.caught_up, flow.fault, flow.dropped
