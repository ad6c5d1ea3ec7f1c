"""The record of an incident, and which incidents are open."""

from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple

from monitor.core.events import Event, Kind

_ENDED_REMEMBERED = 5000


class Incident(NamedTuple):
    """Its latest firing event, and its end. If it began out of sight, the end stands for both."""

    firing: Event
    resolved: Event | None = None


def is_alert(event: Event) -> bool:
    """A scorer only proposes `no_data`. The leader tells an outage from a deploy, and gives it a problem."""
    return event.kind != "no_data" or event.problem is not None


class OpenIncidents:
    """An event seen twice changes nothing, even if its incident has ended meanwhile."""

    def __init__(self) -> None:
        self._open: dict[str, dict[str, Event]] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()

    def add(self, event: Event) -> bool:
        """Returns whether the event was news."""
        if event.id in self._ended or not is_alert(event):
            return False
        ongoing = self._open.setdefault(event.series, {})
        if event.status == "firing":
            news = event.id not in ongoing
            ongoing[event.id] = event
            return news
        ongoing.pop(event.id, None)
        if not ongoing:
            del self._open[event.series]
        self._ended[event.id] = None
        if len(self._ended) > _ENDED_REMEMBERED:
            self._ended.popitem(last=False)
        return True

    def keep_only(self, key: str, kinds: Collection[Kind]) -> None:
        """Forget a series' other open incidents without ending them."""
        if kept := {event.id: event for event in self._open.pop(key, {}).values() if event.kind in kinds}:
            self._open[key] = kept

    def of(self, key: str | None) -> list[Event]:
        """The firing events of one series, or of all."""
        chosen = self._open.values() if key is None else [self._open.get(key, {})]
        return [event for ongoing in chosen for event in ongoing.values()]
