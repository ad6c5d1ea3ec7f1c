"""Compiling the plan's kernels in a second process, while this one compiles the loop.

Each takes several seconds on first use, and numba compiles one thing at a time.
"""

import atexit
import gc
import subprocess
import sys
from functools import cache

import numpy as np

from monitor.core.clock import DAY, HOUR
from monitor.core.jit import is_cached
from monitor.engine.series.forecast.ranges import fill_ranges
from monitor.engine.series.forecast.rings import Grid, store_grid
from monitor.engine.series.planning import Outlook, make_plan
from monitor.engine.series.state import SERIES

_COLLECT_AFTER = 500_000
"""Allocations. The compiler makes very many objects, and keeps most of them."""


@cache
def begin() -> subprocess.Popen[bytes] | None:
    if is_cached(fill_ranges):
        return None
    quiet = subprocess.DEVNULL  # if it fails, this process compiles the kernels and tells why
    child = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet)
    atexit.register(child.kill)
    return child


def finish() -> None:
    if child := begin():
        child.wait()


if __name__ == "__main__":
    gc.set_threshold(_COLLECT_AFTER)
    series, wave = np.zeros(1, SERIES)[0], np.sin(np.arange(4 * 24) * 2 * np.pi / 24)
    series["spread"]["grain"] = 1
    for ring in ("minutes", "means"):
        store_grid(series["history"][ring], Grid(0, HOUR, wave[None]))
    make_plan(series, 4 * DAY, Outlook(None, {}))
