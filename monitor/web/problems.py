"""The routes for problems."""

from collections.abc import Callable
from typing import Literal

import msgspec
from flask import Response, abort

from monitor.core.problems import Problem
from monitor.core.series import series_key
from monitor.web.documents import brief, gravity
from monitor.web.hooks import Alerting
from monitor.web.messages import Paging, arguments, json_response
from monitor.web.search import Search

_ORDERS: dict[str, Callable[[Problem], tuple]] = {
    "gravity": lambda problem: (problem.status != "firing", gravity(problem)),
    "newest": lambda problem: (-problem.starts_at.timestamp(), gravity(problem)),
    "size": lambda problem: (-problem.size, gravity(problem)),
}


class _ProblemSearch(Paging, frozen=True, kw_only=True):
    status: Literal["firing", "resolved"] | None = None
    sort: Literal["gravity", "newest", "size"] = "gravity"


class ProblemRoutes:
    def __init__(self, alerting: Alerting) -> None:
        self._alerting = alerting

    def routes(self) -> list[tuple[str, str, Callable[..., Response]]]:
        return [("GET", "/api/v1/problems", self._list), ("GET", "/api/v1/problems/<id>", self._one)]

    def _list(self) -> Response:
        """A problem is found by its title, its scope or the series that it lists."""
        asked = arguments(_ProblemSearch)
        problems = [
            problem for problem in self._alerting.problems() if asked.status in (None, problem.status)
        ]
        if asked.q:
            keys = [(i, key) for i, problem in enumerate(problems) for key in _searchable(problem)]
            found = {keys[position][0] for position in Search(asked.q).find([key for _, key in keys])}
            problems = [problems[i] for i in sorted(found)]
        page = sorted(problems, key=_ORDERS[asked.sort])[asked.offset :][: asked.limit]
        outlines = [
            msgspec.structs.replace(problem, members=problem.members[:1], related=[]) for problem in page
        ]
        return json_response({"total": len(problems), "problems": outlines})

    def _one(self, id: str) -> Response:
        """`id` may also be that of an alert, or of a problem that has been merged into another."""
        wanted = next((each.problem for each in self._alerting.standings([id]).values()), id)
        problem = next((p for p in self._alerting.problems() if wanted == p.id or wanted in p.merged), None)
        if problem is None:
            abort(404, "this problem is no longer kept; its alerts may still be among the ended incidents")
        alerts = {member.id for member in problem.members}
        notices = [brief(n) for n in self._alerting.notices() if not alerts.isdisjoint(n.incidents)]
        return json_response(msgspec.structs.asdict(problem) | {"notifications": notices})


def _searchable(problem: Problem) -> list[str]:
    scope = dict(problem.scope)
    return [problem.title, series_key(scope.pop("__name__", ""), scope), *(m.series for m in problem.members)]
