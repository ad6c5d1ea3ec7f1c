"""The API's incidents and problems. This is the one place where a view gets an incident, of any kind.

The replica that raised an open incident has its event and its peak, and the archive has those that are over.
The leader adds what follows from the problem: the present severity, and who was told.
"""

import heapq
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Literal

from flask import abort
from msgspec.structs import asdict, replace

from monitor.core.clock import to_datetime, wall_clock
from monitor.core.delivery import Silence
from monitor.core.events import Event
from monitor.core.matcher import Matcher
from monitor.core.problems import Problem
from monitor.core.series import series_key
from monitor.web import documents
from monitor.web.archive import Incident
from monitor.web.backend import Backend
from monitor.web.documents import SEVERITY_ORDER, Document, gravity
from monitor.web.search import PAGE, Limit, Offset, Search, SearchText

INCIDENTS_PER_SERIES = 100
ENDED_INCIDENTS = 5000
RANKED = 500
"""The leader is asked about so many of a list's first, to order them by what they have become."""
_PROBLEM_ORDERS: dict[str, Callable[[Problem], tuple]] = {
    "gravity": lambda problem: (problem.status != "firing", gravity(problem)),
    "newest": lambda problem: (-problem.starts_at.timestamp(), gravity(problem)),
    "ended": lambda problem: (-(problem.ends_at or problem.starts_at).timestamp(), gravity(problem)),
    "size": lambda problem: (-problem.size, gravity(problem)),
}


