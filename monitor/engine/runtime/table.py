"""Watched series, one record each, and all that happens to them outside compiled code."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from math import isqrt
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.clock import format_duration, to_datetime
from monitor.core.counters import Kind, is_counter
from monitor.core.events import ENDINGS, SEVERITIES, Event, Resolution, Severity, incident_id
from monitor.core.events import Kind as AlertKind
from monitor.core.feedback import ChangeMarker
from monitor.core.scores import SCORE, Description, Result
from monitor.core.series import split_key, stable_hash
from monitor.engine.feedback.guidance import Guidance, began_after
from monitor.engine.feedback.teaching import finish_lessons, teach_newcomer
from monitor.engine.runtime.incidents import INCIDENT, Change, close_incident
from monitor.engine.runtime.lifecycle import KEEP_AT_LEAST, kept_for
from monitor.engine.runtime.policy import FOREVER, period_at, write_rule

_DECLARED = {"counter": Kind.COUNTER, "gauge": Kind.GAUGE}


def reader(dtype: np.dtype, *fields: str) -> Callable[[np.void], tuple]:
    """Gives these fields of a record as Python's own numbers, for a third of what it costs one by one."""
    pick = itemgetter(*map(list(dtype.names or ()).index, fields))
    return lambda record: pick(record.item())


_REPEATED = "value", "expected", "lower", "upper", "score"
"""The numbers of a row that an event repeats."""
_read_row = reader(SCORE, *_REPEATED)
_read_incident = reader(INCIDENT, "starts_at", "calm_since", "peak", "deviation", "severity")


class Alarm(NamedTuple):
    """A sort of alert. A rule may give it another severity, and an explanation another shape."""

    kind: AlertKind
    severity: Severity = "warning"
    shape: str | None = None


