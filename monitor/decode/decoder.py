"""The decoder: gathers the points of many messages into one batch."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import get_args

import numpy as np

from monitor.config.formats import Format, FormatSetting, SchemaType, as_format
from monitor.config.limits import Limits
from monitor.core.batch import Batch
from monitor.decode.errors import Malformed, Unavailable
from monitor.decode.events import EventReader
from monitor.decode.graphite import GraphiteReader
from monitor.decode.guess import guess_foreign, guess_format
from monitor.decode.influx import InfluxReader
from monitor.decode.mapped import MappedReader
from monitor.decode.native import NativeReader, NativeTextReader
from monitor.decode.otlp_json import OtlpJsonReader
from monitor.decode.otlp_proto import OtlpProtoReader
from monitor.decode.reader import FAULTS, Reader, as_malformed
from monitor.decode.remote_write import RemoteWriteReader
from monitor.decode.telegraf import TelegrafReader

_CELLS_PER_POINT = 3
_AT_ONCE = 500
_WORTHWHILE = 8


class Decoder:
    """Reads messages of one format. Fields named in `text_fields` become labels. Not thread-safe."""

    def __init__(
        self, format: FormatSetting, limits: Limits, text_fields: frozenset[str] = frozenset()
    ) -> None:
        self._format = as_format(format)
        self._largest = limits.message_bytes
        self._reader = _reader_class(self._format, text_fields)(self._format, limits, text_fields)

    def __len__(self) -> int:
        """The number of points since the last flush."""
        return len(self._reader.cells) // _CELLS_PER_POINT

    def add(self, payload: bytes | None, default_time: int) -> Malformed | None:
        """Add a message's points; those without a time get `default_time`.

        A message that cannot be used raises Malformed and adds nothing. If only some of its entries
        are bad, the others are added and the fault is returned, to be counted and logged.
        Unavailable is raised, with nothing added, while the message's schema cannot be fetched.
        """
        if not payload:
            if self._format.events:  # a tombstone, which follows each deletion in a table's changes
                return None
            raise Malformed("malformed", "the message is empty")
        if len(payload) > self._largest:
            detail = f"the message has {len(payload)} bytes; limits.message_bytes is {self._largest}"
            raise Malformed("too_large", detail)
        reader = self._reader
        start, reader.spent = len(reader.cells), 0
        try:
            reader.read(payload, default_time)
        except FAULTS as error:
            del reader.cells[start:], reader.details[start // _CELLS_PER_POINT :]
            reader.fault = as_malformed(error)
        if reader.fault is None:
            return None
        fault, skipped = reader.fault, reader.skipped
        reader.fault, reader.skipped = None, 0
        if len(reader.cells) == start:
            raise self._with_hint(fault, payload)
        return Malformed(fault.reason, f"{skipped} of the message's entries skipped: {fault}")

    def add_all(self, messages: Iterable[tuple[int, int, bytes]]) -> Iterator[tuple[int, bytes, Malformed]]:
        """Add messages given as offset, time and payload. Yields the offset and payload of each fault."""
        messages = iter(messages)
        while some := list(islice(messages, _AT_ONCE)):
            if len(some) < _WORTHWHILE or not self._add_ordinary(some):
                yield from self._add_each(some)

    def _add_ordinary(self, messages: list[tuple[int, int, bytes]]) -> bool:
        _, times, payloads = zip(*messages, strict=True)
        with suppress(*FAULTS, Unavailable):
            return sum(map(len, payloads)) <= self._largest and self._reader.read_many(payloads, times)
        return False

    def _add_each(self, messages: list[tuple[int, int, bytes]]) -> Iterator[tuple[int, bytes, Malformed]]:
        for offset, time, payload in messages:
            try:
                fault = self.add(payload, time)
            except Malformed as error:
                fault = error.with_traceback(None)
            except Unavailable as error:
                error.offset = offset
                raise
            if fault is not None:
                yield offset, payload, fault

    def flush(self) -> Batch:
        """The points added so far, in the order of their messages."""
        reader = self._reader
        keys, time, value = (reader.cells[column::_CELLS_PER_POINT] for column in range(_CELLS_PER_POINT))
        counters = frozenset(reader.counters)
        detail = np.fromiter(reader.details, object) if reader.details else None
        reader.cells.clear()
        reader.details.clear()
        reader.counters.clear()
        return replace(
            Batch.of(keys, time, value, counters=counters, detail=detail), units=dict(reader.units)
        )

    def _with_hint(self, fault: Malformed, payload: bytes) -> Malformed:
        if fault.reason not in ("malformed", "bad_time"):
            return fault
        expected = self._format.type
        own_shape = bool(self._format.mapping or self._format.events)
        if expected in get_args(SchemaType):
            return fault
        if foreign := guess_foreign(payload):
            return Malformed("wrong_format", f"the message looks like {foreign}")
        likely: str | None = guess_format(payload)
        if {likely, expected} == {"json", "prometheus"}:  # one reader serves both
            likely = expected
        if likely and likely != expected and not (own_shape and likely == "telegraf"):
            detail = f"the message looks like {likely}, not {expected}: set the format to {likely} ({fault})"
            return Malformed("wrong_format", detail)
        if likely == "json" and not own_shape and ("`name`" in fault.detail or "`value`" in fault.detail):
            return Malformed(
                fault.reason, f"{fault}; JSON of another shape needs format.mapping, or format.events"
            )
        return fault


def _reader_class(format: Format, text_fields: frozenset[str]) -> type[Reader]:
    match format.type:
        case "json" | "prometheus" if not (format.mapping or format.events):
            return NativeTextReader if text_fields else NativeReader
        case "remote-write":
            return RemoteWriteReader
        case "influx":
            return InfluxReader
        case "telegraf":
            return TelegrafReader
        case "graphite":
            return GraphiteReader
        case "otlp":
            return OtlpProtoReader
        case "otlp-json":
            return OtlpJsonReader
    return EventReader if format.events else MappedReader
