"""Anomaly detection for metrics on Kafka, and the same methods as a library.

The names below are imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from monitor.core.errors import MonitorError

if TYPE_CHECKING:
    from monitor.api.series import Detection, detect
    from monitor.api.streaming import IsolationForest, LocalOutlierFactor
    from monitor.api.tables import outliers
    from monitor.core.events import Event

__all__ = [
    "Detection",
    "Event",
    "IsolationForest",
    "LocalOutlierFactor",
    "MonitorError",
    "detect",
    "outliers",
]

_HOMES = {
    "Detection": "api.series",
    "Event": "core.events",
    "IsolationForest": "api.streaming",
    "LocalOutlierFactor": "api.streaming",
    "detect": "api.series",
    "outliers": "api.tables",
}

if not TYPE_CHECKING:  # so that type checkers still refuse a mistyped name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"monitor.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
