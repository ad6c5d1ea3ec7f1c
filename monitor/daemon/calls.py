"""Calling a function where its subject is: on the leader, or on every replica that scores a shard.

Every replica offers the same functions. Their annotations say how arguments and answers are sent.
"""

import inspect
import io
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, Concatenate, cast, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from monitor.core.clock import NEVER, SECOND, steady_clock
from monitor.core.errors import MonitorError
from monitor.core.matcher import Matcher
from monitor.daemon.leader import Leader
from monitor.daemon.replica import Replica
from monitor.notify import Notifier
from monitor.store.replicated import ReplicatedStore
from monitor.web.backend import Answer, Arguments
from monitor.web.search import BadSearch

_VIEW = 5 * SECOND
_GIVING_UP = 20 * SECOND
"""For so long after shards went unanswered, nobody waits for them."""
_REPLY_BYTES = 800_000
"""A reply is one Kafka message, so a longer list loses its end."""
_REFUSALS = (MonitorError, BadSearch)


class _Request(msgspec.Struct):
    asker: str
    function: str
    arguments: list[msgspec.Raw]


class _Reply(msgspec.Struct):
    shards: list[int]
    answer: bytes = b""
    refusal: tuple[int, str] | None = None
    """Which of `_REFUSALS` was raised, and its text."""


class Calls:
    def __init__(self, replica: Replica) -> None:
        self._replica, self._name = replica, uuid.uuid4().hex
        self._offered: dict[str, Callable[[], Callable[..., Any] | None]] = {}
        """What gives each function, if its subject is here."""
        self._views: dict[str, tuple[int, Any]] = {}
        self._missing: set[int] = set()
        self._missing_until = NEVER
        store = replica.store
        self._mailbox = store.mailbox(self._reply) if isinstance(store, ReplicatedStore) else None

    def notifier(self) -> Notifier:
        """Stands for the leader's, in all that the API asks of it."""
        absent: dict[Callable[..., Any], Any] = {
            **dict.fromkeys((Notifier.silence, Notifier.unsilence, Notifier.alerts_of)),
            **{method: [] for method in (Notifier.silences, Notifier.notices, Notifier.problems)},
            **{method: {} for method in (Notifier.standings, Notifier.failing)},
        }
        calls = {f.__name__: self.of_leader(f, lambda leader: leader.notifier, absent[f]) for f in absent}
        return cast(Notifier, SimpleNamespace(**calls))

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

        def own() -> Callable[..., Answer] | None:
            return partial(function, part(leader)) if (leader := self._replica.leader) else None

        def call(*arguments: Any) -> Any:
            if here := own():
                return here(*arguments)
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

        self._offered[name] = own
        return call  # type: ignore[return-value]

    def of_shards(
        self, function: Callable[Arguments, Answer]
    ) -> Callable[Arguments, tuple[list[Answer], bool]]:
        """A call gives each replica's answer, its own first, and whether those cover every shard."""
        self._offered[function.__qualname__] = lambda: function if self._replica.scorers else None

        def call(*arguments: Any) -> tuple[list[Any], bool]:
            store = self._replica.store
            wanted = set(range(store.shards)).difference(self._replica.scorers)
            answers = [function(*arguments)]  # type: ignore[call-arg]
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
        packed = [msgspec.Raw(_pack(each)) for each in arguments]
        request = _Request(self._name, function.__qualname__, packed)
        for letter in self._mailbox.ask(_pack(request)) if self._mailbox else ():
            reply = msgspec.msgpack.decode(letter, type=_Reply)
            if reply.refusal:
                raise _REFUSALS[reply.refusal[0]](reply.refusal[1])
            yield reply.shards, _unpack(zlib.decompress(reply.answer), get_type_hints(function)["return"])

    def _reply(self, letter: bytes) -> bytes | None:
        request, shards = msgspec.msgpack.decode(letter, type=_Request), list(self._replica.scorers)
        find = self._offered.get(request.function)
        if request.asker == self._name or not (function := find and find()):
            return None
        kinds = [each.annotation for each in inspect.signature(function, eval_str=True).parameters.values()]
        try:
            answer = function(*map(_unpack, request.arguments, kinds))
        except _REFUSALS as error:
            return _pack(_Reply(shards, refusal=(int(isinstance(error, BadSearch)), str(error))))
        while len(packed := zlib.compress(_pack(answer), 1)) > _REPLY_BYTES and isinstance(answer, list):
            answer = answer[: len(answer) * 3 // 4]
        return _pack(_Reply(shards, packed))


def _pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_plain)


def _plain(value: Any) -> object:
    match value:
        case np.ndarray():
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            return file.getvalue()
        case np.generic():
            return value.item()
        case Matcher():
            return value.text
    return int(value) if isinstance(value, int) else list(value)


def _unpack(packed: bytes | msgspec.Raw, kind: Any) -> Any:
    kind = list[get_args(kind)] if get_origin(kind) is Iterable else kind  # type: ignore[misc]
    return msgspec.msgpack.decode(packed, type=kind, dec_hook=_rich)


def _rich(kind: Any, plain: Any) -> object:
    return np.load(io.BytesIO(plain)) if isinstance(plain, bytes) else kind(plain)
