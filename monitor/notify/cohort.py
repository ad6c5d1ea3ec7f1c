"""The incidents that one receiver heard of together."""

from collections import Counter

from monitor.core.events import Event, Resolution
from monitor.notify.notification import Group, RollUp, rank


class Cohort:
    """Keeps running totals, so that each notification of a large storm does not walk all of it."""

    def __init__(self) -> None:
        self.starts: dict[str, Event] = {}
        """Each member's firing event, by id."""
        self._ranks: Counter[int] = Counter()
        self._ends: dict[str, Resolution | None] = {}
        """The members whose ends were delivered."""

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def gravest(self) -> int:
        return max(+self._ranks)

    @property
    def over(self) -> bool:
        return len(self._ends) == len(self.starts)

    def join(self, firing: Event) -> None:
        self.starts[firing.id] = firing
        self._ranks[rank(firing)] += 1

    def leave(self, incident_id: str) -> None:
        self._ranks[rank(self.starts.pop(incident_id))] -= 1

    def end(self, resolved: Event) -> None:
        self._ends[resolved.id] = resolved.resolution

    def reopen(self, incident_id: str) -> None:
        del self._ends[incident_id]

    def as_group(self, group_id: str, events: list[Event], roll_up: RollUp) -> Group:
        """How it stands once these events have arrived."""
        ending = {e.id: e.resolution for e in events if e.status == "resolved" and e.id not in self._ends}
        firing = len(self.starts) - len(self._ends) - len(ending)
        resolutions = set() if firing else {*self._ends.values(), *ending.values()}
        return Group(group_id, self.starts.copy(), events, firing, resolutions, roll_up)
