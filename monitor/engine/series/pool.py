"""All single series: runs the compiled loop, and does for it what needs Python."""

from collections.abc import Callable, Iterator

import numpy as np

from monitor.config.rules import MinDeviation, Policy, ValidRange, policy_for
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import NEVER, format_duration
from monitor.core.counters import Kind, first_kind, is_counter
from monitor.core.events import Resolution, incident_id
from monitor.core.scores import SCORE, Description, Result
from monitor.core.series import split_key
from monitor.engine import alerts
from monitor.engine.incidents import close_incident
from monitor.engine.plugins import Plugins
from monitor.engine.schedule import FOREVER, period_at
from monitor.engine.series import refit
from monitor.engine.series.explain import explain
from monitor.engine.series.history import lay_grid, unrolled
from monitor.engine.series.loop import Fate, Need, next_due, run
from monitor.engine.series.state import LAYOUT_VERSION, SERIES
from monitor.engine.series.tails import clear_tails
from monitor.engine.slots import Slots, seed_of

_NOT_OURS, _NO_ROOM = -1, -2
_DIRECTIONS = {"up": 1, "down": -1}
_INCIDENTS = {"anomaly": "incident", "no_data": "silence"}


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
        return [] if policy.ignore or policy.is_categorical(split_key(key)[1]) else [f"{self.kind}:{key}"]

    def units(self) -> list[str]:
        return [f"{self.kind}:{key}" for key in self._slots.slot_of]

    def holds(self, key: str) -> bool:
        return key in self._slots.slot_of

    def process(self, batch: Batch) -> Result:
        result = Result(keys=batch.keys)
        if len(batch):
            self._score(batch, result)
        self._clock = max(self._clock, batch.clock)
        for slot in np.flatnonzero(self._slots.due < self._clock).tolist():
            while self._slots.due[slot] < self._clock:
                if self._notice_silence(slot, result):
                    result.extend(self.drop(f"{self.kind}:{self._slots.keys[slot]}", "data_stopped"))
        return result

    def dump(self, unit: str) -> bytes:
        return self._slots.dump(_key(unit))

    def load(self, unit: str, state: bytes) -> None:
        self._apply_policy(self._slots.load(_key(unit), state))

    def drop(self, unit: str, resolution: Resolution | None) -> Result:
        key = _key(unit)
        if key not in self._slots.slot_of:
            return Result()
        result = Result(retired=[key], dropped=[unit])
        if resolution:
            slot = self._slots.slot_of[key]
            self._resolve_all(slot, self._end_of(slot), resolution, result)
        self._slots.remove(key)
        self._plugins.forget(key)
        return result

    def reconfigure(self, settings: Settings) -> Result:
        self._settings, result = settings, Result()
        self._passed_over.clear()
        for key, slot in list(self._slots.slot_of.items()):
            if self.units_of(key):
                self._apply_policy(slot)
            else:
                result.extend(self.drop(f"{self.kind}:{key}", "data_stopped"))
        return result

    def open_incidents(self) -> Iterator[str]:
        for kind, field in _INCIDENTS.items():
            incidents = self._slots.records[field]
            for slot in np.flatnonzero(incidents["firing"]).tolist():
                yield incident_id(kind, self._slots.keys[slot], int(incidents["starts_at"][slot]))

    def describe(self, key: str) -> Description | None:
        if key not in self._slots.slot_of:
            return None
        series = self._slots.records[self._slots.slot_of[key]]
        history = series["history"]
        first, values = unrolled(history["coarse"]) if history["coarse"]["width"] else (0, np.empty(0))
        centres = ((first + np.arange(len(values)) + 0.5) * history["coarse"]["width"]).astype(np.int64)
        return Description(
            step=int(series["intake"]["step"]),
            seasons=refit.periods(series["model"]),
            counter=bool(is_counter(series["intake"])),
            points=int(series["intake"]["received"]),
            history_time=centres + history["origin"] - series["rule"]["offset"],
            history_value=values + history["anchor"],
        )

    def _score(self, batch: Batch, result: Result) -> None:
        slots = self._slots_for(batch, result)
        rows = np.zeros(len(batch), SCORE)
        rows["series"], rows["time"], rows["value"] = batch.index, batch.time, batch.value
        fates = np.full(len(batch), Fate.UNRATED, np.uint8)
        # One series after another, so that each record stays in the processor's cache.
        order = np.argsort(batch.index, kind="stable")
        if slots.min() < 0:
            order = order[slots[batch.index[order]] >= 0]
            result.refused["series_limit"] += int((slots[batch.index] == _NO_ROOM).sum())
        position = 0
        while True:
            position, need = run(
                self._slots.records, self._slots.due, slots, rows, fates, order, position, self._clock
            )
            if need == Need.NOTHING:
                break
            row = rows[order[position]]
            self._attend(Need(need), int(slots[row["series"]]), row, result)
            position += need <= Need.NEW_NORMAL
        result.rows = rows[fates == Fate.SCORED] if fates.any() else rows
        for fate, count in enumerate(np.bincount(fates).tolist()):
            if fate > Fate.UNRATED:
                result.refused[Fate(fate).name.lower()] += count
        result.refused = +result.refused
        result.retired = [key for key in result.retired if key not in self._slots.slot_of]  # the rest woke

    def _slots_for(self, batch: Batch, result: Result) -> np.ndarray:
        known = self._slots.slot_of.get
        slots = np.array([known(key, _NOT_OURS) for key in batch.keys], np.int64)
        if slots.min() < 0:
            used = np.bincount(batch.index[np.isfinite(batch.value)], minlength=len(slots)) > 0
            evictable = self._evictable(slots)
            for i in np.flatnonzero((slots < 0) & used).tolist():
                slots[i] = self._admit(batch.keys[i], batch.keys[i] in batch.counters, evictable, result)
        return slots

    def _admit(self, key: str, counter: bool, evictable: Iterator[int], result: Result) -> int:
        if key in self._passed_over:
            return _NOT_OURS
        if not any(map(self._owns, self.units_of(key))):
            if len(self._passed_over) >= self._settings.limits.series:
                self._passed_over.clear()
            self._passed_over.add(key)
            return _NOT_OURS
        if len(self._slots.slot_of) >= self._settings.limits.series:
            idle = next(evictable, None)
            if idle is None:
                return _NO_ROOM
            result.extend(self.drop(f"{self.kind}:{self._slots.keys[idle]}", None))
        slot = self._slots.add(key)
        self._begin(slot, first_kind(split_key(key)[0], counter))
        return slot

    def _evictable(self, in_use: np.ndarray) -> Iterator[int]:
        """Silent series with no open alert, the longest silent first."""
        records = self._slots.records
        idle = np.setdiff1d(np.flatnonzero(records["retired"] & ~records["silence"]["firing"]), in_use)
        idle = idle[np.argsort(records["heard"][idle], kind="stable")].tolist()
        del records  # the array may move while this generator waits
        yield from idle

    def _begin(self, slot: int, kind: int) -> None:
        """Make a slot's record that of a series never seen."""
        self._slots.clear(slot)
        self._plugins.forget(self._slots.keys[slot])
        series = self._slots.records[slot]
        series["seed"], series["check_at"], series["asked_at"] = (
            seed_of(self._slots.keys[slot]),
            FOREVER,
            NEVER,
        )
        series["intake"]["kind"] = kind
        self._apply_policy(slot)

    def _policy(self, key: str) -> Policy:
        rules = self._settings.rules
        return policy_for(rules, *split_key(key)) if rules else Policy()

    def _apply_policy(self, slot: int) -> None:
        series, policy = self._slots.records[slot], self._policy(self._slots.keys[slot])
        rule, detectors = series["rule"], self._settings.detectors
        least, valid = policy.min_deviation or MinDeviation(), policy.valid_range or ValidRange()
        rule["sensitivity"] = self._settings.sensitivity * (policy.sensitivity or 1.0)
        rule["min_absolute"], rule["min_relative"] = least.absolute, least.relative
        rule["lowest"], rule["highest"] = valid.min, valid.max
        rule["hold"], rule["no_data"] = policy.hold or 0, policy.no_data or 0
        rule["direction"] = _DIRECTIONS.get(policy.direction or "", 0)
        rule["until"] = NEVER
        rule["plugged"] = self._plugins.configure(self._slots.keys[slot], policy.plugins, series["seed"])
        series["evidence"]["plugin"] = 0
        rule["use_lof"], rule["use_forest"] = "lof" in detectors, "iforest" in detectors
        rule["use_features"] = "features" in detectors
        if series["intake"]["received"]:
            self._slots.due[slot] = next_due(series)

    def _attend(self, need: Need, slot: int, row: np.void, result: Result) -> None:
        series, key, time = self._slots.records[slot], self._slots.keys[slot], int(row["time"])
        if need == Need.PLUGIN:
            series["evidence"]["plugin"] = self._plugins.vote(key, float(row["score"]), result.refits)
            return
        policy = self._policy(key)
        match need:
            case Need.FIRED:
                evidence = alerts.readings(row) | explain(key, series, row)
                result.events.append(
                    alerts.firing("anomaly", key, policy, series["incident"], time, **evidence)
                )
            case Need.RECOVERED | Need.NEW_NORMAL:
                resolution: Resolution = "recovered" if need == Need.RECOVERED else "new_normal"
                incident = series["incident"]
                result.events.append(
                    alerts.resolved(
                        "anomaly", key, policy, incident, time, resolution, **alerts.readings(row)
                    )
                )
            case Need.SILENCE:
                if self._notice_silence(slot, result):
                    self._resolve_all(slot, int(self._slots.due[slot]), "data_stopped", result)
                    kind = series["intake"]["kind"]
                    self._begin(slot, kind if kind in (Kind.COUNTER, Kind.NAMED_COUNTER) else Kind.UNDECIDED)
            case Need.WAKING:
                series["silence"]["calm_since"] = time
                self._resolve_all(slot, time, "recovered", result)
                series["retired"], self._slots.due[slot] = False, FOREVER
            case Need.SCHEDULE:
                rule, intake = series["rule"], series["intake"]
                if policy.type:
                    declared = Kind.COUNTER if policy.type == "counter" else Kind.GAUGE
                    if is_counter(intake) != (declared == Kind.COUNTER):
                        self._resolve_all(slot, time, "new_normal", result)
                        self._begin(slot, declared)
                    intake["kind"] = declared
                rule["offset"], rule["muted"], rule["until"] = period_at(policy, time)
            case Need.NEW_KIND:
                self._resolve_all(slot, time, "new_normal", result)
                self._begin(slot, series["intake"]["kind"])
            case Need.NEW_STEP:
                self._adopt_step(series)
            case Need.REFIT:
                seasons = policy.seasons if "season" in self._settings.detectors else ()
                if cause := refit.check(series, time, seasons):
                    result.refits[f"stl_{cause}"] += 1

    @staticmethod
    def _adopt_step(series: np.void) -> None:
        intake = series["intake"]
        if series["history"]["coarse"]["width"]:
            clear_tails(series["tails"])
        local = int(intake["last_time"] + series["rule"]["offset"])
        lay_grid(series["history"], int(intake["step"]), local, float(series["trackers"]["last_value"]))
        refit.start_over(series["model"])
        series["fitted_at"] = NEVER
        series["new_step"], series["check_at"] = False, intake["last_time"]

    def _notice_silence(self, slot: int, result: Result) -> bool:
        """Retire a series that has gone silent. True if it was retired already, and its time is up."""
        series, key, at = self._slots.records[slot], self._slots.keys[slot], int(self._slots.due[slot])
        if series["retired"]:
            return True
        policy = self._policy(key)
        period = period_at(policy, at)
        if period.muted:  # its patience starts again when the window ends
            series["heard"] = period.until
        else:
            if policy.no_data or (series["incident"]["firing"] and policy.no_data is None):
                self._resolve_all(slot, at, "data_stopped", result)
                silence, last = series["silence"], int(series["intake"]["last_time"])
                silence["starts_at"], silence["firing"] = last, True
                summary = f"No data: {key} has sent nothing for {format_duration(round(at - last, -3))}."
                result.events.append(alerts.firing("no_data", key, policy, silence, at, summary=summary))
            else:
                self._resolve_all(slot, at, "data_stopped", result)
            series["retired"] = True
            result.retired.append(key)
        self._slots.due[slot] = next_due(series)
        return False

    def _end_of(self, slot: int) -> int:
        """The time to give an incident that ends because its series is forgotten."""
        return max(
            int(self._slots.records[slot]["intake"]["last_time"]),
            min(self._clock, int(self._slots.due[slot])),
        )

    def _resolve_all(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        series, key = self._slots.records[slot], self._slots.keys[slot]
        for kind, field in _INCIDENTS.items():
            if series[field]["firing"]:
                result.events.append(
                    alerts.resolved(kind, key, self._policy(key), series[field], at, resolution)
                )
            close_incident(series[field])


def _key(unit: str) -> str:
    return unit.partition(":")[2]
