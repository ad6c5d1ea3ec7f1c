"""What a worker needs from any kind of receiver."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, Generic, TypeVar

from monitor.config.alerts import Receiver
from monitor.config.settings import Settings
from monitor.core.delivery import Outcome
from monitor.core.events import Event
from monitor.notify.notification import Notification

Kind = TypeVar("Kind", bound=Receiver)


@dataclass(eq=False)
class Undelivered(Exception):
    """A failed attempt. Its text is logged and shown, so it holds no address and no reply."""

    cause: str
    perhaps_arrived: bool = False
    retry_after: float = 0.0
    gone: bool = False
    outcome: ClassVar[Outcome] = "failed"


class Rejected(Undelivered):
    """The receiver is up, and objects to this notification."""

    outcome = "rejected"


@dataclass
class Sender(Generic[Kind]):
    """Used by one thread. Times are in seconds."""

    receiver: Kind
    settings: Settings

    spacing = 0.0
    """The least time between two notifications."""
    burst = 1
    """After a quiet time, this many may go without it."""
    most: ClassVar[int | None] = None
    """The most events in one notification."""

    def fit(self, events: Iterable[Event]) -> int:
        """How many of these events, from the first, go in one notification."""
        return sum(1 for _ in islice(events, self.most))

    def send(self, notification: Notification) -> None:
        """Raises Undelivered."""
        raise NotImplementedError

    def close(self) -> None:
        """Free connections."""

    @staticmethod
    def attempt(send: Callable[[Notification], None], notification: Notification) -> Undelivered | None:
        try:
            send(notification)
        except Undelivered as error:
            return error
        except Exception as error:  # its text may quote a secret. The alert that caused it is set aside
            return Rejected(f"unexpected {type(error).__name__}", perhaps_arrived=True)
        return None
