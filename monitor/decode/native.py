"""The native format: `{"name": "cpu", "labels": {"host": "a"}, "timestamp": 1700000000, "value": 0.4}`.

prometheus-kafka-adapter writes the same shape, with the value in quotes and the name among the labels too.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from monitor.decode.errors import Malformed
from monitor.decode.json_reader import NO_LABELS, JsonReader, Scalar, Time, labels_of
from monitor.decode.reader import label_text, number


class Point(msgspec.Struct, gc=False):
    """Labels stay unparsed: their bytes find the series' key in a cache."""

    name: str
    value: Scalar | msgspec.UnsetType = msgspec.UNSET
    labels: msgspec.Raw = NO_LABELS
    timestamp: Time = None
    tags: msgspec.Raw = NO_LABELS
    """Not ours. Ignoring it would merge every host's series into one."""


class NativeReader(JsonReader):
    def prepare(self) -> None:
        self.expect(Point)
        self._keys = self.memo(self._key)

    def entry(self, point: Point, default_time: int) -> None:
        value, time = point.value, point.timestamp
        labels = point.labels if point.labels is not NO_LABELS else point.tags
        self.cells += (
            self._keys[point.name, bytes(labels)],
            default_time if time is None else self.time(time),
            value if type(value) is float else self._value(value),
        )

    def read_many(self, payloads: Sequence[bytes], default_times: Sequence[int]) -> bool:
        if self.text_fields:
            return False
        points, known = self.parse_many(payloads), self._keys
        keys = [known[p.name, bytes(p.labels if p.labels is not NO_LABELS else p.tags)] for p in points]
        values = [p.value if type(p.value) is float else self._value(p.value) for p in points]
        written = [point.timestamp for point in points]
        self.add_columns(
            keys, self.times(written) if written.count(None) < len(written) else default_times, values
        )
        return True

    def _value(self, written: Any) -> float:
        if written is msgspec.UNSET:
            raise Malformed("malformed", "the point has no `value`")
        return number(written)

    def _key(self, identity: tuple[Any, ...]) -> str:
        name, written, *texts = identity
        labels = labels_of(written) | {field: text for field, text in texts if text}
        return self.key(labels.pop("__name__", name), labels)


class NativeTextReader(NativeReader):
    """The native format when rules name categories: those fields of a point become its labels."""

    def prepare(self) -> None:
        super().prepare()
        others = sorted(self.text_fields.difference(Point.__struct_fields__))
        self._fields = {f"text{position}": field for position, field in enumerate(others)}
        slots = [(slot, Any, None) for slot in self._fields]
        self.expect(msgspec.defstruct("Point", slots, bases=(Point,), rename=self._fields))

    def entry(self, point: Point, default_time: int) -> None:
        found = ((field, getattr(point, slot)) for slot, field in self._fields.items())
        texts = [(field, label_text(text)) for field, text in found if text is not None]
        value = point.value
        if "value" in self.text_fields and isinstance(value, str):
            texts.append(("value", value))
            value = msgspec.UNSET
        labels = point.labels if point.labels is not NO_LABELS else point.tags
        self.cells += (
            self._keys[point.name, bytes(labels), *texts],
            default_time if point.timestamp is None else self.time(point.timestamp),
            1.0 if texts and value is msgspec.UNSET else self._value(value),
        )
