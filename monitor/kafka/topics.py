"""The topics of the Kafka store."""

import logging
import time
from contextlib import closing, suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, OffsetSpec, TopicPartition
from kafka.errors import (
    AuthorizationError,
    GroupIdNotFoundError,
    KafkaError,
    RetriableError,
    TopicAlreadyExistsError,
)

from monitor.config.kafka import Kafka
from monitor.core.clock import HOUR, steady_clock
from monitor.core.errors import MonitorError
from monitor.kafka.connect import Unreachable, connect
from monitor.kafka.partitions import kafka_errors

log = logging.getLogger(__name__)

_ASK_SECONDS = 0.2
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


def charts_topic(group: str) -> str:
    """It is not among the `layouts`: it expires by itself, and stays when the state is replaced."""
    return f"{group}-charts"


def roles(shards: int) -> list[str]:
    """The writers, each of which has the transactional id `GROUP-ROLE`."""
    return ["leader", *(f"shard-{number}" for number in range(shards))]


def wait_until_stopped(kafka: Kafka) -> int:
    """The number of shards that the group's store has, or 0. Raises MonitorError if a monitor runs."""
    deadline, points = steady_clock() + 2 * kafka.timeout, f"{kafka.group}-points"
    with closing(connect(KafkaAdminClient, kafka)) as admin, kafka_errors(f"look at the group {kafka.group}"):
        while obstacle := _in_use(admin, kafka.group):  # the dead linger a while
            if steady_clock() > deadline:
                raise MonitorError(obstacle)
            time.sleep(_ASK_SECONDS)
        return len(admin.describe_topics([points])[0]["partitions"]) if points in admin.list_topics() else 0


def _in_use(admin: KafkaAdminClient, group: str) -> str | None:
    try:
        members = admin.describe_groups([group])[group]["members"]
    except GroupIdNotFoundError:
        return None
    except RetriableError as error:
        return f"Kafka cannot say whether a monitor is running in the group {group}: {error}"
    return f"a monitor is running in the group {group}; stop it first" if members else None


def delete_store(kafka: Kafka) -> None:
    names = layouts(kafka.group, 1).keys()
    with closing(connect(KafkaAdminClient, kafka)) as admin, kafka_errors("delete the store's topics"):
        admin.delete_topics(sorted(names & set(admin.list_topics())))
        while names & set(admin.list_topics()):
            time.sleep(_ASK_SECONDS)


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
