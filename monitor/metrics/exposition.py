"""`/metrics`: the registry's own metrics, then the per-series ones.

prometheus-client writes everything but the per-series sample lines. It would spend several
microseconds on each, holding the GIL, so they are joined here from columns and cached labels.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import get_args

import msgspec
import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from monitor.config.rules import policy_for
from monitor.config.settings import Settings
from monitor.core.events import Event, Kind, Role
from monitor.core.series import split_key
from monitor.metrics import labels
from monitor.metrics.live import STOPPED, LiveState, SeriesTable

INCUMBENT_SCORE = 0.8
"""Past the limit, a newcomer must beat this to displace a series, or each scrape would bring new ones."""

_SCORE_DECIMALS = 4
_LINES_A_JOIN = 1000
"""A join takes 80 bytes of scratch for each part, and holds up other threads."""
_DETECTORS = ("lof", "iforest")
_LEVELS = {
    "value": "The latest value; for a counter, its rate per second.",
    "expected": "The value that the model expected.",
    "lower": "The lower edge of the expected range.",
    "upper": "The upper edge of the expected range.",
}
SAMPLES_PER_SERIES = len(("score", "firing", *_LEVELS, *_DETECTORS))


class Exposition:
    """Scraping consumes nothing, so any number of servers see the same spikes."""

    def __init__(self, settings: Settings, live: LiveState, registry: CollectorRegistry) -> None:
        self._live = live
        self._registry = registry
        self._lock = threading.Lock()
        self._labels: dict[str, bytes] = {}
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        with self._lock:
            self._limit = settings.metrics.max_series
            self._rules = [rule for rule in settings.rules if rule.export is not None]
            self._preferences: dict[str, int] = {}

    def render(self) -> bytes:
        table = self._live.table()
        with self._lock:
            chosen, over_limit = self._choose(table)
            keys = [table.keys[i] for i in chosen.tolist()]
            self._labels = {key: self._labels.get(key) or labels.render(key) for key in keys}
            rendered = list(self._labels.values())
        distinct = labels.told_apart(keys, rendered)
        series = _per_series(table, chosen, np.array(distinct, object))
        limits = _limit_times(table.incidents, dict(zip(keys, distinct, strict=True)))
        totals = _totals(table, len(chosen), over_limit)
        return b"".join([generate_latest(self._registry), *totals, *series, *limits])

    def _choose(self, table: SeriesTable) -> tuple[NDArray[np.intp], int]:
        """The positions of the series to export, and how many the limit left out."""
        preferences = self._rule_preferences(table.keys)
        current = (table.heads["present"] | table.firing) & (table.caught_up | ~table.heads["history"])
        eligible = np.flatnonzero((preferences >= 0) & current)
        if len(eligible) <= self._limit:
            return eligible, 0
        incumbent = np.fromiter(map(self._labels.__contains__, table.keys), np.bool_, len(table.keys))
        score = np.nan_to_num(table.held["score"])
        required = ((preferences > 0) | table.firing)[eligible]
        rank = np.where(required, np.inf, np.maximum(score, incumbent * INCUMBENT_SCORE)[eligible])
        count = max(self._limit, int(required.sum()))
        return np.sort(eligible[np.argpartition(-rank, count - 1)[:count]]), len(eligible) - count

    def _rule_preferences(self, keys: list[str]) -> NDArray[np.int8]:
        """1 where the rules say `export: true`, -1 where they say false, otherwise 0."""
        if not self._rules:
            return np.zeros(len(keys), np.int8)
        known = self._preferences
        self._preferences = {key: known[key] if key in known else self._preference(key) for key in keys}
        return np.fromiter(self._preferences.values(), np.int8, len(keys))

    def _preference(self, key: str) -> int:
        return {True: 1, None: 0, False: -1}[policy_for(self._rules, *split_key(key)).export]


def _gauge(name: str, text: str, label: str = "series", counts: Mapping[str, int] = {}) -> bytes:
    """With no counts, only the lines that introduce it."""
    gauge = Gauge(name, text, [label], registry=None)
    for value, count in counts.items():
        gauge.labels(value).set(count)
    return generate_latest(gauge)


def _totals(table: SeriesTable, exported: int, omitted: int) -> Iterator[bytes]:
    states = dict(islice(table.state_counts().items(), STOPPED))
    yield _gauge("monitor_series", "Series, by their present state.", "state", states)
    kinds = dict.fromkeys(get_args(Kind), 0) | Counter(event.kind for event in table.incidents)
    yield _gauge("monitor_incidents_open", "Open incidents, by kind.", "kind", kinds)
    role_of = {event.series: event.role for event in table.incidents if event.kind != "pipeline"}
    roles = dict.fromkeys(get_args(Role), 0) | Counter(role_of.values())
    yield _gauge("monitor_series_firing", "Series with an open incident.", "role", roles)
    for name, text, count in (
        ("monitor_series_exported", "Series in this scrape.", exported),
        ("monitor_series_omitted", "Series left out by metrics.max_series.", omitted),
    ):
        yield _gauge(name, text) + f"{name} {count}\n".encode()


def _per_series(
    table: SeriesTable, chosen: NDArray[np.intp], rendered: NDArray[np.object_]
) -> Iterator[bytes]:
    present = table.heads["present"][chosen]

    def current(column: NDArray) -> NDArray[np.float64]:
        return np.where(present, column[chosen].astype(np.float64), np.nan)

    def held(name: str) -> NDArray[np.float64]:
        return current(table.held[name]).round(_SCORE_DECIMALS)

    def family(name: str, text: str, columns: dict[str, NDArray]) -> Iterator[bytes]:
        yield _gauge(name, text)
        for own_label, column in columns.items():
            yield from _lines(f"{name}{{{own_label}".encode(), rendered, column)

    yield from family("anomaly_score", "The highest recent score; above 1 is anomalous.", {"": held("score")})
    for name, text in _LEVELS.items():
        yield from family(f"anomaly_{name}", text, {"": current(table.heads["last"][name])})
    firing = table.firing[chosen].astype(np.uint8)
    yield from family("anomaly_firing", "1 while an incident is open.", {"": firing})
    detectors = {f'detector="{name}",': held(name) for name in _DETECTORS}
    yield from family("anomaly_detector_score", "What each detector saw at that highest score.", detectors)


def _limit_times(firing: list[Event], rendered: dict[str, bytes]) -> Iterator[bytes]:
    name = "anomaly_limit_reached_timestamp_seconds"
    due = (event for event in firing if event.series in rendered)
    times = {rendered[event.series]: event.reaches_at.timestamp() for event in due if event.reaches_at}
    yield _gauge(name, "When the series reached its limit, or is forecast to.")
    yield from _lines(f"{name}{{".encode(), np.array(list(times), object), np.array(list(times.values())))


def _lines(opening: bytes, rendered: NDArray[np.object_], column: NDArray) -> Iterator[bytes]:
    """One sample line for each finite number. JSON's numbers are also Prometheus's, and quick to write."""
    finite = np.isfinite(column)
    rendered, column = rendered[finite], column[finite]
    for start in range(0, len(column), _LINES_A_JOIN):
        numbers = column[start : start + _LINES_A_JOIN].tolist()
        parts = [b"\n" + opening, b"", b"} ", b""] * len(numbers) + [b"\n"]
        parts[0], parts[1:-1:4] = opening, rendered[start : start + _LINES_A_JOIN].tolist()
        parts[3::4] = msgspec.json.encode(numbers)[1:-1].split(b",")
        yield b"".join(parts)