class Records:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._archive, self._notifier = backend, backend.recorder.current, backend.notifier
        self._firing = backend.everywhere(self._own_firing)
        self._firing_of = backend.everywhere(backend.live.open_incidents)

    def incidents(
        self,
        status: Literal["firing", "resolved"] = "firing",
        sort: Literal["gravity", "newest", "peak"] | None = None,
        q: SearchText = "",
        offset: Offset = 0,
        limit: Limit = PAGE,
    ) -> Document:
        sort = sort or ("newest" if status == "resolved" else "gravity")
        total, events = self._found(status, q, sort, max(RANKED, offset + limit))
        if sort != "newest" and (first := events[:RANKED]):
            standings, settings = self._notifier.standings([e.id for e in first]), self._backend.settings
            present = [documents.present(settings, event, standings.get(event.id)) for event in first]
            events[:RANKED] = _first(present, q, sort, RANKED)
        page = events[offset : offset + limit]
        found = self._archive().incidents(e.id for e in page) if status == "resolved" else map(Incident, page)
        return {"total": total, "incidents": self.documents(list(found))}

    def problems(
        self,
        status: Literal["firing", "resolved"] | None = None,
        info: bool | None = None,
        sort: Literal["gravity", "newest", "ended", "size"] = "gravity",
        q: SearchText = "",
        offset: Offset = 0,
        limit: Limit = PAGE,
    ) -> Document:
        """`info` asks for only those of that severity, or only the others."""
        problems = sorted(self._notifier.problems(), key=_PROBLEM_ORDERS[sort])
        problems = [
            p for p in problems if status in (None, p.status) and info in (None, p.severity == "info")
        ]
        problems = self._matching(problems, q) if q else problems
        page = problems[offset : offset + limit]
        # The rest are needed only to tell whether all is silenced.
        wanted = slice(None if self._notifier.silences() and status != "resolved" else 1)
        whole = self._with_members([replace(each, members=each.members[wanted], related=[]) for each in page])
        outlines = [problem | {"members": problem["members"][:1]} for problem in whole]
        return {"total": len(problems), "problems": outlines}

    def problem(self, id: str) -> Document:
        """`id` may also be that of an alert, or of a problem that has been merged into another."""
        wanted = next((each.problem for each in self._notifier.standings([id]).values()), id)
        problem = next((p for p in self._notifier.problems() if wanted == p.id or wanted in p.merged), None)
        if problem is None:
            abort(404, "this problem is no longer kept; its alerts may still be among the ended incidents")
        notices = documents.notices(self._notifier.notices([problem.id]))
        silences = self.silences_of(member.series for member in problem.members)
        return self._with_members([problem])[0] | {"notifications": notices, "silences": silences}

    def of_series(self, key: str, also: str | None = None) -> list[Incident]:
        """The open ones, and then the latest to end. `also` is the id of one that may be older."""
        archive = self._archive()
        kept = [*archive.incidents_of(key, INCIDENTS_PER_SERIES), *archive.incidents([also or ""])]
        ended = {i.firing.id: i for i in kept if i.resolved and i.firing.series == key}
        return list((self._open_of([key]) | ended).values())

    def silences_of(self, keys: Iterable[str]) -> list[Silence]:
        """Those that cover any of the series, now or later."""
        keys, silences = list(keys), self._notifier.silences()
        return [silence for silence in silences if any(map(Matcher(silence.matcher).matches_key, keys))]

    def documents(self, found: list[Incident]) -> list[Document]:
        standings = self._notifier.standings([incident.firing.id for incident in found]) if found else {}
        now = to_datetime(wall_clock())
        silences = [Matcher(each.matcher) for each in self._notifier.silences() if each.starts_at <= now]
        return [
            documents.incident(self._backend.settings, firing, resolved, standings.get(firing.id))
            | {"silenced": not resolved and any(s.matches(firing.name, firing.labels) for s in silences)}
            for firing, resolved in found
        ]

    def _own_firing(self, text: str, sort: str, most: int) -> tuple[int, list[Event]]:
        return _searched(self._backend.live.open_incidents(), text, sort, most)

    def _found(self, status: str, text: str, sort: str, most: int) -> tuple[int, list[Event]]:
        """How many incidents match, and the latest events of the first."""
        if status == "resolved":
            return _searched(self._archive().ends(ENDED_INCIDENTS), text, sort, most)
        totals, firsts = zip(*self._firing(text, sort, most)[0], strict=True)
        return sum(totals), _first(list(chain(*firsts)), text, sort, most)

    def _open_of(self, keys: list[str]) -> dict[str, Incident]:
        return {event.id: Incident(event) for event in chain(*self._firing_of(keys)[0])} if keys else {}

    def _with_members(self, problems: list[Problem]) -> list[Document]:
        """With each member as its own record has it."""
        kept = self._archive().incidents(member.id for problem in problems for member in problem.members)
        ongoing = self._open_of(list({each.firing.series for each in kept if not each.resolved}))
        found = [each if each.resolved else ongoing.get(each.firing.id, each) for each in kept]
        incidents = {incident["id"]: incident for incident in self.documents(found)}

        def document(problem: Problem) -> Document:
            members = [asdict(member) | incidents.get(member.id, {}) for member in problem.members]
            silenced = [member.get("silenced") for member in members if not member["ends_at"]]
            return asdict(problem) | {"members": members, "silenced": bool(silenced) and all(silenced)}

        return list(map(document, problems))

    def _matching(self, problems: list[Problem], text: str) -> list[Problem]:
        """By its title, its scope or its latest alerts' series. Those that match whole words come first."""
        search, keys = Search(text), [(p.id, key) for p in problems for key in _searchable(p)]
        keys = [keys[position] for position in search.find([key for _, key in keys])]
        partial = search.partial([key for _, key in keys])
        whole = {id for (id, _), is_partial in zip(keys, partial, strict=True) if not is_partial}
        latest = chain(*(self._found(status, text, "newest", RANKED)[1] for status in ("firing", "resolved")))
        standings = self._notifier.standings([event.id for event in latest])
        found = {each.problem for each in standings.values()}.union(id for id, _ in keys)
        return sorted((each for each in problems if each.id in found), key=lambda each: each.id not in whole)


def _searched(events: list[Event], text: str, sort: str, most: int) -> tuple[int, list[Event]]:
    found = [events[i] for i in Search(text).find([event.series for event in events])]
    return len(found), _first(found, text, sort, most)


def _first(events: list[Event], text: str, sort: str, most: int) -> list[Event]:
    """Of incidents' latest events. Whole words come first, and then what is wrong with the monitor itself."""
    ranks = [
        (
            is_partial,
            event.kind != "pipeline" or event.status == "resolved",
            SEVERITY_ORDER[event.severity] if sort == "gravity" else 0,
            0 if sort == "newest" else -(event.peak_score or event.score or 0),
            -(event.at if event.status == "resolved" else event.starts_at).timestamp(),
            event.id,  # so that pages never overlap, whichever replica is asked
        )
        for event, is_partial in zip(events, Search(text).partial([e.series for e in events]), strict=True)
    ]
    return [events[i] for i in heapq.nsmallest(most, range(len(ranks)), key=ranks.__getitem__)]


def _searchable(problem: Problem) -> list[str]:
    scope = dict(problem.scope)
    return [problem.title, series_key(scope.pop("__name__", ""), scope), *(m.series for m in problem.members)]
