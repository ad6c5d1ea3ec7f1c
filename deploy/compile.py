"""Has the kernels compiled and cached, by scoring a small fleet. The image is built with this."""

import numpy as np
import pandas as pd

import monitor
from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, wall_clock
from monitor.demo.fleet import Shop
from monitor.files.table import parse_tables
from monitor.metrics.live import LiveState
from monitor.pipeline import Pipeline
from monitor.tables.scoring import METHODS

SETTINGS = {
    "groups": [{"name": "host", "match": '{host="web-1"}'}],
    "fleets": [{"name": "hosts", "match": "cpu_percent"}],
    "rules": [{"match": "payments_total", "categories": ["method"]}],
    "shape": [{"match": "memory_used_bytes", "aggregate": "sum", "by": ["zone"]}],
}


def main() -> None:
    settings, now = parse_settings(SETTINGS), wall_clock()
    pipeline, live, shop = Pipeline(settings), LiveState(settings), Shop(now)
    for end in range(now - 4 * DAY, now + 1, 6 * HOUR):
        live.update(pipeline.process(shop.until(end)))
    for unit in pipeline.engine.units():
        pipeline.load_unit(unit, pipeline.engine.dump(unit))
    for key in pipeline.engine.series():
        pipeline.engine.describe(key)

    list(parse_tables([b"name,value\ncpu,1\n"], "a table"))
    counts = np.random.default_rng(0).poisson(9, (200, 3))
    for method in METHODS:
        monitor.outliers(pd.DataFrame(counts), method, labels=[0] if method == "cube" else [])


if __name__ == "__main__":
    main()
