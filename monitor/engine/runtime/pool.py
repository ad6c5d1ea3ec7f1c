"""All units of one kind, from loading to dropping. A unit's id is its kind, a colon and its key."""

import logging
import sys
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.events import Resolution
from monitor.core.scores import Result
from monitor.engine.runtime.policy import FOREVER
from monitor.engine.runtime.saving import Packed, Saved, opened
from monitor.engine.runtime.table import Table
from monitor.engine.traces import sightings_in

_log = logging.getLogger(__name__)


class Pool(Table):
    kind: str
    version: ClassVar[int] = 1
    """Raise it when a saved field changes its meaning, and write `migrate`."""
    mark: ClassVar[bytes] = b""
    """What the saved state of this tier begins with."""

    def __init__(self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True) -> None:
        super().__init__(settings)
        self.owns = owns
        self.clock, self._due = NEVER, FOREVER
        """No record is due before `_due`."""
        self._unwanted = False
        """Whether a unit has been loaded that the rules no longer make."""

    @abstractmethod
    def units_of(self, key: str) -> list[str]:
        """Those that a series feeds."""

    @abstractmethod
    def score(self, batch: Batch, result: Result) -> NDArray | None:
        """Fill in the result. Gives what was `TRACED` of each of its rows, if anything."""

    def extra(self, slot: int) -> Any:
        """Plain data to save beside the record."""

    def restore(self, slot: int, extra: Any) -> None:
        """The inverse of `extra`."""

    def pack(self, slot: int) -> Saved:
        record = Packed.of(self.records[slot : slot + 1])
        return Saved(self.version, {"records": record}, [], self.extra(slot))

    def unpack(self, slot: int, saved: Saved) -> None:
        self.begin(slot)
        saved.arrays["records"].copied_to(self.records[slot : slot + 1])
        self.configure(slot, Result())
        self.restore(slot, saved.extra)

    def migrate(self, slot: int, saved: Saved) -> None:
        """Finish loading an earlier `version`. Fields of the same name and shape have been copied."""

    @abstractmethod
    def configure(self, slot: int, result: Result) -> None:
        """Apply the rules to a unit."""

    def tiers(self) -> Sequence["Pool"]:
        """The pools that act as this one. A unit begins in the first, and is in one at a time."""
        return [self]

    def tables(self) -> Sequence[Table]:
        """Those whose records have rows and incidents."""
        return self.tiers()

    def unit(self, key: str) -> str:
        return f"{self.kind}:{key}"

    def units(self) -> list[str]:
        return [self.unit(key) for tier in self.tiers() for key in tier.slot_of]

    def holders(self, key: str) -> list[tuple["Pool", int]]:
        return [(tier, tier.slot_of[key]) for tier in self.tiers() if key in tier.slot_of]

    def process(self, batch: Batch) -> Result:
        result = Result()
        traced = self.score(batch, result) if len(batch) else None
        result.dropped = [unit for unit in result.dropped if not self.holders(unit.partition(":")[2])]
        for tier in self.tiers():
            tier.clock = max(tier.clock, batch.clock)
            if tier._due < tier.clock:
                tier._due = tier.expire(tier.clock, tier._on_tick, result)
        result.sightings += sightings_in(result.keys, result.rows, traced)
        return result

    def dump(self, key: str) -> bytes:
        tier, slot = self.holders(key)[0]
        return tier.mark + tier.pack(slot).encode()

    def load(self, key: str, state: bytes) -> None:
        self.drop(key, None)
        tier = next(tier for tier in self.tiers() if state.startswith(tier.mark))
        slot = tier.add(key)
        try:
            with opened(state[len(tier.mark) :], self.kind, tier.version) as saved:
                tier.unpack(slot, saved)
                if saved.version < tier.version:
                    tier.migrate(slot, saved)
        except ValueError:
            tier.free(slot)
            raise
        tier._due = min(tier._due, int(tier.records[slot]["due"]))
        tier._unwanted |= not tier.is_wanted(slot)

    def is_wanted(self, slot: int) -> bool:
        """Whether the rules make this unit."""
        return bool(self.units_of(self.keys[slot]))

    def drop(self, key: str, how: Resolution | None) -> Result:
        result = Result()
        for tier, slot in self.holders(key):  # a second is left only by a failure on the way to it
            tier.forget(slot, self.clock, result, None if result.dropped else how)
        return result

    def forget(self, slot: int, at: int, result: Result, how: Resolution | None = "data_stopped") -> None:
        self.retire(slot, at, how, result)
        result.dropped.append(self.unit(self.keys[slot]))
        self.free(slot)

    def reconfigure(self, settings: Settings) -> Result:
        changed = self._unwanted or replace(settings, limits=self.settings.limits) != self.settings
        self.settings, self._unwanted, result = settings, False, Result()
        for slot in list(self.slot_of.values()) if changed else ():
            if self.is_wanted(slot):
                self.configure(slot, result)
            else:
                result.extend(self.drop(self.keys[slot], "data_stopped"))
        self._due = NEVER  # a rule may have brought a deadline forward
        return result

    def _on_tick(self, slot: int, at: int, result: Result) -> None:
        try:
            self.pass_deadline(slot, at, result)
        except Exception:
            self.fail(slot, result)

    def fail(self, slot: int, result: Result) -> None:
        """For the `except` block around one unit's work, so that a fault costs only that unit."""
        if isinstance(error := sys.exception(), MemoryError):  # no unit is to blame for that
            raise error
        key = self.keys[slot]
        unit = self.unit(key)
        if not result.failed:  # one trace for a batch, however many units it strikes
            _log.exception("the engine failed on %s, which is learned afresh; please report this", unit)
        result.failed.append(unit)
        try:
            result.extend(self.drop(key, "new_normal"))
        except Exception:  # its events cannot be made either
            result.extend(self.drop(key, None))
