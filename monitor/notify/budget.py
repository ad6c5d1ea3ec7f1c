"""A receiver's weekly budget: the gravest problems page, and the rest wait for a daily digest.

A problem pages once it ranks among as many of the recent ones as the budget would have paid for. Pages
that were saved lower that bar, and pages that were overspent raise it. What is critical always
pages, and is paid for like the rest. All times are event times.
"""

from datetime import datetime
from typing import TYPE_CHECKING

import msgspec

from monitor.config.alerts import Receiver
from monitor.core.clock import DAY, HOUR, NEVER, WEEK, to_datetime
from monitor.core.events import SEVERITIES, Severity
from monitor.notify.incidents import Incident
from monitor.problems import Update, severity

if TYPE_CHECKING:
    from monitor.notify.dispatch import Dispatcher

_MEMORY = 4 * WEEK
_LEAST_SPAN = 2 * DAY
_MOST_KEPT = 2000


class DigestEntry(msgspec.Struct, frozen=True):
    id: str
    title: str
    status: str
    severity: Severity
    size: int
    starts_at: datetime
    ends_at: datetime | None
    url: str | None


class Digest(msgspec.Struct, frozen=True):
    at: datetime
    problems: list[DigestEntry]
    """The gravest first."""


class Budget(msgspec.Struct, omit_defaults=True):
    since: int = NEVER
    credit: float = 0.0
    """Pages earned and not spent, at `credited_at`."""
    credited_at: int = NEVER
    history: list[tuple[int, float]] = []
    """When each problem ended, and the gravity that it reached."""
    paged: dict[str, float] = {}
    held: dict[str, float] = {}
    """The open problems that have paged and those that have not, with their gravities."""
    entries: dict[str, tuple[float, DigestEntry]] = {}
    due: int = NEVER
    digests: list[Digest] = []
    """Made, and not yet delivered."""

    def admits(self, problem: str, gravity: float, weekly: int, now: int, critical: bool = False) -> bool:
        """Judge an open problem that has not paged. It may be judged again when it is graver."""
        if self.since == NEVER:
            self.since = self.credited_at = now
        self.held.pop(problem, None)
        credit = min(weekly, self.credit + weekly * (now - self.credited_at) / WEEK)
        rivals = [*self.history, *((now, each) for each in (*self.paged.values(), *self.held.values()))]
        rivals = [(time, each) for time, each in rivals if now - time <= _MEMORY]
        span = min(max(now - self.since, _LEAST_SPAN), _MEMORY)
        graver = sum(each > gravity for _, each in rivals) + sum(each == gravity for _, each in rivals) / 2
        lately = max(WEEK, _MEMORY // weekly)  # a record comes about once in any such time
        is_record = all(each < gravity for time, each in rivals if now - time <= lately)
        if critical or is_record or graver + 0.5 < (weekly + 2 * credit) * span / WEEK:
            self.credit, self.credited_at = max(credit - 1, -3 * weekly), now
            self.paged[problem] = gravity
            self.entries.pop(problem, None)
            return True
        self.held[problem] = gravity
        return False

    def pages(self, incident: Incident, receiver: Receiver, owner: "Dispatcher") -> bool:
        """If not, its problem is in the digest. An alert about the monitor itself has none, and pages."""
        id = owner.problems.id_of(incident.problem)
        return not id or id in self.paged or (id not in self.held and self._judge(id, receiver, owner))

    def lists(self, incident: Incident, receiver: Receiver, owner: "Dispatcher") -> bool:
        """A receiver that takes warnings finds in its digest what is too slight to be sent to it."""
        id, least = owner.problems.id_of(incident.problem), min(receiver.takes, key=SEVERITIES.index)
        is_slight = incident.current.severity == "info" and least == "warning"
        if not (id and is_slight and receiver.selects(incident.firing)) or id in self.paged:
            return False
        if id not in self.entries and incident.withheld.get(receiver.label) != "digest":
            self._enter(id, 0.0, receiver, owner)
        return True

    def follow(self, update: Update, receiver: Receiver, owner: "Dispatcher") -> list[str]:
        """Gives the alerts of the problems that were held back, and now page."""
        held, alerts = set(self.held), []
        for merged in update.merged:
            if whole := owner.problems.id_of(merged):
                held.update([whole] * (merged in held))
                self._drop(merged)
                if merged in self.paged:  # what has paged pages on, at no further cost
                    self.paged[whole] = self.paged.pop(merged)
                    self._drop(whole)
        for problem in update.changed:
            if problem.id in held and (problem.id in self.paged or self._judge(problem.id, receiver, owner)):
                alerts += [alert.id for alert in problem.alerts]
            elif problem.id in self.paged:
                self.paged[problem.id] = severity.gravity(problem)
        for resolved, gravity in update.resolved:
            if resolved.id in self.entries:
                self._enter(resolved.id, gravity, receiver, owner)
            self.end(resolved.id, gravity, update.time)
        return alerts

    def end(self, problem: str, gravity: float, now: int) -> None:
        if self.paged.pop(problem, None) is None and self.held.pop(problem, None) is None:
            return
        self.history = [each for each in self.history if now - each[0] <= _MEMORY] + [(now, gravity)]
        if len(self.history) > _MOST_KEPT:
            self.history.remove(min(self.history, key=lambda each: each[1]))

    def close_digest(self, now: int) -> bool:
        """True if a digest has become due."""
        if not self.entries or now < self.due:
            return False
        ranked = sorted(self.entries.values(), key=lambda entry: -entry[0])
        self.digests.append(Digest(to_datetime(self.due), [entry for _, entry in ranked]))
        self.entries = {}
        return True

    def _judge(self, id: str, receiver: Receiver, owner: "Dispatcher") -> bool:
        """A problem that is over before it is first offered can only go into the digest, unless critical."""
        problem, is_new = owner.problems.find(id), id not in self.held
        gravity = severity.gravity(problem) if problem else 0.0
        known = problem or owner.problem(id)
        pages = known is not None and known.severity == "critical"
        if problem:
            pages = self.admits(id, gravity, receiver.weekly_budget or 0, owner.tracker.time, pages)
        if not pages and (is_new or id in self.entries):
            self._enter(id, gravity, receiver, owner)
        return pages

    def _enter(self, id: str, gravity: float, receiver: Receiver, owner: "Dispatcher") -> None:
        """Put a problem into the next digest, or bring its entry up to date."""
        if problem := owner.problem(id):
            if not self.entries:
                self.due = owner.tracker.time + DAY - (owner.tracker.time - receiver.digest_hour * HOUR) % DAY
            self.entries[id] = gravity, msgspec.convert(problem, DigestEntry, from_attributes=True)

    def _drop(self, id: str) -> None:
        self.held.pop(id, None)
        self.entries.pop(id, None)
