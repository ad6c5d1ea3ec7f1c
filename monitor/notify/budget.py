"""A receiver's weekly budget: the gravest problems page, and the rest wait for a daily digest.

A problem pages once it ranks among as many of the recent ones as the budget would have paid for. Pages
that were saved lower that bar, and pages that were overspent raise it. What is critical always
pages, and is paid for like the rest. All times are event times.
"""

from datetime import datetime

import msgspec

from monitor.core.clock import DAY, HOUR, NEVER, WEEK, to_datetime
from monitor.core.events import Severity
from monitor.core.problems import Problem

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
        """Judge an open problem, which may be judged again when it is graver."""
        if problem in self.paged:
            self.paged[problem] = gravity
            return True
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

    def enter(self, problem: Problem, gravity: float, hour: int, now: int) -> None:
        """Put a problem into the next digest, or bring its entry up to date."""
        if not self.entries:
            self.due = now - (now - hour * HOUR) % DAY + DAY
        fields = (getattr(problem, name) for name in DigestEntry.__struct_fields__)
        self.entries[problem.id] = gravity, DigestEntry(*fields)

    def merge(self, problem: str, into: str) -> None:
        """What has paged pages on, at no further cost."""
        self.held.pop(problem, None)
        self.entries.pop(problem, None)
        if problem in self.paged:
            self.paged[into] = self.paged.pop(problem)
            self.held.pop(into, None)
            self.entries.pop(into, None)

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
