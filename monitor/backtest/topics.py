"""What the input topics hold, as history to replay."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from monitor.backtest.query import POINT_BYTES, time_span
from monitor.backtest.text import minute
from monitor.config.kafka import Kafka
from monitor.config.settings import Settings
from monitor.core.errors import MonitorError
from monitor.decode import Decoder, Unavailable
from monitor.files.messages import Messages
from monitor.files.recording import Recording
from monitor.kafka.internals import with_schema_id
from monitor.kafka.sample import browsing


def read_topics(
    settings: Settings, names: Sequence[str], brokers: str | None, format: Any, since: str, until: str | None
) -> Recording:
    """The span is that of the records' own timestamps. They come in no order, so none ends the reading."""
    kafka = settings.kafka
    try:
        if brokers and Kafka(brokers=brokers).addresses != kafka.addresses:
            kafka = Kafka(brokers=brokers, topics=kafka.topics)  # a login is for the configured brokers alone
        kafka = replace(kafka, topics=tuple(names) or kafka.topics, dead_letter_topic=None)
        settings = replace(settings, kafka=kafka, format=format or settings.format)
    except ValueError as error:
        raise MonitorError(str(error)) from None
    (start, end), topics = time_span(since, until), kafka.topic_names
    decoders = {t: Decoder(settings.format_of(t), settings.limits, settings.text_fields) for t in topics}
    messages = Messages(", ".join(topics), topics[0])
    with browsing(kafka) as browser:
        firsts = browser.offsets_at(dict.fromkeys(browser.held, start))
        ranges = {name: range(firsts[name], held.stop) for name, held in browser.held.items()}
        for block in browser.blocks(ranges):
            topic, partition = block[0].topic, block[0].partition
            wanted = (
                each for each in block if start <= each.timestamp and not (until and each.timestamp > end)
            )
            records = [(record.offset, record.timestamp, with_schema_id(record)) for record in wanted]
            try:
                messages.add(decoders[topic], f"partition {partition} of {topic}, offset", records)
            except Unavailable as error:
                raise MonitorError(str(error)) from None
            if len(messages.recording) * POINT_BYTES > settings.limits.file_bytes:
                raise MonitorError("the topics give more than limits.file_bytes; use a shorter --since")
    recording = messages.finish()
    if not len(recording):
        raise MonitorError(f"{recording.source} has no points from {minute(start)} to {minute(end)} UTC")
    return recording
