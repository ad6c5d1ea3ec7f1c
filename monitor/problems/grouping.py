"""Which alerts have one cause.

Each new alert and each recent problem starts as a cluster. The clusters that share a label, and perhaps
a symptom, are merged if chance would seldom have put so many there. The best filled part of the fleet
goes first, and afterwards counts as one cluster: so the 40 alerts of one host are no evidence about
its zone, and two hosts that fail in one minute stay two problems.
"""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import exp, lgamma, log
from typing import Any

from monitor.core.clock import MINUTE, SECOND
from monitor.problems.census import Census
from monitor.problems.labels import EVERYWHERE, HOSTS, SERVICES, Label, host_of

Symptom = tuple[str, str]
"""A metric, and how it moved. Series that stop do so alike, whatever their metric."""
STOPPED: Symptom = ("", "stopped")
_ANY: Symptom = ("", "")

WINDOW = 5 * MINUTE
"""Alerts that begin further apart than this have two causes..."""
LONG_WINDOW = 30 * MINUTE
"""...unless they are on one host, or a problem has already filled much of its scope."""
_AT_ONCE = 30 * SECOND
_EVIDENCE = log(20)
"""Chance must explain a group less than one time in twenty."""
_UNLIKE = log(2)
"""What it costs that the alerts have no symptom in common."""
_ONE_SERVICE = log(5)
_LARGEST_HOST = 5000
"""With more series, an `instance` is a gateway for many things."""
_FILLED = 0.15
FILLS = 3
"""Fewer alerts than this fill no scope."""
_CROWD = 100
"""While alerts pour in, this many of one symptom are as good as a filled scope, however large that is."""
_SPREAD, _MANY = 6, 20


class Cluster:
    """`items` are the caller's. `scope` holds the labels that all of them have."""

    __slots__ = ("first", "fresh", "items", "last", "parent", "scope", "size", "symptoms")

    def __init__(
        self,
        item: Any,
        scope: frozenset[Label],
        symptoms: dict[Symptom, int],
        first: int,
        last: int,
        fresh: bool,
    ) -> None:
        self.items, self.scope, self.symptoms, self.size = [item], scope, symptoms, sum(symptoms.values())
        self.first, self.last, self.fresh = first, last, fresh
        self.parent: Cluster | None = None

    def root(self) -> "Cluster":
        cluster = self
        while cluster.parent:
            cluster = cluster.parent
        return cluster

    def gap(self, other: "Cluster") -> int:
        return max(0, self.first - other.last, other.first - self.last)


