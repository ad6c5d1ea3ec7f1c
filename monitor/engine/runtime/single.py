"""A pool in which each series is a unit by itself."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, format_duration
from monitor.core.counters import first_kind
from monitor.core.events import Resolution
from monitor.core.scores import SCORE, Result
from monitor.core.series import split_key
from monitor.core.sightings import JOINED, LEFT, STOPPED, Sighting
from monitor.engine.runtime.intake import Fate
from monitor.engine.runtime.lifecycle import Need, hear, hear_again
from monitor.engine.runtime.room import Room, is_signal
from monitor.engine.runtime.saving import Saved, opened
from monitor.engine.runtime.schedule import FOREVER, period_at
from monitor.engine.runtime.table import Table, note_failure

_NOT_OURS, _NO_ROOM = -1, -2


class Run(NamedTuple):
    """What the compiled loop works on."""

    slots: NDArray
    """Of each of the batch's series; negative if it has none."""
    rows: NDArray
    fates: NDArray
    order: NDArray
    """The rows to score, sorted by series."""


class SinglePool(Table):
    """All units of one kind. Its rows keep the order of the batch.

    A kind gives its `kind`, `layout`, `run`, `selects` and `explain`. The other hooks are optional.
    """

    kind: str

    def __init__(self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True) -> None:
        super().__init__(settings)
        self._owns = owns
        self._passed_over: set[str] = set()
        self._unwanted = False
        """Whether a unit has been loaded that the rules no longer make."""
        self._clock, self._due = NEVER, FOREVER
        """No record is due before `_due`."""

    @abstractmethod
    def run(
        self,
        records: NDArray,
        slots: NDArray,
        rows: NDArray,
        fates: NDArray,
        order: NDArray,
        start: int,
        clock: int,
    ) -> tuple[int, int]:
        """The compiled loop over `rows[order[start:]]`, each of which holds a series, time and raw value.

        For each point it stores the `refusal` as its fate, and stops if `need_before` says so. Then it
        calls `take_in`, `track` and `hear`. It gives the position at which it stopped, and the `Need`.

        It need not stop for a change at a series' last point, if it marks that point as `UNREPORTED`. In a
        storm that saves giving up the GIL, and waiting for it, once for each alert.
        """

    @abstractmethod
    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        """Whether a series gets a unit of this kind."""

    def begin(self, slot: int) -> None:
        """Set what does not start at zero. On loading, the saved fields are then copied over it."""

    def attend(self, need: int, slot: int, row: np.void, result: Result) -> None:
        """Meet a need from `Need.OWN` up. The loop then takes the same point again."""

    def extra(self, slot: int) -> Any:
        """Plain data to save beside the record."""

    def restore(self, slot: int, extra: Any) -> None:
        """The inverse of `extra`."""

    def units_of(self, key: str) -> list[str]:
        name, labels = split_key(key)
        return [self._unit(key)] if self.selects(self.settings.policies.of(name, labels), labels) else []

    def units(self) -> list[str]:
        return [self._unit(key) for table in self.tables() for key in table.slot_of]

    def process(self, batch: Batch) -> Result:
        result = Result(keys=batch.keys)
        if len(batch):
            self._score(batch, result)
        self._clock = max(self._clock, batch.clock)
        if self._due < self._clock:
            self._due = self.expire(self._clock, result)
        return result

    def dump(self, unit: str) -> bytes:
        slot = self.slot_of[_key(unit)]
        record = self.layout.pack(self.records[slot : slot + 1])
        return Saved(self.version, {"records": record}, [], self.extra(slot)).encode()

    def load(self, unit: str, state: bytes) -> None:
        self.drop(unit, None)
        slot = self.add(_key(unit))
        self._unwanted |= not self.units_of(_key(unit))
        try:
            with opened(state, self.kind, self.version) as saved:
                self.begin(slot)
                self.layout.unpack(saved.arrays["records"], self.records[slot : slot + 1])
                self.configure(slot)
                if saved.version < self.version:
                    self.migrate(slot, saved)
                self.restore(slot, saved.extra)
        except ValueError:
            self.free(slot)
            raise

    def drop(self, unit: str, resolution: Resolution | None) -> Result:
        return self._drop(_key(unit), resolution, self._clock)

    def _drop(self, key: str, resolution: Resolution | None, clock: int) -> Result:
        if key not in self.slot_of:
            return Result()
        result, slot = Result(retired=[key], dropped=[self._unit(key)]), self.slot_of[key]
        if resolution:
            record = self.records[slot]
            now = max(min(clock, int(record["due"])), int(record["intake"]["last_time"]))
            self.resolve(slot, now, resolution, result)
            result.sightings.append((now, LEFT, key, float(resolution == "new_normal")))
        self.free(slot)
        return result

    def reconfigure(self, settings: Settings) -> Result:
        changed = self._unwanted or replace(settings, limits=self.settings.limits) != self.settings
        self.settings, self._unwanted, result = settings, False, Result()
        self._passed_over.clear()
        for key, slot in list(self.slot_of.items()) if changed else ():
            if self.units_of(key):
                self.configure(slot)
            else:
                result.extend(self.drop(self._unit(key), "data_stopped"))
        return result

    def tables(self) -> list["SinglePool"]:
        return [self]

    def live_series(self) -> list[Sighting]:
        slots, intake = np.flatnonzero(self.records["live"]), self.records["intake"]
        times = zip(intake["last_time"][slots].tolist(), intake["first_time"][slots].tolist(), strict=True)
        return [(last, JOINED, self.keys[s], first) for s, (last, first) in zip(slots, times, strict=True)]

    def fall_silent(self, slot: int, at: int, result: Result) -> None:
        """Retire the series, with an alert if a rule asks for one or an incident is open."""
        record, key, policy = self.records[slot], self.keys[slot], self.policy(slot)
        period = period_at(policy, at)
        if period.muted:  # the wait begins again when the window ends
            hear(record, record["intake"], period.until)
            return
        wanted = record["incident"]["firing"] if policy.no_data is None else policy.no_data
        self.resolve(slot, at, "data_stopped", result)
        if wanted and "silence" in self.incidents:
            last = int(record["intake"]["last_time"])
            record["silence"]["starts_at"], record["silence"]["firing"] = last, True
            waited = format_duration(round(at - last, -3))
            self.fire(slot, "silence", at, result, summary=f"No data: {key} has sent nothing for {waited}.")
        super().fall_silent(slot, at, result)
        result.retired.append(key)
        result.sightings.append((at, STOPPED, key, int(record["intake"]["last_time"])))

    def forget(self, slot: int, at: int, result: Result) -> None:
        result.extend(self._drop(self.keys[slot], "data_stopped", at))

    def pass_deadline(self, slot: int, at: int, result: Result) -> None:
        try:
            super().pass_deadline(slot, at, result)
        except Exception:
            self.fail(slot, result)

    def holds(self, key: str) -> bool:
        return any(key in table.slot_of for table in self.tables())

    def work(self, run: Run, result: Result) -> NDArray:
        """Score a run's rows. Gives those that are left, because their series gave up its slot first."""
        slots, rows, fates, order = run
        series, position = rows["series"][order], 0
        while position < len(order):
            try:
                position = self.advance(run, position, self._clock, result)
                if position == len(order) or self.keys[slots[series[position]]]:
                    continue
                position = int(np.searchsorted(series, series[position], "right"))
            except Exception:
                position = int(np.flatnonzero(fates[order] != Fate.UNSEEN).max(initial=position))
                end = int(np.searchsorted(series, series[position], "right"))
                self.fail(int(slots[series[position]]), result)
                fates[order[position:end]], position = Fate.INTERNAL_ERROR, end
        self._report_rest(run, result)
        self._due = min(self._due, int(self.records["due"][slots[slots >= 0]].min(initial=FOREVER)))
        return order[fates[order] == Fate.UNSEEN]

    def _report_rest(self, run: Run, result: Result) -> None:
        slots, rows, fates, order = run
        if not len(rest := order[fates[order] > Fate.UNREPORTED]):
            return
        changes, fates[rest] = fates[rest] - Fate.UNREPORTED, Fate.SCORED
        owners = slots[rows["series"][rest]]
        for at, slot, change in zip(rest.tolist(), owners.tolist(), changes.tolist(), strict=True):
            try:
                self.report(slot, change, rows[at], result)
            except Exception:
                self.fail(slot, result)
                fates[at] = Fate.INTERNAL_ERROR

    def advance(self, run: Run, position: int, clock: int, result: Result) -> int:
        """Run the compiled loop until it needs something, and meet that. Gives the position to go on from."""
        position, need = self.run(self.records, *run, position, clock)
        if need == Need.NOTHING:
            return position
        at = run.order[position]
        self._meet(need, int(run.slots[run.rows[at]["series"]]), run.rows[at], result)
        if need <= Need.NEW_NORMAL:
            return position + 1
        run.fates[at] = Fate.UNSEEN
        return position

    def fail(self, slot: int, result: Result) -> None:
        """For the `except` block around one series' work."""
        note_failure(self._unit(self.keys[slot]), result)
        try:
            result.extend(self.drop(result.failed[-1], "new_normal"))
        except Exception:  # its events cannot be made either
            result.extend(self.drop(result.failed[-1], None))

    def _score(self, batch: Batch, result: Result) -> None:
        rows = np.zeros(len(batch), SCORE)
        rows["trend"] = np.nan
        rows["series"], rows["time"], rows["value"] = batch.index, batch.time, batch.value
        fates = np.full(len(batch), Fate.UNSEEN, np.uint8)
        # One series after another, so that each record stays in the processor's cache.
        order = np.argsort(batch.index.astype(np.min_scalar_type(len(batch.keys))), kind="stable")
        while len(order):
            order = self._round(batch, Run(self.slots_of(batch), rows, fates, order), result)
        result.rows = rows[fates == Fate.SCORED] if fates.any() else rows
        for fate, count in enumerate(np.bincount(fates).tolist()):
            if fate > Fate.UNSEEN:
                result.refused[Fate(fate).name.lower()] += count
        result.refused = +result.refused
        result.retired = [key for key in result.retired if not self.holds(key)]  # the others woke
        result.dropped = [unit for unit in result.dropped if not self.holds(_key(unit))]

    def slots_of(self, batch: Batch) -> NDArray[np.int64]:
        known = self.slot_of.get
        return np.array([known(key, _NOT_OURS) for key in batch.keys], np.int64)

    def _round(self, batch: Batch, run: Run, result: Result) -> NDArray:
        """Admit the series that have no slot, and `work`."""
        slots, _, fates, order = run
        if slots.min() >= 0:
            return self.work(run, result)
        counts = np.bincount(batch.index[order], minlength=len(slots))
        unknown, room = np.flatnonzero((slots < 0) & (counts > 0)), Room(self.tables(), batch)
        for i in sorted(unknown.tolist(), key=lambda i: is_signal(batch.keys[i])):
            slots[i] = self._admit(batch.keys[i], batch.keys[i] in batch.counters, room, result)
            room.unproven += slots[i] >= 0 and counts[i] == 1
        if room.displaced:
            slots[[key in room.displaced for key in batch.keys]] = _NO_ROOM
        result.refused["series_limit"] += int(counts[slots == _NO_ROOM].sum())
        order = order[slots[batch.index[order]] >= 0]
        left = self.work(run._replace(order=order), result)
        if len(newcomers := unknown[slots[unknown] >= 0]):  # each joins at its first point that is taken
            taken = order[np.isin(batch.index[order], newcomers) & (fates[order] <= Fate.UNRATED)]
            firsts = taken[np.diff(batch.index[taken], prepend=-1) != 0]
            starts = zip(batch.index[firsts].tolist(), batch.time[firsts].tolist(), strict=True)
            result.sightings += [(time, JOINED, batch.keys[series], time) for series, time in starts]
            for slot in slots[newcomers][self.records["intake"]["received"][slots[newcomers]] == 0].tolist():
                if self.keys[slot]:  # it would never fall silent
                    self.free(slot)
        return left

    def _meet(self, need: int, slot: int, row: np.void, result: Result) -> None:
        record, time = self.records[slot], int(row["time"])
        match need:
            case Need.FIRED | Need.RECOVERED | Need.NEW_NORMAL:
                self.report(slot, need, row, result)
            case Need.SILENCE if record["live"]:
                self.fall_silent(slot, int(record["due"]), result)
            case Need.SILENCE:  # for so long that it would have been forgotten
                self.forget(slot, int(record["due"]), result)
            case Need.WAKING:
                record["silence"]["calm_since"], record["live"], record["due"] = time, True, FOREVER
                self.resolve(slot, time, "recovered", result)
                result.sightings.append((time, JOINED, self.keys[slot], int(record["intake"]["first_time"])))
            case Need.SCHEDULE if not self.declare_kind(slot, policy := self.policy(slot)):
                self.follow_schedule(slot, policy, time)
            case Need.SCHEDULE | Need.NEW_KIND:
                self.resolve(slot, time, "new_normal", result)
                self.start(slot, record["intake"]["kind"])
            case _:
                self.attend(need, slot, row, result)

    def _admit(self, key: str, counter: bool, room: Room, result: Result) -> int:
        limit = self.settings.limits.series
        if key in self._passed_over:
            return _NOT_OURS
        if not any(map(self._owns, self.units_of(key))):
            if len(self._passed_over) >= limit:
                self._passed_over.clear()
            self._passed_over.add(key)
            result.ignored += [key] * bool(self.settings.policies.of(*split_key(key)).ignore)
            return _NOT_OURS
        if sum(len(tier.slot_of) for tier in room.tables) >= limit:
            if (idle := room.spare_key(key)) is None:
                return _NO_ROOM
            result.extend(self.drop(self._unit(idle), "data_stopped"))
        slot = self.add(key)
        self.start(slot, first_kind(split_key(key)[0], counter))
        return slot

    def start(self, slot: int, kind: int) -> None:
        """Make a slot's record that of a series never seen."""
        self.clear(slot)
        self.records[slot]["intake"]["kind"] = kind
        self.begin(slot)
        self.configure(slot)

    def configure(self, slot: int) -> None:
        record, policy = self.records[slot], self.policy(slot)
        self.adopt_policy(slot, policy)
        if not record["intake"]["received"]:
            self.declare_kind(slot, policy)
            return
        live = record["live"]
        hear_again(self.records, slot)
        if not live:
            super().fall_silent(slot, record["due"], Result())
        self._due = min(self._due, int(record["due"]))

    def _unit(self, key: str) -> str:
        return f"{self.kind}:{key}"


def _key(unit: str) -> str:
    return unit.partition(":")[2]
