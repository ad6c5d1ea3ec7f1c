"""Working out, from a sample of a topic, the format that reads it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.check.finding import Finding
from monitor.config.formats import FORMAT_NAMES, Format, SchemaType
from monitor.config.server import Server
from monitor.config.settings import Settings
from monitor.config.types import one_line, read_value
from monitor.core.clock import (
    DAY,
    HOUR,
    MINUTE,
    NEVER,
    format_duration,
    from_datetime,
    parse_time,
    wall_clock,
)
from monitor.core.conventions import words_of
from monitor.core.outcomes import Outcome, outcome_of
from monitor.decode import Decoder, Malformed
from monitor.decode.records import records_in
from monitor.kafka.sample import TopicSample
from monitor.sequence.dates import plausible

_READ_SHARE = 0.9
"""The share of the sample that a format must read."""
_MOST_SERIES = 300
_MOST_LABELS = 3
_MOST_NUMBERS = 5
_ENOUGH = 20
"""Records or gaps, to go by how values repeat and not only by the fields' names."""
_WINDOWS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR)
_EVENTS_A_WINDOW, _EVENTS_A_SLICE = 10, 5
"""A window should hold so many in all, and so many in a usual slice."""


def _words(words: str) -> re.Pattern[str]:
    """Finds any of the words at the end of a path, in snake case or camel case."""
    return re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{'|'.join(words.split())})$")


_TIME = _words("time timestamp ts at date datetime when created ts_ms time_ms timestamp_ms")
_ID = _words("id uuid guid key offset seq sequence number no email ip token port")
_CODE = _words("status code level type kind version shard partition")
_DURATION = _words("latency duration elapsed took time ms us seconds millis")
_AMOUNT = _words("amount total price revenue cost value quantity qty count items bytes size cents")
_NAMES = ("name", "metric", "metric_name", "metricName", "__name__", "measurement")
_HTTP_STATUS = re.compile(r"[1-5]\d\d")
_FRACTION = re.compile(r"-?\d+\.\d+")


def suggest_format(settings: Settings, topic: str, seen: TopicSample) -> Iterator[Finding]:
    """For a topic that cannot be read, or whose events are being read as metrics."""
    format, subject = settings.format_of(topic), f"topic {topic}"
    name = re.sub(r"\W+", "_", topic)
    if not seen.kept:
        return
    if not seen.unreadable:
        if not format.events and (records := _records(settings, format, seen)):
            fields = Fields(records)
            if fields.irregular:
                text = (
                    "its messages come at no steady step. If they are events, such as orders, "
                    "reading them as metrics gives no true counts or totals. This does:"
                )
                yield _finding(settings, topic, text, _reading(format.type) | fields.events(name))
        return
    for setting in _candidates(settings, format, seen, name):
        if _reads(settings, _format(setting, format), seen):
            yield _finding(settings, topic, "this configuration reads it:", setting)
            return
    if format.registry is None and seen.kept[0][1][:1] in (b"\0", b"\1"):
        text = "its messages name their schemas in a registry. Give its address like this, and check again:"
        yield Finding("note", subject, text, ['format: {type: avro, registry: "http://REGISTRY:8081"}'])


def _candidates(settings: Settings, format: Format, seen: TopicSample, name: str) -> Iterator[dict[str, Any]]:
    yield from ({"type": each} for each in FORMAT_NAMES)
    for kind in ("json", *get_args(SchemaType)):
        possible = format.registry or kind in ("json", "json-schema")
        if possible and (records := _records(settings, _format({"type": kind}, format), seen)):
            yield _reading(kind) | Fields(records).setting(name)


def _reading(kind: str) -> dict[str, Any]:
    return {} if kind in ("json", "prometheus") else {"type": kind}


def _format(setting: dict[str, Any], given: Format) -> Format:
    binary = setting.get("type") in ("avro", "protobuf")
    login = {"registry": given.registry, "subject": given.subject} if binary else {}
    return msgspec.convert(setting | login, Format, dec_hook=read_value)


def _records(settings: Settings, format: Format, seen: TopicSample) -> list[tuple[int, dict[str, Any]]]:
    if format.type not in ("json", *get_args(SchemaType)):
        return []
    records = records_in(seen.kept, format, settings.limits)
    return records if len(records) >= _READ_SHARE * len(seen.kept) else []


