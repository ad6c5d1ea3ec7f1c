"""Putting the page's questions to every replica that scores a shard."""

import uuid
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress

import msgspec

from monitor.core.clock import SECOND, steady_clock
from monitor.core.errors import Lost
from monitor.store.contract import Store

PREFIX = b"page "
"""Tells these requests from the others in the store's mailbox."""
_GIVING_UP = 20 * SECOND
"""For so long after shards went unanswered, nobody waits for them."""


class Gathering:
    """`shards` gives those that this replica scores."""

    answer: Callable[[bytes], bytes]
    """This replica's own answer to a question. It is set before any shard is taken."""

    def __init__(self, store: Store, shards: Callable[[], Collection[int]]) -> None:
        self._store, self._shards = store, shards
        self._name = uuid.uuid4().hex
        self._missing: set[int] = set()
        self._missing_until = 0

    def gather(self, question: bytes) -> tuple[list[bytes], bool]:
        """The answers, and whether they cover every shard."""
        wanted = set(range(self._store.shards)).difference(self._shards())
        answers = [self.answer(question)]
        given_up = self._missing if steady_clock() < self._missing_until else set()
        if self._store.shards > 1 and wanted - given_up and not self._store.trouble:
            with suppress(Lost):
                for reply in self._store.ask(PREFIX + msgspec.msgpack.encode([self._name, question])):
                    shards, answer = msgspec.msgpack.decode(zlib.decompress(reply))
                    if wanted.intersection(shards):
                        answers.append(answer)
                        wanted.difference_update(shards)
                    if wanted <= given_up:
                        return answers, not wanted
            self._missing, self._missing_until = wanted, steady_clock() + _GIVING_UP
        return answers, not wanted or self._store.shards == 1

    def reply(self, request: bytes) -> bytes | None:
        asker, question = msgspec.msgpack.decode(request.removeprefix(PREFIX))
        if asker == self._name or not (shards := list(self._shards())):
            return None
        return zlib.compress(msgspec.msgpack.encode([shards, self.answer(question)]), 1)
