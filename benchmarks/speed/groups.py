"""Groups, fleets and categories, beside judging the same series one at a time."""

import numpy as np

from benchmarks.harness import Row, cpu_time
from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE
from monitor.core.series import series_key
from monitor.engine.engine import Engine

START = 1_704_067_200_000
BATCH_POINTS = 10_000
KINDS = {
    "groups": {"groups": [{"name": "box", "by": ["unit"]}], "rules": [{"ignore": True}]},
    "fleets": {"fleets": [{"name": "peers", "by": ["unit"]}], "rules": [{"ignore": True}]},
    "categories": {"rules": [{"categories": ["member"]}]},
}


def measure(quick):
    steps = 300 if quick else 3000
    for tree in ({}, *KINDS.values()):
        _score(tree, _batches(1, 20, steps))  # compiles
    for units, members in ((2, 20), (20, 20), (2, 200)):
        batches = _batches(units, members, steps)
        alone = cpu_time(lambda batches=batches: _score({}, batches))
        for kind, tree in KINDS.items():
            seconds = cpu_time(lambda batches=batches, tree=tree: _score(tree, batches))
            cost = seconds / (units * members * steps) * 1e6
            note = f"{cost:.2f} µs a point; {units} units of {members}, {steps:,} minutes"
            yield Row(f"{kind}: time over single series", seconds / alone, "x", note)


def _score(tree, batches):
    engine = Engine(parse_settings(tree))
    for batch in batches:
        engine.process(batch)


def _batches(units, members, steps):
    """Counts that share a daily wave and, within a unit, a noisy load. Interleaved, as on a topic."""
    random = np.random.default_rng(0)
    wave = 500 - 200 * np.cos(2 * np.pi * np.arange(steps) / 1440)[:, None, None]
    load = np.broadcast_to(wave + random.normal(0, 30, (steps, units, 1)), (steps, units, members))
    keys = [series_key("x", {"unit": str(u), "member": str(m)}) for u in range(units) for m in range(members)]
    index = np.tile(np.arange(len(keys), dtype=np.int32), steps)
    time = np.repeat(START + np.arange(steps) * MINUTE, len(keys))
    whole = Batch(keys, index, time, random.poisson(load).ravel().astype(float))
    starts = range(0, len(whole), BATCH_POINTS)
    return [whole.take(slice(start, start + BATCH_POINTS), int(time[start])) for start in starts]
