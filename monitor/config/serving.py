"""The HTTP server, and what `/metrics` exports."""

import socket
from functools import cached_property
from urllib.parse import quote, urlsplit

from monitor.config.limits import Count
from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import MINUTE, SECOND

_EVERY_INTERFACE = ("0.0.0.0", "::")


class Http(Section, frozen=True, kw_only=True, dict=True):
    listen: str = "127.0.0.1:9750"
    url: str | None = None
    """Where people reach the page, if not at `listen`."""
    token: Secret | None = None
    """Guards silencing and relearning, which are refused while it is not set."""

    def __post_init__(self) -> None:
        _, colon, port = self.listen.rpartition(":")
        if not colon or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"cannot listen on {self.listen!r}; write the address like 127.0.0.1:9750")
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
                raise ValueError("url is the page's address; write it like https://monitor.example.com")
        if self.token is not None and not self.token.reveal().strip():
            raise ValueError("the token is empty")

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]") or _EVERY_INTERFACE[0], int(port)

    @cached_property
    def base_url(self) -> str:
        """For links, so without the login that a proxy in front may want."""
        if self.url:
            parts = urlsplit(self.url)
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
        host, port = self.address
        return f"http://{format_address(socket.gethostname() if host in _EVERY_INTERFACE else host, port)}"

    def series_url(self, key: str) -> str:
        return f"{self.base_url}/#series={quote(key, safe='')}"

    def incident_url(self, key: str, incident: str) -> str:
        return f"{self.series_url(key)}&incident={incident}"

    def problem_url(self, problem: str) -> str:
        return f"{self.base_url}/#problem={problem}"


class Metrics(Section, frozen=True, kw_only=True):
    max_series: Count = 10_000
    spike_hold: Duration = Duration(MINUTE)
    """How long a high score stays in `anomaly_score` at least. No shorter than the scrape interval."""

    def __post_init__(self) -> None:
        if not SECOND <= self.spike_hold <= 30 * MINUTE:
            raise ValueError("spike_hold is from 1s to 30m")


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
