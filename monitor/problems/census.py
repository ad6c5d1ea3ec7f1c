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

    def narrowest(self, labels: Iterable[Label], metric: str = "") -> Label:
        """The label that the fewest series have. Of equals, the one that tells a person most."""

        def width(label: Label) -> tuple[int, bool, bool, Label]:
            known = label[0] in SERVICES or label[0] in SITES
            return self.count(label, metric), label[0] not in HOSTS, not known, label

        return min(labels, key=width, default=EVERYWHERE)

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
