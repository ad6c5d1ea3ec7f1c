"""What a series' labels say about where it comes from, and which other series have them."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from monitor.core.conventions import AVERAGE, words_of
from monitor.core.series import split_key

Label = tuple[str, str]
"""A label's name and value."""

EVERYWHERE: Label = ("", "")
"""Stands for the label that all series have."""
PATH = "path prefix"
"""The made-up label of a Graphite series, whose dotted name is all that it has."""

_HOSTS = {
    "pod": "pod pod_name kubernetes_pod_name k8s.pod.name k8s_pod_name",
    "host": "host hostname host.name host_name server machine vm node nodename node_name k8s.node.name",
    "instance": "instance service.instance.id service_instance_id instance_id",
}
HOSTS = {label: noun for noun, labels in _HOSTS.items() for label in labels.split()}
"""Labels that name one machine or process, the most specific first, and what to call such a thing."""
_PRECEDENCE = {label: number for number, label in enumerate(HOSTS)}


class _Names:
    """The label names that are one of `whole` or end in one of `last`, as `grpc_service` does."""

    def __init__(self, whole: str, last: str) -> None:
        pattern = re.compile(f" (?:{whole})|.* (?:{last})(?: name)?")
        self._fits = lru_cache(1 << 10)(lambda name: bool(pattern.fullmatch(words_of(name))))

    def __contains__(self, name: str) -> bool:
        return self._fits(name)


SERVICES = _Names("job|deployment|statefulset|component|database|db", "service|svc|app|application|workload")
SITES = _Names("az|dc|site|rack|cluster|namespace", "zone|region|datacenter")


def is_thing(name: str) -> bool:
    return name in HOSTS or name in SERVICES or name in SITES


def described(name: str, labels: Mapping[str, str]) -> tuple[str, frozenset[Label]]:
    """A series' metric and labels. `servers.db3.cpu` is `cpu` under `servers` and `servers.db3`.

    A mean over pods is of the same metric as they are.
    """
    name = name.removesuffix(AVERAGE)
    if labels or "." not in name:
        return name, frozenset(labels.items())
    *path, metric = name.split(".", 8)
    return metric, frozenset((PATH, ".".join(path[: depth + 1])) for depth in range(len(path)))


@lru_cache(1 << 12)
def labels_of(key: str) -> frozenset[Label]:
    return described(*split_key(key))[1]


def host_of(labels: Iterable[Label]) -> Label | None:
    """The label that best names the machine or process."""
    hosts = [label for label in labels if label[0] in HOSTS]
    return min(hosts, key=lambda label: _PRECEDENCE[label[0]]) if hosts else None


def written(label: Label) -> str:
    return f"{label[1]}.*" if label[0] == PATH else f"{label[0]}={label[1]}"


@lru_cache(1 << 10)
def _home_names(*names: str) -> list[str]:
    """In the order in which `Census.width` puts equals."""
    services = [name for name in names if name in SERVICES and name != "job"]
    hosts = [name for name in names if name in HOSTS or name == "job"]
    homes = services if services and any(HOSTS.get(name) == "pod" for name in hosts) else services + hosts
    return sorted(homes, key=lambda name: (name not in HOSTS, name))


class Census:
    """The series that report. A label that few of them share is evidence of one cause."""

    def __init__(self) -> None:
        self._counts: Counter[Label] = Counter()
        self._series: dict[Label, dict[str, set[str]]] = {}

    def __len__(self) -> int:
        return self._counts[EVERYWHERE]

    def count(self, label: Label, metric: str = "") -> int:
        """The series with a label: those of one metric, or all."""
        return len(self._series.get(label, {}).get(metric, ())) if metric else self._counts[label]

    def within(self, labels: Iterable[Label], metric: str) -> int:
        """The series of a metric that have all these labels."""
        parts = sorted((self._series.get(label, {}).get(metric, set()) for label in labels), key=len)
        return len(set.intersection(*parts)) if parts else self.count(EVERYWHERE, metric)

    def metrics(self, label: Label) -> int:
        return len(self._series.get(label, ()))

    def width(self, label: Label, metric: str = "") -> tuple[int, bool, bool, Label]:
        """Orders labels by how few series have them. Of equals, the first tells a person most."""
        return self.count(label, metric), label[0] not in HOSTS, not is_thing(label[0]), label

    def narrowest(self, labels: Iterable[Label], metric: str = "") -> Label:
        return min(labels, key=lambda label: self.width(label, metric), default=EVERYWHERE)

    def home(self, named: Mapping[str, str], labels: frozenset[Label]) -> Label:
        """The host or service that a series belongs to, or else its narrowest label. Never a pod."""
        if len(names := _home_names(*named)) == 1:
            return names[0], named[names[0]]
        homes = [(name, named[name]) for name in names]
        return min(homes, key=self._counts.__getitem__) if homes else self.narrowest(labels)

    def change(self, key: str, by: int) -> None:
        metric, labels = described(*split_key(key))
        for label in (EVERYWHERE, *labels):
            self._counts[label] += by
            metrics = self._series.setdefault(label, {})
            metrics.setdefault(sys.intern(metric), set()).symmetric_difference_update([key])
            if not metrics[metric]:
                del metrics[metric]
            if not metrics:
                del self._counts[label], self._series[label]
