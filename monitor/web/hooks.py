"""What the HTTP server asks of the daemon. Every call comes from one of the server's threads."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from monitor.core.delivery import Notice, Silence, Standing
from monitor.core.events import Event
from monitor.core.feedback import ChangeMarker, Judgement, Verdict
from monitor.core.matcher import Matcher
from monitor.core.problems import Problem
from monitor.core.scores import Description


@dataclass(frozen=True, slots=True)
class Health:
    live: bool
    """False if only a restart would help."""
    ready: bool
    """True while current points are being scored."""
    detail: str = ""


class Alerting(Protocol):
    @property
    def trial(self) -> bool:
        """No receiver is configured, so notifications are only recorded."""

    def silence(self, matcher: Matcher, duration: int, comment: str, starts_at: int | None, /) -> Silence: ...

    def unsilence(self, silence_id: str, /) -> bool: ...

    def silences(self) -> Sequence[Silence]:
        """Those in force or scheduled."""

    def notices(self, about: Iterable[str] = (), /) -> Sequence[Notice]:
        """The latest lines of the notification log, newest first: all, or those about some ids."""

    def failing(self) -> dict[str, str]:
        """The receivers whose last attempt failed, and why."""

    def problems(self) -> Sequence[Problem]:
        """The open ones and the recent ones."""

    def standings(self, alerts: Iterable[str], /) -> dict[str, Standing]: ...


class Feedback(Protocol):
    def verdicts(self, key: str | None = None, /) -> list[Verdict]:
        """All, or those about one series."""

    def changes(self, key: str | None = None, /) -> list[ChangeMarker]: ...

    def alerts_of(self, id: str, /) -> list[Event]:
        """The latest event of an alert, or of each of a problem's alerts."""

    def judge(
        self, alerts: list[Event], judgement: Judgement, comment: str, problem: str | None, /
    ) -> list[Verdict]: ...

    def missed(self, matcher: str, at: datetime, comment: str, /) -> Verdict:
        """Raises LookupError if no series matches."""

    def mark(self, matcher: str, at: datetime | None, note: str, /) -> ChangeMarker: ...

    def complaint_about(self, matcher: str, /) -> str | None:
        """A sentence with the nearest name, if the matcher selects nothing."""

    def withdraw(self, id: str, /) -> None: ...


@dataclass(frozen=True, slots=True)
class Hooks:
    health: Callable[[], Health]
    describe: Callable[[str], Description | None]
    relearn: Callable[[Matcher], int]
    """Forgets the matching units, and returns how many there were."""
    alerting: Alerting
    gather: Callable[[bytes], tuple[list[bytes], bool]] | None = None
    """Puts a question to every replica's `Server.answer`. Gives the answers, and whether all have come."""
    feedback: Feedback | None = None
