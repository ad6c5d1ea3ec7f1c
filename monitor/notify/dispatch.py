"""Which receivers hear of which incidents."""

import logging
from collections.abc import Callable, Iterable
from itertools import count

from msgspec.structs import replace

from monitor.config.alerts import Receiver, Trial
from monitor.config.settings import Settings
from monitor.core.clock import MINUTE, NEVER, SECOND, from_datetime, to_datetime
from monitor.core.delivery import Logged, Outcome, Silence, Standing
from monitor.core.events import Event, graver
from monitor.core.problems import Problem
from monitor.core.sightings import HELD
from monitor.notify.incidents import Incident
from monitor.notify.log import NotificationLog
from monitor.notify.outbox import Outbox
from monitor.notify.pace import ReceiverState
from monitor.notify.silences import Silences
from monitor.notify.state import Progress, State
from monitor.problems import Update

_SETTLE = 2 * SECOND
"""History that is still being produced lets the reader catch up for a moment, again and again."""
_RACING = MINUTE
"""An event clock that gains this much within `_SETTLE` is running through history."""

logger = logging.getLogger(__name__)


class Dispatcher:
    """Holds every open or undelivered incident. Not thread-safe.

    An open incident is offered again whenever what kept it from a receiver may have gone: a silence, a
    full outbox, the routing, its severity or the weekly budget.
    """

    def __init__(self, settings: Settings, state: State, now: int) -> None:
        self._settings, self.state, self._started = settings, state, to_datetime(now)
        self.tracker, self.problems, self._incidents = state.tracker, state.tracker.register, state.incidents
        self.on_no_data: Callable[[list[Event]], None] = lambda events: None
        """Hears of the alerts that the tracker decides, and no scorer."""
        self.log, self.silences = NotificationLog(state), Silences(state, now)
        self._held = {id: now for id, incident in self._incidents.items() if incident.held}
        """Since when each old incident has waited for its end, or for the history to run out without one."""
        self._calm_since, self._calm_clock = now, NEVER
        self._overflowed: set[Outbox] = set()
        self.outboxes: dict[str, Outbox] = {}
        self.retired: list[Outbox] = []
        """Receivers that were removed, while they are still owed an end."""
        self._restore(sorted(self._incidents.values(), key=lambda each: each.fired), now)

    def open_incidents(self) -> list[Event]:
        ongoing = (incident for incident in self._incidents.values() if not incident.resolved)
        return [i.firing if i.firing.problem else replace(i.firing, problem=i.problem) for i in ongoing]

    def problem(self, id: str) -> Problem | None:
        problem = self.problems.whole(id)
        return problem and replace(problem, url=self._settings.http.problem_url(problem.id))

    def standings(self, alerts: Iterable[str]) -> dict[str, Standing]:
        found = {id: each for id in alerts if (each := self.problems.standing(id))}
        for id, outcomes in self.log.outcomes(found).items():
            notified: dict[str, str] = {name: each for name, each in outcomes.items() if each != "unrouted"}
            found[id] = replace(found[id], notified=notified)
        return found

    def admit(self, records: Iterable[Logged], now: int, hurry: bool = False) -> None:
        """Take in the next records of the log. In a hurry, none waits for the slowest shard."""
        faults, others = [], []
        for record in records:
            if isinstance(record, Event) and record.kind == "pipeline":
                faults.append(replace(record, problem=record.id))
            else:
                others.append(record)
        self._each(faults, self._take, now)
        try:
            self._feed(others)
        except Exception:  # find the record that did it
            self._each(others, lambda record: self._feed([record]))
        self.apply(self.tracker.advance(hurry), now)
        self.close_digests(self.tracker.time)

    def apply(self, updates: Iterable[Update], now: int) -> None:
        changed: dict[str, None] = {}
        self._each(updates, self._apply, changed, now)
        for outbox in (*self.outboxes.values(), *self.retired):
            outbox.review(changed, now)

    def close_digests(self, clock: int) -> None:
        for outbox in self.outboxes.values():
            if outbox.budget.close_digest(clock):
                self.state.advance()

    def tick(self, progress: Progress, now: int) -> None:
        room = self._settings.limits.undelivered_alerts // 2
        drained = {outbox for outbox in self._overflowed if len(outbox.queue) <= room}
        self._overflowed -= drained
        if self.silences.refresh(now, progress, self.tracker.time) or drained:
            self.review(now)
        is_racing = progress.clock - self._calm_clock > _RACING
        if progress.clock < self.state.head.first_start and (is_racing or not progress.caught_up):
            self._calm_since, self._calm_clock = now, progress.clock
        elif now - self._calm_since >= _SETTLE:
            self._each([id for id, since in self._held.items() if now - since >= _SETTLE], self._let_go, now)

    def review(self, now: int) -> None:
        """Take back what the silences cover, and offer again all that is open."""
        self.log.turn()
        muted = set()
        for outbox in self.outboxes.values():
            for incident in outbox.unsent():
                if silence := self.silences.cover(incident.firing):
                    outbox.mute(incident)
                    self._withhold(incident, outbox, *_silenced(silence), now)
                    muted.add(incident.id)
        self.log.counts.update(("alerts_withheld", "silenced") for _ in muted)
        self._offer_open(self._incidents, now)

    def configure(self, settings: Settings, now: int) -> None:
        """Adopt the receivers. What one has been told, it hears the end of, whatever the routing is now."""
        self._settings = settings
        self.tracker.reconfigure(settings)
        given = settings.alerts.all_receivers() or [Trial()]
        receivers = {f"{receiver.destination}/{receiver.label}": receiver for receiver in given}
        removed, added = [each for key, each in self.outboxes.items() if key not in receivers], []
        outboxes = {}
        for key, receiver in receivers.items():
            renamed = next((old for old in removed if old.key.startswith(receiver.destination)), None)
            if not (outbox := self.outboxes.get(key) or renamed):
                added.append(outbox := Outbox(key, receiver, ReceiverState(), self))
            removed = [old for old in removed if old is not outbox]
            outbox.configure(key, receiver)
            outboxes[key] = outbox
        self.outboxes, self.state.receivers = outboxes, {key: o.pace.state for key, o in outboxes.items()}
        for outbox in removed:
            self._retire(outbox, added, now)
        self.state.advance()
        self._overflowed.clear()
        self.review(now)

    def _restore(self, stored: list[Incident], now: int) -> None:
        self._order = count(max((max(each.fired, each.ended) for each in stored), default=0) + 1)
        self.tracker.adopt(_without_problems(each for each in stored if not self.problems.id_of(each.id)))
        known = {each.destination: each for each in self._settings.alerts.all_receivers()}
        for key in sorted({key for incident in stored for key in incident.legs}.union(self.state.receivers)):
            destination, _, name = key.partition("/")
            receiver = known.get(destination) or Receiver(name=name)
            self.outboxes[key] = Outbox(key, receiver, self.state.receivers.get(key, ReceiverState()), self)
            self.outboxes[key].restore([incident for incident in stored if key in incident.legs], now)
        self.configure(self._settings, now)
        while self.retired:  # their addresses are secrets, and were never stored
            self.retired.pop().abandon("a receiver was removed during a restart")

    def _retire(self, outbox: Outbox, heirs: list[Outbox], now: int) -> None:
        """What it has not heard the end of goes to the receivers that take its place."""
        owed = [incident for incident in outbox.incidents.values() if not incident.legs[outbox.key].done]
        for budget in (heir.budget for heir in heirs if not heir.receiver.per_alert):
            budget.digests += outbox.budget.digests
            budget.entries |= outbox.budget.entries
            budget.due = max(budget.due, outbox.budget.due)
        outbox.retire(now)
        self.retired.append(outbox)
        self.log.turn()
        for incident in sorted(owed, key=lambda each: each.fired):
            self._offer(incident, heirs, now)

    def _each(self, items: Iterable[object], act: Callable[..., object], *more: object) -> None:
        """One item that cannot be handled must not hold up the rest for ever."""
        for item in items:
            try:
                act(item, *more)
            except Exception:
                self.log.counts["alerts_withheld", "unreadable"] += 1
                logger.exception("a record of the event log is skipped; please report this")

    def _feed(self, records: list[Logged]) -> None:
        self.tracker.feed(records)
        for record in records:
            for sighting in () if isinstance(record, Event) else record.items:
                if sighting[1] == HELD:
                    self.log.held_back(sighting[2], sighting[0])

    def _apply(self, update: Update, changed: dict[str, None], now: int) -> None:
        changed |= {problem.id: None for problem in update.changed}
        self.close_digests(update.time)
        self.log.counts["problems",] += update.opened
        for outbox in self.outboxes.values():
            if outbox.receiver.weekly_budget:
                self._offer_open(outbox.budget.follow(update, outbox.receiver, self), now)
        self._each(update.events, self._take, now)
        if stops := [event for event in update.events if event.kind == "no_data"]:
            self.on_no_data(stops)
        for problem in update.escalated:
            severity = self.problems.derived(problem.id)
            unruled = (alert.id for alert in problem.alerts if not alert.ruled and alert.ends_at is None)
            for incident in filter(None, map(self._incidents.get, unruled)):
                if graver(incident.current.severity, severity) != incident.current.severity:
                    incident.escalated = severity
                    self._offer_open([incident.id], now)
                    self.state.touch(incident)

    def _take(self, event: Event, now: int) -> None:
        incident, http = self._incidents.get(event.id), self._settings.http
        if incident and (event.status == "firing" or incident.resolved):
            return
        if not (url := event.url or (incident and incident.firing.url)):
            url = http.base_url if event.kind == "pipeline" else http.incident_url(event.series, event.id)
        event = replace(event, url=url, late=event.late or event.at < self._started)
        if incident:
            return self._end(incident, event, now)
        incident, is_old = Incident(event, next(self._order)), self._is_old(event)
        if event.status == "firing":
            if is_old:
                incident.held, self._held[event.id] = True, now
            return self._route(incident, now)
        incident.resolved, incident.ended = event, incident.fired
        for outbox in self.outboxes.values():  # its start is unknown here, and may have been sent
            if not is_old and outbox.receiver.wants(event):
                outbox.add(incident, now, told=True)
        self.state.touch(incident)

    def _end(self, incident: Incident, event: Event, now: int) -> None:
        incident.resolved, incident.ended = event, next(self._order)
        for outbox in (*self.outboxes.values(), *self.retired):
            if outbox.key in incident.legs:
                outbox.end(incident, now)
        if incident.held and self._is_old(event):
            del self._held[event.id]
            self.log.counts["alerts_withheld", "too_old"] += 1
        elif incident.held:
            self._let_go(event.id, now)
        self.state.touch(incident)

    def _is_old(self, event: Event) -> bool:
        """A new deployment reads history, and must page only for what is recent or still going on."""
        since = self.state.head.first_start - self._settings.alerts.max_age
        return from_datetime(event.ends_at or event.at) < since

    def _let_go(self, id: str, now: int) -> None:
        del self._held[id]
        self._incidents[id].held = False
        self._route(self._incidents[id], now)

    def _route(self, incident: Incident, now: int) -> None:
        """Its first offer."""
        self._offer(incident, self.outboxes.values(), now)
        if not incident.legs:
            if "silenced" in (reasons := set(incident.withheld.values())):
                self.log.counts["alerts_withheld", "silenced"] += 1
            elif reasons == {"unrouted"} and incident.current.severity != "info":
                self.log.counts["alerts_withheld", "unrouted"] += 1

    def _offer_open(self, ids: Iterable[str], now: int) -> None:
        incidents = filter(None, map(self._incidents.get, ids))
        still_open = sorted((i for i in incidents if not i.resolved), key=lambda each: each.fired)
        self._each(still_open, self._offer, self.outboxes.values(), now)

    def _offer(self, incident: Incident, outboxes: Iterable[Outbox], now: int) -> None:
        silence = self.silences.cover(incident.firing)
        for outbox in outboxes:
            if outbox.key in incident.legs:
                if silence or not outbox.resume(incident, now):
                    continue
            elif hindrance := self._hindrance(incident, outbox, silence):
                self._withhold(incident, outbox, *hindrance, now)
                continue
            else:
                outbox.add(incident, now)
            incident.withheld.pop(label := outbox.receiver.label, None)
            self.log.record(label, "queued", incident, now)
            self.state.touch(incident)

    def _hindrance(
        self, incident: Incident, outbox: Outbox, silence: Silence | None
    ) -> tuple[Outcome, str] | None:
        """The stages, in their order."""
        receiver = outbox.receiver
        if incident.held:
            return "too_old", "it began long before the first start"
        if not (receiver.wants(incident.firing) or (incident.escalated and receiver.wants(incident.current))):
            if receiver.weekly_budget and not silence and outbox.budget.lists(incident, receiver, self):
                return "digest", "it is only info"
            if not receiver.selects(incident.firing):
                return "unrouted", "the receiver's matchers leave it out"
            alert, severity = self.problems.alerts.get(incident.id), incident.current.severity
            if alert and alert.course.excused and severity == "info":
                return "verdict", "a problem like it was marked wrong"
            return "unrouted", f"the receiver does not take {severity} alerts"
        if silence:
            return _silenced(silence)
        if receiver.weekly_budget and not outbox.budget.pages(incident, receiver, self):
            return "digest", "graver problems use the weekly budget"
        if len(outbox.queue) >= self._settings.limits.undelivered_alerts:
            if outbox not in self._overflowed:
                text = "alerts are refused: limits.undelivered_alerts is reached"
                logger.error(text, extra={"receiver": receiver.label})
            self._overflowed.add(outbox)
            return "refused", "the receiver's queue is full"
        return None

    def _withhold(self, incident: Incident, outbox: Outbox, outcome: Outcome, why: str, now: int) -> None:
        if incident.withheld.get(label := outbox.receiver.label) != outcome:
            incident.withheld[label] = outcome
            self.log.record(label, outcome, incident, now, why)
            if outcome == "refused":
                self.log.counts["alerts_refused", label, "undelivered_alerts"] += 1
            self.state.touch(incident)


def _silenced(silence: Silence) -> tuple[Outcome, str]:
    return "silenced", f"silence {silence.id}: {silence.matcher}"


def _without_problems(incidents: Iterable[Incident]) -> list[Event]:
    """Open alerts that were stored in format 1. Those that were sent as one storm are one problem."""
    return [
        replace(each.firing, problem=next((leg.group for leg in each.legs.values() if leg.group), each.id))
        for each in incidents
        if not (each.resolved or each.firing.problem or each.firing.kind == "pipeline")
    ]
