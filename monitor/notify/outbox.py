"""One receiver's undelivered alerts: when they leave, and in which notifications."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from monitor.config.alerts import Receiver
from monitor.core.clock import MINUTE, SECOND, to_datetime
from monitor.core.events import Event, Status
from monitor.notify.groups import Announced, Group, Groups
from monitor.notify.incidents import Incident, Leg, withdrawal
from monitor.notify.notification import Notification
from monitor.notify.pace import Pace, ReceiverState, Urgency, urgency
from monitor.notify.receivers import Trial, sender_type
from monitor.notify.receivers.sender import Rejected, Undelivered

if TYPE_CHECKING:
    from monitor.notify.dispatch import Dispatcher

_LATE_AFTER = 5 * MINUTE
_ALL = sys.maxsize
_APART = 3
"""Up to this many problems that open together reach a person as a notification each."""
_IN_AN_UPDATE = 50


class Outbox:
    """An incident's `Leg` says what is owed. It waits, its events become ready, and they are acknowledged.

    Nothing more becomes ready meanwhile, so a retry repeats the same notification. People are not sent an
    alert that joins a problem they know, and no end until the problem is over. They get updates instead.
    """

    def __init__(self, key: str, receiver: Receiver, state: ReceiverState, owner: "Dispatcher") -> None:
        self.key, self.pace, self.budget = key, Pace(receiver, state), state.budget
        self.incidents: dict[str, Incident] = {}
        self.fresh: list[tuple[Incident, str]] = []
        """The starts under way that cannot have arrived before, with their groups."""
        self._owner, self._log, self._touch = owner, owner.log, owner.state.touch
        self._groups = Groups(owner.problems, state.announced)
        self._waiting: dict[str, Incident] = {}
        self._ready: dict[tuple[str, Status], Event] = {}
        self._parked: dict[str, float] = {}
        """Incidents that the receiver rejected, and when to try each again."""
        self._muted: set[str] = set()
        """Silenced starts that may have arrived, so that their ends are still owed."""
        self._capped: set[str] = set()
        self._deferred: set[str] = set()
        """The groups whose ends wait for their problems to be over."""
        self._stuck: tuple[Urgency, bool] | None = None
        """At this pace, nothing that waits may leave."""
        self._most, self._note, self._digest_at = _ALL, "", 0.0
        self._last: Notification | None = None
        self._telling: dict[str, Announced] = {}
        """What the notification under way says of each of its groups."""

    @property
    def receiver(self) -> Receiver:
        return self.pace.receiver

    @property
    def undelivered(self) -> int:
        return len(self._waiting) + len(self._ready) + len(self._parked)

    @property
    def is_idle(self) -> bool:
        return not (self.undelivered or self._groups.grown or self.budget.digests)

    # What comes in

    def add(self, incident: Incident, now: int, told: bool = False) -> None:
        """Queue an incident. One that the receiver has been `told` of gets its end alone."""
        escalated = incident.firing.severity not in self.receiver.takes and incident.escalated
        incident.legs[self.key] = Leg(told=told, escalated=escalated)
        self.incidents[incident.id] = incident
        if told:
            self._join(incident, incident.id)
        self.wake(incident, now)

    def restore(self, incidents: list[Incident], now: int) -> None:
        self.incidents = {incident.id: incident for incident in incidents}
        for incident in incidents:
            if group := incident.legs[self.key].group:
                self._join(incident, group)
            else:
                self.wake(incident, now)
        self._make_ready((each for each in incidents if each.id not in self._waiting), now)
        for id in {leg.group for each in incidents if (leg := each.legs[self.key]).told}:
            self._groups.announced.setdefault(id, self._groups[id].state("info", 0))
            self._groups.grown[id] = None
            self._close_if_over(id)

    def wake(self, incident: Incident, now: int) -> None:
        """It may be owed something new."""
        id, leg = incident.firing.id, incident.legs[self.key]
        if id in self._muted:
            if not (incident.resolved or self._groups.withdrawn):
                return
            self._muted.remove(id)
            leg.told = True
            self._touch(incident)
        if (
            id in self._waiting
            or id in self._parked
            or (id, "resolved" if leg.told else "firing") in self._ready
        ):
            return
        if not leg.told or self._is_end_due(incident):
            self.pace.arrived(now, alone=not self._waiting)
            self._waiting[id], self._stuck = incident, None

    def resume(self, incident: Incident, now: int) -> bool:
        """No silence covers it, and it may be graver than it was. True if one had covered it."""
        self._stuck = None
        if muted := incident.id in self._muted:
            self._muted.remove(incident.id)
            self.wake(incident, now)
        return muted

    def review(self, changed: Iterable[str], now: int) -> None:
        """Problems have changed: these are larger or graver, and others may be over."""
        for id in sorted(id for id in self._deferred if not self._groups.is_open(id)):
            self._deferred.remove(id)
            for member in self._groups[id].starts if id in self._groups else ():
                self.wake(self.incidents[member], now)
        if changed and self._groups.announced and self.receiver.gets_updates:
            homes = self._groups.by_problem()
            self._groups.stir((homes[id] for id in changed if id in homes), self.receiver)

    def unsent(self) -> list[Incident]:
        return [i for i in self.incidents.values() if not i.legs[self.key].told and i.id not in self._muted]

    def mute(self, incident: Incident, now: int) -> None:
        """Take back an `unsent` start."""
        self._unqueue(incident.id)
        if incident.legs[self.key].group:
            self._muted.add(incident.id)
            self.wake(incident, now)
        else:
            self._forget(incident)

    def configure(self, key: str, receiver: Receiver) -> None:
        """What it rejected is tried again."""
        for incident in self.incidents.values() if key != self.key else ():
            incident.legs[key] = incident.legs.pop(self.key)
            self._touch(incident)
        self.key, self.pace.receiver = key, receiver
        self._parked, self._most, self._digest_at, self._stuck = dict.fromkeys(self._parked, 0), _ALL, 0, None

    def retire(self, now: int) -> None:
        """Keep only the ends that are owed. Most receivers get them at once."""
        self.configure(f"removed {now} {self.key}", self.receiver)
        self._groups.withdrawn = sender_type(self.receiver).withdraws
        self._groups.grown, self.budget.digests = {}, []
        for incident in self.unsent():
            self._log.record(self.receiver.label, "refused", incident, now, "the receiver was removed")
            self.mute(incident, now)
        for incident in self.incidents.values():
            self.wake(incident, now)

    def abandon(self) -> None:
        for incident in list(self.incidents.values()):
            self._forget(incident)

    # What goes out

    def take(
        self, now: int, fit: Callable[[Iterable[Event]], int], hurry: bool = False
    ) -> Notification | None:
        """The notification that is due, to be answered with `delivered` or `failed`."""
        gathering, resting = not hurry and self.pace.gathering(now), not hurry and self.pace.resting(now)
        if self._waiting and not self._ready and not gathering:
            self._release(now, resting)
        if self._parked and not self._ready:
            due = list(islice((id for id, time in self._parked.items() if time <= now), self._most))
            self._make_ready([self.incidents[id] for id in due], now)
        if self._ready:
            count = max(1, fit(islice(self._ready.values(), self._most)))
            return self._compose(list(islice(self._ready.values(), count)))
        self.fresh, self._last = [], None
        if not gathering and (update := self._update(resting)):
            return update
        if self.budget.digests and now >= self._digest_at:
            return Notification([], [], digest=self.budget.digests[0])
        return None

    def active(self) -> Notification:
        """The starts that were delivered and whose ends were not, for receivers that need reminding."""
        legs = ((incident, incident.legs[self.key]) for incident in self.incidents.values())
        return self._describe([leg.as_sent(each.firing) for each, leg in legs if leg.told and not leg.done])

    def reminded(self, error: Undelivered | None) -> None:
        self._log.attempted(self.receiver.label, error.outcome if error else "sent", str(error or ""))

    def delivered(self, sent: Notification, now: int) -> None:
        self._log.notified(
            self.receiver.label, "trial" if isinstance(self.receiver, Trial) else "sent", sent, now
        )
        self.fresh, self._last, self._note, self._most = [], None, "", min(2 * self._most, _ALL)
        self.budget.digests = [each for each in self.budget.digests if each is not sent.digest]
        self._announce(report.id for report in sent.reports if report.has_starts)
        if sent.is_update:
            self.pace.released(now)
            return
        for event in sent.events:
            self._ready.pop((event.id, event.status), None)
            leg = self.incidents[event.id].legs[self.key]
            leg.told, leg.done = True, event.status == "resolved"
            if leg.done:
                self._groups[leg.group].end(event)
        for id in dict.fromkeys(event.id for event in sent.events):
            self._muted.discard(id)
            self._waiting.pop(id, None)
            self._touch(self.incidents[id])
            self.wake(self.incidents[id], now)
        for report in sent.reports:
            self._close_if_over(report.id)

    def failed(self, sent: Notification, error: Undelivered, now: int) -> None:
        gone = {event.id for event in sent.events if (event.id, event.status) not in self._ready}
        self._log.notified(self.receiver.label, error.outcome, sent, now, str(error), gone)
        for incident, group in () if error.perhaps_arrived else self.fresh:
            leg = incident.legs[self.key]
            leg.group = ""
            self._groups[group].leave(incident.id)
            self._close_if_over(group)
            self._touch(incident)
            if leg.told or incident.id in self._muted:  # it was silenced meanwhile
                self._forget(incident)
        if error.perhaps_arrived:
            self.fresh = []
        if isinstance(error, Rejected):
            self._set_aside(sent, now)

    def _set_aside(self, sent: Notification, now: int) -> None:
        """Halve it until the culprit is alone, and park that to let the rest pass."""
        sender = sender_type(self.receiver)
        retry_at = now + sender.rejection_pause * SECOND
        if sent.digest:
            self._digest_at = retry_at
        elif sent.is_update:  # the next one says all that it did
            self._announce(self._telling)
        elif sender.divisible and len(sent.events) > 1:
            self._most = len(sent.events) // 2
        else:
            self._most = 1 if sender.divisible else self._most
            for id in [event.id for event in sent.events if (event.id, event.status) in self._ready]:
                self._unqueue(id)
                self._parked[id] = retry_at

    def _release(self, now: int, resting: bool) -> None:
        least = self.pace.least_urgency(now)
        if self._stuck == (least, resting):
            return
        homes = self._groups.by_problem()
        starts = self._starts(homes, least, now)
        ends = [incident for incident in self._waiting.values() if incident.legs[self.key].told]
        if resting and starts.keys() <= homes.keys():
            starts = {}
            ends = [] if all(self._groups.is_open(each.legs[self.key].group) for each in ends) else ends
        if self.receiver.reaches_people and 0 < len(starts) <= _APART and not self._capped:
            starts, ends = dict([max(starts.items(), key=lambda item: _urgency(item[1]))]), []
        leaving = [incident for incidents in starts.values() for incident in incidents]
        if leaving:
            self._note = self.pace.announced(now, _urgency(leaving), bool(self._capped))
        self._stuck = None if leaving or ends else (least, resting)
        if leaving or ends:
            self._most = _ALL
            self._make_ready(leaving + ends, now)
            self.pace.released(now)

    def _starts(self, homes: dict[str, str], least: Urgency, now: int) -> dict[str, list[Incident]]:
        """By problem, the waiting starts that are news, and that the hourly cap lets pass."""
        starts, problem_of = defaultdict(list), cache(self._owner.problems.id_of)
        known = self._groups.announced if self.receiver.reaches_people else {}
        for incident in [each for each in self._waiting.values() if not each.legs[self.key].told]:
            problem = problem_of(incident.problem) or incident.problem
            if homes.get(problem) in known:
                self._unqueue(incident.id)
                self._join(incident, incident.legs[self.key].group or homes[problem])
                incident.legs[self.key].told = True
                self._groups.grown[homes[problem]] = None
                self._log.record(self.receiver.label, "joined", incident, now, "its problem had been sent")
                self.wake(incident, now)
            elif not least or urgency(incident.current) >= least:
                starts[problem].append(incident)
            elif incident.id not in self._capped:
                self._capped.add(incident.id)
                self._log.record(self.receiver.label, "capped", incident, now, "the hourly cap is reached")
        return starts

    def _make_ready(self, incidents: Iterable[Incident], now: int) -> None:
        owed = []
        for incident in incidents:
            self._unqueue(incident.firing.id)
            leg = incident.legs[self.key]
            if not leg.told:
                owed.append((incident.fired, leg.as_sent(incident.firing), not leg.escalated))
            if self._is_end_due(incident):
                owed.append(
                    (incident.ended, leg.as_sent(incident.resolved or withdrawal(incident.firing, now)), True)
                )
        overdue = to_datetime(now - _LATE_AFTER)
        for _, event, was_due in sorted(owed, key=lambda each: each[0]):
            late = was_due and event.at < overdue and not event.late
            self._ready[event.id, event.status] = replace(event, late=True) if late else event

    def _is_end_due(self, incident: Incident) -> bool:
        leg = incident.legs[self.key]
        if leg.done or not (incident.resolved or self._groups.withdrawn):
            return False
        is_open = (
            self._groups.is_open(leg.group) if leg.group else self._owner.problems.find(incident.problem)
        )
        if deferred := self.receiver.reaches_people and bool(is_open):
            self._deferred.add(leg.group)
        return not deferred

    def _compose(self, events: list[Event]) -> Notification:
        if self._last and self._last.events == events:
            for incident, group in self.fresh:
                self._join(incident, group)
            return self._last
        self.fresh, homes, problem_of = [], None, cache(self._owner.problems.id_of)
        for incident in (self.incidents[event.id] for event in events):
            if not incident.legs[self.key].group:
                homes = homes or self._groups.by_problem()
                group = homes.setdefault(problem_of(incident.problem) or incident.problem, incident.id)
                self.fresh.append((incident, group))
                self._join(incident, group)
        self._last = self._describe(events, self._note)
        self._telling = {report.id: self._groups.state(report.id) for report in self._last.reports}
        return self._last

    def _update(self, resting: bool) -> Notification | None:
        groups = self._groups
        for id in list(groups.grown):
            if groups.has_news(id, self.receiver):
                if resting and not groups.is_graver(id):
                    continue
                if events := list(islice(filter(self._is_heard, groups[id].starts.values()), _IN_AN_UPDATE)):
                    notification, self._telling = self._describe(events), {id: groups.state(id)}
                    notification.reports[0].is_update = True
                    return notification
            del groups.grown[id]
        return None

    def _is_heard(self, firing: Event) -> bool:
        incident = self.incidents[firing.id]
        return incident.legs[self.key].told and not (incident.resolved or self._owner.silences.cover(firing))

    def _describe(self, events: list[Event], note: str = "") -> Notification:
        parts, reports = defaultdict(list), []
        for event in events:
            parts[self.incidents[event.id].legs[self.key].group].append(event)
        for id, part in parts.items():
            problem = None if self._groups.withdrawn else self._owner.problem(self._groups[id].problem)
            reports.append(self._groups[id].report(part, problem, self._groups.derived(id)))
        return Notification(events, reports, note)

    def _announce(self, groups: Iterable[str]) -> None:
        told = {id: self._telling[id] for id in groups if id in self._groups}
        self._groups.announced.update(told)
        self._groups.stir(told, self.receiver)

    def _join(self, incident: Incident, id: str) -> None:
        leg = incident.legs[self.key]
        if not (group := self._groups.get(id)):
            group = self._groups[id] = Group(id, incident.problem)
        elif not incident.firing.problem and not incident.resolved:  # only these lead to a format-1 storm
            group.problem = incident.problem
        if incident.firing.id not in group.starts:
            group.join(leg.as_sent(incident.firing))
        if leg.done:
            group.end(incident.resolved or incident.firing)
        leg.group = id
        self._touch(incident)

    def _unqueue(self, id: str) -> None:
        self._waiting.pop(id, None)
        self._parked.pop(id, None)
        self._capped.discard(id)
        self._ready.pop((id, "firing"), None)
        self._ready.pop((id, "resolved"), None)

    def _close_if_over(self, id: str) -> None:
        """Members stay until the whole group has ended: together they say how it ended."""
        if id in self._groups and self._groups[id].over:
            for member in self._groups.pop(id).starts:
                self._forget(self.incidents[member])
            self._groups.grown.pop(id, None)
            self._groups.announced.pop(id, None)

    def _forget(self, incident: Incident) -> None:
        self._unqueue(id := incident.firing.id)
        self._muted.discard(id)
        del self.incidents[id], incident.legs[self.key]
        self._touch(incident)


def _urgency(incidents: list[Incident]) -> Urgency:
    return max(urgency(incident.current) for incident in incidents)
