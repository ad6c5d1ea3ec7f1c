"""Saving an engine in rounds of snapshots, and bringing it back to where its shard's progress stands.

A round is spread out, so that scoring never waits long, and each snapshot belongs to its own position in
the log. The log is read again from the position that they all cover, and each is loaded as its position
comes by, over whatever the log has made of that unit so far. So a unit ends up with exactly the entries
after its snapshot.
"""

from collections.abc import Callable

import numpy as np

from monitor.core.batch import Batch
from monitor.core.clock import steady_clock
from monitor.core.delivery import START
from monitor.core.events import Event
from monitor.core.scores import Result
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.pipeline import Pipeline
from monitor.store.records import Change, Models, Snapshot

GATE = "waiting"
"""The note of the gate, as it was at the position which the snapshots cover."""
_WORK_A_UNIT = 300
"""Points a unit between snapshots, at most. It bounds recovery while a backlog races by."""
_LEAST_WORK = 2_000_000
"""Some seconds of scoring. A small fleet would otherwise spend a tenth of a backlog on snapshots."""
_NOT_AT_ALL = 2**62
_ALWAYS_LOADED, _UNITS_A_LOOK = 1000, 50


class SnapshotRound:
    """Visits every unit that is alive at `position`. Once it is complete, the log up to there can go."""

    def __init__(self, engine: Engine, position: int, clock: int, gate: bytes) -> None:
        self.position, self.clock, self.units = position, clock, engine.units()
        self.work = 0
        self.dropped: set[str] = set()
        """The units that the engine has dropped since. They are saved as the round ends."""
        self._guidance = [Snapshot(GUIDANCE, position, engine.dump(GUIDANCE))] if engine.guidance else []
        """Stored as the round ends: recovery needs it as it was where the log is read again from."""
        self._engine, self._gate = engine, gate
        self._began, self._visited = steady_clock(), 0

    def share_due(self, interval: int) -> float:
        by_work = self.work / max(_LEAST_WORK, _WORK_A_UNIT * len(self.units))
        return min(1.0, max((steady_clock() - self._began) / interval, by_work))

    def overdue(self, share: float) -> int:
        return int(share * len(self.units)) - self._visited

    def take(self, count: int, position: int) -> list[Snapshot]:
        """Snapshots of the next units, as they are after the entry at `position`."""
        units = self.units[self._visited : self._visited + count]
        self._visited += len(units)
        kept = (unit for unit in units if unit not in self.dropped)
        return [Snapshot(unit, position, self._engine.dump(unit)) for unit in kept]

    def finish(self, last: list[Snapshot], position: int, stored: set[str]) -> Change:
        """A dropped unit needs an empty snapshot, or the rest of the log would bring it back half-learned.

        It may also have been born again.
        """
        dropped = self.dropped.intersection(self.units)
        alive = dropped.intersection(self._engine.units() if dropped else ())
        last += [
            Snapshot(unit, position, self._engine.dump(unit) if unit in alive else None) for unit in dropped
        ]
        forget = stored.difference(self.units, [GUIDANCE] * len(self._guidance))
        return Change(notes={GATE: self._gate}, snapshots=last + self._guidance, forget=forget)


class Recovery:
    def __init__(
        self,
        pipeline: Pipeline,
        shard: Models,
        owns: Callable[[str], bool],
        room: int,
        full: Callable[[], bool],
    ) -> None:
        self.left_out: list[str] = []
        """The units for which there was no memory. To load them would end every start."""
        self.catalogue = shard.catalogue()
        self.end = shard.progress().done
        """The entries up to here have had their events logged."""
        if self.end == START:  # the record of progress may be what was damaged
            self.end = max((position for position, _ in self.catalogue.values()), default=START)
        self.firing: dict[str, Event] = {}
        """The incidents that the entries read again have left open."""
        self._pipeline, self._engine = pipeline, pipeline.engine
        self._owns, self._full = owns, full
        self._loaded = 0
        self._snapshots = shard.snapshots()
        self._next = next(self._snapshots, None)
        # Room is kept for the units still to be loaded, or series refused before would take it.
        self._room = room - sum(alive for _, alive in self.catalogue.values())
        self._needed_after: dict[str, int] = {}

    def load_before(self, position: int) -> bool:
        """Load the next snapshot, if it was taken before `position`."""
        snapshot = self._next
        if snapshot is None or snapshot.position >= position:
            return False
        self._engine.release(snapshot.unit)
        if snapshot.state is not None and self._owns(snapshot.unit):
            looking = self._loaded >= _ALWAYS_LOADED and self._loaded % _UNITS_A_LOOK == 0
            if snapshot.unit != GUIDANCE and (self.left_out or (looking and self._full())):
                self.left_out.append(snapshot.unit)
            else:
                self._pipeline.load_unit(snapshot.unit, snapshot.state)
                self._loaded += 1
        self._next = next(self._snapshots, None)
        return True

    def needed(self, batch: Batch, position: int) -> Batch:
        """Without the points that later snapshots make pointless."""
        known = self._needed_after
        known |= {key: self._position_of(key) for key in batch.keys if key not in known}
        needed = np.fromiter(map(known.get, batch.keys), np.int64, len(batch.keys)) < position
        return batch if needed.all() else batch.take(needed[batch.index])

    def note(self, result: Result) -> None:
        self._room += len(result.dropped)
        for event in result.events:
            if event.status == "firing":
                self.firing[event.id] = event
            else:
                self.firing.pop(event.id, None)

    def _position_of(self, key: str) -> int:
        positions = [_NOT_AT_ALL]
        for unit in filter(self._owns, self._engine.units_of(key)):
            if unit in self.catalogue:
                positions.append(self.catalogue[unit][0])
            elif self._room > 0:
                self._room -= 1
                positions.append(START)
        return min(positions)
