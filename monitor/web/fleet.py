"""The API's views of all series at once, put together from what each replica has."""

import heapq
from collections import Counter
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
from msgspec.structs import asdict

from monitor.core.clock import NEVER, to_datetime
from monitor.core.problems import MOST_LISTED
from monitor.metrics import trace
from monitor.metrics.live import STATES, STOPPED
from monitor.web import charts, documents
from monitor.web.backend import Backend
from monitor.web.documents import Document
from monitor.web.search import PAGE, Limit, Offset, Search, SearchText

SPARK_POINTS = 48


class Fleet:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._live = backend, backend.live
        self._counts, self._ranks = backend.everywhere(self._own_counts), backend.everywhere(self._own_ranks)
        self._lines = backend.everywhere(self._own_lines)

    def status(self) -> Document:
        answers, complete = self._counts()
        health, notifier, settings = self._backend.health(), self._backend.notifier, self._backend.settings
        states = {state: sum(answer["states"].get(state, 0) for answer in answers) for state in STATES}
        latest = max(answer["latest"] for answer in answers)
        faults = list(dict.fromkeys(fault for answer in answers for fault in answer["faults"]))
        firing = sum(answer["firing"] for answer in answers)
        problems = sorted((p for p in notifier.problems() if p.status == "firing"), key=documents.gravity)
        severities = Counter[str](problem.severity for problem in problems)
        hurt = (
            asdict(harm) | {"problem": problem.id, "severity": problem.severity}
            for problem in problems
            for harm in (problem.hurt if problem.severity != "info" else ())
        )
        troubles = [
            not health.ready
            and f"The monitor is not scoring current points: {health.detail or 'not ready'}.",
            *faults,
            *(f"Alerts are not reaching {name}: {cause}" for name, cause in notifier.failing().items()),
            not complete and "Some replicas do not answer, so their series are missing here.",
            *(answer["archive"] for answer in answers),
        ]
        return {
            "health": health,
            "trial": self._backend.trial,
            "troubles": list(dict.fromkeys(filter(None, troubles))),
            "writable": settings.http.token is not None,
            "prometheus": bool(settings.prometheus or settings.warm_start),
            "latest_point": None if latest == NEVER else to_datetime(latest),
            "series": sum(states[state] for state in STATES[:STOPPED]),
            "firing": firing + len(faults),
            "problems": severities.total(),
            "severities": {severity: severities[severity] for severity in documents.SEVERITY_ORDER},
            "hurt": list(islice(hurt, MOST_LISTED)),
            "firing_series": firing,
            "states": states,
        }

    def search(
        self,
        q: SearchText = "",
        match: SearchText = "",
        state: Literal[("firing", *STATES)] | None = None,  # type: ignore[valid-type]
        sort: Literal["score", "name", "value"] = "score",
        offset: Offset = 0,
        limit: Limit = PAGE,
    ) -> Document:
        """Ties keep each replica's order, and the replicas one order, so that pages never overlap."""
        answers, _ = self._ranks(match or q, bool(match), state, sort, offset + limit)
        ranked = sorted((ranks for _, ranks in answers), key=lambda ranks: ranks[:1])
        page = islice(heapq.merge(*ranked, key=lambda rank: rank[:-1] or rank), offset, offset + limit)
        lines: dict[str, list[Document]] = {rank[-1]: [] for rank in page}
        for line in chain(*self._lines(list(lines))[0]) if lines else ():
            lines[line["series"]].append(line)
        total = sum(total for total, _ in answers)
        return {"total": total, "series": [documents.joined(each) for each in lines.values() if each]}

    def _own_counts(self) -> Document:
        table = self._live.table()
        return {
            "latest": int(table.heads["last"]["time"].max(initial=NEVER)),
            "firing": int(table.firing.sum()),
            "states": table.state_counts(),
            "faults": [event.summary for event in table.incidents if event.kind == "pipeline"],
            "archive": self._backend.recorder.archive.trouble,
        }

    def _own_ranks(
        self, text: str, strict: bool, state: str | None, sort: str, most: int
    ) -> tuple[int, list[tuple[Any, ...]]]:
        """How many match, and the first of them. A rank sorts as it should be shown, and ends in the key.

        Series with no current point must be asked for.
        """
        table, search = self._live.table(), Search(text, strict)
        states, firing, keys = table.states, table.firing, table.keys
        found = np.array(search.find(keys), np.intp) if text else np.arange(len(keys))
        if state is not None:
            found = found[(firing if state == "firing" else states == STATES.index(state))[found]]
        elif not text:
            found = found[(states < STOPPED) | firing]
        chosen = [keys[i] for i in found.tolist()]
        if sort == "name":
            return len(found), [(key,) for key in heapq.nsmallest(most, chosen)]
        measure = np.nan_to_num(-table.heads["last"][sort][found].astype(np.float64), nan=np.inf)
        columns = [states[found] >= STOPPED, measure]
        if sort == "score":
            columns = [np.array(search.partial(chosen), np.bool_), ~firing[found], *columns]
        first = np.lexsort(columns[::-1])[:most].tolist()
        return len(found), [(*(column[i].item() for column in columns), chosen[i]) for i in first]

    def _own_lines(self, keys: list[str]) -> list[Document]:
        lines = documents.lines(self._live.table(keys))
        return [line | {"spark": self._spark(line["series"])} for line in lines]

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
