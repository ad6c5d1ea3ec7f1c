"""Finding the series in Prometheus that are the past of the live ones.

Telegraf and OpenTelemetry rename metrics and labels on their way into Prometheus, and Prometheus adds
labels of its own. Names are translated by those programs' rules; series are then compared on the
labels that both sides have.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.details import Histogram, quantile_suffix
from monitor.core.series import split_key
from monitor.prometheus.client import Client, Trace

Labels = Mapping[str, str]
Identity = frozenset[tuple[str, str]]
"""The labels of a series in Prometheus, without its name."""

_UNSAFE = re.compile(r"[^a-zA-Z0-9_]")
_UNITS = (
    "seconds milliseconds microseconds nanoseconds minutes hours days bytes kibibytes mebibytes gibibytes "
    "kilobytes megabytes gigabytes bytes_per_second per_second ratio percent celsius hertz volts amperes "
    "joules watts meters grams"
)
_UNIT_SUFFIXES = tuple(f"_{unit}" for unit in _UNITS.split())
_TELEGRAF_SUFFIXES = ("_value", "_gauge", "_counter")
"""Fields that the decoder leaves out of a name, and that most of Telegraf's Prometheus outputs keep."""
_SERVICE, _NAMESPACE, _INSTANCE = "service.name", "service.namespace", "service.instance.id"
_REPLICA_AGREEMENT = 0.1


@dataclass(slots=True)
class LiveMetric:
    """The live series of one name."""

    name: str
    series: list[Labels] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)
    """Each series' usual time between points, if it had two."""
    counter: bool = False
    quantiles: tuple[float, ...] | None = None
    """Set for a histogram."""

    @property
    def names(self) -> list[str]:
        """Those that the monitor judges it under."""
        suffixes = ["_rate", "_mean", *map(quantile_suffix, self.quantiles or ())]
        return [self.name] if self.quantiles is None else [self.name + suffix for suffix in suffixes]

    def queries(self, stored: str, tests: Labels, as_rate: bool) -> list[str]:
        """The PromQL for each of `names`, given its name in the server."""

        def rate(name: str) -> str:
            return f"irate({selector_for(name, tests)}[15m])"  # between neighbours, like the live series

        if self.quantiles is None:
            return [rate(stored) if as_rate else selector_for(stored, tests)]
        count, total, buckets = (rate(stored.removesuffix("count") + p) for p in ("count", "sum", "bucket"))
        return [count, f"{total} / {count}", *(f"histogram_quantile({q}, {buckets})" for q in self.quantiles)]


class Past(NamedTuple):
    """A live metric's series in the server."""

    metric: LiveMetric
    stored_name: str
    selector: str
    """The stored series, which give the labels and the times."""
    queries: dict[str, str]
    pairs: dict[Identity, Labels]
    """The live labels of each."""


