"""Asking a Prometheus-compatible HTTP API."""

import re
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate, chain, compress, pairwise
from typing import Any, Generic, NamedTuple, Self, TypeVar

import httpx
import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.oauth import http_client
from monitor.config.server import Prometheus
from monitor.core.batch import Batch
from monitor.core.buckets import classic_buckets
from monitor.core.clock import SECOND
from monitor.core.errors import MonitorError

MOST_STEPS = 10_000
"""Prometheus refuses a query of more than 11,000."""
_RETRY_SECONDS = (0.5, 2.0)
_PASSING_STATUSES = (429, 500, 502, 503, 504)
_ADVICE = re.compile(r"PromQL |\d+ more warning annotations omitted")
_STORE_FAILED = re.compile(r"(?!.*(?:exhausted|exceeded .*limit)).*rpc error", re.IGNORECASE | re.DOTALL)
"""Thanos gives the failure of a store the status of a bad query. A store's limits mean a smaller span."""
_LONGEST_ERROR = 200
_SERVER_TIMEOUT = 0.9
"""Of our own time-out. A server that gives up first can say so, and is then asked for less."""
_WIDENING = 1.25

Data = TypeVar("Data")


class Trace(NamedTuple):
    labels: dict[str, str]
    time: NDArray[np.int64]
    value: NDArray[np.float64]


class Refused(MonitorError):
    """The server works, but will not evaluate this query."""


class Incomplete(MonitorError):
    """The server says that a part of the data is missing from its answer."""


class _TimedOut(MonitorError):
    pass


class _Answer(msgspec.Struct, Generic[Data], rename="camel"):
    data: Data
    warnings: list[str] | None = None
    is_partial: bool = False

    def missing(self) -> str | None:
        """A warning that is not advice on the query means that a store failed."""
        causes = [text for text in self.warnings or () if not _ADVICE.match(text)]
        return _short(causes[0]) if causes else "a storage node did not answer" if self.is_partial else None


class Declaration(msgspec.Struct):
    type: str = ""
    unit: str = ""


class _Native(msgspec.Struct):
    count: float
    sum: float
    buckets: list[tuple[int, str, str, float]] = []
    """Each has a rule for its ends, its lower and upper bounds, and its count."""


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"[]")
    histograms: list[tuple[float, _Native]] = []


class _Now(msgspec.Struct):
    value: tuple[float, float]


class _Result(msgspec.Struct, Generic[Data]):
    result: Data


class _Refusal(msgspec.Struct, rename="camel"):
    error: str
    error_type: str = ""


