"""What every speed benchmark shares: its rows, and ways to time work."""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass

MONITOR = (sys.executable, "-m", "monitor")


@dataclass(frozen=True)
class Row:
    """One figure. `note` gives the size of the input, or the sample that a peer was timed on."""

    measure: str
    value: float
    unit: str
    note: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def target(self):
        if self.at_least is not None:
            return f">= {figure(self.at_least)}: {'met' if self.value >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            return f"<= {figure(self.at_most)}: {'met' if self.value <= self.at_most else 'MISSED'}"
        return ""


@dataclass(frozen=True)
class Usage:
    cpu: float
    wall: float


def figure(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cpu_time(work, repeats=1):
    """The least CPU seconds that a call of `work` took. Call it once beforehand if it compiles."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def run_monitor(*arguments, cores=1, **environment):
    """Run the `monitor` command to its end on so many cores, and return the seconds that it took."""
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
    before, start = _children_cpu(), time.perf_counter()
    done = subprocess.run(
        [*MONITOR, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    if done.returncode:
        raise ChildProcessError(done.stderr)
    return Usage(_children_cpu() - before, time.perf_counter() - start)


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
