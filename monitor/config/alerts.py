"""Receivers, and which alerts each one gets."""

import base64
import binascii
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from monitor.config.limits import Count
from monitor.config.types import Duration, Secret, Section
from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.events import Event, Resolution, Severity
from monitor.core.matcher import Matcher

PAGERDUTY_URL = "https://events.pagerduty.com/v2/enqueue"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[!-~]+(?:[ \t]+[!-~]+)*")
_OUR_HEADERS = ("content-length", "transfer-encoding", "webhook-id", "webhook-timestamp", "webhook-signature")


class Receiver(Section, frozen=True, kw_only=True, tag_field="type"):
    """What all receivers share: routing, and the pace of notifications."""

    name: str = ""
    match: Matcher = Matcher("*")
    exclude: tuple[Matcher, ...] = ()
    severities: tuple[Severity, ...] = ("info", "warning", "critical")
    group_wait: Duration = Duration(2 * SECOND)
    """A notification leaves once no alert has come for this long..."""
    group_max_wait: Duration = Duration(30 * SECOND)
    """...or once its first alert has waited this long."""
    storm_window: Duration = Duration(5 * MINUTE)
    """How long a storm takes latecomers."""
    storm_interval: Duration = Duration(0)
    """The least time between two notifications about one storm."""
    hourly_cap: Count | None = None
    timeout: Duration = Duration(10 * SECOND)

    def __post_init__(self) -> None:
        if not self.timeout:
            raise ValueError("timeout must be longer than 0")
        if not self.severities:
            raise ValueError("severities is empty, so the receiver would get nothing")

    @property
    def label(self) -> str:
        """What logs and metrics call the receiver."""
        return self.name or str(self.__struct_config__.tag)

    def destination(self) -> str:
        """What makes it the same receiver across a reload. Holds secrets."""
        return str(self.__struct_config__.tag)

    def wants(self, event: Event) -> bool:
        return (
            event.severity in self.severities
            and self.match.matches(event.name, event.labels)
            and not any(matcher.matches(event.name, event.labels) for matcher in self.exclude)
        )


class HttpReceiver(Receiver, frozen=True, kw_only=True):
    url: Secret
    headers: dict[str, Secret] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url(self.url, "url")
        check_headers(self.headers)

    def destination(self) -> str:
        return f"{super().destination()} {self.url.reveal()}"


class Webhook(HttpReceiver, frozen=True, kw_only=True, tag="webhook"):
    secret: Secret | None = None
    """Standard Webhooks keys (`whsec_...`); several, separated by spaces, while one is rotated."""
    template: dict[str, Any] | None = None
    max_alerts: Count = 1000
    max_bytes: Count = 1_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self.signing_keys()

    def signing_keys(self) -> list[bytes]:
        if self.secret is None:
            return []
        written = [key.removeprefix("whsec_") for key in self.secret.reveal().split()]
        try:
            keys = [base64.b64decode(key + "=" * (-len(key) % 4), validate=True) for key in written]
        except (binascii.Error, ValueError):
            keys = []
        if not keys or not all(keys):
            raise ValueError("secret must be whsec_ followed by base64, as from `openssl rand -base64 32`")
        return keys


class Alertmanager(HttpReceiver, frozen=True, kw_only=True, tag="alertmanager"):
    group_wait: Duration = Duration(SECOND)
    group_max_wait: Duration = Duration(5 * SECOND)
    resend: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.resend:
            raise ValueError("resend must be longer than 0")


class Slack(HttpReceiver, frozen=True, kw_only=True, tag="slack"):
    group_wait: Duration = Duration(5 * SECOND)
    group_max_wait: Duration = Duration(MINUTE)
    storm_interval: Duration = Duration(MINUTE)
    hourly_cap: Count | None = 30


class PagerDuty(HttpReceiver, frozen=True, kw_only=True, tag="pagerduty"):
    routing_key: Secret
    url: Secret = Secret(PAGERDUTY_URL)
    severities: tuple[Severity, ...] = ("critical",)
    close_on: tuple[Resolution, ...] = ("recovered",)
    group_wait: Duration = Duration(5 * SECOND)
    group_max_wait: Duration = Duration(MINUTE)
    storm_interval: Duration = Duration(MINUTE)
    hourly_cap: Count | None = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.routing_key.reveal().strip():
            raise ValueError("routing_key is empty")

    def destination(self) -> str:
        return f"{super().destination()} {self.routing_key.reveal()}"


class KafkaTopic(Receiver, frozen=True, kw_only=True, tag="kafka"):
    topic: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
    group_wait: Duration = Duration(0)

    def destination(self) -> str:
        return f"{super().destination()} {self.topic}"


class Alerts(Section, frozen=True, kw_only=True):
    webhook: Secret | None = None
    """Short for a webhook receiver with every default."""
    max_age: Duration = Duration(HOUR)
    receivers: tuple[Webhook | Alertmanager | Slack | PagerDuty | KafkaTopic, ...] = ()

    def __post_init__(self) -> None:
        if self.webhook is not None:
            check_url(self.webhook, "webhook")
        labels = [receiver.label for receiver in self.all_receivers()]
        for label in labels:
            if labels.count(label) > 1:
                raise ValueError(f"two receivers are called `{label}`; give each its own `name`")

    def all_receivers(self) -> list[Receiver]:
        if self.webhook is None:
            return list(self.receivers)
        taken = any(receiver.label == "webhook" for receiver in self.receivers)
        return [Webhook(url=self.webhook, name="--webhook" if taken else ""), *self.receivers]


def check_url(url: Secret, key: str) -> None:
    try:
        parts = urlsplit(url.reveal())
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.reveal().isprintable():
        raise ValueError(f"{key} must be an address like https://host:port/path")


def check_headers(headers: dict[str, Secret]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a header's name holds a character that HTTP forbids")
        if name.lower() in _OUR_HEADERS:
            raise ValueError(f"the header {name} is set by the monitor")
        if not _HEADER_VALUE.fullmatch(value.reveal()):
            raise ValueError(f"the header {name} must be one line of ASCII, with no space at its ends")
