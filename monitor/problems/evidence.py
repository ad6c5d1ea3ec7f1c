"""The evidence that alerts have one cause, as the log of the odds. Above 0, they are one problem.

It is the sum of three terms:

    time       how seldom problems begin together in this fleet, less the delay between these
    place      how much shorter it is to describe them as one part of the fleet than as several
    kinship    how their series have wobbled or failed together before, and what the user has said of them
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import exp, lgamma, log, log1p, sqrt

import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import MINUTE, NEVER
from monitor.problems.background import Background
from monitor.problems.census import Census
from monitor.problems.labels import EVERYWHERE, Label

Symptom = tuple[str, str]
"""A metric, and how it moved. Series that stop do so alike, whatever their metric."""
STOPPED: Symptom = ("", "stopped")
Tie = tuple[str, float]
"""Something that an alert has, or seeks in another, and the evidence that a match gives."""

_COINCIDENCE = 3.0
"""The most that beginning together is worth, since unrelated faults do coincide."""
_SOON = 10 * MINUTE
"""A cause may spread slowly, but its other symptoms and its kin follow about this soon."""
_UNRELATED = 5.0
"""What it costs to join alerts that share nothing, and each further symptom of a cause in several homes."""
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
    step: int = MINUTE
    active_at: int = NEVER
    has: frozenset[Tie] = frozenset()
    seeks: frozenset[Tie] = frozenset()
    sketch: NDArray[np.float64] | None = None
    """The sum of their sketches, each turned the way that its series moved."""
    cost: float | None = None


def joined(parts: Sequence[Pattern]) -> Pattern:
    symptoms: dict[Symptom, int] = {}
    for part in parts:
        for symptom, count in part.symptoms.items():
            symptoms[symptom] = symptoms.get(symptom, 0) + count
    sketches = [part.sketch for part in parts if part.sketch is not None]
    return Pattern(
        frozenset.intersection(*(part.scope for part in parts)),
        symptoms,
        set().union(*(part.homes for part in parts)),
        min(part.first for part in parts),
        max(part.last for part in parts),
        max(part.step for part in parts),
        max(part.active_at for part in parts),
        frozenset().union(*(part.has for part in parts)),
        frozenset().union(*(part.seeks for part in parts)),
        np.sum(sketches, axis=0) if sketches else None,
    )


class Evidence:
    def __init__(self, census: Census, background: Background) -> None:
        self._census, self._background = census, background

    def between(self, one: Pattern, other: Pattern) -> float:
        early, late = (one, other) if one.first <= other.first else (other, one)
        apart = max(0, late.first - early.last) / max(_SOON, 2 * one.step, 2 * other.step)
        time = self._time(early, late) - apart * len(late.symptoms.keys() - early.symptoms.keys())
        return time + max(self._place(one, other), -_UNRELATED) + _kinship(one, other) * exp(-apart / 2)

    def _place(self, one: Pattern, other: Pattern) -> float:
        scope, shared, fleet = one.scope & other.scope, len(one.homes & other.homes), len(self._census)
        around = [
            home for a, b in ((one, other), (other, one)) if len(a.homes) == 1 for home in a.homes & b.scope
        ]
        is_near = shared or around or any(2 * self._census.count(label) <= fleet for label in scope)
        if not is_near and one.symptoms.keys().isdisjoint(other.symptoms):
            return -_UNRELATED
        symptoms = dict(one.symptoms)
        for symptom, count in other.symptoms.items():
            symptoms[symptom] = symptoms.get(symptom, 0) + count
        homes, covered = len(one.homes) + len(other.homes) - shared, self._covered(one, other)
        place = self._cost_of(one) + self._cost_of(other) - self._cost(scope, symptoms, homes, covered)
        if one.scope == other.scope:
            place += _SAME * log(max(shared, 1))
        if 2 * shared >= min(len(one.homes), len(other.homes)) and covered:  # one lies within the other
            place = max(place, log(max(fleet / (homes * covered), 1.0)) - _UNRELATED / 2)
        for home in around:  # such as a service's own series, and those of its hosts
            place = max(place, log(max(fleet / max(self._census.count(home), 1), 1.0)) - _UNRELATED / 2)
        return place

    def among(self, parts: Sequence[Pattern]) -> float:
        """Of many at once, by time and place alone."""
        ordered = sorted(parts, key=lambda part: part.first)
        whole = joined([Pattern(p.scope, p.symptoms, p.homes, 0, 0) for p in parts])
        time = sum(map(self._time, ordered, ordered[1:]))
        return time + sum(map(self._cost_of, parts)) - self._cost_of(whole)

    def _time(self, early: Pattern, late: Pattern) -> float:
        """A cause that is still active may well spread. One that has passed seldom does."""
        step = max(early.step, late.step, MINUTE)
        delay = max(0, late.first - early.last) + (min(late.first, early.last) - early.first) / 4
        passed = max(0, late.first - max(early.active_at, early.last) - step)
        return self._together(step) - log1p(delay / step) - log1p(passed / step)

    def _together(self, step: int) -> float:
        return min(self._background.rarity(step), _COINCIDENCE)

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
                chance = self._background.rarity(step, metric) + log(
                    self._census.count(EVERYWHERE, metric) or 1
                )
                pattern.cost = min(pattern.cost, chance - self._together(step))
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
        if (
            homes > 1 and 0 < (share := homes * covered / inside) < 1
        ):  # which homes, and which series in those
            within = sum(_choice(round(possible * share), count) for possible, count in counts)
            series = min(series, _choice(round(homes / share), homes) + within)
        return cost + series + _WIDE * log(homes)


def cosine(one: NDArray[np.float64], other: NDArray[np.float64]) -> float:
    return float(one @ other) / (sqrt(float(one @ one) * float(other @ other)) or 1.0)


def _kinship(one: Pattern, other: Pattern) -> float:
    tied = max((worth for _, worth in (one.has & other.seeks) | (one.seeks & other.has)), default=0.0)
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
