"""How messages are written, and for events, which of them count and the series that they give."""

import re
import zlib
from itertools import combinations
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec

from monitor.config.server import Server
from monitor.config.types import Duration, Secret, Section, repeated
from monitor.core.clock import DAY, MINUTE, SECOND
from monitor.core.details import quantile_suffix

FormatName = Literal[
    "json", "influx", "telegraf", "prometheus", "remote-write", "otlp", "otlp-json", "graphite"
]
FORMAT_NAMES: tuple[FormatName, ...] = get_args(FormatName)
SchemaType = Literal["avro", "protobuf", "json-schema"]
TimeUnit = Literal["s", "ms", "us", "ns"]
Values = str | bool | int | float | tuple[str | bool | int | float | None, ...] | None
"""One value or a choice of several. Null stands for a field that is missing or empty."""
LabelPaths = tuple[str, ...] | dict[str, str]


class Condition(Section, frozen=True, kw_only=True):
    """A field must pass all the tests that are given."""

    other_than: Values | msgspec.UnsetType = msgspec.field(default=msgspec.UNSET, name="not")
    min: float | None = None
    max: float | None = None
    matches: str | None = None

    def __post_init__(self) -> None:
        if self.other_than is msgspec.UNSET and self.min is self.max is self.matches is None:
            raise ValueError("a condition needs `not`, `min`, `max` or `matches`")
        try:
            re.compile(self.matches or "")
        except re.error as error:
            raise ValueError(f"bad pattern {self.matches!r}: {error}") from None


Filter = dict[str, Values | Condition]


class Statistic(NamedTuple):
    """One name among a stream's series, and how a window's values make its point."""

    id: int
    """The same for as long as the name, the labels and the window are."""
    name: str
    every: int
    kind: Literal["sum", "mean", "quantile"]
    source: str | Filter
    """The path of the value; or a filter, for a value that is 1 where it passes and otherwise 0."""
    quantile: float
    least: float
    """A window with fewer values gives no mean or quantile, and hands them to the next."""

    @property
    def is_count(self) -> bool:
        return self.kind == "sum" and not isinstance(self.source, str)

    @property
    def is_ratio(self) -> bool:
        return self.kind == "mean" and not isinstance(self.source, str)


class Events(Section, frozen=True, kw_only=True):
    """Each message, or each entry of its list at `points`, is one event."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    points: str | None = None
    timestamp: str | None = None
    where: Filter = msgspec.field(default_factory=dict)
    by: LabelPaths = ()
    slices: Annotated[tuple[str, ...], msgspec.Meta(max_length=4)] = ()
    """Fields to count by as well: each alone, and each pair."""
    sum: tuple[str, ...] = ()
    mean: tuple[str, ...] = ()
    quantiles: tuple[str, ...] = ()
    ratios: dict[str, Filter] = msgspec.field(default_factory=dict)
    min_traffic: Annotated[float, msgspec.Meta(ge=1)] = 20
    """The fewest events that a ratio is taken from."""
    every: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        if not SECOND <= self.every <= DAY:
            raise ValueError("`every` is between 1s and 1d")
        if all(re.fullmatch(r"0?\.\d+", path) for path in self.quantiles) and self.quantiles:
            raise ValueError("these `quantiles` are fields; put the levels beside `events`, in the format")

    @property
    def views(self) -> list["Events"]:
        """Itself, and its counts and ratios for each cell of the cube over one or two of its `slices`."""
        own, fields = label_paths(self.by), label_paths(self.slices)
        bare = msgspec.structs.replace(self, slices=(), sum=(), mean=(), quantiles=())
        return [self] + [
            msgspec.structs.replace(
                bare, name="_".join([self.name, "by", *cell]), by=own | {k: fields[k] for k in cell}
            )
            for depth in (1, 2)
            for cell in combinations(fields, depth)
        ]

    def statistics(self, quantiles: tuple[float, ...]) -> list[Statistic]:
        made: list[tuple] = [("count", "sum", {}, 0, 0)]
        made += [(f"{path}_sum", "sum", path, 0, 0) for path in self.sum]
        made += [(f"{path}_mean", "mean", path, 0, 1) for path in self.mean]
        made += [
            (path + quantile_suffix(q), "quantile", path, q, 1) for path in self.quantiles for q in quantiles
        ]
        made += [(f"{name}_ratio", "mean", where, 0, self.min_traffic) for name, where in self.ratios.items()]
        labels, statistics = sorted(label_paths(self.by)), []
        for suffix, *how in made:
            name = f"{self.name}_{suffix.replace('.', '_')}"
            id = zlib.crc32(msgspec.json.encode((name, int(self.every), labels)))
            statistics.append(Statistic(id, name, int(self.every), *how))
        return statistics


def label_paths(paths: LabelPaths) -> dict[str, str]:
    """Each label's path. A label is named after its path's last part, or all of it where two end alike."""
    if isinstance(paths, dict):
        return paths
    leaves = [path.rpartition(".")[2] for path in paths]
    pairs = zip(leaves, paths, strict=True)
    return {leaf if leaves.count(leaf) == 1 else path.replace(".", "_"): path for leaf, path in pairs}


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
