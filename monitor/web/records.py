"""The one place where a view gets an incident, whatever its kind and whichever replica is asked.

The replica that raised an open incident has its event and its peak, and the archive has those that are over.
The leader adds what follows from the problem: the present severity, and who was told.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from monitor.config.settings import Settings
from monitor.core.clock import to_datetime, wall_clock
from monitor.core.delivery import Silence
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.metrics.incidents import Incident
from monitor.web import documents
from monitor.web.documents import SEVERITY_ORDER, Document
from monitor.web.hooks import Alerting
from monitor.web.messages import PAGE, Limit, Offset, SearchText
from monitor.web.recorder import Recorder
from monitor.web.replica import Replicas
from monitor.web.search import Search

INCIDENTS_PER_SERIES = 100
ENDED_INCIDENTS = 5000
RANKED = 500
"""The leader is asked about so many of a list's first, to order them by what they have become."""


class Records:
    def __init__(
        self, settings: Settings, replicas: Replicas, recorder: Recorder, alerting: Alerting
    ) -> None:
        self.settings = settings
        self._replicas, self._recorder, self._alerting = replicas, recorder, alerting

    def listed(
        self,
        status: Literal["firing", "resolved"] = "firing",
        sort: Literal["gravity", "newest", "peak"] | None = None,
        q: SearchText = "",
        offset: Offset = 0,
        limit: Limit = PAGE,
    ) -> Document:
        sort = sort or ("newest" if status == "resolved" else "gravity")
        reordered = RANKED * (sort != "newest")
        find = self._ended if status == "resolved" else self._open
        total, found = find(q, sort, max(reordered, offset + limit))
        first = self._documents(found[:reordered])
        keys = [incident["series"] for incident in first]
        partial = dict(zip(keys, Search(q).partial(keys), strict=True))
        first.sort(
            key=lambda incident: (
                partial[incident["series"]],
                incident["kind"] != "pipeline",
                SEVERITY_ORDER[incident["severity"]] * (sort == "gravity"),
                -(incident["peak_score"] or 0),
            )
        )
        rest = self._documents(found[max(reordered, offset) : offset + limit])
        return {"total": total, "incidents": first[offset : offset + limit] + rest}

    def of_series(self, key: str, also: str | None = None) -> list[Document]:
        """The open ones, and then the latest to end. `also` is the id of one that may be older."""
        return self._documents(self.kept_of(key, also))

    def kept_of(self, key: str, also: str | None = None) -> list[Incident]:
        archive = self._recorder.current()
        kept = [*archive.incidents_of(key, INCIDENTS_PER_SERIES), *archive.incidents([also or ""])]
        ended = {i.firing.id: i for i in kept if i.resolved and i.firing.series == key}
        return list((self._open_of([key]) | ended).values())

    def by_id(self, ids: Sequence[str]) -> dict[str, Document]:
        kept = self._recorder.current().incidents(ids)
        keys = list({incident.firing.series for incident in kept if not incident.resolved})
        ongoing = self._open_of(keys) if keys else {}
        found = [each if each.resolved else ongoing.get(each.firing.id, each) for each in kept]
        return {incident["id"]: incident for incident in self._documents(found)}

    def problems_with(self, text: str) -> set[str]:
        """The ids of the problems of the latest incidents whose series match."""
        found = self._open(text, "newest", RANKED)[1] + self._ended(text, "newest", RANKED)[1]
        return {each.problem for each in self._alerting.standings([i.firing.id for i in found]).values()}

    def silences_of(self, keys: Iterable[str]) -> list[Silence]:
        """Those that cover any of the series, now or later."""
        keys, silences = list(keys), self._alerting.silences()
        return [silence for silence in silences if any(map(Matcher(silence.matcher).matches_key, keys))]

    def _open(self, text: str, sort: str, most: int) -> tuple[int, list[Incident]]:
        total, ranks = self._replicas.ranked("firing", text, sort, most)
        return total, [Incident(msgspec.convert(rank[-1], Event)) for rank in ranks[:most]]

    def _open_of(self, keys: list[str]) -> dict[str, Incident]:
        answers = msgspec.convert(self._replicas.ask("firing_of", keys), list[list[Event]])
        return {event.id: Incident(event) for answer in answers for event in answer}

    def _ended(self, text: str, sort: str, most: int) -> tuple[int, list[Incident]]:
        archive, search = self._recorder.current(), Search(text)
        ended = archive.ended(ENDED_INCIDENTS)
        found = [ended[i] for i in search.find([incident.series for incident in ended])]
        if sort != "newest":
            found.sort(key=lambda i: (sort == "gravity" and SEVERITY_ORDER[i.severity], -i.peak))
        found.sort(key=dict(zip(found, search.partial([i.series for i in found]), strict=True)).__getitem__)
        return len(found), archive.incidents(i.id for i in found[:most])

    def _documents(self, found: list[Incident]) -> list[Document]:
        standings = self._alerting.standings([incident.firing.id for incident in found]) if found else {}
        now = to_datetime(wall_clock())
        silences = [Matcher(each.matcher) for each in self._alerting.silences() if each.starts_at <= now]
        return [
            documents.incident(self.settings, firing, resolved, standings.get(firing.id))
            | {"silenced": not resolved and any(s.matches(firing.name, firing.labels) for s in silences)}
            for firing, resolved in found
        ]
