"""The API's views of one series, whichever replica scores it."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from flask import abort
from numpy.typing import NDArray

from monitor.core.clock import DAY, MINUTE, MOST_SECONDS, NEVER, SECOND, from_datetime, wall_clock
from monitor.core.delivery import Silence
from monitor.core.scores import Description
from monitor.metrics import trace
from monitor.prometheus.span import Span, span
from monitor.web import charts, documents, what_if
from monitor.web.backend import Backend
from monitor.web.documents import Document
from monitor.web.records import Records

CHART_POINTS = 4000
STORED_POINTS = 1500
WHAT_IF_SPAN = 30 * DAY
_Time = Annotated[int, msgspec.Meta(ge=0, le=MOST_SECONDS * SECOND)]


class _Held(NamedTuple):
    """What is in memory of a series. Of one that is gone, only its incidents and their charts are left."""

    lines: list[Document]
    samples: NDArray[np.void]
    description: Description | None

    @property
    def step(self) -> int:
        return max(0, self.description.step) if self.description else 0

    @property
    def counter(self) -> bool:
        return bool(self.description and self.description.counter)

    @property
    def end(self) -> int:
        return int(trace.times(self.samples)[-1]) if len(self.samples) else wall_clock()


class Series:
    def __init__(self, backend: Backend, records: Records) -> None:
        self._backend, self._records, self._holdings = backend, records, backend.everywhere(self._own)

    def detail(self, series: str, incident: str | None = None) -> Document:
        """`incident` is listed even if it is not among the series' latest."""
        lines, samples, description = held = self._held(series)
        incidents = self._records.documents(self._records.of_series(series, incident))
        absence = "waiting" if description else "stopped"
        line = documents.joined(lines) if lines else documents.series(series, absence, False, None)
        learned = documents.learned(self._backend.settings, series, description)
        if learned["rule"].get("ignore") == "true":
            line["state"] = "ignored"
        elif not (lines or description or incidents):
            abort(404, "this monitor knows no such series")
        notices = self._backend.notifier.notices([series, *(each["id"] for each in incidents)])
        silences, points = self._records.silences_of([series]), charts.from_samples(samples, held.step)
        ongoing = [each for each in incidents if each["status"] == "firing"]
        return {
            **line,
            **learned,
            "points": charts.columns(points),
            "history": charts.history(description, int(points["time"].min(initial=-NEVER))),
            "why": list(self._why(line["state"], ongoing, silences)),
            "incidents": incidents,
            "silences": silences,
            "notifications": documents.notices(notices),
        }

    def chart(self, series: str, start: _Time, end: _Time) -> Document:
        """All that the monitor itself keeps of a span, with one point beyond each end."""
        _check_span(start, end)
        _, latest, description = held = self._held(series)
        points, step = self._points(series, held, start, end)
        known = [(part["time"][0], part["time"][-1]) for part in charts.stretches(points)]
        known += [(trace.times(latest)[0], -NEVER)] if len(latest) else []
        for firing, resolved in self._records.of_series(series) if description else ():
            ends_at = from_datetime(resolved.ends_at or resolved.at) if resolved else -NEVER
            known += [(from_datetime(firing.starts_at), ends_at)] * (firing.kind == "no_data")
        first, last = np.searchsorted(points["time"], (start, end + 1))
        return {
            "step": step,
            "points": charts.columns(charts.thinned(points[max(0, first - 1) : last + 1], CHART_POINTS)),
            "ranges": charts.learned_ranges(description, start, end, known) if description else [],
            "ahead": description and charts.forecast(description, trace.unpack(latest)[-1:]),
        }

    def stored(self, series: str, start: _Time, end: _Time) -> Document:
        """Only for the monitor's own series: its login to Prometheus must not open the others to anyone."""
        _check_span(start, end)
        held = self._held(series)
        is_own = held.description or self._records.of_series(series)
        return charts.stored(self._span(series, held, start, end, STORED_POINTS) if is_own else None)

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
        held, settings = self._held(series), self._backend.settings
        if not (held.description and held.step) or held.description.channels:
            abort(404, "only a single series that is judged can be tried")
        tuning = documents.learned(settings, series, held.description)["tuning"]
        numbers = {"sensitivity": sensitivity, "absolute": absolute, "relative": relative}
        rule, end = what_if.rule_for(series, tuning, direction, for_, **numbers), held.end
        start = end - min(WHAT_IF_SPAN, (what_if.MOST_POINTS - 1) * held.step)
        stored = self._span(series, held, start, end, what_if.MOST_POINTS)
        if stored and not stored.width:
            source, points = "prometheus", charts.from_span(stored)
        else:
            recorded, step = self._points(series, held, end - WHAT_IF_SPAN, end)
            source, points = "recorded", what_if.unrolled(recorded, step)
        return what_if.what_if(settings, series, rule, points, held.counter) | {"source": source}

    def _own(self, key: str) -> _Held:
        live = self._backend.live
        return _Held(documents.lines(live.table([key])), live.samples(key), self._backend.describe(key))

    def _held(self, key: str) -> _Held:
        answers, _ = self._holdings(key)
        scoring = max(answers, key=lambda held: (held.description is not None, len(held.samples)))
        return scoring._replace(lines=[line for held in answers for line in held.lines])

    def _points(self, key: str, held: _Held, start: int, end: int) -> tuple[NDArray[np.void], int]:
        """A series' recordings and latest points as one history, and its step."""
        samples = np.concatenate([self._backend.recorder.current().samples(key, start, end), held.samples])
        step = held.step or charts.usual_step(np.unique(trace.times(samples)))
        return charts.from_samples(samples, step), step

    def _span(self, key: str, held: _Held, start: int, end: int, most: int) -> Span | None:
        """It ends at the latest point, since a step that is not over would give a counter too low a rate."""
        settings, step = self._backend.settings, held.step or MINUTE
        return span(settings, key, start, min(end, held.end), most, held.counter, step)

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
        if ongoing and self._backend.trial:
            yield "Nobody is paged: no receiver is configured, so notifications are only recorded."


def _check_span(start: int, end: int) -> None:
    if start >= end:
        abort(400, "start must be before end")
