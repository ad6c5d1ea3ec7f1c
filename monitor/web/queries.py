"""Answers to the API's read-only questions, about the whole fleet whichever replica is asked."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from monitor.config.settings import Settings
from monitor.core.clock import NEVER, parse_duration, to_datetime, wall_clock
from monitor.core.delivery import Notice, Silence
from monitor.core.matcher import Matcher
from monitor.core.scores import SCORE
from monitor.metrics import trace
from monitor.metrics.live import STATES, STOPPED
from monitor.prometheus.span import span
from monitor.web import documents
from monitor.web.documents import SEVERITY_ORDER, Document
from monitor.web.downsampling import downsample
from monitor.web.hooks import Hooks
from monitor.web.recorder import Recorder
from monitor.web.replica import Ranked, Replica
from monitor.web.search import BadSearch, Search

FILTERS = ("firing", *STATES)
INCIDENTS_PER_SERIES = 100
ENDED_INCIDENTS = 5000
CHART_POINTS = 10_000
STORED_POINTS = 1500


class Queries:
    def __init__(self, settings: Settings, replica: Replica, recorder: Recorder, hooks: Hooks) -> None:
        self.settings = settings
        self._replica, self._recorder, self._hooks = replica, recorder, hooks

    def status(self) -> Document:
        answers, complete = self._gather("counts")
        health, alerting = self._hooks.health(), self._hooks.alerting
        states: Counter[str] = Counter(dict.fromkeys(STATES, 0))
        for answer in answers:
            states.update(answer["states"])
        latest = max((answer["latest"] for answer in answers), default=NEVER)
        faults = list(dict.fromkeys(fault for answer in answers for fault in answer["faults"]))
        firing = sum(answer["firing"] for answer in answers)
        troubles = [
            not health.ready
            and f"The monitor is not scoring current points: {health.detail or 'not ready'}.",
            *faults,
            *(f"Alerts are not reaching {name}: {cause}" for name, cause in alerting.failing().items()),
            not complete and "Some replicas do not answer, so their series are missing here.",
            *(answer["archive"] for answer in answers),
        ]
        return {
            "health": health,
            "trial": alerting.trial,
            "troubles": list(dict.fromkeys(filter(None, troubles))),
            "writable": self.settings.http.token is not None,
            "prometheus": bool(self.settings.prometheus or self.settings.warm_start),
            "latest_point": None if latest == NEVER else to_datetime(latest),
            "series": sum(states[state] for state in STATES[:STOPPED]),
            "firing": firing + len(faults),
            "problems": sum(problem.status == "firing" for problem in alerting.problems()),
            "firing_series": firing,
            "states": states,
        }

    def incidents(self, resolved: bool, text: str, sort: str, offset: int, limit: int) -> Document:
        if resolved:
            archive = self._recorder.current()
            ended = archive.ended(ENDED_INCIDENTS)
            found = [ended[i] for i in Search(text).find([incident.series for incident in ended])]
            if sort != "newest":
                found.sort(key=lambda i: (sort == "gravity" and SEVERITY_ORDER[i.severity], -i.peak))
            incidents = archive.incidents(incident.id for incident in found[offset : offset + limit])
            page = [documents.incident(incident) | {"silenced": False, "spark": []} for incident in incidents]
            return {"total": len(found), "incidents": page}
        total, firing = _merged(self._ask("firing", text, sort, offset + limit), offset, limit)
        silences = self._silences()
        page = [incident | {"silenced": bool(_covering(silences, incident["series"]))} for incident in firing]
        return {"total": total, "incidents": page}

    def search(
        self, text: str, strict: bool, state: str | None, sort: str, offset: int, limit: int
    ) -> Document:
        total, keys = _merged(self._ask("rank", text, strict, state, sort, offset + limit), offset, limit)
        lines = {line["series"]: line for part in self._ask("lines", keys) for line in part} if keys else {}
        return {"total": total, "series": [lines[key] for key in keys if key in lines]}

    def detail(self, key: str, incident_id: str | None) -> Document | None:
        """`incident_id` is listed even if it is not among the series' latest."""
        archive = self._recorder.current()
        held = max(self._ask("describe", key), key=lambda answer: answer["at"] is not None, default=None)
        rules = documents.rules(self.settings, key, held["model"]["unit"] if held and held["model"] else "")
        kept = [*archive.incidents_of(key, INCIDENTS_PER_SERIES), *archive.incidents([incident_id or ""])]
        ignored = rules["rule"].get("ignore") == "true"
        if not (held or kept or ignored):
            return None
        detail = held or _unheld(key)
        if ignored:
            detail["state"] = "ignored"
        ended = {i.firing.id: documents.incident(i) for i in kept if i.resolved and i.firing.series == key}
        ongoing = [incident for incident in detail["incidents"] if incident["id"] not in ended]
        incidents = [*ongoing, *ended.values()]
        notices, silences = self._notices({i["id"] for i in incidents}), _covering(self._silences(), key)
        return {
            **detail,
            **rules,
            "why": list(self._why(detail["state"], ongoing, silences, notices)),
            "incidents": incidents,
            "silences": silences,
            "notifications": list(map(documents.brief, notices)),
        }

    def chart(self, key: str, start: int, end: int) -> Document:
        """All that the monitor itself keeps of a span, with one point beyond each end."""
        held: Document = max(
            self._ask("chart", key, start, end), key=lambda part: len(part["samples"]), default={}
        )
        latest = np.frombuffer(held.get("samples", b""), trace.SAMPLE)
        samples = np.concatenate([self._recorder.current().samples(key, start, end), latest])
        rows, run_ends = trace.unpack(samples), trace.times(samples)[trace.ends_run(samples)]
        step = held.get("step") or (int(np.median(np.diff(rows["time"]))) if len(rows) > 1 else 0)
        first, last = np.searchsorted(rows["time"], (start, end + 1))
        widths = np.zeros(1, np.int64)
        rows = downsample(rows[max(0, first - 1) : last + 1], CHART_POINTS, widths)
        chart = documents.chart(rows, step, int(widths[0]), run_ends)
        learned = [documents.beside_line(layer, chart["points"]) for layer in held.get("ranges", [])]
        return chart | {"ranges": chart["ranges"] + learned, "ahead": held.get("ahead")}

    def stored(self, key: str, start: int, end: int) -> Document:
        """Only for the monitor's own series: its login to Prometheus must not open the others to anyone."""
        detail = self.detail(key, None)
        if detail is None or not (detail["model"] or detail["incidents"]):
            return documents.stored(None)
        model = detail["model"] or {"counter": False, "step": None}
        step = parse_duration(model["step"] or "1m")
        return documents.stored(span(self.settings, key, start, end, STORED_POINTS, model["counter"], step))

    def notifications(self) -> Document:
        return {"notifications": [documents.brief(notice) for notice in self._hooks.alerting.notices()]}

    def _gather(self, name: str, *arguments: object) -> tuple[list[Any], bool]:
        question, gather = msgspec.msgpack.encode([name, arguments]), self._hooks.gather
        answers, complete = gather(question) if gather else ([self._replica.answer(question)], True)
        given = [answer for answer in map(msgspec.msgpack.decode, answers) if answer is not None]
        if refusals := [answer for answer in given if isinstance(answer, str)]:
            raise BadSearch(refusals[0])
        return given, complete

    def _ask(self, name: str, *arguments: object) -> list[Any]:
        return self._gather(name, *arguments)[0]

    def _notices(self, ids: set[str]) -> list[Notice]:
        return [notice for notice in self._hooks.alerting.notices() if not ids.isdisjoint(notice.incidents)]

    def _why(
        self, state: str, ongoing: list[Document], silences: list[Silence], notices: list[Notice]
    ) -> Iterator[str]:
        """Why the series is or is not paging, in sentences."""
        yield from (incident["summary"] for incident in ongoing)
        if not ongoing or state == "recovering":
            yield documents.REASONS[state]
        ids = {incident["id"] for incident in ongoing}
        told = {n.receiver for n in notices if n.outcome == "sent" and not ids.isdisjoint(n.incidents)}
        if told:
            yield f"Sent to {', '.join(sorted(told))}."
        for silence in silences:
            yield f"Silenced until {silence.ends_at:%Y-%m-%d %H:%M} UTC by {silence.matcher}."
        if ongoing and self._hooks.alerting.trial:
            yield "Nobody is paged: no receiver is configured, so notifications are only recorded."

    def _silences(self) -> list[tuple[Matcher, Silence]]:
        """Those that have begun."""
        now = to_datetime(wall_clock())
        return [(Matcher(s.matcher), s) for s in self._hooks.alerting.silences() if s.starts_at <= now]


def _merged(answers: list[Ranked], offset: int, limit: int) -> tuple[int, list[Any]]:
    """One page of the replicas' lists. Ties keep each replica's order, so that pages never overlap."""
    lists = [ranks for _, ranks in sorted(answers, key=lambda answer: str(answer[1][:1]))]
    merged = heapq.merge(*lists, key=lambda rank: rank[:-1] or rank)
    return sum(total for total, _ in answers), [rank[-1] for rank in islice(merged, offset, offset + limit)]


def _unheld(key: str) -> Document:
    """A series of which nothing is left but its incidents."""
    return documents.series(key, "stopped", False, None, 0) | {
        "model": None,
        "channels": [],
        "points": documents.points(np.empty(0, SCORE)),
        "history": documents.history(None, 0),
        "incidents": [],
    }


def _covering(silences: list[tuple[Matcher, Silence]], key: str) -> list[Silence]:
    return [silence for matcher, silence in silences if matcher.matches_key(key)]
