"""Telling the user why a first run is slow."""

from collections.abc import Callable

from numba.core import event

NOTICE = "Compiling the detectors that this needs. It takes a while, but each is compiled only once."


class _Notice(event.Listener):
    def __init__(self) -> None:
        self.say: Callable[[str], object] | None = None

    def on_start(self, _: event.Event) -> None:
        say, self.say = self.say, None
        if say:
            say(NOTICE)

    def on_end(self, _: event.Event) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)


def announce_compiling(say: Callable[[str], object]) -> None:
    """`say` is called once, if a kernel turns out not to be cached."""
    _notice.say = say
