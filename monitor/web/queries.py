"""Answers to the API's read-only questions."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.config.types import Duration
from monitor.core.clock import NEVER, format_duration, to_datetime
from monitor.core.delivery import Notice, Silence
from monitor.core.matcher import Matcher
from monitor.core.series import split_key
from monitor.metrics.incidents import Incident
from monitor.metrics.live import STATES, LiveState, SeriesTable
from monitor.web import documents
from monitor.web.documents import Document
from monitor.web.hooks import Hooks

FILTERS = ("firing", *STATES)
INCIDENTS_PER_SERIES = 100
SPARK_POINTS = 48

_SEVERITY_ORDER = {"critical": 0, "warning": 1, "info": 2}


class Queries:
    def __init__(self, settings: Settings, live: LiveState, hooks: Hooks) -> None:
        self.settings = settings
        self._live = live
        self._hooks = hooks

    def status(self) -> Document:
        snapshot = self._live.snapshot()
        latest = int(snapshot.heads["last"]["time"].max(initial=NEVER))
        return {
            "health": self._hooks.health(),
            "trial": self._hooks.alerting.trial,
            "latest_point": None if latest == NEVER else to_datetime(latest),
            "series": len(snapshot.keys),
            "firing": int(snapshot.firing.sum()),
            "states": snapshot.state_counts(),
        }

    def incidents(self, resolved: bool, offset: int, limit: int) -> Document:
        """Open incidents, the pipeline's and the gravest first; or ended ones, the last to end first."""
        if resolved:
            incidents = self._live.ended_incidents()
            page = incidents[offset : offset + limit]
        else:
            incidents = self._live.open_incidents()
            page = heapq.nsmallest(offset + limit, incidents, key=_urgency)[offset:]
        silences = self._silences()
        return {
            "total": len(incidents),
            "incidents": [
                documents.incident(incident)
                | {"silenced": not resolved and bool(_covering(silences, incident.firing.series))}
                | {"spark": self._spark(incident.firing.series) if not resolved else []}
                for incident in page
            ],
        }

    def search(self, text: str, state: str | None, offset: int, limit: int) -> Document:
        """Series whose keys hold every word: the firing first, then by score."""
        snapshot = self._live.snapshot()
        found = _containing(snapshot.keys, text)
        if state is not None:
            wanted = snapshot.firing if state == "firing" else snapshot.states == STATES.index(state)
            found = found[wanted[found]]
        order = np.lexsort((-np.nan_to_num(snapshot.heads["last"]["score"][found]), ~snapshot.firing[found]))
        lines = _lines(snapshot, found[order[offset : offset + limit]].tolist())
        return {
            "total": len(found),
            "series": [line | {"spark": self._spark(line["series"])} for line in lines],
        }

    def detail(self, key: str) -> Document | None:
        snapshot = self._live.snapshot(key)
        description = self._hooks.describe(key)
        incidents = self._live.incidents_of(key)[:INCIDENTS_PER_SERIES]
        if not (snapshot.keys or description or incidents):
            return None
        line = (
            next(_lines(snapshot, [0])) if snapshot.keys else documents.series(key, "no_data", False, None, 0)
        )
        rows = self._live.recent(key)
        ids = {incident.firing.id for incident in incidents}
        notices = [
            notice for notice in self._hooks.alerting.notices() if not ids.isdisjoint(notice.incidents)
        ]
        silences = _covering(self._silences(), key)
        return line | {
            "why": list(self._why(line, incidents, silences, notices)),
            "model": documents.model(description),
            "rule": self._rule(key),
            "points": documents.points(rows),
            "history": documents.history(description, int(rows["time"].min(initial=-NEVER))),
            "incidents": [documents.incident(incident) for incident in incidents],
            "silences": silences,
            "notifications": [_brief(notice) for notice in notices],
        }

    def notifications(self) -> Document:
        return {"notifications": [_brief(notice) for notice in self._hooks.alerting.notices()]}

    def _why(
        self, line: Document, incidents: list[Incident], silences: list[Silence], notices: list[Notice]
    ) -> Iterator[str]:
        """Why the series is or is not paging, in sentences."""
        ongoing = [incident.firing for incident in incidents if incident.resolved is None]
        yield from (event.summary for event in ongoing)
        if not ongoing or line["state"] == "recovering":
            yield documents.REASONS[line["state"]]
        ids = {event.id for event in ongoing}
        told = {n.receiver for n in notices if n.outcome == "sent" and not ids.isdisjoint(n.incidents)}
        if told:
            yield f"Sent to {', '.join(sorted(told))}."
        for silence in silences:
            yield f"Silenced until {silence.ends_at:%Y-%m-%d %H:%M} UTC by {silence.matcher}."
        if ongoing and self._hooks.alerting.trial:
            yield "Nobody is paged: no receiver is configured, so notifications are only recorded."

    def _rule(self, key: str) -> dict[str, str]:
        """What the rules set for a series, as it is written in the configuration."""
        policy = self.settings.policies.of(*split_key(key))
        given = {field.encode_name: getattr(policy, field.name) for field in msgspec.structs.fields(policy)}
        return {name: _written(value) for name, value in given.items() if value is not None}

    def _spark(self, key: str) -> list[float]:
        return self._live.recent(key)["value"][-SPARK_POINTS:].tolist()

    def _silences(self) -> list[tuple[Matcher, Silence]]:
        return [(Matcher(silence.matcher), silence) for silence in self._hooks.alerting.silences()]


def _lines(snapshot: SeriesTable, positions: list[int]) -> Iterator[Document]:
    states, firing = snapshot.states, snapshot.firing
    for i in positions:
        last = snapshot.heads["last"][i]
        scored = last if last["time"] != NEVER else None
        yield documents.series(snapshot.keys[i], STATES[states[i]], firing[i], scored, last["score"])


def _containing(keys: list[str], text: str) -> NDArray[np.intp]:
    """Letter case and quotes do not count, so `host=a` finds `host="A"`.

    There are no patterns: anyone may search, and a slow pattern would hold up scoring.
    """
    words = set(_folded(text).split())
    if not words:
        return np.arange(len(keys))
    folded = list(map(_folded, keys))
    found: Sequence[int] = range(len(keys))
    for word in sorted(words, key=len, reverse=True):
        found = [i for i in found if word in folded[i]]
    return np.array(found, np.intp)


def _folded(text: str) -> str:
    return text.lower().replace('"', "").replace("\\", "")


def _covering(silences: list[tuple[Matcher, Silence]], key: str) -> list[Silence]:
    return [silence for matcher, silence in silences if matcher.matches_key(key)]


def _urgency(incident: Incident) -> tuple:
    event = incident.firing
    return event.kind != "pipeline", _SEVERITY_ORDER[event.severity], -event.at.timestamp(), event.series


def _brief(notice: Notice) -> Document:
    """A storm's notice holds thousands of ids, of which readers need only the count."""
    return msgspec.structs.asdict(notice) | {"incidents": len(notice.incidents)}


def _written(value: Any) -> str:
    match value:
        case Duration():
            return format_duration(value)
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}"
        case tuple():
            return "; ".join(map(_written, value)) or "none"
        case msgspec.Struct():
            fields = msgspec.structs.asdict(value).items()
            return ", ".join(f"{name} {_written(item)}" for name, item in fields if item is not None)
    return str(value)
