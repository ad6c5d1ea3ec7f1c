"""`/metrics`: the registry's own metrics, then the per-series ones.

prometheus-client writes everything but the per-series sample lines. It would spend several
microseconds on each, holding the GIL, so they are joined here from columns and cached labels.
"""

import re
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
from monitor.core.events import Kind, Role
from monitor.core.series import prometheus_labels, split_key, stable_hash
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
_HASH_LABEL = "series_hash"
_OURS = frozenset({"metric", "detector", _HASH_LABEL, "le", "quantile"})
_SET_BY_SCRAPER = ("job", "instance")
_ORDINARY = re.compile(
    rf'([^{{"\\\n]*+)\{{((?:(?!__|exported_|(?:{"|".join(_OURS)})=)[a-zA-Z_]\w*+="[^"\\\n]*+",?)++)\}}',
    re.ASCII,
)
"""A key whose labels Prometheus can take as they are written."""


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
            self._labels = {key: self._labels.get(key) or _labels_of(key) for key in keys}
            rendered = list(self._labels.values())
        series = _per_series(table, chosen, np.array(_told_apart(keys, rendered), object))
        totals = _totals(table, len(chosen), over_limit)
        return b"".join([generate_latest(self._registry), *totals, *series])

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
    due = {event.series: event.reaches_at.timestamp() for event in table.incidents if event.reaches_at}
    times = {"": np.array([due.get(table.keys[i], np.nan) for i in chosen.tolist()] if due else [])}
    text = "When the series reached its limit, or is forecast to."
    yield from family("anomaly_limit_reached_timestamp_seconds", text, times)


def _lines(opening: bytes, rendered: NDArray[np.object_], column: NDArray) -> Iterator[bytes]:
    """One sample line for each finite number. JSON's numbers are also Prometheus's, and quick to write."""
    finite = np.flatnonzero(np.isfinite(column))
    rendered, column = rendered[finite], column[finite]
    for start in range(0, len(column), _LINES_A_JOIN):
        numbers = column[start : start + _LINES_A_JOIN].tolist()
        parts = [b"\n" + opening, b"", b"} ", b""] * len(numbers) + [b"\n"]
        parts[0], parts[1:-1:4] = opening, rendered[start : start + _LINES_A_JOIN].tolist()
        parts[3::4] = msgspec.json.encode(numbers)[1:-1].split(b",")
        yield b"".join(parts)


def _labels_of(key: str) -> bytes:
    """What stands between a sample's braces: the series' labels, with names that Prometheus takes."""
    if parts := _ORDINARY.fullmatch(key):
        return f'metric="{parts[1]}",{parts[2]}'.encode()
    name, labels = split_key(key)
    exported = prometheus_labels(labels, _OURS)
    pairs = (("metric", name), *sorted(exported.items()))
    text = ",".join(f'{label}="{_escaped(value)}"' for label, value in pairs)
    rendered = text.encode()
    # A scraper renames `job` to `exported_job`, where it could meet another series' label of that name.
    if any(f"exported_{label}" in exported and label not in exported for label in _SET_BY_SCRAPER):
        return _hashed(key, rendered)
    return rendered


def _told_apart(keys: list[str], rendered: list[bytes]) -> list[bytes]:
    """Where renaming has made series alike, those that were renamed get a label that tells them apart."""
    if len(set(rendered)) == len(rendered):
        return rendered
    counts = Counter(rendered)
    return [
        _hashed(key, text) if counts[text] > 1 and _was_renamed(key) else text
        for key, text in zip(keys, rendered, strict=True)
    ]


def _was_renamed(key: str) -> bool:
    labels = split_key(key)[1]
    return prometheus_labels(labels, _OURS) != labels


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def _hashed(key: str, rendered: bytes) -> bytes:
    digest = stable_hash(key, 8).hex()
    return rendered + f',{_HASH_LABEL}="{digest}"'.encode()
