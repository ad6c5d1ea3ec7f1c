"""What Prometheus or the input topics hold, as history to replay."""

from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any

from msgspec.structs import replace

from monitor.backtest.summary import minute
from monitor.config.kafka import Kafka
from monitor.config.server import UNNAMED, Prometheus, name_queries
from monitor.config.settings import Settings
from monitor.config.types import Secret
from monitor.core.clock import MINUTE, SECOND, from_rfc3339, parse_duration, wall_clock
from monitor.core.errors import MonitorError
from monitor.decode import Unavailable
from monitor.files.messages import add_messages
from monitor.files.recording import Recording
from monitor.kafka.internals import with_schema_id
from monitor.kafka.sample import browsing, decoders
from monitor.prometheus.client import Client
from monitor.prometheus.queries import Queries

_POINT_BYTES = 20
Span = tuple[str, str | None]
"""`--since` and `--until`."""


def read_query(
    settings: Settings, promql: Sequence[str], url: str | None, step: str | None, span: Span
) -> Recording:
    """Takes the options as the user wrote them. With no `promql`, it reads the configured queries."""
    source = settings.prometheus
    try:
        server = _server(settings, url)
        queries = source.named_queries if source and not promql else name_queries(promql)
        interval = parse_duration(step) if step else source.step if source else MINUTE
    except ValueError as error:
        raise MonitorError(str(error)) from None
    if interval < SECOND:
        raise MonitorError("--step is at least 1s")
    start, end = _time_span(*span)
    start += -start % interval  # so that a later run's points fall in line with this one's
    recording, faults = Recording("the query", UNNAMED), dict[str, None]()
    with Client(server) as client:
        client.on_incomplete = lambda fault: faults.setdefault(f"{fault}; some points may be missing")
        for batch in Queries(client, queries).chunks(start, end, interval):
            recording.add(batch)
            _check_size(recording, settings, "a longer --step or less time")
    recording.notes += faults
    return recording.finish(f" from {minute(start)} to {minute(end)} UTC")


def read_topics(
    settings: Settings, names: Sequence[str], brokers: str | None, format: Any, span: Span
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
    (start, end), topics = _time_span(*span), kafka.topic_names
    decoder_of = decoders(settings)
    recording = Recording(", ".join(topics), topics[0])
    with browsing(kafka) as browser:
        firsts = browser.offsets_at(dict.fromkeys(browser.held, start))
        ranges = {name: range(firsts[name], held.stop) for name, held in browser.held.items()}
        for block in browser.blocks(ranges):
            topic, partition = block[0].topic, block[0].partition
            wanted = (each for each in block if start <= each.timestamp <= (end if span[1] else inf))
            records = [(record.offset, record.timestamp, with_schema_id(record)) for record in wanted]
            place = f"partition {partition}" + f" of {topic}" * (len(topics) > 1)
            try:
                add_messages(recording, decoder_of[topic], f"{place}, offset", records)
            except Unavailable as error:
                raise MonitorError(str(error)) from None
            _check_size(recording, settings, "a shorter --since")
    return recording.finish(f" from {minute(start)} to {minute(end)} UTC")


def _check_size(recording: Recording, settings: Settings, remedy: str) -> None:
    if len(recording) * _POINT_BYTES > settings.limits.file_bytes:
        raise MonitorError(f"{recording.source} gives more than limits.file_bytes; use {remedy}")


def _server(settings: Settings, url: str | None) -> Prometheus:
    """The configured credentials go to the configured server alone."""
    for configured in (settings.prometheus, settings.warm_start):
        if configured and (not url or configured.url == Secret(url)):
            return configured
    if not url:
        raise ValueError("--query needs --prometheus URL, or `prometheus` in the configuration")
    return Prometheus(url=Secret(url))


def _time_span(since: str, until: str | None) -> tuple[int, int]:
    end = _time(until, "--until", wall_clock()) if until else wall_clock()
    start = _time(since, "--since", end)
    if start >= end:
        raise MonitorError("--since must come before --until")
    return start, end


def _time(written: str, option: str, reference: int) -> int:
    with suppress(ValueError):
        return max(0, reference - parse_duration(written))
    try:
        return from_rfc3339(written)
    except ValueError:
        raise MonitorError(f"{option} is a duration like 3w or a time like 2024-03-14T09:00:00Z") from None
