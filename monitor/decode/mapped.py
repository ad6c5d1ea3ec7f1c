"""Any JSON, read through the user's field mapping."""

from typing import Any

from monitor.config.formats import FieldMapping
from monitor.decode.errors import Malformed, excerpt
from monitor.decode.json_reader import JsonReader
from monitor.decode.reader import label_text, number, text_size

_ABSENT: Any = object()
_NUMBERS = (float, int, bool)


class _Path:
    """Dots step into objects, and into lists by position. A key that holds the dots itself wins."""

    def __init__(self, text: str) -> None:
        self.text = text
        head, dot, rest = text.partition(".")
        self._head = head
        self._position = int(head) if head.isdecimal() else None
        self._rest = _Path(rest) if dot else None

    def within(self, node: Any) -> Any:
        if type(node) is dict:
            if self.text in node:
                return node[self.text]
            node = node.get(self._head, _ABSENT)
        elif type(node) is list and self._position is not None and self._position < len(node):
            node = node[self._position]
        else:
            return _ABSENT
        return self._rest.within(node) if self._rest else node

    def find(self, entry: Any, message: Any) -> Any:
        found = self.within(entry)
        return self.within(message) if found is _ABSENT and message is not entry else found


class MappedReader(JsonReader):
    def prepare(self) -> None:
        mapping = self.format.mapping
        assert isinstance(mapping, FieldMapping)
        self.expect(Any)
        self._keys = self.memo(self._key)
        self._prefix = mapping.prefix or ""
        self._points, self._name, self._timestamp = (
            _Path(text) if text else None for text in (mapping.points, mapping.name, mapping.timestamp)
        )
        values = (mapping.value,) if isinstance(mapping.value, str) else mapping.value
        self._values = [_Path(text) for text in values or (() if mapping.fields else ("value",))]
        self._fields = [_Path(text) for text in mapping.fields]
        if isinstance(mapping.labels, dict):
            self._labels = [(label, _Path(text)) for label, text in mapping.labels.items()]
        else:
            self._labels = list(zip(_short_names(mapping.labels), map(_Path, mapping.labels), strict=True))
        self._texts = [_Path(text) for text in sorted(self.text_fields)]

    def entry(self, message: Any, default_time: int) -> None:
        if self._points is None:
            self._point(message, (message, default_time))
            return
        entries = self._points.within(message)
        if type(entries) is not list:
            raise Malformed("malformed", f"the message has no list at `{self._points.text}`")
        self.each(entries, self._point, (message, default_time))

    def _point(self, entry: Any, context: tuple[Any, int]) -> None:
        message, time = context
        name = self._prefix
        if self._name:
            name = _joined(name, label_text(_required(self._name, entry, message)))
        if self._timestamp:
            time = self.time(_required(self._timestamp, entry, message))
        labels = self._labels_of(entry, message)
        texts = [
            (path.text, label_text(text))
            for path in self._texts
            if (text := path.find(entry, message)) is not _ABSENT and type(text) in (str, int, bool)
        ]
        values = self._values_of(name, entry, message) or ([(name, 1.0)] if texts else [])
        if len(values) > 1 or entry is not message:
            self.spend(max(len(values), 1) * (len(name) + text_size(labels + texts)))
        if not values:
            wanted = " or ".join(f"`{path.text}`" for path in self._values + self._fields)
            raise Malformed("malformed", f"no number at {wanted} in {excerpt(entry)}")
        for series, value in values:
            self.cells += (self._keys[series, *labels, *texts], time, value)

    def _key(self, identity: tuple[Any, ...]) -> str:
        return self.key(identity[0], dict(identity[1:]))

    def _labels_of(self, entry: Any, message: Any) -> list[tuple[str, str]]:
        labels = []
        for label, path in self._labels:
            found = path.find(entry, message)
            if type(found) is dict:
                labels += [(inner, label_text(value)) for inner, value in found.items()]
            elif found is not _ABSENT:
                labels.append((label, label_text(found)))
        return labels

    def _values_of(self, name: str, entry: Any, message: Any) -> list[tuple[str, float]]:
        values = []
        for path in self._values:
            found = path.find(entry, message)
            if found is not _ABSENT and not (type(found) is str and path.text in self.text_fields):
                values.append((name, number(found)))
                break
        for path in self._fields:
            found = path.find(entry, message)
            if type(found) is dict:
                numeric = ((field, value) for field, value in found.items() if type(value) in _NUMBERS)
                stem = name if len(self._fields) == 1 else _joined(name, path.text.replace(".", "_"))
                values += [(_joined(stem, field), number(value)) for field, value in numeric]
            elif found is not _ABSENT:
                values.append((_joined(name, path.text.replace(".", "_")), number(found)))
        return values


def _required(path: _Path, entry: Any, message: Any) -> Any:
    found = path.find(entry, message)
    if found is _ABSENT:
        raise Malformed("malformed", f"nothing at `{path.text}` in {excerpt(entry)}")
    return found


def _joined(stem: str, name: str) -> str:
    return f"{stem}_{name}" if stem and name else stem or name


def _short_names(paths: tuple[str, ...]) -> list[str]:
    """Each path's last part, or all of it where two paths end alike."""
    leaves = [path.rpartition(".")[2] for path in paths]
    return [
        leaf if leaves.count(leaf) == 1 else path.replace(".", "_")
        for leaf, path in zip(leaves, paths, strict=True)
    ]
