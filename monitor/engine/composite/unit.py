"""A unit made of several series: its members, rules, incidents and snapshot."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy, Rule, policy_for
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.counters import Kind, first_kind
from monitor.core.events import Resolution, incident_id
from monitor.core.matcher import Matcher
from monitor.core.scores import Description, Result
from monitor.core.series import split_key
from monitor.engine.composite.members import NO_ROOM, UNKNOWN, Need
from monitor.engine.runtime import alerts
from monitor.engine.runtime.incidents import Change, close_incident
from monitor.engine.runtime.policy import write_rule
from monitor.engine.runtime.schedule import FOREVER, period_at
from monitor.engine.series.loop import KEEP_AT_LEAST, KEEP_AT_MOST, SILENCE_STEPS

HEAD = -1
"""In place of a slot: the unit itself."""
NAMED, WORDED = 10, 3
"""The most contributors that an event ranks, and that its summary gives figures for."""
_EVERYTHING = Matcher("*")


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

    @cached_property
    def places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.batch.keys)}


class _Snapshot(msgspec.Struct, array_like=True):
    version: int
    keys: list[str]
    arrays: dict[str, tuple[tuple[int, ...], bytes]]
    extra: Any


class Unit(ABC):
    """Runs a kind's compiled loop, and does for it what needs Python. `census` counts the pool's members."""

    version: ClassVar[int]
    head_record: ClassVar[np.dtype]
    member_record: ClassVar[np.dtype]
    arrays: ClassVar[tuple[str, ...]] = ("heads", "members")
    """The attributes that a snapshot holds."""
    size_limit: ClassVar[str]
    """The field of `Limits` that bounds the members."""
    shortest_keep: ClassVar[int] = KEEP_AT_LEAST

    def __init__(self, key: str, settings: Settings, census: Counter[str]) -> None:
        self.key, self.settings, self._census = key, settings, census
        self.heads = np.zeros(1, self.head_record)
        self.members = np.zeros(0, self.member_record)
        self.keys: list[str] = []
        """By slot; empty for a free one."""
        self.slot_of: dict[str, int] = {}
        self.heads["due"], self.heads["rule"]["until"] = FOREVER, NEVER

    @abstractmethod
    def _run(self, delivery: Delivery, points: NDArray, position: int) -> tuple[int, int]:
        """The compiled loop. Gives the position to go on from, and a `Need`."""

    @abstractmethod
    def _explain(self, slot: int, row: np.void) -> dict[str, Any]:
        """The summary and evidence of a firing event."""

    @property
    def due(self) -> int:
        return int(self.heads["due"][0])

    def feed(self, delivery: Delivery, points: NDArray) -> int:
        """Score the points. Gives how many were used: fewer than all if the unit had died before one."""
        position = 0
        while True:
            self.heads["written"] = delivery.written
            position, need = self._run(delivery, points, position)
            start, delivery.written = delivery.written, int(self.heads["written"][0])
            if delivery.written > start:
                self._name_rows(delivery, delivery.rows["series"][start : delivery.written])
            if need == Need.NOTHING:
                return position
            if need == Need.VERDICT:
                self._report(delivery)
            elif not self._attend(delivery, int(points[position]["series"]), int(points[position]["time"])):
                return position

    def expire(self, time: int, result: Result) -> list[str]:
        """Notice the silences that are complete before `time`. Gives the members that are forgotten."""
        forgotten = []
        while len(self.members) and (at := int(self.members["due"].min())) < time:
            for slot in np.flatnonzero(self.members["due"] == at).tolist():
                if self.members[slot]["live"]:
                    self._fall_silent(slot, at, result)
                else:
                    forgotten.append(self.keys[slot])
                    self.remove(slot, at, result)
        self.heads["due"] = self.members["due"].min(initial=FOREVER)
        return forgotten

    def remove(self, slot: int, at: int, result: Result) -> None:
        if self.members[slot]["live"]:
            self._fall_silent(slot, at, result)
        del self.slot_of[self.keys[slot]]
        self.keys[slot] = ""
        self._census["members"] -= 1
        self.members[slot : slot + 1].view(np.uint8)[:] = 0
        self.members[slot]["due"] = FOREVER

    def end(self, clock: int, resolution: Resolution | None, result: Result) -> None:
        """The unit is being forgotten."""
        for slot in self.subjects():
            if resolution:
                self._resolve(slot, self.now(clock), resolution, result)
            result.retired.append(self.shown_key(slot))
        self._census["members"] -= len(self.slot_of)

    def now(self, clock: int) -> int:
        return int(self.members["intake"]["last_time"].max(initial=clock))

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        for slot in (HEAD, *self.slot_of.values()):
            self._apply_policy(slot)

    def subjects(self) -> list[int]:
        """The slots that have rows and incidents of their own."""
        return [HEAD]

    def awake_keys(self) -> list[str]:
        return [self.shown_key(slot) for slot in self.subjects() if self._record(slot)["live"]]

    def shown_key(self, slot: int) -> str:
        """The series that a subject's rows and events are filed under."""
        return self.key

    def open_incidents(self) -> Iterator[str]:
        for slot in self.subjects():
            incident = self._record(slot)["incident"]
            if incident["firing"]:
                yield incident_id("anomaly", self.shown_key(slot), int(incident["starts_at"]))

    def describe(self, slot: int) -> Description:
        intake = self._record(slot)["intake"]
        counter = bool(intake["kind"] >= Kind.COUNTER)
        no_history = np.empty(0, np.int64), np.empty(0)
        return Description(int(intake["step"]), (), counter, int(intake["received"]), *no_history)

    def dump(self) -> bytes:
        arrays = {name: (getattr(self, name).shape, getattr(self, name).tobytes()) for name in self.arrays}
        return msgspec.msgpack.encode(_Snapshot(self.version, self.keys, arrays, self._extra()))

    def load(self, state: bytes) -> None:
        try:
            snapshot = msgspec.msgpack.decode(state, type=_Snapshot)
            if snapshot.version != self.version:
                raise ValueError(f"version {snapshot.version}")
            for name in self.arrays:
                shape, content = snapshot.arrays[name]
                array = np.frombuffer(bytearray(content), getattr(self, name).dtype)
                setattr(self, name, array.reshape(shape))
            if len(snapshot.keys) != len(self.members):
                raise ValueError("members without names")
            self.keys = snapshot.keys
            self.slot_of = {key: slot for slot, key in enumerate(self.keys) if key}
            self._restore(snapshot.extra)
        except (ValueError, KeyError, TypeError, msgspec.DecodeError) as error:
            raise ValueError(f"the model is stored in an unknown layout: {error}") from None
        self._census["members"] += len(self.slot_of)
        self.configure(self.settings)

    def _extra(self) -> Any:
        """What a snapshot holds beside the arrays."""
        return None

    def _restore(self, extra: Any) -> None:  # noqa: B027
        """The inverse of `_extra`."""

    def _policy(self, slot: int) -> Policy:
        return policy_for(self.settings.rules, *split_key(self.key if slot == HEAD else self.keys[slot]))

    def _policy_where(self, applies: Callable[[Rule], bool]) -> Policy:
        rules = [msgspec.structs.replace(r, match=_EVERYTHING) for r in self.settings.rules if applies(r)]
        return policy_for(rules, "", {})

    def _record(self, slot: int) -> np.void:
        return self.heads[0] if slot == HEAD else self.members[slot]

    def _name_rows(self, delivery: Delivery, series: NDArray[np.int32]) -> None:
        """Point the `series` of the rows just written at the result's keys."""
        series[:] = delivery.shown.setdefault(self.key, len(delivery.shown))

    def _attend(self, delivery: Delivery, series: int, time: int) -> bool:
        """Clear the way for a point. False if the unit's last member is forgotten before it."""
        if time > self.due:
            forgotten = self.expire(time, delivery.result)
            self._unslot(delivery, forgotten)
            if forgotten and not self.slot_of:
                return False
        if delivery.slots[series] == UNKNOWN:
            delivery.slots[series] = self._admit(delivery, series, time)
        for slot in {HEAD, max(int(delivery.slots[series]), HEAD)}:
            rule = self._record(slot)["rule"]
            if time >= rule["until"]:
                rule["offset"], rule["muted"], rule["until"] = period_at(self._policy(slot), time)
        return True

    def _admit(self, delivery: Delivery, series: int, time: int) -> int:
        limits, key = self.settings.limits, delivery.batch.keys[series]
        pool_is_full = self._census["members"] >= limits.series
        if pool_is_full or len(self.slot_of) >= getattr(limits, self.size_limit):
            spare = self._spare_members()
            if not len(spare):
                delivery.refusals[series] = "series_limit" if pool_is_full else self.size_limit
                return NO_ROOM
            oldest = int(spare[self.members["intake"]["last_time"][spare].argmin()])
            self._unslot(delivery, [self.keys[oldest]])
            self.remove(oldest, time, delivery.result)
        if len(self.slot_of) == len(self.keys):
            self._grow(1 + len(self.keys) // 16)
        slot = self.slot_of[key] = self.keys.index("")
        self.keys[slot] = key
        self._census["members"] += 1
        member = self.members[slot]
        member["intake"]["kind"] = first_kind(split_key(key)[0], key in delivery.batch.counters)
        member["restarted"], member["due"] = True, max(time, delivery.clock) + self.shortest_keep
        self.heads["due"] = min(self.due, member["due"])
        self._joined(slot)
        if len(self.slot_of) == 1:
            self._apply_policy(HEAD)
        self._apply_policy(slot)
        return slot

    def _joined(self, slot: int) -> None:  # noqa: B027
        """A member has been given a slot."""

    def _spare_members(self) -> NDArray[np.int64]:
        """Those that may make room for a new one."""
        return np.flatnonzero(~self.members["live"] & (self.members["due"] < FOREVER))

    def _grow(self, extra: int) -> None:
        self.members = grown(self.members, extra)
        self.members["due"][-extra:] = FOREVER
        self.keys += [""] * extra

    @staticmethod
    def _unslot(delivery: Delivery, keys: list[str]) -> None:
        for key in keys:
            if key in delivery.places:
                delivery.slots[delivery.places[key]] = UNKNOWN

    def _apply_policy(self, slot: int) -> None:
        record, policy = self._record(slot), self._policy(slot)
        intake = record["intake"]
        write_rule(record["rule"], policy, self.settings.sensitivity)
        if policy.type and slot != HEAD:
            record["restarted"] |= (intake["kind"] >= Kind.COUNTER) != (policy.type == "counter")
            intake["kind"] = Kind.COUNTER if policy.type == "counter" else Kind.GAUGE

    def _fall_silent(self, slot: int, at: int, result: Result) -> None:
        """A silent member is kept as long as it lived, within bounds. With the last, the unit is silent."""
        member = self.members[slot]
        lived = member["intake"]["last_time"] - member["intake"]["first_time"]
        keep = KEEP_AT_MOST if member["intake"]["received"] < 2 else min(lived, KEEP_AT_MOST)
        member["live"] = False
        member["due"] = at + max(keep, self.shortest_keep, 3 * SILENCE_STEPS * member["intake"]["step"])
        self.heads["live"] -= 1
        for subject in self._silenced_with(slot):
            self._resolve(subject, at, "data_stopped", result)
            result.retired.append(self.shown_key(subject))

    def _silenced_with(self, slot: int) -> list[int]:
        return [] if self.heads["live"][0] else [HEAD]

    def _report(self, delivery: Delivery) -> None:
        """Make events of the changes that the loop has stopped for."""
        changed = np.flatnonzero(self.members["change"]).tolist() + [HEAD] * bool(self.heads["change"][0])
        for slot in changed:
            subject, key, policy = self._record(slot), self.shown_key(slot), self._policy(slot)
            row, incident = delivery.rows[subject["row"]], subject["incident"]
            time, readings = int(row["time"]), alerts.readings(row)
            if subject["change"] == Change.FIRED:
                evidence = readings | self._explain(slot, row)
                event = alerts.firing("anomaly", key, policy, incident, time, **evidence)
            else:
                ending: Resolution = "recovered" if subject["change"] == Change.RECOVERED else "new_normal"
                event = alerts.resolved("anomaly", key, policy, incident, time, ending, **readings)
            delivery.result.events.append(event)
            subject["change"] = Change.NONE

    def _resolve(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        incident = self._record(slot)["incident"]
        if incident["firing"]:
            key, policy = self.shown_key(slot), self._policy(slot)
            result.events.append(alerts.resolved("anomaly", key, policy, incident, at, resolution))
        close_incident(incident)


def grown(records: NDArray, extra: int) -> NDArray:
    """With zeroed records added. Copied as bytes, which is quicker than field by field."""
    larger = np.zeros(len(records) + extra, records.dtype)
    larger.view(np.uint8)[: records.nbytes] = records.view(np.uint8)
    return larger


def shares(weights: dict[str, float]) -> dict[str, float]:
    """An event's `contributors`: each one's share of the weight, largest first."""
    total = sum(weights.values())
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    return {name: round(weight / total, 3) for name, weight in ranked}
