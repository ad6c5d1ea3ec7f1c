"""One receiver's undelivered alerts, and the groups that they leave in."""

import sys
from collections.abc import Callable, Iterable
from itertools import islice

from msgspec.structs import replace

from monitor.config.alerts import Receiver
from monitor.core.clock import MINUTE, to_datetime
from monitor.core.events import Event, Status
from monitor.notify.cohort import Cohort
from monitor.notify.incidents import Incident, Leg
from monitor.notify.notification import STORM_SIZE, Notification, RollUp, rank
from monitor.notify.pacing import Pace, Pacer, Urgency, urgency

LATE_AFTER = 5 * MINUTE
_ALL = sys.maxsize

Fit = Callable[[Iterable[Event]], int]
"""How many of these events, from the first, go in one request."""


class Outbox:
    """Events wait (`_starts`, `_ends`), are released together (`_ready`), and leave when acknowledged.

    Nothing is released while something is ready, so a retry repeats the same notification. An end is
    queued only behind its start, or once the receiver has been told. `changed` hears of each incident
    whose leg has changed, and `paced` of changes to `pacer.pace`.
    """

    def __init__(
        self,
        key: str,
        receiver: Receiver,
        pace: Pace,
        changed: Callable[[Incident], None],
        paced: Callable[["Outbox"], None],
        roll_up: RollUp,
    ) -> None:
        self.key = key
        self.pacer = Pacer(receiver, pace)
        self.incidents: dict[str, Incident] = {}
        self._changed, self._paced, self._roll_up = changed, paced, roll_up
        self._groups: dict[str, Cohort] = {}
        self._starts: dict[str, Incident] = {}
        self._ends: dict[str, Incident] = {}
        self._ready: dict[tuple[str, Status], Event] = {}
        self._parked: dict[str, float] = {}
        """Incidents that the receiver rejected, and when to try each again."""
        self._unsure: set[str] = set()
        """Starts that may have arrived unacknowledged."""
        self._in_flight: set[str] = set()
        self._muted: set[str] = set()
        """Silenced starts that may have arrived, so that their ends are still owed."""
        self._most = _ALL
        self._note = ""
        self._held_below: Urgency | None = None
        """All that waits is known to be less urgent than this."""

    @property
    def receiver(self) -> Receiver:
        return self.pacer.receiver

    @property
    def undelivered(self) -> int:
        return len(self._starts) + len(self._ends) + len(self._ready) + len(self._parked)

    # What comes in

    def restore(self, incidents: Iterable[Incident], now: int) -> None:
        """Take up the stored legs."""
        begun = []
        for incident in incidents:
            self.incidents[incident.id] = incident
            leg = self._leg(incident)
            if not leg.group:
                self._wait(self._starts, incident, now)
                continue
            self._join(incident)
            begun.append(incident)
            if not leg.told:
                self._unsure.add(incident.id)
        if not begun:
            return
        self._make_ready(begun, now)
        for group in dict.fromkeys(self._leg(incident).group for incident in begun):
            self._close_if_over(group)  # a crash may have cut its removal short

    def add(self, incident: Incident, now: int, told: bool = False) -> None:
        """Queue an incident; one that the receiver has been `told` of gets its end alone."""
        if incident.id in self._muted:
            self._muted.remove(incident.id)
            self._parked[incident.id] = now
        elif incident.id not in self.incidents:
            incident.legs[self.key] = Leg(group=incident.id if told else "", told=told)
            self.restore([incident], now)
            self._changed(incident)

    def end(self, incident: Incident, now: int) -> None:
        mine = self.incidents.get(incident.id)
        if mine is None or (mine is not incident and mine.resolved):
            return
        mine.resolved, mine.ended = incident.resolved, incident.ended
        if mine.id in self._muted:
            self._count_as_told(mine, now)
        elif self._leg(mine).told:
            self._wait(self._ends, mine, now)

    def mute(self, covered: Callable[[Event], bool], now: int) -> list[Event]:
        """Take back the covered starts that have not been delivered, and return them."""
        untold = [each for each in self.untold() if each.id not in self._muted and covered(each.firing)]
        for incident in reversed(untold):
            self._unqueue(incident)
            if incident.id not in self._unsure and incident.id not in self._in_flight:
                self._drop(incident)
            elif incident.resolved:
                self._count_as_told(incident, now)
            else:
                self._muted.add(incident.id)
        return [incident.firing for incident in untold]

    def untold(self) -> list[Incident]:
        return [incident for incident in self.incidents.values() if not self._leg(incident).told]

    def rename(self, key: str) -> None:
        for incident in self.incidents.values():
            incident.legs[key] = incident.legs.pop(self.key)
            self._changed(incident)
        self.key = key

    def retire(self, now: int, withdraw: bool) -> None:
        """Leave the stored state, and keep only the ends that are owed; `withdraw` makes them due now."""
        self.mute(lambda event: True, now)
        for original in list(self.incidents.values()):
            copy = replace(original, legs={self.key: original.legs.pop(self.key)})
            self._changed(original)
            for table in (self.incidents, self._ends):
                if copy.id in table:
                    table[copy.id] = copy
        self._changed, self._paced = (lambda incident: None), (lambda outbox: None)
        for incident in list(self.incidents.values()):
            if withdraw and not incident.resolved:
                incident.resolved, incident.ended = _withdrawal(incident.firing, now), _ALL
                self.end(incident, now)

    def retry_rejected(self) -> None:
        self._parked = dict.fromkeys(self._parked, 0)
        self._most = _ALL

    # What goes out

    def take(self, now: int, fit: Fit, hurry: bool = False) -> Notification | None:
        """The notification that is due, to be answered with `delivered` or `failed`."""
        if not self._ready and (hurry or not self.pacer.gathering(now)):
            self._release(now, hurry)
        if not self._ready:
            due = list(islice((id for id, time in self._parked.items() if time <= now), self._most))
            for incident_id in due:
                del self._parked[incident_id]
            self._make_ready([self.incidents[incident_id] for incident_id in due], now)
        if not self._ready:
            return None
        count = max(1, fit(islice(self._ready.values(), self._most)))
        notification = self._describe(list(islice(self._ready.values(), count)), self._note)
        self._in_flight = {event.id for event in notification.firing}
        return notification

    def standing(self) -> Notification | None:
        """The starts that were delivered and whose ends were not, for receivers that need reminding."""
        legs = ((incident, self._leg(incident)) for incident in self.incidents.values())
        events = [incident.firing for incident, leg in legs if leg.told and not leg.done]
        return self._describe(events, "") if events else None

    def delivered(self, notification: Notification, now: int) -> None:
        self._in_flight, self._note, self._most = set(), "", min(2 * self._most, _ALL)
        for event in notification.events:
            self._ready.pop((event.id, event.status), None)
        for event in notification.events:
            incident = self.incidents[event.id]
            self._parked.pop(event.id, None)
            if event.status == "firing":
                self._count_as_told(incident, now)
            else:
                self._leg(incident).done = True
                self._groups[self._leg(incident).group].end(event)
                self._ends.pop(event.id, None)
                self._changed(incident)
        for group in notification.groups:
            self._close_if_over(group.id)

    def failed(self, perhaps_arrived: bool) -> None:
        in_flight, self._in_flight = self._in_flight, set()
        if perhaps_arrived:
            self._unsure |= in_flight
        for incident_id in (in_flight & self._muted) - self._unsure:
            self._drop(self.incidents[incident_id])

    def rejected(self, notification: Notification, divisible: bool, retry_at: float) -> None:
        """After `failed`: halve it until the culprit is alone, and set that aside to let the rest pass."""
        if divisible:
            self._most = max(1, len(notification.events) // 2)
        if not divisible or len(notification.events) == 1:
            for event in notification.events:
                if (event.id, event.status) in self._ready:
                    self._unqueue(self.incidents[event.id])
                    self._parked[event.id] = retry_at

    # Grouping

    def _release(self, now: int, hurry: bool) -> None:
        resting = self.pacer.resting(now) and not hurry
        starts = self._within_cap(now)
        storm = self._storm_for(starts, now)
        if storm and resting:
            starts = []
        if not starts and (not self._ends or (resting and self._storms_go_on())):
            return
        if starts:
            group = storm or starts[0].id
            for incident in starts:
                self._leg(incident).group = group
                self._join(incident)
                del self._starts[incident.id]
                self._changed(incident)
            new_storm = group if not storm and len(starts) >= STORM_SIZE else None
            self._note = self.pacer.announced(now, max(urgency(each.firing) for each in starts), new_storm)
            self._paced(self)
        self._make_ready([*starts, *self._ends.values()], now)
        self._ends, self._most = {}, _ALL
        self.pacer.released(now)

    def _within_cap(self, now: int) -> list[Incident]:
        """The waiting starts that the hourly cap lets pass."""
        least = self.pacer.least_urgency(now)
        if not self._starts or least == self._held_below:
            return []
        passing = [incident for incident in self._starts.values() if urgency(incident.firing) >= least]
        self.pacer.held_by_cap |= len(passing) < len(self._starts)
        self._held_below = None if passing else least
        return passing

    def _storm_for(self, starts: list[Incident], now: int) -> str | None:
        """The open storm, unless joining it would hide something graver than it."""
        storm = self.pacer.open_storm(now)
        if not starts or storm not in self._groups or any(each.firing.kind == "pipeline" for each in starts):
            return None
        gravest = self._groups[storm].gravest
        return storm if all(rank(incident.firing) <= gravest for incident in starts) else None

    def _storms_go_on(self) -> bool:
        """Whether the waiting ends only thin out storms, and finish nothing."""
        groups = (self._groups[id] for id in {self._leg(incident).group for incident in self._ends.values()})
        return all(
            len(group) >= STORM_SIZE and not all(self.incidents[id].resolved for id in group.starts)
            for group in groups
        )

    def _make_ready(self, incidents: Iterable[Incident], now: int) -> None:
        owed = []
        for incident in incidents:
            leg = self._leg(incident)
            if not leg.told:
                owed.append((incident.fired, incident.firing))
            if incident.resolved and not leg.done:
                owed.append((incident.ended, incident.resolved))
        overdue = to_datetime(now - LATE_AFTER)
        for _, event in sorted(owed, key=lambda pair: pair[0]):
            late = event.at < overdue
            self._ready[event.id, event.status] = replace(event, late=True) if late else event

    def _describe(self, events: list[Event], note: str) -> Notification:
        by_group: dict[str, list[Event]] = {}
        for event in events:
            by_group.setdefault(self._leg(self.incidents[event.id]).group, []).append(event)
        groups = [self._groups[id].as_group(id, part, self._roll_up) for id, part in by_group.items()]
        return Notification(events, groups, note)

    # Legs

    def _leg(self, incident: Incident) -> Leg:
        return incident.legs[self.key]

    def _join(self, incident: Incident) -> None:
        leg = self._leg(incident)
        if leg.group not in self._groups:
            self._groups[leg.group] = Cohort()
        self._groups[leg.group].join(incident.firing)
        if leg.done and incident.resolved:
            self._groups[leg.group].end(incident.resolved)

    def _wait(self, queue: dict[str, Incident], incident: Incident, now: int) -> None:
        self.pacer.arrived(now, alone=not self._starts and not self._ends)
        queue[incident.id] = incident
        self._held_below = None

    def _count_as_told(self, incident: Incident, now: int) -> None:
        self._leg(incident).told = True
        self._unsure.discard(incident.id)
        self._muted.discard(incident.id)
        if incident.resolved and (incident.id, "resolved") not in self._ready:
            self._wait(self._ends, incident, now)
        self._changed(incident)

    def _unqueue(self, incident: Incident) -> None:
        self._starts.pop(incident.id, None)
        self._parked.pop(incident.id, None)
        self._ready.pop((incident.id, "firing"), None)
        self._ready.pop((incident.id, "resolved"), None)

    def _drop(self, incident: Incident) -> None:
        """Forget an incident that the receiver never heard of."""
        group = self._leg(incident).group
        self._muted.discard(incident.id)
        self._forget(incident)
        if group:
            members = self._groups[group]
            members.leave(incident.id)
            # The group's last delivered end did not close it, since this member was still counted.
            if members and members.over:
                last = self.incidents[next(reversed(members.starts))]
                members.reopen(last.id)
                self._leg(last).done = False
                self._ends[last.id] = last
                self._changed(last)
            self._close_if_over(group)

    def _close_if_over(self, group: str) -> None:
        """Members stay until the whole group has ended: together they say how it ended."""
        if group in self._groups and self._groups[group].over:
            for member in self._groups.pop(group).starts:
                self._forget(self.incidents[member])

    def _forget(self, incident: Incident) -> None:
        del self.incidents[incident.id], incident.legs[self.key]
        self._changed(incident)


def _withdrawal(firing: Event, now: int) -> Event:
    at = max(to_datetime(now), firing.at)
    summary = f"{firing.series} is no longer reported here, because this receiver was removed."
    return replace(
        firing, status="resolved", at=at, ends_at=at, summary=summary, late=False, resolution="data_stopped"
    )
