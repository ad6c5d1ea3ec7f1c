"""The routes for verdicts and change markers."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from flask import abort, request

from monitor.core.events import Event
from monitor.core.feedback import Judgement, Note, Verdict
from monitor.core.matcher import Matcher
from monitor.core.problems import MOST_LISTED
from monitor.engine.feedback.teaching import families_quietened
from monitor.web.hooks import Feedback

_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=4000)]
_UNJUDGED = {
    "limit": "follows from its rule's `limit`; change that, or silence it",
    "no_data": "is about missing data; change its rule's `no_data`, or silence it",
    "pipeline": "is about the monitor itself",
}


class FeedbackRoutes:
    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback

    def routes(self) -> dict[str, Callable]:
        verdicts, changes = self._feedback.verdicts, self._feedback.changes
        return {
            "GET feedback": lambda: {"verdicts": verdicts(request.args.get("series"))},
            "POST feedback": self._judge,
            "GET feedback/reach": self._reach,
            "DELETE feedback/<id>": lambda id: self._withdraw(id, "verdict", verdicts()),
            "GET changes": lambda: {"changes": changes(request.args.get("series"))},
            "POST changes": self._mark,
            "DELETE changes/<id>": lambda id: self._withdraw(id, "change", changes()),
        }

    def _judge(
        self,
        verdict: Judgement,
        incident: _Text | None = None,
        matcher: _Text | None = None,
        at: datetime | None = None,
        comment: Annotated[str, msgspec.Meta(max_length=200)] = "",
    ) -> object:
        if verdict == "missed" and matcher and at and not incident:
            try:
                return self._feedback.missed(matcher, _in_utc(at), comment)
            except LookupError as error:
                abort(404, str(error))
        if verdict == "missed" or matcher or at or not incident:
            abort(400, "`wrong` and `useful` take an `incident`; `missed` takes a `matcher` and `at`")
        anomalies, problem = self._judged(incident)
        verdicts = self._feedback.judge(anomalies, verdict, comment, problem)
        return {"verdicts": verdicts} if problem else verdicts[0]

    def _reach(self, verdict: Literal["wrong", "useful"], incident: _Text) -> dict:
        """What a verdict would change, without giving it."""
        anomalies, problem = self._judged(incident)
        keys = list(dict.fromkeys(alert.series for alert in anomalies))
        verdicts = Verdict.on_problem(problem, anomalies, verdict, anomalies[0].at)
        siblings = families_quietened({each.id: each for each in self._feedback.verdicts()}, verdicts)
        together = verdicts[0].part is not None
        return {"total": len(keys), "series": keys[:MOST_LISTED], "siblings": siblings, "together": together}

    def _judged(self, id: str) -> tuple[list[Event], str | None]:
        """The alerts that a verdict would be about, and `id` if that is a problem's."""
        alerts = self._feedback.alerts_of(id)
        if not alerts:
            abort(404, f"no alert or problem of the last 30 days has the id {id}")
        anomalies = [alert for alert in alerts if alert.kind == "anomaly"]
        if not anomalies:
            abort(400, f"only anomalies take verdicts, and this alert {_UNJUDGED[alerts[0].kind]}")
        return anomalies, None if alerts[0].id == id else id

    def _mark(self, matcher: Matcher, note: Note, at: datetime | None = None) -> dict:
        change = self._feedback.mark(matcher.text, _in_utc(at) if at else None, note)
        return msgspec.structs.asdict(change) | {"warning": self._feedback.complaint_about(change.matcher)}

    def _withdraw(self, entry_id: str, noun: str, entries: list[Any]) -> dict:
        if all(entry.id != entry_id for entry in entries):
            abort(404, f"no such {noun}")
        self._feedback.withdraw(entry_id)
        return {}


def _in_utc(moment: datetime) -> datetime:
    if not 1970 < moment.year < 5000:
        abort(400, f"{moment.isoformat()} cannot be the time")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
