"""Which receivers hear of which incidents."""

import logging
from collections.abc import Callable, Iterable
from itertools import count

from msgspec.structs import replace

from monitor.config.alerts import Receiver
from monitor.config.settings import Settings
from monitor.core.clock import to_datetime
from monitor.core.delivery import Silence
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.notify.backlog import Backlog, Progress
from monitor.notify.incidents import Incident
from monitor.notify.journal import Journal
from monitor.notify.notification import RollUp
from monitor.notify.outbox import Outbox
from monitor.notify.pacing import Pace
from monitor.notify.receivers import Trial, key_of, same_destination, sender_type
from monitor.notify.silences import Silences
from monitor.notify.tally import Tally

_INCIDENT, _PACE = "incident", "pace"

log = logging.getLogger(__name__)


class Dispatcher:
    """Holds every open or undelivered incident. Not thread-safe.

    An open incident is offered again whenever what kept it from a receiver goes away: a silence, a
    full outbox or the routing.
    """

    def __init__(self, settings: Settings, journal: Journal, tally: Tally, roll_up: RollUp, now: int) -> None:
        self._settings, self._journal, self._tally, self._roll_up = settings, journal, tally, roll_up
        self._started = to_datetime(now)
        self._backlog = Backlog(journal.head.first_start, settings.alerts.max_age)
        self._overflowed: set[Outbox] = set()
        self.silences = Silences(journal)
        self.silences.expire(now)
        self.outboxes: dict[str, Outbox] = {}
        self.retired: list[Outbox] = []
        """Receivers that were removed, while they are still owed an end."""

        self._incidents = _restored(journal)
        stored = list(self._incidents.values())
        self._order = count(max((max(each.fired, each.ended) for each in stored), default=0) + 1)
        paces = journal.restore(_PACE, Pace)
        for key in sorted({key for incident in stored for key in incident.legs}.union(paces)):
            outbox = self._open(key, Receiver(name=key.partition("/")[2]), paces.get(key, Pace()))
            outbox.restore((incident for incident in stored if key in incident.legs), now)
        for incident in stored:
            if incident.held:
                self._backlog.hold(incident, now)
        self._mute(self.silences.cover, now)
        self.configure(settings, now)
        for lost in self.retired:  # their addresses are secrets, and were never stored
            if lost.incidents and not same_destination(lost.key, key_of(Trial())):
                extra = {"receiver": lost.receiver.label, "alerts": len(lost.incidents)}
                log.warning("a receiver was removed during a restart, so its alerts stay open", extra=extra)
        self.retired = []

    def open_incidents(self) -> list[Event]:
        return [incident.firing for incident in self._incidents.values() if not incident.resolved]

    def admit(self, events: Iterable[Event], now: int) -> None:
        for event in events:
            incident = self._incidents.get(event.id)
            if incident is None:
                self._begin(self._stamped(event), now)
            elif event.status == "resolved" and not incident.resolved:
                self._end(incident, self._stamped(event, incident.firing.url), now)

    def tick(self, progress: Progress, now: int) -> None:
        if self.silences.expire(now):
            self._offer_open(self.outboxes.values(), now)
        for incident in self._backlog.still_open(progress, now):
            self._route(incident, now)
        room = self._settings.limits.undelivered_alerts // 2
        if drained := [outbox for outbox in self._overflowed if outbox.undelivered <= room]:
            self._overflowed.difference_update(drained)
            self._offer_open(drained, now)

    def silence(self, matcher: Matcher, duration: int, comment: str, now: int) -> Silence:
        silence = self.silences.add(matcher, duration, comment, now)
        self._mute(lambda event: matcher.matches(event.name, event.labels), now)
        return silence

    def unsilence(self, silence_id: str, now: int) -> bool:
        if found := self.silences.remove(silence_id):
            self._offer_open(self.outboxes.values(), now)
        return found

    def configure(self, settings: Settings, now: int) -> None:
        """Adopt the receivers. What one has been told, it hears the end of, whatever the routing is now."""
        self._settings, self._backlog.max_age = settings, settings.alerts.max_age
        receivers = {key_of(receiver): receiver for receiver in settings.alerts.all_receivers() or [Trial()]}
        removed = [self.outboxes.pop(key) for key in list(self.outboxes) if key not in receivers]
        added = []
        for key, receiver in receivers.items():
            if key not in self.outboxes:
                if renamed := next((old for old in removed if same_destination(old.key, key)), None):
                    removed.remove(renamed)
                    self._journal.put(_PACE, renamed.key, None)
                    renamed.rename(key)
                    self.outboxes[key] = renamed
                    self._paced(renamed)
                else:
                    added.append(self._open(key, receiver, Pace()))
            self.outboxes[key].pacer.receiver = receiver
            self.outboxes[key].retry_rejected()
        for outbox in removed:
            self._retire(outbox, added, now)
        self._offer_open(self.outboxes.values(), now)

    def _open(self, key: str, receiver: Receiver, pace: Pace) -> Outbox:
        self.outboxes[key] = Outbox(key, receiver, pace, self._changed, self._paced, self._roll_up)
        return self.outboxes[key]

    def _retire(self, outbox: Outbox, heirs: list[Outbox], now: int) -> None:
        """What it never got goes to the receivers that take its place."""
        for incident in outbox.incidents.values():
            if not incident.legs[outbox.key].done and not self.silences.cover(incident.firing):
                for heir in heirs:
                    self._offer(incident, heir, now)
        outbox.retire(now, withdraw=sender_type(outbox.receiver).withdraws)
        self._journal.put(_PACE, outbox.key, None)
        self._overflowed.discard(outbox)
        self.retired.append(outbox)

    def _stamped(self, event: Event, url: str | None = None) -> Event:
        http = self._settings.http
        url = (
            event.url or url or (http.base_url if event.kind == "pipeline" else http.series_url(event.series))
        )
        return replace(event, url=url, late=event.late or event.at < self._started)

    def _begin(self, event: Event, now: int) -> None:
        incident = self._incidents[event.id] = Incident(event, next(self._order))
        if event.status == "resolved":  # its start is unknown here, and may have been sent
            incident.resolved, incident.ended = event, incident.fired
        if not self._backlog.is_old(event):
            self._route(incident, now, told=event.status == "resolved")
        elif event.status == "firing":
            self._backlog.hold(incident, now)
        self._changed(incident)

    def _end(self, incident: Incident, event: Event, now: int) -> None:
        incident.resolved, incident.ended = event, next(self._order)
        for outbox in (*self.outboxes.values(), *self.retired):
            outbox.end(incident, now)
        if incident.held:
            self._backlog.let_go(incident)
            if self._backlog.is_old(event):
                self._tally.withheld("too_old", incident.firing, now)
            else:
                self._route(incident, now)
        self._changed(incident)

    def _route(self, incident: Incident, now: int, told: bool = False) -> None:
        outboxes = [outbox for outbox in self.outboxes.values() if outbox.receiver.wants(incident.firing)]
        if not outboxes:
            self._tally.withheld("unrouted", incident.firing, now)
        elif not told and self.silences.cover(incident.firing):
            self._tally.withheld("silenced", incident.firing, now)
        else:
            for outbox in outboxes:
                if not self._offer(incident, outbox, now, told):
                    self._tally.refused(outbox.receiver.label, incident.firing, now)
        self._changed(incident)

    def _offer(self, incident: Incident, outbox: Outbox, now: int, told: bool = False) -> bool:
        """False if the outbox is full."""
        if outbox.undelivered >= self._settings.limits.undelivered_alerts:
            self._overflowed.add(outbox)
            return False
        if outbox.receiver.wants(incident.firing) or incident.id in outbox.incidents:
            outbox.add(incident, now, told)
        return True

    def _offer_open(self, outboxes: Iterable[Outbox], now: int) -> None:
        for incident in list(self._incidents.values()):
            if not (incident.resolved or incident.held or self.silences.cover(incident.firing)):
                for outbox in outboxes:
                    self._offer(incident, outbox, now)

    def _mute(self, covered: Callable[[Event], bool], now: int) -> None:
        muted = {event.id: event for outbox in self.outboxes.values() for event in outbox.mute(covered, now)}
        for event in muted.values():
            self._tally.withheld("silenced", event, now)

    def _changed(self, incident: Incident) -> None:
        if finished := incident.resolved and not incident.legs:
            self._incidents.pop(incident.id, None)
        self._journal.put(_INCIDENT, incident.record, None if finished else incident)

    def _paced(self, outbox: Outbox) -> None:
        self._journal.put(_PACE, outbox.key, outbox.pacer.pace)


def _restored(journal: Journal) -> dict[str, Incident]:
    """By id, in the order of firing. One that came again before a crash may have left two records."""
    records = journal.restore(_INCIDENT, Incident)
    incidents = {each.id: each for each in sorted(records.values(), key=lambda each: each.fired)}
    for name, stored in records.items():
        if name != (incident := incidents[stored.id]).record:
            journal.put(_INCIDENT, incident.record, incident)
            journal.put(_INCIDENT, name, None)
    return incidents
