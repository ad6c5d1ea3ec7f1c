"""`replay --report`: the page with its data inside, of bounded size however long the replay."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from monitor.core.scores import SCORE, Description, Result, State
from monitor.metrics.incidents import Incidents
from monitor.metrics.thinning import thin
from monitor.web import documents
from monitor.web.documents import Document
from monitor.web.page import render_page

MAX_SERIES = 500
MAX_INCIDENTS = 2000
ROWS_IN_FILE = 120_000
ROWS_IN_MEMORY = 1_000_000
MOST_ROWS_A_SERIES = 8000
LEAST_ROWS_A_SERIES = 16
SPARK_ROWS = 160


class Report:
    """Collects engine results. A `source` tells apart equal keys from different streams."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._ids: dict[str, dict[str, int]] = defaultdict(dict)
        self._names: list[tuple[str, str]] = []
        self._models: dict[int, Document | None] = {}
        self._incidents: dict[str, Incidents] = defaultdict(lambda: Incidents(MAX_INCIDENTS))
        self._incident_counts: Counter[int] = Counter()
        self._kept = np.empty(0, SCORE)
        self._pending: list[NDArray[np.void]] = []
        self._pending_rows = 0
        self._states = np.zeros((0, len(State)), np.int64)
        """How many points of each series were in each state."""

    def add(self, result: Result, source: str = "") -> None:
        if len(result.rows):
            rows = result.rows.copy()
            used = np.flatnonzero(np.bincount(rows["series"]))
            ids = np.zeros(len(result.keys), np.int32)
            ids[used] = [self._id(source, result.keys[i]) for i in used.tolist()]
            rows["series"] = ids[rows["series"]]
            self._pending.append(rows)
            self._pending_rows += len(rows)
        for event in result.events:
            series = self._id(source, event.series)
            if self._incidents[source].add(event) and event.status == "firing":
                self._incident_counts[series] += 1
        if self._pending_rows > max(ROWS_IN_MEMORY, len(self._kept)):
            self._compact()

    def describe(self, describe: Callable[[str], Description | None], source: str = "") -> None:
        """Note what a finished stream's engine has learned, for the series that may yet be shown."""
        ids = np.fromiter(self._ids[source].values(), np.intp)
        if len(ids) > MAX_SERIES:
            self._compact()
            ids = self._foremost(ids)
        for series in ids.tolist():
            self._models[series] = documents.model(describe(self._names[series][1]))

    def write(self, file: TextIO) -> None:
        self._compact()
        shown = self._foremost(np.arange(len(self._names)))
        rows = thin(self._kept[np.isin(self._kept["series"], shown)], _quota(ROWS_IN_FILE, len(shown)))
        sparks = thin(rows, SPARK_ROWS)
        series = [self._series(i, _rows_of(rows, i), _rows_of(sparks, i)) for i in shown.tolist()]
        incidents = self._incidents_of({self._names[i] for i in shown.tolist()})
        embedded = {"summary": self._summary(series, incidents), "series": series, "incidents": incidents}
        file.write(render_page(f"Replay of {self._title}", embedded))

    def _id(self, source: str, key: str) -> int:
        series = self._ids[source].setdefault(key, len(self._names))
        if series == len(self._names):
            self._names.append((source, key))
        return series

    def _compact(self) -> None:
        self._states = np.pad(self._states, ((0, len(self._names) - len(self._states)), (0, 0)))
        if self._pending:
            rows = np.concatenate([self._kept, *self._pending])
            new = rows[len(self._kept) :]
            self._pending, self._pending_rows = [], 0
            cells = new["series"].astype(np.int64) * len(State) + new["state"]
            self._states += np.bincount(cells, minlength=self._states.size).reshape(self._states.shape)
            self._kept = thin(rows, _quota(ROWS_IN_MEMORY, len(self._names)))

    def _foremost(self, ids: NDArray[np.intp]) -> NDArray[np.intp]:
        """Those to show: series with incidents first, then by their highest score."""
        highest = np.zeros(len(self._names), np.float32)
        np.fmax.at(highest, self._kept["series"], self._kept["score"])
        quiet = ~np.isin(ids, list(self._incident_counts))
        return ids[np.lexsort((-highest[ids], quiet))[:MAX_SERIES]]

    def _series(self, series: int, rows: NDArray[np.void], spark: NDArray[np.void]) -> Document:
        source, key = self._names[series]
        last = rows[-1] if len(rows) else None
        state = "no_data" if last is None else State(last["state"]).label
        firing = self._incidents[source].open_count(key) > 0
        return documents.series(key, state, firing, last, np.fmax.reduce(rows["score"], initial=0)) | {
            "source": self._shown_source(source),
            "scored": int(self._states[series].sum()),
            "incident_count": self._incident_counts[series],
            "why": self._why(series, len(rows)),
            "model": self._models.get(series),
            "points": documents.points(rows),
            "history": documents.history(None, 0),
            "spark": documents.points(spark)["value"],
        }

    def _why(self, series: int, charted: int) -> list[str]:
        counts, pages = self._states[series].tolist(), self._incident_counts[series]
        times = {0: "not have paged", 1: "have paged once"}.get(pages, f"have paged {pages:,} times")
        sentences = [f"It would {times}."]
        if sum(counts):
            states = [
                f"{n:,} {state.label.replace('_', ' ')}" for state, n in zip(State, counts, strict=True) if n
            ]
            sentences.append(f"Points by state: {', '.join(states)}.")
        if charted < sum(counts):
            sentences.append(
                f"The chart has {charted:,} of them, with each interval's extremes and highest score."
            )
        return sentences

    def _incidents_of(self, shown: set[tuple[str, str]]) -> list[Document]:
        """The latest incidents of the series shown, newest first."""
        found = [
            (incident, source)
            for source, incidents in self._incidents.items()
            for incident in (*incidents.open(), *incidents.ended())
            if (source, incident.firing.series) in shown
        ]
        found.sort(key=lambda pair: pair[0].firing.starts_at, reverse=True)
        return [
            documents.incident(incident) | {"source": self._shown_source(source)}
            for incident, source in found[:MAX_INCIDENTS]
        ]

    def _shown_source(self, source: str) -> str | None:
        return source if len(self._ids) > 1 else None

    def _summary(self, series: list[Document], incidents: list[Document]) -> Document:
        times, total = self._kept["time"], self._incident_counts.total()
        left_out = []
        if len(series) < len(self._names):
            left_out.append(
                f"Only {len(series):,} series are shown: those with incidents, then the highest-scoring."
            )
        if len(incidents) < total:
            left_out.append(f"Only {len(incidents):,} incidents are shown; --alerts writes them all.")
        return {
            "series": len(self._names),
            "points": int(self._states.sum()),
            "incidents": total,
            "first": int(times.min()) if len(times) else None,
            "last": int(times.max()) if len(times) else None,
            "left_out": left_out,
        }


def _quota(rows: int, series: int) -> int:
    return min(MOST_ROWS_A_SERIES, max(LEAST_ROWS_A_SERIES, rows // max(1, series)))


def _rows_of(rows: NDArray[np.void], series: int) -> NDArray[np.void]:
    start, end = np.searchsorted(rows["series"], (series, series + 1))
    return rows[start:end]
