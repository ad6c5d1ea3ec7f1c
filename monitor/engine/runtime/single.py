"""A pool in which each series is a unit by itself."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import cycle, repeat

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import format_duration
from monitor.core.conventions import signal_of
from monitor.core.counters import first_kind
from monitor.core.events import Resolution
from monitor.core.scores import SCORE, Result
from monitor.core.series import split_key
from monitor.core.sightings import JOINED, LEFT, STOPPED, Sighting
from monitor.engine.runtime.intake import UNKNOWN, Fate
from monitor.engine.runtime.lifecycle import Need, Run, hear, hear_again
from monitor.engine.runtime.policy import FOREVER, period_at
from monitor.engine.runtime.pool import Pool
from monitor.engine.runtime.table import Table

UNPROVEN_SHARE, FEW_POINTS = 0.1, 12
"""While live series of one point hold this share of the places, only a series of so few points makes room."""
_NOT_OURS, _NO_ROOM = -Fate.UNRATED, -Fate.SERIES_LIMIT


def is_signal(key: str) -> bool:
    return ":" in key and bool(signal_of(key.partition("{")[0])[1])


class Room:
    """Which series gives up its place when a pool is full.

    For one batch. The tables are searched only if a place is asked for.
    """

    def __init__(self, tables: Sequence[Table], batch: Batch) -> None:
        self.tables, self._batch = tables, batch
        self.displaced: set[str] = set()
        """The signals that gave way, which may have points in the batch."""
        self.unproven = 0
        """How many series the batch has added with one point each."""

    def spare_key(self, newcomer: str) -> str | None:
        """The least learned silent series with no open alert. Or else a signal gives way to a raw series."""
        if self._idle:
            most = UNPROVEN_SHARE * self.tables[0].settings.limits.series
            if self._unproven_before + self.unproven < most or self._idle[-1][0] <= FEW_POINTS:
                return self._idle.pop()[2]
        if is_signal(newcomer) or not self._signals:
            return None
        self.displaced.add(key := self._signals.pop()[1])
        return key

    @cached_property
    def _signals(self) -> list[tuple[int, str]]:
        """Those that report and do not fire, with their points. The first to go stands last."""
        found = []
        for table in self.tables:
            records = table.records
            calm, received = records["live"] & ~records["incident"]["firing"], records["intake"]["received"]
            found += [
                (int(received[at]), key) for key, at in table.slot_of.items() if is_signal(key) and calm[at]
            ]
        return sorted(found, reverse=True)

    @cached_property
    def _idle(self) -> list[tuple[int, int, str]]:
        """The points received, the deadline and the key of each. The first to go stands last."""
        busy = {self._batch.keys[series] for series in np.unique(self._batch.index).tolist()}
        found = []
        for table in self.tables:
            slots, records = table.evictable(), table.records
            keys = map(table.keys.__getitem__, slots.tolist())
            received, due = records["intake"]["received"][slots].tolist(), records["due"][slots].tolist()
            found += [each for each in zip(received, due, keys, strict=True) if each[2] not in busy]
        return sorted(found, reverse=True)

    @cached_property
    def _unproven_before(self) -> int:
        tables = (table.records for table in self.tables)
        return sum(int((each["live"] & (each["intake"]["received"] == 1)).sum()) for each in tables)


class SinglePool(Pool):
    """Its rows keep the order of the batch.

    A kind gives its `kind`, `layout`, `run`, `selects` and `explain`. The other hooks are optional.
    """

    @cached_property
    def _passed_over(self) -> set[str]:
        """Series that are known to have no unit here."""
        return set()

    @abstractmethod
    def run(self, records: NDArray, work: Run, start: int, clock: int) -> tuple[int, int]:
        """The compiled loop over `rows[order[start:]]`, each of which holds a series, time and raw value.

        For each point it stores the `refusal` as its fate, and stops if `need_before` says so. Then it
        calls `take_in`, `track` and `hear`. It gives the position at which it stopped, and the `Need`.

        It need not stop for a change at a series' last point, if it marks that point as `UNREPORTED`. In a
        storm that saves giving up the GIL, and waiting for it, once for each alert.
        """

    @abstractmethod
    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        """Whether a series gets a unit of this kind."""

    def attend(self, need: int, slot: int, row: np.void, result: Result) -> None:
        """Meet a need from `Need.OWN` up. The loop then takes the same point again."""

    def units_of(self, key: str) -> list[str]:
        name, labels = split_key(key)
        return [self.unit(key)] if self.selects(self.settings.policies.of(name, labels), labels) else []

    def tiers(self) -> Sequence["SinglePool"]:
        return [self]

    def forget(self, slot: int, at: int, result: Result, how: Resolution | None = "data_stopped") -> None:
        record = self.records[slot]
        now = max(min(at, int(record["due"])), int(record["intake"]["last_time"]))
        if how:
            result.sightings.append((now, LEFT, self.keys[slot], float(how == "new_normal")))
        super().forget(slot, now, result, how)

    def reconfigure(self, settings: Settings) -> Result:
        self._passed_over.clear()
        return super().reconfigure(settings)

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
        self.retire(slot, at, "data_stopped", result)
        if wanted and "silence" in self.incidents:
            last = int(record["intake"]["last_time"])
            record["silence"]["starts_at"], record["silence"]["firing"] = last, True
            waited = format_duration(round(at - last, -3))
            summary = f"No data: {key} has sent nothing for {waited}."
            self.announce(slot, "silence", at, None, result, summary=summary)
        super().fall_silent(slot, at, result)
        result.sightings.append((at, STOPPED, key, int(record["intake"]["last_time"])))

    def work(self, run: Run, result: Result) -> NDArray:
        """Score a run's rows. Gives those that are left, because their series has no slot here by then."""
        slots, rows, fates, _, given = run
        if slots.min() < 0:
            owners = slots[rows["series"][given]]
            fates[given[owners < 0]] = -owners[owners < 0]
            run = run._replace(order=given[owners >= 0])
        order = run.order
        series, position = rows["series"][order], 0
        while position < len(order):
            try:
                position = self.advance(run, position, self.clock, result)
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
        return given[fates[given] == Fate.UNSEEN]

    def _report_rest(self, run: Run, result: Result) -> None:
        slots, rows, fates, _, order = run
        rest = order[fates[order] > Fate.UNREPORTED]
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
        position, need = self.run(self.records, run, position, clock)
        if need == Need.NOTHING:
            return position
        row = run.rows[at := run.order[position]]
        slot, time = int(run.slots[row["series"]]), int(row["time"])
        record = self.records[slot]
        match need:
            case Need.FIRED | Need.RECOVERED | Need.NEW_NORMAL:
                self.report(slot, need, row, result)
                return position + 1
            case Need.SILENCE:
                self.pass_deadline(slot, int(record["due"]), result)
            case Need.WAKING:
                record["silence"]["calm_since"], record["live"], record["due"] = time, True, FOREVER
                self.resolve(slot, time, "recovered", result)
                result.sightings.append((time, JOINED, self.keys[slot], int(record["intake"]["first_time"])))
            case Need.SCHEDULE if not self.declare_kind(slot, policy := self.policy(slot)):
                self.follow_schedule(slot, policy, time)
                if not record["live"]:  # it is the first point
                    result.sightings.append((time, JOINED, self.keys[slot], time))
            case Need.SCHEDULE | Need.NEW_KIND:
                self.resolve(slot, time, "new_normal", result)
                self.start(slot, record["intake"]["kind"])
                self.follow_schedule(slot, self.policy(slot), time)
            case _:
                self.attend(need, slot, row, result)
        run.fates[at] = Fate.UNSEEN
        return position

    def score(self, batch: Batch, result: Result) -> NDArray | None:
        rows = np.zeros(len(batch), SCORE)
        rows["trend"] = np.nan
        rows["series"], rows["time"], rows["value"] = batch.index, batch.time, batch.value
        # One series after another, so that each record stays in the processor's cache.
        order = np.argsort(batch.index.astype(np.min_scalar_type(len(batch.keys))), kind="stable")
        run, tiers = Run.of(order[:0], rows, order), cycle(reversed(self.tiers()))
        while len(order):
            tier = next(tiers)
            slots = np.fromiter(map(tier.slot_of.get, batch.keys, repeat(UNKNOWN)), np.int64, len(batch.keys))
            run = run._replace(slots=slots, order=order)
            admits = tier is self and slots.min() < 0
            order = self._work_with_newcomers(batch, run, result) if admits else tier.work(run, result)
        for fate, count in enumerate(np.bincount(run.fates).tolist()):
            if fate > Fate.UNSEEN and count:
                result.refused[Fate(fate).name.lower()] += count
        scored = run.fates == Fate.SCORED if run.fates.any() else slice(None)
        result.keys, result.rows = batch.keys, rows[scored]
        result.retired = [key for key in result.retired if not self.holders(key)]  # the others woke
        return run.traced[scored]

    def _work_with_newcomers(self, batch: Batch, run: Run, result: Result) -> NDArray:
        slots = run.slots
        counts = np.bincount(batch.index[run.order], minlength=len(slots))
        unknown, room = np.flatnonzero((slots < 0) & (counts > 0)), Room(self.tiers(), batch)
        for i in sorted(unknown.tolist(), key=lambda i: is_signal(batch.keys[i])):
            slots[i] = self._admit(batch.keys[i], batch.keys[i] in batch.counters, room, result)
            room.unproven += slots[i] >= 0 and counts[i] == 1
        if room.displaced:
            slots[[key in room.displaced for key in batch.keys]] = _NO_ROOM
        left = self.work(run, result)
        for slot in slots[unknown].tolist():
            if slot >= 0 and self.keys[slot] and not self.records[slot]["intake"]["received"]:
                self.free(slot)  # all of its points were refused, so it would never fall silent
        return left

    def _admit(self, key: str, counter: bool, room: Room, result: Result) -> int:
        limit = self.settings.limits.series
        if key in self._passed_over:
            return _NOT_OURS
        if not any(map(self.owns, self.units_of(key))):
            if len(self._passed_over) >= limit:
                self._passed_over.clear()
            self._passed_over.add(key)
            result.ignored += [key] * bool(self.settings.policies.of(*split_key(key)).ignore)
            return _NOT_OURS
        if sum(len(tier.slot_of) for tier in room.tables) >= limit:
            if (idle := room.spare_key(key)) is None:
                return _NO_ROOM
            result.extend(self.drop(idle, "data_stopped"))
        slot = self.add(key)
        self.start(slot, first_kind(split_key(key)[0], counter))
        return slot

    def start(self, slot: int, kind: int) -> None:
        """Make a slot's record that of a series never seen."""
        self.clear(slot)
        self.records[slot]["intake"]["kind"] = kind
        self.begin(slot)
        self.configure(slot, Result())

    def configure(self, slot: int, result: Result) -> None:
        record, policy = self.records[slot], self.policy(slot)
        self.adopt_policy(slot, policy)
        if not record["intake"]["received"]:
            self.declare_kind(slot, policy)
            return
        live = record["live"]
        hear_again(self.records, slot)
        if not live:
            super().fall_silent(slot, record["due"], result)
