"""The API's requests that tell the models something: verdicts, change markers, and to relearn.

The leader logs each as a command for every shard, so any scorer can list them all.
"""

import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from flask import abort, request

from monitor.config.unmatched import selects_nothing
from monitor.core.clock import DAY, SECOND, steady_clock, to_datetime, wall_clock
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.feedback import (
    ChangeMarker,
    Finish,
    Judge,
    Judgement,
    Mark,
    NearMiss,
    Note,
    Relearn,
    Verdict,
    Withdraw,
    selector,
)
from monitor.core.matcher import Matcher
from monitor.core.problems import MOST_LISTED
from monitor.core.series import split_key
from monitor.daemon.calls import Calls
from monitor.daemon.leader import Leader
from monitor.daemon.replica import Replica
from monitor.engine.feedback.guidance import Guidance
from monitor.engine.feedback.teaching import families_quietened
from monitor.web.archive import Archive

Found = TypeVar("Found")

_SHOWING = 5 * SECOND
"""How long an answer waits for its command to show in the lists, or for its alert to be archived."""
_ALERT_ID = re.compile("[0-9a-f]{24}")
_POLL_SECONDS = 0.02
_RESTORING = "some of the models are being restored or moved; try again in a moment"
_FINISH_SECONDS = 1
_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=4000)]
_UNJUDGED = {
    "limit": "follows from its rule's `limit`; change that, or silence it",
    "no_data": "is about missing data; change its rule's `no_data`, or silence it",
    "pipeline": "is about the monitor itself",
}


