"""Tables of series for groups, fleets and categories: one row a step, one column a series."""

import numpy as np
from scipy.signal import lfilter

from monitor.core.clock import MINUTE
from tests.support.replay import replay
from tests.support.signals import Signal

STEP = 5 * MINUTE
GROUP = {"groups": [{"name": "box", "by": ["host"]}]}
FLEET = {"fleets": [{"name": "peers", "match": "latency"}]}
STATUSES = {"match": "requests", "categories": ["status"]}
IGNORE = {"ignore": True}


def channels(count, host="a"):
    return [f'c{number}{{host="{host}"}}' for number in range(count)]


def hosts(count):
    return [f'latency{{host="{number}"}}' for number in range(count)]


def statuses(*codes):
    return [f'requests{{status="{code}"}}' for code in codes]


def signals(keys, table, step=STEP):
    """NaN is a point that was never sent."""
    offset = np.arange(len(table)) * step
    return {key: Signal(offset, c).only(np.isfinite(c)) for key, c in zip(keys, table.T * 1.0, strict=True)}


def play(keys, table, step=STEP, **settings):
    return replay(signals(keys, table, step), **settings)


def rows_paged(outcome, step=STEP):
    return [offset // step for offset in outcome.paged_at()]


def wander(random, rows, columns=1, memory=0.9):
    """Noise of deviation 1 that changes slowly."""
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=(rows, columns)), axis=0)


def daily(rows, step=STEP):
    return -np.cos(2 * np.pi * np.arange(rows) * step / (1440 * MINUTE))[:, None]
