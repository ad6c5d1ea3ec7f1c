"""The Kafka header in which a registry's serializers may put what otherwise starts the value."""

from kafka.consumer.fetcher import ConsumerRecord

SCHEMA_HEADER = "__value_schema_id"


def with_schema_id(record: ConsumerRecord) -> bytes:
    """The record's value, after that header's if it has one."""
    if record.value is None or not record.headers:
        return record.value or b""
    return (dict(record.headers).get(SCHEMA_HEADER) or b"") + record.value
