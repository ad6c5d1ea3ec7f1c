"""One receiver's undelivered alerts: when they leave, and in which notifications."""

import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice, tee
from typing import TYPE_CHECKING

from msgspec.structs import replace

from monitor.config.alerts import Receiver, Trial
from monitor.core.clock import MINUTE, to_datetime
from monitor.core.events import Event, Status
from monitor.notify.incidents import Incident, Leg, withdrawal
from monitor.notify.notification import Announced, Group, Notification, Report
from monitor.notify.pace import Pace, ReceiverState, urgency
from monitor.notify.receivers.sender import Rejected, Undelivered

if TYPE_CHECKING:
    from monitor.notify.dispatch import Dispatcher

_LATE_AFTER = 5 * MINUTE
_ALL = sys.maxsize
_APART = 3
"""Up to this many problems that open together reach a person as a notification each."""
_IN_AN_UPDATE = 50

logger = logging.getLogger(__name__)


class Outbox:
    """Events leave the queue when they are acknowledged. Until then, the same notification is tried again.

    People are not sent an alert that joins a problem they know, and no end until the problem is over.
    They get updates instead.
    """

    def __init__(self, key: str, receiver: Receiver, state: ReceiverState, owner: "Dispatcher") -> None:
        self.key, self.receiver, self.budget = key, receiver, state.budget
        self.pace, self._announced, self._problems = Pace(receiver, state), state.announced, owner.problems
        self._groups: dict[str, Group] = {}
        self._grown: dict[str, None] = {}
        """The groups that may be due an update."""
        self._withdrawn = False
        """The receiver was removed, so for it every problem is over."""
        self.incidents: dict[str, Incident] = {}
        self.queue: dict[tuple[str, Status], float] = {}
        """Events in the log's order. One that was rejected has the time of its next try."""
        self.fresh: dict[str, str] = {}
        """The starts under way that cannot have arrived before, and their groups."""
        self._owner, self.log, self._changed = owner, owner.log, owner.state.incidents.dirty.add
        self._capped: set[str] = set()
        self._deferred: dict[str, list[str]] = defaultdict(list)
        """By problem, the incidents whose ends wait for it to be over."""
        self._most, self._digest_at = _ALL, 0.0
        self._last: Notification | None = None

    @property
    def is_idle(self) -> bool:
        return not (self.queue or self._grown or self.budget.digests)

    def add(self, incident: Incident, now: int, told: bool = False) -> None:
        """Queue an incident. One that the receiver has been `told` of gets its end alone."""
        event = incident.firing
        escalated = event.severity not in self.receiver.takes and incident.escalated
        incident.legs[self.key], self.incidents[event.id] = Leg("", told, False, escalated), incident
        if told:
            self._join(incident, event.id)
        else:
            self._push(event.id, "firing", now)
        if incident.resolved:
            self.end(incident, now)

    def restore(self, incidents: list[Incident], now: int) -> None:
        self.incidents = {incident.id: incident for incident in incidents}
        for incident in incidents:
            if group := incident.legs[self.key].group:
                self._join(incident, group)
        starts = [(each.fired, self.resume, each) for each in incidents]
        ends = [(each.ended, self.end, each) for each in incidents]
        for _, step, incident in sorted(starts + ends, key=lambda step: step[0]):
            step(incident, now)
        for id in {leg.group for each in incidents if (leg := each.legs[self.key]).told}:
            self._announced.setdefault(id, self._groups[id].state())
            self._grown[id] = None
            self._close_if_over(id)

    def resume(self, incident: Incident, now: int) -> bool:
        """No silence covers it, and it may be graver than it was. True if that queues its start."""
        self._capped.discard(incident.firing.id)
        return not incident.legs[self.key].told and self._push(incident.firing.id, "firing", now)

    def end(self, incident: Incident, now: int) -> None:
        leg = incident.legs[self.key]
        if leg.done or not (incident.resolved or self._withdrawn):
            return
        problem = self._groups[leg.group].problem if leg.group else incident.problem
        if self.receiver.reaches_people and self._goes_on(problem):
            self._deferred[problem].append(incident.id)
        else:
            self._push(incident.id, "resolved", now)

    def review(self, changed: Iterable[str], now: int) -> None:
        """Problems have changed: these are larger or graver, and others may be over."""
        for problem in [each for each in self._deferred if not self._problems.find(each)]:
            for incident in filter(None, map(self.incidents.get, self._deferred.pop(problem))):
                self.end(incident, now)
        if changed and self._announced and self.receiver.gets_updates:
            homes = self._by_problem()
            self._grown |= {homes[id]: None for id in changed if id in homes and self._has_news(homes[id])}

    def unsent(self) -> list[Incident]:
        return [self.incidents[id] for id, status in self.queue if status == "firing"]

    def mute(self, incident: Incident) -> None:
        """Take back an `unsent` start. If it may have arrived, its end is still owed."""
        del self.queue[incident.id, "firing"]
        self._capped.discard(incident.id)
        self._last = None
        if not incident.legs[self.key].group:
            self._forget(incident.id)

    def abandon(self, why: str) -> None:
        if self.incidents and self.receiver.label != Trial().label:
            extra = {"receiver": self.receiver.label, "alerts": len(self.incidents)}
            logger.warning("%s, so its alerts stay open", why, extra=extra)
        for id in list(self.incidents):
            self._forget(id)

    def configure(self, key: str, receiver: Receiver) -> None:
        """What it rejected is tried again. What a budget held is free to be offered again, if it has none."""
        if not receiver.weekly_budget:
            self.budget.paged, self.budget.held = {}, {}
        if receiver.per_alert:  # it cannot show a digest
            self.budget.entries, self.budget.digests = {}, []
        for incident in self.incidents.values() if key != self.key else ():
            incident.legs[key] = incident.legs.pop(self.key)
            self._changed(incident.firing.id)
        self.key, self.receiver, self.pace.receiver = key, receiver, receiver
        self.queue, self._most, self._digest_at = dict.fromkeys(self.queue, 0), _ALL, 0

    def retire(self, now: int) -> None:
        """Keep only the ends that are owed. Most receivers get them at once."""
        self.configure(f"removed {now} {self.key}", self.receiver)
        self._withdrawn = self.receiver.withdraws
        self._grown, self.budget.digests = {}, []
        for incident in self.unsent():
            self.log.record(self.receiver.label, "refused", incident, now, "the receiver was removed")
            self.mute(incident)
        for incident in self.incidents.values():
            self.end(incident, now)

    def take(
        self, now: int, fit: Callable[[Iterable[Event]], int], hurry: bool = False
    ) -> Notification | None:
        """The notification that is due, to be answered with `delivered` or `failed`."""
        if self._last:
            for id, group in self.fresh.items():
                self._join(self.incidents[id], group)
            return self._last
        self.fresh, resting = {}, not hurry and self.pace.resting(now)
        if hurry or not self.pace.gathering(now):
            self._last = self._news(now, fit, resting) or self._update(resting)
        if not self._last and self.budget.digests and now >= self._digest_at:
            return Notification([], [], digest=self.budget.digests[0])
        return self._last

    def active(self) -> Notification:
        """The starts that were delivered and whose ends were not, for receivers that need reminding."""
        legs = ((incident, incident.legs[self.key]) for incident in self.incidents.values())
        return self._describe([leg.as_sent(each.firing) for each, leg in legs if leg.told and not leg.done])

    def delivered(self, sent: Notification, now: int) -> None:
        label = self.receiver.label
        self.log.notified(label, "trial" if isinstance(self.receiver, Trial) else "sent", sent, now)
        self._last, self._most = None, min(2 * self._most, _ALL)
        self.budget.digests = [each for each in self.budget.digests if each is not sent.digest]
        self._announce(report for report in sent.reports if report.opening)
        if sent.is_update:
            return self.pace.released(now)
        if sent.firing and self.receiver.hourly_cap:
            self.pace.count(now, max(map(self._urgency, sent.firing)))
        for event in sent.events:
            self.queue.pop((event.id, event.status), None)
            self._capped.discard(event.id)
            leg = self.incidents[event.id].legs[self.key]
            leg.told, leg.done = True, event.status == "resolved"
            if leg.done:
                self._groups[leg.group].end(event)
            self._changed(event.id)
        for report in sent.reports:
            self._close_if_over(report.id)

    def failed(self, sent: Notification, error: Undelivered, now: int) -> None:
        events = {(event.id, event.status) for event in sent.events}
        silenced = {id for id, _ in events - self.queue.keys()}
        self.log.notified(self.receiver.label, error.outcome, sent, now, error.cause, silenced)
        if error.perhaps_arrived:
            self.fresh = {}
        for id, group in self.fresh.items():
            self.incidents[id].legs[self.key].group = ""
            self._changed(id)
            self._groups[group].leave(id)
            self._close_if_over(group)
            if id in silenced:
                self._forget(id)
        if sent.is_update or isinstance(error, Rejected):
            self._last = None
        if isinstance(error, Rejected):  # halve it until the culprit is alone, and set that aside
            retry_at = now + self.receiver.rejection_pause
            if sent.digest:
                self._digest_at = retry_at
            elif sent.is_update:  # the next one says all that it did
                self._announce(sent.reports)
            elif self.receiver.divisible and len(events) > 1:
                self._most = len(events) // 2
            else:
                self.queue.update(dict.fromkeys(events & self.queue.keys(), retry_at))

    def _push(self, id: str, status: Status, now: int) -> bool:
        if is_new := (id, status) not in self.queue:
            self.pace.arrived(now, alone=not self.queue)
            self.queue[id, status] = 0
        return is_new

    def _news(self, now: int, fit: Callable[[Iterable[Event]], int], resting: bool) -> Notification | None:
        if not self.queue:
            return None
        homes, find = self._by_problem(), cache(self._problems.id_of)

        def problem_of(event: Event) -> str:
            return find(event.problem or event.id) or event.problem or event.id

        for incident in self.unsent() if self.receiver.reaches_people else ():
            if (home := homes.get(problem_of(incident.firing), "")) in self._announced:
                self._absorb(incident, home, now)
        due: Iterable[Event] = self._due(now)
        if resting or self.receiver.reaches_people:
            due = self._for_now(list(due), problem_of, homes if resting else None)
        due, measured = tee(due)
        events = list(islice(due, max(1, fit(islice(measured, self._most)))))
        if not events:
            return None
        if next(due, None) is None:
            self.pace.released(now)
        starts = [event for event in events if event.status == "firing"]
        for event in starts:
            if not (incident := self.incidents[event.id]).legs[self.key].group:
                group = self.fresh[event.id] = homes.setdefault(problem_of(event), event.id)
                self._join(incident, group)
        was_capped, note = bool(self._capped) and any(event.id in self._capped for event in starts), ""
        if starts and self.receiver.hourly_cap:
            note = self.pace.note(now, max(map(self._urgency, starts)), was_capped)
        return self._describe(events, note)

    def _absorb(self, incident: Incident, group: str, now: int) -> None:
        del self.queue[incident.id, "firing"]
        self._capped.discard(incident.id)
        incident.legs[self.key].told, self._grown[group] = True, None
        self._join(incident, incident.legs[self.key].group or group)
        self.log.record(self.receiver.label, "joined", incident, now, "its problem had been sent")

    def _due(self, now: int) -> Iterator[Event]:
        """What is neither set aside nor capped. An end goes with its start, or after it."""
        least, overdue, started = self.pace.least_urgency(now), to_datetime(now - _LATE_AFTER), set()
        for (id, status), not_before in self.queue.items():
            if not_before > now or (least and id in self._capped):
                continue
            incident = self.incidents[id]
            leg = incident.legs[self.key]
            if status == "resolved":
                if (id, "firing") in self.queue and id not in started:
                    continue
                event = leg.as_sent(incident.resolved or withdrawal(incident.firing, now))
            elif least and urgency(incident.current) < least:
                self._capped.add(id)
                self.log.record(self.receiver.label, "capped", incident, now, "the hourly cap is reached")
                continue
            else:
                started.add(id)
                event = leg.as_sent(incident.firing)
            is_late = event.at < overdue and not (status == "firing" and leg.escalated)
            yield replace(event, late=True) if is_late else event

    def _for_now(
        self, events: list[Event], problem_of: Callable[[Event], str], resting: dict[str, str] | None
    ) -> list[Event]:
        """A receiver that is `resting` from some problems hears only of others, and of all-clears."""
        starts = [event for event in events if event.status == "firing"]
        problems = set(map(problem_of, starts))
        if resting is not None and problems <= resting.keys():
            ends = [event for event in events if (event.id, "firing") not in self.queue]
            groups = (self._groups.get(self.incidents[event.id].legs[self.key].group) for event in ends)
            return [] if all(group and self._goes_on(group.problem) for group in groups) else ends
        if self.receiver.reaches_people and 0 < len(problems) <= _APART and not self._capped:
            gravest = problem_of(max(starts, key=self._urgency))
            ids = {event.id for event in starts if problem_of(event) == gravest}
            return [event for event in events if event.id in ids]
        return events

    def _update(self, resting: bool) -> Notification | None:
        for id in list(self._grown):
            if self._has_news(id):
                group = self._groups[id]
                if resting and self._state_of(group).severity <= self._announced[id].severity:
                    continue
                if events := list(islice(filter(self._is_heard, group.starts.values()), _IN_AN_UPDATE)):
                    notification = self._describe(events)
                    notification.reports[0].is_update = True
                    return notification
            del self._grown[id]
        return None

    def _has_news(self, id: str) -> bool:
        before, receiver = self._announced.get(id), self.receiver
        if not (before and receiver.gets_updates and (group := self._groups.get(id))):
            return False
        return self._goes_on(group.problem) and self._state_of(group).is_news(before, receiver.reaches_people)

    def _state_of(self, group: Group) -> Announced:
        problem = self._problems.find(group.problem)
        return group.state(self._problems.derived(group.problem), problem.news if problem else 0)

    def _goes_on(self, problem: str) -> bool:
        return not self._withdrawn and bool(self._problems.find(problem))

    def _by_problem(self) -> dict[str, str]:
        return {self._problems.id_of(g.problem) or g.problem: g.id for g in reversed(self._groups.values())}

    def _urgency(self, firing: Event) -> int:
        return urgency(self.incidents[firing.id].current)

    def _is_heard(self, firing: Event) -> bool:
        incident = self.incidents[firing.id]
        return incident.legs[self.key].told and not (incident.resolved or self._owner.silences.cover(firing))

    def _describe(self, events: list[Event], note: str = "") -> Notification:
        parts, reports = defaultdict(list), []
        for event in events:
            parts[self._groups[self.incidents[event.id].legs[self.key].group]].append(event)
        for group, part in parts.items():
            problem = None if self._withdrawn else self._owner.problem(group.problem)
            reports.append(group.report(part, problem, self._state_of(group)))
        return Notification(events, reports, note)

    def _announce(self, reports: Iterable[Report]) -> None:
        told = {report.id: report.state for report in reports if report.id in self._groups}
        self._announced.update(told)
        self._grown |= dict.fromkeys(filter(self._has_news, told))

    def _join(self, incident: Incident, id: str) -> None:
        leg, firing = incident.legs[self.key], incident.firing
        if not (group := self._groups.get(id)):
            group = self._groups[id] = Group(id, incident.problem)
        if firing.id not in group.starts:
            leg.group = id
            group.join(leg.as_sent(firing))
            if leg.done:
                group.end(incident.resolved or firing)
            if not firing.problem and not incident.resolved:  # only these lead to a format-1 storm
                group.problem = incident.problem
        self._changed(firing.id)

    def _close_if_over(self, id: str) -> None:
        """Its members stay until all have ended: together they say how it ended."""
        if self._groups[id].over:
            self._grown.pop(id, None)
            self._announced.pop(id, None)
            for member in self._groups.pop(id).starts:
                self._forget(member)

    def _forget(self, id: str) -> None:
        incident = self.incidents.pop(id)
        del incident.legs[self.key]
        self.queue.pop((id, "resolved"), None)
        self._owner.state.touch(incident)
