"""PromQL queries as history to replay."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from monitor.backtest.text import minute
from monitor.config.prometheus import UNNAMED, Prometheus, name_queries
from monitor.config.settings import Settings
from monitor.config.types import Secret
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, SECOND, parse_duration, wall_clock
from monitor.core.errors import MonitorError
from monitor.core.times import from_rfc3339
from monitor.files.recording import Recording, in_order
from monitor.prometheus.client import Client
from monitor.prometheus.queries import Queries

POINT_BYTES = 20


@dataclass(frozen=True, slots=True)
class Query:
    """The options as the user wrote them."""

    settings: Settings
    promql: Sequence[str]
    """If empty, the configured queries."""
    url: str | None
    since: str
    until: str | None
    step: str | None

    def read(self) -> Recording:
        try:
            server, queries, (start, end, step) = self._server(), self._queries(), self._range()
        except ValueError as error:
            raise MonitorError(str(error)) from None
        batches, size = [], 0
        notes: dict[str, None] = {}
        with Client(server) as client:
            client.on_incomplete = lambda fault: notes.setdefault(f"{fault}; some points may be missing")
            for batch in Queries(client, queries).chunks(start, end, step):
                batches.append(batch)
                size += len(batch) * POINT_BYTES
                if size > self.settings.limits.file_bytes:
                    raise MonitorError(
                        "the query gives more than limits.file_bytes; use a longer --step or less time"
                    )
        refused: Counter[str] = Counter()
        points = in_order(Batch.join(batches), refused)
        if not len(points):
            raise MonitorError(f"the query gives no points from {minute(start)} to {minute(end)} UTC")
        recording = Recording("the query", UNNAMED, points, refused)
        recording.notes += notes
        return recording

    def _queries(self) -> dict[str, str]:
        source = self.settings.prometheus
        return source.named_queries if source and not self.promql else name_queries(self.promql)

    def _server(self) -> Prometheus:
        """The configured credentials go to the configured server alone."""
        for configured in (self.settings.prometheus, self.settings.warm_start):
            if configured and (not self.url or configured.url == Secret(self.url)):
                return configured
        if not self.url:
            raise ValueError("--query needs --prometheus URL, or `prometheus` in the configuration")
        return Prometheus(url=Secret(self.url))

    def _range(self) -> tuple[int, int, int]:
        """Starts on a multiple of the step, so that a later run's points fall in line with this one's."""
        source = self.settings.prometheus
        step = parse_duration(self.step) if self.step else source.step if source else MINUTE
        if step < SECOND:
            raise ValueError("--step is at least 1s")
        start, end = time_span(self.since, self.until)
        return -(-start // step) * step, end, step


def time_span(since: str, until: str | None) -> tuple[int, int]:
    end = _time(until, "--until", wall_clock()) if until else wall_clock()
    start = _time(since, "--since", end)
    if start >= end:
        raise MonitorError("--since must come before --until")
    return start, end


def _time(written: str, option: str, reference: int) -> int:
    with suppress(ValueError):
        return max(0, reference - parse_duration(written))
    try:
        return from_rfc3339(written)
    except ValueError:
        raise MonitorError(f"{option} is a duration like 3w or a time like 2024-03-14T09:00:00Z") from None
