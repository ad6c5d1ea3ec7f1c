"""Prometheus's queries: the history of each, and then each new step.

Each query has its own thread and its own place, which is only a time. The slowest gives the watermark.
One that is new, or that holds the others up, is left behind and catches up by itself.
"""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from monitor.config.server import PrometheusSource
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, SECOND, steady_clock, wall_clock
from monitor.core.errors import MonitorError
from monitor.daemon.sources.source import NO_BOUND, Flow, Intake, Prefetch, Progress, Source, pieces
from monitor.prometheus.client import Client, Incomplete
from monitor.prometheus.queries import Queries, is_selector, newest_time
from monitor.prometheus.warm_start import fine_span
from monitor.shape import Shaper

log = logging.getLogger(__name__)

_COARSE_STEP = 5 * MINUTE
_LONGEST_PAUSE = 5 * SECOND
_SHORTEST_PAUSE = SECOND // 10
_PATIENCE = 5 * MINUTE
"""For so long an incomplete answer is asked for again. After that, some data is better than none."""
_WARNING_STEPS = 5
"""A warning ends after this many steps without its cause."""
_LARGE_REQUESTS = threading.Semaphore(2)


class QuerySource(Source):
    """A first start raises MonitorError if a query fails. Later, the flow says what is wrong."""

    def __init__(self, settings: Settings, intake: Intake) -> None:
        assert settings.prometheus
        self._intake, self._place = intake, intake.place
        self._queries: dict[str, _Query] = {}
        self._behind = False
        self.flow, self.watermark = Flow(), NEVER
        if not self._place.queries and self._place.watermark == NEVER:
            named = settings.prometheus.named_queries
            self._place.queries = dict.fromkeys(named.values(), _first_place(settings.prometheus, named))
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        assert settings.prometheus
        self._settings, source, place = settings, settings.prometheus, self._place
        named, old = source.named_queries, self._queries
        place.queries = {text: at for text, at in place.queries.items() if text in named.values()}
        self._queries = {name: query for name, query in old.items() if query.source == source}
        for name in old.keys() - self._queries.keys():
            old[name].pieces.close()
        for name in named.keys() - self._queries.keys():
            self._queries[name] = query = _Query(source, name, place.queries.get(named[name]))
            if query.watermark < place.watermark:
                query.shaper = Shaper(settings)

    def poll(self, paused: bool) -> bool:
        queries, busy = list(self._queries.values()), False
        slowest = min((query.watermark for query in queries if not query.shaper), default=NEVER)
        for query in queries:
            awaited = not (query.shaper or paused) and query.watermark == slowest
            if (query.shaper or awaited) and (piece := query.take()):
                self._take_in(query, piece)
                awaited, busy = False, True
            if not (awaited and self._holds_others_up(query)):
                query.unhindering_at = steady_clock()
            elif steady_clock() - query.unhindering_at > self._settings.pipeline.longest_wait:
                log.warning(
                    "a query holds up the rest of the input, which goes on", extra={"query": query.name}
                )
                query.shaper = Shaper(self._settings)
        self._survey(queries)
        return busy

    def close(self) -> None:
        for query in self._queries.values():
            query.pieces.close()

    def _take_in(self, query: "_Query", piece: "_Piece") -> None:
        place, batch = self._place, piece.batch
        place.queries[query.text], place.newest = piece.place, max(place.newest, piece.due)
        if len(batch):
            written = batch.clock + query.source.delay + query.source.step
            place.heard_at = max(place.heard_at, min(written, wall_clock()))
        if query.shaper:
            behind = batch.time <= place.watermark
            past = query.shaper.process(batch.take(behind, min(batch.clock, place.watermark)))
            self._intake.past += [past] if len(past) else []
            batch = batch.take(~behind)
            if query.level or query.watermark >= place.watermark:
                query.shaper = None
        self._intake.points.append(batch)
        place.clock = max(place.clock, batch.clock)

    def _holds_others_up(self, query: "_Query") -> bool:
        if query.watermark > self._place.watermark or not (query.fault or (query.level and query.lag)):
            return False
        others = self._queries.values()
        ahead = any(other.watermark > query.watermark and not other.fault for other in others)
        return ahead or bool(self._settings.kafka.topic_names)

    def _survey(self, queries: list["_Query"]) -> None:
        """It is a fault only if nothing else is read. Otherwise the input is incomplete."""
        alone, in_step = not self._settings.kafka.topic_names, [q for q in queries if not q.shaper]
        self.watermark = min((query.watermark for query in in_step), default=NEVER if alone else NO_BOUND)
        was_behind, self._behind = self._behind, len(in_step) < len(queries)
        self._intake.past += [Batch.tick(NEVER)] if was_behind and not self._behind else []
        awaited = in_step or (queries if alone else [])
        fault = queries[0].fault if alone and all(query.fault for query in queries) else None
        complaints = [
            f"Query {query.name}: {why}" for query in queries if (why := query.complaint(bool(fault)))
        ]
        self.flow = Flow(
            level=all(query.level for query in awaited),
            caught_up=all(query.level for query in awaited),
            lag=max((query.lag for query in awaited), default=0),
            heard_at=self._place.heard_at,
            usual_gap=queries[0].source.step,
            fault=("prometheus", fault) if fault else None,
            incomplete="; ".join(complaints[:3]) or None,
        )


class _Piece(NamedTuple):
    batch: Batch
    place: tuple[int, int]
    due: int
    """The newest step that the server had."""
    level: bool


