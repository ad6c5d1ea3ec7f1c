"""Measurements with fields, as Telegraf has them. Each numeric field is a series."""

from collections.abc import Mapping

from monitor.decode.reader import Reader

Series = tuple[str, bool]
"""A key, and whether the format declares it a counter."""

_NAMELESS_FIELDS = ("value", "gauge", "counter")


def field_series(reader: Reader, measurement: str, field: str, labels: Mapping[str, str]) -> Series:
    """Named as Telegraf names it for Prometheus, so that history from there fits."""
    if field in _NAMELESS_FIELDS:
        name = measurement
    else:
        name = field if measurement == "prometheus" else f"{measurement}_{field}"
    return reader.key(name, labels), field == "counter"
