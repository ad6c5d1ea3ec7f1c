"""What the readers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain
from typing import Any

from monitor.config.formats import Format
from monitor.config.limits import Limits
from monitor.core.details import Detail
from monitor.core.memo import Key, Memo, Value
from monitor.core.series import series_key
from monitor.core.times import from_epoch, from_epochs, from_moment, parse_time
from monitor.decode.decimals import decimal, is_decimal
from monitor.decode.errors import Malformed, excerpt

FAULTS = (Malformed, ValueError, OverflowError, RecursionError)
"""What bad input raises. Errors of JSON and of UTF-8 are ValueErrors."""

Texts = tuple[tuple[str, str], ...]
"""Fields that become labels, and their values."""

_EXPANSION = 16
_MEMO_BYTES_PER_SERIES = 1024
_LEAST_MEMO_BYTES = 1 << 20


def as_malformed(fault: Exception) -> Malformed:
    if isinstance(fault, Malformed):
        return fault
    if isinstance(fault, RecursionError):
        return Malformed("too_deep", "the message is nested too deeply")
    return Malformed("malformed", "the text is not UTF-8" if isinstance(fault, UnicodeError) else str(fault))


class Reader(ABC):
    """Reads one format into `cells`: a key, a time and a value for each point, in one flat list."""

    def __init__(self, format: Format, limits: Limits, text_fields: frozenset[str]) -> None:
        self.format = format
        self.limits = limits
        self.text_fields = text_fields
        self.cells: list[Any] = []
        self.details: list[Detail] = []
        """A reader gives one for each of its points, or none at all."""
        self.counters: set[str] = set()
        self.units: dict[str, str] = {}
        self.fault: Malformed | None = None
        """Why the message's first bad entry was skipped."""
        self.skipped = 0
        self.spent = 0
        self._room = _EXPANSION * limits.message_bytes
        self._times = Memo(self._time_of_text, _LEAST_MEMO_BYTES)  # neighbouring points mostly share theirs
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Set up the format's parsers and caches."""

    @abstractmethod
    def read(self, payload: bytes, default_time: int) -> None:
        """Add a message's points. Raises one of FAULTS."""

    def read_many(self, payloads: Sequence[bytes], default_times: Sequence[int]) -> bool:
        """A quicker way to add ordinary messages. If it returns False or raises, it has added nothing."""
        return False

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
                self.fault = self.fault or as_malformed(fault)
                self.skipped += 1
                if self.spent > self._room:
                    raise
                if self.skipped > self.limits.bad_entries:
                    raise self.fault from None

    def time(self, written: Any) -> int:
        kind = type(written)
        try:
            if kind is int or kind is float:
                return from_epoch(written, self.format.time_unit)
            if kind is str or kind is bytes:
                return self._times[written]
            if isinstance(written, date):  # from a schema's logical type
                return from_moment(written)
        except ValueError:
            pass
        detail = f"the time {excerpt(written)} is not RFC 3339 or an epoch number in range"
        raise Malformed("bad_time", detail)

    def _time_of_text(self, text: str | bytes) -> int:
        return parse_time(text if isinstance(text, str) else text.decode(), self.format.time_unit)

    def spend(self, size: int) -> None:
        """Count labels that are written once for many points, since every point's key repeats them."""
        self.spent += size
        if self.spent > self._room:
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

    def field_series(self, measurement: str, field: str, labels: Mapping[str, str]) -> tuple[str, bool]:
        """A field's key, as Telegraf names it for Prometheus, and whether it is declared a counter."""
        if field in ("value", "gauge", "counter"):
            return self.key(measurement, labels), field == "counter"
        return self.key(field if measurement == "prometheus" else f"{measurement}_{field}", labels), False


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
