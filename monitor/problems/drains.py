"""A pod's last points before a deploy replaces it look like an anomaly, and must not page."""

from collections.abc import Mapping

import msgspec

from monitor.core.clock import MINUTE, SECOND
from monitor.core.events import Event
from monitor.problems.records import symptom_of
from monitor.problems.stops import Stops, is_passing
from monitor.problems.tables import Table

_FALLING, _SUCCEEDED = 30 * SECOND, 2 * MINUTE
"""How long a pod must go on reporting: after any fall, and after any anomaly once a successor is there."""
_LONGEST = 20 * MINUTE


class _Held(msgspec.Struct):
    event: Event
    since: int
    until: int


class Drains:
    """Holds such an alert until its series has outlived it. If the series stops first, there is no alert."""

    def __init__(self, stops: Stops, blobs: Mapping[str, bytes]) -> None:
        self._stops = stops
        self.held = Table("held", _Held, blobs)

    def hold(self, event: Event, now: int) -> bool:
        stops, key = self._stops, event.series
        if event.kind != "anomaly" or event.problem or key in self.held or key not in stops.lives:
            return False
        falls = symptom_of(event, "")[1] in ("down", "frozen")
        if not (falls or stops.has_newcomer(key)):
            return False
        if not is_passing(stops.settings.policies.of(event.name, event.labels), event.labels):
            return False
        if wait := _SUCCEEDED if stops.successor(key, now) else _FALLING * falls:
            self.held.put(key, _Held(event, now, now + wait))
        return bool(wait)

    def holds(self, event: Event) -> bool:
        return event.series in self.held and self.held[event.series].event.id == event.id

    def outlived(self, key: str, time: int) -> list[Event]:
        return self.release(key) if key in self.held and time >= self.held[key].until else []

    def overdue(self, now: int) -> list[Event]:
        late = sorted(key for key, held in self.held.items() if now - held.since >= _LONGEST)
        return [event for key in late for event in self.release(key)]

    def release(self, key: str) -> list[Event]:
        held = self.held.drop(key)
        return [held.event] if held else []