def live_metrics(sample: Batch) -> list[LiveMetric]:
    order, details = np.argsort(sample.index, kind="stable"), sample.details()
    ends = np.cumsum(np.bincount(sample.index, minlength=len(sample.keys)))
    metrics: dict[str, LiveMetric] = {}
    for key, rows in zip(sample.keys, np.split(order, ends), strict=False):
        name, labels = split_key(key)
        metric = metrics.setdefault(name, LiveMetric(name))
        metric.series.append(labels)
        metric.counter |= key in sample.counters
        if len(rows) and isinstance(detail := details[rows[0]], Histogram):
            metric.quantiles = detail.quantiles
        if len(gaps := np.diff(np.unique(sample.time[rows]))):
            metric.gaps.append(int(np.sort(gaps)[len(gaps) // 2]))
    return list(metrics.values())


def selector_for(name: str, labels: Labels) -> str:
    tests = {"__name__": name, **labels}.items()
    return "{" + ",".join(f"{label_name(label)}={quoted(value)}" for label, value in tests) + "}"


def label_name(label: str) -> str:
    """As PromQL writes it. Servers that store other characters take such names in quotes."""
    return quoted(label) if _UNSAFE.search(label) or label[:1].isdigit() else label


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class Matching:
    """Finds what the server of the warm start holds between two times."""

    def __init__(self, client: Client, settings: Settings, start: int, end: int) -> None:
        assert settings.warm_start is not None
        self._client, self._server, self._span = client, settings.warm_start, (start, end)
        self._stored = client.names(start, end)
        types = {format.type for format in settings.formats}
        self._otlp, telegraf = bool(types & {"otlp", "otlp-json"}), bool(types & {"influx", "telegraf"})
        self._suffixes = ("", *_UNIT_SUFFIXES * self._otlp, *_TELEGRAF_SUFFIXES * telegraf)

    def past(self, metric: LiveMetric, wanted: Callable[[Labels], bool] = lambda _: False) -> Past | None:
        """A stored series with no counterpart, such as a pod that is gone, is kept if it is `wanted`."""
        name, select = metric.name, self._server.select
        ways = [(name, "", False)] + [(name.removesuffix("_total"), "_total", False)] * metric.counter
        ways += [(name.removesuffix("_rate"), "_total", True)] * self._otlp  # a delta sum
        for stem, ending, as_rate in ways if metric.quantiles is None else [(name, "_count", True)]:
            if stored := self._find(stem, ending):
                series = self._client.series(selector_for(stored, select), *self._span)
                if not (pairs := _paired(metric.series, series, self._server.labels, wanted)):
                    return None
                common = frozenset.intersection(*pairs)  # not every server takes a name in quotes
                tests = select | {label: value for label, value in common if label_name(label) == label}
                queries = dict(zip(metric.names, metric.queries(stored, tests, as_rate), strict=True))
                return Past(metric, stored, selector_for(stored, tests), queries, pairs)
        return None

    def _find(self, stem: str, ending: str) -> str | None:
        given = self._server.names
        spellings = [given[stem]] if stem in given else [stem, _safe(stem)]
        names = (spelling + suffix + ending for suffix in self._suffixes for spelling in spellings)
        return next(filter(self._stored.__contains__, names), None)


def _paired(
    live: list[Labels], stored: Sequence[Labels], renamed: Labels, wanted: Callable[[Labels], bool]
) -> dict[Identity, Labels]:
    names = _label_names({label for each in live for label in each}, stored, renamed)
    alike: dict[tuple[str, ...], list[Labels]] = defaultdict(list)
    for labels in live:
        alike[tuple(_stored_value(labels, own, theirs) for own, theirs in names.items())].append(labels)
    constant = dict(set.intersection(*(set(labels.items()) for labels in live)))
    pairs = {}
    for labels in stored:
        values = tuple(labels.get(theirs, "") for theirs in names.values())
        found = alike.get(values, [])
        if len(found) == 1:
            pairs[identity_of(labels)] = found[0]
        elif not found and wanted(translated := constant | _live_labels(names, values, live[0])):
            pairs[identity_of(labels)] = translated
    return pairs


def as_live(stored: Labels) -> dict[str, str]:
    """With the label that OpenTelemetry's `instance` came from."""
    return {_INSTANCE: stored.get("exported_instance") or stored.get("instance", ""), **stored}


def identity_of(labels: Labels) -> Identity:
    return frozenset(pair for pair in labels.items() if pair[0] != "__name__")


def one_at_a_time(traces: list[Trace]) -> list[Trace]:
    """Of several stored series for one live series: successors in turn, and one of any replicas.

    Nothing if two of them differ at the same time, since then neither can be trusted.
    """
    traces = sorted(traces, key=lambda trace: (trace.time[0], -trace.time[-1]))
    chosen = traces[:1]
    for trace in traces[1:]:
        last = chosen[-1]
        shared = trace.time <= last.time[-1]
        if shared.any():
            ours, theirs = np.interp(trace.time[shared], last.time, last.value), trace.value[shared]
            if abs(np.median(ours - theirs)) > _REPLICA_AGREEMENT * np.median(np.abs(ours)):
                return []
        if not shared.all():
            chosen.append(Trace(trace.labels, trace.time[~shared], trace.value[~shared]))
    return chosen


def _safe(name: str) -> str:
    return _UNSAFE.sub("_", name)


def _label_names(live: set[str], stored: Sequence[Labels], renamed: Labels) -> dict[str, str]:
    """What Prometheus calls each live label that it has. A scrape moves those it overwrites to exported_*."""
    known, names = {label for labels in stored for label in labels}, {}
    for label in sorted(live):
        alias = {_SERVICE: ["job"], _INSTANCE: ["instance"]}.get(label, [])
        spellings = [s for name in (label, _safe(label), *alias) for s in (f"exported_{name}", name)]
        if found := renamed.get(label) or next((name for name in spellings if name in known), None):
            names[label] = found
    return names


def _is_job(own: str, theirs: str) -> bool:
    """OpenTelemetry writes the job as `namespace/service`."""
    return own == _SERVICE and theirs in ("job", "exported_job")


def _stored_value(labels: Labels, own: str, theirs: str) -> str:
    value = labels.get(own, "")
    return f"{labels[_NAMESPACE]}/{value}" if _is_job(own, theirs) and _NAMESPACE in labels else value


def _live_labels(names: Labels, values: tuple[str, ...], example: Labels) -> dict[str, str]:
    labels = dict(zip(names, values, strict=True))
    if _NAMESPACE in example and _is_job(_SERVICE, names.get(_SERVICE, "")):
        labels[_NAMESPACE], _, labels[_SERVICE] = labels[_SERVICE].rpartition("/")
    return labels
