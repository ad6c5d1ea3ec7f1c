"""Which receivers hear of which incidents."""

import logging
from collections.abc import Callable, Iterable
from itertools import count

from msgspec.structs import replace

from monitor.config.alerts import Receiver
from monitor.config.settings import Settings
from monitor.core.clock import to_datetime
from monitor.core.delivery import Silence, Standing
from monitor.core.events import SEVERITIES, Event, graver
from monitor.core.ledger import Logged
from monitor.core.problems import Problem
from monitor.notify.backlog import Backlog, Progress
from monitor.notify.delivery_log import DeliveryLog
from monitor.notify.incidents import Incident
from monitor.notify.outbox import Outbox
from monitor.notify.queue import Queue
from monitor.notify.rate_limit import ReceiverState
from monitor.notify.receivers import Trial, key_of, same_destination, sender_type
from monitor.notify.silences import Silences
from monitor.notify.state import State
from monitor.problems import Tracker, Update
from monitor.problems.severity import gravity

_RECEIVER = "pace"

log = logging.getLogger(__name__)


class Dispatcher:
    """Holds every open or undelivered incident. Not thread-safe.

    An open incident is offered again whenever what kept it from a receiver goes away: a silence, a
    full outbox, the routing, its severity or the weekly budget.
    """

    def __init__(
        self,
        settings: Settings,
        state: State,
        delivery_log: DeliveryLog,
        now: int,
        tracker: Tracker | None = None,
    ) -> None:
        self._settings, self._state, self._log = settings, state, delivery_log
        self.tracker = tracker or state.open_tracker(settings)
        self.problems = self.tracker.register
        self.on_no_data: Callable[[list[Event]], None] = lambda events: None
        """Hears of the alerts that the tracker decides, and no scorer."""
        self._started = to_datetime(now)
        self._backlog = Backlog(state.head.first_start, settings.alerts.max_age)
        self._overflowed: set[Outbox] = set()
        self.silences = Silences(state, now)
        self.outboxes: dict[str, Outbox] = {}
        self.retired: list[Outbox] = []
        """Receivers that were removed, while they are still owed an end."""

        self._incidents = state.incidents
        stored = list(self._incidents.values())
        self._order = count(max((max(each.fired, each.ended) for each in stored), default=0) + 1)
        self._adopt(stored)
        states = state.restore(_RECEIVER, ReceiverState)
        destinations = {key_of(each).partition("/")[0]: each for each in settings.alerts.all_receivers()}
        for key in sorted({key for incident in stored for key in incident.deliveries}.union(states)):
            destination, _, name = key.partition("/")
            receiver = destinations.get(destination) or Receiver(name=name)
            outbox = self._open(key, receiver, states.get(key, ReceiverState()))
            outbox.restore((incident for incident in stored if key in incident.deliveries), now)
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

    def standings(self, alerts: Iterable[str]) -> dict[str, Standing]:
        found = {id: replace(each, notified={}) for id in alerts if (each := self.problems.standing(id))}
        for notice in reversed(self._log.notices):
            for id in found.keys() & notice.incidents:
                if notice.outcome != "unrouted" and found[id].notified.get(notice.receiver) != "sent":
                    found[id].notified[notice.receiver] = notice.outcome
        return found

    def admit(self, records: Iterable[Logged], now: int, hurry: bool = False) -> None:
        """Take in the next records of the log. In a hurry, none waits for the slowest shard."""
        others = []
        for record in records:
            if isinstance(record, Event) and record.kind == "pipeline":
                self._take(replace(record, problem=record.id), now)
            else:
                others.append(record)
        self.tracker.feed(others)
        self.apply(self.tracker.advance(hurry), now)
        self.close_digests(self.tracker.time)

    def apply(self, updates: Iterable[Update], now: int) -> None:
        changed, escalated, any_came = dict[str, None](), False, False
        for update in updates:
            self._apply(update, now)
            changed |= {problem.id: None for problem in update.changed}
            escalated, any_came = escalated or bool(update.escalated), True
        for outbox in (*self.outboxes.values(), *self.retired) if any_came else ():
            outbox.review(list(changed), escalated, now)

    def _apply(self, update: Update, now: int) -> None:
        self.close_digests(update.time)
        self._log.opened(update.opened)
        budgeted = [outbox for outbox in self.outboxes.values() if outbox.receiver.weekly_budget]
        for outbox in budgeted:
            self._follow_budget(outbox, update, now)
        for event in update.events:
            self._take(event, now)
        if stops := [event for event in update.events if event.kind == "no_data"]:
            self.on_no_data(stops)
        for problem in update.escalated:
            severity = self.problems.derived(problem.id)
            unruled = (alert.id for alert in problem.alerts if not alert.ruled and alert.ends_at is None)
            for incident in filter(None, map(self._incidents.get, unruled)):
                if graver(incident.current.severity, severity) != incident.current.severity:
                    incident.escalated = severity
                    self.incident_changed(incident)
                    self._offer_open(self.outboxes.values(), now, [incident])

    def close_digests(self, clock: int) -> None:
        for outbox in self.outboxes.values():
            if outbox.budget.close_digest(clock):
                self.receiver_changed(outbox)

    def tick(self, progress: Progress, now: int) -> None:
        begun, ended = self.silences.refresh(now, progress, self.tracker.time)
        if begun:
            self._mute(self.silences.cover, now)
        if ended:
            self._offer_open(self.outboxes.values(), now)
        for incident in self._backlog.still_open(progress, now):
            self._route(incident, now)
        room = self._settings.limits.undelivered_alerts // 2
        if drained := [outbox for outbox in self._overflowed if outbox.undelivered <= room]:
            self._overflowed.difference_update(drained)
            self._offer_open(drained, now)

    def silence(self, silence: Silence, now: int) -> None:
        self.silences.add(silence, now)
        self._mute(self.silences.cover, now)

    def unsilence(self, silence_id: str, now: int) -> bool:
        if found := self.silences.remove(silence_id):
            self._offer_open(self.outboxes.values(), now)
        return found

    def configure(self, settings: Settings, now: int) -> None:
        """Adopt the receivers. What one has been told, it hears the end of, whatever the routing is now."""
        self._settings, self._backlog.max_age = settings, settings.alerts.max_age
        self.tracker.reconfigure(settings)
        receivers = {key_of(receiver): receiver for receiver in settings.alerts.all_receivers() or [Trial()]}
        removed = [self.outboxes.pop(key) for key in list(self.outboxes) if key not in receivers]
        added = []
        for key, receiver in receivers.items():
            if key not in self.outboxes:
                if renamed := next((old for old in removed if same_destination(old.key, key)), None):
                    removed.remove(renamed)
                    self._state.put(_RECEIVER, renamed.key, None)
                    renamed.rename(key)
                    self.outboxes[key] = renamed
                    self.receiver_changed(renamed)
                else:
                    added.append(self._open(key, receiver, ReceiverState()))
            self.outboxes[key].limiter.receiver = receiver
            self.outboxes[key].retry_rejected()
            if not receiver.weekly_budget:  # what it held is offered below
                self.outboxes[key].budget.paged, self.outboxes[key].budget.held = {}, {}
        for outbox in removed:
            self._retire(outbox, added, now)
        self._offer_open(self.outboxes.values(), now)

    # What outboxes ask

    def problem(self, id: str) -> Problem | None:
        problem = self.problems.whole(id)
        return problem and replace(problem, url=self._settings.http.problem_url(problem.id))

    def is_silenced(self, event: Event) -> bool:
        return self.silences.cover(event)

    def receiver_changed(self, queue: Queue) -> None:
        self._state.put(_RECEIVER, queue.key, queue.limiter.state)

    # Routing

    def _adopt(self, stored: list[Incident]) -> None:
        """Open alerts that were stored in format 1. Those that were sent as one storm are one problem."""
        events = []
        for incident in stored:
            if not (incident.resolved or incident.firing.problem or incident.firing.kind == "pipeline"):
                group = next((each.group for each in incident.deliveries.values() if each.group), incident.id)
                events += [replace(incident.firing, problem=group)] * (not self.problems.id_of(incident.id))
        self.tracker.adopt(events)

    def _open(self, key: str, receiver: Receiver, state: ReceiverState) -> Outbox:
        self.outboxes[key] = Outbox(key, receiver, state, self)
        return self.outboxes[key]

    def _retire(self, outbox: Outbox, heirs: list[Outbox], now: int) -> None:
        """What it never got goes to the receivers that take its place."""
        for incident in outbox.incidents.values():
            if not incident.deliveries[outbox.key].done and not self.silences.cover(incident.firing):
                for heir in heirs:
                    self._offer(incident, heir, now)
        for heir in heirs:
            heir.budget.digests += outbox.budget.digests
            heir.budget.entries, heir.budget.due = (
                heir.budget.entries | outbox.budget.entries,
                outbox.budget.due,
            )
            self.receiver_changed(heir)
        outbox.retire(now, withdraw=sender_type(outbox.receiver).withdraws)
        self._state.put(_RECEIVER, outbox.key, None)
        self._overflowed.discard(outbox)
        self.retired.append(outbox)

    def _take(self, event: Event, now: int) -> None:
        incident = self._incidents.get(event.id)
        if incident is None:
            self._begin(self._stamped(event), now)
        elif event.status == "resolved" and not incident.resolved:
            self._end(incident, self._stamped(event, incident.firing.url), now)

    def _stamped(self, event: Event, url: str | None = None) -> Event:
        http = self._settings.http
        if not (url := event.url or url):
            url = http.base_url if event.kind == "pipeline" else http.incident_url(event.series, event.id)
        return replace(event, url=url, late=event.late or event.at < self._started)

    def _begin(self, event: Event, now: int) -> None:
        incident = self._incidents[event.id] = Incident(event, next(self._order))
        if event.status == "resolved":  # its start is unknown here, and may have been sent
            incident.resolved, incident.ended = event, incident.fired
        if not self._backlog.is_old(event):
            self._route(incident, now, told=event.status == "resolved")
            return
        if event.status == "firing":
            self._backlog.hold(incident, now)
        self.incident_changed(incident)

    def _end(self, incident: Incident, event: Event, now: int) -> None:
        incident.resolved, incident.ended = event, next(self._order)
        for outbox in (*self.outboxes.values(), *self.retired):
            outbox.end(incident, now)
        if incident.held:
            self._backlog.let_go(incident)
            if self._backlog.is_old(event):
                self._log.withheld("too_old", incident.firing, now)
            else:
                self._route(incident, now)
        self.incident_changed(incident)

    def _route(self, incident: Incident, now: int, told: bool = False) -> None:
        outboxes = [outbox for outbox in self.outboxes.values() if _is_wanted(incident, outbox.receiver)]
        if incident.current.severity == "info" and not self.silences.cover(incident.firing):
            self._digest(incident)
        if not outboxes:
            if incident.current.severity != "info":
                self._log.withheld("unrouted", incident.firing, now)
        elif not told and self.silences.cover(incident.firing):
            self._log.withheld("silenced", incident.firing, now)
            for outbox in outboxes:
                self.problems.note(incident.problem, outbox.receiver.label, "silenced")
        else:
            for outbox in outboxes:
                if not self._queue(incident, outbox, now, told):
                    self._log.refused(outbox.receiver.label, incident.firing, now)
        self.incident_changed(incident)

    def _offer(self, incident: Incident, outbox: Outbox, now: int) -> None:
        if incident.id in outbox.incidents or _is_wanted(incident, outbox.receiver):
            self._queue(incident, outbox, now)

    def _queue(self, incident: Incident, outbox: Outbox, now: int, told: bool = False) -> bool:
        """False if the outbox is full."""
        if outbox.receiver.weekly_budget and not told and incident.id not in outbox.incidents:
            problem = self.problems.id_of(incident.problem)
            unpaid = problem not in outbox.budget.paged
            if (
                problem
                and unpaid
                and (problem in outbox.budget.held or not self._is_in_budget(outbox, problem))
            ):
                return True
        if outbox.undelivered >= self._settings.limits.undelivered_alerts:
            self._overflowed.add(outbox)
            return False
        outbox.add(incident, now, told)
        return True

    def _offer_open(
        self, outboxes: Iterable[Outbox], now: int, among: Iterable[Incident] | None = None
    ) -> None:
        for incident in list(self._incidents.values()) if among is None else among:
            if not (incident.resolved or incident.held or self.silences.cover(incident.firing)):
                for outbox in outboxes:
                    self._offer(incident, outbox, now)

    def _mute(self, covered: Callable[[Event], bool], now: int) -> None:
        muted = {}
        for outbox in self.outboxes.values():
            for event in outbox.mute(covered, now):
                muted[event.id] = event
                self.problems.note(event.id, outbox.receiver.label, "silenced")
        for event in muted.values():
            self._log.withheld("silenced", event, now)

    def incident_changed(self, incident: Incident) -> None:
        if incident.resolved and not incident.deliveries:
            self._incidents.drop(incident.id)
        else:
            self._incidents.put(incident.firing.id, incident)
        self._state.changed()

    # The weekly budget

    def _digest(self, incident: Incident) -> None:
        """A receiver that has a digest and takes warnings finds there what is too slight to be sent to it."""
        for outbox in self.outboxes.values():
            receiver, budget = outbox.receiver, outbox.budget
            if receiver.weekly_budget and min(receiver.takes, key=SEVERITIES.index) == "warning":
                is_new = self.problems.id_of(incident.problem) not in (*budget.entries, *budget.paged)
                if (
                    is_new
                    and receiver.selects(incident.firing)
                    and (problem := self.problem(incident.problem))
                ):
                    budget.enter(problem, 0.0, receiver.digest_hour, self.tracker.time)
                    self.problems.note(problem.id, receiver.label, "digest")
                    self.receiver_changed(outbox)

    def _is_in_budget(self, outbox: Outbox, id: str) -> bool:
        """A problem that is over before it is first offered can only go into the digest, unless critical."""
        receiver, budget, clock = outbox.receiver, outbox.budget, self.tracker.time
        still_open, is_new = self.problems.find(id), id not in budget.held
        weight = gravity(still_open) if still_open else 0.0
        if still_open:
            admitted = budget.admits(
                id, weight, receiver.weekly_budget or 0, clock, still_open.severity == "critical"
            )
        else:
            admitted = (ended := self.problems.whole(id)) is not None and ended.severity == "critical"
        if not admitted and (is_new or id in budget.entries) and (problem := self.problem(id)):
            budget.enter(problem, weight, receiver.digest_hour, clock)
            self.problems.note(id, receiver.label, "digest")
        self.receiver_changed(outbox)
        return admitted

    def _follow_budget(self, outbox: Outbox, update: Update, now: int) -> None:
        budget, held = outbox.budget, set(outbox.budget.held)
        for merged in update.merged:
            if whole := self.problems.id_of(merged):
                held.update([whole] * (merged in held))
                budget.merge(merged, whole)
        for problem in update.changed:
            if problem.id in held and (problem.id in budget.paged or self._is_in_budget(outbox, problem.id)):
                incidents = (self._incidents.get(alert.id) for alert in problem.alerts)
                self._offer_open([outbox], now, filter(None, incidents))
            elif problem.id in budget.paged:
                budget.paged[problem.id] = gravity(problem)
        for resolved, weight in update.resolved:
            if resolved.id in budget.entries and (told := self.problem(resolved.id)):
                budget.enter(told, weight, outbox.receiver.digest_hour, update.time)
            budget.end(resolved.id, weight, update.time)
        if budget.paged or update.resolved or update.merged:
            self.receiver_changed(outbox)


def _is_wanted(incident: Incident, receiver: Receiver) -> bool:
    return receiver.wants(incident.firing) or (bool(incident.escalated) and receiver.wants(incident.current))
