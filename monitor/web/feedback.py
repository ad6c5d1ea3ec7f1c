"""The routes for verdicts and change markers."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from flask import Response, abort, request

from monitor.config.types import Section
from monitor.core.events import Event
from monitor.core.feedback import Judgement, Note
from monitor.core.matcher import Matcher
from monitor.core.problems import MOST_LISTED
from monitor.web.hooks import Feedback
from monitor.web.messages import arguments, body, json_response

_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=4000)]
_UNJUDGED = {
    "limit": "follows from its rule's `limit`; change that, or silence it",
    "no_data": "is about missing data; change its rule's `no_data`, or silence it",
    "pipeline": "is about the monitor itself",
}


class _NewVerdict(Section, frozen=True, kw_only=True):
    verdict: Judgement
    incident: _Text | None = None
    matcher: _Text | None = None
    at: datetime | None = None
    comment: Annotated[str, msgspec.Meta(max_length=200)] = ""

    def __post_init__(self) -> None:
        missed = self.verdict == "missed"
        if (bool(self.matcher), bool(self.at), not self.incident) != (missed,) * 3:
            raise ValueError("`wrong` and `useful` take an `incident`; `missed` takes a `matcher` and `at`")


class _Intended(Section, frozen=True, kw_only=True):
    verdict: Literal["wrong", "useful"]
    incident: _Text


class _NewChange(Section, frozen=True, kw_only=True):
    matcher: Matcher
    note: Note
    at: datetime | None = None


class FeedbackRoutes:
    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback

    def routes(self) -> list[tuple[str, str, Callable[..., Response]]]:
        feedback = self._feedback
        return [
            ("GET", "/api/v1/feedback", lambda: _listing("verdicts", feedback.verdicts)),
            ("POST", "/api/v1/feedback", self._judge),
            ("GET", "/api/v1/feedback/reach", self._reach),
            (
                "DELETE",
                "/api/v1/feedback/<id>",
                lambda id: self._withdraw(id, "verdict", feedback.verdicts()),
            ),
            ("GET", "/api/v1/changes", lambda: _listing("changes", feedback.changes)),
            ("POST", "/api/v1/changes", self._mark),
            ("DELETE", "/api/v1/changes/<id>", lambda id: self._withdraw(id, "change", feedback.changes())),
        ]

    def _judge(self) -> Response:
        asked = body(_NewVerdict)
        if asked.matcher and asked.at:
            try:
                return json_response(
                    self._feedback.missed(asked.matcher, _in_utc(asked.at), asked.comment), 201
                )
            except LookupError as error:
                abort(404, str(error))
        anomalies, problem = self._judged(asked.incident or "")
        verdicts = self._feedback.judge(anomalies, asked.verdict, asked.comment, problem)
        return json_response({"verdicts": verdicts} if problem else verdicts[0], 201)

    def _reach(self) -> Response:
        """What a verdict would change, without giving it."""
        asked = arguments(_Intended)
        anomalies, problem = self._judged(asked.incident)
        keys = list(dict.fromkeys(alert.series for alert in anomalies))
        siblings = self._feedback.siblings_reached(anomalies, asked.verdict, problem)
        return json_response({"total": len(keys), "series": keys[:MOST_LISTED], "siblings": siblings})

    def _judged(self, id: str) -> tuple[list[Event], str | None]:
        """The alerts that a verdict would be about, and `id` if that is a problem's."""
        alerts = self._feedback.alerts_of(id)
        if not alerts:
            abort(404, f"no alert or problem of the last 30 days has the id {id}")
        anomalies = [alert for alert in alerts if alert.kind == "anomaly"]
        if not anomalies:
            abort(400, f"only anomalies take verdicts, and this alert {_UNJUDGED[alerts[0].kind]}")
        return anomalies, None if alerts[0].id == id else id

    def _mark(self) -> Response:
        asked = body(_NewChange)
        change = self._feedback.mark(asked.matcher.text, _in_utc(asked.at) if asked.at else None, asked.note)
        warning = self._feedback.complaint_about(change.matcher)
        return json_response(msgspec.structs.asdict(change) | {"warning": warning}, 201)

    def _withdraw(self, entry_id: str, noun: str, entries: list[Any]) -> Response:
        if all(entry.id != entry_id for entry in entries):
            abort(404, f"no such {noun}")
        self._feedback.withdraw(entry_id)
        return json_response({})


def _listing(name: str, entries: Callable[[str | None], list[Any]]) -> Response:
    return json_response({name: entries(request.args.get("series"))})


def _in_utc(moment: datetime) -> datetime:
    if not 1970 < moment.year < 5000:
        abort(400, f"{moment.isoformat()} cannot be the time")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
