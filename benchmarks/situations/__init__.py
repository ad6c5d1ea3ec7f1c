"""Generated kinds of ordinary series, each with the pages that a person watching its chart would want.

A kind is a function from a random generator to a `Case`, so each seed draws other steps, sizes, hours and
noise. The labels are made by the generators: they know where they put each incident.
"""

import zlib

import numpy as np

from benchmarks.situations import aftermaths, counts, latencies, plain, resources, schedules, sensors, traffic
from benchmarks.situations.case import Case, Verdict
from benchmarks.situations.shapes import MONDAY
from monitor.backtest.replay import Replay
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import SECOND, from_datetime
from monitor.files.recording import Recording

KINDS = {
    kind.__name__: kind
    for subject in (plain, traffic, schedules, resources, counts, latencies, sensors, aftermaths)
    for kind in subject.KINDS
}


def draw(name: str, seed: int) -> Case:
    return KINDS[name](np.random.default_rng([zlib.crc32(name.encode()), seed]))


def pages(case: Case, settings: Settings) -> list[float]:
    """When the monitor pages for an anomaly. It sees neither the labels nor the kind's name."""
    time = np.round((MONDAY + case.t) * SECOND).astype(np.int64)
    batch = Batch(["series"], np.zeros(len(time), np.int32), time, case.value.astype(float))
    recording = Recording("situation", "series", batch).finish()
    return [
        (from_datetime(event.at) - MONDAY * SECOND) / SECOND
        for _, result in Replay(settings).play(recording)
        for event in result.events
        if (event.status, event.kind) == ("firing", "anomaly")
    ]


def verdict(name: str, seed: int, settings: Settings) -> Verdict:
    case = draw(name, seed)
    return case.judge(pages(case, settings))
