"""Watched series, one record each, and all that happens to them outside compiled code."""

import heapq
import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from math import isqrt
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.counters import Kind, is_counter
from monitor.core.events import Resolution, incident_id
from monitor.core.feedback import ChangeMarker
from monitor.core.hashing import stable_hash
from monitor.core.scores import Description, Result
from monitor.core.series import split_key
from monitor.engine.feedback.changes import began_after, change_behind
from monitor.engine.feedback.guidance import Guidance
from monitor.engine.feedback.teaching import finish_lessons, teach_newcomer
from monitor.engine.runtime import alerts
from monitor.engine.runtime.alerts import Alarm
from monitor.engine.runtime.incidents import Change, close_incident
from monitor.engine.runtime.lifecycle import KEEP_AT_LEAST, kept_for
from monitor.engine.runtime.policy import write_rule
from monitor.engine.runtime.saving import Layout, Saved
from monitor.engine.runtime.schedule import FOREVER, period_at

_DECLARED = {"counter": Kind.COUNTER, "gauge": Kind.GAUGE}
_log = logging.getLogger(__name__)


class Table(ABC):
    """The series of a pool, or the members of one composite unit.

    `records` moves when it grows, so keep no view of it across `add`.
    """

    layout: ClassVar[Layout]
    """Made by `lifecycle.layout_of`."""
    version: ClassVar[int] = 1
    """Raise it when a saved field changes its meaning, and write `migrate`."""
    incidents: ClassVar[dict[str, Alarm]] = {"incident": Alarm("anomaly"), "silence": Alarm("no_data")}
    """The fields that hold incidents, and the alert that each raises."""
    shortest_keep: ClassVar[int] = KEEP_AT_LEAST

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.guidance = Guidance()
        """The engine puts its own here."""
        self.records = np.zeros(0, self.layout.record)
        self.keys: list[str] = []
        """By slot; empty for a free one."""
        self.slot_of: dict[str, int] = {}
        self._free: list[int] = []

    # What a kind of unit may define.

    @abstractmethod
    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        """The summary and other fields of a firing event."""

    def migrate(self, slot: int, saved: Saved) -> None:  # noqa: B027
        """Finish loading an earlier `version`. Fields of the same name and shape have been copied."""

    def policy(self, slot: int) -> Policy:
        return self.settings.policies.of(*split_key(self.keys[slot]))

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        """Write the settings into the record, for compiled code to read."""
        record = self.record(slot)
        write_rule(record["rule"], policy, self.settings.sensitivity)
        record["rule"]["never_pages"] = bool(policy.mute)
        if "feedback" in (record.dtype.names or ()) and not record["feedback"]["taught"]:
            teach_newcomer(record, self.shown_key(slot), self.guidance)

    def subjects(self) -> Collection[int]:
        """The slots that have rows and incidents of their own."""
        return self.slot_of.values()

    def firing_subjects(self) -> Collection[int]:
        return np.flatnonzero(self.records["incident"]["firing"]).tolist()

    def record(self, slot: int) -> np.void:
        return self.records[slot]

    def shown_key(self, slot: int) -> str:
        """The series that a slot's rows and events are filed under."""
        return self.keys[slot]

    def describe(self, key: str) -> Description | None:
        return self.description(self.slot_of[key]) if key in self.slot_of else None

    def description(self, slot: int) -> Description:
        intake = self.record(slot)["intake"]
        return Description(int(intake["step"]), (), bool(is_counter(intake)), int(intake["received"]))

    # Slots.

    def add(self, key: str) -> int:
        """The lowest free slot, with a blank record."""
        if not self._free:
            self.grow(1 + isqrt(len(self.keys)) // 4)
        slot = self.slot_of[key] = heapq.heappop(self._free)
        self.keys[slot] = key
        return slot

    def free(self, slot: int) -> None:
        del self.slot_of[self.keys[slot]]
        self.keys[slot] = ""
        self.clear(slot)
        heapq.heappush(self._free, slot)

    def clear(self, slot: int) -> None:
        self.records[slot : slot + 1].view(np.uint8)[:] = 0
        self.records[slot]["due"] = FOREVER

    def grow(self, extra: int) -> None:
        """By a little and in place: a copy of a large table would need twice its memory."""
        size = len(self.keys)
        self.records.resize(size + extra, refcheck=False)
        self.records["due"][size:] = FOREVER
        self.keys += [""] * extra
        self._free += range(size, size + extra)

    def name_slots(self, keys: list[str]) -> None:
        """For records that have just been loaded."""
        self.keys, self.slot_of = keys, {key: slot for slot, key in enumerate(keys) if key}
        self._free = [slot for slot, key in enumerate(keys) if not key]

    def evictable(self) -> NDArray[np.int64]:
        """The silent series with no open alert, the least learned first."""
        records = self.records
        idle = np.flatnonzero(~records["live"] & ~records["silence"]["firing"] & (records["due"] < FOREVER))
        return idle[np.lexsort((records["due"][idle], records["intake"]["received"][idle]))]

    # Rules and time.

    def follow_schedule(self, slot: int, policy: Policy, time: int) -> None:
        rule = self.record(slot)["rule"]
        rule["offset"], rule["muted"], rule["until"] = period_at(policy, time)

    def declare_kind(self, slot: int, policy: Policy) -> bool:
        """Apply a rule's `type`. True if that turns a gauge into a counter, or the reverse."""
        intake = self.records[slot]["intake"]
        was_counter = intake["kind"] >= Kind.COUNTER
        intake["kind"] = _DECLARED.get(policy.type or "", intake["kind"])
        return bool(was_counter != (intake["kind"] >= Kind.COUNTER))

    def expire(self, time: int, result: Result) -> int:
        """Notice, in their order, the silences that are complete before `time`. Gives the next deadline."""
        due = self.records["due"]
        waiting = sorted((int(due[slot]), slot) for slot in np.flatnonzero(due < time).tolist())
        while waiting:
            at, slot = heapq.heappop(waiting)
            self.pass_deadline(slot, at, result)
            if due[slot] < time:
                heapq.heappush(waiting, (int(due[slot]), slot))
        return int(due.min(initial=FOREVER))

    def pass_deadline(self, slot: int, at: int, result: Result) -> None:
        (self.fall_silent if self.records[slot]["live"] else self.forget)(slot, at, result)

    def fall_silent(self, slot: int, at: int, result: Result) -> None:
        record = self.records[slot]
        record["live"], record["due"] = False, at + kept_for(record, self.shortest_keep)

    @abstractmethod
    def forget(self, slot: int, at: int, result: Result) -> None:
        """Give up a series' slot."""

    # Incidents. Every event is made here.

    def report(self, slot: int, change: int, row: np.void, result: Result) -> None:
        """Make the event for a `Change` that a row has caused."""
        incident, time, readings = self.record(slot)["incident"], int(row["time"]), alerts.readings(row)
        if change == Change.FIRED:
            evidence: dict[str, Any] = readings | self.explain(slot, row)
            if incident["wanted"]:
                evidence["summary"] += " It is like an incident that was marked as missed."
            self.fire(slot, "incident", time, result, **evidence)
        elif not incident["held"]:
            ending: Resolution = "recovered" if change == Change.RECOVERED else "new_normal"
            self.end_alert(slot, "incident", time, ending, result, **readings)

    def fire(self, slot: int, field: str, at: int, result: Result, **evidence: Any) -> None:
        alarm, key, incident = self.incidents[field], self.shown_key(slot), self.record(slot)[field]
        if change := self.look_for_change(slot, incident):
            evidence["summary"] += f" {began_after(change, int(incident['starts_at']))}"
            evidence["change"] = change.note
        result.events.append(alerts.firing(alarm, key, self.policy(slot), incident, at, **evidence))

    def look_for_change(self, slot: int, incident: np.void) -> ChangeMarker | None:
        """The marked change that an incident followed. With one, it becomes the new normal sooner."""
        change = None
        if self.guidance:
            step = int(self.record(slot)["intake"]["step"])
            change = change_behind(self.guidance, self.shown_key(slot), self.policy(slot), incident, step)
        incident["changed"] = change is not None
        return change

    def resolve(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        """End whatever incidents a slot has."""
        for field in self.incidents:
            incident = self.record(slot)[field]
            if incident["firing"]:
                self.end_alert(slot, field, at, resolution, result)
            close_incident(incident)

    def open_incidents(self) -> Iterator[str]:
        return self.firing_among(self.records, 0)

    def firing_among(self, records: NDArray, first_slot: int) -> Iterator[str]:
        for field, alarm in self.incidents.items():
            for place in np.flatnonzero(records[field]["firing"]).tolist():
                starts_at = int(records[field]["starts_at"][place])
                yield incident_id(alarm.kind, self.shown_key(first_slot + place), starts_at)

    def end_alert(self, slot: int, field: str, at: int, how: Resolution, result: Result, **seen: Any) -> None:
        alarm, key, incident = self.incidents[field], self.shown_key(slot), self.record(slot)[field]
        if change := self.look_for_change(slot, incident):
            seen["change"] = change.note
        if alarm.kind == "anomaly" and self.guidance:
            finish_lessons(self.record(slot), int(incident["calm_since"]) if how == "recovered" else at)
        result.events.append(alerts.resolved(alarm, key, self.policy(slot), incident, at, how, **seen))


def note_failure(unit: str, result: Result) -> None:
    """For the `except` block around one unit's work. The caller then drops the unit."""
    if isinstance(error := sys.exception(), MemoryError):  # no unit is to blame for that
        raise error
    if not result.failed:  # one trace for a batch, however many units it strikes
        _log.exception("the engine failed on %s, which is learned afresh; please report this", unit)
    result.failed.append(unit)


def seed_of(key: str) -> int:
    """A unit's own seed, the same in every process."""
    return int.from_bytes(stable_hash(key, 4), "little")
