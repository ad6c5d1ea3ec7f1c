"""Posting to an address that is a secret."""

import logging
import ssl
import time
from collections.abc import Mapping
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import TypeVar
from urllib.parse import quote

import httpx
import msgspec

from monitor.config.alerts import HttpReceiver
from monitor.core.clock import SECOND
from monitor.notify.receivers.sender import Rejected, Sender, Undelivered

LONGEST_RETRY_AFTER = 3600.0
_LINK_LENGTH = 1400
_OBJECTIONS = (400, 413, 422)
_UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)

Kind = TypeVar("Kind", bound=HttpReceiver)

# httpx logs each request's URL, and httpcore its host and the reply's headers.
_posting = ContextVar("posting", default=False)
for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy", "httpcore.socks"):
    logging.getLogger(_name).addFilter(lambda record: not _posting.get())


class HttpSender(Sender[Kind]):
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


def safe_link(url: str | None) -> str | None:
    """A web address with nothing in it that a chat could read as markup; None for anything else."""
    link = quote(url or "", safe="%/:?#[]@!$&'()*+,;=")
    return link if link.startswith(("http://", "https://")) and len(link) <= _LINK_LENGTH else None


def safe_links(links: Mapping[str, str | None]) -> dict[str, str]:
    return {label: link for label, url in links.items() if (link := safe_link(url))}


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
