"""`replay --state`. A daemon that starts there takes all the units, and the last stream's shaper."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import SupportsBytes

import msgspec

from monitor.backtest.replay import Replay, Stream
from monitor.backtest.summary import Summary
from monitor.core.events import Event
from monitor.engine.feedback.guidance import GUIDANCE, Guidance
from monitor.problems.tracker import learned
from monitor.store.saved import SavedState

_STREAMS = "streams"
_SHAPER = "shaper"


@contextmanager
def resumed(directory: Path, replay: Replay, summary: Summary) -> Iterator[None]:
    """Go on from the streams that are saved there. If the block plays anything, they are saved again."""
    with SavedState(directory) as saved:
        replay.streams, replay.silences = _restored(saved), saved.silences()
        units: dict[str, SupportsBytes | None] = {
            unit: None for each in replay.streams for unit in each.units
        }
        yield
        if not summary.spans:
            return
        streams, guidance = replay.streams, Guidance()
        for stream in streams:
            units |= stream.units
            if GUIDANCE in stream.units:
                guidance.load(bytes(stream.units[GUIDANCE]))
                units[GUIDANCE] = guidance.dump()
        outlines = [msgspec.structs.replace(s, units=dict.fromkeys(s.units, b"")) for s in streams]
        notes = {_STREAMS: msgspec.msgpack.encode(outlines), _SHAPER: streams[-1].shaper or b""}
        events = [*summary.pages.values(), *summary.resolved.values()]
        saved.save(units, notes, [event for event in events if _is_the_engines(event, replay)])
        saved.hand_over(learned(streams[-1].problems))


def _restored(saved: SavedState) -> list[Stream]:
    units, note = saved.units(), saved.note(_STREAMS)
    if not (note or units):
        return []
    streams = msgspec.msgpack.decode(note, type=list[Stream]) if note else [Stream()]
    shared = {GUIDANCE: units.pop(GUIDANCE)} if GUIDANCE in units else {}
    for stream in streams[:-1]:
        stream.units = shared | {unit: units.pop(unit) for unit in stream.units if unit in units}
    streams[-1].units = shared | units  # with what a daemon added
    streams[-1].shaper = saved.note(_SHAPER)
    return streams


def _is_the_engines(event: Event, replay: Replay) -> bool:
    """A daemon's scorer would end any other open alert as lost."""
    if event.kind == "no_data":
        return bool(replay.settings.policies.of(event.name, event.labels).no_data)
    return event.kind != "pipeline"
