"""PromQL queries as history to replay."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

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


def read_query(
    settings: Settings,
    promql: Sequence[str],
    url: str | None,
    since: str,
    until: str | None,
    step: str | None,
) -> Recording:
    """Takes the options as the user wrote them. With no `promql`, it reads the configured queries."""
    source = settings.prometheus
    try:
        server = _server(settings, url)
        queries = source.named_queries if source and not promql else name_queries(promql)
        interval = parse_duration(step) if step else source.step if source else MINUTE
    except ValueError as error:
        raise MonitorError(str(error)) from None
    if interval < SECOND:
        raise MonitorError("--step is at least 1s")
    start, end = time_span(since, until)
    start += -start % interval  # so that a later run's points fall in line with this one's
    batches, size = [], 0
    notes: dict[str, None] = {}
    with Client(server) as client:
        client.on_incomplete = lambda fault: notes.setdefault(f"{fault}; some points may be missing")
        for batch in Queries(client, queries).chunks(start, end, interval):
            batches.append(batch)
            size += len(batch) * POINT_BYTES
            if size > settings.limits.file_bytes:
                raise MonitorError(
                    "the query gives more than limits.file_bytes; use a longer --step or less time"
                )
    refused: Counter[str] = Counter()
    points = in_order(Batch.join(batches), refused)
    if not len(points):
        raise MonitorError(f"the query gives no points from {minute(start)} to {minute(end)} UTC")
    return Recording("the query", UNNAMED, points, refused, notes)


def _server(settings: Settings, url: str | None) -> Prometheus:
    """The configured credentials go to the configured server alone."""
    for configured in (settings.prometheus, settings.warm_start):
        if configured and (not url or configured.url == Secret(url)):
            return configured
    if not url:
        raise ValueError("--query needs --prometheus URL, or `prometheus` in the configuration")
    return Prometheus(url=Secret(url))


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
