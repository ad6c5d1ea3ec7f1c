"""Running points through a shaper."""

import numpy as np

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, MINUTE
from monitor.shape import Shaper

START = 20_000 * DAY


def shaper(*rules, **settings):
    return Shaper(parse_settings({"shape": list(rules), "signals": False, **settings}))


def batch_of(points, counters=()):
    """Points are (key, minutes after START, value). The clock is just past the last one."""
    keys, minutes, values = zip(*sorted(points, key=lambda point: point[1]), strict=True)
    times = START + np.round(np.array(minutes) * MINUTE).astype(np.int64)
    return Batch.of(keys, times, values, int(times[-1]) + 1, frozenset(counters))


def rows_of(batch):
    return list(
        zip((batch.keys[i] for i in batch.index), batch.time.tolist(), batch.value.tolist(), strict=True)
    )


def series_of(batch):
    """For each key, its values by minute."""
    series = {}
    for key, time, value in rows_of(batch):
        series.setdefault(key, {})[(time - START) / MINUTE] = value
    return series
