"""Trying a user's rights without changing anything.

A broker checks the right before it looks for what a request names. So each request here names a partition,
member or producer that does not exist, and only the kind of refusal matters.
"""

from typing import Literal, NamedTuple

from kafka import KafkaAdminClient
from kafka.errors import AuthorizationError, for_code
from kafka.protocol.admin import DeleteRecordsRequest
from kafka.protocol.consumer import FetchRequest, HeartbeatRequest
from kafka.protocol.producer import EndTxnRequest, ProduceRequest

from monitor.kafka.internals import exchange

_NO_PARTITION = 2**31 - 1
_NO_PRODUCER = 2**62
_BY_NAME = 12
"""Later versions of these requests name topics by id, which a topic that is yet to be made lacks."""


class Right(NamedTuple):
    operation: Literal["Read", "Write", "Delete", "Create"]
    resource: Literal["topic", "group", "transactional id"]
    name: str

    def __str__(self) -> str:
        return f"{self.operation} on the {self.resource} {self.name}"


def has_right(admin: KafkaAdminClient, right: Right) -> bool:
    return not issubclass(for_code(_error_code(admin, right)), AuthorizationError)


def _error_code(admin: KafkaAdminClient, right: Right) -> int:
    name = right.name
    match right.operation, right.resource:
        case _, "group":
            request = HeartbeatRequest(group_id=name, generation_id=0, member_id="check")
            return exchange(admin, request).error_code
        case _, "transactional id":
            request = EndTxnRequest(
                transactional_id=name, producer_id=_NO_PRODUCER, producer_epoch=0, committed=False
            )
            return exchange(admin, request).error_code
        case "Read", _:
            wanted = FetchRequest.FetchTopic.FetchPartition(partition=_NO_PARTITION, partition_max_bytes=1)
            topics = [FetchRequest.FetchTopic(topic=name, partitions=[wanted])]
            request = FetchRequest(replica_id=-1, topics=topics, max_version=_BY_NAME)
            return exchange(admin, request).responses[0].partitions[0].error_code
        case "Write", _:
            topic = ProduceRequest.TopicProduceData
            topics = [topic(name=name, partition_data=[topic.PartitionProduceData(_NO_PARTITION, b"")])]
            request = ProduceRequest(acks=1, topic_data=topics, max_version=_BY_NAME)
            return exchange(admin, request).responses[0].partition_responses[0].error_code
        case "Delete", _:
            topic = DeleteRecordsRequest.DeleteRecordsTopic
            topics = [topic(name=name, partitions=[topic.DeleteRecordsPartition(_NO_PARTITION, 0)])]
            request = DeleteRecordsRequest(topics=topics, timeout_ms=1000)
            return exchange(admin, request).topics[0].partitions[0].error_code
    answer = admin.create_topics({name: {"num_partitions": 1}}, validate_only=True, raise_errors=False)
    return answer["topics"][0]["error_code"]
