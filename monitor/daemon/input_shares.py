"""The readers and shapers of one replica: one of each for each shard that the consumer group has given it."""

from typing import cast

import msgspec

from monitor.config.settings import Settings
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.ledger import START
from monitor.daemon.feed import CHECKPOINT, CURSOR
from monitor.daemon.input_reader import Frontier, InputReader
from monitor.daemon.kafka_feed import KafkaFeed, Place
from monitor.daemon.meters import Meters
from monitor.daemon.shaping import ShapingShard
from monitor.daemon.shards import Router
from monitor.daemon.shared_feed import frontier_of
from monitor.kafka.reader import Share
from monitor.store.contract import Shard, SharedShard
from monitor.store.replicated import ReplicatedStore


def open_share(
    settings: Settings, meters: Meters, shard: SharedShard, share: Share, frontier: Frontier | None
) -> KafkaFeed | None:
    """None while the leader still reads alone, as in a warm start."""
    checkpoint, cursor = shard.note(CHECKPOINT), shard.note(CURSOR)
    if not (checkpoint or cursor):
        if frontier is None:
            return None
        checkpoint = frontier.start or msgspec.msgpack.encode(Place(watermark=frontier.watermark))
    return KafkaFeed(settings, meters, checkpoint, cursor, share=share)


class InputShares:
    def __init__(self, settings: Settings, store: ReplicatedStore, meters: Meters) -> None:
        self._store, self._meters = store, meters
        self._shards: dict[int, ShapingShard] = {}
        self._readers: dict[int, InputReader] = {}
        self._frontier: Frontier | None = None
        self._shown_at = NEVER
        self.reconfigure(settings)

    @property
    def fault(self) -> str | None:
        return next(filter(None, (reader.feed.flow.fault for reader in list(self._readers.values()))), None)

    def take(self, number: int, shard: SharedShard) -> Shard:
        """Gives the shard as its scorer must see it."""
        place = number, self._store.shards
        self._shards[number] = ShapingShard(self._settings, shard, place, lambda: self._router, self._meters)
        return cast(Shard, self._shards[number])

    def release(self, number: int) -> None:
        self._shards.pop(number, None)
        if reader := self._readers.pop(number, None):
            reader.feed.close()

    def follow_leader(self) -> None:
        self._frontier = frontier_of(self._store.leaders_note(CURSOR))
        if steady_clock() - self._shown_at >= SECOND:
            self._shown_at = steady_clock()
            self._store.show_offsets(
                {p: at for r in self._readers.values() for p, at in r.feed.offsets.items()}
            )

    def step(self, number: int) -> bool:
        """True if there was something to read."""
        if number not in self._readers:
            shard, share = (
                cast(SharedShard, self._shards[number]),
                Share(number, self._store.shards, self._store.ends),
            )
            if not (feed := open_share(self._settings, self._meters, shard, share, self._frontier)):
                return False
            self._readers[number] = InputReader(number, shard, feed, lambda: self._router)
        return self._readers[number].step(self._frontier or Frontier(START))

    def save(self, number: int) -> None:
        if reader := self._readers.get(number):
            reader.save()

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self._router = settings, Router(settings, self._store.shards)
        for reader in self._readers.values():
            reader.feed.reconfigure(settings)
        for shard in self._shards.values():
            shard.reconfigure(settings)
