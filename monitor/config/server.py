"""The HTTP servers that the monitor asks, how to log in to them, and what to ask of Prometheus."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from monitor.config.alerts import check_headers, check_url
from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import DAY, MINUTE, SECOND, WEEK

UNNAMED = "query"
_LABEL = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_NAME = r"[a-zA-Z_:][a-zA-Z0-9_:.]*"
_NAMED_QUERY = re.compile(rf"\s*({_NAME})\s*=(?![=~])(.*)", re.DOTALL)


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


class Prometheus(Server, frozen=True, kw_only=True):
    timeout: Duration = Duration(2 * MINUTE)


class PrometheusSource(Prometheus, frozen=True, kw_only=True):
    queries: dict[str, str] | tuple[str, ...]
    """PromQL by name, or a list as on the command line. The name is for results that have none."""
    step: Duration = Duration(MINUTE)
    history: Duration = Duration(4 * WEEK)
    """How much of the past the first start loads."""
    delay: Duration = Duration(30 * SECOND)
    """How long to wait before asking for a step, so that the scrapes of that time are stored."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not SECOND <= self.step <= DAY or self.step % SECOND:
            raise ValueError("the step is whole seconds, from 1s to 1d")
        if not self.named_queries:
            raise ValueError("give at least one query")
        for name, query in self.named_queries.items():
            if not re.fullmatch(_NAME, name):
                raise ValueError(f"{name!r} cannot name a query; use letters, digits and `_`")
            if not query.strip():
                raise ValueError(f"the query {name} is empty")

    @property
    def named_queries(self) -> dict[str, str]:
        return self.queries if isinstance(self.queries, dict) else name_queries(self.queries)


def name_queries(written: Sequence[str]) -> dict[str, str]:
    """Each is `NAME=PROMQL`, or bare PromQL. Those with no name are `query`, `query_2` and so on."""
    queries, bare = {}, 0
    for text in written:
        if named := _NAMED_QUERY.fullmatch(text):
            name, text = named.groups()
        else:
            bare += 1
            name = UNNAMED if bare == 1 else f"{UNNAMED}_{bare}"
        if name in queries:
            raise ValueError(f"two queries have the name {name}")
        queries[name] = text
    return queries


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
