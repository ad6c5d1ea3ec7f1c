"""Membership of a consumer group, used only to learn which partitions are ours."""

import logging
import threading
from collections.abc import Collection
from functools import partial
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.errors import AuthorizationError, KafkaError

from monitor.config.kafka import Kafka
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.threads import supervise
from monitor.kafka.connect import Unreachable, connect

log = logging.getLogger(__name__)

_POLL = 500
_HEARTBEATS_A_SESSION = 6
_LONGEST_HEARTBEAT = 500
"""Only the answer to one tells a member that another has gone."""
_COMMIT_PERIOD = 2 * SECOND
_PATIENCE = 3
"""In time-outs: how long to go without proof of membership before joining afresh."""


class Membership(ConsumerRebalanceListener):
    """A thread that does nothing but poll, because the client discards a join that ends between polls.

    `instance` makes it a static member, which takes its own place at once after a crash.
    """

    def __init__(self, kafka: Kafka, topics: list[str], instance: str | None = None) -> None:
        self.assigned: frozenset[TopicPartition] | None = None
        """None while outside the group. It is kept through a rebalance, so that work goes on."""
        self.shared = False
        """Whether some of the topics' partitions went to another member."""
        self.offsets: dict[TopicPartition, int] = {}
        """These are committed, for the tools that watch a group's lag."""
        self.confirmed_at = NEVER
        """The latest steady time at which `assigned` is known to have been right."""
        self.forbidden = False
        """Whether Kafka refused the last attempt to join for want of a right."""
        self._kafka = kafka
        self._topics = topics
        self._options: dict[str, Any] = {
            "group_id": kafka.group,
            "group_instance_id": instance,
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "partition_assignment_strategy": [StickyPartitionAssignor],
            "session_timeout_ms": int(kafka.timeout),
            "heartbeat_interval_ms": min(kafka.timeout // _HEARTBEATS_A_SESSION, _LONGEST_HEARTBEAT),
        }
        self._stopping = threading.Event()
        self._thread = supervise("kafka-group", self._belong)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(2)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self.assigned, self.forbidden, self.confirmed_at = frozenset(assigned), False, steady_clock()

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        """Most come straight back. Those that do not are fenced by their next holder."""

    def on_partitions_lost(self, lost: Collection[TopicPartition]) -> None:
        self.assigned, self.confirmed_at = None, NEVER

    def _belong(self) -> None:
        while not self._stopping.is_set():
            try:
                self._consumer = connect(KafkaConsumer, self._kafka, **self._options)
                try:
                    self._consumer.subscribe(self._topics, listener=self)
                    self._partition_count()  # or the first round may share out nothing, as to a standby
                    self._poll()
                finally:
                    self._consumer.close(autocommit=False, timeout_ms=SECOND)
            except (KafkaError, Unreachable, OSError) as error:
                log.warning(
                    "cannot join the consumer group", extra={"group": self._kafka.group, "cause": error}
                )
                self.assigned, self.shared = None, False
                self.forbidden = isinstance(error, AuthorizationError)
                self._stopping.wait(self._kafka.timeout / _HEARTBEATS_A_SESSION / SECOND)

    def _poll(self) -> None:
        """Only an accepted commit proves membership: the client can think itself stable when it is not."""
        due = began = steady_clock()
        while not self._stopping.is_set():
            self._consumer.poll(_POLL)
            if steady_clock() - max(began, self.confirmed_at) > _PATIENCE * self._kafka.timeout:
                raise KafkaError("the group has not confirmed this member")
            if self._consumer.group_metadata().state != "<stable>":
                self.shared = False
                continue
            known = self._partition_count()
            self.shared = self.assigned is not None and len(self.assigned) < known
            if steady_clock() >= due:
                due = steady_clock() + min(_COMMIT_PERIOD, self._kafka.timeout // 2)
                offsets = self.offsets.copy() or {TopicPartition(self._topics[0], 0): 0}
                marks = {partition: OffsetAndMetadata(at, "", -1) for partition, at in offsets.items()}
                self._consumer.commit_async(marks, partial(self._note_commit, steady_clock()))

    def _partition_count(self) -> int:
        return sum(len(self._consumer.partitions_for_topic(topic)) for topic in self._topics)

    def _note_commit(self, sent_at: int, offsets: object, outcome: object) -> None:
        if not isinstance(outcome, Exception):
            self.confirmed_at = max(self.confirmed_at, sent_at)
