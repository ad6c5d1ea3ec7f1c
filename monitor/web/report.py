"""`replay --report`: the page with its data inside, of bounded size however long the replay."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.clock import from_datetime
from monitor.core.events import Event
from monitor.core.feedback import ChangeMarker
from monitor.core.problems import Problem
from monitor.core.scores import SCORE, Description, Result, State
from monitor.web import documents
from monitor.web.archive import Incident
from monitor.web.documents import SEVERITY_ORDER, Document
from monitor.web.downsampling import downsample
from monitor.web.page import render_page

MAX_SERIES = 500
NOISIEST = 100
"""So many places go to the series with the most incidents, however slight those were."""
MAX_INCIDENTS = 2000
MAX_PROBLEMS = 200
MAX_NOTES = 50
ROWS_IN_FILE = 120_000
ROWS_IN_MEMORY = 1_000_000
MOST_ROWS_A_SERIES = 25_000
LEAST_ROWS_A_SERIES = 16
SPARK_ROWS = 160
_UNJUDGED = [State.LEARNING, State.CALENDAR]


class Report:
    """Collects engine results. A `source` tells apart equal keys from different streams."""

    def __init__(self, title: str, settings: Settings) -> None:
        self.problems: list[Problem] = []
        self.changes: dict[str, ChangeMarker] = {}
        self.notes: list[str] = []
        """What the readers said about the input."""
        self._title, self._settings = title, settings
        self._ids: dict[str, dict[str, int]] = defaultdict(dict)
        self._names: list[tuple[str, str]] = []
        self._descriptions: dict[int, Description | None] = {}
        self._incidents: dict[tuple[int, str], Incident] = {}
        self._prune_at = 2 * MAX_INCIDENTS
        self._incident_counts: Counter[int] = Counter()
        self._ignored: set[str] = set()
        self._kept = np.empty(0, SCORE)
        self._pending: list[NDArray[np.void]] = []
        self._pending_rows = 0
        self._states = np.zeros((0, len(State)), np.int64)
        """How many points of each series were in each state."""
        self._widths = np.zeros(0, np.int64)
        """Of the buckets that each series has been downsampled into."""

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
            self._note(self._id(source, event.series), event)
        self._ignored.update(result.ignored)
        if self._pending_rows > max(ROWS_IN_MEMORY, len(self._kept)):
            self._compact()

    def describe(self, describe: Callable[[str], Description | None], source: str = "") -> None:
        """Note what a finished stream's engine has learned, for the series that may yet be shown."""
        ids = list(self._ids[source].values())
        for series in self._foremost(ids) if len(ids) > MAX_SERIES else ids:
            if description := describe(self._names[series][1]):
                learned = description.step, description.seasons, description.counter, description.points
                self._descriptions[series] = Description(*learned, channels=description.channels)

    def write(self, file: TextIO, refused: Counter[str], unread: list[str]) -> None:
        """`refused` counts points by reason, and `unread` says why each source that failed did."""
        shown = self._foremost(range(len(self._names)))
        rows = self._downsampled(self._kept[np.isin(self._kept["series"], shown)], ROWS_IN_FILE, len(shown))
        sparks = downsample(rows, SPARK_ROWS, self._widths.copy())
        series = [self._series(i, _rows_of(rows, i), _rows_of(sparks, i)) for i in shown]
        incidents = self._incidents_of(set(shown))
        changes = list(self.changes.values())
        problems = sorted(self.problems, key=documents.gravity)[:MAX_PROBLEMS]
        summary = self._summary() | {
            "refused": dict(refused.most_common()),
            "unread": unread,
            "notes": self.notes[:MAX_NOTES],
        }
        content = {"series": series, "incidents": incidents, "problems": problems, "changes": changes}
        file.write(render_page(f"Replay of {self._title}", {"summary": summary, **content}))

    def _id(self, source: str, key: str) -> int:
        series = self._ids[source].setdefault(key, len(self._names))
        if series == len(self._names):
            self._names.append((source, key))
        return series

    def _note(self, series: int, event: Event) -> None:
        """An incident that began in an earlier run is known by its end alone."""
        begun = self._incidents.get((series, event.id))
        self._incident_counts[series] += begun is None
        resolved = event if event.status == "resolved" else None
        self._incidents[series, event.id] = Incident(begun.firing if begun else event, resolved)
        if len(self._incidents) > self._prune_at:
            ranked = self._ranked_incidents()
            kept = {*ranked[:MAX_INCIDENTS], *_first_of_each(ranked)}
            self._incidents = {k: i for k, i in self._incidents.items() if k in kept or not i.resolved}
            self._prune_at = 2 * len(self._incidents)

    def _ranked_incidents(self, open_peaks: dict[int, float] | None = None) -> list[tuple[int, str]]:
        """The gravest first."""

        def gravity(name: tuple[int, str]) -> tuple[int, float]:
            firing, resolved = self._incidents[name]
            peak = resolved.peak_score if resolved else (open_peaks or {}).get(name[0])
            return SEVERITY_ORDER[firing.severity], -max(peak or 0, firing.score or 0)

        return sorted(self._incidents, key=gravity)

    def _open_peaks(self) -> dict[int, float]:
        """No event has yet told the highest score of an anomaly that is still open."""
        peaks = {}
        for (series, _), (firing, resolved) in self._incidents.items():
            if not resolved and firing.kind == "anomaly":
                rows = _rows_of(self._kept, series)
                since = rows["score"][rows["time"] >= from_datetime(firing.starts_at)]
                peaks[series] = float(np.fmax.reduce(since, initial=0))
        return peaks

    def _compact(self) -> None:
        new_series = len(self._names) - len(self._states)
        self._states = np.pad(self._states, ((0, new_series), (0, 0)))
        self._widths = np.pad(self._widths, (0, new_series))
        if self._pending:
            rows = np.concatenate([self._kept, *self._pending])
            new = rows[len(self._kept) :]
            self._pending, self._pending_rows = [], 0
            cells = new["series"].astype(np.int64) * len(State) + new["state"]
            self._states += np.bincount(cells, minlength=self._states.size).reshape(self._states.shape)
            self._kept = self._downsampled(rows, ROWS_IN_MEMORY, len(self._names))

    def _downsampled(self, rows: NDArray[np.void], room: int, series: int) -> NDArray[np.void]:
        """If room is short, the series that had incidents share at least half of it."""
        troubled = np.isin(np.arange(len(self._names)), list(self._incident_counts))
        count = min(series, int(troubled.sum()))
        generous = max(_quota(room // 2, count), _quota(room, series))
        modest = _quota(room - generous * count, series - count)
        return downsample(rows, np.where(troubled, generous, modest), self._widths)

    def _foremost(self, ids: Iterable[int]) -> list[int]:
        """Those to show: by their gravest incident, then their highest score. The noisiest always are."""
        self._compact()
        among, highest = set(ids), np.zeros(len(self._names), np.float32)
        np.fmax.at(highest, self._kept["series"], self._kept["score"])
        gravest = [series for series, _ in self._ranked_incidents(self._open_peaks())]
        ranked = [
            s for s in dict.fromkeys(gravest + np.argsort(-highest, stable=True).tolist()) if s in among
        ]
        noisiest = [series for series, _ in self._incident_counts.most_common() if series in among]
        chosen = set(list(dict.fromkeys(noisiest[:NOISIEST] + ranked))[:MAX_SERIES])
        return [series for series in ranked if series in chosen]

    def _series(self, series: int, rows: NDArray[np.void], spark: NDArray[np.void]) -> Document:
        (source, key), description = self._names[series], self._descriptions.get(series)
        last = rows[-1] if len(rows) else None
        state = "no_data" if last is None else State(last["state"]).label
        firing = last is not None and last["firing"]
        width, gaps = int(self._widths[series]), np.diff(rows["time"])
        usual_gap = int(gaps.min() if width else np.median(gaps)) if len(gaps) else 0
        return {
            **documents.series(key, state, firing, last, np.fmax.reduce(rows["score"], initial=0)),
            **documents.rules(self._settings, key, description.unit if description else ""),
            "source": self._shown_source(source),
            "scored": int(self._states[series].sum()),
            "incident_count": self._incident_counts[series],
            "why": self._why(series),
            "model": documents.model(description),
            "channels": description.channels if description else [],
            "chart": documents.chart(rows, max(usual_gap, description.step if description else 0), width),
            "spark": documents.points(spark)["value"],
        }

    def _why(self, series: int) -> list[str]:
        counts, pages = self._states[series], self._incident_counts[series]
        times = {0: "not have alerted", 1: "have alerted once"}.get(pages, f"have alerted {pages:,} times")
        judged = counts.sum() > counts[_UNJUDGED].sum()
        sentences = [f"It would {times}." if judged or pages else "None of its points was judged."]
        if counts.sum():
            states = zip(State, counts.tolist(), strict=True)
            listed = ", ".join(f"{n:,} {state.label.replace('_', ' ')}" for state, n in states if n)
            sentences.append(f"Points by state: {listed}.")
        return sentences

    def _incidents_of(self, shown: set[int]) -> list[Document]:
        """The gravest of each series that is shown, and then the gravest of the rest."""
        peaks = self._open_peaks()
        ranked = [name for name in self._ranked_incidents(peaks) if name[0] in shown]
        chosen = set(list(dict.fromkeys(_first_of_each(ranked) + ranked))[:MAX_INCIDENTS])
        listed = []
        for series, incident in ((name[0], self._incidents[name]) for name in ranked if name in chosen):
            peak = 0 if incident.resolved or incident.firing.kind != "anomaly" else peaks[series]
            source = self._shown_source(self._names[series][0])
            listed.append(documents.incident(incident, peak) | {"source": source})
        return listed

    def _shown_source(self, source: str) -> str | None:
        return source if len(self._ids) > 1 else None

    def _summary(self) -> Document:
        times, points = self._kept["time"], self._states.sum(axis=1)
        judged = points - self._states[:, _UNJUDGED].sum(axis=1)
        lasts = np.diff(self._kept["series"], append=-1) != 0
        return {
            "series": int(np.count_nonzero(points)),
            "judged_series": int(np.count_nonzero(judged)),
            "ignored_series": len(self._ignored),
            "firing_series": int(self._kept["firing"][lasts].sum()),
            "points": int(points.sum()),
            "judged_points": int(judged.sum()),
            "states": {state.label: int(self._states[:, state].sum()) for state in State},
            "incidents": self._incident_counts.total(),
            "problems": len(self.problems),
            "first": int(times.min()) if len(times) else None,
            "last": int(times.max()) if len(times) else None,
        }


def _first_of_each(ranked: list[tuple[int, str]]) -> list[tuple[int, str]]:
    return list({name[0]: name for name in reversed(ranked)}.values())


def _quota(rows: int, series: int) -> int:
    return min(MOST_ROWS_A_SERIES, max(LEAST_ROWS_A_SERIES, rows // max(1, series)))


def _rows_of(rows: NDArray[np.void], series: int) -> NDArray[np.void]:
    return rows[bisect_left(rows["series"], series) : bisect_left(rows["series"], series + 1)]
