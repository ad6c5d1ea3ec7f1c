"""The store and the sources that the settings ask for."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import platformdirs

from monitor.config.settings import Settings
from monitor.daemon.meters import Meters
from monitor.daemon.reader import Opener, window
from monitor.daemon.sources.queries import QuerySource
from monitor.daemon.sources.source import BatchFeed, Place
from monitor.daemon.sources.topics import TopicSource
from monitor.daemon.sources.warm import WarmSource
from monitor.kafka.end_offsets import Ends, probe_period
from monitor.kafka.group import Membership
from monitor.kafka.reader import Share
from monitor.store.contract import Store
from monitor.store.embedded import EmbeddedStore
from monitor.store.replicated import ReplicatedStore


def state_directory(settings: Settings) -> Path:
    default = Path(platformdirs.user_state_dir("anomaly-monitor"), settings.kafka.group)
    return settings.state.directory or default


class Connections:
    """They close with the stack. When the disk refuses a write, `persevere` says whether to try again."""

    store: Store

    def __init__(
        self, settings: Settings, feed: BatchFeed | None, persevere: Callable[[], bool], stack: ExitStack
    ) -> None:
        kafka, period, self._feed = settings.kafka, probe_period(settings.pipeline.lateness), feed
        if settings.state.store == "kafka":
            shared = stack.enter_context(closing(ReplicatedStore(kafka, settings.state.shards, True, period)))
            self.store, self._ends, self._group = shared, shared.ends, shared.group
            return
        self.store = own = stack.enter_context(closing(EmbeddedStore(state_directory(settings), persevere)))
        if kafka.topic_names and not feed:  # it joins the group to show its lag, and to notice a rival
            self._ends = stack.enter_context(closing(Ends(kafka, period)))
            self._group = stack.enter_context(closing(Membership(kafka, kafka.topic_names, own.identity)))

    def sources(self, settings: Settings, number: int, meters: Meters, place: Place) -> list[Opener]:
        """Each shard reads a share of the topics. Shard 0 also reads all else."""
        if self._feed:
            return [] if number else [self._feed.open]
        openers: list[Opener] = []
        if settings.kafka.topic_names:
            share, most = Share(number, self.store.shards, self._ends), window(self.store.shards)
            openers.append(lambda intake: TopicSource(settings, intake, share, self._group, most, meters))
        if number or not (openers and settings.warm_start):
            place.warmed_to = None
        elif place.warmed_to is not None:
            openers.append(partial(WarmSource, settings))
        return openers + ([partial(QuerySource, settings)] if settings.prometheus and not number else [])
