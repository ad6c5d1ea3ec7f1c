"""What the speed benchmarks rest on. Their figures are no test's business."""

import ast
import importlib
import inspect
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
def test_a_benchmark_calls_the_product_as_it_is_today(name):
    """They are too slow to run here, so each call of an imported name is checked against its signature."""
    benchmark = importlib.import_module(f"{speed.__name__}.{name}")
    inspect.signature(benchmark.measure).bind(True)
    for call in ast.walk(ast.parse(inspect.getsource(benchmark))):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            called, named = vars(benchmark).get(call.func.id), {word.arg: 0 for word in call.keywords}
            spread = None in named or any(isinstance(argument, ast.Starred) for argument in call.args)
            if getattr(called, "__module__", "").startswith(("monitor", "benchmarks")) and not spread:
                inspect.signature(called).bind(*call.args, **named)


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
