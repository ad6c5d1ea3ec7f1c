"""What a worker needs from any kind of receiver, and how to post to an address that is a secret."""

import logging
import ssl
import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from itertools import islice
from typing import ClassVar, Generic, TypeVar

import httpx
import msgspec

from monitor.config.alerts import HttpReceiver, Receiver
from monitor.config.settings import Settings
from monitor.core.clock import SECOND
from monitor.core.delivery import Outcome
from monitor.core.events import Event
from monitor.notify.notification import Notification

LONGEST_RETRY_AFTER = 3600.0
_OBJECTIONS = (400, 413, 422)
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)

Kind = TypeVar("Kind", bound=Receiver)
HttpKind = TypeVar("HttpKind", bound=HttpReceiver)

# httpx logs each request's URL, and httpcore its host and the reply's headers.
_posting = ContextVar("posting", default=False)
for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy", "httpcore.socks"):
    logging.getLogger(_name).addFilter(lambda record: not _posting.get())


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


class HttpSender(Sender[HttpKind]):
    @cached_property
    def _client(self) -> httpx.Client:
        headers = httpx.Headers({"content-type": "application/json", "user-agent": "anomaly-monitor"})
        headers.update({name: value.reveal() for name, value in self.receiver.headers.items()})
        return httpx.Client(headers=headers, timeout=self.receiver.timeout / SECOND)

    def post(self, document: object, headers: Mapping[str, str] | None = None, url: str = "") -> None:
        """As JSON. Only 2xx succeeds. Redirects are not followed, and the reply's body is not read."""
        body, token = msgspec.json.encode(document), _posting.set(True)
        try:
            url = url or self.receiver.url.reveal()
            with self._client.stream("POST", url, content=body, headers=headers) as reply:
                status, retry_after = reply.status_code, _seconds(reply.headers.get("retry-after", ""))
        except httpx.TransportError as error:
            raise Undelivered(_cause(error), perhaps_arrived=not isinstance(error, _UNSENT)) from None
        finally:
            _posting.reset(token)
        if not reply.is_success:
            raise (Rejected if status in _OBJECTIONS else Undelivered)(
                f"the receiver answered {status} {httpx.codes.get_reason_phrase(status)}".strip(),
                perhaps_arrived=status == httpx.codes.GATEWAY_TIMEOUT,
                retry_after=retry_after,
                gone=status == httpx.codes.GONE,
            )

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return 0.0
    return min(seconds, LONGEST_RETRY_AFTER) if seconds > 0 else 0.0


def _cause(error: httpx.TransportError) -> str:
    """Made only of fixed phrases: the errors' own texts may quote the address."""
    if isinstance(error, httpx.TimeoutException):
        return "cannot connect: timed out" if isinstance(error, _UNSENT) else "no answer in time"
    what = "cannot connect" if isinstance(error, _UNSENT) else "the connection broke"
    link: BaseException | None = error
    while link and not isinstance(link, OSError):
        link = link.__cause__ or link.__context__
    if isinstance(link, ssl.SSLError):
        return f"{what}: TLS failed ({link.reason})"
    return f"{what}: {getattr(link, 'strerror', None) or type(error).__name__}"
