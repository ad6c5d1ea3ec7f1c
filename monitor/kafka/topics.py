"""The topics of the Kafka store."""

import logging
import time
from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors

from monitor.config.kafka import Kafka
from monitor.core.clock import DAY, HOUR, steady_clock
from monitor.core.errors import MonitorError
from monitor.kafka.connect import administering

log = logging.getLogger(__name__)

_ASK_SECONDS = 0.2
_SEGMENTS = {"segment.bytes": str(64 << 20)}
"""Confluent Cloud refuses less than 50 MiB."""
_LOG = _SEGMENTS | {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_TABLE = _SEGMENTS | {"cleanup.policy": "compact", "segment.ms": str(HOUR)}
_MAIL = {"cleanup.policy": "delete", "retention.ms": str(HOUR), "segment.ms": str(HOUR)}


class Layout(NamedTuple):
    partitions: int
    configs: dict[str, str]

    @property
    def trimmed(self) -> bool:
        return self.configs is _LOG

    @property
    def request(self) -> dict[str, object]:
        return {"num_partitions": self.partitions, "configs": self.configs}


def layouts(group: str, shards: int) -> dict[str, Layout]:
    return {
        f"{group}-points": Layout(shards, _LOG),
        f"{group}-snapshots": Layout(shards, _TABLE),
        f"{group}-shaping": Layout(shards, _LOG),
        f"{group}-places": Layout(shards, _TABLE),
        f"{group}-events": Layout(1, _LOG),
        f"{group}-state": Layout(1, _TABLE),
        f"{group}-requests": Layout(1, _MAIL),
    }


def charts_layout(group: str, age: int, size: int) -> dict[str, Layout]:
    """It is not among the `layouts`: it expires by itself, and stays when the state is replaced."""
    limits = {"retention.ms": str(age), "retention.bytes": str(size), "segment.ms": str(DAY)}
    return {f"{group}-charts": Layout(1, _SEGMENTS | {"cleanup.policy": "delete"} | limits)}


def roles(shards: int) -> list[str]:
    """The writers, each of which has the transactional id `GROUP-ROLE`."""
    return ["leader", *(f"shard-{number}" for number in range(shards))]


def wait_until_stopped(kafka: Kafka) -> int:
    """The number of shards that the group's store has, or 0. Raises MonitorError if a monitor runs."""
    deadline, points = steady_clock() + 2 * kafka.timeout, f"{kafka.group}-points"
    with administering(kafka, f"look at the group {kafka.group}") as admin:
        while obstacle := _in_use(admin, kafka.group):  # the dead linger a while
            if steady_clock() > deadline:
                raise MonitorError(obstacle)
            time.sleep(_ASK_SECONDS)
        return len(admin.describe_topics([points])[0]["partitions"]) if points in admin.list_topics() else 0


def _in_use(admin: KafkaAdminClient, group: str) -> str | None:
    try:
        members = admin.describe_groups([group])[group]["members"]
    except errors.GroupIdNotFoundError:
        return None
    except errors.RetriableError as error:
        return f"Kafka cannot say whether a monitor is running in the group {group}: {error}"
    return f"a monitor is running in the group {group}; stop it first" if members else None


def delete_store(kafka: Kafka) -> None:
    names = layouts(kafka.group, 1).keys()
    with administering(kafka, "delete the store's topics") as admin:
        admin.delete_topics(sorted(names & set(admin.list_topics())))
        while names & set(admin.list_topics()):
            time.sleep(_ASK_SECONDS)


def make_store(kafka: Kafka, shards: int) -> int:
    """Make the topics that are missing. Gives the number of shards, which those that exist decide."""
    points = f"{kafka.group}-points"
    with administering(kafka, "create the store's topics") as admin:
        found = ensure(admin, {points: Layout(shards, _LOG)})[points]
        sizes = ensure(admin, layouts(kafka.group, found))
    for topic in (f"{kafka.group}-{name}" for name in ("snapshots", "shaping", "places")):
        if sizes[topic] != found:
            raise MonitorError(f"{points} and {topic} must keep equal numbers of partitions")
    if found != shards:
        log.warning(
            "state.shards is ignored, as the topics exist; see `monitor state`", extra={"shards": found}
        )
    return found


def trim(kafka: Kafka, partition: TopicPartition, before: int) -> None:
    try:
        with administering(kafka, f"trim {partition.topic}") as admin:
            admin.delete_records({partition: before}, int(kafka.timeout))
    except MonitorError as error:
        log.warning("cannot trim a log, so it grows", extra={"topic": partition.topic, "cause": error})


def ensure(admin: KafkaAdminClient, layouts: dict[str, Layout]) -> dict[str, int]:
    """Make the topics that are missing, with the broker's default replication. Gives their partitions."""
    try:
        for name in sorted(layouts.keys() - set(admin.list_topics())):
            with suppress(errors.TopicAlreadyExistsError):
                admin.create_topics({name: layouts[name].request})
        admin.wait_for_topics(list(layouts))
        return {topic["name"]: len(topic["partitions"]) for topic in admin.describe_topics(list(layouts))}
    except errors.KafkaError as error:
        cause = (
            "this user may not"
            if isinstance(error, errors.AuthorizationError)
            else " ".join(str(error).split())
        )
        raise MonitorError(f"cannot create the topics {', '.join(layouts)}: {cause}") from None
