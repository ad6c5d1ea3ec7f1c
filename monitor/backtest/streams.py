"""What a recording leaves behind for a later one to continue, in this run or through a state directory."""

from collections.abc import Iterable

import msgspec

from monitor.core.clock import NEVER
from monitor.core.events import Event
from monitor.store.saved import SavedState

_STREAMS = "streams"
_SHAPER = "shaper"


class Stream(msgspec.Struct):
    """Series that share a clock."""

    keys: set[str] = set()
    """The series that came in, before any shaping."""
    clock: int = NEVER
    units: dict[str, bytes] = {}
    shaper: bytes | None = None


def restore(saved: SavedState) -> list[Stream]:
    """The last stream is the one that a daemon continues, so it takes whatever a daemon has added."""
    units = saved.units()
    note = saved.note(_STREAMS)
    streams = msgspec.msgpack.decode(note, type=list[Stream]) if note else [Stream()]
    for stream in streams[:-1]:
        stream.units = {unit: units.pop(unit) for unit in stream.units if unit in units}
    streams[-1].units, streams[-1].shaper = units, saved.note(_SHAPER)
    return streams


def save(saved: SavedState, streams: list[Stream], known: Iterable[str], events: Iterable[Event]) -> None:
    """Those of the `known` units that no stream holds any longer are deleted."""
    units: dict[str, bytes | None] = dict.fromkeys(known)
    for stream in streams:
        units |= stream.units
    outlines = [msgspec.structs.replace(stream, units=dict.fromkeys(stream.units, b"")) for stream in streams]
    notes = {_STREAMS: msgspec.msgpack.encode(outlines)}
    if streams[-1].shaper is not None:
        notes[_SHAPER] = streams[-1].shaper
    saved.save(units, notes, events)
