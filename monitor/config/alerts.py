"""Receivers, and which alerts each one gets."""

import base64
import math
import re
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from monitor.config.limits import Count
from monitor.config.types import UNREAD, Duration, Secret, Section, repeated
from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.events import SEVERITIES, Event, Resolution, Severity
from monitor.core.matcher import Matcher
from monitor.core.series import stable_hash

PLACEHOLDER = re.compile(r"\$(\$?)\{([^{}]*)\}")
LABEL = "alert.labels."
FIELDS = ("id", "title", "text", "status", "severity", "url", "count", "problems", "alerts", "alert")
"""What a template may name, beside an alert's fields and labels."""
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[!-~]+(?:[ \t]+[!-~]+)*")
_OUR_HEADERS = ("content-length", "transfer-encoding", "webhook-id", "webhook-timestamp", "webhook-signature")


class Dependency(Section, frozen=True, kw_only=True):
    """The series that `match` selects suffer when those that `on` selects do."""

    match: Matcher
    on: Matcher


class Receiver(Section, frozen=True, kw_only=True, dict=True, tag_field="type"):
    """What all receivers share: routing, and the pace of notifications."""

    name: str = ""
    match: Matcher = Matcher("*")
    exclude: tuple[Matcher, ...] = ()
    severities: tuple[Severity, ...] | None = None
    """Unless it is set, programs get all, and people all but `info`."""
    group_wait: Duration = Duration(2 * SECOND)
    """A notification leaves once no alert has come for this long..."""
    group_max_wait: Duration = Duration(30 * SECOND)
    """...or once its first alert has waited this long."""
    storm_interval: Duration = Duration(0)
    """The least time between two notifications about one problem."""
    hourly_cap: Count | None = None
    weekly_budget: Count | None = None
    """How many problems may page it in a week. The others go into a daily digest."""
    digest_hour: Annotated[int, msgspec.Meta(ge=0, le=23)] = 9
    """When the digest is sent, in UTC."""
    timeout: Duration = Duration(10 * SECOND)

    reaches_people = False
    """Whether it hears of problems, and not of each alert."""
    gets_updates = False
    per_alert = False
    """Whether each event is a request of its own."""
    divisible = True
    """Whether a rejected notification is worth trying in halves."""
    rejection_pause = float(MINUTE)
    withdraws = True
    """Whether its open alerts are closed at once when it is removed, or when they truly end."""

    def __post_init__(self) -> None:
        if not self.timeout:
            raise ValueError("timeout must be longer than 0")
        if self.severities == ():
            raise ValueError("severities is empty, so the receiver would get nothing")

    @cached_property
    def label(self) -> str:
        """What logs and metrics call the receiver."""
        return self.name or str(self.__struct_config__.tag)

    @cached_property
    def takes(self) -> tuple[Severity, ...]:
        return self.severities or SEVERITIES[self.reaches_people :]

    @cached_property
    def destination(self) -> str:
        """What makes it the same receiver across a reload. A digest, so that stored state holds no secret."""
        parts = (getattr(self, key, None) for key in ("url", "routing_key", "topic"))
        texts = (part.reveal() if isinstance(part, Secret) else part for part in parts if part)
        return stable_hash(" ".join([str(self.__struct_config__.tag), *texts]), 6).hex()

    def wants(self, event: Event) -> bool:
        return event.severity in self.takes and self.selects(event)

    def selects(self, event: Event) -> bool:
        excluded = any(each.matches(event.name, event.labels) for each in self.exclude or ())
        return self.match.matches(event.name, event.labels) and not excluded


class HttpReceiver(Receiver, frozen=True, kw_only=True):
    url: Secret
    headers: dict[str, Secret] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url(self.url, "url")
        check_headers(self.headers)