class Feedback:
    def __init__(self, replica: Replica, calls: Calls, archive: Callable[[], Archive]) -> None:
        self._replica, self._archive, self._notifier = replica, archive, calls.notifier()
        self._tell, self._scored = calls.of_leader(Leader.command), calls.of_leader(_scored)
        self._dumped = calls.of_leader(self._dump, absent=b"")
        self._searches, self._counts = calls.of_shards(self._own_search), calls.of_shards(self._own_count)
        self.routes: dict[str, Callable] = {
            "GET feedback": lambda: {"verdicts": self._verdicts(request.args.get("series"))},
            "POST feedback": self._judge,
            "GET feedback/reach": self._reach,
            "DELETE feedback/<id>": lambda id: self._withdraw(id, "verdict", self._verdicts),
            "GET changes": lambda: {"changes": self._changes(request.args.get("series"))},
            "POST changes": self._mark,
            "DELETE changes/<id>": lambda id: self._withdraw(id, "change", self._changes),
            "POST relearn": self._relearn,
        }

    def count_verdicts(self, judgement: str) -> int:
        """Without asking other replicas, since a scrape must not wait."""
        verdicts = self._verdicts() if self._replica.scorers else []
        return sum(verdict.verdict == judgement for verdict in verdicts)

    def finish_verdicts(self, stopping: Callable[[float], bool]) -> None:
        """A thread's work: it gives the final figures to verdicts on alerts that were still firing."""
        while not stopping(_FINISH_SECONDS):
            leader, scorer = self._replica.leader, self._replica.scorers.get(0)
            if not (leader and scorer) or scorer.recovering or scorer.swamped:
                continue
            waiting = {v.incident: v for v in self._verdicts() if v.incident and v.is_open}
            with suppress(MonitorError):  # the next leader, or the next turn, does it
                for alert in self._latest(waiting):
                    if alert.ends_at:
                        old = waiting[alert.id]
                        leader.command(Finish(Verdict.on(alert, old.verdict, old.given_at, old.comment)))

    def _verdicts(self, key: str | None = None) -> list[Verdict]:
        return [each for each in self._guidance().verdicts.values() if not key or each.is_about(key)]

    def _changes(self, key: str | None = None) -> list[ChangeMarker]:
        return [each for each in self._guidance().changes if not key or selector(each.matcher)(key)]

    def _judge(
        self,
        verdict: Judgement,
        incident: _Text | None = None,
        matcher: _Text | None = None,
        at: datetime | None = None,
        comment: Annotated[str, msgspec.Meta(max_length=200)] = "",
    ) -> object:
        if verdict == "missed" and matcher and at and not incident:
            return self._missed(Verdict.missed(matcher, _in_utc(at), self._now(), comment))
        if verdict == "missed" or matcher or at or not incident:
            abort(400, "`wrong` and `useful` take an `incident`; `missed` takes a `matcher` and `at`")
        anomalies, problem = self._judged(incident)
        verdicts = Verdict.on_problem(problem, anomalies, verdict, self._now(), comment)
        self._tell(Judge(verdicts[0], tuple(verdicts[1:])))
        _awaited(lambda: any((v.id, v.verdict) == (verdicts[-1].id, verdict) for v in self._verdicts()))
        return {"verdicts": verdicts} if problem else verdicts[0]

    def _missed(self, verdict: Verdict) -> Verdict:
        """The verdict has figures only if something unusual was seen."""
        if isinstance(found := self._search(verdict), str):
            abort(404, found)
        verdict = verdict.with_near_miss(found) if found.score else verdict
        self._tell(Judge(verdict))
        _awaited(lambda: verdict.id in self._guidance().verdicts)
        return verdict

    def _reach(self, verdict: Literal["wrong", "useful"], incident: _Text) -> dict:
        """What a verdict would change, without giving it."""
        anomalies, problem = self._judged(incident)
        keys = list(dict.fromkeys(alert.series for alert in anomalies))
        verdicts = Verdict.on_problem(problem, anomalies, verdict, anomalies[0].at)
        siblings = families_quietened(self._guidance().verdicts, verdicts)
        together = verdicts[0].part is not None
        return {"total": len(keys), "series": keys[:MOST_LISTED], "siblings": siblings, "together": together}

    def _judged(self, id: str) -> tuple[list[Event], str | None]:
        """The alerts that a verdict would be about, and `id` if that is a problem's."""
        ids = self._notifier.alerts_of(id) or [id]
        # A receiver may hear of an alert a moment before the archive does.
        alerts = _awaited(lambda: self._latest(ids)) if _ALERT_ID.fullmatch(id) else self._latest(ids)
        if not alerts:
            abort(404, f"no alert or problem of the last 30 days has the id {id}")
        anomalies = [alert for alert in alerts if alert.kind == "anomaly"]
        if not anomalies:
            abort(400, f"only anomalies take verdicts, and this alert {_UNJUDGED[alerts[0].kind]}")
        return anomalies, None if alerts[0].id == id else id

    def _mark(self, matcher: Matcher, note: Note, at: datetime | None = None) -> dict:
        given, now, found = at and _in_utc(at), self._now(), None
        change = ChangeMarker.of(matcher.text, given or now, note, now)
        self._tell(Mark(change))
        _awaited(lambda: change in self._changes())
        with suppress(MonitorError):
            found = self._search(Verdict.missed(matcher.text, now, now))
        return msgspec.structs.asdict(change) | {"warning": found if isinstance(found, str) else None}

    def _withdraw(self, id: str, noun: str, entries: Callable[[], list[Any]]) -> dict:
        if all(entry.id != id for entry in entries()):
            abort(404, f"no such {noun}")
        self._tell(Withdraw(id))
        _awaited(lambda: all(entry.id != id for entry in entries()))
        return {}

    def _relearn(self, matcher: Matcher) -> dict:
        counts, _ = self._counts(matcher)
        self._tell(Relearn(matcher.text))
        return {"relearned": sum(counts)}

    def _latest(self, ids: Collection[str]) -> list[Event]:
        return [resolved or firing for firing, resolved in self._archive().incidents(ids)] if ids else []

    def _guidance(self) -> Guidance:
        """A copy. It is empty while nobody can tell, so that the page still loads."""
        for scorer in self._replica.scorers.values():
            return scorer.consult(lambda engine: copy(engine.guidance))
        guidance = Guidance()
        if dumped := self._dumped():
            guidance.load(dumped)
        return guidance

    def _dump(self, leader: Leader) -> bytes:
        return self._guidance().dump() if self._replica.scorers else b""

    def _now(self) -> datetime:
        """The wall clock's time, unless the input is on a clock of its own, as old history is."""
        clock, wall = self._scored(), wall_clock()
        return to_datetime(clock if 0 < clock < wall - DAY or clock > wall else wall)

    def _search(self, verdict: Verdict) -> NearMiss | str:
        """The nearest that a matching series came to paging, or else a sentence on why none matches."""
        found, whole = self._searches(verdict)
        if not whole:
            raise MonitorError(_RESTORING)
        # A longer sentence suggests a name.
        return max(found, key=lambda each: (0, len(each)) if isinstance(each, str) else (1, each.score))

    def _own_search(self, verdict: Verdict) -> NearMiss | str:
        scorers = self._replica.scorers.values()
        if any(scorer.recovering for scorer in scorers):
            raise MonitorError(_RESTORING)
        if misses := [miss for s in scorers for miss in s.consult(lambda e: e.tutor.near_misses(verdict))]:
            return max(misses, key=lambda miss: miss.score)
        keys = [key for scorer in scorers for key in scorer.consult(lambda engine: engine.tutor.keys())]
        try:
            complaint = selects_nothing(Matcher(verdict.series), list(map(split_key, keys)))
        except ValueError as error:
            complaint = str(error)
        return complaint or f"{verdict.series} matches no series"

    def _own_count(self, matcher: Matcher) -> int:
        units = (unit.partition(":") for scorer in self._replica.scorers.values() for unit in scorer.units())
        return sum(kind != "limit" and matcher.matches_key(key) for kind, _, key in units)


def _scored(leader: Leader) -> int:
    return leader.scored


def _awaited(look: Callable[[], Found]) -> Found:
    deadline = steady_clock() + _SHOWING
    while not (found := look()) and steady_clock() < deadline:
        time.sleep(_POLL_SECONDS)
    return found


def _in_utc(moment: datetime) -> datetime:
    if not 1970 < moment.year < 5000:
        abort(400, f"{moment.isoformat()} cannot be the time")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