@dataclass(frozen=True, slots=True)
class Grouping:
    census: Census
    background: float
    """How many problems usually open in a `WINDOW`."""
    step: int
    """The time between points, if that is longer than a `WINDOW`."""

    def group(self, clusters: list[Cluster]) -> list[Cluster]:
        """The clusters that are left after merging, of those with a fresh item."""
        if len(clusters) > 1:
            self._merge_by_label(clusters)
            self._merge_by_scope([cluster for cluster in clusters if not cluster.parent])
        return [cluster for cluster in clusters if cluster.fresh and not cluster.parent]

    def filled(
        self, scope: frozenset[Label], symptoms: dict[Symptom, int], pouring: bool = False
    ) -> set[Symptom]:
        """The symptoms that so much of a scope has that the next such alert there needs no more evidence."""
        if sum(symptoms.values()) < FILLS:
            return set()
        label = self.census.narrowest(scope)
        return {
            each
            for each, count in symptoms.items()
            if (pouring and count >= _CROWD) or count >= max(2, _FILLED * self.census.count(label, each[0]))
        }

    def _merge_by_label(self, clusters: list[Cluster]) -> None:
        places: dict[tuple[Label, Symptom], list[Cluster]] = defaultdict(list)
        for cluster in sorted(clusters, key=lambda cluster: not cluster.fresh):
            for label in (EVERYWHERE, *cluster.scope):
                for symptom in (_ANY, *cluster.symptoms):
                    if cluster.fresh or (label, symptom) in places:
                        places[label, symptom].append(cluster)
        queue = [(-self._fill(*place, found), place) for place, found in places.items() if len(found) > 1]
        heapq.heapify(queue)
        left = len(clusters)
        while queue and left > 1:
            rank, place = heapq.heappop(queue)
            found = self._candidates(*place, places[place])
            if len(found) < 2:
                continue
            if (fill := self._fill(*place, found)) < -rank:
                heapq.heappush(queue, (-fill, place))
            elif self._have_one_cause(*place, found):
                _merge(found)
                left -= len(found) - 1

    def _merge_by_scope(self, clusters: list[Cluster]) -> None:
        """Several metrics that each move across one scope, such as a zone's latency and its errors."""
        scopes: dict[tuple[frozenset[Label], bool], list[Cluster]] = defaultdict(list)
        for cluster in clusters:
            if cluster.size >= 3 and self._has_spread(cluster):
                scopes[cluster.scope, STOPPED in cluster.symptoms].append(cluster)
        for (scope, _), found in scopes.items():
            wide = self._is_wide(self.census.narrowest(scope))
            if fresh := next((cluster for cluster in found if cluster.fresh), None):
                _merge([each for each in found if each.gap(fresh) <= (_AT_ONCE if wide else WINDOW)])

    def _has_spread(self, cluster: Cluster) -> bool:
        """A few alerts that are scattered over the whole fleet do not show that it is their scope."""
        narrow = not self._is_wide(self.census.narrowest(cluster.scope))
        return narrow or cluster.size >= _SPREAD or bool(self.filled(cluster.scope, cluster.symptoms))

    def _candidates(self, label: Label, symptom: Symptom, listed: list[Cluster]) -> list[Cluster]:
        roots = dict.fromkeys([cluster.root() if cluster.parent else cluster for cluster in listed])
        found = [root for root in roots if label is EVERYWHERE or label in root.scope]
        if len(found) < 2 or not (fresh := [cluster for cluster in found if cluster.fresh]):
            return []
        latest = max(fresh, key=lambda cluster: cluster.first)
        window = _AT_ONCE if symptom is _ANY and self._is_wide(label) else max(self.step, WINDOW)
        window = max(self.step, LONG_WINDOW) if self._is_host(label, latest) else window
        since, until = latest.first - window, latest.last + window
        found = [cluster for cluster in found if cluster.last >= since and cluster.first <= until]
        return found if symptom is _ANY else _alike(found)

    def _is_wide(self, label: Label) -> bool:
        return 2 * self.census.count(label) > len(self.census)

    def _is_host(self, label: Label, cluster: Cluster) -> bool:
        return (
            label[0] in HOSTS
            and host_of(cluster.scope) == label
            and self.census.count(label) <= _LARGEST_HOST
        )

    def _fill(self, label: Label, symptom: Symptom, found: list[Cluster]) -> float:
        """High where many series have alerted, and few have not."""
        alerted = _alerted(symptom, found)
        return alerted * (alerted / max(alerted, self.census.count(label, symptom[0]))) ** 2

    def _have_one_cause(self, label: Label, symptom: Symptom, found: list[Cluster]) -> bool:
        if all(self._is_host(label, cluster) for cluster in found) and not _is_gateway(label, found):
            return True
        census, count, alerted = self.census, len(found), _alerted(symptom, found)
        fleet, possible = max(len(census), 1), census.count(label, symptom[0])
        share = (census.count(label) or fleet) / fleet
        largest = max(found, key=lambda cluster: cluster.size)
        evidence = _ONE_SERVICE if label[0] in SERVICES and share <= 0.5 else 0.0
        if symptom is _ANY:
            if share > 0.5:  # they have nothing in common but the time
                return count >= _MANY and 4 * (alerted - largest.size) >= possible > 0
            evidence -= _UNLIKE
        else:
            others = alerted - largest.symptoms.get(symptom, 0)
            if possible and 2 * alerted > possible and 4 * others >= possible:
                return True
            chances = 1 if largest.symptoms[symptom] >= 3 else max(len(each.symptoms) for each in found)
            share = min(share, chances * (possible or fleet) / fleet)
        rest = sum(cluster.size for cluster in found) - largest.size
        if 2 * rest < largest.size and not all(largest.scope <= cluster.scope for cluster in found):
            evidence -= log(largest.size)  # so many would hardly all have had a label that does not matter
        gap = max(cluster.first for cluster in found) - min(cluster.last for cluster in found)
        unrelated = max(1.0, self.background) * (0.5 + min(max(gap, 0), WINDOW) / (2 * MINUTE))
        return evidence + _surprise(count - 1, unrelated * share) >= _EVIDENCE


def _is_gateway(host: Label, clusters: list[Cluster]) -> bool:
    """Whether an `instance` is only the exporter that tells of several services."""
    services = {label for cluster in clusters for label in cluster.scope if label[0] in SERVICES}
    return host[0] == "instance" and len(services) > len({name for name, _ in services})


def _alike(clusters: list[Cluster]) -> list[Cluster]:
    """Without those that share a symptom with the rest by the way, as a failed host does with any metric."""
    mixed = [cluster for cluster in clusters if len(cluster.symptoms) > 1 and cluster.size >= 3]
    if not mixed:
        return clusters
    having = Counter(symptom for cluster in clusters for symptom in cluster.symptoms)
    scope = clusters[0].scope.intersection(*(cluster.scope for cluster in clusters))
    unlike = {
        cluster
        for cluster in mixed
        if cluster.scope != scope
        and 2 * sum(count for symptom, count in cluster.symptoms.items() if having[symptom] > 1)
        < cluster.size
    }
    rest = [cluster for cluster in clusters if cluster not in unlike]
    return rest if any(cluster.fresh for cluster in rest) else []


def _alerted(symptom: Symptom, clusters: list[Cluster]) -> int:
    if symptom is _ANY:
        return sum([cluster.size for cluster in clusters])
    return sum([cluster.symptoms[symptom] for cluster in clusters])


def _surprise(count: int, mean: float) -> float:
    """Minus the log of the chance that a Poisson count is at least this."""
    if count <= mean:
        return 0.0
    exactly = count * log(mean) - mean - lgamma(count + 1)
    return -exactly + log(max(1 - mean / (count + 1), exp(exactly)))


def _merge(clusters: list[Cluster]) -> None:
    whole, *others = clusters
    symptoms = whole.symptoms = dict(whole.symptoms)
    for other in others:
        other.parent = whole
        whole.items += other.items
        for symptom, count in other.symptoms.items():
            symptoms[symptom] = symptoms.get(symptom, 0) + count
    whole.scope = whole.scope.intersection(*(other.scope for other in others))
    whole.first, whole.last = min(each.first for each in clusters), max(each.last for each in clusters)
    whole.size, whole.fresh = sum(symptoms.values()), any(each.fresh for each in clusters)
