"""Incidents, put together from their events."""

from collections import OrderedDict
from collections.abc import Iterator

import msgspec

from monitor.core.events import Event, Kind


class Incident(msgspec.Struct, frozen=True, gc=False):
    firing: Event
    resolved: Event | None = None


class Incidents:
    """Every open incident, and the latest `keep` that have ended. An event seen twice changes nothing."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._open: dict[str, dict[str, Incident]] = {}
        self._ended: OrderedDict[str, Incident] = OrderedDict()

    def add(self, event: Event) -> bool:
        """Returns whether the event was news."""
        if event.id in self._ended:
            return False
        ongoing = self._open.setdefault(event.series, {})
        if event.status == "firing":
            news = event.id not in ongoing
            ongoing[event.id] = Incident(event)
            return news
        began = ongoing.pop(event.id, None)
        if not ongoing:
            del self._open[event.series]
        self._ended[event.id] = Incident(began.firing if began else event, event)
        if len(self._ended) > self._keep:
            self._ended.popitem(last=False)
        return True

    def disown(self, key: str, but: Kind | None) -> None:
        """Forget a series' open incidents without ending them, except those of one kind."""
        ongoing = self._open.pop(key, {}).values()
        if kept := {incident.firing.id: incident for incident in ongoing if incident.firing.kind == but}:
            self._open[key] = kept

    def open_count(self, key: str) -> int:
        return len(self._open.get(key, ()))

    def open(self) -> Iterator[Incident]:
        return (incident for ongoing in self._open.values() for incident in ongoing.values())

    def ended(self) -> Iterator[Incident]:
        """The last to end comes first."""
        return reversed(self._ended.values())

    def of(self, key: str) -> list[Incident]:
        """A series' incidents, the open ones first."""
        ended = (incident for incident in self.ended() if incident.firing.series == key)
        return [*self._open.get(key, {}).values(), *ended]
