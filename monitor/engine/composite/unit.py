"""A unit made of several series: a table of its members, and a record of its own."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy, Rule, combined
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.counters import first_kind
from monitor.core.events import Resolution
from monitor.core.scores import Description, Result
from monitor.core.series import split_key
from monitor.engine.composite.members import NO_ROOM, UNKNOWN, Stop
from monitor.engine.runtime.incidents import Change
from monitor.engine.runtime.saving import Layout, Saved, opened
from monitor.engine.runtime.schedule import FOREVER
from monitor.engine.runtime.table import Table

HEAD = -1
"""In place of a slot: the unit itself."""
NAMED, WORDED = 10, 3
"""The most contributors that an event ranks, and that its summary gives figures for."""
_DESCRIBED = 50


@dataclass
class Delivery:
    """A batch on its way through the units of one selection, in which a series feeds at most one."""

    batch: Batch
    clock: int
    """Before the batch."""
    slots: NDArray[np.int64]
    """Each of the batch's series' slot in its unit."""
    rows: NDArray[np.void]
    result: Result
    shown: dict[str, int]
    """The result's keys."""
    written: int = 0
    refusals: dict[int, str] = field(default_factory=dict)
    """Why a series has no room."""
    evicted: list[str] = field(default_factory=list)

    @cached_property
    def places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.batch.keys)}


