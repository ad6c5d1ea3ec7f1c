"""Silences and relearning, whichever replica is asked. Requests reach the leader by the store's mailbox."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, TypeVar

import msgspec

from monitor.core.commands import Relearn
from monitor.core.delivery import Notice, Silence
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.daemon.gathering import PREFIX, Gathering
from monitor.daemon.leader import Leader
from monitor.daemon.scorer import Scorer
from monitor.store.contract import Store

Value = TypeVar("Value")

_VIEW_SECONDS = 5


class Replica(Protocol):
    store: Store
    leader: Leader | None
    scorers: dict[int, Scorer]

    @property
    def trial(self) -> bool: ...


class _Request(msgspec.Struct):
    action: Literal["silence", "unsilence", "view", "relearn", "count"]
    subject: str = ""
    duration: int = 0
    comment: str = ""


class _Reply(msgspec.Struct):
    value: Any = None
    error: str | None = None


class Control:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._view: tuple[list[Silence], list[Notice]] = [], []
        self._view_until = 0.0
        self.gathering = Gathering(replica.store, lambda: list(replica.scorers))
        replica.store.serve(self._answer)

    @property
    def trial(self) -> bool:
        return self._replica.trial

    def silence(self, matcher: Matcher, duration: int, comment: str) -> Silence:
        self._view_until = 0
        return self._ask_leader(_Request("silence", matcher.text, int(duration), comment), Silence)

    def unsilence(self, silence_id: str) -> bool:
        self._view_until = 0
        return self._ask_leader(_Request("unsilence", silence_id), bool)

    def silences(self) -> Sequence[Silence]:
        leader = self._replica.leader
        return leader.notifier.silences() if leader else self._leaders_view()[0]

    def notices(self) -> Sequence[Notice]:
        leader = self._replica.leader
        return leader.notifier.notices() if leader else self._leaders_view()[1]

    def relearn(self, matcher: Matcher) -> int:
        counts: dict[int, int] = {}
        for answer in self._ask(_Request("count", matcher.text), list[tuple[int, int]]):
            counts.update(answer)
            if len(counts) == self._replica.store.shards:
                break
        self._ask_leader(_Request("relearn", matcher.text), bool)
        return sum(counts.values())

    def _leaders_view(self) -> tuple[list[Silence], list[Notice]]:
        """Pages ask often, and should load even when no leader answers."""
        if time.monotonic() >= self._view_until:
            self._view = next(self._ask(_Request("view"), tuple[list[Silence], list[Notice]]), self._view)
            self._view_until = time.monotonic() + _VIEW_SECONDS
        return self._view

    def _ask_leader(self, request: _Request, kind: type[Value]) -> Value:
        for answer in self._ask(request, kind):
            return answer
        raise MonitorError("no replica is leading just now; try again in a moment")

    def _ask(self, request: _Request, kind: type[Value]) -> Iterator[Value]:
        for answer in self._replica.store.ask(msgspec.json.encode(request)):
            reply = msgspec.json.decode(answer, type=_Reply)
            if reply.error:
                raise MonitorError(reply.error)
            yield msgspec.convert(reply.value, kind)

    def _answer(self, asked: bytes) -> bytes | None:
        if asked.startswith(PREFIX):
            return self.gathering.reply(asked)
        request, leader = msgspec.json.decode(asked, type=_Request), self._replica.leader
        try:
            if request.action == "count":
                return msgspec.json.encode(_Reply(self._count(Matcher(request.subject).matches_key)))
            return msgspec.json.encode(_Reply(_carry_out(request, leader))) if leader else None
        except MonitorError as error:
            return msgspec.json.encode(_Reply(error=str(error)))

    def _count(self, matches: Callable[[str], bool]) -> list[tuple[int, int]]:
        return [
            (number, sum(matches(unit.partition(":")[2]) for unit in scorer.units()))
            for number, scorer in list(self._replica.scorers.items())
        ]


def _carry_out(request: _Request, leader: Leader) -> object:
    match request.action:
        case "silence":
            return leader.notifier.silence(Matcher(request.subject), request.duration, request.comment)
        case "unsilence":
            return leader.notifier.unsilence(request.subject)
        case "relearn":
            leader.command(Relearn(request.subject))
            return True
    return leader.notifier.silences(), leader.notifier.notices()
