"""Pods behind a load balancer are replaced every day, at a different hour."""

from itertools import pairwise

import numpy as np
import pytest

from monitor.core.clock import DAY, HOUR, MINUTE, SECOND
from tests.support.replay import replay
from tests.support.shaping import batch_of, series_of, shaper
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


@pytest.mark.parametrize("name", ["hits_total", "in_flight"])
@pytest.mark.parametrize(
    ("lifetime", "jitter", "missed"),
    [(40, 0, 0), (1000, 0.03, 0), (1000, 0, 0.05)],
    ids=["endless churn", "jitter across the windows' ends", "missed scrapes"],
)
def test_a_sum_follows_the_truth_when_some_members_are_always_in_doubt(name, lifetime, jitter, missed):
    chance, members, minutes, points = np.random.default_rng(0), 60, np.arange(300), []

    def load(minute):
        return 100 * (1 + 0.3 * np.sin(minute / 200)) * np.where(minute > 150, 0.7, 1)

    for member in range(members):
        time = minutes + (chance.uniform(-jitter, jitter, len(minutes)) if jitter else chance.uniform())
        value = load(time) + chance.normal(0, 5, len(time))
        value = np.cumsum(60 * value * np.diff(time, prepend=-1)) if name == "hits_total" else value
        lives = (minutes + chance.integers(lifetime)) // lifetime
        rows = zip((f'{name}{{pod="{member}-{life}"}}' for life in lives), time, value, strict=True)
        points += [row for row in rows if chance.uniform() >= missed]
    sums = series_of(shaper({"aggregate": "sum"}).process(batch_of(points)))[name]
    time, value = np.array(list(sums.items())).T
    if name == "hits_total":
        time, value = time[1:], np.diff(value) / np.diff(time) / 60
    error = value / load(time) / members - 1
    assert len(time) > 0.85 * len(minutes)
    assert np.abs(error[(time > 10) & (abs(time - 155) > 8)]).max() < 0.04