def _reads(settings: Settings, format: Format, seen: TopicSample) -> bool:
    decoder, refused = Decoder(format, settings.limits), 0
    for time, payload in seen.kept:
        try:
            decoder.add(payload, time)
        except Malformed:
            refused += 1
            if refused > (1 - _READ_SHARE) * len(seen.kept):
                return False
    return len(decoder) > 0


def _finding(settings: Settings, topic: str, text: str, setting: dict[str, Any]) -> Finding:
    """A registry's login is never shown."""
    registry, more = settings.format_of(topic).registry, []
    if setting.get("type") in ("avro", "protobuf") and isinstance(registry, Server):
        url = registry.url.reveal()
        if registry == Server(url=registry.url) and not re.search("[@?]", url):
            setting = {"type": setting["type"], "registry": url} | setting
        else:
            more = ["Keep your `registry` setting in that block."]
    value = setting["type"] if len(setting) == 1 and "type" in setting else setting
    alone = len(settings.kafka.topic_names) == 1 and topic not in settings.topic_formats
    line = f"format: {one_line(value)}" if alone else f"topic_formats: {one_line({topic: value})}"
    return Finding("note", f"topic {topic}", text, [line, *more])


class Fields:
    """What the fields of some objects stand for. Each comes with the time of its Kafka record."""

    def __init__(self, records: list[tuple[int, dict[str, Any]]]) -> None:
        self._points = _list_of_points(records[0][1])
        rows = [(time, row) for time, record in records for row in _rows(record, self._points)]
        self._time = np.array([time for time, _ in rows])
        paths = dict.fromkeys(path for _, row in rows for path in row)
        self._columns = {path: [row.get(path) for _, row in rows] for path in list(paths)[:200]}
        dated = {path: time for path in self._columns if (time := self._times(path)) is not None}
        self._timestamp = self._own_time(dated)
        self._time = dated.get(self._timestamp or "", self._time)
        self._labels: list[str] = []
        self._numbers: list[str] = []
        self._numbered = False
        for path in self._columns:
            if path not in dated:
                self._classify(path)

    @property
    def irregular(self) -> bool | None:
        """Whether records with the same labels come at no steady step. None if there are too few to tell."""
        series = defaultdict(list)
        for row, time in enumerate(self._time.tolist()):
            series[tuple(self._columns[path][row] for path in self._labels)].append(time)
        steps = [np.diff(np.sort(times)) for times in series.values() if len(times) > 2]
        steady = [each for gaps in steps for each in np.abs(gaps - np.median(gaps)) < np.median(gaps) / 4]
        return bool(np.mean(steady) < 0.7) if len(steady) >= _ENOUGH else None

    def setting(self, name: str) -> dict[str, Any]:
        """`mapping` or `events`, for the format's block."""
        named = next((path for path in _NAMES if path in self._columns), None)
        valued = [path for path in self._numbers if path.rpartition(".")[2] == "value"]
        steady = self.irregular is False and not self._numbered
        if named and valued and (steady or not self._numbered):
            labels = [path for path in self._labels if path != named]
            return self._block("mapping", name=named, value=valued, labels=labels)
        if steady and self._numbers:
            return self._block("mapping", prefix=name, fields=self._numbers, labels=self._labels)
        return self.events(name)

    def events(self, name: str) -> dict[str, Any]:
        by_series = {path.replace(".", "_"): path for path in self._numbers}  # no two may give one name
        numbers = list(by_series.values())[:_MOST_NUMBERS]
        durations = [path for path in numbers if _DURATION.search(path)]
        amounts = [path for path in numbers if _AMOUNT.search(path) and path not in durations]
        statuses = {path: test for path in self._columns if (test := self._failure(path))}
        by: list[str] = []
        for path in sorted(self._labels, key=lambda path: len(set(self._values(path)))):
            kinds = len(set(zip(*map(self._columns.get, [*by, path]), strict=True)))
            useful = len(set(self._values(path))) > 1 and path not in statuses and not _ID.search(path)
            by += [path] * (useful and kinds <= _MOST_SERIES and len(by) < _MOST_LABELS)
        known = self._time[self._time != NEVER]
        gap = np.ptp(known) / len(known)
        every = next((window for window in _WINDOWS if window >= _EVENTS_A_WINDOW * gap), _WINDOWS[-1])
        decisive = max(statuses, key=lambda path: len(self._values(path)), default="")
        means = [path for path in numbers if path not in durations + amounts]
        ratios = statuses and {"errors": {decisive: statuses[decisive]}}
        values = {"sum": amounts, "mean": means, "quantiles": durations, "ratios": ratios}
        slices = Counter(zip(*map(self._columns.get, by), strict=True))
        if len(by) < 2 or gap * len(self._time) * _EVENTS_A_SLICE <= every * np.median(list(slices.values())):
            return self._block("events", name=name, by=by, **values, every=format_duration(every))
        # A stop shows late in thin slices, and their sums are noise, so the coarser ones are watched too.
        return self._block("events", name=name, slices=by, **values, every=format_duration(every))

    def _failure(self, path: str) -> dict[str, Any] | None:
        """For a field that says how an event ended, the test of a failure. The sample may have none."""
        if _CODE.search(path) and all(_HTTP_STATUS.fullmatch(str(value)) for value in self._values(path)):
            return {"min": 500}
        label, values = words_of(path).replace(" ", "_")[1:], dict.fromkeys(self._columns[path])
        said = {value: outcome_of({label: str(value)}) for value in values if value is not None}
        outcomes = {value: status[1] for value, status in said.items() if status}
        if len(outcomes) < len(said) or not any(outcomes.values()):
            return None
        sound = [value for value in values if outcomes.get(value) is not Outcome.FAILED]
        return {"not": sorted(sound, key=str)} if sound else None

    def _block(self, kind: str, **keys: Any) -> dict[str, Any]:
        keys |= {"points": self._points, "timestamp": self._timestamp}
        return {kind: {key: value for key, value in keys.items() if value}}

    def _values(self, path: str) -> list[Any]:
        return [value for value in self._columns[path] if value is not None]

    def _times(self, path: str) -> NDArray[np.int64] | None:
        """None unless the field holds dates. A number must be called a time, or be close to the record's."""
        first = self._values(path)[0]
        if _time_of(first) == NEVER:
            return None
        time = np.array([_time_of(value) for value in self._columns[path]])
        if isinstance(first, int | float) or str(first).isdecimal():
            recent = plausible(time, wall_clock()).sum() > len(self._values(path)) / 2
            return time if recent and (_TIME.search(path) or self._distance(time) < DAY) else None
        return time

    def _distance(self, time: NDArray[np.int64]) -> float:
        return float(np.median(np.abs(time - self._time)))

    def _own_time(self, dated: dict[str, NDArray[np.int64]]) -> str | None:
        """The date that nearly all records have and that moves with them, unlike one of birth or delivery."""
        moving = [
            path
            for path, time in dated.items()
            if plausible(time, wall_clock()).mean() > 0.95
            and (time % DAY).any()
            and (self._distance(time) < HOUR or (np.diff(time) >= 0).sum() >= 0.8 * (len(time) - 1))
        ]
        return min(moving, key=lambda path: self._distance(dated[path]), default=None)

    def _classify(self, path: str) -> None:
        values = self._values(path)
        distinct, many = len(set(values)), len(values) >= _ENOUGH
        numeric = all(type(v) in (int, float, Decimal) or _FRACTION.fullmatch(str(v)) for v in values)
        if _ID.search(path) and (distinct > len(values) / 2 or not many):
            self._numbered |= distinct == len(values)
        elif numeric and not (_ID.search(path) or _CODE.search(path)):
            self._numbers.append(path)
        elif (distinct <= len(values) / 2 or not many) and max(map(len, map(str, values))) <= 100:
            self._labels.append(path)


def _leaves(node: dict[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if type(value) is dict:
            yield from _leaves(value, f"{start}{key}.")
        elif value is not None:
            yield start + key, value


def _list_of_points(record: dict[str, Any]) -> str | None:
    """A list of objects that have their own times or names. The items of an order have neither."""
    for path, value in _leaves(record):
        if type(value) is list and value and type(value[0]) is dict:
            first = dict(_leaves(value[0]))
            named = "value" in first and not first.keys().isdisjoint(_NAMES)
            if named or any(_TIME.search(key) and _time_of(each) > DAY for key, each in first.items()):
                return path
    return None


def _rows(record: dict[str, Any], points: str | None) -> Iterator[dict[str, Any]]:
    shared = dict(_leaves(record))
    entries = shared.get(points) if points else [{}]
    for entry in entries if type(entries) is list else ():
        if type(entry) is dict:
            row = shared | dict(_leaves(entry))
            yield {path: value for path, value in row.items() if type(value) not in (list, tuple, bytes)}


def _time_of(value: Any) -> int:
    with suppress(ValueError, OverflowError):
        return from_datetime(value) if isinstance(value, datetime) else parse_time(str(value))
    return NEVER
