"""Any span of one series from the configured server, for a chart."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.prometheus import PrometheusSource
from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.core.clock import MINUTE, SECOND, WEEK
from monitor.core.series import split_key
from monitor.prometheus.client import Client, Trace, joined
from monitor.prometheus.matching import (
    Labels,
    LiveMetric,
    as_live,
    identity_of,
    label_name,
    pair_series,
    quoted,
    recipe_for,
    selector_for,
)
from monitor.prometheus.queries import is_selector
from monitor.prometheus.warm_start import one_at_a_time

_TIMEOUT = Duration(10 * SECOND)
_MOST_STEPS = 50_000
_LONGEST = 53 * WEEK
_OVERLAP = 0.9
"""Stored series follow each other if at least this share of their samples is not shared in time."""


class Span(NamedTuple):
    time: NDArray[np.int64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    width: int
    """Of the bins that begin at `time`. 0 stands for the samples themselves."""


def span(
    settings: Settings,
    key: str,
    start: int,
    end: int,
    most_points: int,
    counter: bool = False,
    step: int = MINUTE,
) -> Span | None:
    """A `counter` is given as its rate. `step` is the series' own.

    None if there is no server, if it has no such series, or if a shaping rule made the series out of
    others. Raises MonitorError if the server fails.
    """
    server, (name, labels) = settings.prometheus or settings.warm_start, split_key(key)
    if server is None or start >= end:
        return None
    start = max(start, end - _LONGEST)
    step = settings.prometheus.step if settings.prometheus else max(step // SECOND, 1) * SECOND
    step *= -(-(end - start) // (step * _MOST_STEPS))
    with Client(
        msgspec.structs.replace(server, timeout=min(server.timeout, _TIMEOUT)), retry=False
    ) as client:
        reader = _Reader(client, settings, start - 2 * step, end, step)
        source = settings.prometheus
        traces = reader.queried(source, name, labels) if source else reader.stored(name, labels, counter)
    if not traces:
        return None
    _, time, value = joined([_rate(trace) for trace in traces] if counter else traces)
    usable = (time >= start) & (time <= end) & np.isfinite(value)
    return _binned(time[usable], value[usable], start, end, most_points) if usable.any() else None


class _Reader:
    def __init__(self, client: Client, settings: Settings, start: int, end: int, step: int) -> None:
        self._client, self._settings, self._step = client, settings, step
        self._start, self._end = start // step * step, end

    def queried(self, source: PrometheusSource, name: str, labels: Labels) -> list[Trace]:
        """A series of the live source, as its query gives it."""
        if self._is_combined(name, labels):
            return []
        query = source.named_queries.get(name)
        if query is None or is_selector(query):
            query = f"last_over_time({selector_for(name, labels)}[{self._step // SECOND}s])"
        else:
            wanted = "vector(1)"
            for label, value in labels.items():
                wanted = f'label_replace({wanted},{quoted(label)},{quoted(value.replace("$", "$$"))},"","")'
            query = f"({query}\n) and on({','.join(map(label_name, labels))}) {wanted}"
        traces = self._client.traces(query, self._start, self._end, self._step)
        return [trace for trace in traces if identity_of(trace.labels) == identity_of(labels)][:1]

    def stored(self, name: str, labels: Labels, counter: bool) -> list[Trace]:
        """A series of the topics, found as the warm start finds it."""
        client, settings = self._client, self._settings
        assert settings.warm_start is not None
        names = client.names(self._start, self._end)
        histograms = [
            LiveMetric(name.rpartition("_")[0], quantiles=format.quantiles)
            for format in settings.formats
            if format.type.startswith("otlp")
        ]
        for metric in (*histograms, LiveMetric(name, counter=counter)):
            if (recipe := recipe_for(metric, names, settings)) and name in recipe.queries:
                break
        else:
            return []
        stored = client.series(recipe.selector, self._start, self._end)
        pairs = pair_series([labels], stored, settings.warm_start.labels, lambda _: False)
        if not pairs or any(self._is_combined(name, as_live(dict(own) | dict(labels))) for own in pairs):
            return []
        recipe = recipe_for(metric, names, settings, dict(frozenset.intersection(*pairs))) or recipe
        if (query := recipe.queries[name]) == recipe.selector:
            traces = client.samples(query, self._start, self._end)
        else:
            traces = client.traces(query, self._start, self._end, self._step)
        traces = [trace for trace in traces if identity_of(trace.labels) in pairs]
        chosen = one_at_a_time(traces) if traces else []
        kept, all_ = (sum(len(trace.time) for trace in some) for some in (chosen, traces))
        return chosen if kept >= _OVERLAP * all_ else []

    def _is_combined(self, name: str, labels: Labels) -> bool:
        rules = (rule for rule in self._settings.shaping if rule.combines)
        return any(rule.name == name if rule.name else rule.sides(name, labels) for rule in rules)


def _rate(trace: Trace) -> Trace:
    """A second. A counter that falls has started again from 0."""
    rise = np.diff(trace.value)
    rise = np.where(rise < 0, trace.value[1:], rise)
    return Trace(trace.labels, trace.time[1:], rise * SECOND / np.diff(trace.time))


def _binned(time: NDArray[np.int64], value: NDArray[np.float64], start: int, end: int, most: int) -> Span:
    if len(time) <= most:
        return Span(time, value, value, 0)
    width = (end - start) // most + 1
    bins, firsts = np.unique((time - start) // width, return_index=True)
    low, high = np.minimum.reduceat(value, firsts), np.maximum.reduceat(value, firsts)
    return Span(start + bins * width, low, high, width)
