"""How to reach Kafka, what to read there, and how to put it in order."""

import re
from pathlib import Path
from typing import Literal

from monitor.config.alerts import check_url
from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import MINUTE, SECOND

_NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
_BROKER = re.compile(r"(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")
_SASL_KEYS = {
    "OAUTHBEARER": (("token_url", "client_id", "client_secret"), ("scope", "audience", "ca", "extensions")),
    "AWS_MSK_IAM": (("region",), ()),
}
"""The keys that a mechanism needs, and those that it may have."""


class Tls(Section, frozen=True, kw_only=True):
    """Without `ca`, the system's authorities are trusted."""

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    key_password: Secret | None = None


class Sasl(Section, frozen=True, kw_only=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    username: str | None = None
    password: Secret | None = None

    token_url: Secret | None = None
    client_id: str | None = None
    client_secret: Secret | None = None
    scope: str | None = None
    audience: str | None = None
    ca: Path | None = None
    """A private authority that vouches for `token_url`."""
    extensions: dict[str, str] | None = None
    """Sent to the broker beside the token."""

    region: str | None = None

    def __post_init__(self) -> None:
        needed, optional = _SASL_KEYS.get(self.mechanism, (("username", "password"), ()))
        for key in self.__struct_fields__[1:]:
            if getattr(self, key) is None:
                if key in needed:
                    raise ValueError(f"the mechanism {self.mechanism} needs `{key}`")
            elif key not in (*needed, *optional):
                raise ValueError(f"the mechanism {self.mechanism} takes no `{key}`")
        if self.token_url:
            check_url(self.token_url, "token_url")
        for name, value in (self.extensions or {}).items():
            if name == "auth" or not re.fullmatch("[A-Za-z]+", name) or not re.fullmatch("[ -~]+", value):
                raise ValueError(f"the extension {name!r} needs a name of letters and a value of plain text")
        if self.region is not None and not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", self.region):
            raise ValueError(f"{self.region!r} is not a region; write it like eu-west-1")


class Kafka(Section, frozen=True, kw_only=True):
    brokers: str | tuple[str, ...] = ()
    topics: str | tuple[str, ...] = ()
    group: str = "anomaly-monitor"
    tls: bool | Tls = False
    sasl: Sasl | None = None
    dead_letter_topic: str | None = None
    timeout: Duration = Duration(10 * SECOND)
    """How long a broker, or a replica, may fail to answer before it counts as gone."""

    def __post_init__(self) -> None:
        for name in (self.group, *self.topic_names, self.dead_letter_topic):
            if name is not None and not _NAME.fullmatch(name):
                kind = "group" if name == self.group else "topic"
                raise ValueError(f"{name!r} is not a {kind} name; use letters, digits, `.`, `_` and `-`")
        if self.dead_letter_topic in self.topic_names:
            raise ValueError("dead_letter_topic must not be one of the topics that are read")
        if self.timeout < SECOND:
            raise ValueError("the timeout is at least 1s")
        if self.sasl and self.sasl.region and not self.tls:
            raise ValueError("AWS_MSK_IAM needs `tls: true`")
        for broker in self.addresses:
            found = _BROKER.fullmatch(broker)
            if found is None or not 0 < int(found[1] or 1) < 2**16:
                raise ValueError(f"{broker.rpartition('@')[2]!r} is not a broker; write it like kafka-1:9092")

    @property
    def addresses(self) -> list[str]:
        return _listed(self.brokers)

    @property
    def topic_names(self) -> list[str]:
        return _listed(self.topics)


def _listed(written: str | tuple[str, ...]) -> list[str]:
    text = written if isinstance(written, str) else ",".join(written)
    return list(dict.fromkeys(text.replace(",", " ").split()))


class Pipeline(Section, frozen=True, kw_only=True):
    lateness: Duration = Duration(10 * SECOND)
    """How long a point waits for earlier ones."""
    partition_wait: Duration | None = None
    """How long it waits for a partition that has fallen silent. By default, six times `lateness`."""
    max_ahead: Duration = Duration(15 * MINUTE)
    """A point dated further into the future is refused."""
    broker_down: Duration = Duration(MINUTE)
    silence: Duration | None = None
    """By default it follows the topic's pace and the `no_data` rules."""
    lag: Duration = Duration(5 * MINUTE)

    @property
    def longest_wait(self) -> int:
        return 6 * self.lateness if self.partition_wait is None else max(self.lateness, self.partition_wait)
