"""Working out, from a sample of a topic, the format that reads it."""

import re
from collections.abc import Iterator
from typing import Any, get_args

import msgspec

from monitor.check.fields import Fields
from monitor.check.finding import Finding
from monitor.config.formats import FORMAT_NAMES, Format, SchemaType
from monitor.config.server import Server
from monitor.config.settings import Settings
from monitor.config.types import one_line, read_value
from monitor.decode import Decoder, Malformed
from monitor.decode.records import records_in
from monitor.kafka.sample import TopicSample

_MOST = 0.9
"""The share of the sample that a format must read."""


def suggest_format(settings: Settings, topic: str, seen: TopicSample) -> Iterator[Finding]:
    """For a topic that cannot be read, or whose events are being read as metrics."""
    format, subject = settings.format_of(topic), f"topic {topic}"
    name = re.sub(r"\W+", "_", topic)
    if not seen.kept:
        return
    if not seen.unreadable:
        if not format.events and (records := _records(settings, format, seen)):
            fields = Fields(records)
            if fields.irregular:
                text = (
                    "its messages come at no steady step. If they are events, such as orders, "
                    "reading them as metrics gives no true counts or totals. This does:"
                )
                yield _finding(settings, topic, text, _reading(format.type) | fields.events(name))
        return
    for setting in _candidates(settings, format, seen, name):
        if _reads(settings, _format(setting, format), seen):
            yield _finding(settings, topic, "this configuration reads it:", setting)
            return
    if format.registry is None and seen.kept[0][1][:1] in (b"\0", b"\1"):
        text = "its messages name their schemas in a registry. Give its address like this, and check again:"
        yield Finding("note", subject, text, ['format: {type: avro, registry: "http://REGISTRY:8081"}'])


def _candidates(settings: Settings, format: Format, seen: TopicSample, name: str) -> Iterator[dict[str, Any]]:
    yield from ({"type": each} for each in FORMAT_NAMES)
    for kind in ("json", *get_args(SchemaType)):
        possible = format.registry or kind in ("json", "json-schema")
        if possible and (records := _records(settings, _format({"type": kind}, format), seen)):
            yield _reading(kind) | Fields(records).setting(name)


def _reading(kind: str) -> dict[str, Any]:
    return {} if kind in ("json", "prometheus") else {"type": kind}


def _format(setting: dict[str, Any], given: Format) -> Format:
    binary = setting.get("type") in ("avro", "protobuf")
    login = {"registry": given.registry, "subject": given.subject} if binary else {}
    return msgspec.convert(setting | login, Format, dec_hook=read_value)


def _records(settings: Settings, format: Format, seen: TopicSample) -> list[tuple[int, dict[str, Any]]]:
    if format.type not in ("json", *get_args(SchemaType)):
        return []
    records = records_in(seen.kept, format, settings.limits)
    return records if len(records) >= _MOST * len(seen.kept) else []


def _reads(settings: Settings, format: Format, seen: TopicSample) -> bool:
    decoder, refused = Decoder(format, settings.limits), 0
    for time, payload in seen.kept:
        try:
            decoder.add(payload, time)
        except Malformed:
            refused += 1
            if refused > (1 - _MOST) * len(seen.kept):
                return False
    return len(decoder) > 0


def _finding(settings: Settings, topic: str, text: str, setting: dict[str, Any]) -> Finding:
    """A registry's login is never shown."""
    registry, more = settings.format_of(topic).registry, []
    if setting.get("type") in ("avro", "protobuf") and isinstance(registry, Server):
        url = registry.url.reveal()
        if registry == Server(url=registry.url) and not re.search("[@?]", url):
            setting = {"type": setting["type"], "registry": url} | setting
        else:
            more = ["Keep your `registry` setting in that block."]
    value = setting["type"] if len(setting) == 1 and "type" in setting else setting
    alone = len(settings.kafka.topic_names) == 1 and topic not in settings.topic_formats
    line = f"format: {one_line(value)}" if alone else f"topic_formats: {one_line({topic: value})}"
    return Finding("note", f"topic {topic}", text, [line, *more])
