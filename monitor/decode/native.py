"""The native format: `{"name": "cpu", "labels": {"host": "a"}, "timestamp": 1700000000, "value": 0.4}`.

prometheus-kafka-adapter writes the same shape, with the value in quotes and the name among the labels too.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from monitor.decode.errors import Malformed
from monitor.decode.json_decoder import NO_LABELS, JsonDecoder, Time, labels_of
from monitor.decode.values import Texts, label_text, number


class Point(msgspec.Struct, gc=False):
    """Labels stay unparsed: their bytes find the series' key in a cache."""

    name: str
    value: float | str | bool | msgspec.UnsetType | None = msgspec.UNSET
    labels: msgspec.Raw = NO_LABELS
    timestamp: Time = None
    tags: msgspec.Raw = NO_LABELS
    """Not ours. Ignoring it would merge every host's series into one."""


class NativeDecoder(JsonDecoder):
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
