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
else:  # type checkers would otherwise accept a mistyped name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"monitor.{_HOMES[name]}"), name)


_HOMES = {"Event": "core.events", "outliers": "api.tables"}
_HOMES |= dict.fromkeys(["Detection", "detect"], "api.series")
_HOMES |= dict.fromkeys(["IsolationForest", "LocalOutlierFactor"], "api.streaming")
__all__ = ["Detection", "Event", "IsolationForest", "LocalOutlierFactor", "MonitorError"]
__all__ += ["detect", "outliers"]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
