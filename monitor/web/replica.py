"""What one replica knows of the series that it scores. `Queries` puts every replica's answers together.

Questions and answers are MessagePack, since they may travel between replicas.
"""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.core.clock import NEVER
from monitor.core.events import Event
from monitor.core.scores import Description
from monitor.metrics import trace
from monitor.metrics.live import STATES, STOPPED, LiveState, SeriesTable
from monitor.web import documents
from monitor.web.archive import Archive, Incident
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
        methods = (self.counts, self.rank, self.lines, self.firing, self.describe, self.chart)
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
        """Series that match. A rank ends in the key. Stopped and ignored ones must be asked for."""
        table, search = self._live.table(), Search(text, strict)
        states, firing, keys = table.states, table.firing, table.keys
        found = np.array(search.find(keys), np.intp) if text else np.arange(len(keys))
        if state is not None:
            found = found[(firing if state == "firing" else states == STATES.index(state))[found]]
        elif not text:
            found = found[states < STOPPED]
        chosen = [keys[i] for i in found.tolist()]
        if sort == "name":
            return len(found), [[key] for key in heapq.nsmallest(most, chosen)]
        measure = np.nan_to_num(-table.heads["last"][sort][found].astype(np.float64), nan=np.inf)
        columns = [states[found] >= STOPPED, measure]
        if sort == "score":
            columns = [~np.array(search.whole(chosen), np.bool_), ~firing[found], *columns]
        first = np.lexsort(columns[::-1])[:most]
        ranks = [*(column[first].tolist() for column in columns), [chosen[i] for i in first.tolist()]]
        return len(found), list(map(list, zip(*ranks, strict=True)))

    def lines(self, keys: list[str]) -> list[Document]:
        return [line | {"spark": self._spark(line["series"])} for line in _lines(self._live.table(keys))]

    def firing(self, text: str, sort: str, most: int) -> Ranked:
        """Open incidents, the pipeline's first. A rank ends in the incident."""
        events = self._live.open_incidents()
        if text:
            events = [events[i] for i in Search(text).find([event.series for event in events])]
        peaks = self._peaks(events)
        columns = [
            np.array([event.kind != "pipeline" for event in events]),
            np.array([SEVERITY_ORDER[event.severity] for event in events]) * (sort == "gravity"),
            -peaks * (sort != "newest"),
            np.array([-event.starts_at.timestamp() for event in events]),
        ]
        return len(events), [
            [
                *(column[i].item() for column in columns),
                documents.incident(Incident(events[i]), float(peaks[i]))
                | {"spark": self._spark(events[i].series)},
            ]
            for i in np.lexsort(columns[::-1])[:most].tolist()
        ]

    def describe(self, key: str) -> Document | None:
        table, description = self._live.table([key]), self._describe(key)
        firing = self._live.open_incidents(key)
        if not (table.keys or description or firing):
            return None
        rows, peaks = trace.unpack(self._live.samples(key)), self._peaks(firing).tolist()
        return (next(_lines(table), None) or documents.series(key, "stopped", bool(firing), None, 0)) | {
            "model": documents.model(description),
            "channels": description.channels if description else [],
            "points": documents.points(rows),
            "history": documents.history(description, int(rows["time"].min(initial=-NEVER))),
            "incidents": list(map(documents.incident, map(Incident, firing), peaks)),
        }

    def chart(self, key: str, start: int, end: int) -> Document | None:
        """The parts of a chart that are not in the archive."""
        samples, description = self._live.samples(key, notable=True), self._describe(key)
        if not (len(samples) or description):
            return None
        return {
            "samples": samples.tobytes(),
            "step": max(0, description.step) if description else 0,
            "ranges": documents.learned_ranges(description, start, end) if description else [],
            "ahead": description and documents.forecast(description, trace.unpack(samples)[-1:]),
        }

    def _peaks(self, events: list[Event]) -> NDArray[np.float64]:
        """Open incidents' highest scores so far."""
        so_far = np.nan_to_num(self._live.incident_peaks([event.series for event in events]))
        anomalies = np.array([event.kind == "anomaly" for event in events], np.bool_)
        return np.maximum(so_far * anomalies, np.array([event.score or 0.0 for event in events]))

    def _spark(self, key: str) -> list[float]:
        samples = self._live.samples(key)
        gaps, ends_run = np.diff(trace.times(samples), prepend=NEVER), trace.ends_run(samples)
        lengths = np.where(ends_run, gaps // gaps.min(initial=-NEVER), 1).clip(1, SPARK_POINTS)
        return np.repeat(samples["value"], lengths)[-SPARK_POINTS:].tolist()


def _lines(table: SeriesTable) -> Iterator[Document]:
    rows = zip(table.keys, table.states, table.firing, table.heads["last"], strict=True)
    for key, state, firing, last in rows:
        scored = None if last["time"] == NEVER else last
        yield documents.series(key, STATES[state], firing, scored, last["score"])
