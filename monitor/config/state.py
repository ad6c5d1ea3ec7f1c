"""Where models and logs are kept."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from monitor.config.types import Duration, Section
from monitor.core.clock import HOUR, SECOND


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
