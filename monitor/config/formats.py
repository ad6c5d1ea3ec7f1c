"""How messages are written."""

from typing import Annotated, Literal, get_args

import msgspec

from monitor.config.events import Events, LabelPaths, Statistic
from monitor.config.server import Server
from monitor.config.types import Secret, Section, repeated

FormatName = Literal[
    "json", "influx", "telegraf", "prometheus", "remote-write", "otlp", "otlp-json", "graphite"
]
FORMAT_NAMES: tuple[FormatName, ...] = get_args(FormatName)
SchemaType = Literal["avro", "protobuf", "json-schema"]
TimeUnit = Literal["s", "ms", "us", "ns"]


class FieldMapping(Section, frozen=True, kw_only=True):
    """Where a point's parts are in any JSON. Paths are dotted, such as `meta.host`."""

    points: str | None = None
    """A list of entries inside the message. Other paths are tried on the entry, then on the message."""
    prefix: str | None = None
    """Fixed text that starts every name."""
    name: str | None = None
    value: str | tuple[str, ...] = ()
    """The value, or several places to try."""
    fields: tuple[str, ...] = ()
    """Numbers, or objects of numbers, that each make a series."""
    labels: LabelPaths = ()
    """Values or objects of values; or a path for each label's name."""
    timestamp: str | None = None

    def __post_init__(self) -> None:
        if not (self.prefix or self.name or self.fields):
            raise ValueError("a mapping needs `name`, `prefix` or `fields` to name its series")

    @property
    def values(self) -> tuple[str, ...]:
        given = (self.value,) if isinstance(self.value, str) else self.value
        return given or (() if self.fields else ("value",))


class Format(Section, frozen=True, kw_only=True):
    type: FormatName | SchemaType = "json"
    mapping: FieldMapping | None = None
    events: Events | tuple[Events, ...] = ()
    registry: str | Server | None = None
    subject: str | None = None
    """Tells the registry in which context to look for a schema's id. By default, `TOPIC-value`."""
    time_unit: TimeUnit | None = None
    """The unit of epoch numbers. By default each number's size tells."""
    quantiles: tuple[Annotated[float, msgspec.Meta(gt=0, lt=1)], ...] = (0.5, 0.99)
    """The levels of an OTLP histogram's quantiles, and of those of events."""

    def __post_init__(self) -> None:
        has_schema = self.type in get_args(SchemaType)
        if self.mapping and self.events:
            raise ValueError("give `mapping` for metrics or `events` for events, but not both")
        if (self.mapping or self.events) and self.type != "json" and not has_schema:
            raise ValueError("only json, avro, protobuf and json-schema take a mapping or events")
        if self.registry is None and self.type in ("avro", "protobuf"):
            raise ValueError(f"{self.type} needs `registry`, the address of the schema registry")
        if self.registry is not None and not has_schema:
            raise ValueError("`registry` goes with the type avro, protobuf or json-schema")
        if isinstance(self.registry, str):  # it may hold a password
            msgspec.structs.force_setattr(self, "registry", Server(url=Secret(self.registry)))
        if twice := repeated([statistic.name for statistic in self.statistics]):
            raise ValueError(f"`events` would give {twice} twice; each stream needs a name of its own")

    @property
    def binary(self) -> bool:
        return self.type in ("otlp", "remote-write", "avro", "protobuf", "json-schema")

    @property
    def streams(self) -> tuple[Events, ...]:
        blocks = (self.events,) if isinstance(self.events, Events) else self.events
        return tuple(view for block in blocks for view in block.views)

    @property
    def statistics(self) -> list[Statistic]:
        return [each for stream in self.streams for each in stream.statistics(self.quantiles)]


FormatSetting = FormatName | SchemaType | Format
"""Users write a format's name alone, or a block."""


def as_format(setting: FormatSetting) -> Format:
    return setting if isinstance(setting, Format) else Format(type=setting)
