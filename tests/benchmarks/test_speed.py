"""What the speed benchmarks rest on. Their figures are no test's business."""

import importlib
import pkgutil

import numpy as np
import pytest

from benchmarks import speed, traffic
from benchmarks.harness import Row
from benchmarks.learned import STEP, Patterns
from monitor.config.settings import Settings
from monitor.core.clock import HOUR
from monitor.decode import Decoder
from monitor.engine.engine import Engine


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(speed.__path__)])
def test_a_benchmark_imports_and_can_be_listed(name):
    benchmark = importlib.import_module(f"{speed.__name__}.{name}")
    assert benchmark.__doc__ and callable(benchmark.measure)


def test_a_missed_target_is_called_missed():
    assert Row("", 3, "", at_least=4).target == ">= 4: MISSED"
    assert Row("", 3, "", at_most=2).target == "<= 2: MISSED"
    assert Row("", 3, "", at_most=4).target == "<= 4: met"


def test_messages_belong_to_the_series_that_were_learned():
    decoder = Decoder(Settings().format, Settings().limits)
    for number in range(30):
        decoder.add(traffic.message_template(number) % (traffic.MONDAY, 1.5), 0)
    batch = decoder.flush()
    assert batch.keys == traffic.keys(30) and set(batch.time) == {traffic.MONDAY}


def test_a_clone_expects_what_its_pattern_expects():
    engine, end = Engine(Settings()), traffic.MONDAY + HOUR
    engine.process(traffic.batch(2, traffic.MONDAY, end, STEP))
    patterns = Patterns([engine.dump(unit) for unit in engine.units()], end)
    expected = patterns.engine(4).process(traffic.batch(4, end, end + STEP, STEP)).rows["expected"]
    assert np.isfinite(expected).all() and expected[0] != expected[1]
    assert expected[:2].tolist() == expected[2:].tolist()
