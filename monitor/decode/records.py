"""Records of the user's own shape, in JSON or behind a schema registry's id, and the paths into them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import repeat
from typing import Any

from monitor.config.formats import FieldMapping, Format, LabelPaths, label_paths
from monitor.config.limits import Limits
from monitor.decode.decoder import decimal, is_decimal, label_text, number, text_size
from monitor.decode.errors import FAULTS, Malformed, excerpt
from monitor.decode.json_decoder import JsonDecoder
from monitor.decode.registry import ID_ENDS, Registry

ABSENT: Any = object()
_NUMBERS = (float, int, bool, Decimal)
_NATIVE = FieldMapping(name="name", labels=("labels",), timestamp="timestamp")
_DECIMAL = "org.apache.kafka.connect.data.Decimal"


class Path:
    """Dots step into objects, and into lists by position. A key that holds the dots itself wins."""

    def __init__(self, text: str) -> None:
        self.text = text
        head, dot, rest = text.partition(".")
        self._head = head
        self._position = int(head) if head.isdecimal() else None
        self._rest = Path(rest) if dot else None

    def within(self, node: Any) -> Any:
        if type(node) is dict:
            if self.text in node:
                return node[self.text]
            node = node.get(self._head, ABSENT)
        elif type(node) is list and self._position is not None and self._position < len(node):
            node = node[self._position]
        else:
            return ABSENT
        return self._rest.within(node) if self._rest else node

    def column(self, records: list[dict[str, Any]]) -> list[Any]:
        if self._rest:
            return list(map(self.within, records))
        return list(map(dict.get, records, repeat(self.text), repeat(ABSENT)))

    def find(self, entry: Any, message: Any) -> Any:
        found = self.within(entry)
        return self.within(message) if found is ABSENT and message is not entry else found

    __call__ = find

    def require(self, entry: Any, message: Any) -> Any:
        found = self.find(entry, message)
        if found is ABSENT:
            raise Malformed("malformed", f"nothing at `{self.text}` in {excerpt(entry)}")
        return found

    def entries(self, message: Any) -> list[Any]:
        entries = self.within(message)
        if type(entries) is not list:
            raise Malformed("malformed", f"the message has no list at `{self.text}`")
        return entries


class LabelFinder:
    def __init__(self, paths: LabelPaths, decoder: "RecordDecoder") -> None:
        self._paths = [(label, decoder.path(text)) for label, text in label_paths(paths).items()]

    def columns(self, records: list[dict[str, Any]]) -> list[tuple[tuple[str, str], ...]]:
        """What `find` gives for each of many records."""
        columns = [(label, path.column(records)) for label, path in self._paths]
        if columns and all(set(map(type, column)) == {str} for _, column in columns):
            return list(zip(*(zip(repeat(label), column) for label, column in columns), strict=True))
        return [tuple(self.find(record, record)) for record in records]

    def find(self, entry: Any, message: Any) -> list[tuple[str, str]]:
        labels = []
        for label, path in self._paths:
            found = path.find(entry, message)
            if type(found) is str:
                labels.append((label, found))
            elif type(found) is dict:
                labels += [(inner, label_text(value)) for inner, value in found.items()]
            elif found is not ABSENT:
                labels.append((label, label_text(found)))
        return labels


class RecordDecoder(JsonDecoder):
    """By itself it collects whole records. A subclass makes its paths before it calls `prepare`."""

    _wanted: frozenset[str] = frozenset()
    """The fields at the top of a record that paths lead into."""

    def path(self, text: str) -> Path:
        self._wanted |= {text.partition(".")[0]}
        return Path(text)

    def prepare(self) -> None:
        self.expect(Any)
        if "payload" in self._wanted:  # Kafka Connect's envelope says what is a decimal
            parse = self._parse
            self._parse = self._parse_entry = lambda text: _with_decimals(parse(text))
        binary = self.format.type in ("avro", "protobuf")
        wanted = None if type(self) is RecordDecoder else self._wanted
        self._registry = Registry(self.format, wanted) if binary else None

    def read(self, payload: bytes, default_time: int) -> None:
        if self._registry:
            self.entry(self._registry.record(payload), default_time)
        elif self.format.type == "json-schema":  # JSON is read without its schema
            super().read(payload[ID_ENDS.get(payload[0], 0) :], default_time)
        else:
            super().read(payload, default_time)

    def parse_many(self, payloads: Sequence[bytes]) -> list[Any]:
        if self._registry:
            return list(map(self._registry.record, payloads))
        if self.format.type == "json-schema":
            payloads = [payload[ID_ENDS.get(payload[0], 0) :] for payload in payloads]
        return super().parse_many(payloads)

    def entry(self, entry: Any, default_time: int) -> None:
        if type(entry) is dict:
            self.cells.append((default_time, _with_decimals(entry)))


def records_in(
    messages: Iterable[tuple[int, bytes]], format: Format, limits: Limits
) -> list[tuple[int, Any]]:
    """The objects, with all their fields, in those of the messages that can be read. Each keeps its time."""
    collector = RecordDecoder(format, limits)
    for time, payload in messages:
        with suppress(*FAULTS):
            collector.read(payload, time)
    return collector.cells


class MappedDecoder(RecordDecoder):
    """Reads records as metrics, through the user's field mapping."""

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


def _with_decimals(message: Any) -> Any:
    """A message that carries its schema, with numbers in place of its decimals. Any other as it is."""
    if type(message) is dict and message.keys() == {"schema", "payload"}:
        message["payload"] = _plain(message["payload"], message.pop("schema"))
    return message


def _plain(node: Any, schema: Any) -> Any:
    match node, schema:
        case str(), {"name": name, "parameters": {"scale": str() | int() as scale}} if name == _DECIMAL:
            return decimal(node, scale)
        case dict(), {"fields": list(fields)}:
            for field in fields:
                if type(field) is dict and type(name := field.get("field")) is str and name in node:
                    node[name] = _plain(node[name], field)
    return node
