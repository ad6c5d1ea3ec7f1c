"""What the HTTP server asks of the daemon. Every call comes from one of the server's threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from monitor.core.delivery import Notice, Silence
from monitor.core.matcher import Matcher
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

    def silence(self, matcher: Matcher, duration: int, comment: str, /) -> Silence: ...

    def unsilence(self, silence_id: str, /) -> bool: ...

    def silences(self) -> Sequence[Silence]:
        """Those in force."""

    def notices(self) -> Sequence[Notice]:
        """The latest notifications, newest first."""


@dataclass(frozen=True, slots=True)
class Hooks:
    health: Callable[[], Health]
    describe: Callable[[str], Description | None]
    relearn: Callable[[Matcher], int]
    """Forgets the matching units, and returns how many there were."""
    alerting: Alerting
    gather: Callable[[bytes], tuple[list[bytes], bool]] | None = None
    """Puts a question to every replica's `Server.answer`. Gives the answers, and whether all have come."""
