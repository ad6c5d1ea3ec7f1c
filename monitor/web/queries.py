"""Answers to the API's questions about series, for the whole fleet whichever replica is asked."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

import msgspec
import numpy as np
from flask import abort
from msgspec.structs import asdict
from numpy.typing import NDArray

from monitor.core.clock import DAY, NEVER, SECOND, from_datetime, parse_duration, to_datetime, wall_clock
from monitor.core.delivery import Silence
from monitor.core.problems import MOST_LISTED
from monitor.core.times import MOST_SECONDS
from monitor.metrics import trace
from monitor.metrics.live import STATES, STOPPED
from monitor.prometheus.span import Span, span
from monitor.web import charts, documents, what_if
from monitor.web.documents import Document
from monitor.web.hooks import Hooks
from monitor.web.messages import PAGE, Limit, Offset, SearchText
from monitor.web.recorder import Recorder
from monitor.web.records import Records
from monitor.web.replica import Replicas

CHART_POINTS = 4000
STORED_POINTS = 1500
WHAT_IF_SPAN = 30 * DAY
_Time = Annotated[int, msgspec.Meta(ge=0, le=MOST_SECONDS * SECOND)]


class Queries:
    def __init__(self, replicas: Replicas, records: Records, recorder: Recorder, hooks: Hooks) -> None:
        self._replicas, self._records, self._recorder, self._hooks = replicas, records, recorder, hooks

    def status(self) -> Document:
        answers, complete = self._replicas.gather("counts")
        health, alerting, settings = self._hooks.health(), self._hooks.alerting, self._records.settings
        states: Counter[str] = Counter(dict.fromkeys(STATES, 0))
        for answer in answers:
            states.update(answer["states"])
        latest = max((answer["latest"] for answer in answers), default=NEVER)
        faults = list(dict.fromkeys(fault for answer in answers for fault in answer["faults"]))
        firing = sum(answer["firing"] for answer in answers)
        problems = sorted((p for p in alerting.problems() if p.status == "firing"), key=documents.gravity)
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
            *(f"Alerts are not reaching {name}: {cause}" for name, cause in alerting.failing().items()),
            not complete and "Some replicas do not answer, so their series are missing here.",
            *(answer["archive"] for answer in answers),
        ]
        return {
            "health": health,
            "trial": alerting.trial,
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
        total, ranks = self._replicas.ranked("rank", match or q, bool(match), state, sort, offset + limit)
        keys = list(dict.fromkeys(rank[-1] for rank in ranks[offset : offset + limit]))
        lines: dict[str, Document] = {}
        for part in self._replicas.ask("lines", keys) if keys else ():
            lines |= {line["series"]: _joined([line, lines.get(line["series"], line)]) for line in part}
        return {"total": total, "series": [lines[key] for key in keys if key in lines]}

    def detail(self, series: str, incident: str | None = None) -> Document:
        """`incident` is listed even if it is not among the series' latest."""
        return self._detail(series, incident) or abort(404, "this monitor knows no such series")

    def _detail(self, key: str, also: str | None = None) -> Document | None:
        held, incidents = self._replicas.ask("describe", key), self._records.of_series(key, also)
        detail = _joined(held) if held else _unheld(key)
        rules = documents.rules(self._records.settings, key, (detail["model"] or {}).get("unit", ""))
        if rules["rule"].get("ignore") == "true":
            detail["state"] = "ignored"
        elif not (held or incidents):
            return None
        notices = self._hooks.alerting.notices([key, *(incident["id"] for incident in incidents)])
        silences = self._records.silences_of([key])
        ongoing = [incident for incident in incidents if incident["status"] == "firing"]
        return {
            **detail,
            **rules,
            "why": list(self._why(detail["state"], ongoing, silences)),
            "incidents": incidents,
            "silences": silences,
            "notifications": documents.notices(notices),
        }

    def chart(self, series: str, start: _Time, end: _Time) -> Document:
        """All that the monitor itself keeps of a span, with one point beyond each end."""
        _check_span(start, end)
        points, step, held = self._points(series, start, end)
        known = [(part["time"][0], part["time"][-1]) for part in charts.stretches(points)]
        latest = trace.times(np.frombuffer(held.get("samples", b""), trace.SAMPLE))
        known += [(latest[0], -NEVER)] if len(latest) else []
        for firing, resolved in self._records.kept_of(series) if held.get("ranges") else ():
            ends_at = from_datetime(resolved.ends_at or resolved.at) if resolved else -NEVER
            known += [(from_datetime(firing.starts_at), ends_at)] * (firing.kind == "no_data")
        first, last = np.searchsorted(points["time"], (start, end + 1))
        points = points[max(0, first - 1) : last + 1]
        return {
            "step": step,
            "points": charts.columns(charts.thinned(points, CHART_POINTS)),
            "ranges": [charts.without(ranges, known) for ranges in held.get("ranges", [])],
            "ahead": held.get("ahead"),
        }

    def stored(self, series: str, start: _Time, end: _Time) -> Document:
        _check_span(start, end)
        detail = self._detail(series)
        return charts.stored(self._span(detail, start, end, STORED_POINTS) if detail else None)

    def what_if(
        self,
        series: str,
        sensitivity: str = "",
        direction: Literal["", "up", "down", "both"] = "",
        for_: str = "",
        absolute: str = "",
        relative: str = "",
    ) -> Document:
        """On what Prometheus has of the series, and otherwise on what is recorded."""
        detail = self._detail(series)
        if not (detail and detail["model"] and detail["model"]["step"]) or detail["channels"]:
            abort(404, "only a single series that is judged can be tried")
        numbers = {"sensitivity": sensitivity, "absolute": absolute, "relative": relative}
        rule = what_if.rule_for(series, detail["tuning"], direction, for_, **numbers)
        step = parse_duration(detail["model"]["step"])
        end = from_datetime(detail["at"]) if detail["at"] else wall_clock()
        start = end - min(WHAT_IF_SPAN, (what_if.MOST_POINTS - 1) * step)
        stored = self._span(detail, start, end, what_if.MOST_POINTS)
        is_whole = stored is not None and not stored.width
        if stored and is_whole:
            points = np.zeros(len(stored.time), trace.POINT)
            points["time"], points["value"] = stored.time, stored.low
            points["stretch"] = np.cumsum(charts.gaps(stored.time, charts.usual_step(stored.time)))
        else:
            points = what_if.unrolled(self._points(series, end - WHAT_IF_SPAN, end)[0], step)
        outcome = what_if.what_if(self._records.settings, series, rule, points, detail["model"]["counter"])
        return outcome | {"source": "prometheus" if is_whole else "recorded"}

    def _points(self, key: str, start: int, end: int) -> tuple[NDArray[np.void], int, Document]:
        """A series' recordings and latest points as one history, its step, and what its replica holds."""
        answers = self._replicas.ask("chart", key, start, end)
        held: Document = max(answers, key=lambda part: len(part["samples"]), default={})
        latest = np.frombuffer(held.get("samples", b""), trace.SAMPLE)
        samples = np.concatenate([self._recorder.current().samples(key, start, end), latest])
        step = held.get("step") or charts.usual_step(np.unique(trace.times(samples)))
        return charts.from_samples(samples, step), step, held

    def _span(self, detail: Document, start: int, end: int, most: int) -> Span | None:
        """Only for the monitor's own series: its login to Prometheus must not open the others to anyone.

        It ends at the latest point, since a step that is not over would give a counter too low a rate.
        """
        if not (detail["model"] or detail["incidents"]):
            return None
        model = detail["model"] or {"counter": False, "step": None}
        end = min(end, from_datetime(detail["at"]) if detail["at"] else wall_clock())
        step = parse_duration(model["step"] or "1m")
        return span(self._records.settings, detail["series"], start, end, most, model["counter"], step)

    def _why(self, state: str, ongoing: list[Document], silences: list[Silence]) -> Iterator[str]:
        """Why the series is or is not paging, in sentences."""
        yield from (incident["summary"] for incident in ongoing)
        if not ongoing or state in ("recovering", "waiting"):
            yield documents.REASONS[state]
        told = {name for each in ongoing for name, outcome in each["notified"].items() if outcome == "sent"}
        if told:
            yield f"Sent to {', '.join(sorted(told))}."
        for silence in silences:
            begun = from_datetime(silence.starts_at) <= wall_clock()
            since = "Silenced" if begun else f"To be silenced from {silence.starts_at:%Y-%m-%d %H:%M}"
            yield f"{since} until {silence.ends_at:%Y-%m-%d %H:%M} UTC by {silence.matcher}."
        if ongoing and self._hooks.alerting.trial:
            yield "Nobody is paged: no receiver is configured, so notifications are only recorded."


def _check_span(start: int, end: int) -> None:
    if start >= end:
        abort(400, "start must be before end")


def _joined(lines: list[Document]) -> Document:
    """The replica that scores a series has its points, and the leader its `no_data` alert."""
    line = max(lines, key=lambda each: (each["at"] is not None, bool(each.get("model"))))
    silent = any(each["state"] == "no_data" for each in lines)
    return line | {"state": "no_data", "firing": True} if silent else line


def _unheld(key: str) -> Document:
    """A series of which nothing is left but its incidents."""
    nothing = {"points": charts.columns(np.empty(0, trace.POINT)), "history": charts.history(None, 0)}
    return documents.series(key, "stopped", False, None) | {"model": None, "channels": [], **nothing}
