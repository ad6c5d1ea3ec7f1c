"""What a recording leaves behind for a later one to continue, in this run or through a state directory."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self, SupportsBytes

import msgspec

from monitor.core.clock import NEVER
from monitor.core.delivery import Silence
from monitor.core.events import Event
from monitor.engine.feedback.guidance import GUIDANCE, Guidance
from monitor.problems.tracker import learned
from monitor.store.saved import SavedState

_STREAMS = "streams"
_SHAPER = "shaper"


class Stream(msgspec.Struct):
    """Series that share a clock."""

    name: str = ""
    keys: set[str] = set()
    """The series that came in, before any shaping."""
    clock: int = NEVER
    units: dict[str, Any] = {}
    """What `bytes` turns into each unit's state."""
    shaper: bytes | None = None
    problems: dict[str, bytes] = {}


class SavedStreams:
    """A state directory. A daemon that starts on it takes all the units, and the last stream's shaper."""

    def __init__(self, directory: Path) -> None:
        self._saved = SavedState(directory)
        self._known: list[str] = []

    def restore(self) -> list[Stream]:
        units = self._saved.units()
        self._known = list(units)
        note = self._saved.note(_STREAMS)
        if not (note or units):
            return []
        streams = msgspec.msgpack.decode(note, type=list[Stream]) if note else [Stream()]
        shared = {GUIDANCE: units.pop(GUIDANCE)} if GUIDANCE in units else {}
        for stream in streams[:-1]:
            stream.units = shared | {unit: units.pop(unit) for unit in stream.units if unit in units}
        streams[-1].units = shared | units  # with what a daemon added
        streams[-1].shaper = self._saved.note(_SHAPER)
        return streams

    def silences(self) -> list[Silence]:
        """Those that a daemon has stored here."""
        return self._saved.silences()

    def save(self, streams: list[Stream], events: Iterable[Event]) -> None:
        units: dict[str, SupportsBytes | None] = dict.fromkeys(self._known)
        guidance = Guidance()
        for stream in streams:
            units |= stream.units
            if GUIDANCE in stream.units:
                guidance.load(bytes(stream.units[GUIDANCE]))
                units[GUIDANCE] = guidance.dump()
        outlines = [msgspec.structs.replace(s, units=dict.fromkeys(s.units, b"")) for s in streams]
        notes = {_STREAMS: msgspec.msgpack.encode(outlines), _SHAPER: streams[-1].shaper or b""}
        self._saved.save(units, notes, (event for event in events if event.kind != "pipeline"))
        self._saved.hand_over(learned(streams[-1].problems))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._saved.close()
