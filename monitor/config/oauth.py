"""Bearer tokens from an OAuth 2.0 token endpoint, renewed before they expire."""

import logging
import ssl
import threading
from collections.abc import Callable, Generator
from typing import Annotated
from urllib.parse import quote_plus

import httpx
import msgspec

from monitor.config.alerts import check_url
from monitor.config.types import Secret, Section
from monitor.core.clock import NEVER, SECOND, steady_clock

log = logging.getLogger(__name__)

_RENEW_AFTER = 0.5
"""Of a token's life. The rest is the time that an outage of the endpoint may last unnoticed."""
_RETRY_PAUSE = 2 * SECOND


class NoToken(httpx.TransportError):
    """To an HTTP client this is a connection that failed."""


class Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0, lt=1e12)] = 300


class _Refusal(msgspec.Struct):
    error: Annotated[str, msgspec.Meta(pattern=r"\A[a-z_]{1,40}\Z")]
    """One of OAuth's codes. The description beside it is not shown, since it may quote the secret."""


class OAuth(Section, frozen=True, kw_only=True):
    token_url: Secret
    client_id: str
    client_secret: Secret
    scope: str | None = None
    audience: str | None = None

    def __post_init__(self) -> None:
        check_url(self.token_url, "token_url")

    def ask(self, trust: ssl.SSLContext, seconds: float, setting: str) -> Grant:
        """The client credentials grant of RFC 6749."""
        url = httpx.URL(self.token_url.reveal())
        endpoint = f"the token endpoint at {url.netloc.decode()}"
        form = {"grant_type": "client_credentials", "scope": self.scope, "audience": self.audience}
        login = quote_plus(self.client_id), quote_plus(self.client_secret.reveal())
        try:
            response = httpx.post(
                url, data={k: v for k, v in form.items() if v}, auth=login, verify=trust, timeout=seconds
            )
        except httpx.RequestError as error:
            raise NoToken(f"cannot reach {endpoint}: {str(error) or type(error).__name__}") from None
        try:
            if response.is_success:
                return msgspec.json.decode(response.content, type=Grant, strict=False)
            cause = msgspec.json.decode(response.content, type=_Refusal).error
        except (ValueError, RecursionError):
            cause = "no token"
        raise NoToken(f"{endpoint} answered {response.status_code} with {cause}; check `{setting}`")


class Tokens(httpx.Auth):
    def __init__(self, fetch: Callable[[], Grant]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._token = self._fault = ""
        self._asked_at = self._renew_at = self._expires_at = NEVER

    def current(self) -> str:
        with self._lock:
            if (now := steady_clock()) >= self._renew_at:
                self._asked_at = now
                try:
                    grant = self._fetch()
                except NoToken as error:
                    self._fault, self._renew_at = error.args[0], steady_clock() + _RETRY_PAUSE
                    if self._token:
                        log.warning("%s", self._fault)
                else:
                    self._token, life = grant.access_token, int(grant.expires_in * SECOND)
                    self._renew_at, self._expires_at = now + int(life * _RENEW_AFTER), now + life
            if now >= self._expires_at:
                raise NoToken(self._fault)
            return self._token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        """A token may be revoked before its time, so one that is refused is renewed at once."""
        request.headers["Authorization"] = refused = f"Bearer {self.current()}"
        if (yield request).status_code == httpx.codes.UNAUTHORIZED:
            self._renew_at = min(self._renew_at, self._asked_at + _RETRY_PAUSE)
            request.headers["Authorization"] = f"Bearer {self.current()}"
            if request.headers["Authorization"] != refused:
                yield request
