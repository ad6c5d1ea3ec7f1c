"""`replay --report`: the page with its data inside, of bounded size however long the replay."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import TextIO

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, from_datetime, to_datetime
from monitor.core.delivery import Standing
from monitor.core.feedback import ChangeMarker
from monitor.core.problems import Problem
from monitor.core.scores import SCORE, Description, Result, State
from monitor.metrics.trace import POINT
from monitor.web import charts, documents
from monitor.web.archive import Incident
from monitor.web.documents import SEVERITY_ORDER, Document
from monitor.web.page import render_page

MAX_SERIES, MAX_INCIDENTS, MAX_NOTES = 500, 2000, 50
NOISIEST = 100
"""So many places go to the series with the most incidents, however slight those were."""
LEAD_UP, ONSET, AFTERMATH = 30, 90, 30
"""Every point is kept from so many before an incident, for so many of it, until so many after."""
WHOLE_POINTS, OTHER_POINTS, MOST_POINTS_A_SERIES = 90_000, 45_000, 12_000
"""The room for those points, and for the rest of the charts. The first charts get more of that."""
_SPARK_POINTS, _OTHER_CHANNELS, _ENOUGH_POINTS = 120, 12, 100
_READ_AT_ONCE = 1 << 19
_UNJUDGED = [State.LEARNING, State.CALENDAR]
_TALLY = np.dtype(
    [("states", np.int64, len(State)), ("first", np.int64), ("highest", np.float32), ("last", SCORE)]
)
_Name = tuple[int, str]
"""Of an incident: the number of its series, and its id."""


class Report:
    """Collects engine results. A `source` tells apart equal keys from different streams."""

    def __init__(self, title: str, settings: Settings) -> None:
        self.problems: list[Problem] = []
        self.changes: dict[str, ChangeMarker] = {}
        self.notes: list[str] = []
        """What the readers said about the input."""
        self._title, self._settings = title, settings
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 - `write` closes it
        """Every point, until it is known which are needed. Here a point's `stretch` is its series."""
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        self._names: list[tuple[str, str]] = []
        self._tallies = np.zeros(0, _TALLY)
        self._ends: dict[str, int] = {}
        """The time of each source's last point."""
        self._descriptions: dict[int, Description] = {}
        self._incidents: dict[_Name, Incident] = {}
        self._ignored: set[str] = set()
        self._inputs: set[int] = set()
        """The series that were judged only as channels."""

    def add(self, result: Result, source: str = "") -> None:
        if len(rows := result.rows):
            self._tally(result.keys, rows, source)
        for event in result.events:
            name = self._number(source, event.series), event.id
            begun = self._incidents.get(name, Incident(event)).firing
            self._incidents[name] = Incident(begun, event) if event.status == "resolved" else Incident(event)
        self._ignored.update(result.ignored)

    def add_channels(self, batch: Batch, source: str = "") -> None:
        """Input that has no scores of its own, since it is judged jointly."""
        rows = np.empty(len(batch), SCORE)
        for name in SCORE.names or ():
            rows[name] = np.nan if SCORE[name].kind == "f" else 0
        rows["series"], rows["time"], rows["value"] = batch.index, batch.time, batch.value
        rows["state"] = State.NORMAL
        self._inputs.update(self._tally(batch.keys, rows, source))

    def describe(self, describe: Callable[[str], Description | None], source: str = "") -> None:
        """Note what a finished stream's engine has learned, for the series that may yet be shown."""
        for _ in range(2):  # the first turn finds the channels
            for series in self._chosen(source)[0].keys() - self._descriptions.keys():
                if found := describe(self._names[series][1]):
                    learned = found.step, found.seasons, found.counter, found.points
                    self._descriptions[series] = Description(
                        *learned, channels=found.channels, unit=found.unit
                    )

    def write(self, file: TextIO, refused: Counter[str], unread: list[str]) -> None:
        """`refused` counts points by reason, and `unread` says why each source that failed did."""
        windows, names, problems = self._chosen()
        points = self._kept(windows)
        counts, standings = Counter(series for series, _ in self._incidents), self._standings()
        incidents = [self._incident(name, standings.get(name), points[name[0]]) for name in names]
        report = {
            "summary": self._summary() | {"refused": dict(refused.most_common()), "unread": unread},
            "series": [self._series(series, counts[series], points[series]) for series in windows],
            "incidents": incidents,
            "problems": problems,
            "changes": list(self.changes.values()),
        }
        drawn = [{"step": self._step(each), "points": charts.columns(points[each])} for each in windows]
        file.write(render_page(f"Replay of {self._title}", report, drawn))

    def _number(self, source: str, key: str) -> int:
        series = self._numbers[source].setdefault(key, len(self._names))
        if series == len(self._names):
            self._names.append((source, key))
            if series == len(self._tallies):
                self._tallies = np.concatenate([self._tallies, np.zeros(series + 1, _TALLY)])
            self._tallies["first"][series] = -NEVER
        return series

    def _tally(self, keys: list[str], rows: NDArray[np.void], source: str) -> list[int]:
        """Gives the numbers of the rows' series."""
        used = np.flatnonzero(np.bincount(rows["series"]))
        numbers, last = np.zeros(len(keys), np.int32), np.zeros(len(keys), np.intp)
        numbers[used] = [self._number(source, keys[i]) for i in used.tolist()]
        series, tallies = numbers[rows["series"]], self._tallies
        states = np.bincount(rows["series"] * len(State) + rows["state"], minlength=len(keys) * len(State))
        tallies["states"][numbers[used]] += states.reshape(-1, len(State))[used]
        np.minimum.at(tallies["first"], series, rows["time"])
        np.fmax.at(tallies["highest"], series, rows["score"])
        np.maximum.at(last, rows["series"], np.arange(len(rows)))
        tallies["last"][numbers[used]] = rows[last[used]]
        self._ends[source] = max(self._ends.get(source, NEVER), int(rows["time"].max()))
        points = np.empty(len(rows), POINT)
        points["stretch"], points["seasonal"] = series, rows["expected"] - rows["trend"]
        for name in set(POINT.names or ()).intersection(SCORE.names or ()):
            points[name] = rows[name]
        self._spool.write(points.data)
        return numbers[used].tolist()

    def _chosen(self, source: str | None = None) -> tuple[dict[int, list], list[_Name], list[Problem]]:
        """The series, each with the spans to keep whole, the incidents and the problems. Gravest first."""
        own = [number for number, name in enumerate(self._names) if source in (None, name[0])]
        counts = Counter(series for series, _ in self._incidents if source in (None, self._names[series][0]))
        noisiest = {series for series, _ in counts.most_common(NOISIEST)}
        windows: dict[int, list[tuple[int, int]]] = {}
        names, problems, points = dict[_Name, None](), [], 0
        for problem, members in self._candidates(source):
            needed = [each for name in members if name not in names for each in self._windows(name, problem)]
            more = sum((end - start) // max(1, self._step(series)) for series, start, end in needed)
            shown = len(noisiest.union(windows, (series for series, _, _ in needed)))
            if names and (points + more > WHOLE_POINTS or shown > MAX_SERIES or len(names) >= MAX_INCIDENTS):
                break
            for series, start, end in needed:
                windows.setdefault(series, []).append((start, end))
            names |= dict.fromkeys(members)
            points += more
            problems += [problem] if problem else []
        by_score = sorted(own, key=lambda series: (series not in noisiest, -self._tallies["highest"][series]))
        rest = [series for series in by_score if series not in windows][: max(0, MAX_SERIES - len(windows))]
        return windows | {series: [] for series in rest}, list(names), problems

    def _candidates(self, source: str | None) -> Iterator[tuple[Problem | None, list[_Name]]]:
        """Each problem with the alerts that it lists, and then each other alert."""
        names = [name for name in self._incidents if source in (None, self._names[name[0]][0])]
        by_id = {name[1]: name for name in names}
        for problem in sorted(self.problems, key=documents.gravity):
            if members := [by_id[member.id] for member in problem.members if member.id in by_id]:
                yield problem, members

        def gravity(name: _Name) -> tuple[int, float]:
            firing, resolved = self._incidents[name]
            return SEVERITY_ORDER[firing.severity], -((resolved or firing).peak_score or firing.score or 0)

        yield from ((None, [name]) for name in sorted(names, key=gravity))

    def _windows(self, name: _Name, problem: Problem | None) -> Iterator[tuple[int, int, int]]:
        """An incident's onset, on its own series, its channels and, once for a problem, the related ones."""
        (firing, resolved), step = self._incidents[name], self._step(name[0])
        start, numbers = from_datetime(firing.starts_at), self._numbers[self._names[name[0]][0]]
        end = from_datetime(resolved.ends_at or resolved.at) if resolved else -NEVER
        end = min(start + ONSET * step, end)
        channels = self._descriptions[name[0]].channels if name[0] in self._descriptions else ()
        related = problem.related if problem and problem.members[0].id == name[1] else []
        keys = (firing.series, *firing.contributors, *channels[:_OTHER_CHANNELS], *related[:_OTHER_CHANNELS])
        for key in filter(numbers.__contains__, dict.fromkeys(keys)):
            yield numbers[key], start - LEAD_UP * step, end + AFTERMATH * step + 1

    def _step(self, series: int) -> int:
        """The model's, or else the mean."""
        if (description := self._descriptions.get(series)) and description.step > 0:
            return description.step
        tally = self._tallies[series]
        return max(0, int(tally["last"]["time"] - tally["first"]) // max(1, int(tally["states"].sum()) - 1))

    def _kept(self, windows: dict[int, list[tuple[int, int]]]) -> dict[int, NDArray[np.void]]:
        """Of each series, every point in its windows, and elsewhere as many extremes as it has room for."""
        shares = 1 / np.sqrt(np.arange(1, len(windows) + 1))
        rooms = (OTHER_POINTS * shares / shares.sum()).clip(max=MOST_POINTS_A_SERIES).astype(int).tolist()
        room_of, kept = dict(zip(windows, rooms, strict=True)), dict.fromkeys(windows, np.empty(0, POINT))
        with self._spool as file:
            file.seek(0)
            while len(read := np.frombuffer(file.read(_READ_AT_ONCE * POINT.itemsize), POINT)):
                places = np.flatnonzero(np.isin(read["stretch"], list(windows)))
                places = places[np.argsort(read["stretch"][places], kind="stable")]
                for part in charts.stretches(read.take(places)):
                    series = int(part["stretch"][0])
                    before, tally, room = kept[series], self._tallies[series], room_of[series]
                    time, stretch = before[["time", "stretch"]][-1].item() if len(before) else (NEVER, 0)
                    part["stretch"] = stretch + np.cumsum(charts.gaps(part["time"], self._step(series), time))
                    span = int(tally["last"]["time"] - tally["first"]) if tally["states"].sum() > room else 0
                    so_far = np.concatenate([before, part])
                    kept[series] = charts.extremes(so_far, span, room, windows[series])
        return kept

    def _standings(self) -> dict[_Name, Standing]:
        """An alert has its problem's severity, unless a rule's may have given the problem that."""
        problems = {id: problem for problem in self.problems for id in (problem.id, *problem.merged)}
        firing = {name: incident.firing for name, incident in self._incidents.items()}
        found = {name: problems[event.problem] for name, event in firing.items() if event.problem in problems}
        ruled = {each.id for name, each in found.items() if documents.is_ruled(self._settings, firing[name])}
        return {
            name: Standing(problem=each.id, severity=(firing[name] if each.id in ruled else each).severity)
            for name, each in found.items()
        }

    def _incident(self, name: _Name, standing: Standing | None, points: NDArray[np.void]) -> Document:
        """No event has yet told the highest score of an anomaly that is still open."""
        firing, resolved = self._incidents[name]
        if not resolved and firing.kind == "anomaly":
            since = points["score"][points["time"] >= from_datetime(firing.starts_at)]
            firing = replace(firing, peak_score=float(np.fmax.reduce(since, initial=firing.peak_score or 0)))
        source, _ = self._names[name[0]]
        return documents.incident(self._settings, firing, resolved, standing) | self._origin(source)

    def _series(self, series: int, incidents: int, points: NDArray[np.void]) -> Document:
        (source, key), tally = self._names[series], self._tallies[series]
        last = tally["last"] if len(points) else None
        state = "no_data" if last is None else State(last["state"]).label
        return {
            **documents.series(key, state, tally["last"]["firing"], last),
            **documents.learned(self._settings, key, self._descriptions.get(series)),
            **self._origin(source),
            "score": round(float(tally["highest"]), documents.SCORE_DECIMALS),
            "scored": int(tally["states"].sum()),
            "incident_count": incidents,
            "why": ["It was judged only as a channel."] if series in self._inputs else _why(tally, incidents),
            "spark": charts.columns(charts.thinned(points, _SPARK_POINTS))["value"],
        }

    def _origin(self, source: str) -> Document:
        """What is open is so `as_of` the end of its own file."""
        end = to_datetime(self._ends[source]) if source in self._ends else None
        return {"source": source if len(self._numbers) > 1 else None, "as_of": end}

    def _summary(self) -> Document:
        tallies = np.delete(self._tallies[: len(self._names)], list(self._inputs))
        tallies = tallies[tallies["states"].any(axis=1)]
        points = tallies["states"].sum(axis=1)
        judged = points - tallies["states"][:, _UNJUDGED].sum(axis=1)
        return {
            "series": len(tallies),
            "judged_series": int(np.count_nonzero(judged)),
            "short_series": int(np.count_nonzero((judged > 0) & (judged < _ENOUGH_POINTS))),
            "ignored_series": len(self._ignored),
            "firing_series": int(tallies["last"]["firing"].sum()),
            "points": int(points.sum()),
            "judged_points": int(judged.sum()),
            "states": {state.label: int(tallies["states"][:, state].sum()) for state in State},
            "incidents": len(self._incidents),
            "problems": len(self.problems),
            "severities": Counter(problem.severity for problem in self.problems),
            "first": int(tallies["first"].min()) if len(tallies) else None,
            "last": max(self._ends.values(), default=None),
            "notes": self.notes[:MAX_NOTES],
        }


def _why(tally: np.void, incidents: int) -> list[str]:
    counts = tally["states"]
    often = "once" if incidents == 1 else f"{incidents:,} times"
    times = f"have alerted {often}" if incidents else "not have alerted"
    judged = counts.sum() > counts[_UNJUDGED].sum()
    states = [f"{n:,} {state.label.replace('_', ' ')}" for state, n in zip(State, counts, strict=True) if n]
    listed = [f"Points by state: {', '.join(states)}."] if states else []
    return [f"It would {times}." if judged or incidents else "None of its points was judged.", *listed]
