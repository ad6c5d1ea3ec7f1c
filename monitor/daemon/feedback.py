"""Verdicts and change markers, whichever replica is asked.

The leader logs each as a command for every shard, so any scorer can list them all.
"""

import re
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Literal, Protocol

import msgspec

from monitor.config.unmatched import selects_nothing
from monitor.core.clock import DAY, SECOND, steady_clock, to_datetime, wall_clock
from monitor.core.commands import Command, Finish, Judge, Mark, Withdraw
from monitor.core.errors import Lost, MonitorError
from monitor.core.events import Event
from monitor.core.feedback import ChangeMarker, Judgement, NearMiss, Verdict
from monitor.core.matcher import Matcher
from monitor.core.series import split_key
from monitor.daemon.leader import Leader
from monitor.daemon.scorer import Scorer
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import Guidance
from monitor.store.contract import Store
from monitor.web.archive import Archive

FEEDBACK_PREFIX = b"feedback "
"""Tells these requests from the others in the store's mailbox."""
_SHOWING = 5 * SECOND
"""How long an answer waits for its command to show in the lists."""
_ARCHIVING = 5 * SECOND
_ALERT_ID = re.compile("[0-9a-f]{24}")
_POLL_SECONDS = 0.02
_FINISH_SECONDS = 1


class Replica(Protocol):
    store: Store
    leader: Leader | None
    scorers: dict[int, Scorer]

    @property
    def trial(self) -> bool: ...


class _Request(msgspec.Struct):
    action: Literal["tell", "list", "clock", "search"]
    command: Command | None = None
    verdict: Verdict | None = None


class _Found(msgspec.Struct):
    shards: list[int]
    nearest: NearMiss | None
    complaint: str | None
    """Why no series matches."""

    def worth(self) -> tuple[bool, float, int]:
        """A longer complaint suggests a name."""
        return not self.complaint, self.nearest.score if self.nearest else 0, len(self.complaint or "")


class Feedback:
    def __init__(
        self, replica: Replica, archive: Callable[[], Archive], alerts_of: Callable[[str], list[str]]
    ) -> None:
        self._replica, self._archive, self._alerts_of = replica, archive, alerts_of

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
            with suppress(Lost, MonitorError):  # the next leader, or the next turn, does it
                for alert in self._latest(waiting):
                    if alert.ends_at:
                        old = waiting[alert.id]
                        leader.command(Finish(Verdict.on(alert, old.verdict, old.given_at, old.comment)))

    def reply(self, asked: bytes) -> bytes | None:
        request = msgspec.msgpack.decode(asked.removeprefix(FEEDBACK_PREFIX), type=_Request)
        leader, scorers = self._replica.leader, dict(self._replica.scorers)
        answer: object
        if request.action == "search" and request.verdict:
            answer = _found(scorers, request.verdict)
        elif leader is None or 0 not in scorers:
            return None
        elif request.action == "list":
            answer = scorers[0].consult(lambda engine: engine.guidance.dump())
        elif request.command:
            try:
                leader.command(request.command)
            except (Lost, MonitorError):  # it no longer leads
                return None
            answer = True
        else:
            answer = leader.scored
        return zlib.compress(msgspec.msgpack.encode(answer))

    def _latest(self, ids: Collection[str]) -> list[Event]:
        return [resolved or firing for firing, resolved in self._archive().incidents(ids)] if ids else []

    def _guidance(self) -> Guidance:
        """A copy. It is empty while nobody can tell, so that the page still loads."""
        for scorer in list(self._replica.scorers.values()):
            return scorer.consult(lambda engine: engine.guidance.copy())
        guidance = Guidance()
        for answer in self._ask(_Request("list")):
            guidance.load(msgspec.msgpack.decode(answer))
            break
        return guidance

    def _now(self) -> datetime:
        """The wall clock's time, unless the input is on a clock of its own, as old history is."""
        clock, wall = msgspec.msgpack.decode(self._ask_leader(_Request("clock"))), wall_clock()
        return to_datetime(clock if 0 < clock < wall - DAY or clock > wall else wall)

    def _search(self, verdict: Verdict) -> _Found:
        found: list[_Found] = []
        for answer in self._ask(_Request("search", verdict=verdict)):
            found.append(msgspec.msgpack.decode(answer, type=_Found))
            if len({shard for each in found for shard in each.shards}) == self._replica.store.shards:
                return max(found, key=_Found.worth)
        raise MonitorError("some of the models are being restored or moved; try again in a moment")

    def _tell(self, command: Command) -> None:
        self._ask_leader(_Request("tell", command))

    def _await(self, shown: Callable[[Guidance], bool]) -> None:
        deadline = steady_clock() + _SHOWING
        while not shown(self._guidance()) and steady_clock() < deadline:
            time.sleep(_POLL_SECONDS)

    def _ask_leader(self, request: _Request) -> bytes:
        for answer in self._ask(request):
            return answer
        raise MonitorError("no replica is leading just now; try again in a moment")

    def _ask(self, request: _Request) -> Iterator[bytes]:
        return map(
            zlib.decompress, self._replica.store.ask(FEEDBACK_PREFIX + msgspec.msgpack.encode(request))
        )


def _found(scorers: Mapping[int, Scorer], verdict: Verdict) -> _Found:
    def search(engine: Engine) -> list[NearMiss]:
        return engine.tutor.near_misses(verdict)

    ready = {number: scorer for number, scorer in scorers.items() if not scorer.recovering}
    misses = [miss for scorer in ready.values() for miss in scorer.consult(search)]
    nearest = max((miss for miss in misses if miss.score), key=lambda miss: miss.score, default=None)
    if misses:
        return _Found(list(ready), nearest, None)
    keys = [key for scorer in ready.values() for key in scorer.consult(lambda engine: engine.tutor.keys())]
    try:
        complaint = selects_nothing(Matcher(verdict.series), list(map(split_key, keys)))
    except ValueError as error:
        complaint = str(error)
    return _Found(list(ready), None, complaint or f"{verdict.series} matches no series")
