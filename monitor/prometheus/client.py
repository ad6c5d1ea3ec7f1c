"""Reading history from a Prometheus-compatible HTTP API."""

import ssl
import time
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, Self, TypeVar

import httpx
import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.warm_start import Prometheus
from monitor.core.batch import Batch
from monitor.core.clock import SECOND
from monitor.core.errors import MonitorError
from monitor.core.series import series_key

MOST_STEPS = 10_000
"""Prometheus refuses a query of more than 11,000."""
UNNAMED = "query"
_RETRY_SECONDS = (0.5, 2.0)
_PASSING_STATUSES = (429, 500, 502, 503, 504)
_LONGEST_ERROR = 200

Data = TypeVar("Data")


class Trace(NamedTuple):
    labels: dict[str, str]
    time: NDArray[np.int64]
    value: NDArray[np.float64]


class _Answer(msgspec.Struct, Generic[Data]):
    data: Data


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"[]")


class _Matrix(msgspec.Struct):
    result: list[_Series]


class _Refusal(msgspec.Struct):
    error: str


class _TooManySamples(MonitorError):
    pass


class Client:
    """Every failure is a MonitorError that names the server by host and port alone."""

    def __init__(self, server: Prometheus) -> None:
        headers = {name: value.reveal() for name, value in server.headers.items()}
        if server.token:
            headers["Authorization"] = f"Bearer {server.token.reveal()}"
        login = (server.username, server.password.reveal()) if server.username and server.password else None
        try:
            url = httpx.URL(server.url.reveal())
            trust = ssl.create_default_context(cafile=server.ca)
        except httpx.InvalidURL:
            raise MonitorError("Prometheus's url is not valid") from None
        except OSError as error:
            raise MonitorError(f"cannot use the certificate {server.ca}: {error.strerror}") from None
        self.name = f"Prometheus at {url.netloc.decode()}"
        self._parameters = url.params
        self._http = httpx.Client(
            base_url=url.copy_with(userinfo=b"", query=None),
            headers=headers,
            auth=login or ((url.username, url.password) if url.userinfo else None),
            verify=trust,
            timeout=server.timeout / SECOND,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def names(self, start: int, end: int) -> set[str]:
        return self._ask("label/__name__/values", set[str], _span(start, end))

    def series(self, selector: str, start: int, end: int) -> list[dict[str, str]]:
        return self._ask("series", list[dict[str, str]], {"match[]": selector, **_span(start, end)})

    def traces(self, query: str, start: int, end: int, step: int) -> list[Trace]:
        """The query at `start` and at each step up to `end`; at most MOST_STEPS of them."""
        parameters = {"query": query, "step": _seconds(step), **_span(start, end)}
        try:
            return [_trace(series) for series in self._ask("query_range", _Matrix, parameters).result]
        except ValueError:
            raise MonitorError(f"{self.name} sent samples that are not pairs of numbers") from None

    def _ask(self, path: str, kind: Any, parameters: dict[str, str]) -> Any:
        for pause in (*_RETRY_SECONDS, None):
            try:
                response = self._http.get(f"api/v1/{path}", params=self._parameters.merge(parameters))
            except httpx.RequestError as error:
                if pause is None:
                    raise MonitorError(f"cannot reach {self.name}: {error or type(error).__name__}") from None
            else:
                if pause is None or response.status_code not in _PASSING_STATUSES:
                    break
            time.sleep(pause)
        if not response.is_success:
            raise self._refusal(response)
        try:
            return msgspec.json.decode(response.content, type=_Answer[kind]).data
        except (ValueError, RecursionError):
            raise MonitorError(f"{self.name} does not answer as Prometheus's API; check the url") from None

    def _refusal(self, response: httpx.Response) -> MonitorError:
        status = response.status_code
        if status in (401, 403):
            return MonitorError(f"{self.name} refused the login ({status}); check the token or password")
        try:
            cause = " ".join(msgspec.json.decode(response.content, type=_Refusal).error.split())
        except (ValueError, RecursionError):
            advice = "; the url is the part before /api/v1" if status < 429 else ""
            return MonitorError(f"{self.name} answered {status}{advice}")
        kind = _TooManySamples if "too many samples" in cause else MonitorError
        return kind(f"{self.name} refused the query: {cause[:_LONGEST_ERROR]}")


def query_batches(server: Prometheus, query: str, start: int, end: int, step: int) -> Iterator[Batch]:
    """A PromQL query's results from `start` to `end`, in time order. Series with no name are `query`."""
    steps = MOST_STEPS
    with Client(server) as client:
        while start <= end:
            stop = min(start + (steps - 1) * step, end)
            try:
                traces = client.traces(query, start, stop, step)
            except _TooManySamples:
                if stop - start < step:
                    raise
                steps = ((stop - start) // step + 1) // 2
                continue
            keys = [series_key(trace.labels.pop("__name__", UNNAMED), trace.labels) for trace in traces]
            yield merged(keys, traces, stop)
            start += steps * step


def merged(keys: list[str], traces: list[Trace], clock: int) -> Batch:
    """The traces' points in time order. A key may stand for several traces."""
    if not traces:
        return Batch.tick(clock)
    table: dict[str, int] = {}
    owners = np.array([table.setdefault(key, len(table)) for key in keys], np.int32)
    index = np.repeat(owners, [len(trace.time) for trace in traces])
    times = np.concatenate([trace.time for trace in traces])
    values = np.concatenate([trace.value for trace in traces])
    order = np.argsort(times, kind="stable")
    return Batch(list(table), index[order], times[order], values[order], clock)


def _trace(series: _Series) -> Trace:
    """Samples are `[seconds, "value"]`. With the brackets gone they parse as one list, many times faster."""
    flat = b"[" + bytes(series.values).translate(None, b"[]").replace(b'"+Inf"', b'"Inf"') + b"]"
    pairs = np.array(msgspec.json.decode(flat, type=list[float], strict=False)).reshape(-1, 2)
    return Trace(series.metric, np.rint(pairs[:, 0] * SECOND).astype(np.int64), pairs[:, 1])


def _span(start: int, end: int) -> dict[str, str]:
    return {"start": _seconds(start), "end": _seconds(end)}


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / SECOND:.3f}"
