"""Telling a message's format from its look, so that a refusal can name the right one."""

import re
from typing import get_args

from monitor.config.formats import Format, FormatName, SchemaType
from monitor.decode.errors import Malformed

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
    alike = likely == expected or {likely, expected} == {"json", "prometheus"}  # one reader serves both
    if likely and not alike and not (own_shape and likely == "telegraf"):
        detail = f"the message looks like {likely}, not {expected}: set the format to {likely} ({fault})"
        return Malformed("wrong_format", detail)
    if alike and expected == "json" and not own_shape and re.search("`name`|`value`", fault.detail):
        advice = "JSON of another shape needs format.mapping, or format.events"
        return Malformed(fault.reason, f"{fault}; {advice}")
    return fault
