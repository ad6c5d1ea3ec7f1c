"""The whole configuration: the top level of the YAML file, and the sections on serving and state."""

import socket
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import quote, urlsplit

import msgspec

from monitor.config.alerts import Alerts, Dependency, KafkaTopic
from monitor.config.formats import Format, FormatSetting, Statistic, as_format
from monitor.config.kafka import Kafka, Pipeline
from monitor.config.limits import Count, Limits
from monitor.config.policies import Policies, built_in_rules, chosen_presets, preset_shaping
from monitor.config.rules import Detector, Rule, Selection, Sensitivity
from monitor.config.server import PrometheusSource, WarmStart
from monitor.config.shape import ShapeRule, check_not_events
from monitor.config.types import Duration, Secret, Section, repeated
from monitor.core.clock import HOUR, MINUTE, SECOND
from monitor.core.errors import MonitorError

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


class State(Section, frozen=True, kw_only=True):
    store: Literal["embedded", "kafka"] = "embedded"
    directory: Path | None = None
    """For the embedded store. By default, one for each group under the user's state directory."""
    snapshot_interval: Duration = Duration(HOUR)
    shards: Annotated[int, msgspec.Meta(ge=1, le=256)] = 6
    """For the Kafka store, when its topics are first made: the most replicas that can share the work."""
    chart_megabytes: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 256
    """The room for past incidents and their charts. When it is full, the oldest go before their 30 days."""

    def __post_init__(self) -> None:
        if self.snapshot_interval < SECOND:
            raise ValueError("snapshot_interval is at least 1s")


class Settings(Section, frozen=True, kw_only=True, dict=True):
    # Input
    kafka: Kafka = Kafka()
    format: FormatSetting = "json"
    topic_formats: dict[str, FormatSetting] = msgspec.field(default_factory=dict)
    warm_start: WarmStart | None = None
    prometheus: PrometheusSource | None = None

    # Shaping
    shape: tuple[ShapeRule, ...] = ()
    signals: bool = True

    # Detection
    sensitivity: Sensitivity = 1.0
    detectors: frozenset[Detector] = frozenset(get_args(Detector))
    presets: bool | tuple[str, ...] = True
    rules: tuple[Rule, ...] = ()
    rule_files: tuple[str, ...] = ()
    """Patterns. Loading adds the files' rules to `rules`."""

    # Groups and fleets
    groups: tuple[Selection, ...] = ()
    fleets: tuple[Selection, ...] = ()

    # Alerts
    depends_on: tuple[Dependency, ...] = ()
    alerts: Alerts = Alerts()

    # Serving
    http: Http = Http()
    metrics: Metrics = Metrics()

    # State
    state: State = State()
    pipeline: Pipeline = Pipeline()

    limits: Limits = Limits()

    def __post_init__(self) -> None:
        check_not_events(self.shape, self.formats)
        for section in ("groups", "fleets"):
            if name := repeated([each.name for each in getattr(self, section)]):
                raise ValueError(f"two {section} are named {name!r}")
        chosen_presets(self.presets)
        for each in self.alerts.receivers:
            if isinstance(each, KafkaTopic) and each.topic in self.kafka.topic_names:
                # Not a ValueError: a reload also meets this, when it keeps the old topics.
                raise MonitorError(f"receiver `{each.label}`: {each.topic} is a topic of metrics")

    @cached_property
    def policies(self) -> Policies:
        """Tells how a series is judged, from the presets and the rules."""
        made = built_in_rules(self.shape, self.statistics)
        return Policies(chosen_presets(self.presets), self.rules, made, self.signals)

    @property
    def shaping(self) -> tuple[ShapeRule, ...]:
        """The user's shaping rules, and after them those of the presets."""
        joint = (*self.groups, *self.fleets)
        return (*self.shape, *preset_shaping(chosen_presets(self.presets), self.shape, self.rules, joint))

    @property
    def formats(self) -> list[Format]:
        return [as_format(setting) for setting in (self.format, *self.topic_formats.values())]

    @property
    def statistics(self) -> list[Statistic]:
        return [each for format in self.formats for each in format.statistics]

    @property
    def only_events(self) -> bool:
        """Whether every topic holds events. Silence then means that none happen, and is no fault."""
        topics = self.kafka.topic_names
        return bool(topics) and all(self.format_of(topic).events for topic in topics)

    def format_of(self, topic: str) -> Format:
        format = as_format(self.topic_formats.get(topic, self.format))
        if format.registry and not format.subject:
            return msgspec.structs.replace(format, subject=f"{topic}-value")
        return format

    @property
    def text_fields(self) -> frozenset[str]:
        """The fields that any rule names as categories."""
        return frozenset(name for rule in self.rules for name in rule.categories or ())
