"""What one replica knows of the series that it scores. `Replicas` puts every replica's answers together.

Questions and answers are MessagePack, since they may travel between replicas.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.core.clock import NEVER
from monitor.core.events import Event
from monitor.core.scores import Description
from monitor.metrics import trace
from monitor.metrics.live import STATES, STOPPED, LiveState, SeriesTable
from monitor.web import charts, documents
from monitor.web.archive import Archive
from monitor.web.documents import SEVERITY_ORDER, Document
from monitor.web.search import BadSearch, Search

SPARK_POINTS = 48

Ranked = tuple[int, list[list[Any]]]
"""How many match, and the first of them. Each is a list that sorts as it should be shown."""


class Replica:
    def __init__(
        self, live: LiveState, archive: Archive, describe: Callable[[str], Description | None]
    ) -> None:
        self._live, self._archive, self._describe = live, archive, describe

    def answer(self, question: bytes) -> bytes:
        """A question is a method's name and its arguments. An answer that is text says why it is refused."""
        name, arguments = msgspec.msgpack.decode(question)
        methods = (self.counts, self.rank, self.lines, self.firing, self.firing_of, self.describe, self.chart)
        try:
            answer: Any = next((method(*arguments) for method in methods if method.__name__ == name), None)
        except BadSearch as error:
            answer = str(error)
        return msgspec.msgpack.encode(answer)

    def counts(self) -> Document:
        table, firing = self._live.table(), self._live.open_incidents()
        return {
            "latest": int(table.heads["last"]["time"].max(initial=NEVER)),
            "firing": int(table.firing.sum()),
            "states": table.state_counts(),
            "faults": [event.summary for event in firing if event.kind == "pipeline"],
            "archive": self._archive.trouble,
        }

    def rank(self, text: str, strict: bool, state: str | None, sort: str, most: int) -> Ranked:
        """Series that match. A rank ends in the key. Those with no current point must be asked for."""
        table, search = self._live.table(), Search(text, strict)
        states, firing, keys = table.states, table.firing, table.keys
        found = np.array(search.find(keys), np.intp) if text else np.arange(len(keys))
        if state is not None:
            found = found[(firing if state == "firing" else states == STATES.index(state))[found]]
        elif not text:
            found = found[(states < STOPPED) | firing]
        chosen = [keys[i] for i in found.tolist()]
        if sort == "name":
            return len(found), [[key] for key in heapq.nsmallest(most, chosen)]
        measure = np.nan_to_num(-table.heads["last"][sort][found].astype(np.float64), nan=np.inf)
        columns = [states[found] >= STOPPED, measure]
        if sort == "score":
            columns = [np.array(search.partial(chosen), np.bool_), ~firing[found], *columns]
        return _first(columns, most, lambda places: [chosen[i] for i in places])

    def lines(self, keys: list[str]) -> list[Document]:
        return [line | {"spark": self._spark(line["series"])} for line in _lines(self._live.table(keys))]

    def firing(self, text: str, sort: str, most: int) -> Ranked:
        """Open incidents, the pipeline's first. A rank ends in the firing event, with its peak."""
        events, search = self._live.open_incidents(), Search(text)
        events = [events[i] for i in search.find([event.series for event in events])]
        columns = [
            np.array(search.partial([event.series for event in events])),
            np.array([event.kind != "pipeline" for event in events]),
            np.array([SEVERITY_ORDER[event.severity] for event in events]) * (sort == "gravity"),
            -self._peaks(events) * (sort != "newest"),
            np.array([-event.starts_at.timestamp() for event in events]),
        ]
        return _first(columns, most, lambda places: self._with_peaks([events[i] for i in places]))

    def firing_of(self, keys: list[str]) -> list[Event]:
        return self._with_peaks([event for key in keys for event in self._live.open_incidents(key)])

    def describe(self, key: str) -> Document | None:
        table, description = self._live.table([key]), self._describe(key)
        if not (table.keys or description):
            return None
        points = charts.from_samples(self._live.samples(key), description.step if description else 0)
        return (next(_lines(table), None) or documents.series(key, "waiting", False, None)) | {
            "model": documents.model(description),
            "channels": description.channels if description else [],
            "points": charts.columns(points),
            "history": charts.history(description, int(points["time"].min(initial=-NEVER))),
        }

    def chart(self, key: str, start: int, end: int) -> Document | None:
        """The parts of a chart that are not in the archive."""
        samples, description = self._live.samples(key), self._describe(key)
        if not (len(samples) or description):
            return None
        return {
            "samples": samples.tobytes(),
            "step": max(0, description.step) if description else 0,
            "ranges": charts.learned_ranges(description, start, end) if description else [],
            "ahead": description and charts.forecast(description, trace.unpack(samples)[-1:]),
        }

    def _peaks(self, events: list[Event]) -> NDArray[np.float64]:
        """Open incidents' highest scores, as far as this process has seen them."""
        so_far = np.nan_to_num(self._live.incident_peaks([event.series for event in events]))
        anomalies = np.array([event.kind == "anomaly" for event in events], np.bool_)
        return np.maximum(so_far * anomalies, [event.peak_score or event.score or 0.0 for event in events])

    def _with_peaks(self, events: list[Event]) -> list[Event]:
        peaks = self._peaks(events).tolist()
        return [replace(event, peak_score=peak) for event, peak in zip(events, peaks, strict=True)]

    def _spark(self, key: str) -> list[float]:
        """The value at each of the latest steps, or NaN where there was none."""
        samples = self._live.samples(key)
        step = int(np.quantile(np.diff(trace.times(samples)), 0.25)) if len(samples) > 1 else 1
        points = charts.from_samples(samples, step)
        lengths = np.append(np.diff(points["time"]) // step, 1)[: len(points)].clip(1, SPARK_POINTS)
        missing = (lengths - 1) * (np.diff(points["stretch"], append=0) > 0)
        values = np.column_stack([points["value"], np.full(len(points), np.nan)])
        repeats = np.column_stack([lengths - missing, missing]).ravel()
        return np.repeat(values, repeats)[-SPARK_POINTS:].tolist()


class Replicas:
    """`gather` puts a question to every replica, and says whether all have answered."""

    def __init__(self, own: Replica, gather: Callable[[bytes], tuple[list[bytes], bool]] | None) -> None:
        self._gather = gather or (lambda question: ([own.answer(question)], True))

    def gather(self, name: str, *arguments: object) -> tuple[list[Any], bool]:
        answers, complete = self._gather(msgspec.msgpack.encode([name, arguments]))
        given = [answer for answer in map(msgspec.msgpack.decode, answers) if answer is not None]
        if refusals := [answer for answer in given if isinstance(answer, str)]:
            raise BadSearch(refusals[0])
        return given, complete

    def ask(self, name: str, *arguments: object) -> list[Any]:
        return self.gather(name, *arguments)[0]

    def ranked(self, name: str, *arguments: object) -> Ranked:
        """One list from all of theirs. Ties keep each replica's order, so that pages never overlap."""
        answers = sorted(self.ask(name, *arguments), key=lambda answer: str(answer[1][:1]))
        merged = heapq.merge(*(ranks for _, ranks in answers), key=lambda rank: rank[:-1] or rank)
        return sum(total for total, _ in answers), list(merged)


def _first(columns: list[NDArray], most: int, items: Callable[[list[int]], list]) -> Ranked:
    first = np.lexsort(columns[::-1])[:most]
    ranks = zip(*(column[first].tolist() for column in columns), items(first.tolist()), strict=True)
    return len(columns[0]), list(map(list, ranks))


def _lines(table: SeriesTable) -> Iterator[Document]:
    rows = zip(table.keys, table.states, table.firing, table.heads["last"], strict=True)
    for key, state, firing, last in rows:
        yield documents.series(key, STATES[state], firing, None if last["time"] == NEVER else last)
