"""How many series have each label. A label that few series share is evidence of one cause."""

import sys
from collections.abc import Iterable

from monitor.core.series import split_key
from monitor.problems.labels import EVERYWHERE, HOSTS, SERVICES, SITES, Label, described


class Census:
    def __init__(self) -> None:
        self._series: dict[Label, int] = {}
        self._metrics: dict[Label, dict[str, int]] = {}

    def __len__(self) -> int:
        return self._series.get(EVERYWHERE, 0)

    def count(self, label: Label, metric: str = "") -> int:
        """The series with a label: those of one metric, or all."""
        return self._metrics.get(label, {}).get(metric, 0) if metric else self._series.get(label, 0)

    def width(self, label: Label, metric: str = "") -> tuple[int, bool, bool, Label]:
        """Orders labels by how few series have them. Of equals, the first tells a person most."""
        known = label[0] in SERVICES or label[0] in SITES
        return self.count(label, metric), label[0] not in HOSTS, not known, label

    def narrowest(self, labels: Iterable[Label], metric: str = "") -> Label:
        return min(labels, key=lambda label: self.width(label, metric), default=EVERYWHERE)

    def home(self, labels: frozenset[Label]) -> Label:
        """The host or service that a series belongs to, or else its narrowest label. Never a pod."""
        services = [label for label in labels if label[0] in SERVICES and label[0] != "job"]
        hosts = [label for label in labels if label[0] in HOSTS or label[0] == "job"]
        is_pod = bool(services) and any(HOSTS.get(name) == "pod" for name, _ in hosts)
        return self.narrowest(services if is_pod else services + hosts or labels)

    def change(self, key: str, by: int) -> None:
        metric, labels = described(*split_key(key))
        metric = sys.intern(metric)
        for label in (EVERYWHERE, *labels):
            if series := self._series.get(label, 0) + by:
                self._series[label] = series
                metrics = self._metrics.setdefault(label, {})
                metrics[metric] = metrics.get(metric, 0) + by
                if not metrics[metric]:
                    del metrics[metric]
            else:
                del self._series[label], self._metrics[label]

    def metrics(self, label: Label) -> int:
        return len(self._metrics.get(label, ()))
