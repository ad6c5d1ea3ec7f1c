"""PromQL queries as a stream of points. `run` and `replay` both read them here, and so see the same."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from monitor.config.server import PrometheusSource
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, SECOND, wall_clock
from monitor.core.conventions import declare
from monitor.core.errors import MonitorError
from monitor.core.series import series_key
from monitor.prometheus.client import MOST_STEPS, Client, Refused, merged

_CHUNK_POINTS = 500_000
"""One answer may hold them all, and parsing takes about 150 bytes for each."""
_COUNTING_SPAN = 15 * MINUTE
_PARTS = ("_sum", "_count", "_bucket")
_COUNTERS = {"counter": ("", "_total"), "histogram": _PARTS, "summary": _PARTS}
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`"""
_SELECTOR = re.compile(rf"""\s*(?:[a-zA-Z_:][\w:]*+)?\s*(?:\{{(?:[^{{}}"'`#]|{_STRING})*+\}})?\s*""")


def is_selector(query: str) -> bool:
    return bool(_SELECTOR.fullmatch(query))


def newest_time(client: Client, source: PrometheusSource) -> int:
    """Up to which the data is final. A server also answers for times to come, so its own clock counts too."""
    return min(client.now(), wall_clock()) - source.delay


class Queries:
    """Results with no metric name take their query's. `skip` hears of refusals, which otherwise raise."""

    def __init__(
        self, client: Client, queries: Mapping[str, str], skip: Callable[[str, Refused], object] | None = None
    ) -> None:
        self._client, self._queries, self._skip = client, queries, skip
        self._series: int | None = None
        self._names: set[str] = set()
        self._counters: set[str] = set()
        self._units: dict[str, str] = {}

    def count(self, at: int, step: int) -> int:
        """About how many series there are. They are counted once, at that time."""
        if self._series is None:
            self._series = len(self.read(at, at, max(step, _COUNTING_SPAN)))
        return self._series

    def chunks(self, start: int, end: int, step: int) -> Iterator[Batch]:
        while start <= end:
            batch, reached = self.chunk(start, end, step)
            yield batch
            start = reached + step

    def chunk(self, start: int, end: int, step: int) -> tuple[Batch, int]:
        """As many steps from `start` to `end` as fit in memory, and the last step among them."""
        steps = min((end - start) // step + 1, MOST_STEPS)
        if steps > 1:
            steps = min(steps, max(_CHUNK_POINTS // max(self.count(end, step), 1), 1))
        reached = start + (steps - 1) * step
        batch = self.read(start, reached, step)
        self._series = max(self._series or 0, len(batch) // steps)
        return batch, reached

    def read(self, start: int, end: int, step: int) -> Batch:
        """In time order. The clock is just past the last point, so that its window closes at once."""
        keys, traces, metrics = [], [], {}
        for name, query in self._queries.items():
            skip = partial(self._skip, name) if self._skip else None
            for trace in self._client.traces(_unrepeated(query, step), start, end, step, skip):
                metric = trace.labels.pop("__name__", None)
                keys.append(series_key(metric or name, trace.labels))
                if metric:
                    metrics[keys[-1]] = metric
                traces.append(trace)
        if not self._names.issuperset(metrics.values()):
            self._names.update(metrics.values())
            with suppress(MonitorError):  # a server that cannot answer leaves it to the names
                self._read_declarations()
        batch = merged(keys, traces, NEVER)
        counters = frozenset(key for key, metric in metrics.items() if metric in self._counters)
        clock = int(batch.time[-1]) + 1 if len(batch) else NEVER
        return replace(batch, clock=clock, counters=counters, units=self._units)

    def _read_declarations(self) -> None:
        """The types and units on which the server's targets agree."""
        self._units = dict(self._units)  # earlier batches hold the old one
        for family, declarations in self._client.metadata().items():
            if len(types := {each.type for each in declarations}) == 1:
                self._counters.update(family + suffix for suffix in _COUNTERS.get(types.pop(), ()))
                declare(self._units, family, declarations[0].unit)


def _unrepeated(query: str, step: int) -> str:
    """A bare selector repeats its last sample for five minutes, which would make every counter stall."""
    seconds, rest = divmod(step, SECOND)
    return f"last_over_time({query}[{seconds}s])" if is_selector(query) and not rest else query
