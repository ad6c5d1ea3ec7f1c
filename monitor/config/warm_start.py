"""A Prometheus-compatible server, and the history to load from it."""

import re
from pathlib import Path

import msgspec

from monitor.config.alerts import check_headers, check_url
from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import DAY, MINUTE, SECOND, WEEK

_LABEL = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


class Prometheus(Section, frozen=True, kw_only=True):
    url: Secret
    token: Secret | None = None
    username: str | None = None
    password: Secret | None = None
    headers: dict[str, Secret] = msgspec.field(default_factory=dict)
    ca: Path | None = None
    timeout: Duration = Duration(2 * MINUTE)

    def __post_init__(self) -> None:
        check_url(self.url, "url")
        check_headers(self.headers | ({"Authorization": self.token} if self.token else {}))
        if (self.username is None) != (self.password is None) or (self.token and self.username):
            raise ValueError("give `token`, or `username` and `password`")
        if self.timeout < SECOND:
            raise ValueError("the timeout is at least 1s")


class WarmStart(Prometheus, frozen=True, kw_only=True):
    history: Duration = Duration(4 * WEEK)
    step: Duration = Duration(5 * MINUTE)
    """Of the older history, if there is too much to load it all at the live series' own step."""
    select: dict[str, str] = msgspec.field(default_factory=dict)
    """Labels that the server's series must have, such as their cluster."""
    names: dict[str, str] = msgspec.field(default_factory=dict)
    """The server's name for a live metric, where the usual translation fails."""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    """The same for labels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not SECOND <= self.step <= min(self.history, DAY) or self.step % SECOND:
            raise ValueError("the step is whole seconds, from 1s up to 1d and to the history")
        for label in self.select:
            if not _LABEL.fullmatch(label):
                raise ValueError(f"{label!r} in `select` is not a Prometheus label name")
