"""How messages are written."""

from typing import Annotated, Literal, get_args

import msgspec

from monitor.config.types import Section

FormatName = Literal["json", "influx", "telegraf", "prometheus", "otlp", "otlp-json", "graphite"]
FORMAT_NAMES: tuple[FormatName, ...] = get_args(FormatName)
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
    labels: tuple[str, ...] | dict[str, str] = ()
    """Values or objects of values; or a path for each label's name."""
    timestamp: str | None = None

    def __post_init__(self) -> None:
        if not (self.prefix or self.name or self.fields):
            raise ValueError("a mapping needs `name`, `prefix` or `fields` to name its series")


class Format(Section, frozen=True, kw_only=True):
    type: FormatName = "json"
    mapping: FieldMapping | None = None
    time_unit: TimeUnit | None = None
    """The unit of epoch numbers. By default each number's size tells."""
    quantiles: tuple[Annotated[float, msgspec.Meta(gt=0, lt=1)], ...] = (0.5, 0.99)
    """The series that an OTLP histogram gives beside its rate and mean."""

    def __post_init__(self) -> None:
        if self.mapping and self.type != "json":
            raise ValueError("only the json format takes a mapping")


FormatSetting = FormatName | Format
"""Users write a format's name alone, or a block."""


def as_format(setting: FormatSetting) -> Format:
    return setting if isinstance(setting, Format) else Format(type=setting)
