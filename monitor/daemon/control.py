"""Silences and relearning, whichever replica is asked. Requests reach the leader by the store's mailbox."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar

import msgspec

from monitor.core.commands import Relearn
from monitor.core.delivery import Delivery, Notice, Silence, Standing
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.core.problems import Problem
from monitor.daemon.feedback import FEEDBACK_PREFIX, Feedback, Replica
from monitor.daemon.gathering import PREFIX, Gathering
from monitor.daemon.leader import Leader
from monitor.web.archive import Archive

Value = TypeVar("Value")

_Shown = Literal["silences", "notices", "failing", "problems"]

_VIEW_SECONDS = 5
_REPLY_BYTES = 800_000


class _Request(msgspec.Struct):
    action: (
        _Shown | Literal["silence", "unsilence", "standings", "deliveries", "alerts_of", "relearn", "count"]
    )
    subject: str = ""
    duration: int = 0
    comment: str = ""
    starts_at: int | None = None


class _Reply(msgspec.Struct):
    value: Any = None
    error: str | None = None


class Control:
    def __init__(self, replica: Replica, archive: Callable[[], Archive]) -> None:
        self._replica = replica
        self._views: dict[str, tuple[float, Any]] = {}
        self.feedback = Feedback(replica, archive, self.alerts_of)
        self.gathering = Gathering(replica.store, lambda: list(replica.scorers))
        replica.store.serve(self._answer)

    @property
    def trial(self) -> bool:
        return self._replica.trial

    def silence(self, matcher: Matcher, duration: int, comment: str, starts_at: int | None = None) -> Silence:
        self._views.clear()
        return self._ask_leader(_Request("silence", matcher.text, int(duration), comment, starts_at), Silence)

    def unsilence(self, silence_id: str) -> bool:
        self._views.clear()
        return self._ask_leader(_Request("unsilence", silence_id), bool)

    def silences(self) -> Sequence[Silence]:
        return self._shown("silences", list[Silence], [])

    def notices(self, about: Iterable[str] = ()) -> Sequence[Notice]:
        if leader := self._replica.leader:
            return leader.notifier.notices(about)
        if subject := "\n".join(about):
            return next(self._ask(_Request("notices", subject), list[Notice]), [])
        return self._shown("notices", list[Notice], [])

    def deliveries(self, ids: Iterable[str]) -> dict[str, list[Delivery]]:
        if leader := self._replica.leader:
            return leader.notifier.deliveries(ids)
        return next(self._ask(_Request("deliveries", "\n".join(ids)), dict[str, list[Delivery]]), {})

    def failing(self) -> dict[str, str]:
        return self._shown("failing", dict[str, str], {})

    def problems(self) -> Sequence[Problem]:
        return self._shown("problems", list[Problem], [])

    def standings(self, alerts: Iterable[str]) -> dict[str, Standing]:
        if leader := self._replica.leader:
            return leader.notifier.standings(alerts)
        return next(self._ask(_Request("standings", " ".join(alerts)), dict[str, Standing]), {})

    def alerts_of(self, problem: str) -> list[str]:
        return self._ask_leader(_Request("alerts_of", problem), list[str])

    def relearn(self, matcher: Matcher) -> int:
        counts: dict[int, int] = {}
        for answer in self._ask(_Request("count", matcher.text), list[tuple[int, int]]):
            counts.update(answer)
            if len(counts) == self._replica.store.shards:
                break
        self._ask_leader(_Request("relearn", matcher.text), bool)
        return sum(counts.values())

    def _shown(self, action: _Shown, kind: type[Value], absent: Value) -> Value:
        """Pages ask often, and should load even when no leader answers."""
        if leader := self._replica.leader:
            return getattr(leader.notifier, action)()
        until, value = self._views.get(action, (0.0, absent))
        if time.monotonic() >= until:
            value = next(self._ask(_Request(action), kind), value)
            self._views[action] = time.monotonic() + _VIEW_SECONDS, value
        return value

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
        if asked.startswith(FEEDBACK_PREFIX):
            return self.feedback.reply(asked)
        request, leader = msgspec.json.decode(asked, type=_Request), self._replica.leader
        try:
            if request.action == "count":
                return msgspec.json.encode(_Reply(self._count(Matcher(request.subject).matches_key)))
            return msgspec.json.encode(_Reply(_carry_out(request, leader))) if leader else None
        except MonitorError as error:
            return msgspec.json.encode(_Reply(error=str(error)))

    def _count(self, matches: Callable[[str], bool]) -> list[tuple[int, int]]:
        return [
            (
                number,
                sum(
                    matches(unit.partition(":")[2])
                    for unit in scorer.units()
                    if not unit.startswith("limit:")
                ),
            )
            for number, scorer in list(self._replica.scorers.items())
        ]


def _carry_out(request: _Request, leader: Leader) -> object:
    match request.action:
        case "silence":
            return leader.notifier.silence(
                Matcher(request.subject), request.duration, request.comment, request.starts_at
            )
        case "unsilence":
            return leader.notifier.unsilence(request.subject)
        case "relearn":
            leader.command(Relearn(request.subject))
            return True
        case "standings":
            return leader.notifier.standings(request.subject.split())
        case "alerts_of":
            return leader.notifier.alerts_of(request.subject)
    about = [request.subject.split("\n")] if request.subject else []
    shown = getattr(leader.notifier, request.action)(*about)
    while isinstance(shown, list) and len(msgspec.json.encode(shown)) > _REPLY_BYTES:  # one Kafka message
        shown = shown[: len(shown) * 3 // 4]
    return shown
