"""A PromQL query as history to replay."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from monitor.backtest.text import minute
from monitor.config.settings import Settings
from monitor.config.types import Secret
from monitor.config.warm_start import Prometheus
from monitor.core.batch import Batch
from monitor.core.clock import SECOND, parse_duration, wall_clock
from monitor.core.errors import MonitorError
from monitor.core.times import from_rfc3339
from monitor.files.recording import Recording, in_order
from monitor.prometheus.client import UNNAMED, query_batches

_POINT_BYTES = 20


@dataclass(frozen=True, slots=True)
class Query:
    """The options as the user wrote them."""

    settings: Settings
    promql: str
    url: str | None
    since: str
    until: str | None
    step: str

    def read(self) -> Recording:
        try:
            server, (start, end, step) = self._server(), self._range()
        except ValueError as error:
            raise MonitorError(str(error)) from None
        batches, size = [], 0
        for batch in query_batches(server, self.promql, start, end, step):
            batches.append(batch)
            size += len(batch) * _POINT_BYTES
            if size > self.settings.limits.file_bytes:
                raise MonitorError(
                    "the query gives more than limits.file_bytes; use a longer --step or less time"
                )
        refused: Counter[str] = Counter()
        points = in_order(Batch.join(batches), refused)
        if not len(points):
            raise MonitorError(f"the query gives no points from {minute(start)} to {minute(end)} UTC")
        return Recording("the query", UNNAMED, points, refused)

    def _server(self) -> Prometheus:
        """The configured credentials go to the configured server alone."""
        configured = self.settings.warm_start
        if self.url and not (configured and configured.url == Secret(self.url)):
            return Prometheus(url=Secret(self.url))
        if configured is None:
            raise ValueError("--query needs --prometheus URL, or `warm_start` in the configuration")
        return configured

    def _range(self) -> tuple[int, int, int]:
        """Starts on a multiple of the step, so that a later run's points fall in line with this one's."""
        step = parse_duration(self.step)
        if step < SECOND:
            raise ValueError("--step is at least 1s")
        end = _time(self.until, "--until", wall_clock()) if self.until else wall_clock()
        start = _time(self.since, "--since", end)
        if start >= end:
            raise ValueError("--since must come before --until")
        return -(-start // step) * step, end, step


def _time(written: str, option: str, reference: int) -> int:
    with suppress(ValueError):
        return max(0, reference - parse_duration(written))
    try:
        return from_rfc3339(written)
    except ValueError:
        raise ValueError(f"{option} is a duration like 3w or a time like 2024-03-14T09:00:00Z") from None
