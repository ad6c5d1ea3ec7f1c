"""When a receiver's alerts leave its queue, and in which notifications."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice

from monitor.config.alerts import Receiver
from monitor.core.events import Event
from monitor.notify.groups import Announced
from monitor.notify.incidents import Incident
from monitor.notify.notification import Notification, Report
from monitor.notify.queue import ALL, Owner, Queue
from monitor.notify.rate_limit import ReceiverState, Urgency, urgency

_APART = 3
"""Up to this many problems that open together reach a person as a notification each."""
_IN_AN_UPDATE = 50

Fit = Callable[[Iterable[Event]], int]
"""How many of these events, from the first, go in one request."""


class Outbox(Queue):
    """Nothing is released while something is ready, so a retry repeats the same notification.

    A receiver that reaches people is not sent an alert that joins a problem that it knows, but an update
    if that problem has grown enough.
    """

    def __init__(self, key: str, receiver: Receiver, state: ReceiverState, owner: Owner) -> None:
        super().__init__(key, receiver, state, owner)
        self._most, self._note, self._digest_at = ALL, "", 0.0
        self._last: Notification | None = None
        self.unstored = False
        """Starts have been released, which must be stored before any may arrive."""
        self._telling: dict[str, Announced] = {}
        """What the notification under way says of each of its groups."""

    def retry_rejected(self) -> None:
        self._parked = dict.fromkeys(self._parked, 0)
        self._most, self._digest_at = ALL, 0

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
        self._telling = {report.id: self._groups.state(report.id) for report in notification.reports}
        return notification

    def active(self) -> Notification | None:
        """The starts that were delivered and whose ends were not, for receivers that need reminding."""
        deliveries = ((incident, self._delivery(incident)) for incident in self.incidents.values())
        events = [
            each.as_sent(incident.firing) for incident, each in deliveries if each.told and not each.done
        ]
        return self._describe(events, "") if events else None

    def delivered(self, notification: Notification, now: int, outcome: str = "sent") -> None:
        self._in_flight, self._note, self._most = set(), "", min(2 * self._most, ALL)
        self._last = None
        self.budget.digests = [each for each in self.budget.digests if each is not notification.digest]
        for report in notification.reports:
            if report.id in self._groups and any(event.status == "firing" for event in report.events):
                self._groups.announced[report.id] = self._telling[report.id]
                self._groups.grown |= (
                    {report.id: None} if self._groups.has_news(report.id, self.receiver) else {}
                )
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
            self._groups.announced |= {id: told for id, told in self._telling.items() if id in self._groups}
        elif divisible and len(notification.events) > 1:
            self._most = len(notification.events) // 2
        else:
            self._most = 1 if divisible else self._most
            for event in notification.events:
                if (event.id, event.status) in self._ready:
                    self._unqueue(self.incidents[event.id])
                    self._parked[event.id] = retry_at

    def _release(self, now: int, hurry: bool) -> None:
        if not self._starts and not self._ends:
            return
        groups, problem_of = self._groups.by_problem(), cache(self._problems.id_of)
        if self.receiver.reaches_people and self._held_below is None:
            for incident in list(self._starts.values()):
                if (id := groups.get(problem_of(incident.problem) or "")) in self._groups.announced:
                    self._enter(incident, id)
                    self._count_as_told(incident, now)
                    self._groups.grown[id] = None
        starts: dict[str, list[Incident]] = {}
        for incident in self._within_cap(now):
            starts.setdefault(problem_of(incident.problem) or incident.problem, []).append(incident)
        ends = list(self._ends.values())
        if self.limiter.resting(now) and not hurry and starts.keys() <= groups.keys():
            starts = {}
            ends = [] if all(self._groups.is_open(self._delivery(each).group) for each in ends) else ends
        if self.receiver.reaches_people and 0 < len(starts) <= _APART and not self.limiter.held_by_cap:
            starts, ends = dict([max(starts.items(), key=lambda item: _urgency(item[1]))]), []
        for problem, incidents in starts.items():
            for incident in incidents:
                self._enter(incident, groups.get(problem, incidents[0].id))
        if starts:
            self.unstored = True
            self._note = self.limiter.announced(now, max(map(_urgency, starts.values())))
            self._saved(self)
        if starts or ends:
            self._make_ready([*(each for incidents in starts.values() for each in incidents), *ends], now)
            self._ends, self._most = {} if ends else self._ends, ALL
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
        groups = self._groups
        for id in list(groups.grown):
            if groups.has_news(id, self.receiver):
                if self.limiter.resting(now) and not hurry and not groups.is_graver(id):
                    continue
                if events := list(islice(filter(self._is_heard, groups[id].starts.values()), _IN_AN_UPDATE)):
                    notification = self._describe(events, "")
                    notification.reports[0].is_update = True
                    return notification
            del groups.grown[id]
        return None

    def _is_heard(self, firing: Event) -> bool:
        incident = self.incidents[firing.id]
        return self._delivery(incident).told and not incident.resolved and not self._owner.is_silenced(firing)

    def _describe(self, events: list[Event], note: str) -> Notification:
        by_group: dict[str, list[Event]] = {}
        for event in events:
            by_group.setdefault(self.incidents[event.id].deliveries[self.key].group, []).append(event)
        return Notification(events, [self._report(id, part) for id, part in by_group.items()], note)

    def _report(self, id: str, events: list[Event]) -> Report:
        problem = None if self._groups.withdrawn else self._owner.problem(self._groups[id].problem)
        return self._groups[id].report(events, problem, self._groups.derived(id))


def _urgency(incidents: list[Incident]) -> Urgency:
    return max(urgency(incident.current) for incident in incidents)
