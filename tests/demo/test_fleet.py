"""The demo's shop: its points, and what the engine makes of them."""

import re
from collections import deque
from itertools import pairwise, takewhile

import numpy as np
import pytest

from monitor.backtest.replay import Replay
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import DAY, HOUR, MINUTE
from monitor.demo.fleet import HISTORY, STEP, Shop, incidents, planted
from monitor.files.recording import Recording

START = 1_800_000_000_000


def test_points_are_evenly_spaced_and_counters_never_fall_however_they_are_asked_for():
    shop = Shop(START)
    ends = [START - DAY, START - DAY, START - 1, START + 7, START + HOUR]
    points = Batch.join([shop.until(end) for end in ends])

    for series, key in enumerate(points.keys):
        own = points.index == series
        missing = set(range(START - HISTORY, START + HOUR + 1, STEP)).symmetric_difference(
            points.time[own].tolist()
        )
        assert len(missing) == (20 * MINUTE // STEP if "web-5" in key else 0)
        assert "_total" not in key or (np.diff(points.value[own]) >= 0).all()


def test_it_goes_on_after_the_time_that_an_earlier_run_reached():
    assert Shop(START, since=START - HOUR).until(START).time[0] == START - HOUR + STEP
    assert Shop(START, since=START - 100 * DAY).until(START).time[0] == START - HISTORY


def test_faults_keep_coming():
    plan = list(takewhile(lambda incident: incident.start < START + DAY, incidents(START)))
    live = [START, *(incident.start for incident in plan if incident.start > START), START + DAY]
    assert max(later - earlier for earlier, later in pairwise(live)) <= 5 * MINUTE


@pytest.mark.parametrize("start", [START, START + 2 * DAY + 13 * HOUR])
def test_each_planted_fault_pages_and_little_else_does(start):
    end = start + 40 * MINUTE
    replay = Replay(Settings())
    deque(replay.play(Recording("shop", "shop", Shop(start).until(end))), 0)
    problems = replay.problems()
    problems = [problem for problem in problems if problem.severity != "info"]
    causes = [planted(start, problem) for problem in problems]

    expected = takewhile(lambda incident: incident.end <= end, incidents(start))
    assert [incident.fault.story for incident in expected if incident not in causes] == []
    assert causes.count(None) <= 2
    titles = "\n".join(problem.title for problem in problems)
    assert "host=web-5 is down: 3 series stopped" in titles
    assert re.search(r"12 of 18 series with zone=b are anomalous: tcp_retransmits_per_second up, cpu", titles)
    assert re.search(r"node_filesystem_avail_bytes.* will reach .* about", titles)
    suspects = {
        cause.fault.story[:15]: p.suspects[0].labels
        for cause, p in zip(causes, problems, strict=True)
        if cause
    }
    assert suspects["a missing index"] == {"service": "database"} and suspects["most payments b"] == {
        "method": "paypal"
    }
