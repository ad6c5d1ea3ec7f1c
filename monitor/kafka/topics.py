"""The topics of the Kafka store."""

import logging
from contextlib import closing, suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.errors import AuthorizationError, KafkaError, TopicAlreadyExistsError

from monitor.config.kafka import Kafka
from monitor.core.clock import HOUR
from monitor.core.errors import MonitorError
from monitor.kafka.connect import Unreachable, connect
from monitor.kafka.partitions import kafka_errors

log = logging.getLogger(__name__)

_LOG = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "segment.bytes": str(64 << 20),
}
_TABLE = {"cleanup.policy": "compact", "segment.bytes": str(64 << 20), "segment.ms": str(HOUR)}
_MAIL = {"cleanup.policy": "delete", "retention.ms": str(HOUR), "segment.ms": str(HOUR)}


class Layout(NamedTuple):
    partitions: int
    configs: dict[str, str]

    @property
    def trimmed(self) -> bool:
        return self.configs is _LOG


def layouts(group: str, shards: int) -> dict[str, Layout]:
    return {
        f"{group}-points": Layout(shards, _LOG),
        f"{group}-snapshots": Layout(shards, _TABLE),
        f"{group}-reports": Layout(1, _LOG),
        f"{group}-events": Layout(1, _LOG),
        f"{group}-state": Layout(1, _TABLE),
        f"{group}-requests": Layout(1, _MAIL),
    }


class Topics:
    """Makes those that are missing, with the broker's default replication."""

    def __init__(self, kafka: Kafka, shards: int) -> None:
        self._kafka = kafka
        self.points, self.snapshots = f"{kafka.group}-points", f"{kafka.group}-snapshots"
        self.events = TopicPartition(f"{kafka.group}-events", 0)
        self.reports = TopicPartition(f"{kafka.group}-reports", 0)
        self.state = TopicPartition(f"{kafka.group}-state", 0)
        self.requests = TopicPartition(f"{kafka.group}-requests", 0)
        with closing(connect(KafkaAdminClient, kafka)) as admin:
            sizes = _ensure(admin, layouts(kafka.group, shards))
        self.shards = sizes[self.points]
        if sizes[self.snapshots] != self.shards:
            raise MonitorError(f"{self.points} and {self.snapshots} must keep equal numbers of partitions")
        if self.shards != shards:
            log.warning(
                "state.shards is ignored, as the topics exist; see `monitor state`",
                extra={"shards": self.shards},
            )

    def end(self, partition: TopicPartition) -> int:
        """Past every record, finished or not."""
        with (
            closing(connect(KafkaAdminClient, self._kafka)) as admin,
            kafka_errors(f"read {partition.topic}"),
        ):
            return admin.list_partition_offsets({partition: OffsetSpec.LATEST})[partition].offset

    def trim(self, partition: TopicPartition, before: int) -> None:
        try:
            with closing(connect(KafkaAdminClient, self._kafka)) as admin:
                admin.delete_records({partition: before}, int(self._kafka.timeout))
        except (KafkaError, Unreachable) as error:
            log.warning("cannot trim a log, so it grows", extra={"topic": partition.topic, "cause": error})


def _ensure(admin: KafkaAdminClient, layouts: dict[str, Layout]) -> dict[str, int]:
    try:
        for name in sorted(layouts.keys() - set(admin.list_topics())):
            partitions, configs = layouts[name]
            with suppress(TopicAlreadyExistsError):
                admin.create_topics({name: {"num_partitions": partitions, "configs": configs}})
        admin.wait_for_topics(list(layouts))
        return {topic["name"]: len(topic["partitions"]) for topic in admin.describe_topics(list(layouts))}
    except KafkaError as error:
        cause = "this user may not" if isinstance(error, AuthorizationError) else " ".join(str(error).split())
        raise MonitorError(f"cannot create the topics {', '.join(layouts)}: {cause}") from None
