"""Records of the user's own shape: JSON, or Avro, Protobuf or JSON behind a schema registry's id."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from monitor.config.formats import Format
from monitor.config.limits import Limits
from monitor.config.server import Server
from monitor.core.errors import MonitorError
from monitor.decode.decimals import with_decimals
from monitor.decode.errors import Malformed
from monitor.decode.json_reader import JsonReader
from monitor.decode.reader import FAULTS
from monitor.decode.registry import Registry

_ID_ENDS = {0: 5, 1: 17}
"""By the first byte, which is followed by a number or by a GUID."""

Parser = Callable[[bytes], Any]


class RecordReader(JsonReader):
    def prepare(self) -> None:
        self.expect(Any)
        self.wanted: frozenset[str] | None = self.format.top_fields.union(
            path.partition(".")[0] for path in self.text_fields
        )
        if "payload" in self.wanted:  # Kafka Connect's envelope, whose schema says what is a decimal
            parse, parse_entry = self._parse, self._parse_entry
            self._parse = lambda text: with_decimals(parse(text))
            self._parse_entry = lambda text: with_decimals(parse_entry(text))
        self._parsers: dict[bytes, Parser] = {}
        self._binary = self.format.type in ("avro", "protobuf")
        if self._binary:
            try:
                self._compile = import_module(f"monitor.decode.{self.format.type}").compile_schema
            except ModuleNotFoundError:
                command = f"pip install 'anomaly-monitor[{self.format.type}]'"
                raise MonitorError(f"the {self.format.type} format needs an extra: {command}") from None
            assert isinstance(self.format.registry, Server)
            self._registry = Registry(self.format.registry, self.format.type.upper(), self.format.subject)

    def read(self, payload: bytes, default_time: int) -> None:
        if self._binary:
            self.entry(self._record(payload), default_time)
        elif self.format.type == "json-schema":  # JSON is read without its schema
            super().read(payload[_ID_ENDS.get(payload[0], 0) :], default_time)
        else:
            super().read(payload, default_time)

    def parse_many(self, payloads: Sequence[bytes]) -> list[Any]:
        if not all(payloads):
            raise ValueError("a message is empty")
        if self._binary:
            return list(map(self._record, payloads))
        if self.format.type == "json-schema":
            payloads = [payload[_ID_ENDS.get(payload[0], 0) :] for payload in payloads]
        return super().parse_many(payloads)

    def _record(self, payload: bytes) -> Any:
        end = _ID_ENDS.get(payload[0])
        if end is None or len(payload) < end:
            raise Malformed("malformed", "the message has no schema id, at its start or in its headers")
        id = payload[:end]
        return (self._parsers.get(id) or self._parser(id))(payload[end:])

    def _parser(self, id: bytes) -> Parser:
        """A schema that cannot be used is remembered too, so that it is not compiled for every message."""
        schemas = self._registry.schemas(id)
        try:
            parser = self._compile(schemas, self.wanted)
        except ValueError as error:
            cause = f"the message's schema cannot be used: {error}"

            def parser(body: bytes) -> Any:
                raise Malformed("unknown_schema", cause)

        self._parsers[id] = parser
        return parser


class _Collector(RecordReader):
    def entry(self, entry: Any, default_time: int) -> None:
        if type(entry) is dict:
            self.cells.append((default_time, with_decimals(entry)))


def records_in(
    messages: Iterable[tuple[int, bytes]], format: Format, limits: Limits
) -> list[tuple[int, Any]]:
    """The objects, with all their fields, in those of the messages that can be read. Each keeps its time."""
    collector = _Collector(format, limits, frozenset())
    collector.wanted = None
    for time, payload in messages:
        with suppress(*FAULTS):
            collector.read(payload, time)
    return collector.cells
