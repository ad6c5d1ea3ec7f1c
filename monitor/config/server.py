"""An HTTP server that the monitor asks for something, and how to log in to it."""

import ssl
from functools import partial
from pathlib import Path

import httpx
import msgspec

from monitor.config.alerts import check_headers, check_url
from monitor.config.oauth import OAuth, Tokens
from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import SECOND
from monitor.core.errors import MonitorError


class Server(Section, frozen=True, kw_only=True):
    url: Secret
    token: Secret | None = None
    username: str | None = None
    password: Secret | None = None
    oauth: OAuth | None = None
    headers: dict[str, Secret] = msgspec.field(default_factory=dict)
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    timeout: Duration = Duration(5 * SECOND)

    def __post_init__(self) -> None:
        check_url(self.url, "url")
        check_headers(self.headers | ({"Authorization": self.token} if self.token else {}))
        logins = sum(map(bool, (self.token, self.username, self.oauth)))
        if (self.username is None) != (self.password is None) or logins > 1:
            raise ValueError("give `token`, or `username` and `password`, or `oauth`")
        if self.timeout < SECOND:
            raise ValueError("the timeout is at least 1s")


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
            tokens = Tokens(partial(server.oauth.ask, provider, server.timeout / SECOND, "oauth"))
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
