"""The engine: hands each batch to the pool of every kind of unit.

A unit's id is its kind, a colon and a series key, such as `series:cpu{host="a"}`. Its results depend on its
own points and on the clock alone. Points that it has seen change nothing, so a log can be read again.
"""

import dataclasses
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.conventions import unit_of
from monitor.core.matcher import Matcher
from monitor.core.scores import Description, Result
from monitor.core.series import split_key
from monitor.core.sightings import Sighting
from monitor.engine.categories.pool import CategoryPool
from monitor.engine.feedback.guidance import GUIDANCE, Guidance
from monitor.engine.feedback.teaching import Tutor, recognised
from monitor.engine.fleets.pool import FleetPool
from monitor.engine.groups.pool import GroupPool
from monitor.engine.limits.pool import LimitPool
from monitor.engine.runtime.dormant import DormantPool
from monitor.engine.runtime.pool import Pool
from monitor.engine.runtime.single import SinglePool
from monitor.engine.runtime.table import Table
from monitor.engine.series.pool import SeriesPool
from monitor.engine.traces import condensed


class Engine:
    """Scores points and decides incidents. Not thread-safe.

    `owns` picks the units that this engine holds, for a replica that shares the work with others.
    With `joint`, all series are the channels of one group of that name, and nothing else is judged.
    """

    def __init__(
        self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True, joint: str | None = None
    ) -> None:
        pools: list[Pool] = [GroupPool(settings, owns, joint)]
        self._single: list[SinglePool] = []
        if joint is None:
            self._single = (series := DormantPool(SeriesPool(settings), owns)).tiers()
            pools += [series, *(kind(settings, owns) for kind in (FleetPool, CategoryPool, LimitPool))]
        self._pools = {pool.kind: pool for pool in pools}
        self._settings, self.guidance = settings, Guidance()
        for table in (*pools, *self._single):
            table.guidance = self.guidance
        self._declared: dict[str, str] = {}
        self.tutor = Tutor(self.guidance, lambda: self._tables(but="limit"))

    def process(self, batch: Batch) -> Result:
        """Score the points in the order given, then apply the batch's clock."""
        result = Result(clock=batch.clock)
        self._declared |= batch.units
        for pool in self._pools.values():
            result.extend(pool.process(batch))
        return self._finished(result)

    def units_of(self, key: str) -> list[str]:
        """Every unit that a series feeds, whether or not this engine owns it."""
        return [unit for pool in self._pools.values() for unit in pool.units_of(key)]

    def units(self) -> list[str]:
        return [unit for pool in self._pools.values() for unit in pool.units()]

    def dump(self, unit: str) -> bytes:
        """One of the `units`, or `GUIDANCE`."""
        kind, _, key = unit.partition(":")
        return self.guidance.dump() if unit == GUIDANCE else self._pools[kind].dump(key)

    def load(self, unit: str, state: bytes) -> None:
        """Restore what `dump` gave. Raises ValueError for state that cannot be read."""
        kind, _, key = unit.partition(":")
        if unit == GUIDANCE:
            self.guidance.load(state)
        elif kind in self._pools:
            self._pools[kind].load(key, state)
        else:
            raise ValueError(f"unknown kind of unit {kind!r}")

    def release(self, unit: str) -> Result:
        """Forget a unit that another replica takes over. Its incidents stay open."""
        kind, _, key = unit.partition(":")
        return self._pools[kind].drop(key, None) if kind in self._pools else Result()

    def relearn(self, matcher: Matcher) -> Result:
        """Forget the matching units, and resolve their incidents as the new normal. Limits still hold."""
        result = Result()
        for kind, _, key in (unit.partition(":") for unit in self.units()):
            if kind != "limit" and matcher.matches_key(key):
                result.extend(self._pools[kind].drop(key, "new_normal"))
        return self._finished(result)

    def reconfigure(self, settings: Settings) -> Result:
        """Adopt new rules. Models stay; units that the rules no longer make are resolved and dropped."""
        self._settings, result = settings, Result()
        for pool in self._pools.values():
            result.extend(pool.reconfigure(settings))
        return self._finished(result)

    def open_incidents(self) -> set[str]:
        """The ids of the incidents that are firing."""
        return {incident for table in self._tables() for incident in table.open_incidents()}

    def series(self) -> list[str]:
        """The keys of the single series."""
        return [key for table in self._single for key in table.slot_of]

    def live_series(self) -> list[Sighting]:
        """A sighting of each series that reports, for state that was learned without them."""
        return [sighting for table in self._single for sighting in table.live_series()]

    def describe(self, key: str) -> Description | None:
        found = next(filter(None, (table.describe(key) for table in self._tables())), None)
        return found and dataclasses.replace(found, unit=unit_of(self._declared, split_key(key)[0]))

    def _tables(self, but: str = "") -> Iterator[Table]:
        return (table for kind, pool in self._pools.items() if kind != but for table in pool.tables())

    def _finished(self, result: Result) -> Result:
        """With its events in order, and each with its role."""
        role, units = self._settings.policies.role, self._declared
        events = (replace(e, role=role(e.name, e.labels, unit_of(units, e.name))) for e in result.events)
        result.events = sorted(events, key=lambda event: (event.at, event.series))
        judged = recognised(result.events, self.guidance) if self.guidance else ()
        result.sightings = [*condensed(result.sightings), *judged]
        return result
