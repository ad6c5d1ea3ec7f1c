"""One receiver's undelivered alerts, and how far each has got."""

import sys
from collections.abc import Callable, Iterable
from typing import Protocol

from msgspec.structs import replace

from monitor.config.alerts import Receiver
from monitor.core.clock import MINUTE, to_datetime
from monitor.core.events import Event, Status
from monitor.core.problems import Problem
from monitor.notify.groups import Group, Groups
from monitor.notify.incidents import Delivery, Incident, withdrawal
from monitor.notify.rate_limit import RateLimiter, ReceiverState, Urgency
from monitor.problems.register import Register

LATE_AFTER = 5 * MINUTE
ALL = sys.maxsize


class Owner(Protocol):
    problems: Register

    def problem(self, id: str) -> Problem | None: ...

    def is_silenced(self, event: Event) -> bool: ...

    def incident_changed(self, incident: Incident) -> None: ...

    def receiver_changed(self, queue: "Queue") -> None: ...


class Queue:
    """Events wait (`_starts`, `_ends`), are released together (`_ready`), and leave when acknowledged.

    An end is queued only behind its start, or once the receiver has been told. For a receiver that reaches
    people it is `_deferred` until the problem is over.
    """

    def __init__(self, key: str, receiver: Receiver, state: ReceiverState, owner: Owner) -> None:
        self.key, self.limiter, self.budget = key, RateLimiter(receiver, state), state.budget
        self.incidents: dict[str, Incident] = {}
        self._owner, self._problems = owner, owner.problems
        self._changed, self._saved = owner.incident_changed, owner.receiver_changed
        self._groups = Groups(owner.problems, state.announced)
        self._starts: dict[str, Incident] = {}
        self._ends: dict[str, Incident] = {}
        self._deferred: dict[str, dict[str, Incident]] = {}
        self._ready: dict[tuple[str, Status], Event] = {}
        self._parked: dict[str, float] = {}
        """Incidents that the receiver rejected, and when to try each again."""
        self._unsure: set[str] = set()
        """Starts that may have arrived unacknowledged."""
        self._in_flight: set[str] = set()
        self._muted: set[str] = set()
        """Silenced starts that may have arrived, so that their ends are still owed."""
        self._held_below: Urgency | None = None
        """All that waits is known to be less urgent than this."""
        self._queued = ""

    @property
    def receiver(self) -> Receiver:
        return self.limiter.receiver

    @property
    def undelivered(self) -> int:
        return len(self._starts) + len(self._ends) + len(self._ready) + len(self._parked)

    @property
    def is_idle(self) -> bool:
        return not (self.undelivered or self._groups.grown or self.budget.digests)

    def restore(self, incidents: Iterable[Incident], now: int) -> None:
        """Take up the stored deliveries."""
        begun = []
        for incident in incidents:
            self.incidents[incident.id] = incident
            if not self._delivery(incident).group:
                self._wait(self._starts, incident, now)
                continue
            self._join(incident)
            begun.append(incident)
            if not self._delivery(incident).told:
                self._unsure.add(incident.id)
        self._make_ready(begun, now)
        for id in dict.fromkeys(self._delivery(each).group for each in begun if self._delivery(each).told):
            self._groups.announced.setdefault(id, self._groups[id].state("info", 0))
            self._groups.grown[id] = None
        for id in dict.fromkeys(self._delivery(incident).group for incident in begun):
            self._close_if_over(id)  # a crash may have cut its removal short

    def add(self, incident: Incident, now: int, told: bool = False) -> None:
        """Queue an incident; one that the receiver has been `told` of gets its end alone."""
        if incident.id in self._muted:
            self._muted.remove(incident.id)
            self._parked[incident.id] = now
        elif incident.id not in self.incidents:
            escalated = incident.firing.severity not in self.receiver.takes and incident.escalated
            incident.deliveries[self.key] = Delivery(incident.id if told else "", told, False, escalated)
            if told:
                self.restore([incident], now)
            else:
                self.incidents[incident.id] = incident
                self._wait(self._starts, incident, now)
            if incident.problem != self._queued:
                self._queued = incident.problem
                self._problems.note(incident.problem, self.receiver.label, "queued")
            self._changed(incident)

    def end(self, incident: Incident, now: int) -> None:
        mine = self.incidents.get(incident.id)
        if mine is None or (mine is not incident and mine.resolved):
            return
        mine.resolved, mine.ended = incident.resolved, incident.ended
        if mine.id in self._muted:
            self._count_as_told(mine, now)
        elif self._delivery(mine).told and not self._defers(mine):
            self._wait(self._ends, mine, now)

    def review(self, changed: list[str], escalated: bool, now: int) -> None:
        """Problems have changed: these are larger or graver, and others may be over."""
        if escalated:
            self._held_below = None
        for id in [id for id in self._deferred if not self._groups.is_open(id)]:
            for incident in self._deferred.pop(id).values():
                self._wait(self._ends, incident, now)
        if changed and self._groups.announced and self.receiver.gets_updates:
            groups = self._groups.by_problem()
            self._groups.grown |= {
                groups[id]: None
                for id in changed
                if id in groups and self._groups.has_news(groups[id], self.receiver)
            }

    def mute(self, covered: Callable[[Event], bool], now: int) -> list[Event]:
        """Take back the covered starts that have not been delivered, and return them."""
        untold = [each for each in self.incidents.values() if not self._delivery(each).told]
        untold = [each for each in untold if each.id not in self._muted and covered(each.firing)]
        for incident in reversed(untold):
            self._unqueue(incident)
            if incident.id not in self._unsure and incident.id not in self._in_flight:
                self._drop(incident)
            elif incident.resolved:
                self._count_as_told(incident, now)
            else:
                self._muted.add(incident.id)
        return [incident.firing for incident in untold]

    def rename(self, key: str) -> None:
        for incident in self.incidents.values():
            incident.deliveries[key] = incident.deliveries.pop(self.key)
            self._changed(incident)
        self.key = key

    def retire(self, now: int, withdraw: bool) -> None:
        """Leave the stored state, and keep only the ends that are owed; `withdraw` makes them due now."""
        self.mute(lambda event: True, now)
        for original in list(self.incidents.values()):
            copy = replace(original, deliveries={self.key: original.deliveries.pop(self.key)})
            self._changed(original)
            for table in (self.incidents, self._ends, self._deferred.get(self._delivery(copy).group, {})):
                if copy.id in table:
                    table[copy.id] = copy
        self._changed, self._saved = (lambda incident: None), (lambda queue: None)
        self._groups.withdrawn, self._groups.grown, self.budget.digests = withdraw, {}, []
        for incident in list(self.incidents.values()):
            if withdraw and not incident.resolved:
                incident.resolved, incident.ended = withdrawal(incident.firing, now), ALL
                self.end(incident, now)
        self.review([], False, now)

    def _defers(self, incident: Incident) -> bool:
        id = self._delivery(incident).group
        if deferring := self.receiver.reaches_people and self._groups.is_open(id):
            self._deferred.setdefault(id, {})[incident.id] = incident
        return deferring

    def _make_ready(self, incidents: Iterable[Incident], now: int) -> None:
        owed = []
        for incident in incidents:
            delivery = self._delivery(incident)
            if not delivery.told:
                owed.append((incident.fired, delivery.as_sent(incident.firing), not delivery.escalated))
            if incident.resolved and not delivery.done and not self._defers(incident):
                owed.append((incident.ended, delivery.as_sent(incident.resolved), True))
        overdue = to_datetime(now - LATE_AFTER)
        for _, event, was_due in sorted(owed, key=lambda each: each[0]):
            late = was_due and event.at < overdue and not event.late
            self._ready[event.id, event.status] = replace(event, late=True) if late else event

    def _delivery(self, incident: Incident) -> Delivery:
        return incident.deliveries[self.key]

    def _enter(self, incident: Incident, group: str) -> None:
        self._delivery(incident).group = group
        self._join(incident)
        del self._starts[incident.id]
        self._changed(incident)

    def _join(self, incident: Incident) -> None:
        delivery = self._delivery(incident)
        if not (group := self._groups.get(delivery.group)):
            group = self._groups[delivery.group] = Group(delivery.group, incident.problem)
        elif not incident.firing.problem and not incident.resolved:  # only these lead to a format-1 storm
            group.problem = incident.problem
        group.join(delivery.as_sent(incident.firing))
        if delivery.done and incident.resolved:
            group.end(incident.resolved)

    def _wait(self, queue: dict[str, Incident], incident: Incident, now: int) -> None:
        self.limiter.arrived(now, alone=not self._starts and not self._ends)
        queue[incident.id] = incident
        self._held_below = None

    def _count_as_told(self, incident: Incident, now: int) -> None:
        self._delivery(incident).told = True
        self._unsure.discard(incident.id)
        self._muted.discard(incident.id)
        if incident.resolved and (incident.id, "resolved") not in self._ready and not self._defers(incident):
            self._wait(self._ends, incident, now)
        self._changed(incident)

    def _unqueue(self, incident: Incident) -> None:
        self._starts.pop(incident.id, None)
        self._parked.pop(incident.id, None)
        self._ready.pop((incident.id, "firing"), None)
        self._ready.pop((incident.id, "resolved"), None)
        if not self._delivery(incident).told:
            self._ends.pop(incident.id, None)
            self._deferred.get(self._delivery(incident).group, {}).pop(incident.id, None)

    def _drop(self, incident: Incident) -> None:
        """Forget an incident that the receiver never heard of."""
        id = self._delivery(incident).group
        self._muted.discard(incident.id)
        self._forget(incident)
        if id:
            group = self._groups[id]
            group.leave(incident.id)
            # The group's last delivered end did not close it, since this member was still counted.
            if group.starts and group.over:
                last = self.incidents[next(reversed(group.starts))]
                group.reopen(last.id)
                self._delivery(last).done = False
                self._ends[last.id] = last
                self._changed(last)
            self._close_if_over(id)

    def _close_if_over(self, id: str) -> None:
        """Members stay until the whole group has ended: together they say how it ended."""
        if id in self._groups and self._groups[id].over:
            for member in self._groups.pop(id).starts:
                self._forget(self.incidents[member])
            self._groups.grown.pop(id, None)
            if self._groups.announced.pop(id, None):
                self._saved(self)

    def _forget(self, incident: Incident) -> None:
        del self.incidents[incident.id], incident.deliveries[self.key]
        self._changed(incident)
