"""The notification log: who was told what, who was not, and why.

Lines are only appended, and each is about one receiver and one problem. The page, the API and the counters
all read them. Not thread-safe.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from itertools import islice

from msgspec.structs import replace

from monitor.core.clock import HOUR, NEVER, SECOND, to_datetime
from monitor.core.delivery import Notice, Outcome
from monitor.core.text import clip
from monitor.notify.incidents import Incident
from monitor.notify.notification import TITLE_LENGTH, Notification, sentence
from monitor.notify.state import State

_KIND = "notice"
_LINES_KEPT, _IDS_KEPT = 10_000, 500_000
_IDS_A_LINE, _LINES_SHOWN = 1000, 200
_IDS_AN_ATTEMPT = 10_000
"""A line must fit in a Kafka message."""
_TOGETHER = 5 * SECOND
_ROUTINE = ("queued", "joined", "unrouted")
_FINAL = ("sent", "trial")
_ATTEMPTS = (*_FINAL, "failed", "rejected")


class NotificationLog:
    def __init__(self, state: State) -> None:
        self._state, self._lines, self._problems = state, state.lines, state.tracker.register
        self._number = max(self._lines, default=0)
        self._ids = sum(len(line.incidents) + len(line.ended) for line in self._lines.values())
        self._growing: dict[tuple, int] = {}
        self._failures: set[tuple[str, str, str]] = set()
        self._held_at: dict[str, int] = {}
        self.counts: Counter[tuple[str, ...]] = Counter()
        """By a metric's name and its label values."""
        self.failing: dict[str, str] = {}
        """The receivers whose last attempt failed, and why."""

    def record(self, receiver: str, outcome: Outcome, incident: Incident, now: int, why: str = "") -> None:
        """What a stage did with an alert. Those that meet the same fate at about one time share a line."""
        moment = now if outcome in ("joined", "capped") else now // _TOGETHER  # these must follow `queued`
        key = receiver, outcome, why, incident.problem, moment
        line = self._lines.get(number := self._growing.get(key, 0))
        if line and len(line.incidents) < _IDS_A_LINE:
            line.incidents.append(incident.firing.id)
            self._ids += 1
            return self._state.put(_KIND, number, line)
        if len(self._growing) > _LINES_KEPT:
            self.turn()
        title = clip(sentence(incident.firing), TITLE_LENGTH)
        at = to_datetime(now)
        self._append(Notice(at, receiver, outcome, title, [incident.id], [], why, incident.problem))
        self._growing[key] = self._number

    def turn(self) -> None:
        """Begin new lines, since alerts that have one may now meet another fate."""
        self._growing.clear()

    def held_back(self, series: str, time: int) -> None:
        """A verdict kept a point from alerting. There is no alert, so the line names the series."""
        if time - self._held_at.get(series, NEVER) > HOUR:
            title = f"{clip(series, 300)} was unusual"
            self._append(Notice(to_datetime(time), "", "verdict", title, [series], [], "it was marked wrong"))
        self._held_at[series] = time

    def attempted(self, receiver: str, outcome: Outcome, cause: str = "") -> None:
        self.counts["deliveries", receiver, "sent" if outcome in _FINAL else outcome] += 1
        if cause:
            self.failing[receiver] = cause
        else:
            self.failing.pop(receiver, None)

    def notified(
        self,
        receiver: str,
        outcome: Outcome,
        sent: Notification,
        now: int,
        cause: str = "",
        gone: Set = frozenset(),
    ) -> None:
        """An attempt. A retry that fails as before adds no line. The alerts in `gone` are not retried."""
        self.attempted(receiver, outcome, cause)
        if cause:
            if (failure := (receiver, sent.id, cause)) in self._failures:
                return
            if len(self._failures) > _LINES_KEPT:
                self._failures.clear()
            self._failures.add(failure)
        at = to_datetime(now)
        if sent.digest:
            self._append(Notice(at, receiver, outcome, sent.title, [], [], cause))
        for report in sent.reports:
            problem = report.first.problem or report.first.id
            events = [] if report.is_update else [event for event in report.events if event.id not in gone]
            for skipped in range(0, len(events) or 1, _IDS_AN_ATTEMPT):
                part = events[skipped : skipped + _IDS_AN_ATTEMPT]
                starts, ends = ([e.id for e in part if e.status == each] for each in ("firing", "resolved"))
                self._append(Notice(at, receiver, outcome, report.title, starts, ends, cause, problem))

    def outcomes(self, alerts: Iterable[str]) -> dict[str, dict[str, Outcome]]:
        """For each alert, the last word at each receiver. What was sent stays sent."""
        wanted = set(alerts)
        found: dict[str, dict[str, Outcome]] = defaultdict(dict)
        for line in self._lines.values():
            outcome = "failed" if line.outcome == "queued" and line.receiver in self.failing else line.outcome
            for id in wanted.intersection(line.incidents):
                if found[id].get(line.receiver) not in _FINAL:
                    found[id][line.receiver] = outcome
        return found

    def notices(self, about: Iterable[str] = ()) -> Iterator[Notice]:
        """The latest lines about these ids or, with none, of all that are not routine."""
        wanted = set(about)

        def is_shown(line: Notice) -> bool:
            if not wanted:
                return line.outcome not in _ROUTINE
            named = line.problem, self._problems.id_of(line.problem)
            return not all(map(wanted.isdisjoint, (named, line.incidents, line.ended)))

        for line in islice(filter(is_shown, reversed(self._lines.values())), _LINES_SHOWN):
            count = len({*line.incidents, *line.ended})
            yield replace(
                line,
                title=line.title if count < 2 or line.outcome in _ATTEMPTS else f"{count:,} alerts",
                problem=self._problems.id_of(line.problem) or line.problem,
                incidents=line.incidents[:_IDS_A_LINE],
                ended=line.ended[:_IDS_A_LINE],
                count=count,
            )

    def _append(self, line: Notice) -> None:
        self._number += 1
        self._lines[self._number] = line
        self._state.put(_KIND, self._number, line)
        self._ids += len(line.incidents) + len(line.ended)
        if line.incidents and line.receiver and line.outcome not in ("unrouted", "joined"):
            self._problems.note(line.problem, line.receiver, line.outcome)
        while len(self._lines) > _LINES_KEPT or self._ids > _IDS_KEPT:
            oldest = self._lines.pop(number := next(iter(self._lines)))
            self._ids -= len(oldest.incidents) + len(oldest.ended)
            self._state.put(_KIND, number, None)
