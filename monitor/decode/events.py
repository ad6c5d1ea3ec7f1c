"""Events, such as orders or requests. Each gives a point for every statistic that it has a share in."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from monitor.config.formats import Condition, Events, Filter, Values
from monitor.core.details import Share
from monitor.decode.decoder import Texts, label_text, number, text_size
from monitor.decode.errors import Malformed, excerpt
from monitor.decode.records import ABSENT, LabelFinder, Path, RecordDecoder

_Finder = Callable[[Any, Any], Any]
"""Takes an entry and the message that holds it."""


class EventDecoder(RecordDecoder):
    def prepare(self) -> None:
        self._streams = [_Stream(self, events) for events in self.format.streams]
        super().prepare()

    def entry(self, message: Any, default_time: int) -> None:
        if type(message) is not dict:
            raise Malformed("malformed", f"an event is an object, not {excerpt(message)}")
        for stream in self._streams:
            entries = stream.points.entries(message) if stream.points else (message,)
            self.each(entries, stream.add, (message, default_time))

    def read_many(self, payloads: Sequence[bytes], default_times: Sequence[int]) -> bool:
        if any(stream.points for stream in self._streams):
            return False
        records = self.parse_many(payloads)
        if set(map(type, records)) != {dict}:
            return False
        for shares, columns in [stream.columns(records, default_times) for stream in self._streams]:
            start, details = len(self.cells), shares * len(columns[1])
            self.add_columns(*columns)
            if any(None in values for values in columns[2::3]):
                given = np.array([value is not None for value in self.cells[start + 2 :: 3]])
                self.cells[start:] = compress(self.cells[start:], given.repeat(3).tolist())
                details = list(compress(details, given.tolist()))
            self.details += details
        return True


class _Stream:
    def __init__(self, decoder: EventDecoder, events: Events) -> None:
        self.points = decoder.path(events.points) if events.points else None
        self._decoder = decoder
        self._timestamp = decoder.path(events.timestamp) if events.timestamp else None
        self._passes = _finder(events.where, decoder) if events.where else None
        self._labels = LabelFinder(events.by, decoder)
        statistics = events.statistics(decoder.format.quantiles)
        self._names = [statistic.name for statistic in statistics]
        self._count = Share(statistics[0].id)
        self._others = [(n, Share(s.id), _finder(s.source, decoder)) for n, s in enumerate(statistics) if n]
        self._keys = decoder.memo(self._keys_of)

    def add(self, entry: Any, context: tuple[Any, int]) -> None:
        """An event is counted even if one of its values is missing or bad."""
        message, time = context
        if self._passes and not self._passes(entry, message):
            return
        decoder, labels = self._decoder, self._labels.find(entry, message)
        if self._timestamp:
            time = decoder.time(self._timestamp.require(entry, message))
        if entry is not message:
            decoder.spend(len(self._names) * text_size(labels))
        keys, cells, details, fault = self._keys[tuple(labels)], decoder.cells, decoder.details, None
        cells += (keys[0], time, 1.0)
        details.append(self._count)
        for column, share, find in self._others:
            value = find(entry, message)
            if value is not ABSENT and value is not None:
                try:
                    cells += (keys[column], time, value if type(value) is float else number(value))
                    details.append(share)
                except Malformed as error:
                    fault = Malformed(error.reason, f"it was counted, but for {self._names[column]} {error}")
        if fault:
            raise fault

    def columns(self, records: list[Any], times: Sequence[int]) -> tuple[list[Share], list[Sequence[Any]]]:
        """Each statistic's share, and the keys, times and values that `add` would give it, or None."""
        if self._passes:
            passed = list(map(self._passes, records, records))
            records, times = list(compress(records, passed)), list(compress(times, passed))
        if self._timestamp:
            times = self._decoder.times(self._timestamp.column(records))
        keys = list(map(self._keys.__getitem__, self._labels.columns(records)))
        columns: list[Sequence[Any]] = [[each[0] for each in keys], times, [1.0] * len(keys)]
        for column, _, find in self._others:
            values = find.column(records) if isinstance(find, Path) else list(map(find, records, records))
            if set(map(type, values)) != {float}:
                values = [None if value is ABSENT or value is None else number(value) for value in values]
            columns += ([each[column] for each in keys], times, values)
        return [self._count, *(share for _, share, _ in self._others)], columns

    def _keys_of(self, labels: Texts) -> tuple[str, ...]:
        return tuple(self._decoder.key(name, dict(labels)) for name in self._names)


def _finder(where: str | Filter, decoder: EventDecoder) -> _Finder:
    """Gives the value at a path, or whether an event passes a filter."""
    if isinstance(where, str):
        return decoder.path(where)
    tests = [(decoder.path(text).find, test) for text, wanted in where.items() for test in _tests(wanted)]

    def passes(entry: Any, message: Any) -> bool:
        for find, test in tests:  # noqa: SIM110, as `all` takes twice as long
            if not test(find(entry, message)):
                return False
        return True

    return passes


def _tests(wanted: Values | Condition) -> list[Callable[[Any], object]]:
    if not isinstance(wanted, Condition):
        texts = set(map(_text, wanted if isinstance(wanted, tuple) else [wanted]))
        return [lambda found: _text(found) in texts]
    tests: list[Callable[[Any], object]] = []
    if wanted.other_than is not msgspec.UNSET:
        (among,) = _tests(wanted.other_than)
        tests.append(lambda found: not among(found))
    if wanted.min is not None or wanted.max is not None:
        low = -math.inf if wanted.min is None else wanted.min
        high = math.inf if wanted.max is None else wanted.max
        tests.append(lambda found: low <= _number_or_nan(found) <= high)
    if wanted.matches is not None:
        pattern = re.compile(wanted.matches, re.DOTALL)
        tests.append(lambda found: pattern.fullmatch(_text(found)))
    return tests


def _text(found: Any) -> str:
    """Values are compared as text, so 500, 500.0 and "500" are equal."""
    if type(found) is str:
        return found
    if type(found) in (dict, list):
        return "..." if found else ""
    found = int(found) if type(found) is float and found % 1 == 0 else found
    return "" if found is ABSENT else label_text(found)


def _number_or_nan(found: Any) -> float:
    try:
        return math.nan if found is ABSENT else number(found)
    except Malformed:
        return math.nan
