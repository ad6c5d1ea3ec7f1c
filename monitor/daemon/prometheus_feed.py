"""The feed from Prometheus: the queries' history, and then each new step.

The server is the log, so a place in it is only a time. After a crash, the stretch between the checkpoint
and the cursor is asked for again, which rebuilds the shaper's windows without logging anything twice.
"""

import logging
import threading
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from monitor.config.prometheus import PrometheusSource
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import MINUTE, NEVER, SECOND, steady_clock
from monitor.core.errors import MonitorError
from monitor.daemon.feed import Flow
from monitor.daemon.prefetch import Prefetch, Progress, pieces
from monitor.prometheus.client import Client, Incomplete
from monitor.prometheus.queries import Queries, newest_time
from monitor.prometheus.warm_start import fine_span

log = logging.getLogger(__name__)

_COARSE_STEP = 5 * MINUTE
_LONGEST_PAUSE = 5 * SECOND
_SHORTEST_PAUSE = SECOND // 10
_PATIENCE = 5 * MINUTE
"""For so long an incomplete answer is asked for again. After that, some data is better than none."""
_WARNING_STEPS = 5
"""A warning ends after this many steps without its cause."""


class _Place(msgspec.Struct, frozen=True):
    watermark: int = NEVER
    """All points up to here are given. Kafka's feed has the same field, so state can move between them."""
    coarse_until: int = NEVER
    """The history up to here is loaded at a longer step."""


class _Piece(NamedTuple):
    batch: Batch
    place: _Place
    level: bool


class PrometheusFeed:
    """A first start raises MonitorError if a query fails. Later, the flow says what is wrong."""

    def __init__(self, source: PrometheusSource, checkpoint: bytes | None, cursor: bytes | None) -> None:
        self._source = source
        stored = checkpoint or cursor
        self._place = msgspec.msgpack.decode(stored, type=_Place) if stored else _Place()
        self._logged = msgspec.msgpack.decode(cursor, type=_Place).watermark if cursor else NEVER
        if self._place.watermark == NEVER:
            self._place = _first_place(source)
        self._fault: str | None = None
        self._warning, self._warned_at = "", NEVER
        self._level, self._level_at, self._heard_at = False, steady_clock(), NEVER
        self.flow = Flow()
        self._asked = self._place
        """How far the thread has come."""
        self._pieces = Prefetch("prometheus", self._fetch)

    @property
    def repeating(self) -> bool:
        return self._place.watermark < self._logged

    def poll(self, wait: int) -> Batch | None:
        piece, now, step = self._pieces.get(wait), steady_clock(), self._source.step
        if piece:
            self._place, self._level = piece.place, piece.level
            self._level_at = now if piece.level else self._level_at
            self._heard_at = now if len(piece.batch) else self._heard_at
        self.flow = Flow(
            level=self._level,
            caught_up=self._level,
            lag=max(now - self._level_at - step, 0),
            heard_at=self._heard_at,
            usual_gap=step,
            fault=self._fault,
            incomplete=self._warning if now - self._warned_at < _WARNING_STEPS * step else None,
        )
        return piece.batch if piece else None

    def cursor(self) -> bytes:
        watermark = max(self._place.watermark, self._logged)
        return msgspec.msgpack.encode(_Place(watermark, self._place.coarse_until))

    def checkpoint(self) -> bytes:
        return msgspec.msgpack.encode(self._place)

    def reconfigure(self, settings: Settings) -> None:
        self._source = settings.prometheus or self._source

    def close(self) -> None:
        self._pieces.close()

    def _fetch(self, closed: threading.Event) -> Iterator[_Piece]:
        while not closed.is_set():
            source = self._source
            try:
                with Client(source, retry=False) as client:
                    yield from self._follow(client, source, closed)
            except MonitorError as error:
                if str(error) != self._fault:
                    log.warning("%s; asking again", error)
                self._fault = str(error)
                closed.wait(min(source.step, _LONGEST_PAUSE) / SECOND)

    def _follow(self, client: Client, source: PrometheusSource, closed: threading.Event) -> Iterator[_Piece]:
        """Until the settings change."""
        queries = Queries(
            client, source.named_queries, lambda name, fault: self._warn(f"Query {name}: {fault}")
        )
        progress, step = Progress(self._asked.watermark), source.step
        while source is self._source and not closed.is_set():
            newest, asked_at = newest_time(client, source), steady_clock()
            due = newest // step * step
            behind = due - self._asked.watermark > 2 * step
            chunk, reached = self._next_chunk(client, queries, step, due, closed)
            self._fault, coarse_until = None, self._asked.coarse_until
            *early, last = list(pieces(chunk)) or [chunk]
            for batch in early:
                yield _Piece(batch, _Place(batch.clock, coarse_until), not behind)
            self._asked = _Place(reached, coarse_until)
            yield _Piece(last, self._asked, reached >= due)
            if behind:
                progress.note(reached, due, len(chunk))
            wake_at = asked_at + due + step - newest
            while reached >= due and source is self._source and (left := wake_at - steady_clock()) > 0:
                if closed.wait(min(max(left, _SHORTEST_PAUSE), _LONGEST_PAUSE) / SECOND):
                    return

    def _next_chunk(
        self, client: Client, queries: Queries, step: int, due: int, closed: threading.Event
    ) -> tuple[Batch, int]:
        after, end = self._asked.watermark, due
        if after < self._asked.coarse_until:
            step, end = _coarse(step), min(end, self._asked.coarse_until)
        if after < self._logged:
            end = min(end, self._logged)
        start = (after // step + 1) * step
        if start > end:
            return Batch.tick(NEVER), max(after, end)
        if steady_clock() - self._warned_at > _WARNING_STEPS * step:
            client.on_incomplete = None
        give_up_at = steady_clock() + _PATIENCE
        while True:
            try:
                return queries.chunk(start, end, step)
            except Incomplete as error:
                if not self._fault:
                    log.warning("%s; asking again", error)
                self._fault = str(error)
                if closed.wait(min(step, _LONGEST_PAUSE) / SECOND):
                    raise
                if steady_clock() >= give_up_at:
                    client.on_incomplete = lambda fault: self._warn(str(fault))

    def _warn(self, text: str) -> None:
        if text != self._warning:
            log.warning("some points are missing: %s", text)
        self._warning, self._warned_at = text, steady_clock()


def _first_place(source: PrometheusSource) -> _Place:
    with Client(source) as client:
        client.on_incomplete = lambda fault: None
        step, coarse = source.step, _coarse(source.step)
        due = newest_time(client, source) // step * step
        series = Queries(client, source.named_queries).count(due, step)
    log.info("the queries give %d series at %s", series, client.name)
    coarse_until = (due - fine_span(max(series, 1) / step)) // coarse * coarse
    return _Place(max(due - source.history, 0) - 1, coarse_until)


def _coarse(step: int) -> int:
    return max(_COARSE_STEP // step, 1) * step
