"""A pool of composite units. Its records are their heads, and it routes each point to their members."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.events import Resolution
from monitor.core.scores import SCORE, Description, Result
from monitor.core.series import split_key
from monitor.engine.composite.members import POINT
from monitor.engine.composite.unit import Delivery, Unit
from monitor.engine.runtime.intake import UNKNOWN, Fate
from monitor.engine.runtime.pool import Pool
from monitor.engine.runtime.saving import Packed, Saved

Kind = TypeVar("Kind", bound=Unit)
Router = Callable[[str, dict[str, str]], str | None]
"""Gives the key of the unit that a series with this name and these labels feeds, if any."""
DESCRIBED = 50


class CompositePool(Pool, Generic[Kind]):
    unit_class: type[Kind]

    def __init__(self, settings: Settings, owns: Callable[[str], bool]) -> None:
        super().__init__(settings, owns)
        self.members: dict[int, Kind] = {}
        self.census = 0
        """How many members all of the units have."""
        self._selections = self.selections(settings)
        self._routes: dict[str, tuple[str, ...]] = {}
        """For each selection, the unit of ours that a series feeds, if any. Empty if there is none at all."""

    @abstractmethod
    def selections(self, settings: Settings) -> Sequence[Router]: ...

    def prepare(self, lane: int, delivery: Delivery, points: NDArray) -> None:
        """Add to a selection's points what its units need."""

    def awake_keys(self) -> Iterable[str]:
        return (self.keys[slot] for slot in np.flatnonzero(self.records["live_members"]).tolist())

    def is_judged_alone(self, key: str) -> bool:
        name, labels = split_key(key)
        policy = self.settings.policies.of(name, labels)
        return not policy.ignore and not policy.is_categorical(labels)

    def units_of(self, key: str) -> list[str]:
        return [self.unit(fed) for select in self._selections if (fed := select(*split_key(key)))]

    def add(self, key: str) -> int:
        slot = super().add(key)
        self.members[slot] = self.unit_class(self, slot)
        return slot

    def clear(self, slot: int) -> None:
        super().clear(slot)
        self.census -= len(self.members.pop(slot).slot_of)

    def pack(self, slot: int) -> Saved:
        unit = self.members[slot]
        arrays = {name: Packed.of(getattr(unit, name)) for name in ("heads", "records", *unit.arrays)}
        return Saved(self.version, arrays, unit.keys, self.extra(slot))

    def unpack(self, slot: int, saved: Saved) -> None:
        self.members[slot].unpack(saved)
        self.restore(slot, saved.extra)
        self._adopt_policies(slot)

    def load(self, key: str, state: bytes) -> None:
        super().load(key, state)
        if not self.is_wanted(self.slot_of[key]):
            self.drop(key, None)
            raise ValueError("the configuration no longer makes this unit")

    def is_wanted(self, slot: int) -> bool:
        return any(self.unit(self.keys[slot]) in self.units_of(key) for key in self.members[slot].slot_of)

    def reconfigure(self, settings: Settings) -> Result:
        self._selections, self._routes = self.selections(settings), {}
        return super().reconfigure(settings)

    def configure(self, slot: int, result: Result) -> None:
        unit = self.members[slot]
        now = unit.now(self.clock)
        for key, member in list(unit.slot_of.items()):
            if self.unit(unit.key) not in self.units_of(key):
                unit.forget(member, now, result)
        self._adopt_policies(slot)

    def forget(self, slot: int, at: int, result: Result, how: Resolution | None = "data_stopped") -> None:
        super().forget(slot, self.members[slot].now(at), result, how)

    def pass_deadline(self, slot: int, at: int, result: Result) -> None:
        self.members[slot].tick(self.clock, result)
        if not self.members[slot].slot_of:
            self.forget(slot, self.clock, result)

    def description(self, slot: int) -> Description:
        channels = tuple(sorted(self.members[slot].slot_of)[:DESCRIBED])
        return replace(super().description(slot), channels=channels)

    def score(self, batch: Batch, result: Result) -> None:
        if not self._selections:
            return
        if len(self._routes) >= 2 * self.settings.limits.series:
            self._routes.clear()
        routes = [self._routes[key] if key in self._routes else self._route(key) for key in batch.keys]
        shown: dict[str, int] = {}
        rows = [self._score_lane(lane, batch, routes, shown, result) for lane in range(len(self._selections))]
        result.keys, result.rows = list(shown), rows[0] if len(rows) == 1 else np.concatenate(rows)
        self._due = int(self.records["due"].min(initial=self._due))
        if result.retired:  # some have woken since
            awake = set(self.awake_keys())
            result.retired = [key for key in result.retired if key not in awake]

    def _adopt_policies(self, slot: int) -> None:
        self.adopt_policy(slot, self.policy(slot))
        unit = self.members[slot]
        unit.settings = self.settings
        for member in unit.slot_of.values():
            unit.adopt_policy(member, unit.policy(member))

    def _route(self, key: str) -> tuple[str, ...]:
        fed = (select(*split_key(key)) for select in self._selections)
        ours = tuple(unit if unit and self.owns(self.unit(unit)) else "" for unit in fed)
        return self._routes.setdefault(key, ours if any(ours) else ())

    def _score_lane(
        self, lane: int, batch: Batch, routes: list[tuple], shown: dict[str, int], result: Result
    ) -> NDArray:
        numbers = {"": 0}
        number_of = [numbers.setdefault(route[lane], len(numbers)) if route else 0 for route in routes]
        if len(numbers) == 1:
            return np.empty(0, SCORE)
        fed = np.array(number_of)[batch.index]
        chosen = np.flatnonzero(fed)
        fed = fed[chosen] * np.isfinite(batch.value[chosen])  # what is not finite comes first, and feeds none
        chosen = chosen[np.argsort(fed, kind="stable")]
        edges = np.bincount(fed, minlength=len(numbers)).cumsum().tolist()
        points = np.zeros(len(chosen), POINT)
        points["series"], points["time"] = batch.index[chosen], batch.time[chosen]
        points["value"], points["fate"][: edges[0]] = batch.value[chosen], Fate.NOT_FINITE

        units = (self.members.get(self.slot_of.get(key, UNKNOWN)) for key in numbers)
        members = [unit.slot_of if unit else {} for unit in units]
        slots = [members[number].get(key, UNKNOWN) for number, key in zip(number_of, batch.keys, strict=True)]
        waiting = sum(map(len, members))  # an open frame may give a row for each
        rows = np.zeros(2 * len(points) + waiting, SCORE)
        delivery = Delivery(batch, np.array(slots, np.int64), rows, result, shown)
        self.prepare(lane, delivery, points[edges[0] :])
        for key, (start, end) in zip(list(numbers)[1:], pairwise(edges), strict=True):
            while start < end:
                slot = self.slot_of[key] if key in self.slot_of else self.add(key)
                try:
                    start += self.members[slot].feed(delivery, points[start:end])
                    if not self.members[slot].slot_of:
                        self.forget(slot, self.clock, result)
                except Exception:
                    self.fail(slot, result)
                    points["fate"][start:end], start = Fate.INTERNAL_ERROR, end
        refused = Counter(points[points["fate"] > Fate.UNRATED][["series", "fate"]].tolist())
        for (series, fate), count in refused.items():
            if fate >= Fate.SERIES_LIMIT or not self.is_judged_alone(batch.keys[series]):  # or it is counted
                result.refused[Fate(fate).name.lower()] += count
        return rows[: delivery.written]
