"""Logging in to a `Server`, and OAuth 2.0 tokens. Apart from the settings, as httpx is slow to import."""

import logging
import ssl
import threading
from collections.abc import Callable, Generator
from functools import partial
from typing import Annotated
from urllib.parse import quote_plus

import httpx
import msgspec

from monitor.config.server import OAuth, Server
from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.errors import MonitorError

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


def ask(login: OAuth, trust: ssl.SSLContext, seconds: float, setting: str) -> Grant:
    """The client credentials grant of RFC 6749."""
    url = httpx.URL(login.token_url.reveal())
    endpoint = f"the token endpoint at {url.netloc.decode()}"
    form = {"grant_type": "client_credentials", "scope": login.scope, "audience": login.audience}
    client = quote_plus(login.client_id), quote_plus(login.client_secret.reveal())
    try:
        given = {name: value for name, value in form.items() if value}
        response = httpx.post(url, data=given, auth=client, verify=trust, timeout=seconds)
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


def http_client(server: Server, what: str) -> httpx.Client:
    """Its `base_url` has neither login nor query, so messages may show it."""
    headers = {name: value.reveal() for name, value in server.headers.items()}
    if server.token:
        headers["Authorization"] = f"Bearer {server.token.reveal()}"
    login = (server.username, server.password.reveal()) if server.username and server.password else None
    try:
        url = httpx.URL(server.url.reveal())
        trust, tokens = _trust(server), None
        if server.oauth:
            provider = _trust(server)
            provider.load_default_certs()  # a server with a private authority often has a public provider
            tokens = Tokens(partial(ask, server.oauth, provider, server.timeout / SECOND, "oauth"))
    except httpx.InvalidURL:
        raise MonitorError(f"the url of {what} is not valid") from None
    except OSError as error:
        files = " or ".join(str(file) for file in (server.ca, server.certificate, server.key) if file)
        raise MonitorError(f"cannot use the certificate {files}: {error.strerror}") from None
    return httpx.Client(
        base_url=url.copy_with(userinfo=b"", query=None),
        params=url.params,
        headers=headers,
        auth=tokens or login or ((url.username, url.password) if url.userinfo else None),
        verify=trust,
        timeout=server.timeout / SECOND,
    )


def _trust(server: Server) -> ssl.SSLContext:
    trust = ssl.create_default_context(cafile=server.ca)
    if server.certificate:
        trust.load_cert_chain(server.certificate, server.key)
    return trust
