"""Telegraf's two formats. Each holds measurements, which have tags, fields and a time."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from monitor.decode.decoder import Decoder, Texts, label_text, text_size
from monitor.decode.errors import Malformed, excerpt
from monitor.decode.json_decoder import NO_LABELS, JsonDecoder, Time, labels_of

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_LAST_BACKSLASH = rb"\\\\(?=[, ][^\\,= \n]++=)"
"""Telegraf and InfluxDB take a backslash literally, but some clients double one that ends a name."""
_BACKSLASH = rb"%s|\\[,= ]?" % _LAST_BACKSLASH
_NAME = rb"(?:[^\\,= \n]++|%s)++" % _BACKSLASH
_FIELD = rb"(%s)=(%s|[^\s,\"]++)" % (_NAME, _STRING)
_ANY_FIELD = rb"%s=(?:%s|[^\s,\"]++)" % (_NAME, _STRING)
_SERIES = rb"(?:[^\\ \n]++|%s)++" % _BACKSLASH
_POINT = rb"(%s) ++(%s(?:,%s)*+)(?: ++(\S++))?[ \t\r]*+(?=\n|\Z)" % (_SERIES, _ANY_FIELD, _ANY_FIELD)
_LINES = re.compile(rb"\s*+(?:#[^\n]*+|%s|([^\n]++))" % _POINT, re.DOTALL)
"""A comment; or series, fields and time; or else a bad line. A string may hold a line break."""
_FIELDS = re.compile(_FIELD + rb",?", re.DOTALL)
_PLAIN_FIELD = rb'[^\s\\,="]++=[-+.\deE]++[iu]?+'
_PLAIN_LINES = re.compile(rb"(?:[^\s\\#]++ %s(?:,%s)*+ \d++\n++)++" % (_PLAIN_FIELD, _PLAIN_FIELD))
"""Numbers and a time, with nothing escaped or quoted."""
_TO_COMMA = rb"(?:[^\\,]++|%s)" % _BACKSLASH
_TAG = re.compile(rb",(%s)=(%s*+)" % (_NAME, _TO_COMMA))
_TAGGED = re.compile(rb"(%s++)((?:,%s=%s*+)*+)" % (_TO_COMMA, _NAME, _TO_COMMA))
_ESCAPE = re.compile(rb"\\([,= ]|\\\Z)")
_STRING_ESCAPE = re.compile(rb'\\(["\\])')
_BOOLEANS = {
    **dict.fromkeys((b"t", b"T", b"true", b"True", b"TRUE"), True),
    **dict.fromkeys((b"f", b"F", b"false", b"False", b"FALSE"), False),
}
_QUOTE = ord('"')
_NUMBERS = (float, int, bool)


class _FieldDecoder(Decoder):
    """A measurement's name and tags stay as they were written, and find a field's key in a cache."""

    def parts(self, name: str, tags: bytes) -> tuple[str, dict[str, str]]:
        return name, labels_of(tags)

    def add_fields(self, name: str, tags: bytes, fields: dict[str, Any], time: int) -> None:
        """A measurement that has only texts that become labels counts as 1."""
        texts: Texts = ()
        if self.text_fields:
            named = sorted(self.text_fields.intersection(fields))
            texts = tuple((f, label_text(fields.pop(f))) for f in named if isinstance(fields[f], str | bool))
        if len(fields) > 1:
            self.spend(len(fields) * (len(name) + len(tags) + text_size(texts)))
        cells: list[str | float] = []
        for field, value in fields.items():
            if type(value) in _NUMBERS:
                cells += (key := self._keys[name, tags, field, texts], time, float(value))
                if field == "counter":
                    self.counters.add(key)
        self.cells += (self._keys[name, tags, "value", texts], time, 1.0) if texts and not cells else cells

    def key_of(self, identity: tuple[str, bytes, str, Texts]) -> str:
        """As Telegraf names a field for Prometheus."""
        name, tags, field, texts = identity
        name, labels = self.parts(name, tags)
        if field not in ("value", "gauge", "counter"):
            name = field if name == "prometheus" else f"{name}_{field}"
        return self.key(name, labels | dict(texts))


class Metric(msgspec.Struct):
    name: str = ""
    fields: dict[str, Any] | None = None
    tags: msgspec.Raw = NO_LABELS
    timestamp: Time = None
    metrics: list[msgspec.Raw] | None = None


class TelegrafDecoder(JsonDecoder, _FieldDecoder):
    """JSON: `{"name", "tags", "fields", "timestamp"}`, alone or under `metrics`."""

    def prepare(self) -> None:
        self.expect(Metric)

    def entry(self, metric: Metric, default_time: int) -> None:
        if metric.fields is not None and metric.name:
            time = default_time if metric.timestamp is None else self.time(metric.timestamp)
            self.add_fields(metric.name, bytes(metric.tags), metric.fields, time)
        elif metric.metrics is not None:
            self.each(metric.metrics, self._raw_entry, default_time)
        else:
            raise Malformed("malformed", "a Telegraf metric needs `name` and `fields`")


class InfluxDecoder(_FieldDecoder):
    """Line protocol: `cpu,host=a idle=97.5,cores=8i 1700000000000000000`. The name is among the tags."""

    def prepare(self) -> None:
        self._names = self.memo(_plain)

    def read(self, payload: bytes, default_time: int) -> None:
        lines = _LINES.finditer(payload.rstrip())  # a blank end would be searched again from each byte
        self.each(map(re.Match.groups, lines), self._line, default_time)

    def read_many(self, payloads: Sequence[bytes], default_times: Sequence[int]) -> bool:
        text = b"\n".join([*payloads, b""])
        if self.text_fields or not _PLAIN_LINES.fullmatch(text):
            return False
        words, known, names = text.split(), self._keys, self._names
        self.spend(text.count(b"=") * max(map(len, words[::3])))
        cells: list[str | float] = []
        for series, fields, time in zip(words[::3], words[1::3], self.times(words[2::3]), strict=True):
            for field in fields.split(b","):
                name, _, written = field.partition(b"=")
                cells += (key := known["", series, names[name], ()], time, float(written.rstrip(b"iu")))
                if name == b"counter":
                    self.counters.add(key)
        self.cells += cells
        return True

    def _line(self, line: tuple[bytes, bytes, bytes, bytes], default_time: int) -> None:
        series, field_set, written_time, bad = line
        if bad:
            raise Malformed("malformed", f"{excerpt(bad)} is not line protocol")
        if not series:
            return
        time = self.time(written_time) if written_time else default_time
        fields: dict[str, Any] = {}
        for name, written in _FIELDS.findall(field_set):
            if written[0] == _QUOTE:
                if self.text_fields and self._names[name] in self.text_fields:
                    fields[self._names[name]] = _STRING_ESCAPE.sub(rb"\1", written[1:-1]).decode()
                continue
            try:
                value = float(written.rstrip(b"iu"))
            except ValueError:
                if written not in _BOOLEANS:
                    raise Malformed("malformed", f"the value {excerpt(written)} is not a number") from None
                value = _BOOLEANS[written]
            fields[self._names[name]] = value
        self.add_fields("", series, fields, time)

    def parts(self, name: str, tags: bytes) -> tuple[str, dict[str, str]]:
        if not (parts := _TAGGED.fullmatch(tags)):
            raise Malformed("malformed", f"{excerpt(tags)} is not a measurement with tags")
        return _plain(parts[1]), {_plain(label): _plain(value) for label, value in _TAG.findall(parts[2])}


def _plain(text: bytes) -> str:
    return (_ESCAPE.sub(rb"\1", text) if b"\\" in text else text).decode()
