"""Where each kind of store keeps past incidents and their charts."""

from contextlib import ExitStack, closing

from kafka import KafkaAdminClient

from monitor.config.settings import Settings
from monitor.kafka.broadcast import Broadcast
from monitor.kafka.connect import connect
from monitor.kafka.topics import charts_layout, ensure
from monitor.metrics.live import LiveState
from monitor.store.contract import Store
from monitor.store.embedded import EmbeddedStore
from monitor.web.archive import MEGABYTE, RETENTION, Archive
from monitor.web.recorder import Describe, Recorder


def open_recorder(
    settings: Settings, store: Store, live: LiveState, describe: Describe, stack: ExitStack
) -> Recorder:
    """With the Kafka store they are in a topic, which each replica copies into a temporary file."""
    megabytes = settings.state.chart_megabytes
    if isinstance(store, EmbeddedStore):
        recorder = Recorder(live, Archive(store.directory / "charts.db", megabytes), describe)
    else:
        recorder = Recorder(live, Archive(None, megabytes), describe)
        with closing(connect(KafkaAdminClient, settings.kafka)) as admin:
            (topic,) = ensure(admin, charts_layout(settings.kafka.group, RETENTION, megabytes * MEGABYTE))
        broadcast = Broadcast(settings.kafka, topic, 0, lambda read: recorder.receive(read.value or b""))
        recorder.share = stack.enter_context(closing(broadcast)).send
    recorder.start()
    return stack.enter_context(closing(recorder))
