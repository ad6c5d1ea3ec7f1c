"""Verdicts and change markers, whichever replica is asked.

The leader logs each as a command for every shard, so any scorer can list them all.
"""

import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime

import msgspec

from monitor.config.unmatched import selects_nothing
from monitor.core.clock import DAY, SECOND, steady_clock, to_datetime, wall_clock
from monitor.core.commands import Finish, Judge, Mark, Withdraw
from monitor.core.errors import MonitorError
from monitor.core.events import Event
from monitor.core.feedback import ChangeMarker, Judgement, NearMiss, Verdict
from monitor.core.matcher import Matcher
from monitor.core.series import split_key
from monitor.daemon.calls import Calls, Scorers
from monitor.daemon.leader import Leader
from monitor.daemon.replica import Replica
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import Guidance
from monitor.web.archive import Archive

_SHOWING = 5 * SECOND
"""How long an answer waits for its command to show in the lists."""
_ARCHIVING = 5 * SECOND
_ALERT_ID = re.compile("[0-9a-f]{24}")
_POLL_SECONDS = 0.02
_RESTORING = "some of the models are being restored or moved; try again in a moment"
_FINISH_SECONDS = 1


class _Found(msgspec.Struct):
    nearest: NearMiss | None
    complaint: str | None
    """Why no series matches."""

    def worth(self) -> tuple[bool, float, int]:
        """A longer complaint suggests a name."""
        return not self.complaint, self.nearest.score if self.nearest else 0, len(self.complaint or "")


class Feedback:
    def __init__(
        self,
        replica: Replica,
        calls: Calls,
        archive: Callable[[], Archive],
        alerts_of: Callable[[str], list[str]],
    ) -> None:
        self._replica, self._archive, self._alerts_of = replica, archive, alerts_of
        self._tell, self._scored = calls.of_leader(Leader.command), calls.of_leader(_scored)
        self._dumped, self._found = calls.of_leader(self._dump, absent=b""), calls.of_shards(_found)

    def verdicts(self, key: str | None = None) -> list[Verdict]:
        guidance = self._guidance()
        return guidance.verdicts_of(key) if key else list(guidance.verdicts.values())

    def changes(self, key: str | None = None) -> list[ChangeMarker]:
        guidance = self._guidance()
        return guidance.changes_of(key) if key else guidance.changes

    def count_verdicts(self, judgement: str) -> int:
        """Without asking other replicas, since a scrape must not wait."""
        verdicts = self.verdicts() if self._replica.scorers else []
        return sum(verdict.verdict == judgement for verdict in verdicts)

    def alerts_of(self, entry_id: str) -> list[Event]:
        """A receiver may hear of an alert a moment before the archive does."""
        ids = self._alerts_of(entry_id) or [entry_id]
        deadline = steady_clock() + (_ARCHIVING if _ALERT_ID.fullmatch(entry_id) else 0)
        while not (alerts := self._latest(ids)) and steady_clock() < deadline:
            time.sleep(_POLL_SECONDS)
        return alerts

    def judge(
        self, alerts: list[Event], judgement: Judgement, comment: str, problem: str | None
    ) -> list[Verdict]:
        verdicts = Verdict.on_problem(problem, alerts, judgement, self._now(), comment)
        self._tell(Judge(verdicts[0], tuple(verdicts[1:])))
        self._await(
            lambda guidance: (
                verdicts[-1].id in guidance.verdicts
                and guidance.verdicts[verdicts[-1].id].verdict == judgement
            )
        )
        return verdicts

    def missed(self, matcher: str, at: datetime, comment: str) -> Verdict:
        """The verdict has figures only if something unusual was seen."""
        verdict = Verdict.missed(matcher, at, self._now(), comment)
        found = self._search(verdict)
        if found.complaint:
            raise LookupError(found.complaint)
        if found.nearest:
            verdict = verdict.with_near_miss(found.nearest)
        self._tell(Judge(verdict))
        self._await(lambda guidance: verdict.id in guidance.verdicts)
        return verdict

    def mark(self, matcher: str, at: datetime | None, note: str) -> ChangeMarker:
        now = self._now()
        change = ChangeMarker.of(matcher, at or now, note, now)
        self._tell(Mark(change))
        self._await(lambda guidance: change in guidance.changes)
        return change

    def complaint_about(self, matcher: str) -> str | None:
        with suppress(MonitorError):
            return self._search(Verdict.missed(matcher, to_datetime(0), to_datetime(0))).complaint
        return None

    def withdraw(self, entry_id: str) -> None:
        self._tell(Withdraw(entry_id))
        self._await(lambda left: entry_id not in {*left.verdicts, *(change.id for change in left.changes)})

    def finish_verdicts(self, stopping: Callable[[float], bool]) -> None:
        """A thread's work: it gives the final figures to verdicts on alerts that were still firing."""
        while not stopping(_FINISH_SECONDS):
            leader, scorer = self._replica.leader, self._replica.scorers.get(0)
            if not (leader and scorer) or scorer.recovering or scorer.swamped:
                continue
            waiting = {v.incident: v for v in self.verdicts() if v.incident and v.is_open}
            with suppress(MonitorError):  # the next leader, or the next turn, does it
                for alert in self._latest(waiting):
                    if alert.ends_at:
                        old = waiting[alert.id]
                        leader.command(Finish(Verdict.on(alert, old.verdict, old.given_at, old.comment)))

    def _latest(self, ids: Collection[str]) -> list[Event]:
        return [resolved or firing for firing, resolved in self._archive().incidents(ids)] if ids else []

    def _guidance(self) -> Guidance:
        """A copy. It is empty while nobody can tell, so that the page still loads."""
        for scorer in self._replica.scorers.values():
            return scorer.consult(lambda engine: engine.guidance.copy())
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

    def _search(self, verdict: Verdict) -> _Found:
        found, whole = self._found(verdict)
        if not whole:
            raise MonitorError(_RESTORING)
        return max(found, key=_Found.worth)

    def _await(self, shown: Callable[[Guidance], bool]) -> None:
        deadline = steady_clock() + _SHOWING
        while not shown(self._guidance()) and steady_clock() < deadline:
            time.sleep(_POLL_SECONDS)


def _scored(leader: Leader) -> int:
    return leader.scored


def _found(scorers: Scorers, verdict: Verdict) -> _Found:
    def search(engine: Engine) -> list[NearMiss]:
        return engine.tutor.near_misses(verdict)

    if any(scorer.recovering for scorer in scorers.values()):
        raise MonitorError(_RESTORING)
    misses = [miss for scorer in scorers.values() for miss in scorer.consult(search)]
    nearest = max((miss for miss in misses if miss.score), key=lambda miss: miss.score, default=None)
    if misses:
        return _Found(nearest, None)
    keys = [key for scorer in scorers.values() for key in scorer.consult(lambda engine: engine.tutor.keys())]
    try:
        complaint = selects_nothing(Matcher(verdict.series), list(map(split_key, keys)))
    except ValueError as error:
        complaint = str(error)
    return _Found(None, complaint or f"{verdict.series} matches no series")
