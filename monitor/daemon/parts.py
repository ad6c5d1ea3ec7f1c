"""The life of a replica's parts: each is built aside, used only when whole, and built anew if it is lost."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from threading import Thread
from typing import Generic, TypeVar

from monitor.core.clock import MINUTE, NEVER, SECOND, steady_clock
from monitor.core.errors import Lost
from monitor.kafka.connect import Unreachable
from monitor.store.records import Store

log = logging.getLogger(__name__)

_REST = SECOND
"""After a failure: time enough to see whether the store is to blame."""
_STALL = 2 * MINUTE
"""A part is stalled if it has kept failing for so long, with no pause as long."""
_STALL_FAILURES = 5

Part = TypeVar("Part")


class Slot(Generic[Part]):
    """The place of one part. Only the main loop changes it, and it never has two parts in being.

    A part puts what it opens on the stack that it is made with, which closes when it fails or is dropped.
    """

    def __init__(self, name: str, store: Store) -> None:
        self.name, self._store = name, store
        self.part: Part | None = None
        self.lost = False
        """Whether the part has lost its hold on the store."""
        self._building: Future[Part] | None = None
        self._stack = ExitStack()
        self._failures, self._failing_since, self._failed_at, self._cause = 0, NEVER, NEVER, ""

    @property
    def building(self) -> bool:
        return self._building is not None

    @property
    def stalled(self) -> str | None:
        lasting = self._failures >= _STALL_FAILURES and self._failed_at - self._failing_since >= _STALL
        return f"{self.name} keeps failing ({self._cause})" if lasting and not self._rested(_STALL) else None

    @property
    def may_drop(self) -> bool:
        """A lost part stays until the store answers, so that meanwhile a leader can raise the alarm."""
        return self.lost and self._rested(_REST) and not self._store.trouble

    def build(self, make: Callable[[ExitStack], Part]) -> None:
        """Begin, if the slot is empty. A replica that was expelled must not fence the rightful holder."""
        if self.part or self._building or not self._rested(_REST) or self._store.trouble:
            return
        if self._store.confirmed_since(self._failed_at):
            self._building = Future()
            Thread(target=self._make, args=(self._building, make), name=self.name, daemon=True).start()

    def finish(self, timeout: float | None = 0) -> Part | None:
        """The part, if it has just been built. Raises what kept it from that."""
        if not (self._building and wait([self._building], timeout).done):
            return None
        built, self._building = self._building, None
        self.part = built.result()
        return self.part

    def drop(self) -> None:
        self.part, self.lost = None, False
        if not self._building:
            self._stack.close()

    def close(self) -> None:
        """For good. What is being built is released whenever it is."""
        if self._building:
            self._building.add_done_callback(lambda _: self._stack.close())
        self.drop()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Any other error ends the process, which is as safe as a crash."""
        try:
            yield
        except (Lost, Unreachable) as error:
            log.warning("a part starts again from the store", extra={"part": self.name, "cause": error})
            if self._rested(_STALL) or self._store.trouble:
                self._failures, self._failing_since = 0, steady_clock()
            self._failures, self._failed_at, self._cause = self._failures + 1, steady_clock(), str(error)
            self.lost = self.part is not None

    def _rested(self, span: int) -> bool:
        return steady_clock() - self._failed_at >= span

    def _make(self, future: Future[Part], make: Callable[[ExitStack], Part]) -> None:
        try:
            with ExitStack() as stack:
                part, self._stack = make(stack), stack.pop_all()
            future.set_result(part)
        except BaseException as error:
            future.set_exception(error)
