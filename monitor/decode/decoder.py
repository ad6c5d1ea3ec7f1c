"""The decoder: gathers the points of many messages into one batch. Each format has a subclass."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import chain, islice
from pkgutil import resolve_name
from typing import Any

import numpy as np

from monitor.config.formats import FormatSetting, as_format
from monitor.config.limits import Limits
from monitor.core.batch import Batch
from monitor.core.clock import from_datetime, from_epoch, from_epochs, parse_time
from monitor.core.details import Detail
from monitor.core.memo import Key, Memo, Value
from monitor.core.series import series_key
from monitor.decode.errors import FAULTS, Malformed, Unavailable, as_malformed, excerpt, with_hint

_CELLS_PER_POINT = 3
_AT_ONCE = 500
_WORTHWHILE = 8
_EXPANSION = 16
_MEMO_BYTES_PER_SERIES = 1024
_LEAST_MEMO_BYTES = 1 << 20
_SUBCLASSES = {
    "json": "json_decoder:NativeDecoder",
    "prometheus": "json_decoder:NativeDecoder",
    "remote-write": "remote_write:RemoteWriteDecoder",
    "influx": "telegraf:InfluxDecoder",
    "telegraf": "telegraf:TelegrafDecoder",
    "graphite": "graphite:GraphiteDecoder",
    "otlp": "otlp:OtlpDecoder",
    "otlp-json": "otlp:OtlpJsonDecoder",
}

Texts = tuple[tuple[str, str], ...]
"""Fields that become labels, and their values."""


class Decoder:
    """Reads messages of one format. Fields named in `text_fields` become labels. Not thread-safe."""

    def __new__(cls, format: FormatSetting, *_: Any, **__: Any) -> "Decoder":
        """`Decoder(...)` gives the format's subclass, as `pathlib.Path(...)` gives the system's."""
        format = as_format(format)
        own = None if format.mapping else _SUBCLASSES.get(format.type)
        name = "events:EventDecoder" if format.events else own or "records:MappedDecoder"
        return super().__new__(resolve_name(f"monitor.decode.{name}") if cls is Decoder else cls)

    def __init__(
        self, format: FormatSetting, limits: Limits, text_fields: frozenset[str] = frozenset()
    ) -> None:
        self.format, self.limits, self.text_fields = as_format(format), limits, text_fields
        self.cells: list[Any] = []
        """A key, a time and a value for each point, in one flat list."""
        self.details: list[Detail] = []
        """A format gives one for each of its points, or none at all."""
        self.counters: set[str] = set()
        self.units: dict[str, str] = {}
        self._faults: list[Malformed] = []
        """Of the entries of this message that were skipped."""
        self._spent, self._room = 0, _EXPANSION * limits.message_bytes
        self._times = Memo(self._time_of_text, _LEAST_MEMO_BYTES)  # neighbouring points mostly share theirs
        self._keys = self.memo(self.key_of)
        self.prepare()

    def prepare(self) -> None:
        """Set up the format's parsers and caches."""

    def key_of(self, identity: Any) -> str:
        """A series' key, from what a message has of it. `_keys` remembers the answers."""
        raise NotImplementedError

    def read(self, payload: bytes, default_time: int) -> None:
        """Add a message's points. Raises one of FAULTS."""
        raise NotImplementedError

    def read_many(self, payloads: Sequence[bytes], default_times: Sequence[int]) -> bool:
        """A quicker way to add ordinary messages. If it returns False or raises, it has added nothing."""
        return False

    def __len__(self) -> int:
        """The number of points since the last flush."""
        return len(self.cells) // _CELLS_PER_POINT

    def add(self, payload: bytes | None, default_time: int) -> Malformed | None:
        """Add a message's points; those without a time get `default_time`.

        A message that cannot be used raises Malformed and adds nothing. If only some of its entries
        are bad, the others are added and the fault is returned, to be counted and logged.
        Unavailable is raised, with nothing added, while the message's schema cannot be fetched.
        """
        if not payload:
            if self.format.events:  # a tombstone, which follows each deletion in a table's changes
                return None
            raise Malformed("malformed", "the message is empty")
        if len(payload) > (largest := self.limits.message_bytes):
            detail = f"the message has {len(payload)} bytes; limits.message_bytes is {largest}"
            raise Malformed("too_large", detail)
        start, self._spent, self._faults = len(self.cells), 0, []
        try:
            self.read(payload, default_time)
        except FAULTS as error:
            del self.cells[start:], self.details[start // _CELLS_PER_POINT :]
            self._faults = [as_malformed(error)]
        if not self._faults:
            return None
        fault = self._faults[0]
        if len(self.cells) == start:
            raise with_hint(fault, payload, self.format)
        return Malformed(fault.reason, f"{len(self._faults)} of the message's entries skipped: {fault}")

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
        self._spent = 0
        with suppress(*FAULTS, Unavailable):
            fit = all(payloads) and sum(map(len, payloads)) <= self.limits.message_bytes
            return fit and self.read_many(payloads, times)
        return False

    def flush(self) -> Batch:
        """The points added so far, in the order of their messages."""
        keys, time, value = (self.cells[column::_CELLS_PER_POINT] for column in range(_CELLS_PER_POINT))
        detail = np.fromiter(self.details, object) if self.details else None
        batch = Batch.of(keys, time, value, counters=frozenset(self.counters), detail=detail)
        self.cells, self.details, self.counters = [], [], set()
        return replace(batch, units=dict(self.units))

    def times(self, written: list[Any]) -> list[int]:
        """As `time` does, but for a column."""
        kinds = set(map(type, written))
        if kinds == {int} and (times := from_epochs(written, self.format.time_unit)):
            return times
        return list(map(self._times.__getitem__ if kinds == {bytes} else self.time, written))

    def add_columns(self, *columns: Iterable[Any]) -> None:
        """Keys, times and values; or several such triples, whose points then alternate."""
        self.cells += list(chain.from_iterable(zip(*columns, strict=False)))

    def each(self, entries: Iterable[Any], read: Callable[[Any, Any], None], context: Any) -> None:
        """Read a message's entries, so that a bad one costs only itself."""
        for entry in entries:
            try:
                read(entry, context)
            except FAULTS as fault:
                self._faults.append(as_malformed(fault))
                if self._spent > self._room:
                    raise
                if len(self._faults) > self.limits.bad_entries:
                    raise self._faults[0] from None

    def time(self, written: Any) -> int:
        kind = type(written)
        try:
            if kind is int or kind is float:
                return from_epoch(written, self.format.time_unit)
            if kind is str or kind is bytes:
                return self._times[written]
            if isinstance(written, date):  # from a schema's logical type
                return from_datetime(written)
        except ValueError:
            pass
        detail = f"the time {excerpt(written)} is not RFC 3339 or an epoch number in range"
        raise Malformed("bad_time", detail)

    def _time_of_text(self, text: str | bytes) -> int:
        return parse_time(text if isinstance(text, str) else text.decode(), self.format.time_unit)

    def spend(self, size: int) -> None:
        """Count labels that are written once for many points, since every point's key repeats them."""
        self._spent += size
        if self._spent > self._room:
            detail = f"its points' labels, written out, are over {_EXPANSION} times limits.message_bytes"
            raise Malformed("too_large", f"the message is refused: {detail}")

    def memo(self, compute: Callable[[Key], Value]) -> Memo[Key, Value]:
        """A cache with room for as many series as the monitor may hold."""
        return Memo(compute, max(self.limits.series * _MEMO_BYTES_PER_SERIES, _LEAST_MEMO_BYTES))

    def key(self, name: str, labels: Mapping[str, str]) -> str:
        """The key of a series that is within the limits."""
        most, longest = self.limits.labels, self.limits.label_length
        if not name:
            raise Malformed("malformed", "a series has no name")
        if len(labels) > most:
            detail = f"{excerpt(name)} has {len(labels)} labels; limits.labels is {most}"
            raise Malformed("too_many_labels", detail)
        if len(text := max((name, *labels, *labels.values()), key=len)) > longest:
            detail = f"{excerpt(text)} has {len(text)} characters; limits.label_length is {longest}"
            raise Malformed("label_too_long", detail)
        return series_key(name, labels)


def number(written: Any) -> float:
    """A value: a number, a number in quotes, a boolean, or null for a missing reading."""
    try:
        return float("nan" if written is None else written)
    except (ValueError, TypeError, OverflowError):
        with suppress(ValueError, TypeError, OverflowError):
            if is_decimal(written):
                return decimal(written["value"], written["scale"])
        is_base64 = type(written) is str and written.endswith("=")
        advice = "; if it is Debezium's, set decimal.handling.mode to double" * is_base64
        raise Malformed("malformed", f"the value {excerpt(written)} is not a number{advice}") from None


def label_text(written: Any) -> str:
    if isinstance(written, str):
        return written
    if isinstance(written, bool):
        return "true" if written else "false"
    if isinstance(written, dict | list):
        raise Malformed("malformed", f"the label value {excerpt(written)} is not text or a number")
    if isinstance(written, bytes):
        return written.hex()
    return "" if written is None else str(written)


def text_size(labels: Sequence[tuple[str, str]]) -> int:
    """About how long labels are in a key."""
    return sum(len(label) + len(value) + len('="",') for label, value in labels) if labels else 0


def is_decimal(node: Any) -> bool:
    """Debezium's VariableScaleDecimal."""
    return type(node) is dict and node.keys() == {"scale", "value"} and type(node["value"]) in (str, bytes)


def decimal(value: str | bytes, scale: Any) -> float:
    """From an integer's bytes, which JSON has in Base64."""
    digits = base64.b64decode(value, validate=True) if isinstance(value, str) else value
    return float(f"{int.from_bytes(digits, signed=True)}e{-int(scale)}")
