"""Telling a message's format from its look, so that a refusal can name the right one."""

import re

from monitor.config.formats import FormatName

_GLANCE = 4096
_SIGNS: dict[FormatName, bytes] = {
    "otlp-json": rb'\s*+\{\s*+"resource(?:Metrics|_metrics)"',
    "telegraf": rb'\s*+[\[{].*"fields"\s*+:\s*+\{',
    "prometheus": rb'\s*+[\[{].*"__name__"\s*+:',
    "remote-write": rb".{0,64}?\x08__name__",
    "otlp": rb"\n[\x80-\xff]{0,4}[\x00-\x7f][\n\x12][\x80-\xff]{0,4}[\x00-\x7f][\n\x12]",
    "json": rb'\s*+(?:\[\s*+)?\{\s*+"',
    "influx": rb"(?:\s*+#[^\n]*+)*+\s*+(?:[^\s\\]|\\.)++ (?:[^\s=\\]|\\.)++=[-+.\d\"tTfF]",
    "graphite": rb"\s*+[!-~]++ [-+.\deE]++ -?[\d.]++\s*?(?:[\r\n]|\Z)",
}
_FOREIGN = (
    (re.compile(rb"\x1f\x8b"), "gzip data; let Kafka compress the batches instead"),
    (re.compile(rb"\x00\x00"), "Avro, Protobuf or JSON Schema; give the format's `type` and `registry`"),
    (re.compile(rb"# (?:HELP|TYPE) "), "Prometheus's scrape text, which is not supported"),
    (re.compile(rb'\s*+\{\s*+"resource(?:Spans|Logs)"'), "OTLP traces or logs, not metrics"),
)


def guess_format(payload: bytes) -> FormatName | None:
    start = payload[:_GLANCE]
    return next((name for name, sign in _SIGNS.items() if re.match(sign, start, re.DOTALL)), None)


def guess_foreign(payload: bytes) -> str | None:
    """What a message is, if it is of a well-known kind that no format reads."""
    return next((kind for sign, kind in _FOREIGN if sign.match(payload)), None)
