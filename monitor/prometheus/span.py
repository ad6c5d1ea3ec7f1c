"""Any span of one series from the configured server, for a chart."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.core.clock import MINUTE, SECOND, WEEK
from monitor.core.series import split_key
from monitor.prometheus import matching
from monitor.prometheus.client import Client, Trace, joined
from monitor.prometheus.matching import Labels, LiveMetric, Matching, identity_of
from monitor.prometheus.queries import is_selector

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
    asked = (start - 2 * step) // step * step, end, step
    server = msgspec.structs.replace(server, timeout=min(server.timeout, _TIMEOUT))
    with Client(server, retry=False) as client:
        if not settings.prometheus:
            traces = _stored(client, settings, LiveMetric(name, [labels], counter=counter), asked)
        elif _is_combined(settings, name, labels):
            return None
        else:
            query = _narrowed(settings.prometheus.named_queries.get(name), name, labels, step)
            traces = client.traces(query, *asked)
            traces = [trace for trace in traces if identity_of(trace.labels) == identity_of(labels)][:1]
    if not traces:
        return None
    _, time, value = joined([_rate(trace) for trace in traces] if counter else traces)
    usable = (time >= start) & (time <= end) & np.isfinite(value)
    return _binned(time[usable], value[usable], start, end, most_points) if usable.any() else None


def _narrowed(query: str | None, name: str, labels: Labels, step: int) -> str:
    """For one series of the live source, as its query gives it."""
    if query is None or is_selector(query):
        return f"last_over_time({matching.selector_for(name, labels)}[{step // SECOND}s])"
    wanted = "vector(1)"
    for label, value in labels.items():
        arguments = map(matching.quoted, (label, value.replace("$", "$$"), "", ""))
        wanted = f"label_replace({wanted},{','.join(arguments)})"
    return f"({query}\n) and on({','.join(map(matching.label_name, labels))}) {wanted}"


def _stored(client: Client, settings: Settings, live: LiveMetric, span: tuple[int, int, int]) -> list[Trace]:
    """A series of the topics, found as the warm start finds it. It may be a part of a histogram."""
    start, end, step = span
    name, server = live.name, Matching(client, settings, start, end)
    levels = (format.quantiles for format in settings.formats if format.type.startswith("otlp"))
    metrics = [*(LiveMetric(name.rpartition("_")[0], live.series, quantiles=each) for each in levels), live]
    past = next(filter(None, (server.past(metric) for metric in metrics if name in metric.names)), None)
    known = (matching.as_live({**dict(own), **live.series[0]}) for own in past.pairs) if past else ()
    if not past or any(_is_combined(settings, name, labels) for labels in known):
        return []
    if (query := past.queries[name]) == past.selector:
        traces = client.samples(query, start, end)
    else:
        traces = client.traces(query, start, end, step)
    traces = [trace for trace in traces if identity_of(trace.labels) in past.pairs]
    chosen = matching.one_at_a_time(traces)
    kept, all_ = (sum(len(trace.time) for trace in some) for some in (chosen, traces))
    return chosen if kept >= _OVERLAP * all_ else []


def _is_combined(settings: Settings, name: str, labels: Labels) -> bool:
    rules = (rule for rule in settings.shaping if rule.combines)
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
