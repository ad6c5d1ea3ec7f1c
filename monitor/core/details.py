"""What a point may carry beside its value, on its way from a decoder to the shaper.

Decoders keep no state, and only the shaper sees points in time order. So whatever needs a point's
neighbours is described here and worked out there.
"""

from typing import Any

import msgspec


class Origin(msgspec.Struct, frozen=True, array_like=True, gc=False, tag="o"):
    """Where an OpenTelemetry point comes from."""

    resource: int
    """A hash of the resource's labels."""
    scope: str


class Delta(Origin, frozen=True, tag="d"):
    """The point's value is what was added since `start`, which is 0 if it is not known."""

    start: int


class Histogram(Origin, frozen=True, tag="h"):
    """The point's value is the number of observations."""

    cumulative: bool
    start: int
    """When the counting began, or 0 if that is not known."""
    sum: float | None
    bounds: list[float]
    """The buckets' upper bounds, rising. The last bucket has none."""
    counts: list[int]
    quantiles: tuple[float, ...]


class Share(msgspec.Struct, frozen=True, array_like=True, gc=False, tag="s"):
    """The point is one event's share in a statistic of its window."""

    statistic: int


Detail = Origin | Delta | Histogram | Share


def format_1_histogram(fields: list[Any]) -> tuple[str, Histogram]:
    """A histogram as state of format 1 holds it: its series' key, and then its fields."""
    return fields[0], msgspec.convert(["h", 0, "", *fields[1:]], Histogram)


def quantile_suffix(quantile: float) -> str:
    """`_p99` for 0.99, and `_p99_9` for 0.999."""
    return f"_p{quantile * 100:g}".replace(".", "_")
