"""Asking Kafka, several times a second, where each partition ends.

A consumer's `poll` gives the same empty answer for a quiet topic and for a dead broker. Only a
round trip tells them apart, and proves that a partition has been read to its end.
"""

import difflib
import logging
import threading
from collections import deque
from contextlib import closing

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import TopicAuthorizationFailedError, UnknownTopicOrPartitionError

from monitor.config.kafka import Kafka
from monitor.core.clock import SECOND, steady_clock
from monitor.core.errors import MonitorError
from monitor.core.threads import supervise
from monitor.kafka.connect import administering, connect
from monitor.kafka.internals import Consumer

log = logging.getLogger(__name__)

_PROBE_SECONDS = 0.1, 0.5
_RETRY_SECONDS = 0.5
_METADATA_AGE = 5 * SECOND
_NO_LEADER = -1
_KEPT_SAMPLES = 100

Sample = tuple[int, dict[TopicPartition, int]]
"""The steady time of asking, and the ends of the partitions that have a leader."""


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


def look_up(kafka: Kafka, topics: list[str]) -> tuple[dict[TopicPartition, bool], dict[str, str]]:
    """`describe`, on a connection of its own."""
    with administering(kafka, "look up its topics") as admin:
        return describe(admin, topics)


class Ends:
    """Raises MonitorError if the broker or a topic is wrong at the start; later it sets `fault`."""

    def __init__(self, kafka: Kafka, lateness: int = 0) -> None:
        self._samples: deque[Sample] = deque(maxlen=_KEPT_SAMPLES)
        self.fault: str | None = None
        self._kafka = kafka
        self._period = min(max(_PROBE_SECONDS[0], lateness / 30 / SECOND), _PROBE_SECONDS[1])
        """Each probe costs a millisecond or so, and delays no point by much of its wait."""
        self._stopping = threading.Event()
        self.partitions, self.topic_ids = look_up(kafka, kafka.topic_names)
        supervise("kafka-ends", self._watch)

    def since(self, asked: int) -> list[Sample]:
        return [sample for sample in self._samples.copy() if sample[0] > asked]

    def close(self) -> None:
        self._stopping.set()

    def _watch(self) -> None:
        brokers = ",".join(self._kafka.addresses)
        while not self._stopping.is_set():
            try:
                self._probe()
            except Exception as error:  # a partition that the client does not know is a KeyError
                fault = str(error)
                if not isinstance(error, MonitorError):
                    fault = f"Kafka at {brokers} does not answer ({type(error).__name__})"
                if not self.fault and not self._stopping.is_set():
                    log.warning("%s; trying again", fault)
                self.fault = fault
                self._stopping.wait(_RETRY_SECONDS)

    def _probe(self) -> None:
        """Until the partitions change, since the consumer would not know the new ones."""
        kafka, topics, timeout = self._kafka, self._kafka.topic_names, int(self._kafka.timeout)
        with closing(connect(KafkaAdminClient, kafka, request_timeout_ms=timeout)) as admin:
            self.partitions, self.topic_ids = describe(admin, topics)
            known, looked_up = self.partitions.keys(), steady_clock()
            with closing(connect(Consumer, kafka, *topics, request_timeout_ms=timeout)) as consumer:
                while self.partitions.keys() == known:
                    asked, led = steady_clock(), [name for name, led in self.partitions.items() if led]
                    if known and not led:  # with Prometheus as the input there are none
                        raise MonitorError("no partition of the input has a leader")
                    self._samples.append((asked, consumer.end_offsets(led, timeout)))
                    self.fault = None
                    if self._stopping.wait(self._period):
                        return
                    if steady_clock() - looked_up > _METADATA_AGE:
                        (self.partitions, self.topic_ids), looked_up = describe(admin, topics), steady_clock()