class Webhook(HttpReceiver, frozen=True, kw_only=True, tag="webhook"):
    secret: Secret | None = None
    """Standard Webhooks keys (`whsec_...`); several, separated by spaces, while one is rotated."""
    template: dict[str, Any] | None = None
    max_alerts: Count = 1000
    max_bytes: Count = 1_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        self.signing_keys()
        names = _placeholders(self.template)
        for name in sorted(names.difference(FIELDS, (f"alert.{each}" for each in Event.__struct_fields__))):
            if not name.startswith(LABEL):
                known = f"{', '.join(FIELDS)}, alert.FIELD and {LABEL}NAME"
                raise ValueError(f"the template's ${{{name}}} is unknown; there are {known}")
        if self.weekly_budget and self.per_alert:
            raise ValueError("a weekly_budget brings a digest, which a template with ${alert} cannot show")

    @cached_property
    def per_alert(self) -> bool:  # type: ignore[override]
        return any(name.partition(".")[0] == "alert" for name in _placeholders(self.template))

    @cached_property
    def reaches_people(self) -> bool:  # type: ignore[override]
        """A template that has no place for the alerts is for a chat."""
        return not (self.template is None or self.per_alert or "alerts" in _placeholders(self.template))

    @cached_property
    def gets_updates(self) -> bool:  # type: ignore[override]
        return self.template is None or self.reaches_people

    def signing_keys(self) -> list[bytes]:
        if self.secret is None or self.secret is UNREAD:
            return []
        written = [key.removeprefix("whsec_") for key in self.secret.reveal().split()]
        try:
            keys = [base64.b64decode(key + "=" * (-len(key) % 4), validate=True) for key in written]
        except ValueError:
            keys = []
        if not keys or not all(keys):
            raise ValueError("secret must be whsec_ followed by base64, as from `openssl rand -base64 32`")
        return keys


class Alertmanager(HttpReceiver, frozen=True, kw_only=True, tag="alertmanager"):
    group_wait: Duration = Duration(SECOND)
    group_max_wait: Duration = Duration(5 * SECOND)
    resend: Duration = Duration(MINUTE)

    gets_updates = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.resend:
            raise ValueError("resend must be longer than 0")


class _ForPeople(HttpReceiver, frozen=True, kw_only=True):
    group_wait: Duration = Duration(5 * SECOND)
    group_max_wait: Duration = Duration(MINUTE)
    storm_interval: Duration = Duration(MINUTE)
    hourly_cap: Count | None = 30

    reaches_people = gets_updates = True
    divisible = False


class Slack(_ForPeople, frozen=True, kw_only=True, tag="slack"):
    pass


class Teams(_ForPeople, frozen=True, kw_only=True, tag="teams"):
    pass


class PagerDuty(_ForPeople, frozen=True, kw_only=True, tag="pagerduty"):
    routing_key: Secret
    url: Secret = Secret("https://events.pagerduty.com/v2/enqueue")
    severities: tuple[Severity, ...] | None = ("critical",)
    close_on: tuple[Resolution, ...] = ("recovered",)
    hourly_cap: Count | None = 20

    rejection_pause = math.inf
    withdraws = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.routing_key.reveal().strip():
            raise ValueError("routing_key is empty")


class KafkaTopic(Receiver, frozen=True, kw_only=True, tag="kafka"):
    topic: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
    group_wait: Duration = Duration(0)


class Trial(Receiver, frozen=True, kw_only=True, tag="trial"):
    """Stands in when no receiver is configured."""


class Alerts(Section, frozen=True, kw_only=True):
    webhook: Secret | None = None
    """Short for a webhook receiver with every default."""
    max_age: Duration = Duration(HOUR)
    receivers: tuple[Webhook | Alertmanager | Slack | Teams | PagerDuty | KafkaTopic, ...] = ()

    def __post_init__(self) -> None:
        if self.webhook is not None:
            check_url(self.webhook, "webhook")
        if label := repeated([receiver.label for receiver in self.all_receivers()]):
            raise ValueError(f"two receivers are called `{label}`; give each its own `name`")

    def all_receivers(self) -> list[Receiver]:
        if self.webhook is None:
            return list(self.receivers)
        taken = any(receiver.label == "webhook" for receiver in self.receivers)
        return [Webhook(url=self.webhook, name="--webhook" if taken else ""), *self.receivers]


def _placeholders(template: Any) -> set[str]:
    """The names in a template's `${...}`."""
    if isinstance(template, str):
        return {found[2] for found in PLACEHOLDER.finditer(template) if not found[1]}
    children = list(template.values()) if isinstance(template, dict) else template
    return set().union(*map(_placeholders, children)) if isinstance(children, list) else set()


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
