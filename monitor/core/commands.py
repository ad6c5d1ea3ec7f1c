"""Commands: what users tell the engine. They travel in the point log, so recovery repeats them in place."""

from typing import TypeAlias

import msgspec

from monitor.core.feedback import ChangeMarker, Verdict


class Relearn(msgspec.Struct, frozen=True, tag="relearn"):
    """Forget the matching units."""

    matcher: str


class Judge(msgspec.Struct, frozen=True, tag="judge"):
    verdict: Verdict
    others: tuple[Verdict, ...] = ()
    """On the other alerts of its problem."""


class Finish(msgspec.Struct, frozen=True, tag="finish"):
    """The final figures of a verdict that was given while its alert fired."""

    verdict: Verdict


class Mark(msgspec.Struct, frozen=True, tag="mark"):
    change: ChangeMarker


class Withdraw(msgspec.Struct, frozen=True, tag="withdraw"):
    """Undo a verdict or a change marker."""

    id: str


Command: TypeAlias = Relearn | Judge | Finish | Mark | Withdraw
