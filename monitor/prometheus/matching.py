"""Finding the series in Prometheus that are the past of the live ones.

Telegraf and OpenTelemetry rename metrics and labels on their way into Prometheus, and Prometheus adds
labels of its own. Names are translated by those programs' rules; series are then compared on the
labels that both sides have.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.details import Histogram, quantile_suffix
from monitor.core.series import series_key, split_key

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
_LOOKBACK = "[15m]"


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


@dataclass(frozen=True, slots=True)
class Recipe:
    """How to query a live metric's past."""

    stored_name: str
    selector: str
    """The stored series, which give the labels and the times."""
    queries: dict[str, str]
    """The PromQL for each live name."""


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


def recipe_for(
    metric: LiveMetric, stored: Collection[str], settings: Settings, only: Labels | None = None
) -> Recipe | None:
    """`stored` is the server's metric names. `only` narrows the queries to series with those labels."""
    assert settings.warm_start is not None
    names, tests = settings.warm_start.names, {**settings.warm_start.select, **(only or {})}
    types = {format.type for format in settings.formats}
    otlp, telegraf = bool(types & {"otlp", "otlp-json"}), bool(types & {"influx", "telegraf"})
    suffixes = ("", *_UNIT_SUFFIXES * otlp, *_TELEGRAF_SUFFIXES * telegraf)

    def find(name: str, ending: str) -> str | None:
        spellings = [names[name]] if name in names else [name, _safe(name)]
        stems = (spelling + suffix for suffix in suffixes for spelling in spellings)
        return next((stem for stem in stems if stem + ending in stored), None)

    def selector(name: str) -> str:
        return selector_for(name, tests)

    def recipe(stored_name: str, queries: dict[str, str]) -> Recipe:
        return Recipe(stored_name, selector(stored_name), queries)

    def rate(name: str) -> str:
        return f"irate({selector(name)}{_LOOKBACK})"  # between neighbouring samples, like the live series

    name = metric.name
    if metric.quantiles is not None:
        if (stem := find(name, "_count")) is None:
            return None
        count = rate(f"{stem}_count")
        queries = {f"{name}_rate": count, f"{name}_mean": f"{rate(f'{stem}_sum')} / {count}"}
        for q in metric.quantiles:
            queries[name + quantile_suffix(q)] = f"histogram_quantile({q}, {rate(f'{stem}_bucket')})"
        return recipe(f"{stem}_count", queries)
    if stem := find(name, ""):
        return recipe(stem, {name: selector(stem)})
    if metric.counter and (stem := find(name.removesuffix("_total"), "_total")):
        return recipe(f"{stem}_total", {name: selector(f"{stem}_total")})
    if otlp and (stem := find(name.removesuffix("_rate"), "_total")):  # a delta sum
        return recipe(f"{stem}_total", {name: rate(f"{stem}_total")})
    return None


def pair_series(
    live: list[Labels], stored: Sequence[Labels], renamed: Labels, wanted: Callable[[Labels], bool]
) -> dict[Identity, Labels]:
    """The live labels for each stored series that has a counterpart.

    A stored series that has none, such as a pod that is gone, is translated and kept if it is `wanted`.
    """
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


def keys_of(name: str, series: Iterable[Labels]) -> set[str]:
    return {series_key(name, labels) for labels in series}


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