class _Query:
    """Its thread asks the server, and the reader takes what that has queued."""

    def __init__(self, source: PrometheusSource, name: str, place: tuple[int, int] | None) -> None:
        self.source, self.name, self.text = source, name, source.named_queries[name]
        self.shaper: Shaper | None = None
        """Its own, while it is behind the watermark. The shards have closed those windows."""
        self.fault: str | None = None
        self.level = False
        self.unhindering_at = self._level_at = steady_clock()
        self._reached = place[0] if place else NEVER
        self._asked = place
        self._warning, self._warned_at = "", NEVER
        self._down_until = NEVER
        self.pieces = Prefetch(f"query-{name}", self._fetch)

    @property
    def watermark(self) -> int:
        """Nothing comes before the next step."""
        step = self.source.step
        return NEVER if self._reached == NEVER else (self._reached // step + 1) * step - 1

    @property
    def lag(self) -> int:
        return max(steady_clock() - self._level_at - self.source.step, 0)

    def take(self) -> _Piece | None:
        if piece := self.pieces.get():
            self._reached, self.level = piece.place[0], piece.level
            self._level_at = steady_clock() if piece.level else self._level_at
        return piece

    def complaint(self, outage: bool) -> str | None:
        """A fault is one only once the query is left behind for it."""
        if self.shaper and not outage and (self.fault or (self.level and self.lag)):
            return self.fault or "Prometheus is slow to answer it"
        return self._warning if steady_clock() - self._warned_at < _WARNING_STEPS * self.source.step else None

    def _fetch(self, closed: threading.Event) -> Iterator[_Piece]:
        while not closed.is_set():
            try:
                with Client(self.source, retry=False) as client:
                    yield from self._follow(client, closed)
            except MonitorError as error:
                self._fail(error, closed)
                self._down_until = wall_clock() + self.source.step

    def _follow(self, client: Client, closed: threading.Event) -> Iterator[_Piece]:
        named, step = {self.name: self.text}, self.source.step
        reached, coarse_until = self._asked = self._asked or _first_place(self.source, named)
        queries, progress = Queries(client, named, lambda _, fault: self._warn(fault)), Progress(reached)
        while not closed.is_set():
            newest, asked_at = newest_time(client, self.source), steady_clock()
            due = newest // step * step
            behind = due - reached > 2 * step
            span = (_coarse(step), min(due, coarse_until)) if reached < coarse_until else (step, due)
            with _LARGE_REQUESTS if behind else nullcontext():
                chunk, reached = self._next_chunk(client, queries, reached, *span, closed)
            self.fault, self._asked = None, (reached, coarse_until)
            *early, last = list(pieces(chunk)) or [chunk]
            for batch in early:
                yield _Piece(batch, (batch.clock, coarse_until), due, not behind)
            yield _Piece(last, self._asked, due, reached >= due)
            if behind:
                progress.note(reached, due, len(chunk))
            if reached >= due:
                closed.wait(max(asked_at + due + step - newest - steady_clock(), _SHORTEST_PAUSE) / SECOND)

    def _next_chunk(
        self, client: Client, queries: Queries, after: int, step: int, end: int, closed: threading.Event
    ) -> tuple[Batch, int]:
        start = (after // step + 1) * step
        if start > end:
            return Batch.tick(NEVER), max(after, end)
        if steady_clock() - self._warned_at > _WARNING_STEPS * step:
            client.on_incomplete = None
        give_up_at = steady_clock() + _PATIENCE
        while True:
            try:
                chunk, reached = queries.chunk(start, end, step)
                if start <= self._down_until and len(chunk) and not is_selector(self.text):
                    chunk = _without_echoes(client, chunk, start, reached, step)
                return chunk, reached
            except Incomplete as error:
                if self._fail(error, closed):
                    raise
                if steady_clock() >= give_up_at:
                    client.on_incomplete = self._warn

    def _fail(self, error: MonitorError, closed: threading.Event) -> bool:
        if str(error) != self.fault:
            log.warning("%s; asking again", error, extra={"query": self.name})
        self.fault = str(error)
        return closed.wait(min(self.source.step, _LONGEST_PAUSE) / SECOND)

    def _warn(self, fault: MonitorError) -> None:
        if str(fault) != self._warning:
            log.warning("some points are missing: %s", fault, extra={"query": self.name})
        self._warning, self._warned_at = str(fault), steady_clock()


def _without_echoes(client: Client, chunk: Batch, start: int, end: int, step: int) -> Batch:
    """A server that was down computes that time from its last samples, which would move the clock."""
    stale = f"count(up) unless count(last_over_time(up[{step // SECOND}s]))"
    traces = client.traces(stale, start, end, step, lambda _: None)
    fresh = chunk.take(~np.isin(chunk.time, traces[0].time)) if traces else chunk
    return fresh.take(slice(None), int(fresh.time[-1]) + 1 if len(fresh) else NEVER)


def _first_place(source: PrometheusSource, named: Mapping[str, str]) -> tuple[int, int]:
    with Client(source) as client:
        client.on_incomplete = lambda fault: None
        step, coarse = source.step, _coarse(source.step)
        due = newest_time(client, source) // step * step
        series = Queries(client, named).count(due, step)
    log.info("the queries give %d series at %s", series, client.name, extra={"queries": list(named)})
    return max(due - source.history, 0) - 1, (due - fine_span(max(series, 1) / step)) // coarse * coarse


def _coarse(step: int) -> int:
    return max(_COARSE_STEP // step, 1) * step
