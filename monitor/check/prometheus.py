"""Trying the queries of the live source."""

from collections.abc import Generator

import numpy as np

from monitor.backtest.text import counted
from monitor.check.finding import Finding
from monitor.config.prometheus import UNNAMED, PrometheusSource
from monitor.core.batch import Batch
from monitor.core.clock import WEEK
from monitor.core.errors import MonitorError
from monitor.kafka.sample import SPAN, Sample
from monitor.prometheus.client import Client, Incomplete
from monitor.prometheus.queries import Queries, newest_time

_LEAST_STEPS = 3
_MOST_STEPS = 15
_STEPS_A_QUERY = 10_080


def try_queries(source: PrometheusSource) -> Generator[Finding, None, Sample | None]:
    """Returns the queries' last few steps."""
    batches, step = [], source.step
    try:
        with Client(source) as client:
            incomplete: list[Incomplete] = []
            client.on_incomplete = incomplete.append
            end = newest_time(client, source) // step * step
            start = end - min(max(SPAN // step, _LEAST_STEPS), _MOST_STEPS) * step
            yield Finding("ok", "prometheus", f"connected to {client.name}")
            for name, query in source.named_queries.items():
                try:
                    batches.append(Queries(client, {name: query}).read(start, end, step))
                except MonitorError as error:
                    yield Finding("FAIL", _subject(name), str(error))
                else:
                    yield _found(name, batches[-1], incomplete)
                    incomplete.clear()
    except MonitorError as error:
        yield Finding("FAIL", "prometheus", str(error))
        return None
    points = Batch.join(batches)
    return Sample(points.take(np.argsort(points.time, kind="stable")), None, {}, whole=True)


def read_history(source: PrometheusSource, most_steps: int) -> Batch:
    """Up to a week, in time order."""
    with Client(source) as client:
        end = newest_time(client, source) // source.step * source.step
        start = end - min(most_steps, WEEK // source.step, _STEPS_A_QUERY) * source.step
        return Queries(client, source.named_queries).read(start, end, source.step)


def _subject(name: str) -> str:
    return name if name.startswith(UNNAMED) else f"query {name}"


def _found(name: str, batch: Batch, incomplete: list[Incomplete]) -> Finding:
    if not len(batch):
        return Finding("note", _subject(name), "it gives no series now; check its names and labels")
    text = f"{counted(len(batch), 'point')} of {len(batch.keys):,} series in the last steps"
    return Finding("note" if incomplete else "ok", _subject(name), text, [str(e) for e in incomplete[:1]])
