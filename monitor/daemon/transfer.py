"""`monitor state`: between the Kafka store and a state directory."""

from contextlib import closing
from pathlib import Path

from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.daemon.leader import check_finished
from monitor.daemon.moving import Moved, is_empty, move
from monitor.kafka.topics import delete_store, wait_until_stopped
from monitor.store.embedded import EmbeddedStore
from monitor.store.replicated import ReplicatedStore


def export_state(settings: Settings, directory: Path) -> Moved:
    kafka = settings.kafka
    if not (shards := wait_until_stopped(kafka)):
        raise MonitorError(f"Kafka holds no state for the group {kafka.group}")
    with closing(EmbeddedStore(directory)) as target:
        if not is_empty(target):
            raise MonitorError(f"{directory} holds state already; name a new directory")
        with closing(ReplicatedStore(kafka, shards, join=False)) as source:
            return move(settings, source, target)


def import_state(settings: Settings, directory: Path, replace: bool) -> Moved:
    kafka, shards = settings.kafka, settings.state.shards
    if not (directory / "state.db").is_file():
        raise MonitorError(f"{directory} holds no state")
    with closing(EmbeddedStore(directory)) as source:
        if is_empty(source):
            raise MonitorError(f"{directory} holds no state")
        check_finished(source)
        if wait_until_stopped(kafka):
            if not replace:
                raise MonitorError(
                    f"Kafka holds state for the group {kafka.group}; export it if you need it, "
                    "and then give --replace to delete it"
                )
            delete_store(kafka)
        with closing(ReplicatedStore(kafka, shards, join=False)) as target:
            return move(settings, source, target)
