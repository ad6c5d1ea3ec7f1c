"""One round of snapshots, spread out so that scoring never waits long for it."""

from collections.abc import Iterable

from monitor.core.clock import steady_clock
from monitor.engine.engine import Engine
from monitor.engine.feedback.guidance import GUIDANCE
from monitor.store.records import Snapshot

_WORK_A_UNIT = 300
"""Points a unit between snapshots, at most. It bounds recovery while a backlog races by."""
_LEAST_WORK = 2_000_000
"""Some seconds of scoring. A small fleet would otherwise spend a tenth of a backlog on snapshots."""


class SnapshotRound:
    """Visits every unit that is alive at `position`. Once it is complete, the log up to there can go."""

    def __init__(self, engine: Engine, position: int, clock: int, gate: bytes) -> None:
        self.position, self.clock, self.gate = position, clock, gate
        self.units = engine.units()
        self.guidance = [Snapshot(GUIDANCE, position, engine.dump(GUIDANCE))] if engine.guidance else []
        """Stored as the round ends: recovery needs it as it was where the log is read again from."""
        self.work = 0
        self._engine = engine
        self._began = steady_clock()
        self._visited = 0
        self._dropped: set[str] = set()
        self._put_off: list[str] = []

    @property
    def complete(self) -> bool:
        return self._visited == len(self.units) and not self._put_off

    def note_dropped(self, units: Iterable[str]) -> None:
        self._dropped.update(units)

    def share_due(self, interval: int) -> float:
        by_work = self.work / max(_LEAST_WORK, _WORK_A_UNIT * len(self.units))
        return min(1.0, max((steady_clock() - self._began) / interval, by_work))

    def overdue(self, share: float) -> int:
        return int(share * len(self.units)) - self._visited

    def take(self, count: int, position: int) -> list[Snapshot]:
        """Snapshots of the next units, as they are after the entry at `position`."""
        units = self.units[self._visited : self._visited + count]
        self._visited += len(units)
        self._put_off += [unit for unit in units if unit in self._dropped]
        snapshots = [Snapshot(u, position, self._engine.dump(u)) for u in units if u not in self._dropped]
        if self._visited == len(self.units) and self._put_off:
            # A dropped unit needs an empty snapshot, or the rest of the log would bring it back
            # half-learned. It may also have been born again.
            alive = set(self._engine.units())
            snapshots += [
                Snapshot(unit, position, self._engine.dump(unit) if unit in alive else None)
                for unit in self._put_off
            ]
            self._put_off = []
        return snapshots
