"""The alerts of one problem that one receiver gets."""

from collections import Counter

from monitor.core.events import SEVERITIES, Event, Resolution, Severity
from monitor.core.problems import Problem
from monitor.notify.notification import Announced, Report, rank


class Group:
    """Keeps running totals, so that each notification of a large problem does not walk all of it."""

    def __init__(self, id: str, problem: str) -> None:
        self.id, self.problem = id, problem
        self.starts: dict[str, Event] = {}
        """Each member's firing event, by id."""
        self._ranks: Counter[int] = Counter()
        self._series: Counter[str] = Counter()
        self._stopped = 0
        self._ends: dict[str, Resolution | None] = {}
        """The members whose ends were delivered."""

    @property
    def over(self) -> bool:
        return len(self._ends) == len(self.starts)

    def join(self, firing: Event) -> None:
        self.starts[firing.id] = firing
        self._count(firing, 1)

    def leave(self, incident_id: str) -> None:
        self._count(self.starts.pop(incident_id), -1)

    def end(self, resolved: Event) -> None:
        self._ends[resolved.id] = resolved.resolution

    def state(self, derived: Severity = "info", news: int = 0) -> Announced:
        severity = max(SEVERITIES.index(derived), *+self._ranks)
        return Announced(len(self._series), severity, self._stopped > 0, news)

    def report(self, events: list[Event], problem: Problem | None, state: Announced) -> Report:
        """How it stands once these events have arrived."""
        ending = {e.id: e.resolution for e in events if e.status == "resolved" and e.id not in self._ends}
        firing = len(self.starts) - len(self._ends) - len(ending)
        resolutions: set[Resolution | None] = set()
        if not firing:  # a series that stopped and then came back has recovered
            ends = self._ends | ending
            resolutions = set({event.series: ends[id] for id, event in self.starts.items()}.values())
        first, starts = next(iter(self.starts.values())), {e.id: self.starts[e.id] for e in events}
        size, outgrown = len(self.starts), state.severity > min(+self._ranks)
        return Report(self.id, size, first, starts, events, firing, state, resolutions, problem, outgrown)

    def _count(self, firing: Event, by: int) -> None:
        self._ranks[rank(firing)] += by
        self._stopped += by * (firing.kind == "no_data")
        if count := self._series.get(firing.series, 0) + by:
            self._series[firing.series] = count
        else:
            del self._series[firing.series]
