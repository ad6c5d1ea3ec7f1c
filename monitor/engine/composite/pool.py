"""All composite units of one kind: routes each point to its units, and notices their silence."""

import heapq
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.events import Resolution
from monitor.core.scores import SCORE, Result
from monitor.core.series import split_key
from monitor.engine.composite.members import POINT, UNKNOWN
from monitor.engine.composite.unit import Delivery, Unit
from monitor.engine.feedback.guidance import Guidance
from monitor.engine.runtime.intake import Fate
from monitor.engine.runtime.schedule import FOREVER
from monitor.engine.runtime.table import note_failure

Kind = TypeVar("Kind", bound=Unit)


class _Route(NamedTuple):
    units: tuple[str | None, ...]
    """For each selection, the unit of ours that the series feeds."""
    alone: bool
    """Whether it is also judged alone, so that its refusals are counted already."""


class CompositePool(ABC, Generic[Kind]):
    """The settings make selections, and a series feeds at most one unit of each."""

    kind: str

    def __init__(self, settings: Settings, owns: Callable[[str], bool]) -> None:
        self._owns = owns
        self.guidance = Guidance()
        self._units: dict[str, Kind] = {}
        self._census: Counter[str] = Counter()
        self._routes: dict[str, _Route] = {}
        self._deadlines: list[tuple[int, str]] = []
        self._queued: dict[str, int] = {}
        self._clock = NEVER
        self._adopt(settings)

    @abstractmethod
    def _selections(self) -> int:
        """How many selections the settings make."""

    @abstractmethod
    def _keys_fed_by(self, name: str, labels: dict[str, str]) -> Sequence[str | None]:
        """For each selection, the key of the unit that a series feeds."""

    @abstractmethod
    def _new_unit(self, key: str) -> Kind: ...

    def units_of(self, key: str) -> list[str]:
        fed = self._keys_fed_by(*split_key(key)) if self._lanes else ()
        return [f"{self.kind}:{unit}" for unit in fed if unit]

    def units(self) -> list[str]:
        return [f"{self.kind}:{key}" for key in self._units]

    def process(self, batch: Batch) -> Result:
        result = Result()
        if self._lanes and len(batch):
            self._score(batch, result)
        self._clock = max(self._clock, batch.clock)
        while self._deadlines and self._deadlines[0][0] < self._clock:
            due, key = heapq.heappop(self._deadlines)
            if self._queued.get(key) == due:
                del self._queued[key]
                with self._guard(key, result):
                    self._units[key].tick(self._clock, result)
                    self._settle(key, result)
        return result

    def dump(self, unit: str) -> bytes:
        return self._units[unit.partition(":")[2]].dump()

    def load(self, unit: str, state: bytes) -> None:
        key = unit.partition(":")[2]
        self.drop(unit, None)
        restored = self._guided_unit(key)
        restored.load(self.kind, state)
        if not any(unit in self.units_of(member) for member in restored.slot_of):
            restored.end(self._clock, None, Result())
            raise ValueError("the configuration no longer makes this unit")
        self._units[key] = restored
        self._settle(key, Result())

    def drop(self, unit: str, resolution: Resolution | None) -> Result:
        key, result = unit.partition(":")[2], Result()
        if key in self._units:
            self._units.pop(key).end(self._clock, resolution, result)
            self._queued.pop(key, None)
            result.dropped.append(unit)
        return result

    def reconfigure(self, settings: Settings) -> Result:
        self._adopt(settings)
        result = Result()
        for key, unit in list(self._units.items()):
            now = unit.now(self._clock)
            for member, slot in list(unit.slot_of.items()):
                if f"{self.kind}:{key}" not in self.units_of(member):
                    unit.forget(slot, now, result)
            unit.configure(self._settings)
            self._settle(key, result)
        return result

    def tables(self) -> list[Kind]:
        return list(self._units.values())

    def _guided_unit(self, key: str) -> Kind:
        unit = self._new_unit(key)
        unit.guidance = self.guidance
        return unit

    def _adopt(self, settings: Settings) -> None:
        self._settings = settings
        self._lanes = self._selections()
        self._routes.clear()

    def _is_judged_alone(self, name: str, labels: dict[str, str]) -> bool:
        policy = self._settings.policies.of(name, labels)
        return not policy.ignore and not policy.is_categorical(labels)

    def _route(self, key: str) -> _Route:
        if len(self._routes) >= 2 * self._settings.limits.series:
            self._routes.clear()
        name, labels = split_key(key)
        fed = self._keys_fed_by(name, labels)
        ours = tuple(unit if unit and self._owns(f"{self.kind}:{unit}") else None for unit in fed)
        route = self._routes[key] = _Route(ours, any(ours) and self._is_judged_alone(name, labels))
        return route

    def _score(self, batch: Batch, result: Result) -> None:
        known = self._routes.get
        routes = [known(key) or self._route(key) for key in batch.keys]
        shown: dict[str, int] = {}
        rows = [self._score_lane(lane, batch, routes, shown, result) for lane in range(self._lanes)]
        result.keys, result.rows = list(shown), rows[0] if len(rows) == 1 else np.concatenate(rows)
        if result.retired:  # some have woken since
            awake = {key for unit in self._units.values() for key in unit.awake_keys()}
            result.retired = [key for key in result.retired if key not in awake]
        result.dropped = [unit for unit in result.dropped if unit.partition(":")[2] not in self._units]

    def _score_lane(
        self, lane: int, batch: Batch, routes: list[_Route], shown: dict[str, int], result: Result
    ) -> NDArray:
        numbers: dict[str | None, int] = {None: 0}
        number_of = np.array([numbers.setdefault(route.units[lane], len(numbers)) for route in routes])
        if len(numbers) == 1:
            return np.empty(0, SCORE)
        selected, finite = number_of[batch.index] > 0, np.isfinite(batch.value)
        chosen = np.flatnonzero(selected & finite)
        chosen = chosen[np.argsort(number_of[batch.index[chosen]], kind="stable")]
        points = np.zeros(len(chosen), POINT)
        points["series"], points["time"] = batch.index[chosen], batch.time[chosen]
        points["value"] = batch.value[chosen]
        edges = np.searchsorted(number_of[points["series"]], np.arange(1, len(numbers) + 1)).tolist()

        keys = [key for key in numbers if key]
        members = [{}, *(self._units[key].slot_of if key in self._units else {} for key in keys)]
        slots = [members[n].get(key, UNKNOWN) for n, key in zip(number_of.tolist(), batch.keys, strict=True)]
        waiting = sum(map(len, members))  # an open frame may give a row for each
        rows = np.zeros(2 * len(points) + waiting, SCORE)
        delivery = Delivery(batch, self._clock, np.array(slots, np.int64), rows, result, shown)
        self._prepare(lane, delivery, points)
        for key, (start, end) in zip(keys, pairwise(edges), strict=True):
            while start < end:
                rest, start = points[start:end], end
                with self._guard(key, result, rest):
                    if key not in self._units:
                        self._units[key] = self._guided_unit(key)
                    start -= len(rest) - self._units[key].feed(delivery, rest)
                    self._settle(key, result)
        self._finish(lane, delivery)
        self._count_refusals(delivery, routes, points, batch.index[selected & ~finite])
        return rows[: delivery.written]

    @contextmanager
    def _guard(self, key: str, result: Result, points: NDArray | None = None) -> Iterator[None]:
        """A fault in the block costs only this unit, and its `points`."""
        try:
            yield
        except Exception:
            note_failure(f"{self.kind}:{key}", result)
            result.extend(self.drop(result.failed[-1], "new_normal"))
            if points is not None:
                points["fate"] = Fate.INTERNAL_ERROR

    def _prepare(self, lane: int, delivery: Delivery, points: NDArray) -> None:
        """Add to a selection's points what its units need."""

    def _finish(self, lane: int, delivery: Delivery) -> None:
        """Give up what `_prepare` made for series that found no room, or lost it."""

    def _count_refusals(
        self, delivery: Delivery, routes: list[_Route], points: NDArray, not_finite: NDArray
    ) -> None:
        refused = points[points["fate"] > Fate.UNRATED]
        pairs = [(series, Fate.NOT_FINITE) for series in not_finite.tolist()]
        pairs += zip(refused["series"].tolist(), refused["fate"].tolist(), strict=True)
        for (series, fate), count in Counter(pairs).items():
            if not routes[series].alone:
                delivery.result.refused[Fate(fate).name.lower()] += count
        if delivery.refusals:
            counts = np.bincount(points["series"])
            for series, reason in delivery.refusals.items():
                delivery.result.refused[reason] += int(counts[series])

    def _settle(self, key: str, result: Result) -> None:
        """Drop a unit that has no members left, or see that its next deadline is queued."""
        unit = self._units[key]
        if not unit.slot_of:
            result.extend(self.drop(f"{self.kind}:{key}", "data_stopped"))
        elif (due := unit.due) < self._queued.get(key, FOREVER):
            self._queued[key] = due
            heapq.heappush(self._deadlines, (due, key))
