"""Why a message is refused, and which format it looks like, so that a refusal can name the right one."""

import re
from itertools import islice
from typing import Literal, get_args

from google.protobuf import json_format, message

from monitor.config.formats import Format, FormatName, SchemaType
from monitor.core.errors import MonitorError
from monitor.core.text import printable

Reason = Literal[
    "malformed",
    "wrong_format",
    "bad_time",
    "too_large",
    "too_deep",
    "too_many_labels",
    "label_too_long",
    "unknown_schema",
]
_LONGEST_DETAIL = 300
_LONGEST_EXCERPT = 60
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
_FOREIGN = {
    "gzip data; let Kafka compress the batches instead": rb"\x1f\x8b",
    "Avro, Protobuf or JSON Schema; give the format's `type` and `registry`": rb"\x00\x00",
    "Prometheus's scrape text, which is not supported": rb"# (?:HELP|TYPE) ",
    "OTLP traces or logs, not metrics": rb'\s*+\{\s*+"resource(?:Spans|Logs)"',
}


class Malformed(Exception):
    """`reason` is a metric's label; `detail` is one printable line for a person."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason = reason
        self.detail = printable(detail[:_LONGEST_DETAIL])
        super().__init__(reason, self.detail)

    def __str__(self) -> str:
        return self.detail


class Unavailable(MonitorError):
    """Something that is needed to read a message cannot be had now. The message must be read again later."""

    offset = 0
    """The message's, if it was one of several."""


FAULTS = (Malformed, ValueError, OverflowError, RecursionError, message.DecodeError, json_format.ParseError)
"""What bad input raises. Errors of JSON and of UTF-8 are ValueErrors."""


def as_malformed(fault: Exception) -> Malformed:
    if isinstance(fault, Malformed):
        return fault
    if isinstance(fault, RecursionError):
        return Malformed("too_deep", "the message is nested too deeply")
    return Malformed("malformed", "the text is not UTF-8" if isinstance(fault, UnicodeError) else str(fault))


def excerpt(value: object) -> str:
    """The start of something that a message held, quoted."""
    if isinstance(value, list):
        return "[...]"
    if isinstance(value, dict):
        return f"an object with {excerpt(', '.join(islice(value, _LONGEST_EXCERPT)))}"
    text = value[: _LONGEST_EXCERPT + 1].decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text[:_LONGEST_EXCERPT] + ("..." if len(text) > _LONGEST_EXCERPT else ""))


def guess_format(payload: bytes) -> FormatName | None:
    start = payload[:_GLANCE]
    return next((name for name, sign in _SIGNS.items() if re.match(sign, start, re.DOTALL)), None)


def with_hint(fault: Malformed, payload: bytes, format: Format) -> Malformed:
    """The fault of a message that was refused whole, with the setting that may read it."""
    if fault.reason not in ("malformed", "bad_time") or format.type in get_args(SchemaType):
        return fault
    if foreign := next((kind for kind, sign in _FOREIGN.items() if re.match(sign, payload)), None):
        return Malformed("wrong_format", f"the message looks like {foreign}")
    likely, expected, own_shape = guess_format(payload), format.type, format.mapping or format.events
    alike = likely == expected or {likely, expected} == {"json", "prometheus"}  # one decoder serves both
    if likely and not alike and not (own_shape and likely == "telegraf"):
        detail = f"the message looks like {likely}, not {expected}: set the format to {likely} ({fault})"
        return Malformed("wrong_format", detail)
    if alike and expected == "json" and not own_shape and re.search("`name`|`value`", fault.detail):
        advice = "JSON of another shape needs format.mapping, or format.events"
        return Malformed(fault.reason, f"{fault}; {advice}")
    return fault
