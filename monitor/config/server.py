"""An HTTP server that the monitor asks for something, and how to log in to it."""

from pathlib import Path

import msgspec

from monitor.config.alerts import check_headers, check_url
from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import SECOND


class OAuth(Section, frozen=True, kw_only=True):
    token_url: Secret
    client_id: str
    client_secret: Secret
    scope: str | None = None
    audience: str | None = None

    def __post_init__(self) -> None:
        check_url(self.token_url, "token_url")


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
