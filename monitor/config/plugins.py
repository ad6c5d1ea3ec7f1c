"""Plug-ins: river anomaly detectors that a rule adds to a series' ensemble."""

import inspect
import math
import pkgutil
from typing import Annotated, Any

import msgspec

from monitor.config.types import Section


class Plugin(Section, frozen=True, kw_only=True):
    """A parameter that is itself a river estimator is written as a mapping of `class` and `params`."""

    path: str = msgspec.field(name="class")
    params: dict[str, Any] = msgspec.field(default_factory=dict)
    threshold: float
    """The detector's own score above which a point is anomalous."""
    warm_up: Annotated[int, msgspec.Meta(ge=1)] = 500
    """How many points it learns before it may page."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.threshold):
            raise ValueError("a plug-in's threshold is a finite number")
        self.build(0)

    def __hash__(self) -> int:
        return hash((self.path, self.threshold))

    def build(self, seed: int) -> Any:
        """A fresh detector. It is given `seed` if it takes one and the rule sets none."""
        return _build(self.path, self.params, seed, inner=False)


def _build(path: str, params: dict[str, Any], seed: int, inner: bool) -> Any:
    from river import base  # slow to import, so only where a rule has a plug-in

    kinds = base.Base if inner else (base.AnomalyDetector, base.SupervisedAnomalyDetector)
    try:
        kind = pkgutil.resolve_name(path)
    except Exception as error:
        raise ValueError(f"cannot import the plug-in {path!r}: {error}") from None
    if not (isinstance(kind, type) and issubclass(kind, kinds)):
        raise ValueError(f"{path!r} is not a river {'estimator' if inner else 'anomaly detector'} class")
    arguments = {"seed": seed} if "seed" in inspect.signature(kind).parameters else {}
    for name, value in params.items():
        if isinstance(value, dict) and "class" in value:
            value = _build(value["class"], value.get("params", {}), seed, inner=True)
        arguments[name] = value
    try:
        return kind(**arguments)
    except Exception as error:
        raise ValueError(f"cannot make the plug-in {path!r}: {error}") from None
