"""One shard's share of the input: its partitions are read, decoded and sent on to the shards that need them.

The points go straight to the shards' logs, where they wait for the leader's watermark. The leader gets
only a report of how far this reader has come.
"""

from collections import deque
from collections.abc import Callable

import msgspec

from monitor.core.batch import Batch
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.daemon.feed import Checkpoints, Flow
from monitor.daemon.kafka_feed import KafkaFeed
from monitor.daemon.shards import Router, stages_of
from monitor.sequence.sequencer import Now
from monitor.shape.shaper import STAGES
from monitor.store.contract import SharedShard
from monitor.store.records import Mark

HEARTBEAT = 2 * SECOND


class Report(msgspec.Struct, frozen=True):
    shard: int
    now: Now
    flow: Flow
    clock: int
    news: bool
    """Whether points went to any shard with it."""
    stages: frozenset[int] = frozenset()
    """The stages of shaping that those wait for."""
    shaped: dict[int, Mark] = {}
    """Only in a report of the shard's shaping, and not of its reader: the marks that are done."""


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
    stages: frozenset[int] = frozenset()
    """The stages of shaping that have had points. The others are not waited for."""
    marks: tuple[Mark, ...] = ((NEVER, NEVER),) * (len(STAGES) + 1)
    """For each stage of shaping, and last for scoring."""


class InputReader:
    def __init__(
        self, number: int, shard: SharedShard, feed: KafkaFeed, router: Callable[[], Router]
    ) -> None:
        self.feed = feed
        self._number, self._shard, self._router = number, shard, router
        self._checkpoints = Checkpoints()
        self._ahead: deque[tuple[int, int]] = deque()
        """The watermark and size of each batch that still waits to be scored."""
        self._reported_at, self._reported = NEVER, Flow()
        self._clock = NEVER

    def step(self, frontier: Frontier) -> bool:
        """True if there was something to read."""
        feed = self.feed
        while self._ahead and self._ahead[0][0] <= frontier.marks[-1][0]:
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
        entries = self._router().divide(batch)
        report = self._report(len(batch) > 0, stages_of(entries))
        self._shard.forward(entries, report, self._checkpoints.notes(self.feed, checkpoint))
        if len(batch):
            self._ahead.append((self.feed.flow.watermark or NEVER, len(batch)))

    def _report(self, news: bool, stages: frozenset[int] = frozenset()) -> bytes:
        self._reported_at, self._reported = steady_clock(), self.feed.flow
        return msgspec.msgpack.encode(
            Report(self._number, Now.read(), self._reported, self._clock, news, stages)
        )


def _state(flow: Flow) -> tuple:
    return flow.watermark, flow.newest, flow.level, flow.caught_up, flow.fault, flow.dropped
