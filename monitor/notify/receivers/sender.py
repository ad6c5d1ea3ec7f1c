"""What a worker needs from any kind of receiver."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Generic, TypeVar

from monitor.config.alerts import Receiver
from monitor.config.settings import Settings
from monitor.core.delivery import Outcome
from monitor.core.events import Event
from monitor.notify.notification import Notification

Kind = TypeVar("Kind", bound=Receiver)


class Undelivered(Exception):
    """A failed attempt. Its text is logged and shown, so it holds no address and no reply."""

    outcome: Outcome = "failed"

    def __init__(
        self, cause: str, *, perhaps_arrived: bool = False, retry_after: float = 0.0, gone: bool = False
    ) -> None:
        super().__init__(cause)
        self.perhaps_arrived = perhaps_arrived
        self.retry_after = retry_after
        self.gone = gone


class Rejected(Undelivered):
    """The receiver is up, and objects to this notification."""

    outcome = "rejected"


class Sender(Generic[Kind]):
    """Used by one thread. Times are in seconds."""

    spacing = 0.0
    """The least time between two notifications."""
    burst = 1
    """After a quiet time, this many may go without it."""
    most: int | None = None
    """The most events in one notification."""
    divisible = True
    """Whether a rejected notification is worth trying in halves."""
    rejection_pause = 60.0
    withdraws = True
    """Whether its open alerts are closed at once when it is removed, or when they truly end."""

    def __init__(self, receiver: Kind, settings: Settings) -> None:
        self.receiver = receiver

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
