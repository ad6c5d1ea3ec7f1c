"""Records of any shape, read as metrics through the user's field mapping."""

from decimal import Decimal
from typing import Any

from monitor.config.formats import FieldMapping
from monitor.decode.errors import Malformed, excerpt
from monitor.decode.records import ABSENT, LabelFinder, RecordDecoder
from monitor.decode.values import is_decimal, label_text, number, text_size

_NUMBERS = (float, int, bool, Decimal)
_NATIVE = FieldMapping(name="name", labels=("labels",), timestamp="timestamp")


class MappedDecoder(RecordDecoder):
    def prepare(self) -> None:
        mapping = self.format.mapping or _NATIVE
        self._prefix = mapping.prefix or ""
        self._points, self._name, self._timestamp = (
            self.path(text) if text else None for text in (mapping.points, mapping.name, mapping.timestamp)
        )
        self._values = [self.path(text) for text in mapping.values]
        self._fields = [self.path(text) for text in mapping.fields]
        self._labels = LabelFinder(mapping.labels, self)
        self._texts = [self.path(text) for text in sorted(self.text_fields)]
        super().prepare()

    def entry(self, message: Any, default_time: int) -> None:
        if self._points is None:
            self._point(message, (message, default_time))
        else:
            self.each(self._points.entries(message), self._point, (message, default_time))

    def _point(self, entry: Any, context: tuple[Any, int]) -> None:
        message, time = context
        name = self._prefix
        if self._name:
            name = _joined(name, label_text(self._name.require(entry, message)))
        if self._timestamp and (self.format.mapping or self._timestamp.within(entry) not in (ABSENT, None)):
            time = self.time(self._timestamp.require(entry, message))
        labels = self._labels.find(entry, message)
        texts = [
            (path.text, label_text(text))
            for path in self._texts
            if (text := path.find(entry, message)) is not ABSENT and type(text) in (str, int, bool)
        ]
        values = self._values_of(name, entry, message) or ([(name, 1.0)] if texts else [])
        if len(values) > 1 or entry is not message:
            self.spend(max(len(values), 1) * (len(name) + text_size(labels + texts)))
        if not values:
            wanted = " or ".join(f"`{path.text}`" for path in self._values + self._fields)
            raise Malformed("malformed", f"no number at {wanted} in {excerpt(entry)}")
        for series, value in values:
            self.cells += (self._keys[series, *labels, *texts], time, value)

    def key_of(self, identity: tuple[Any, ...]) -> str:
        return self.key(identity[0], dict(identity[1:]))

    def _values_of(self, name: str, entry: Any, message: Any) -> list[tuple[str, float]]:
        values = []
        for path in self._values:
            found = path.find(entry, message)
            if found is not ABSENT and not (type(found) is str and path.text in self.text_fields):
                values.append((name, number(found)))
                break
        for path in self._fields:
            found = path.find(entry, message)
            if type(found) is dict and not is_decimal(found):
                numeric = ((field, value) for field, value in found.items() if type(value) in _NUMBERS)
                stem = name if len(self._fields) == 1 else _joined(name, path.text.replace(".", "_"))
                values += [(_joined(stem, field), number(value)) for field, value in numeric]
            elif found is not ABSENT:
                values.append((_joined(name, path.text.replace(".", "_")), number(found)))
        return values


def _joined(stem: str, name: str) -> str:
    return f"{stem}_{name}" if stem and name else stem or name
