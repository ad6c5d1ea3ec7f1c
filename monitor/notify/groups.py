"""The alerts of one problem that one receiver gets."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from monitor.config.alerts import Receiver
from monitor.core.events import SEVERITIES, Event, Resolution, Severity
from monitor.core.problems import Problem
from monitor.notify.incidents import Incident, Leg
from monitor.notify.notification import Report, rank
from monitor.problems.register import Register

_LEAST_GROWTH = 3


class Announced(msgspec.Struct, array_like=True, frozen=True):
    """What a receiver was last told of a group."""

    size: int
    severity: int
    stopped: bool
    news: int = 0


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

    def state(self, derived: Severity, news: int) -> Announced:
        return Announced(
            len(self._series), max(SEVERITIES.index(derived), *+self._ranks), self._stopped > 0, news
        )

    def report(self, events: list[Event], problem: Problem | None, derived: Severity) -> Report:
        """How it stands once these events have arrived."""
        ending = {e.id: e.resolution for e in events if e.status == "resolved" and e.id not in self._ends}
        firing = len(self.starts) - len(self._ends) - len(ending)
        resolutions: set[Resolution | None] = set()
        if not firing:  # a series that stopped and then came back has recovered
            ends = self._ends | ending
            resolutions = set({event.series: ends[id] for id, event in self.starts.items()}.values())
        severity = SEVERITIES[self.state(derived, 0).severity]
        first = next(iter(self.starts.values()))
        outgrown = SEVERITIES.index(severity) > min(+self._ranks)
        starts = {id: self.starts[id] for id in (first.id, *(event.id for event in events))}
        size = len(self.starts)
        return Report(self.id, size, starts, events, firing, severity, resolutions, problem, outgrown)

    def _count(self, firing: Event, by: int) -> None:
        self._ranks[rank(firing)] += by
        self._stopped += by * (firing.kind == "no_data")
        if count := self._series.get(firing.series, 0) + by:
            self._series[firing.series] = count
        else:
            del self._series[firing.series]


class Groups(dict[str, Group]):
    """A receiver's groups by id, and what it was last told of each. `announced` is stored."""

    def __init__(self, problems: Register, announced: dict[str, Announced]) -> None:
        self._problems, self.announced = problems, announced
        self.grown: dict[str, None] = {}
        """Those that may be due an update."""
        self.withdrawn = False
        """The receiver was removed, so for it every problem is over."""

    def join(self, incident: Incident, leg: Leg) -> None:
        if not (group := self.get(leg.group)):
            group = self[leg.group] = Group(leg.group, incident.problem)
        elif not incident.firing.problem and not incident.resolved:  # only these lead to a format-1 storm
            group.problem = incident.problem
        group.join(leg.as_sent(incident.firing))
        if leg.done:
            group.end(incident.resolved or incident.firing)

    def close(self, id: str) -> Iterable[str]:
        """Gives its members if all have ended. They stay until then: together they say how it ended."""
        if not self[id].over:
            return ()
        self.grown.pop(id, None)
        self.announced.pop(id, None)
        return self.pop(id).starts

    def by_problem(self) -> dict[str, str]:
        return {self._problems.id_of(g.problem) or g.problem: g.id for g in reversed(self.values())}

    def is_open(self, id: str) -> bool:
        """Whether a group's problem goes on."""
        return not self.withdrawn and id in self and bool(self._problems.find(self[id].problem))

    def derived(self, id: str) -> Severity:
        return self._problems.derived(self[id].problem)

    def state(self, id: str) -> Announced:
        problem = self._problems.find(self[id].problem)
        return self[id].state(self.derived(id), problem.news if problem else 0)

    def stir(self, ids: Iterable[str], receiver: Receiver) -> None:
        self.grown |= {id: None for id in ids if self.has_news(id, receiver)}

    def has_news(self, id: str, receiver: Receiver) -> bool:
        """People hear again when a problem has become graver, has doubled or stopped, or has other news."""
        if id not in self.announced or not receiver.gets_updates or not self.is_open(id):
            return False
        now, before = self.state(id), self.announced[id]
        grown = now.size >= max(2 * before.size, before.size + _LEAST_GROWTH) or now.stopped > before.stopped
        return now.severity > before.severity or (
            receiver.reaches_people and (grown or now.news > before.news)
        )