class Client:
    """Every failure is a MonitorError that names the server by host and port alone."""

    def __init__(self, server: Prometheus, retry: bool = True) -> None:
        self._http = http_client(server, "Prometheus")
        self.name = f"Prometheus at {self._http.base_url.netloc.decode()}"
        self.on_incomplete: Callable[[Incomplete], object] | None = None
        """If set, it hears of answers that stay incomplete, and those are used."""
        self._pauses = _RETRY_SECONDS if retry else ()
        self._timeout = {"timeout": f"{int(server.timeout * _SERVER_TIMEOUT)}ms"}
        self._widths: dict[str, float] = {}
        """For queries that were too large, the steps to ask for at once."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def now(self) -> int:
        """The newest time that the server answers for. VictoriaMetrics holds back its last 30 seconds."""
        (now,) = self._ask("query", _Result[tuple[_Now]], {"query": "vector(time())"}).result
        return round(now.value[1] * SECOND)

    def names(self, start: int, end: int) -> set[str]:
        return self._ask("label/__name__/values", set[str] | None, _span(start, end)) or set()

    def metadata(self) -> dict[str, list[Declaration]]:
        """By metric, what the present targets declare. They may disagree."""
        return self._ask("metadata", dict[str, list[Declaration]] | None, {}) or {}

    def series(self, selector: str, start: int, end: int) -> list[dict[str, str]]:
        return self._ask("series", list[dict[str, str]], {"match[]": selector, **_span(start, end)})

    def samples(self, selector: str, after: int, until: int) -> list[Trace]:
        """The stored samples themselves."""
        return self._matrix("query", {"query": f"{selector}[{until - after}ms]", "time": _seconds(until)})

    def traces(
        self, query: str, start: int, end: int, step: int, skip: Callable[[Refused], object] | None = None
    ) -> list[Trace]:
        """The query at `start` and at each step up to `end`.

        A span that the server refuses is halved, since it may only be too large. A single step that is
        refused raises Refused. With `skip` it is left out instead, and ever more steps while that goes on.
        """
        answers: list[list[Trace]] = []
        leap = 1
        while start <= end:
            width = self._widths.get(query, MOST_STEPS)
            steps = min(int(width), (end - start) // step + 1)
            span = _span(start, start + (steps - 1) * step)
            try:
                traces = self._matrix("query_range", {"query": query, "step": _seconds(step), **span})
            except (Refused, _TimedOut) as error:
                if steps > 1:
                    self._widths[query] = steps // 2
                elif skip and isinstance(error, Refused):
                    skip(error)
                    start, leap = start + leap * step, leap * 2
                else:
                    raise
                continue
            answers.append(traces)
            start, leap = start + steps * step, 1
            if width < MOST_STEPS:
                self._widths[query] = min(width * _WIDENING, MOST_STEPS)
        pieces: dict[frozenset, list[Trace]] = defaultdict(list)
        for trace in chain.from_iterable(answers):
            pieces[frozenset(trace.labels.items())].append(trace)
        return [joined(traces) for traces in pieces.values()]

    def _matrix(self, path: str, parameters: dict[str, str]) -> list[Trace]:
        try:
            result = self._ask(path, _Result[list[_Series]], parameters | self._timeout).result
            return _traces(result) + [part for each in result if each.histograms for part in _parts(each)]
        except ValueError:
            raise MonitorError(f"{self.name} sent samples that are not pairs of numbers") from None

    def _ask(self, path: str, kind: Any, parameters: dict[str, str]) -> Any:
        for pause in (*self._pauses, None):
            try:
                response = self._http.get(f"api/v1/{path}", params=parameters)
            except httpx.RequestError as error:
                fault = MonitorError(f"cannot reach {self.name}: {str(error) or type(error).__name__}")
            else:
                if response.is_success:
                    answer = self._answer(response, kind)
                    if not (cause := answer.missing()):
                        return answer.data
                    fault = Incomplete(f"{self.name} gave an incomplete answer: {cause}")
                    if pause is None and self.on_incomplete:
                        self.on_incomplete(fault)
                        return answer.data
                else:
                    fault = self._refusal(response)
                    if response.status_code not in _PASSING_STATUSES or isinstance(fault, _TimedOut):
                        break
            time.sleep(pause or 0)
        raise fault

    def _answer(self, response: httpx.Response, kind: Any) -> _Answer:
        try:
            return msgspec.json.decode(response.content, type=_Answer[kind], strict=False)
        except (ValueError, RecursionError):
            raise MonitorError(f"{self.name} does not answer as Prometheus's API; check the url") from None

    def _refusal(self, response: httpx.Response) -> MonitorError:
        status = response.status_code
        if status in (401, 403):
            return MonitorError(f"{self.name} refused the login ({status}); check the token or password")
        try:
            refusal = msgspec.json.decode(response.content, type=_Refusal)
        except (ValueError, RecursionError):
            advice = "; the url is the part before /api/v1" if status < 429 else ""
            return MonitorError(f"{self.name} answered {status}{advice}")
        text = f"{self.name} refused the query: {_short(refusal.error)}"
        if refusal.error_type == "timeout" or "timeout exceeded" in refusal.error:
            return _TimedOut(text)
        if _STORE_FAILED.match(refusal.error):
            return MonitorError(f"a store behind {self.name} failed: {_short(refusal.error)}")
        return Refused(text) if status in (400, 422) else MonitorError(text)


def joined(traces: list[Trace]) -> Trace:
    """The traces one after another, with the labels of the first."""
    if len(traces) == 1:
        return traces[0]
    labels, times, values = zip(*traces, strict=True)
    return Trace(labels[0], np.concatenate(times), np.concatenate(values))


def merged(keys: list[str], traces: list[Trace], clock: int) -> Batch:
    """The traces' points in time order. A key may stand for several traces."""
    if not traces:
        return Batch.tick(clock)
    table: dict[str, int] = {}
    owners = np.array([table.setdefault(key, len(table)) for key in keys], np.int32)
    index = np.repeat(owners, [len(trace.time) for trace in traces])
    _, times, values = joined(traces)
    order = np.argsort(times, kind="stable")
    return Batch(list(table), index[order], times[order], values[order], clock)


def _traces(result: list[_Series]) -> list[Trace]:
    """Samples are `[seconds, "value"]`. With the brackets gone they parse as one list, many times faster."""
    written = [bytes(series.values) for series in result]
    counts = [text.count(b'"') // 2 for text in written]
    flat = b",".join(compress(written, counts)).translate(None, b"[]").replace(b'"+Inf"', b'"Inf"')
    pairs = np.array(msgspec.json.decode(b"[%s]" % flat, type=list[float], strict=False))
    seconds, values = pairs.reshape(sum(counts), 2).T
    times = np.rint(seconds * SECOND).astype(np.int64)
    spans = pairwise(accumulate(counts, initial=0))
    return [
        Trace(s.metric, times[a:b], values[a:b]) for s, (a, b) in zip(result, spans, strict=True) if a < b
    ]


def _parts(series: _Series) -> list[Trace]:
    """A native histogram as a classic one. One that a query has computed has no name, and gives its mean."""
    time = np.array([round(seconds * SECOND) for seconds, _ in series.histograms], np.int64)
    if not (name := series.metric.get("__name__")):
        counts, sums = np.array([(native.count, native.sum) for _, native in series.histograms]).T
        seen = counts > 0
        return [Trace(series.metric, time[seen], sums[seen] / counts[seen])] if seen.any() else []
    parts: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _, native in series.histograms:
        parts["count", ""].append(native.count)
        parts["sum", ""].append(native.sum)
        buckets = ((float(upper), count) for _, _, upper, count in native.buckets)
        for le, count in classic_buckets(name, native.count, buckets).items():
            parts["bucket", le].append(count)
    return [
        Trace(series.metric | {"__name__": f"{name}_{part}", "le": le}, time, np.array(values))
        for (part, le), values in parts.items()
    ]


def _short(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_ERROR]


def _span(start: int, end: int) -> dict[str, str]:
    return {"start": _seconds(start), "end": _seconds(end)}


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / SECOND:.3f}"
