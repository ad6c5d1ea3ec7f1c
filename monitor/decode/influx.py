"""InfluxDB line protocol: `cpu,host=a idle=97.5,cores=8i 1700000000000000000`."""

import re
from collections.abc import Sequence

from monitor.decode.errors import Malformed, excerpt
from monitor.decode.reader import Reader, Texts, text_size

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_LAST_BACKSLASH = rb"\\\\(?=[, ][^\\,= \n]++=)"
"""Telegraf and InfluxDB take a backslash literally, but some clients double one that ends a name."""
_BACKSLASH = rb"%s|\\[,= ]?" % _LAST_BACKSLASH
_NAME = rb"(?:[^\\,= \n]++|%s)++" % _BACKSLASH
_FIELD = rb"(%s)=(%s|[^\s,\"]++)" % (_NAME, _STRING)
_ANY_FIELD = rb"%s=(?:%s|[^\s,\"]++)" % (_NAME, _STRING)
_SERIES = rb"(?:[^\\ \n]++|%s)++" % _BACKSLASH
_POINT = rb"(%s) ++(%s(?:,%s)*+)(?: ++(\S++))?[ \t\r]*+(?=\n|\Z)" % (_SERIES, _ANY_FIELD, _ANY_FIELD)
_LINES = re.compile(rb"\s*+(?:#[^\n]*+|%s|([^\n]++)|\Z)" % _POINT, re.DOTALL)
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
    **dict.fromkeys((b"t", b"T", b"true", b"True", b"TRUE"), 1.0),
    **dict.fromkeys((b"f", b"F", b"false", b"False", b"FALSE"), 0.0),
}
_QUOTE = ord('"')

_Fields = list[tuple[bytes, bytes]]


class InfluxReader(Reader):
    def prepare(self) -> None:
        self._series = self.memo(self._field_series)

    def read(self, payload: bytes, default_time: int) -> None:
        self.each(map(re.Match.groups, _LINES.finditer(payload)), self._line, default_time)

    def read_many(self, payloads: Sequence[bytes], default_times: Sequence[int]) -> bool:
        text = b"\n".join([*payloads, b""])
        if self.text_fields or not _PLAIN_LINES.fullmatch(text):
            return False
        words, known, counters, self.spent = text.split(), self._series, set(), 0
        self.spend(text.count(b"=") * max(map(len, words[::3])))
        cells: list[str | float] = []
        for series, fields, time in zip(words[::3], words[1::3], self.times(words[2::3]), strict=True):
            for field in fields.split(b","):
                name, _, written = field.partition(b"=")
                key, counter = known[series, name, ()]
                cells += (key, time, float(written.rstrip(b"iu")))
                if counter:
                    counters.add(key)
        self.cells += cells
        self.counters |= counters
        return True

    def _line(self, line: tuple[bytes, bytes, bytes, bytes], default_time: int) -> None:
        series, field_set, written_time, bad = line
        if bad:
            raise Malformed("malformed", f"{excerpt(bad)} is not line protocol")
        if not series:
            return
        time = self.time(written_time) if written_time else default_time
        fields = _FIELDS.findall(field_set)
        fields, texts = self._without_texts(fields) if self.text_fields else (fields, ())
        if len(fields) > 1:
            self.spend(len(fields) * (len(series) + text_size(texts)))
        known = self._series
        cells: list[str | float] = []
        for field, written in fields:
            if written[0] == _QUOTE:
                continue
            try:
                value = float(written.rstrip(b"iu"))
            except ValueError:
                if written not in _BOOLEANS:
                    raise Malformed("malformed", f"the value {excerpt(written)} is not a number") from None
                value = _BOOLEANS[written]
            key, counter = known[series, field, texts]
            cells += (key, time, value)
            if counter:
                self.counters.add(key)
        if texts and not cells:
            cells += (known[series, b"value", texts][0], time, 1.0)
        self.cells += cells

    def _without_texts(self, fields: _Fields) -> tuple[_Fields, Texts]:
        others, texts = [], []
        for field, written in fields:
            if written[0] == _QUOTE and _plain(field) in self.text_fields:
                texts.append((_plain(field), _STRING_ESCAPE.sub(rb"\1", written[1:-1]).decode()))
            elif written in _BOOLEANS and _plain(field) in self.text_fields:
                texts.append((_plain(field), "true" if _BOOLEANS[written] else "false"))
            else:
                others.append((field, written))
        return others, tuple(texts)

    def _field_series(self, identity: tuple[bytes, bytes, Texts]) -> tuple[str, bool]:
        series, field, texts = identity
        if not (parts := _TAGGED.fullmatch(series)):
            raise Malformed("malformed", f"{excerpt(series)} is not a measurement with tags")
        labels = {_plain(label): _plain(value) for label, value in _TAG.findall(parts[2])}
        return self.field_series(_plain(parts[1]), _plain(field), labels | dict(texts))


def _plain(text: bytes) -> str:
    return (_ESCAPE.sub(rb"\1", text) if b"\\" in text else text).decode()
