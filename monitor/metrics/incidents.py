"""Which incidents are open, going by their events."""

from collections import OrderedDict

from monitor.core.events import Event, Kind

_ENDED_REMEMBERED = 5000


class OpenIncidents:
    """An event seen twice changes nothing, even if its incident has ended meanwhile."""

    def __init__(self) -> None:
        self._open: dict[str, dict[str, Event]] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()

    def add(self, event: Event) -> bool:
        """Returns whether the event was news."""
        if event.id in self._ended:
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

    def disown(self, key: str, but: Kind | None) -> None:
        """Forget a series' open incidents without ending them, except those of one kind."""
        if kept := {event.id: event for event in self._open.pop(key, {}).values() if event.kind == but}:
            self._open[key] = kept

    def count(self, key: str) -> int:
        return len(self._open.get(key, ()))

    def of(self, key: str | None) -> list[Event]:
        """The firing events of one series, or of all."""
        chosen = self._open.values() if key is None else [self._open.get(key, {})]
        return [event for ongoing in chosen for event in ongoing.values()]
