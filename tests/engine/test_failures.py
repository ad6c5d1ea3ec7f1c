"""A fault in the engine costs only the unit that it strikes, and is reported."""

import numpy as np
import pytest

from monitor.config.load import parse_settings
from monitor.core.batch import Batch
from monitor.core.clock import HOUR, MINUTE
from monitor.engine.engine import Engine
from monitor.engine.fleets.pool import FleetUnit
from monitor.engine.runtime.dormant import DormantPool
from monitor.engine.series.pool import SeriesPool
from tests.support.signals import MONDAY, random

ROWS = 300
KEYS = [f'latency{{host="{host}",zone="{zone}"}}' for zone in ("a", "bad", "c") for host in range(4)]
FLEETS = {"fleets": [{"name": "peers", "by": ["zone"]}], "rules": [{"ignore": True}]}


@pytest.mark.parametrize(
    ("kind", "method", "settings", "loses_points", "start"),
    [
        (SeriesPool, "explain", {}, True, 250),
        (SeriesPool, "explain", {}, True, ROWS - 1),  # the event of a last point is made after the loop
        (SeriesPool, "fall_silent", {}, False, 250),
        (DormantPool, "extra", {}, True, 250),
        (FleetUnit, "explain", FLEETS, True, 250),
        (FleetUnit, "fall_silent", FLEETS, False, 250),
    ],
)
def test_the_other_units_carry_on(kind, method, settings, loses_points, start, monkeypatch, caplog):
    table = random().normal(100, 1, (ROWS, len(KEYS)))
    table[start : start + 10, ::4] += 500
    times = MONDAY + MINUTE * np.arange(ROWS).repeat(len(KEYS))
    batch = Batch.of(KEYS * ROWS, times, table.ravel(), int(times[-1]) + HOUR)
    sound, working = Engine(parse_settings(settings)).process(batch), getattr(kind, method)

    def faulty(self, slot, *rest):
        if "bad" in self.keys[slot]:
            raise RuntimeError("out of order")
        return working(self, slot, *rest)

    monkeypatch.setattr(kind, method, faulty)
    engine = Engine(parse_settings(settings))
    result = engine.process(batch)

    def others(outcome):
        kept = np.array(["bad" not in key for key in outcome.keys])[outcome.rows["series"]]
        return outcome.rows["score"][kept].tolist(), [e for e in outcome.events if "bad" not in e.series]

    assert others(result) == others(sound) and others(result)[1]
    assert result.failed and all("bad" in unit for unit in result.failed)
    assert set(result.failed) <= set(result.dropped) - set(engine.units())
    assert (result.refused["internal_error"] > 0) == loses_points
    assert "out of order" in caplog.text


@pytest.mark.parametrize("method", ["attend", "fall_silent"])
def test_a_fault_in_the_forecast_of_a_channel_is_reported(method, monkeypatch):
    working = getattr(SeriesPool, method)

    def faulty(self, *arguments):
        if self.keys[arguments[method == "attend"]] == KEYS[0]:
            raise RuntimeError("out of order")
        return working(self, *arguments)

    monkeypatch.setattr(SeriesPool, method, faulty)
    times = MONDAY + MINUTE * np.arange(ROWS).repeat(len(KEYS))
    batch = Batch.of(KEYS * ROWS, times, random().normal(100, 1, len(times)), int(times[-1]) + HOUR)
    result = Engine(parse_settings({}), joint="all").process(batch)
    assert set(result.failed) == {f"series:{KEYS[0]}"}
