"""Recordings of a real node_exporter 1.5 on a two-core machine that was building and testing this project.

Each line holds a series' key and its value at every 15 seconds, or null where a scrape failed. `up` and two
`scrape_*` series were added as Prometheus adds them, and the `*_info` series are left out.
"""

import json
import lzma
from pathlib import Path

import numpy as np

from monitor.backtest.replay import Replay
from monitor.config.load import parse_settings
from monitor.core.clock import MINUTE, SECOND, from_datetime
from tests.support.replay import recording_of
from tests.support.signals import MONDAY, Signal

STEP = 15 * SECOND


def play(name, **settings):
    """The problems, and the alerts that fired."""
    signals = {}
    with lzma.open(Path(__file__).with_name("node-exporter") / f"{name}.jsonl.xz") as lines:
        for key, written in map(json.loads, lines):
            values = np.array(written, float)
            signals[key] = Signal(np.arange(len(values)) * STEP, values).only(np.isfinite(values))
    replay = Replay(parse_settings(settings))
    events = [event for _, result in replay.play(recording_of(signals)) for event in result.events]
    return replay.problems(), [event for event in events if event.status == "firing"]


def test_an_ordinary_hour_gives_few_problems_thanks_to_the_presets():
    problems, alerts = play("quiet")
    assert len(problems) <= 3 and len(alerts) <= 5
    assert len(play("quiet", presets=False)[1]) > 5


def test_a_stopped_exporter_is_one_problem_named_after_its_host():
    """It was down from minute 20 to minute 30."""
    [problem], alerts = play("stopped")
    assert "build-1:9100 is down" in problem.title
    assert (problem.severity, problem.status) == ("critical", "resolved")
    assert 20 * MINUTE < from_datetime(alerts[0].at) - MONDAY < 24 * MINUTE


def test_a_disk_that_fills_is_one_problem_that_begins_before_it_is_full():
    """It was filled from minute 20, and was full in minute 49."""
    [problem], alerts = play("disk")
    assert "node_filesystem_avail_bytes" in problem.title and "/srv/data" in problem.title
    assert [alert.shape for alert in alerts] == ["forecast", "crossed"]