class Unit(Table):
    """Runs a kind's compiled loop, and does for it what needs Python. `census` counts the pool's members."""

    arrays: ClassVar[dict[str, Layout]]
    """The attributes that are saved beside `records`. `heads` holds the unit's own record."""
    size_limit: ClassVar[str]
    """The field of `Limits` that bounds the members."""

    def __init__(self, key: str, settings: Settings, census: Counter[str]) -> None:
        super().__init__(settings)
        self.key, self._census = key, census
        self.heads = np.zeros(1, self.arrays["heads"].record)
        self.heads["due"], self.heads["rule"]["until"] = FOREVER, NEVER

    @abstractmethod
    def _run(self, delivery: Delivery, points: NDArray, position: int) -> tuple[int, int]:
        """The compiled loop. Gives the position to go on from, and a `Stop`."""

    @property
    def due(self) -> int:
        return int(self.heads["due"][0])

    def feed(self, delivery: Delivery, points: NDArray) -> int:
        """Score the points. Gives how many were used: fewer than all if the unit had died before one."""
        position = 0
        while True:
            self.heads["written"] = delivery.written
            position, stop = self._run(delivery, points, position)
            start, delivery.written = delivery.written, int(self.heads["written"][0])
            if delivery.written > start:
                self._name_rows(delivery, delivery.rows["series"][start : delivery.written])
            if stop == Stop.NOTHING:
                return position
            if stop == Stop.VERDICT:
                self._report(delivery)
            elif not self._attend(delivery, int(points[position]["series"]), int(points[position]["time"])):
                return position

    def tick(self, time: int, result: Result) -> None:
        self.heads["due"] = self.expire(time, result)

    def fall_silent(self, slot: int, at: int, result: Result) -> None:
        """With its last member, the unit is silent."""
        super().fall_silent(slot, at, result)
        self.heads["live_members"] -= 1
        for subject in self._silenced_with(slot):
            self.resolve(subject, at, "data_stopped", result)
            result.retired.append(self.shown_key(subject))

    def forget(self, slot: int, at: int, result: Result) -> None:
        if self.records[slot]["live"]:
            self.fall_silent(slot, at, result)
        self._census["members"] -= 1
        self.free(slot)

    def end(self, clock: int, resolution: Resolution | None, result: Result) -> None:
        """The unit is being forgotten."""
        for slot in self.subjects():
            if resolution:
                self.resolve(slot, self.now(clock), resolution, result)
            result.retired.append(self.shown_key(slot))
        self._census["members"] -= len(self.slot_of)

    def now(self, clock: int) -> int:
        return int(self.records["intake"]["last_time"].max(initial=clock))

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        for slot in (HEAD, *self.slot_of.values()):
            self.adopt_policy(slot, self.policy(slot))

    def subjects(self) -> list[int]:
        return [HEAD]

    def firing_subjects(self) -> list[int]:
        return [slot for slot in self.subjects() if self.record(slot)["incident"]["firing"]]

    def awake_keys(self) -> list[str]:
        return [self.key] if self.heads["live_members"][0] else []

    def shown_key(self, slot: int) -> str:
        return self.key

    def record(self, slot: int) -> np.void:
        return self.heads[0] if slot == HEAD else self.records[slot]

    def policy(self, slot: int) -> Policy:
        return self.settings.policies.of(*split_key(self.key if slot == HEAD else self.keys[slot]))

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        if slot != HEAD:
            self.records[slot]["rule"]["no_data"] = 0  # that is for the series' own unit to watch
            self.records[slot]["restarted"] |= self.declare_kind(slot, policy)

    def describe(self, key: str) -> Description | None:
        return next((self.description(slot) for slot in self.subjects() if self.shown_key(slot) == key), None)

    def description(self, slot: int) -> Description:
        return replace(super().description(slot), channels=tuple(sorted(self.slot_of)[:_DESCRIBED]))

    def open_incidents(self) -> Iterator[str]:
        yield from super().open_incidents()
        yield from self.firing_among(self.heads, HEAD)

    def dump(self) -> bytes:
        arrays = {name: layout.pack(getattr(self, name)) for name, layout in self._layouts().items()}
        return Saved(self.version, arrays, self.keys, self._extra()).encode()

    def load(self, kind: str, state: bytes) -> None:
        with opened(state, kind, self.version) as saved:
            for name, layout in self._layouts().items():
                if name in saved.arrays:
                    setattr(self, name, layout.unpack(saved.arrays[name]))
            if len(saved.keys) != len(self.records):
                raise ValueError("members without names")
            self.name_slots(saved.keys)
            self.heads["live_members"] = self.records["live"].sum()
            self._restore(saved.extra)
            self.configure(self.settings)
            if saved.version < self.version:
                self.migrate(HEAD, saved)
        self._census["members"] += len(self.slot_of)

    def _layouts(self) -> dict[str, Layout]:
        return {"records": self.layout, **self.arrays}

    def _extra(self) -> Any:
        """Plain data to save beside the arrays."""

    def _restore(self, extra: Any) -> None:
        """The inverse of `_extra`."""

    def _policy_where(self, applies: Callable[[Rule], bool]) -> Policy:
        return combined([rule for rule in self.settings.rules if applies(rule)])

    def _name_rows(self, delivery: Delivery, series: NDArray[np.int32]) -> None:
        """Point the `series` of the rows just written at the result's keys."""
        series[:] = delivery.shown.setdefault(self.key, len(delivery.shown))

    def _attend(self, delivery: Delivery, series: int, time: int) -> bool:
        """Clear the way for a point. False if the unit's last member is forgotten before it."""
        if time > self.due:
            members = list(self.slot_of)
            self.tick(time, delivery.result)
            self._unslot(delivery, [key for key in members if key not in self.slot_of])
            if members and not self.slot_of:
                return False
        if delivery.slots[series] == UNKNOWN:
            delivery.slots[series] = self._admit(delivery, series, time)
        for slot in {HEAD, max(int(delivery.slots[series]), HEAD)}:
            if time >= self.record(slot)["rule"]["until"]:
                self.follow_schedule(slot, self.policy(slot), time)
        return True

    def _admit(self, delivery: Delivery, series: int, time: int) -> int:
        limits, key = self.settings.limits, delivery.batch.keys[series]
        pool_is_full = self._census["members"] >= limits.series
        if pool_is_full or len(self.slot_of) >= getattr(limits, self.size_limit):
            spare = self.evictable()
            if not len(spare):
                delivery.refusals[series] = "series_limit" if pool_is_full else self.size_limit
                return NO_ROOM
            delivery.evicted.append(self.keys[spare[0]])
            self._unslot(delivery, delivery.evicted[-1:])
            self.forget(int(spare[0]), time, delivery.result)
        slot = self.add(key)
        self._census["members"] += 1
        member = self.records[slot]
        member["intake"]["kind"] = first_kind(split_key(key)[0], key in delivery.batch.counters)
        member["restarted"], member["due"] = True, max(time, delivery.clock) + self.shortest_keep
        self.heads["due"] = min(self.due, member["due"])
        self._joined(slot)
        for subject in (HEAD, slot) if len(self.slot_of) == 1 else (slot,):
            self.adopt_policy(subject, self.policy(subject))
        return slot

    def _joined(self, slot: int) -> None:
        """A member has been given a slot."""

    @staticmethod
    def _unslot(delivery: Delivery, keys: list[str]) -> None:
        for key in keys:
            if key in delivery.places:
                delivery.slots[delivery.places[key]] = UNKNOWN

    def _silenced_with(self, slot: int) -> list[int]:
        return [] if self.heads["live_members"][0] else [HEAD]

    def _report(self, delivery: Delivery) -> None:
        """Make events of the changes that the loop has stopped for."""
        changed = np.flatnonzero(self.records["change"]).tolist() + [HEAD] * bool(self.heads["change"][0])
        for slot in changed:
            subject = self.record(slot)
            self.report(slot, subject["change"], delivery.rows[subject["row"]], delivery.result)
            subject["change"] = Change.NONE


def shares(weights: dict[str, float]) -> dict[str, float]:
    """An event's `contributors`: each one's share of the weight, largest first."""
    total = sum(weights.values())
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    return {name: round(weight / total, 3) for name, weight in ranked}