class Table(ABC):
    """The units of a pool, or the members of one composite unit.

    `records` moves when it grows, so keep no view of it across `add`.
    """

    layout: ClassVar[np.dtype]
    """Of a subclass of `Watched`."""
    incidents: ClassVar[dict[str, Alarm]] = {"incident": Alarm("anomaly"), "silence": Alarm("no_data")}
    """The fields that hold incidents, and the alert that each raises."""
    shortest_keep: ClassVar[int] = KEEP_AT_LEAST

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.guidance = Guidance()
        """The engine puts its own here."""
        self.records = np.zeros(0, self.layout)
        self.keys: list[str] = []
        """By slot; empty for a free one."""
        self.slot_of: dict[str, int] = {}
        self._free: list[int] = []

    # What a kind of unit may define.

    def begin(self, slot: int) -> None:  # noqa: B027
        """Set what does not start at zero. On loading, the saved fields are then copied over it."""

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        """The summary and other fields of a firing event, for a table whose records can fire."""
        raise NotImplementedError

    def is_told(self, slot: int) -> bool:
        """Whether its present incident makes events."""
        return True

    def policy(self, slot: int) -> Policy:
        return self.settings.policies.of(*split_key(self.keys[slot]))

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        """Write the settings into the record, for compiled code to read."""
        record = self.records[slot]
        write_rule(record["rule"], policy, self.settings.sensitivity)
        record["rule"]["never_pages"] = bool(policy.mute)
        if "feedback" in (record.dtype.names or ()) and not record["feedback"]["taught"]:
            teach_newcomer(record, self.shown_key(slot), self.guidance)

    def shown_key(self, slot: int) -> str:
        """The series that a slot's rows and events are filed under."""
        return self.keys[slot]

    def describe(self, key: str) -> Description | None:
        return self.description(self.slot_of[key]) if key in self.slot_of else None

    def description(self, slot: int) -> Description:
        intake = self.records[slot]["intake"]
        return Description(int(intake["step"]), (), bool(is_counter(intake)), int(intake["received"]))

    # Slots.

    def add(self, key: str) -> int:
        """The lowest free slot, with a blank record."""
        if not self._free:
            size = len(self.keys)
            extra = 1 + isqrt(size) // 4  # a little, and in place: a copy would need twice the memory
            self.records.resize(size + extra, refcheck=False)
            self.records["due"][size:] = FOREVER
            self.keys += [""] * extra
            self._free += range(size, size + extra)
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

    def evictable(self) -> NDArray[np.int64]:
        """The silent series with no open alert, the least learned first."""
        records = self.records
        idle = np.flatnonzero(~records["live"] & ~records["silence"]["firing"] & (records["due"] < FOREVER))
        return idle[np.lexsort((records["due"][idle], records["intake"]["received"][idle]))]

    # Rules and time.

    def follow_schedule(self, slot: int, policy: Policy, time: int) -> None:
        rule = self.records[slot]["rule"]
        rule["offset"], rule["muted"], rule["until"] = period_at(policy, time)

    def declare_kind(self, slot: int, policy: Policy) -> bool:
        """Apply a rule's `type`. True if that turns a gauge into a counter, or the reverse."""
        intake = self.records[slot]["intake"]
        was_counter = intake["kind"] >= Kind.COUNTER
        intake["kind"] = _DECLARED.get(policy.type or "", intake["kind"])
        return bool(was_counter != (intake["kind"] >= Kind.COUNTER))

    def expire(self, time: int, notice: Callable[[int, int, Result], None], result: Result) -> int:
        """Notice, in their order, the deadlines that pass before `time`. Gives the next one."""
        due = self.records["due"]
        waiting = sorted((int(due[slot]), slot) for slot in np.flatnonzero(due < time).tolist())
        while waiting:
            at, slot = heapq.heappop(waiting)
            notice(slot, at, result)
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
        incident, time = self.records[slot]["incident"], int(row["time"])
        seen = dict(zip(_REPEATED, _read_row(row), strict=True))
        if seen["lower"] != seen["lower"]:  # a point that was not judged has no band
            seen["lower"] = seen["upper"] = None
        if change == Change.FIRED:
            seen |= self.explain(slot, row)
            if incident["wanted"]:
                seen["summary"] += " It is like an incident that was marked as missed."
            self.announce(slot, "incident", time, None, result, **seen)
        elif not incident["held"]:
            ending: Resolution = "recovered" if change == Change.RECOVERED else "new_normal"
            self.announce(slot, "incident", time, ending, result, **seen)

    def resolve(self, slot: int, at: int, how: Resolution, result: Result) -> None:
        """End whatever incidents a slot has."""
        for field in self.incidents:
            incident = self.records[slot][field]
            if incident["firing"]:
                self.announce(slot, field, at, how, result)
            close_incident(incident)

    def retire(self, slot: int, at: int, how: Resolution | None, result: Result) -> None:
        """It is shown no more. Without a resolution its incidents stay open."""
        if how:
            self.resolve(slot, at, how, result)
        result.retired.append(self.shown_key(slot))

    def announce(
        self, slot: int, field: str, at: int, how: Resolution | None, result: Result, **seen: Any
    ) -> None:
        """Say that an incident fires, or `how` it has ended. `seen` holds other fields of `Event`."""
        if not self.is_told(slot):
            return
        alarm, key, policy = self.incidents[field], self.shown_key(slot), self.policy(slot)
        incident, (name, labels) = self.records[slot][field], split_key(key)
        starts_at, calm_since, peak, deviation, severity = _read_incident(incident)
        if change := self.look_for_change(slot, incident):
            seen["change"] = change.note
        if how:
            ends_at = calm_since if how == "recovered" else at
            lasted = format_duration(round(ends_at - starts_at, -3))
            seen["ends_at"] = to_datetime(ends_at)
            seen.setdefault("summary", f"{key} {ENDINGS[how].format(lasted)}.")
            if alarm.kind == "anomaly" and self.guidance:
                finish_lessons(self.records[slot], ends_at)
        else:
            incident["severity"] = severity = SEVERITIES.index(policy.severity or alarm.severity)
            seen["summary"] += f" {began_after(change, starts_at)}" if change else ""
        seen.setdefault("shape", alarm.shape)
        event = Event(
            id=incident_id(alarm.kind, key, starts_at),
            status="resolved" if how else "firing",
            resolution=how,
            kind=alarm.kind,
            series=key,
            name=name,
            labels=labels,
            at=to_datetime(at),
            starts_at=to_datetime(starts_at),
            severity=SEVERITIES[severity],
            peak_score=peak or None,
            peak_deviation=deviation or None,
            runbook=policy.runbook,
            **seen,
        )
        result.events.append(event)

    def look_for_change(self, slot: int, incident: np.void) -> ChangeMarker | None:
        """The marked change that an incident followed. With one, it becomes the new normal sooner."""
        change = None
        if self.guidance:
            step, starts_at = int(self.records[slot]["intake"]["step"]), int(incident["starts_at"])
            change = self.guidance.change_before(self.shown_key(slot), self.policy(slot), starts_at, step)
        incident["changed"] = change is not None
        return change

    def open_incidents(self) -> Iterator[str]:
        for field, alarm in self.incidents.items():
            incidents = self.records[field]
            for slot in filter(self.is_told, np.flatnonzero(incidents["firing"]).tolist()):
                yield incident_id(alarm.kind, self.shown_key(slot), int(incidents["starts_at"][slot]))


def seed_of(key: str) -> int:
    """A unit's own seed, the same in every process."""
    return int.from_bytes(stable_hash(key, 4), "little")
