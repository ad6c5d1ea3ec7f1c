"""All single series: admits them, runs the compiled loop, and attends to it when it stops."""

from collections.abc import Callable, Iterator

import numpy as np

from monitor.config.rules import Policy, policy_for
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER
from monitor.core.counters import Kind, first_kind, is_counter
from monitor.core.events import Resolution, incident_id
from monitor.core.scores import SCORE, Description, Result
from monitor.core.series import split_key
from monitor.engine.plugins import Plugins
from monitor.engine.runtime.schedule import FOREVER
from monitor.engine.runtime.slots import Slots, seed_of
from monitor.engine.series.case import INCIDENTS, Case
from monitor.engine.series.fitting import periods
from monitor.engine.series.history import grid_of
from monitor.engine.series.loop import Fate, Need, next_due, run
from monitor.engine.series.state import LAYOUT_VERSION, SERIES

_NOT_OURS, _NO_ROOM = -1, -2
_NO_POLICY = Policy()


class SeriesPool:
    """A `Pool` whose rows keep the order of the batch."""

    kind = "series"

    def __init__(self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True) -> None:
        self._settings, self._owns = settings, owns
        self._slots = Slots(SERIES, LAYOUT_VERSION)
        self._passed_over: set[str] = set()
        self._plugins = Plugins()
        self._clock = NEVER

    def units_of(self, key: str) -> list[str]:
        policy = self._policy(key)
        return [] if policy.ignore or policy.is_categorical(split_key(key)[1]) else [self._unit(key)]

    def units(self) -> list[str]:
        return list(map(self._unit, self._slots.slot_of))

    def holds(self, key: str) -> bool:
        return key in self._slots.slot_of

    def process(self, batch: Batch) -> Result:
        result = Result(keys=batch.keys)
        if len(batch):
            self._score(batch, result)
        self._clock = max(self._clock, batch.clock)
        for slot in np.flatnonzero(self._slots.due < self._clock).tolist():
            while self._slots.due[slot] < self._clock:
                if self._slots.records[slot]["retired"]:
                    result.extend(self.drop(self._unit(self._slots.keys[slot]), "data_stopped"))
                else:
                    self._fall_silent(slot, result)
        return result

    def dump(self, unit: str) -> bytes:
        return self._slots.dump(_key(unit))

    def load(self, unit: str, state: bytes) -> None:
        self._adopt_policy(self._slots.load(_key(unit), state))

    def drop(self, unit: str, resolution: Resolution | None) -> Result:
        key = _key(unit)
        if not self.holds(key):
            return Result()
        result, slot = Result(retired=[key], dropped=[unit]), self._slots.slot_of[key]
        if resolution:
            case = self._case(slot, result)
            now = min(self._clock, int(self._slots.due[slot]))
            case.resolve_all(max(now, int(case.series["intake"]["last_time"])), resolution)
        self._slots.remove(key)
        self._plugins.forget(key)
        return result

    def reconfigure(self, settings: Settings) -> Result:
        self._settings, result = settings, Result()
        self._passed_over.clear()
        for key, slot in list(self._slots.slot_of.items()):
            if self.units_of(key):
                self._adopt_policy(slot)
            else:
                result.extend(self.drop(self._unit(key), "data_stopped"))
        return result

    def open_incidents(self) -> Iterator[str]:
        for kind, field in INCIDENTS.items():
            incidents = self._slots.records[field]
            for slot in np.flatnonzero(incidents["firing"]).tolist():
                yield incident_id(kind, self._slots.keys[slot], int(incidents["starts_at"][slot]))

    def describe(self, key: str) -> Description | None:
        if not self.holds(key):
            return None
        series = self._slots.records[self._slots.slot_of[key]]
        history, intake = series["history"], series["intake"]
        grid = grid_of(history["coarse"])
        return Description(
            step=int(intake["step"]),
            seasons=periods(series["model"]),
            counter=bool(is_counter(intake)),
            points=int(intake["received"]),
            history_time=grid.moments + history["origin"] - series["rule"]["offset"],
            history_value=grid.values + history["anchor"],
        )

    def _score(self, batch: Batch, result: Result) -> None:
        slots, newcomers = self._slots_for(batch, result)
        rows = np.zeros(len(batch), SCORE)
        rows["series"], rows["time"], rows["value"] = batch.index, batch.time, batch.value
        fates = np.full(len(batch), Fate.UNRATED, np.uint8)
        # One series after another, so that each record stays in the processor's cache.
        order = np.argsort(batch.index.astype(np.min_scalar_type(len(slots))), kind="stable")
        if slots.min() < 0:
            order = order[slots[batch.index[order]] >= 0]
            result.refused["series_limit"] += int((slots[batch.index] == _NO_ROOM).sum())
        fleet, position = self._slots, 0
        while True:
            position, need = run(fleet.records, fleet.due, slots, rows, fates, order, position, self._clock)
            if need == Need.NOTHING:
                break
            row = rows[order[position]]
            self._attend(Need(need), int(slots[row["series"]]), row, result)
            position += need <= Need.NEW_NORMAL
        for slot in newcomers:
            if not fleet.records[slot]["intake"]["received"]:  # all refused: it would never fall silent
                self.drop(self._unit(fleet.keys[slot]), None)
        result.rows = rows[fates == Fate.SCORED] if fates.any() else rows
        for fate, count in enumerate(np.bincount(fates).tolist()):
            if fate > Fate.UNRATED:
                result.refused[Fate(fate).name.lower()] += count
        result.refused = +result.refused
        result.retired = [key for key in result.retired if not self.holds(key)]  # the others woke

    def _attend(self, need: Need, slot: int, row: np.void, result: Result) -> None:
        if need == Need.PLUGIN:
            vote = self._plugins.vote(self._slots.keys[slot], float(row["score"]), result.refits)
            self._slots.records[slot]["evidence"]["plugin"] = vote
            return
        case, time = self._case(slot, result), int(row["time"])
        match need:
            case Need.FIRED:
                case.fire(row)
            case Need.RECOVERED | Need.NEW_NORMAL:
                case.resolve(row, "recovered" if need == Need.RECOVERED else "new_normal")
            case Need.SILENCE if case.series["retired"]:  # for so long that it would have been forgotten
                case.resolve_all(int(self._slots.due[slot]), "data_stopped")
                self._begin(
                    slot, first_kind(split_key(case.key)[0], case.series["intake"]["kind"] == Kind.COUNTER)
                )
            case Need.SILENCE:
                self._fall_silent(slot, result)
            case Need.WAKING:
                case.wake(time)
                self._slots.due[slot] = FOREVER
            case Need.SCHEDULE if not case.contradicts_policy():
                case.follow_schedule(time)
            case Need.SCHEDULE | Need.NEW_KIND:
                case.resolve_all(time, "new_normal")
                self._begin(slot, case.series["intake"]["kind"])
            case Need.NEW_STEP:
                case.adopt_step()
            case Need.REFIT:
                case.consider_refit(time, self._settings)

    def _fall_silent(self, slot: int, result: Result) -> None:
        case = self._case(slot, result)
        case.fall_silent(int(self._slots.due[slot]))
        self._slots.due[slot] = next_due(case.series)

    def _slots_for(self, batch: Batch, result: Result) -> tuple[np.ndarray, list[int]]:
        """The slot of each of the batch's keys, or a negative reason; and the slots that are new."""
        known = self._slots.slot_of.get
        slots = np.array([known(key, _NOT_OURS) for key in batch.keys], np.int64)
        if slots.min() >= 0:
            return slots, []
        unknown = np.flatnonzero((slots < 0) & (np.bincount(batch.index, minlength=len(slots)) > 0))
        evictable = self._evictable(slots)
        for i in unknown.tolist():
            slots[i] = self._admit(batch.keys[i], batch.keys[i] in batch.counters, evictable, result)
        return slots, [slot for slot in slots[unknown].tolist() if slot >= 0]

    def _admit(self, key: str, counter: bool, evictable: Iterator[int], result: Result) -> int:
        limit = self._settings.limits.series
        if key in self._passed_over:
            return _NOT_OURS
        if not any(map(self._owns, self.units_of(key))):
            if len(self._passed_over) >= limit:
                self._passed_over.clear()
            self._passed_over.add(key)
            return _NOT_OURS
        if len(self._slots.slot_of) >= limit:
            idle = next(evictable, None)
            if idle is None:
                return _NO_ROOM
            result.extend(self.drop(self._unit(self._slots.keys[idle]), None))
        slot = self._slots.add(key)
        self._begin(slot, first_kind(split_key(key)[0], counter))
        return slot

    def _evictable(self, in_use: np.ndarray) -> Iterator[int]:
        """Silent series with no open alert, the longest silent first. Searched only if one is asked for."""
        records = self._slots.records
        idle = np.setdiff1d(np.flatnonzero(records["retired"] & ~records["silence"]["firing"]), in_use)
        yield from idle[np.argsort(records["heard"][idle], kind="stable")].tolist()

    def _begin(self, slot: int, kind: int) -> None:
        """Make a slot's record that of a series never seen."""
        key = self._slots.keys[slot]
        self._slots.clear(slot)
        self._plugins.forget(key)
        series = self._slots.records[slot]
        series["seed"], series["check_at"], series["asked_at"] = seed_of(key), FOREVER, NEVER
        series["intake"]["kind"] = kind
        self._adopt_policy(slot)

    def _adopt_policy(self, slot: int) -> None:
        case = self._case(slot, Result())
        case.adopt_policy(self._settings)
        series = case.series
        series["rule"]["plugged"] = self._plugins.configure(case.key, case.policy.plugins, series["seed"])
        series["evidence"]["plugin"] = 0
        if series["intake"]["received"]:
            self._slots.due[slot] = next_due(series)

    def _case(self, slot: int, result: Result) -> Case:
        key = self._slots.keys[slot]
        return Case(key, self._slots.records[slot], self._policy(key), result)

    def _policy(self, key: str) -> Policy:
        rules = self._settings.rules
        return policy_for(rules, *split_key(key)) if rules else _NO_POLICY

    def _unit(self, key: str) -> str:
        return f"{self.kind}:{key}"


def _key(unit: str) -> str:
    return unit.partition(":")[2]
