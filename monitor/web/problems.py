"""The routes for problems."""

from collections.abc import Callable
from typing import Literal

from flask import abort
from msgspec.structs import asdict, replace

from monitor.core.problems import Problem
from monitor.core.series import series_key
from monitor.web import documents
from monitor.web.documents import Document, gravity
from monitor.web.hooks import Alerting
from monitor.web.messages import PAGE, Limit, Offset, SearchText
from monitor.web.records import Records
from monitor.web.search import Search

_ORDERS: dict[str, Callable[[Problem], tuple]] = {
    "gravity": lambda problem: (problem.status != "firing", gravity(problem)),
    "newest": lambda problem: (-problem.starts_at.timestamp(), gravity(problem)),
    "ended": lambda problem: (-(problem.ends_at or problem.starts_at).timestamp(), gravity(problem)),
    "size": lambda problem: (-problem.size, gravity(problem)),
}


class ProblemRoutes:
    def __init__(self, alerting: Alerting, records: Records) -> None:
        self._alerting, self._records = alerting, records

    def listed(
        self,
        status: Literal["firing", "resolved"] | None = None,
        info: bool | None = None,
        sort: Literal["gravity", "newest", "ended", "size"] = "gravity",
        q: SearchText = "",
        offset: Offset = 0,
        limit: Limit = PAGE,
    ) -> Document:
        """`info` asks for only those of that severity, or only the others."""
        problems = [
            problem
            for problem in sorted(self._alerting.problems(), key=_ORDERS[sort])
            if status in (None, problem.status) and info in (None, problem.severity == "info")
        ]
        problems = self._found(problems, q) if q else problems
        page = problems[offset : offset + limit]
        # The rest are needed only to tell whether all is silenced.
        wanted = slice(None if self._alerting.silences() and status != "resolved" else 1)
        whole = self._documents([replace(each, members=each.members[wanted], related=[]) for each in page])
        outlines = [problem | {"members": problem["members"][:1]} for problem in whole]
        return {"total": len(problems), "problems": outlines}

    def one(self, id: str) -> Document:
        """`id` may also be that of an alert, or of a problem that has been merged into another."""
        wanted = next((each.problem for each in self._alerting.standings([id]).values()), id)
        problem = next((p for p in self._alerting.problems() if wanted == p.id or wanted in p.merged), None)
        if problem is None:
            abort(404, "this problem is no longer kept; its alerts may still be among the ended incidents")
        notices = documents.notices(self._alerting.notices([problem.id]))
        silences = self._records.silences_of(member.series for member in problem.members)
        return self._documents([problem])[0] | {"notifications": notices, "silences": silences}

    def _documents(self, problems: list[Problem]) -> list[Document]:
        """With each member as its own record has it."""
        incidents = self._records.by_id([member.id for problem in problems for member in problem.members])

        def document(problem: Problem) -> Document:
            members = [asdict(member) | incidents.get(member.id, {}) for member in problem.members]
            ongoing = [member.get("silenced") for member in members if not member["ends_at"]]
            return asdict(problem) | {"members": members, "silenced": bool(ongoing) and all(ongoing)}

        return list(map(document, problems))

    def _found(self, problems: list[Problem], text: str) -> list[Problem]:
        """By its title, its scope or its series. Those that match whole words come first."""
        search, keys = Search(text), [(p.id, key) for p in problems for key in _searchable(p)]
        keys = [keys[position] for position in search.find([key for _, key in keys])]
        partial = search.partial([key for _, key in keys])
        whole = {id for (id, _), is_partial in zip(keys, partial, strict=True) if not is_partial}
        found = self._records.problems_with(text).union(id for id, _ in keys)
        return sorted((each for each in problems if each.id in found), key=lambda each: each.id not in whole)


def _searchable(problem: Problem) -> list[str]:
    scope = dict(problem.scope)
    return [problem.title, series_key(scope.pop("__name__", ""), scope), *(m.series for m in problem.members)]
