"""How to reach Kafka, what to read there, and how to put it in order."""

import re
from pathlib import Path
from typing import Literal

from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import MINUTE, SECOND

_NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
_BROKER = re.compile(r"(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")


def _check_name(kind: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a {kind} name; use letters, digits, `.`, `_` and `-`")


class Tls(Section, frozen=True, kw_only=True):
    """Without `ca`, the system's authorities are trusted."""

    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    key_password: Secret | None = None


class Sasl(Section, frozen=True, kw_only=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str
    password: Secret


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
        _check_name("group", self.group)
        for topic in self.topic_names:
            _check_name("topic", topic)
        if self.dead_letter_topic is not None:
            _check_name("topic", self.dead_letter_topic)
            if self.dead_letter_topic in self.topic_names:
                raise ValueError("dead_letter_topic must not be one of the topics that are read")
        if self.timeout < SECOND:
            raise ValueError("the timeout is at least 1s")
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
    max_ahead: Duration = Duration(15 * MINUTE)
    """A point dated further into the future is refused."""
    broker_down: Duration = Duration(MINUTE)
    silence: Duration | None = None
    """By default it follows the topic's pace and the `no_data` rules."""
    lag: Duration = Duration(5 * MINUTE)
