"""Bounds on input and on memory. Whatever passes one is refused and counted."""

from typing import Annotated

import msgspec

from monitor.config.types import Section

Count = Annotated[int, msgspec.Meta(ge=1)]


class Limits(Section, frozen=True, kw_only=True):
    message_bytes: Count = 8 << 20
    nesting: Count = 32
    labels: Count = 64
    label_length: Count = 1024
    bad_entries: Count = 10_000
    file_bytes: Count = 2 << 30

    series: Count = 100_000
    memory: Count | None = None
    """Bytes. The daemon holds no more series than fit. By default, its container's or machine's memory."""
    shaped_series: Count = 500_000
    group_channels: Count = 256
    category_values: Count = 1000

    undelivered_alerts: Count = 100_000
