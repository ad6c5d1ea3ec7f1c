"""Problems do not depend on how the log was cut, shared among shards, or interrupted."""

import random
from functools import cache
from zlib import crc32

import pytest

from monitor.config.settings import Settings
from monitor.core.clock import MINUTE
from monitor.core.sightings import FLOWING, Sightings
from monitor.engine.engine import Engine
from monitor.problems import Tracker
from monitor.problems.records import Alert
from tests.problems.fleet import QUIET, Fleet


@cache
def results(minutes_a_batch):
    fleet = Fleet(100).hosts(20).set('errors{service="payments"}', 900, 5, 9).set('{zone="c"}', 1, 6, 3)
    fleet.set('cpu{host="db3"}', 900, 6, 9).stop('{host="db3"}', 9, 40).set("cpu", 900, 85, 2)
    for number in range(6):
        fleet.add(pod=f"old-{number}").add(since=22 + number, pod=f"new-{number}")
    batch = fleet.set('{pod=~"old.*"}', 0, 24).stop('{pod=~"old.*"}', 25).stop("*", 60, 20).batch()
    engine, number = Engine(Settings()), (batch.time - fleet.start) // MINUTE
    number = (number - QUIET + 1).clip(0) // minutes_a_batch
    parts = [batch.take(number == n) for n in sorted(set(number.tolist()))]
    return [engine.process(part.take(slice(None), int(part.time[-1]))) for part in parts]


def log_of(results, shards, rng):
    """Each shard's records keep their order, and the shards run ahead of each other."""
    logs = [[Sightings([], -1, shard, shards)] for shard in range(shards)]
    for result in results:
        for shard, log in enumerate(logs):
            own = [s for s in result.sightings if s[1] == FLOWING or crc32(s[2].encode()) % shards == shard]
            log += [event for event in result.events if crc32(event.series.encode()) % shards == shard]
            log.append(Sightings(own, result.clock, shard, shards))
    while logs := [log for log in logs if log]:
        yield [
            (log := rng.choice(logs)).pop(0),
            *(log.pop(0) for _ in range(min(len(log), rng.randrange(9)))),
        ]


def outcome(pieces, restarts=lambda: False):
    tracker, blobs, events = Tracker(Settings()), {}, []
    for piece in pieces:
        tracker.feed(piece)
        events += [event for update in tracker.advance() for event in update.events]
        if restarts():
            blobs = {name: blob for name, blob in (blobs | tracker.changes()).items() if blob}
            tracker = Tracker(Settings(), blobs)
    return events, [tracker.register.whole(id) for id in tracker.register.ids()]


@pytest.mark.parametrize("seed", range(6))
def test_any_cut_sharding_and_restarts_give_the_same_events_and_problems(seed):
    rng = random.Random(seed)
    events, problems = outcome(log_of(results(1000), 1, rng))
    assert len(problems) == 4 and not [event for event in events if "old" in event.series]
    again = outcome(log_of(results(rng.choice([1, 7])), rng.choice([1, 3]), rng), lambda: rng.random() < 0.3)
    assert again[0] == events
    assert again[1] == problems


def test_a_series_latest_alert_is_the_same_after_a_restart():
    """Its newer alert is in the older problem."""
    tracker, symptom = Tracker(Settings()), ("cpu", "up")
    older, newer = (tracker.register.start(id, frozenset(), 0) for id in ("older", "newer"))
    for order, problem in enumerate((newer, older)):
        alert = Alert(f"alert {order}", "", order, "anomaly", "cpu", symptom, "", 0, 0, 0, "info", False, 2.0)
        tracker.register.add(problem, [alert])
    restarted = Tracker(Settings(), tracker.changes())
    assert restarted.register.latest["cpu"].id == tracker.register.latest["cpu"].id == "alert 1"
