"""Records of the user's own shape: JSON, or Avro, Protobuf or JSON behind a schema registry's id."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from monitor.config.formats import Format
from monitor.config.limits import Limits
from monitor.decode.decimals import with_decimals
from monitor.decode.json_reader import JsonReader
from monitor.decode.reader import FAULTS
from monitor.decode.registry import ID_ENDS, Registry


class RecordReader(JsonReader):
    def prepare(self) -> None:
        self.expect(Any)
        wanted = self.wanted()
        if wanted is None or "payload" in wanted:  # Kafka Connect's envelope says what is a decimal
            parse = self._parse
            self._parse = self._parse_entry = lambda text: with_decimals(parse(text))
        self._registry = Registry(self.format, wanted) if self.format.type in ("avro", "protobuf") else None

    def wanted(self) -> frozenset[str] | None:
        """The fields at the top of a record that are needed, or None for all."""
        return self.format.top_fields.union(path.partition(".")[0] for path in self.text_fields)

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


class _Collector(RecordReader):
    def wanted(self) -> None:
        return None

    def entry(self, entry: Any, default_time: int) -> None:
        if type(entry) is dict:
            self.cells.append((default_time, with_decimals(entry)))


def records_in(
    messages: Iterable[tuple[int, bytes]], format: Format, limits: Limits
) -> list[tuple[int, Any]]:
    """The objects, with all their fields, in those of the messages that can be read. Each keeps its time."""
    collector = _Collector(format, limits, frozenset())
    for time, payload in messages:
        with suppress(*FAULTS):
            collector.read(payload, time)
    return collector.cells
