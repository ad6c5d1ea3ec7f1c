"""Fitting the number of series to the memory that the process may use."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from monitor.config.limits import Limits

SERIES_BYTES = 36_000
"""What one more learned series costs the whole daemon while every series fires."""
BASE_BYTES = 600_000_000
_FEWEST_SERIES = 1000
_NEARLY_FULL, _ROOMY = 0.9, 0.85
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


class Memory:
    def __init__(self, limits: Limits) -> None:
        self.allowed = limits.memory or min([psutil.virtual_memory().total, *_cgroup_limits()])
        self.series = self._usual = max(_FEWEST_SERIES, (self.allowed - BASE_BYTES) // SERIES_BYTES)
        """How many fit."""
        self._process = psutil.Process()

    def follow(self, held: Callable[[], int]) -> None:
        """While memory is nearly full, as with very long labels, take no more series than are held."""
        if self.nearly_full():
            self.series = max(_FEWEST_SERIES, min(self.series, held()))
        elif self._process.memory_info().rss < _ROOMY * self.allowed:
            self.series = self._usual

    def nearly_full(self) -> bool:
        return self._process.memory_info().rss > _NEARLY_FULL * self.allowed


def _cgroup_limits() -> list[int]:
    """Those of the process's own control groups and of all above them, in either version of the layout."""
    limits = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such controller, or "max"
                name = "memory.limit_in_bytes" if controller else "memory.max"
                limits.append(int((_CGROUPS / controller / group / name).read_text()))
    return limits
