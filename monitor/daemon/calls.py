"""Calling a function where its subject is: on the leader, or on every replica that scores a shard.

Every replica offers the same functions. Their annotations say how arguments and answers are sent.
"""

import inspect
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.daemon.leader import Leader
from monitor.daemon.replica import Replica
from monitor.daemon.scorer import Scorer
from monitor.store.replicated import ReplicatedStore

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Scorers = dict[int, Scorer]

_VIEW = 5 * SECOND
_GIVING_UP = 20 * SECOND
"""For so long after shards went unanswered, nobody waits for them."""
_REPLY_BYTES = 800_000
"""A reply is one Kafka message, so a longer list loses its end."""


class _Request(msgspec.Struct):
    asker: str
    function: str
    arguments: list[msgspec.Raw]


class _Reply(msgspec.Struct):
    shards: list[int]
    answer: bytes = b""
    error: str | None = None


class Calls:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._name = replica, uuid.uuid4().hex
        self._offered: dict[str, tuple[Callable[..., Any], Callable[[], Any]]] = {}
        """Each function, and what gives its first argument if that is here."""
        self._views: dict[str, tuple[int, Any]] = {}
        self._missing: set[int] = set()
        self._missing_until = NEVER
        store = replica.store
        self._mailbox = store.mailbox(self._reply) if isinstance(store, ReplicatedStore) else None

    def of_leader(
        self,
        function: Callable[Concatenate[Any, Arguments], Answer],
        part: Callable[[Leader], object] = lambda leader: leader,
        absent: Answer | None = None,
    ) -> Callable[Arguments, Answer]:
        """`function` gets a `part` of the leader. With no leader a call fails, unless `absent` is given.

        That is for pages, which should always load. They ask often, so a whole list is kept for a moment.
        """
        name = function.__qualname__
        self._offered[name] = function, lambda: part(leader) if (leader := self._replica.leader) else None

        def call(*arguments: Any) -> Any:
            if leader := self._replica.leader:
                return function(part(leader), *arguments)  # type: ignore[call-arg]
            if absent is None:
                self._views.clear()
                for _, answer in self._ask(function, arguments):
                    return answer
                raise MonitorError("no replica is leading just now; try again in a moment")
            until, view = (NEVER, absent) if arguments else self._views.get(name, (NEVER, absent))
            if steady_clock() >= until:
                view = next((answer for _, answer in self._ask(function, arguments)), view)
                self._views |= {} if arguments else {name: (steady_clock() + _VIEW, view)}
            return view

        return call  # type: ignore[return-value]

    def of_shards(
        self, function: Callable[Concatenate[Scorers, Arguments], Answer]
    ) -> Callable[Arguments, tuple[list[Answer], bool]]:
        """A call gives each replica's answer, its own first, and whether those cover every shard."""
        self._offered[function.__qualname__] = function, lambda: self._replica.scorers or None

        def call(*arguments: Any) -> tuple[list[Any], bool]:
            scorers, store = self._replica.scorers, self._replica.store
            answers = [function(scorers, *arguments)]  # type: ignore[call-arg]
            wanted = set(range(store.shards)).difference(scorers)
            given_up = self._missing if steady_clock() < self._missing_until else set()
            if wanted - given_up and not store.trouble:
                for shards, answer in self._ask(function, arguments):
                    answers += [answer] if wanted.intersection(shards) else []
                    wanted.difference_update(shards)
                    if wanted <= given_up:
                        return answers, not wanted
                self._missing, self._missing_until = wanted, steady_clock() + _GIVING_UP
            return answers, not wanted

        return call  # type: ignore[return-value]

    def _ask(self, function: Callable[..., Any], arguments: tuple) -> Iterator[tuple[list[int], Any]]:
        request = _Request(
            self._name, function.__qualname__, [msgspec.Raw(_pack(each)) for each in arguments]
        )
        for letter in self._mailbox.ask(_pack(request)) if self._mailbox else ():
            reply = msgspec.msgpack.decode(letter, type=_Reply)
            if reply.error:
                raise MonitorError(reply.error)
            yield reply.shards, _unpack(zlib.decompress(reply.answer), get_type_hints(function)["return"])

    def _reply(self, letter: bytes) -> bytes | None:
        request, shards = msgspec.msgpack.decode(letter, type=_Request), list(self._replica.scorers)
        if request.asker == self._name or request.function not in self._offered:
            return None
        function, find = self._offered[request.function]
        if (subject := find()) is None:
            return None
        hints, names = get_type_hints(function), list(inspect.signature(function).parameters)[1:]
        try:
            answer = function(subject, *map(_unpack, request.arguments, map(hints.get, names)))
        except MonitorError as error:
            return _pack(_Reply(shards, error=str(error)))
        while len(packed := zlib.compress(_pack(answer), 1)) > _REPLY_BYTES and isinstance(answer, list):
            answer = answer[: len(answer) * 3 // 4]
        return _pack(_Reply(shards, packed))


def _pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_plain)


def _plain(value: Any) -> object:
    return value.text if isinstance(value, Matcher) else int(value) if isinstance(value, int) else list(value)


def _unpack(packed: bytes | msgspec.Raw, kind: Any) -> Any:
    kind = list[get_args(kind)] if get_origin(kind) is Iterable else kind  # type: ignore[misc]
    return msgspec.msgpack.decode(packed, type=kind, dec_hook=lambda kind, text: kind(text))
