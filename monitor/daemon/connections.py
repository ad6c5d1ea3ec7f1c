"""The store, the archive of charts and the sources that the settings ask for."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import platformdirs

from monitor.config.settings import Settings
from monitor.daemon.meters import Meters
from monitor.daemon.reader import window
from monitor.daemon.sources.queries import QuerySource
from monitor.daemon.sources.source import BatchFeed, Intake, Source
from monitor.daemon.sources.topics import TopicSource
from monitor.daemon.sources.warm import WarmSource
from monitor.kafka.broadcast import Broadcast
from monitor.kafka.connect import administering
from monitor.kafka.end_offsets import Ends
from monitor.kafka.group import Membership
from monitor.kafka.reader import Share
from monitor.kafka.topics import charts_layout, ensure
from monitor.metrics.live import LiveState
from monitor.store.embedded import EmbeddedStore
from monitor.store.records import Store
from monitor.store.replicated import ReplicatedStore
from monitor.web.archive import MEGABYTE, RETENTION, Archive
from monitor.web.recorder import Describe, Recorder


def state_directory(settings: Settings) -> Path:
    default = Path(platformdirs.user_state_dir("anomaly-monitor"), settings.kafka.group)
    return settings.state.directory or default


class Connections:
    """They close with the stack. When the disk refuses a write, `persevere` says whether to try again."""

    store: Store

    def __init__(
        self, settings: Settings, feed: BatchFeed | None, persevere: Callable[[], bool], stack: ExitStack
    ) -> None:
        self._feed = feed
        kafka, shards, lateness = settings.kafka, settings.state.shards, settings.pipeline.lateness
        if settings.state.store == "kafka":
            shared = stack.enter_context(closing(ReplicatedStore(kafka, shards, lateness=lateness)))
            self.store, self._ends, self._group = shared, shared.ends, shared.group
            return
        self.store = own = stack.enter_context(closing(EmbeddedStore(state_directory(settings), persevere)))
        if kafka.topic_names and not feed:  # it joins the group to show its lag, and to notice a rival
            self._ends = stack.enter_context(closing(Ends(kafka, lateness)))
            self._group = stack.enter_context(closing(Membership(kafka, kafka.topic_names, own.identity)))

    def recorder(self, settings: Settings, live: LiveState, describe: Describe, stack: ExitStack) -> Recorder:
        """With the Kafka store the charts are in a topic, which each replica copies into a temporary file."""
        kafka, megabytes = settings.kafka, settings.state.chart_megabytes
        shared = settings.state.store == "kafka"
        file = None if shared else state_directory(settings) / "charts.db"
        recorder = Recorder(live, Archive(file, megabytes), describe)
        if shared:
            with administering(kafka, "create the topic of charts") as admin:
                (topic,) = ensure(admin, charts_layout(kafka.group, RETENTION, megabytes * MEGABYTE))
            broadcast = Broadcast(kafka, topic, 0, lambda read: recorder.receive(read.value or b""))
            recorder.share = stack.enter_context(closing(broadcast)).send
        recorder.start()
        return stack.enter_context(closing(recorder))

    def sources(self, settings: Settings, number: int, meters: Meters, intake: Intake) -> Iterator[Source]:
        """Each shard reads a share of the topics. Shard 0 also reads all else."""
        if self._feed:
            yield from [] if number else [self._feed.open(intake)]
            return
        if settings.kafka.topic_names:
            share, most = Share(number, self.store.shards, self._ends), window(self.store.shards)
            yield TopicSource(settings, intake, share, self._group, most, meters)
        if number or not (settings.kafka.topic_names and settings.warm_start):
            intake.place.warmed_to = None
        elif intake.place.warmed_to is not None:
            yield WarmSource(settings, intake)
        if settings.prometheus and not number:
            yield QuerySource(settings, intake)
