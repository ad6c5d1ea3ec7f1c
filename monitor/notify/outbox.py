"""One receiver's undelivered alerts, and the notifications that they leave in."""

import sys
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Protocol

from msgspec.structs import replace

from monitor.config.alerts import Receiver
from monitor.core.clock import MINUTE, to_datetime
from monitor.core.events import Event, Status
from monitor.core.problems import Problem
from monitor.notify.groups import Announced, Group, has_grown
from monitor.notify.incidents import Delivery, Incident
from monitor.notify.notification import Notification, Report
from monitor.notify.rate_limit import RateLimiter, ReceiverState, Urgency, urgency
from monitor.problems.register import Register

LATE_AFTER = 5 * MINUTE
_ALL = sys.maxsize
_APART = 3
"""Up to this many problems that open together reach a person as a notification each."""
_IN_AN_UPDATE = 50

Fit = Callable[[Iterable[Event]], int]
"""How many of these events, from the first, go in one request."""


class Owner(Protocol):
    problems: Register

    def problem(self, id: str) -> Problem | None: ...

    def is_silenced(self, event: Event) -> bool: ...

    def incident_changed(self, incident: Incident) -> None: ...

    def receiver_changed(self, outbox: "Outbox") -> None: ...


class Outbox:
    """Events wait (`_starts`, `_ends`), are released together (`_ready`), and leave when acknowledged.

    Nothing is released while something is ready, so a retry repeats the same notification. An end is
    queued only behind its start, or once the receiver has been told.

    A receiver that reaches people is not sent an alert that joins a problem that it knows, but an update
    if that problem has grown enough. Its ends are `_deferred` until the problem is over.
    """

    def __init__(self, key: str, receiver: Receiver, state: ReceiverState, owner: Owner) -> None:
        self.key, self.limiter, self.budget = key, RateLimiter(receiver, state), state.budget
        self.incidents: dict[str, Incident] = {}
        self._owner, self._problems, self._announced = owner, owner.problems, state.announced
        self._changed, self._saved = owner.incident_changed, owner.receiver_changed
        self._groups: dict[str, Group] = {}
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
        self._grown: dict[str, None] = {}
        """Groups that may be due an update."""
        self._telling: dict[str, Announced] = {}
        self._most, self._note, self._withdrawn, self._digest_at = _ALL, "", False, 0.0
        self._held_below: Urgency | None = None
        """All that waits is known to be less urgent than this."""
        self._queued = ""
        self._last: Notification | None = None

    @property
    def receiver(self) -> Receiver:
        return self.limiter.receiver

    @property
    def undelivered(self) -> int:
        return len(self._starts) + len(self._ends) + len(self._ready) + len(self._parked)

    @property
    def is_idle(self) -> bool:
        return not (self.undelivered or self._grown or self.budget.digests)

    # What comes in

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
            self._announced.setdefault(id, self._groups[id].state(False))
            self._grown[id] = None
        for id in dict.fromkeys(self._delivery(incident).group for incident in begun):
            self._close_if_over(id)  # a crash may have cut its removal short

    def add(self, incident: Incident, now: int, told: bool = False) -> None:
        """Queue an incident; one that the receiver has been `told` of gets its end alone."""
        if incident.id in self._muted:
            self._muted.remove(incident.id)
            self._parked[incident.id] = now
        elif incident.id not in self.incidents:
            escalated = incident.escalated and incident.firing.severity not in self.receiver.severities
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
        for id in [id for id in self._deferred if not self._is_open(id)]:
            for incident in self._deferred.pop(id).values():
                self._wait(self._ends, incident, now)
        if changed and self._announced and self.receiver.gets_updates:
            groups = self._groups_by_problem()
            self._grown |= {groups[id]: None for id in changed if id in groups and self._news_of(groups[id])}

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
        self._changed, self._saved = (lambda incident: None), (lambda outbox: None)
        self._withdrawn, self._grown, self.budget.digests = withdraw, {}, []
        for incident in list(self.incidents.values()):
            if withdraw and not incident.resolved:
                incident.resolved, incident.ended = _withdrawal(incident.firing, now), _ALL
                self.end(incident, now)
        self.review([], False, now)

    def retry_rejected(self) -> None:
        self._parked = dict.fromkeys(self._parked, 0)
        self._most, self._digest_at = _ALL, 0

    # What goes out

    def take(self, now: int, fit: Fit, hurry: bool = False) -> Notification | None:
        """The notification that is due, to be answered with `delivered` or `failed`."""
        gathering = not hurry and self.limiter.gathering(now)
        if not self._ready and not gathering:
            self._release(now, hurry)
        if not self._ready and self._parked:
            due = list(islice((id for id, time in self._parked.items() if time <= now), self._most))
            for incident_id in due:
                del self._parked[incident_id]
            self._make_ready([self.incidents[incident_id] for incident_id in due], now)
        if self._ready:
            count = max(1, fit(islice(self._ready.values(), self._most)))
            events = list(islice(self._ready.values(), count))
            retry = self._last if self._last and self._last.events == events else None
            notification = self._last = retry or self._describe(events, self._note)
            self._in_flight = {event.id for event in notification.firing}
            if retry:
                return retry
        elif update := None if gathering else self._update(now, hurry):
            notification, self._last = update, None
        else:
            ripe = self.budget.digests and now >= self._digest_at
            return Notification([], [], digest=self.budget.digests[0]) if ripe else None
        self._telling = {report.id: self._state_of(report.id) for report in notification.reports}
        return notification

    def active(self) -> Notification | None:
        """The starts that were delivered and whose ends were not, for receivers that need reminding."""
        deliveries = ((incident, self._delivery(incident)) for incident in self.incidents.values())
        events = [
            each.as_sent(incident.firing) for incident, each in deliveries if each.told and not each.done
        ]
        return self._describe(events, "") if events else None

    def delivered(self, notification: Notification, now: int, outcome: str = "sent") -> None:
        self._in_flight, self._note, self._most = set(), "", min(2 * self._most, _ALL)
        self._last = None
        self.budget.digests = [each for each in self.budget.digests if each is not notification.digest]
        for report in notification.reports:
            if report.id in self._groups and any(event.status == "firing" for event in report.events):
                self._announced[report.id] = self._telling[report.id]
                self._grown |= {report.id: None} if self._news_of(report.id) else {}
                self._problems.note(self._groups[report.id].problem, self.receiver.label, outcome)
        self._saved(self)
        if notification.is_update:
            self.limiter.released(now)
            return
        for event in notification.events:
            self._ready.pop((event.id, event.status), None)
        for event in notification.events:
            incident = self.incidents[event.id]
            self._parked.pop(event.id, None)
            if event.status == "firing":
                self._count_as_told(incident, now)
            else:
                self._delivery(incident).done = True
                self._groups[self._delivery(incident).group].end(event)
                self._ends.pop(event.id, None)
                self._changed(incident)
        for report in notification.reports:
            self._close_if_over(report.id)

    def failed(self, perhaps_arrived: bool) -> None:
        in_flight, self._in_flight = self._in_flight, set()
        if perhaps_arrived:
            self._unsure |= in_flight
        for incident_id in (in_flight & self._muted) - self._unsure:
            self._drop(self.incidents[incident_id])

    def rejected(self, notification: Notification, divisible: bool, retry_at: float) -> None:
        """After `failed`: halve it until the culprit is alone, and set that aside to let the rest pass."""
        if notification.digest:
            self._digest_at = retry_at
        elif notification.is_update:  # the next one says all that it did
            self._announced |= {id: told for id, told in self._telling.items() if id in self._groups}
        elif divisible and len(notification.events) > 1:
            self._most = len(notification.events) // 2
        else:
            self._most = 1 if divisible else self._most
            for event in notification.events:
                if (event.id, event.status) in self._ready:
                    self._unqueue(self.incidents[event.id])
                    self._parked[event.id] = retry_at

    # Grouping

    def _release(self, now: int, hurry: bool) -> None:
        if not self._starts and not self._ends:
            return
        groups, problem_of = self._groups_by_problem(), self._problems.id_of
        if self.receiver.reaches_people and self._held_below is None:
            for incident in list(self._starts.values()):
                if (id := groups.get(problem_of(incident.problem) or "")) in self._announced:
                    self._enter(incident, id)
                    self._count_as_told(incident, now)
                    self._grown[id] = None
        starts: dict[str, list[Incident]] = {}
        for incident in self._within_cap(now):
            starts.setdefault(problem_of(incident.problem) or incident.problem, []).append(incident)
        ends = list(self._ends.values())
        if self.limiter.resting(now) and not hurry and starts.keys() <= groups.keys():
            starts = {}
            ends = [] if all(self._is_open(self._delivery(each).group) for each in ends) else ends
        if self.receiver.reaches_people and 0 < len(starts) <= _APART and not self.limiter.held_by_cap:
            starts, ends = dict([max(starts.items(), key=lambda item: _urgency(item[1]))]), []
        for problem, incidents in starts.items():
            for incident in incidents:
                self._enter(incident, groups.get(problem, incidents[0].id))
        if starts:
            self._note = self.limiter.announced(now, max(map(_urgency, starts.values())))
            self._saved(self)
        if starts or ends:
            self._make_ready([*(each for incidents in starts.values() for each in incidents), *ends], now)
            self._ends, self._most = {} if ends else self._ends, _ALL
            self.limiter.released(now)

    def _within_cap(self, now: int) -> list[Incident]:
        """The waiting starts that the hourly cap lets pass."""
        least = self.limiter.least_urgency(now)
        if not self._starts or not least:
            self._held_below = None
            return list(self._starts.values())
        if least == self._held_below:
            return []
        passing = [incident for incident in self._starts.values() if urgency(incident.current) >= least]
        self.limiter.held_by_cap |= len(passing) < len(self._starts)
        self._held_below = None if passing else least
        return passing

    def _update(self, now: int, hurry: bool) -> Notification | None:
        for id in list(self._grown):
            if not self._news_of(id):
                del self._grown[id]
            elif (
                hurry
                or not self.limiter.resting(now)
                or self._state_of(id).severity > self._announced[id].severity
            ):
                firing = (
                    event
                    for event in self._groups[id].starts.values()
                    if not self.incidents[event.id].resolved
                )
                told = (event for event in firing if self._delivery(self.incidents[event.id]).told)
                if events := list(islice((e for e in told if not self._owner.is_silenced(e)), _IN_AN_UPDATE)):
                    notification = self._describe(events, "")
                    notification.reports[0].is_update = True
                    return notification
                del self._grown[id]
        return None

    def _news_of(self, id: str) -> bool:
        if id not in self._announced or not self.receiver.gets_updates or not self._is_open(id):
            return False
        now, before = self._state_of(id), self._announced[id]
        return has_grown(now, before) if self.receiver.reaches_people else now.severity > before.severity

    def _state_of(self, id: str) -> Announced:
        return self._groups[id].state(self._is_escalated(id))

    def _is_escalated(self, id: str) -> bool:
        return self._problems.is_escalated(self._groups[id].problem)

    def _is_open(self, id: str) -> bool:
        """Whether a group's problem goes on."""
        return (
            not self._withdrawn and id in self._groups and bool(self._problems.find(self._groups[id].problem))
        )

    def _groups_by_problem(self) -> dict[str, str]:
        return {self._problems.id_of(g.problem) or g.problem: g.id for g in reversed(self._groups.values())}

    def _defers(self, incident: Incident) -> bool:
        id = self._delivery(incident).group
        if deferring := self.receiver.reaches_people and self._is_open(id):
            self._deferred.setdefault(id, {})[incident.id] = incident
        return deferring

    def _make_ready(self, incidents: Iterable[Incident], now: int) -> None:
        owed = []
        for incident in incidents:
            delivery = self._delivery(incident)
            if not delivery.told:
                owed.append((incident.fired, delivery.as_sent(incident.firing)))
            if incident.resolved and not delivery.done and not self._defers(incident):
                owed.append((incident.ended, delivery.as_sent(incident.resolved)))
        overdue = to_datetime(now - LATE_AFTER)
        for _, event in sorted(owed, key=lambda pair: pair[0]):
            late = event.at < overdue and not event.late
            self._ready[event.id, event.status] = replace(event, late=True) if late else event

    def _describe(self, events: list[Event], note: str) -> Notification:
        by_group: dict[str, list[Event]] = {}
        for event in events:
            by_group.setdefault(self.incidents[event.id].deliveries[self.key].group, []).append(event)
        return Notification(events, [self._report(id, part) for id, part in by_group.items()], note)

    def _report(self, id: str, events: list[Event]) -> Report:
        problem = None if self._withdrawn else self._owner.problem(self._groups[id].problem)
        return self._groups[id].report(events, problem, self._is_escalated(id))

    # Deliveries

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
            self._grown.pop(id, None)
            if self._announced.pop(id, None):
                self._saved(self)

    def _forget(self, incident: Incident) -> None:
        del self.incidents[incident.id], incident.deliveries[self.key]
        self._changed(incident)


def _urgency(incidents: list[Incident]) -> Urgency:
    return max(urgency(incident.current) for incident in incidents)


def _withdrawal(firing: Event, now: int) -> Event:
    at = max(to_datetime(now), firing.at)
    summary = f"{firing.series} is no longer reported here, because this receiver was removed."
    return replace(
        firing, status="resolved", at=at, ends_at=at, summary=summary, late=False, resolution="data_stopped"
    )
