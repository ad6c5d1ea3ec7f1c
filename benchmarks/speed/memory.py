"""The engine's memory for each learned series."""

import multiprocessing

import psutil

from benchmarks import traffic
from benchmarks.harness import Row
from benchmarks.learned import STEP, patterns
from monitor.core.clock import WEEK


def measure(quick):
    learned, count = patterns(quick), 1000 if quick else 10_000
    engine = learned.engine(learned.count)
    weekly = sum(WEEK in engine.describe(key).seasons for key in traffic.keys(learned.count))
    with multiprocessing.get_context("spawn").Pool(1) as fresh:  # this process has freed memory to reuse
        grown = fresh.apply(_bytes_each, (learned, count))
    note = f"resident, over {count:,} series; {weekly} of their {learned.count} patterns have a weekly season"
    yield Row("Memory per learned series", grown / 1024, "KB", note, at_most=24)


def _bytes_each(learned, count):
    def scoring(count):
        engine = learned.engine(count)
        batch = traffic.batch(count, learned.reached, learned.reached + STEP, STEP)
        batch.value[:] = batch.value[batch.index % learned.count]  # a clone goes on as its pattern does
        engine.process(batch)
        return engine

    scoring(learned.count)  # loads the kernels and the libraries
    before = psutil.Process().memory_info().rss
    engine = scoring(count)
    return (psutil.Process().memory_info().rss - before) / len(engine.units())
