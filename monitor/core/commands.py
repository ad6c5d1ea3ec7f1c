"""Commands: what users tell the engine. They travel in the point log, so recovery repeats them in place."""

from typing import TypeAlias

import msgspec


class Relearn(msgspec.Struct, frozen=True, tag="relearn"):
    """Forget the matching units."""

    matcher: str


Command: TypeAlias = Relearn
