"""Pods behind a load balancer are replaced every day, at a different hour."""

from itertools import pairwise

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from tests.support.replay import replay
from tests.support.signals import Signal, day, random, wave

PODS, DAYS = 4, 8
TICK = 10 * SECOND
OUTAGE = day(8, 13)


def fleet(name, overlap, pace):
    """Each new pod starts `overlap` before its predecessor stops, and `pace` after the previous new pod."""
    chance = random(7)
    load = wave(DAYS * DAY, TICK, level=3000, swing=1500).changed(OUTAGE, HOUR, 1600)
    deploys = [day(n, chance.uniform(1, 11)) for n in range(1, DAYS + 1)]
    lives = []
    for pod in range(PODS):
        turns = [-HOUR, *(deploy + pod * pace for deploy in deploys), DAYS * DAY + HOUR]
        lives += [load.during(born, end + overlap - born) for born, end in pairwise(turns)]
    share = load.value / np.sum(lives, axis=0)
    signals = {}
    for number, alive in enumerate(lives):
        served = chance.poisson(share[alive]).astype(float)
        scraped = slice(chance.integers(MINUTE // TICK), None, MINUTE // TICK)
        value = np.cumsum(served) if name.endswith("_total") else served
        signals[f'{name}{{pod="{number}",service="api"}}'] = Signal(
            load.offset[alive][scraped], value[scraped]
        )
    return signals


@pytest.mark.parametrize("name", ["hits_total", "in_flight"])
@pytest.mark.parametrize(("overlap", "pace"), [(0, 0), (0, 2 * MINUTE), (40 * SECOND, 90 * SECOND)])
def test_a_daily_deploy_neither_pages_nor_erases_what_was_learned(name, overlap, pace):
    outcome = replay(fleet(name, overlap, pace), shape=[{"aggregate": "sum", "by": ["service"]}])
    [paged] = outcome.paged_at(day(5))
    assert OUTAGE <= paged <= OUTAGE + 5 * MINUTE
    assert DAY in outcome.engine.describe(f'{name}{{service="api"}}').seasons
