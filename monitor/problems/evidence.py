"""The evidence that alerts have one cause, as the log of the odds. Above 0, they are one problem.

It is the sum of three terms:

    time       how seldom problems begin together in this fleet, less the delay between these
    place      how much shorter it is to describe them as one part of the fleet than as several
    kinship    how their series have wobbled together before, and the strongest tie between them
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import exp, lgamma, log, log1p, sqrt

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MINUTE, NEVER
from monitor.problems.labels import EVERYWHERE, Census, Label

Symptom = tuple[str, str]
"""A metric, and how it moved. Series that stop do so alike, whatever their metric."""
STOPPED: Symptom = ("", "stopped")
Tie = tuple[str, int, float]
"""A name, a side, and the evidence that it gives. Side 1 matches -1, as a server its caller; 0 matches 0.

Evidence fades with the time between two alerts, unless it is infinite and side 1 did not come first.
"""

_COINCIDENCE = 3.0
"""The most that beginning together is worth, since unrelated faults do coincide."""
_SOON = 10 * MINUTE
"""A cause may spread slowly, but its other symptoms and its kin follow about this soon."""
_UNRELATED = 5.0
"""What it costs to join alerts that share nothing, and each further symptom of a cause in several homes."""
_STRANGERS = 3.5
"""What it costs to join just two homes that share only a symptom."""
_SYMPTOM, _RARE = 2.0, 2
_WIDE = 1.0
"""A cause is rarer with this power of the number of homes that it reaches."""
_SAME = 1.5
"""Two causes in one scope seldom reach the same homes: less often with this power of their number."""
_SPARSE = 1.0
"""How strongly a cause is expected to reach most of its part of the fleet."""
_KIN, _BY_CHANCE, _LEAST_KIN, _MOST_KIN = 0.9, 2.0, -0.5, 8.0
"""For each standard error by which two sketches agree beyond chance, within these bounds."""


@dataclass(slots=True, eq=False)
class Pattern:
    """What some alerts have in common. A home is the host or service that a series belongs to."""

    scope: frozenset[Label]
    symptoms: dict[Symptom, int]
    homes: set[Label]
    first: int
    last: int
    """The earliest and the latest beginning."""
    items: Sequence[object] = ()
    """The alerts and problems that it stands for."""
    step: int = MINUTE
    active_at: int = NEVER
    ties: frozenset[Tie] = frozenset()
    sketch: NDArray[np.float64] | None = None
    """The sum of their sketches, each turned the way that its series moved."""
    fresh: bool = True
    """Whether it has changed, so that it must be compared with the others."""
    merged: bool = False
    cost: float | None = None

    @property
    def size(self) -> int:
        return sum(self.symptoms.values())


def joined(parts: Sequence[Pattern]) -> Pattern:
    """It takes their place."""
    whole, sketches = _place_of(parts), [part.sketch for part in parts if part.sketch is not None]
    whole.items = [item for part in parts for item in part.items]
    whole.step, whole.active_at = max(part.step for part in parts), max(part.active_at for part in parts)
    whole.ties = frozenset().union(*(part.ties for part in parts))
    whole.sketch = np.sum(sketches, axis=0) if sketches else None
    for part in parts:
        part.merged = True
    return whole


def _place_of(parts: Sequence[Pattern]) -> Pattern:
    symptoms: dict[Symptom, int] = {}
    for part in parts:
        for symptom, count in part.symptoms.items():
            symptoms[symptom] = symptoms.get(symptom, 0) + count
    scope, homes = frozenset.intersection(*(p.scope for p in parts)), set().union(*(p.homes for p in parts))
    return Pattern(scope, symptoms, homes, min(p.first for p in parts), max(p.last for p in parts))


class Evidence:
    def __init__(self, census: Census, rarity: Callable[[int, str | None], float]) -> None:
        self._census, self._rarity = census, rarity

    def between(self, one: Pattern, other: Pattern) -> float:
        early, late = (one, other) if one.first <= other.first else (other, one)
        apart = max(0, late.first - early.last) / max(_SOON, 2 * one.step, 2 * other.step)
        time = self._time(early, late) - apart * len(late.symptoms.keys() - early.symptoms.keys())
        kinship = _kinship(early, late) * exp(-min(apart / 2, 99))
        return time + max(self._place(one, other), -_UNRELATED) + kinship

    def _place(self, one: Pattern, other: Pattern) -> float:
        scope, shared, fleet = one.scope & other.scope, len(one.homes & other.homes), len(self._census)
        lone = [(a, b) for a, b in ((one, other), (other, one)) if len(a.homes) == 1]
        around = [home for a, b in lone for home in a.homes & b.scope]
        is_near = shared or around or any(2 * self._census.count(label) <= fleet for label in scope)
        if not is_near and one.symptoms.keys().isdisjoint(other.symptoms):
            return -_UNRELATED
        symptoms = one.symptoms | {each: n + one.symptoms.get(each, 0) for each, n in other.symptoms.items()}
        homes, covered = len(one.homes) + len(other.homes) - shared, self._covered(one, other)
        place = self._cost_of(one) + self._cost_of(other) - self._cost(scope, symptoms, homes, covered)
        if homes == 2 == len(one.homes) + len(other.homes):  # two homes may ail alike, or only coincide
            alike = len(one.symptoms.keys() & other.symptoms.keys())
            place += _UNRELATED * max(alike - 1, 0) - _STRANGERS * (not is_near)
        if one.scope == other.scope:
            place += _SAME * log(max(shared, 1))
        if 2 * shared >= min(len(one.homes), len(other.homes)) and covered:  # one lies within the other
            place = max(place, log(max(fleet / (homes * covered), 1.0)) - _UNRELATED / 2)
        for home in around:  # such as a service's own series, and those of its hosts
            place = max(place, log(max(fleet / max(self._census.count(home), 1), 1.0)) - _UNRELATED / 2)
        return place

    def among(self, parts: Sequence[Pattern]) -> float:
        """For each of many at once, by time and place alone."""
        ordered, whole = sorted(parts, key=lambda part: part.first), _place_of(parts)
        if len(whole.homes) == 2:  # it takes more to tell one cause from two
            return 0.0
        time = sum(map(self._time, ordered, ordered[1:]))
        return (time + sum(map(self._cost_of, parts)) - self._cost_of(whole)) / len(parts)

    def _time(self, early: Pattern, late: Pattern) -> float:
        """A cause that is still active may well spread. One that has passed seldom does."""
        step = max(early.step, late.step, MINUTE)
        delay = max(0, late.first - early.last) + (min(late.first, early.last) - early.first) / 4
        passed = max(0, late.first - max(early.active_at, early.last) - step)
        return self._together(step) - log1p(delay / step) - log1p(passed / step)

    def _together(self, step: int) -> float:
        return min(self._rarity(step, None), _COINCIDENCE)

    def _covered(self, *patterns: Pattern) -> int:
        """About how many series one of their homes has. 0 if some have no home."""
        if any(EVERYWHERE in pattern.homes for pattern in patterns):
            return 0
        few = (pattern.homes if len(pattern.homes) <= 8 else () for pattern in patterns)
        sizes = [self._census.count(home) for homes in few for home in homes]
        return max(1, sum(sizes) // len(sizes) if sizes else self._census.count(min(patterns[0].homes)))

    def _cost_of(self, pattern: Pattern) -> float:
        if pattern.cost is None:
            homes = len(pattern.homes)
            pattern.cost = self._cost(pattern.scope, pattern.symptoms, homes, self._covered(pattern))
            ((metric, _), count), step = next(iter(pattern.symptoms.items())), max(pattern.step, MINUTE)
            if count == len(pattern.symptoms) == 1:  # a metric that often spikes needs little explaining
                chance = self._rarity(step, metric) - self._together(step)
                pattern.cost = min(pattern.cost, chance + log(self._census.count(EVERYWHERE, metric) or 1))
        return pattern.cost

    def _cost(self, scope: frozenset[Label], symptoms: dict[Symptom, int], homes: int, covered: int) -> float:
        """The length of the shortest description. A rare metric says where it is with no label."""
        label = self._census.narrowest(scope)
        cost = self._described(label, symptoms, homes, covered)
        if len(symptoms) <= _RARE and label is not EVERYWHERE:
            return min(cost, self._described(EVERYWHERE, symptoms, homes, covered))
        return cost

    def _described(self, label: Label, symptoms: dict[Symptom, int], homes: int, covered: int) -> float:
        """Saying which part of the fleet it is in, which symptoms it has, and which series there."""
        census = self._census
        inside, kinds = max(census.count(label), 1), len(symptoms)
        cost = log(max(len(census), inside) / inside) + _ways(max(census.metrics(label), kinds), kinds)
        cost += kinds * _SYMPTOM + (kinds - 1) * _UNRELATED * (homes > 1 or not covered)
        counts = [(census.count(label, metric), count) for (metric, _), count in symptoms.items()]
        series = sum(_choice(possible, count) for possible, count in counts)
        if homes > 1 and 0 < (share := homes * covered / inside) < 1:  # which homes, and which series there
            within = sum(_choice(round(possible * share), count) for possible, count in counts)
            series = min(series, _choice(round(homes / share), homes) + within)
        return cost + series + _WIDE * log(homes)


def cosine(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    return float(one @ other) / (sqrt(float(one @ one) * float(other @ other)) or 1.0)


def _kinship(one: Pattern, other: Pattern) -> float:
    """The first is the earlier."""
    ties = [(side, worth) for name, side, worth in one.ties if (name, -side, worth) in other.ties]
    tied = max((worth if side <= 0 else min(worth, _MOST_KIN) for side, worth in ties), default=0.0)
    if one.sketch is None or other.sketch is None:
        return tied
    errors = cosine(one.sketch, other.sketch) * sqrt(np.count_nonzero(one.sketch * other.sketch))
    return tied + min(max(_KIN * (errors - _BY_CHANCE), _LEAST_KIN), _MOST_KIN)


def _ways(of: int, chosen: int) -> float:
    return lgamma(of + 1) - lgamma(chosen + 1) - lgamma(of - chosen + 1)


@lru_cache(1 << 12)
def _choice(of: int, chosen: int) -> float:
    """Saying how many, and which."""
    of = max(of, chosen)
    return _ways(of, chosen) + (log(of) + _SPARSE * log(of / chosen) if chosen > 1 else 0.0)
