"""The units that sources declare for their metrics, in the words that names have for them."""

import re
from collections.abc import Mapping

Units = Mapping[str, str]
"""By a metric's name."""

_MOST = 2000
_UCUM = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds", "By": "bytes"}
_UCUM["%"] = "percent"
_COUNTED = re.compile(r"\{([a-z_]{1,30})\}")
_PART = re.compile(r"(?:_(?:total|count|sum|bucket|rate|mean|p\d+(?:_\d+)?))?(?::\w+)?$")


def declare(units: dict[str, str], name: str, unit: str) -> None:
    """Note a unit of OpenMetrics or of OpenTelemetry, unless the name already has it."""
    counted = _COUNTED.fullmatch(unit)
    word = counted[1] if counted else _UCUM.get(unit, unit if unit in _UCUM.values() else "")
    if word and word not in name and (name in units or len(units) < _MOST):
        units[name] = word


def unit_of(units: Units, name: str) -> str:
    """Of a metric, or of the one that a series is made from."""
    return units.get(name) or units.get(_PART.sub("", name, 1), "") if units else ""
