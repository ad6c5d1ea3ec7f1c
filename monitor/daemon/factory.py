"""Choosing the daemon's store and feed from its settings."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import platformdirs
from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.daemon.feed import Feed
from monitor.daemon.kafka_feed import KafkaFeed
from monitor.daemon.meters import Meters
from monitor.daemon.prometheus_feed import PrometheusFeed
from monitor.daemon.shared_feed import SharedFeed
from monitor.daemon.warm_feed import WarmFeed, is_warming
from monitor.kafka.end_offsets import probe_period
from monitor.notify import check_receivers
from monitor.store.contract import Store
from monitor.store.embedded import EmbeddedStore
from monitor.store.replicated import ReplicatedStore

log = logging.getLogger(__name__)


def open_store(settings: Settings, persevere: Callable[[], bool]) -> Store:
    if settings.state.store == "kafka":
        period = probe_period(settings.pipeline.lateness)
        return ReplicatedStore(settings.kafka, settings.state.shards, probe_seconds=period)
    return EmbeddedStore(state_directory(settings), persevere)


def state_directory(settings: Settings) -> Path:
    return settings.state.directory or Path(
        platformdirs.user_state_dir("anomaly-monitor"), settings.kafka.group
    )


def open_feed(
    settings: Settings, store: Store, meters: Meters, checkpoint: bytes | None, cursor: bytes | None
) -> Feed:
    if settings.prometheus:
        return PrometheusFeed(settings.prometheus, checkpoint, cursor)
    if not is_warming(cursor):
        return _topics_feed(settings, store, meters, checkpoint, cursor)
    from_the_start = partial(_topics_feed, store=store, meters=meters, checkpoint=None, cursor=None)
    return WarmFeed(settings, checkpoint, from_the_start) if settings.warm_start else from_the_start(settings)


def _topics_feed(
    settings: Settings, store: Store, meters: Meters, checkpoint: bytes | None, cursor: bytes | None
) -> Feed:
    alone = partial(KafkaFeed, settings, meters, checkpoint, cursor)
    if isinstance(store, ReplicatedStore):
        return SharedFeed(settings, store.shards, store.inbox(), checkpoint, cursor, alone)
    return alone(store.identity if isinstance(store, EmbeddedStore) else None)


def reloaded(old: Settings, new: Settings) -> Settings:
    """The new settings, but for those that only a restart can change. Raises MonitorError if they are bad."""
    check_receivers(new)
    kept = replace(
        new,
        kafka=old.kafka,
        prometheus=old.prometheus and (new.prometheus or old.prometheus),
        state=replace(old.state, snapshot_interval=new.state.snapshot_interval),
        http=replace(new.http, listen=old.http.listen),
    )
    sections = ("kafka", "prometheus", "state", "http")
    if ignored := [name for name in sections if getattr(kept, name) != getattr(new, name)]:
        log.warning("some changes take effect only after a restart", extra={"sections": ignored})
    return kept
