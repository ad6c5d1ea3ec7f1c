"""The native format, and what all JSON formats share: the limit on nesting, lists, and bare NaN."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.jit import kernel
from monitor.decode.decoder import Decoder, Texts, label_text, number
from monitor.decode.errors import Malformed

_NOT_OPENING = bytes(set(range(256)) - set(b"[{"))
_QUOTE, _BACKSLASH, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\[]{}'
_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_RAW_ENTRIES = msgspec.json.Decoder(list[msgspec.Raw])
_LABELS = msgspec.json.Decoder(dict[str, Any] | None)

NO_LABELS = msgspec.Raw(b"null")
Time = int | float | str | None


class JsonDecoder(Decoder):
    """A message is one entry or a list of them."""

    def expect(self, entry: Any, strict: bool = True) -> None:
        """Name the type of an entry. Unless `strict`, numbers may come in quotes."""
        message = Any if entry is Any else entry | list[entry]
        self._parse: Callable[[Any], Any] = msgspec.json.Decoder(message, strict=strict).decode
        self._parse_entry: Callable[[Any], Any] = msgspec.json.Decoder(entry, strict=strict).decode

    def entry(self, entry: Any, default_time: int) -> None:
        raise NotImplementedError

    def read(self, payload: bytes, default_time: int) -> None:
        deepest = self.limits.nesting
        if (
            len(payload.translate(None, _NOT_OPENING)) > deepest
            and _depth(np.frombuffer(payload, np.uint8)) > deepest
        ):
            raise Malformed("too_deep", f"the message is nested deeper than limits.nesting, {deepest}")
        try:
            message = self._parse(payload)
        except msgspec.DecodeError:
            if b"NaN" in payload or b"Infinity" in payload:  # not JSON, but Python and Java write them
                payload = _STRING_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", payload)
            entries = _RAW_ENTRIES.decode(payload) if payload.lstrip()[:1] == b"[" else [payload]
            self.each(entries, self._raw_entry, default_time)
            return
        if type(message) is list:
            self.each(message, self.entry, default_time)
        else:
            self.entry(message, default_time)

    def parse_many(self, payloads: Sequence[bytes]) -> list[Any]:
        """One entry for each message. Raises one of FAULTS."""
        if _depth(np.frombuffer(b"".join(payloads), np.uint8)) > self.limits.nesting:
            raise RecursionError
        return list(map(self._parse_entry, payloads))

    def _raw_entry(self, raw: msgspec.Raw | bytes, default_time: int) -> None:
        self.entry(self._parse_entry(raw), default_time)


def labels_of(raw: bytes) -> dict[str, str]:
    try:
        labels = _LABELS.decode(raw) or {}
    except msgspec.ValidationError as error:
        raise Malformed("malformed", f"labels: {error}") from None
    return {label: label_text(value) for label, value in labels.items()}


@kernel
def _depth(text: NDArray[np.uint8]) -> int:
    depth = deepest = 0
    quoted = escaped = False
    for byte in text:
        if escaped:
            escaped = False
        elif byte == _QUOTE:
            quoted = not quoted
        elif quoted:
            escaped = byte == _BACKSLASH
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            depth += 1
            deepest = max(deepest, depth)
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth -= 1
    return deepest


class Point(msgspec.Struct, gc=False):
    """Labels stay unparsed: their bytes find the series' key in a cache."""

    name: str
    value: float | str | bool | msgspec.UnsetType | None = msgspec.UNSET
    labels: msgspec.Raw = NO_LABELS
    timestamp: Time = None
    tags: msgspec.Raw = NO_LABELS
    """Not ours. Ignoring it would merge every host's series into one."""


class NativeDecoder(JsonDecoder):
    """`{"name": "cpu", "labels": {"host": "a"}, "timestamp": 1700000000, "value": 0.4}`.

    prometheus-kafka-adapter writes the same, with the value in quotes and the name among the labels too.
    """

    def prepare(self) -> None:
        others = sorted(self.text_fields.difference(Point.__struct_fields__))
        self._fields = {f"text{position}": field for position, field in enumerate(others)}
        slots = [(slot, Any, None) for slot in self._fields]
        self.expect(msgspec.defstruct("Point", slots, bases=(Point,), rename=self._fields))

    def entry(self, point: Point, default_time: int) -> None:
        identity: tuple = point.name, bytes(point.tags if point.labels is NO_LABELS else point.labels)
        if self.text_fields:
            identity += self._take_texts(point)
        value, time = point.value, point.timestamp
        self.cells += (
            self._keys[identity],
            default_time if time is None else self.time(time),
            value if type(value) is float else _value(value),
        )

    def read_many(self, payloads: Sequence[bytes], default_times: Sequence[int]) -> bool:
        if self.text_fields:
            return False
        points, known = self.parse_many(payloads), self._keys
        keys = [known[p.name, bytes(p.tags if p.labels is NO_LABELS else p.labels)] for p in points]
        values = [p.value if type(p.value) is float else _value(p.value) for p in points]
        written = [point.timestamp for point in points]
        times = self.times(written) if written.count(None) < len(written) else default_times
        self.add_columns(keys, times, values)
        return True

    def _take_texts(self, point: Point) -> Texts:
        """The fields that rules name as categories. A point that has only those counts as 1."""
        found = ((field, getattr(point, slot)) for slot, field in self._fields.items())
        texts = [(field, label_text(text)) for field, text in found if text is not None]
        if "value" in self.text_fields and isinstance(point.value, str):
            texts.append(("value", point.value))
            point.value = 1.0
        elif texts and point.value is msgspec.UNSET:
            point.value = 1.0
        return tuple(texts)

    def key_of(self, identity: tuple[Any, ...]) -> str:
        name, written, *texts = identity
        labels = labels_of(written) | {field: text for field, text in texts if text}
        return self.key(labels.pop("__name__", name), labels)


def _value(written: Any) -> float:
    if written is msgspec.UNSET:
        raise Malformed("malformed", "the point has no `value`")
    return number(written)
