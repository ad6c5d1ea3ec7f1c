"""Asking Kafka, several times a second, where each partition ends.

A consumer's `poll` gives the same empty answer for a quiet topic and for a dead broker. Only a
round trip tells them apart, and proves that a partition has been read to its end.
"""

import difflib
import logging
import threading
from collections import deque
from contextlib import ExitStack, closing
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, TopicAuthorizationFailedError, UnknownTopicOrPartitionError

from monitor.config.kafka import Kafka
from monitor.core.clock import SECOND, steady_clock
from monitor.core.errors import MonitorError
from monitor.core.threads import supervise
from monitor.kafka.connect import connect

log = logging.getLogger(__name__)

_PROBE_SECONDS = 0.1, 0.5
_RETRY_SECONDS = 0.5
_METADATA_AGE = 5 * SECOND
_NO_LEADER = -1
_KEPT_SAMPLES = 100

Sample = tuple[int, dict[TopicPartition, int]]
"""The steady time of asking, and the ends of the partitions that have a leader."""


def probe_period(lateness: int) -> float:
    """Seconds. Each probe costs a millisecond or so, and delays no point by much of its wait."""
    return min(max(_PROBE_SECONDS[0], lateness / 30 / SECOND), _PROBE_SECONDS[1])


def describe(admin: KafkaAdminClient, topics: list[str]) -> tuple[dict[TopicPartition, bool], dict[str, str]]:
    """The topics' partitions, with whether each has a leader; and the topics' ids."""
    found, ids = {}, {}
    for topic in admin.describe_topics(topics):
        name = topic["name"]
        if topic["error_code"] == TopicAuthorizationFailedError.errno:
            raise MonitorError(f"Kafka does not let this user read the topic {name}")
        if topic["error_code"] == UnknownTopicOrPartitionError.errno or not topic["partitions"]:
            close = difflib.get_close_matches(name, admin.list_topics(), 1, 0.8)
            hint = f"; did you mean {close[0]}?" if close and close[0] != name else ""
            raise MonitorError(f"Kafka has no topic {name}{hint}")
        ids[name] = str(topic.get("topic_id"))
        for partition in topic["partitions"]:
            found[TopicPartition(name, partition["partition_index"])] = partition["leader_id"] != _NO_LEADER
    return found, ids


class Ends:
    """Raises MonitorError if the broker or a topic is wrong at the start; later it sets `fault`."""

    def __init__(self, kafka: Kafka, period: float = _PROBE_SECONDS[0]) -> None:
        self._samples: deque[Sample] = deque(maxlen=_KEPT_SAMPLES)
        self.fault: str | None = None
        self._kafka, self._period = kafka, period
        self._stopping = threading.Event()
        self._clients = ExitStack()
        try:
            self._connect()
        except BaseException as error:
            self._clients.close()
            if isinstance(error, KafkaError):
                raise MonitorError(self._describe(error)) from None
            raise
        supervise("kafka-ends", self._watch)

    def since(self, asked: int) -> list[Sample]:
        return [sample for sample in self._samples.copy() if sample[0] > asked]

    def close(self) -> None:
        self._stopping.set()

    def _connect(self) -> None:
        self._clients.close()
        options: dict[str, Any] = {"request_timeout_ms": int(self._kafka.timeout)}
        self._admin = self._clients.enter_context(closing(connect(KafkaAdminClient, self._kafka, **options)))
        self._look_up()
        self._consumer = connect(KafkaConsumer, self._kafka, isolation_level="read_committed", **options)
        self._clients.callback(self._consumer.close)

    def _look_up(self) -> None:
        self.partitions, self.topic_ids = describe(self._admin, self._kafka.topic_names)
        self._looked_up = steady_clock()

    def _watch(self) -> None:
        with self._clients:
            while True:
                try:
                    self._probe()
                except Exception as error:  # a partition that the client does not know is a KeyError
                    if not self.fault and not self._stopping.is_set():
                        log.warning("%s; trying again", self._describe(error))
                    self.fault = self._describe(error)
                if self._stopping.wait(_RETRY_SECONDS if self.fault else self._period):
                    return

    def _probe(self) -> None:
        if self.fault:
            self._connect()
        elif steady_clock() - self._looked_up > _METADATA_AGE:
            known = self.partitions
            self._look_up()
            if known.keys() != self.partitions.keys():
                self._connect()
        asked, led = steady_clock(), [partition for partition, led in self.partitions.items() if led]
        if self.partitions and not led:  # with Prometheus as the input there are none
            raise MonitorError("no partition of the input has a leader")
        self._samples.append((asked, self._consumer.end_offsets(led, int(self._kafka.timeout))))
        self.fault = None

    def _describe(self, error: Exception) -> str:
        if isinstance(error, MonitorError):
            return str(error)
        return f"Kafka at {','.join(self._kafka.addresses)} does not answer ({type(error).__name__})"
