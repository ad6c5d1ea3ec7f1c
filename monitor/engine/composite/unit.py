"""The members of one composite unit. Its own record, the head, is in its pool."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.core.batch import Batch
from monitor.core.counters import first_kind
from monitor.core.scores import Result
from monitor.core.series import split_key
from monitor.engine.composite.members import VERDICT, Feed
from monitor.engine.runtime.incidents import Change
from monitor.engine.runtime.intake import UNKNOWN, Fate
from monitor.engine.runtime.lifecycle import Need
from monitor.engine.runtime.saving import Saved
from monitor.engine.runtime.table import Table

if TYPE_CHECKING:
    from monitor.engine.composite.pool import CompositePool

NAMED, WORDED = 10, 3
"""The most contributors that an event ranks, and that its summary gives figures for."""


@dataclass
class Delivery:
    """A batch on its way through the units of one selection, in which a series feeds at most one."""

    batch: Batch
    slots: NDArray[np.int64]
    """Each of the batch's series' slot in its unit."""
    rows: NDArray[np.void]
    result: Result
    shown: dict[str, int]
    """The result's keys."""
    written: int = 0

    @cached_property
    def places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.batch.keys)}

    def unslot(self, keys: list[str]) -> None:
        self.slots[[self.places[key] for key in keys if key in self.places]] = UNKNOWN


class Unit(Table):
    """Runs a kind's compiled loop, and does for it what needs Python. `place` is its head's slot."""

    arrays: ClassVar[tuple[str, ...]] = ()
    """The attributes that are saved beside `records`."""
    size_limit: ClassVar[str]
    """The field of `Limits` that bounds the members."""

    def __init__(self, pool: "CompositePool", place: int) -> None:
        super().__init__(pool.settings)
        self.pool, self.place, self.key, self.guidance = pool, place, pool.keys[place], pool.guidance

    @abstractmethod
    def run(self, heads: NDArray, feed: Feed, position: int) -> tuple[int, int]:
        """The compiled loop. Gives the position to go on from, and the `Need`."""

    def turn_away(self, key: str) -> None:
        """A series has found no room, or lost it."""

    @property
    def heads(self) -> NDArray:
        return self.pool.records[self.place : self.place + 1]

    def feed(self, delivery: Delivery, points: NDArray) -> int:
        """Score the points. Gives how many were used: fewer than all if the unit had died before one."""
        heads, feed, position = self.heads, (delivery.slots, points, self.pool.clock, delivery.rows), 0
        while True:
            heads["written"] = delivery.written
            position, need = self.run(heads, feed, position)
            start, delivery.written = delivery.written, int(heads["written"][0])
            if delivery.written > start:
                self.name_rows(delivery.shown, delivery.rows["series"][start : delivery.written])
            if need == Need.NOTHING:
                return position
            if need == VERDICT:
                self.report_changes(delivery)
            elif not self._attend(delivery, int(points[position]["series"]), int(points[position]["time"])):
                return position

    def name_rows(self, shown: dict[str, int], series: NDArray[np.int32]) -> None:
        """Point the `series` of the rows just written at the result's keys."""
        series[:] = shown.setdefault(self.key, len(shown))

    def report_changes(self, delivery: Delivery) -> None:
        """Make events of the changes that the loop has stopped for."""
        changed = np.flatnonzero(self.records["change"]).tolist()
        for table, slot in (*((self, slot) for slot in changed), (self.pool, self.place)):
            if (subject := table.records[slot])["change"]:
                table.report(slot, subject["change"], delivery.rows[subject["row"]], delivery.result)
                subject["change"] = Change.NONE

    def tick(self, time: int, result: Result) -> None:
        self.heads["due"] = self.expire(time, self.pass_deadline, result)

    def fall_silent(self, slot: int, at: int, result: Result) -> None:
        """With its last member, the unit is silent."""
        super().fall_silent(slot, at, result)
        self.heads["live_members"] -= 1
        if not self.heads["live_members"][0]:
            self.pool.retire(self.place, at, "data_stopped", result)

    def forget(self, slot: int, at: int, result: Result) -> None:
        if self.records[slot]["live"]:
            self.fall_silent(slot, at, result)
        self.pool.census -= 1
        self.free(slot)

    def now(self, clock: int) -> int:
        return int(self.records["intake"]["last_time"].max(initial=clock))

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        self.records[slot]["rule"]["no_data"] = 0  # that is for the series' own unit to watch
        self.records[slot]["restarted"] |= self.declare_kind(slot, policy)

    def unpack(self, saved: Saved) -> None:
        saved.arrays["heads"].copied_to(self.heads)
        for name in saved.arrays.keys() & {"records", *self.arrays}:
            packed = saved.arrays[name]
            setattr(self, name, packed.copied_to(np.zeros(packed.shape, getattr(self, name).dtype)))
        if len(saved.keys) != len(self.records):
            raise ValueError("members without names")
        self.keys, self.slot_of = saved.keys, {key: slot for slot, key in enumerate(saved.keys) if key}
        self._free = [slot for slot, key in enumerate(saved.keys) if not key]
        self.pool.census += len(self.slot_of)
        self.heads["live_members"] = self.records["live"].sum()

    def _attend(self, delivery: Delivery, series: int, time: int) -> bool:
        """Clear the way for a point. False if the unit's last member is forgotten before it."""
        if time > self.heads["due"][0]:
            members = list(self.slot_of)
            self.tick(time, delivery.result)
            delivery.unslot([key for key in members if key not in self.slot_of])
            if members and not self.slot_of:
                return False
        if delivery.slots[series] == UNKNOWN:
            delivery.slots[series] = self._admit(delivery, delivery.batch.keys[series], time)
        for table, slot in ((self.pool, self.place), (self, int(delivery.slots[series]))):
            if slot >= 0 and time >= table.records[slot]["rule"]["until"]:
                table.follow_schedule(slot, table.policy(slot), time)
        return True

    def _admit(self, delivery: Delivery, key: str, time: int) -> int:
        pool, limits = self.pool, self.pool.settings.limits
        if pool.census >= limits.series or len(self.slot_of) >= getattr(limits, self.size_limit):
            spare = self.evictable()[:1].tolist()
            self.turn_away(self.keys[spare[0]] if spare else key)
            if not spare:
                return -Fate.SERIES_LIMIT if pool.census >= limits.series else -Fate.GROUP_CHANNELS
            delivery.unslot([self.keys[spare[0]]])
            self.forget(spare[0], time, delivery.result)
        slot = self.add(key)
        pool.census += 1
        member = self.records[slot]
        member["intake"]["kind"] = first_kind(split_key(key)[0], key in delivery.batch.counters)
        member["restarted"], member["due"] = True, max(time, pool.clock) + self.shortest_keep
        self.heads["due"] = min(self.heads["due"][0], member["due"])
        self.begin(slot)
        if len(self.slot_of) == 1:
            pool.adopt_policy(self.place, pool.policy(self.place))
        self.adopt_policy(slot, self.policy(slot))
        return slot


def shares(weights: dict[str, float]) -> dict[str, float]:
    """An event's `contributors`: each one's share of the weight, largest first."""
    total = sum(weights.values())
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    return {name: round(weight / total, 3) for name, weight in ranked}
