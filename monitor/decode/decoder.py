"""The decoder: gathers the points of many messages into one batch."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from monitor.config.formats import FormatSetting, as_format
from monitor.config.limits import Limits
from monitor.core.batch import Batch
from monitor.decode.errors import Malformed, Unavailable
from monitor.decode.events import EventReader
from monitor.decode.graphite import GraphiteReader
from monitor.decode.guess import with_hint
from monitor.decode.influx import InfluxReader
from monitor.decode.mapped import MappedReader
from monitor.decode.native import NativeReader
from monitor.decode.otlp_json import OtlpJsonReader
from monitor.decode.otlp_proto import OtlpProtoReader
from monitor.decode.reader import FAULTS, Reader, as_malformed
from monitor.decode.remote_write import RemoteWriteReader
from monitor.decode.telegraf import TelegrafReader

_CELLS_PER_POINT = 3
_AT_ONCE = 500
_WORTHWHILE = 8
_READERS: dict[str, type[Reader]] = {
    "json": NativeReader,
    "prometheus": NativeReader,
    "remote-write": RemoteWriteReader,
    "influx": InfluxReader,
    "telegraf": TelegrafReader,
    "graphite": GraphiteReader,
    "otlp": OtlpProtoReader,
    "otlp-json": OtlpJsonReader,
}


class Decoder:
    """Reads messages of one format. Fields named in `text_fields` become labels. Not thread-safe."""

    def __init__(
        self, format: FormatSetting, limits: Limits, text_fields: frozenset[str] = frozenset()
    ) -> None:
        format, self._largest = as_format(format), limits.message_bytes
        kind = MappedReader if format.mapping else _READERS.get(format.type, MappedReader)
        self._reader = (EventReader if format.events else kind)(format, limits, text_fields)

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
            if self._reader.format.events:  # a tombstone, which follows each deletion in a table's changes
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
            raise with_hint(fault, payload, self._reader.format)
        return Malformed(fault.reason, f"{skipped} of the message's entries skipped: {fault}")

    def add_all(self, messages: Iterable[tuple[int, int, bytes]]) -> Iterator[tuple[int, bytes, Malformed]]:
        """Add messages given as offset, time and payload. Yields the offset and payload of each fault."""
        messages = iter(messages)
        while some := list(islice(messages, _AT_ONCE)):
            if len(some) >= _WORTHWHILE and self._add_ordinary(some):
                continue
            for offset, time, payload in some:
                try:
                    if fault := self.add(payload, time):
                        yield offset, payload, fault
                except Malformed as error:
                    yield offset, payload, error.with_traceback(None)
                except Unavailable as error:
                    error.offset = offset
                    raise

    def _add_ordinary(self, messages: list[tuple[int, int, bytes]]) -> bool:
        _, times, payloads = zip(*messages, strict=True)
        with suppress(*FAULTS, Unavailable):
            fit = all(payloads) and sum(map(len, payloads)) <= self._largest
            return fit and self._reader.read_many(payloads, times)
        return False

    def flush(self) -> Batch:
        """The points added so far, in the order of their messages."""
        reader = self._reader
        keys, time, value = (reader.cells[column::_CELLS_PER_POINT] for column in range(_CELLS_PER_POINT))
        detail = np.fromiter(reader.details, object) if reader.details else None
        batch = Batch.of(keys, time, value, counters=frozenset(reader.counters), detail=detail)
        reader.cells, reader.details, reader.counters = [], [], set()
        return replace(batch, units=dict(reader.units))
