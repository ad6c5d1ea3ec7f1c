"""The stage that holds each receiver to its weekly budget."""

from collections.abc import Callable

from monitor.core.events import SEVERITIES
from monitor.core.problems import Problem
from monitor.notify.incidents import Incident
from monitor.notify.outbox import Outbox
from monitor.problems import Tracker, Update
from monitor.problems.severity import gravity


class Rationing:
    """Only for outboxes whose receivers have a budget."""

    def __init__(self, tracker: Tracker, problem: Callable[[str], Problem | None]) -> None:
        self._tracker, self._problems, self._problem = tracker, tracker.register, problem

    def pages(self, outbox: Outbox, incident: Incident) -> bool:
        """If not, its problem is in the digest. An alert about the monitor itself has none, and pages."""
        id, budget = self._problems.id_of(incident.problem), outbox.budget
        return not id or id in budget.paged or (id not in budget.held and self._judge(outbox, id))

    def lists(self, outbox: Outbox, incident: Incident) -> bool:
        """A receiver that takes warnings finds in its digest what is too slight to be sent to it."""
        receiver, id = outbox.receiver, self._problems.id_of(incident.problem)
        is_slight = (
            incident.current.severity == "info" and min(receiver.takes, key=SEVERITIES.index) == "warning"
        )
        if not (id and is_slight and receiver.selects(incident.firing)) or id in outbox.budget.paged:
            return False
        if id not in outbox.budget.entries and incident.withheld.get(receiver.label) != "digest":
            self._enter(outbox, id, 0.0)
        return True

    def follow(self, outbox: Outbox, update: Update) -> list[str]:
        """Gives the alerts of the problems that were held back, and now page."""
        budget, held, alerts = outbox.budget, set(outbox.budget.held), []
        for merged in update.merged:
            if whole := self._problems.id_of(merged):
                held.update([whole] * (merged in held))
                budget.merge(merged, whole)
        for problem in update.changed:
            if problem.id in held and (problem.id in budget.paged or self._judge(outbox, problem.id)):
                alerts += [alert.id for alert in problem.alerts]
            elif problem.id in budget.paged:
                budget.paged[problem.id] = gravity(problem)
        for resolved, weight in update.resolved:
            if resolved.id in budget.entries:
                self._enter(outbox, resolved.id, weight)
            budget.end(resolved.id, weight, update.time)
        return alerts

    def _judge(self, outbox: Outbox, id: str) -> bool:
        """A problem that is over before it is first offered can only go into the digest, unless critical."""
        budget, problem = outbox.budget, self._problems.find(id)
        is_new, weight = id not in budget.held, gravity(problem) if problem else 0.0
        if problem:
            weekly, critical = outbox.receiver.weekly_budget or 0, problem.severity == "critical"
            admitted = budget.admits(id, weight, weekly, self._tracker.time, critical)
        else:
            admitted = (ended := self._problems.whole(id)) is not None and ended.severity == "critical"
        if not admitted and (is_new or id in budget.entries):
            self._enter(outbox, id, weight)
        return admitted

    def _enter(self, outbox: Outbox, id: str, weight: float) -> None:
        if problem := self._problem(id):
            outbox.budget.enter(problem, weight, outbox.receiver.digest_hour, self._tracker.time)
