"""All series that have a limit. Each has two incidents of the kind `limit`: the forecast and the crossing."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from monitor.config.rules import Limit, Policy
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.clock import in_words, to_datetime
from monitor.core.counters import is_counter
from monitor.core.events import Kind, Resolution, incident_id
from monitor.core.memo import Memo
from monitor.core.scores import Result
from monitor.core.series import split_key
from monitor.engine.limits.loop import HAS_SIZE, LIMITED, PAUSED, run
from monitor.engine.runtime import alerts
from monitor.engine.runtime.incidents import Change, close_incident
from monitor.engine.runtime.single import SinglePool

_MEMO_BYTES = 16 << 20


class LimitPool(SinglePool):
    kind, layout, has_rows = "limit", LIMITED, False
    incidents: ClassVar[dict[Kind, str]] = {"limit": "incident"}
    run = staticmethod(run)

    def __init__(self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True) -> None:
        super().__init__(settings, owns)
        self._owners = Memo(self._limited, _MEMO_BYTES)

    def reconfigure(self, settings: Settings) -> Result:
        self._owners.clear()
        return super().reconfigure(settings)

    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        return bool(policy.limit) and not policy.ignore

    def units_of(self, key: str) -> list[str]:
        return super().units_of(self._limited(key))

    def process(self, batch: Batch) -> Result:
        """Most series have no limit, and must cost next to nothing here."""
        others = np.fromiter(map(self._passed_over.__contains__, batch.keys), np.bool_, len(batch.keys))
        if others.all():
            return super().process(Batch.tick(batch.clock))
        return super().process(self._with_sizes(batch.take(~others[batch.index])))

    def _limited(self, key: str) -> str:
        """The series that this one is the size of. Otherwise itself."""
        name, brace, labels = key.partition("{")
        if sized := self.settings.policies.sized.get(name):
            policy = self.settings.policies.of(sized, split_key(key)[1])
            if policy.limit and policy.limit.size == name and not policy.ignore:
                return sized + brace + labels
        return key

    def _with_sizes(self, batch: Batch) -> Batch:
        """A size above 0 becomes a point of its limited series, with the value `HAS_SIZE`."""
        names = self.settings.policies.sized
        sizes = np.array([key.partition("{")[0] in names for key in batch.keys], np.bool_)
        if not sizes.any():
            return batch
        keys, numbers = list(batch.keys), {key: number for number, key in enumerate(batch.keys)}
        owners = np.arange(len(keys), dtype=np.int32)
        for number in np.flatnonzero(sizes).tolist():
            owners[number] = numbers.setdefault(self._owners[keys[number]], len(numbers))
        marks = (owners != np.arange(len(keys)))[batch.index]
        marked = Batch(list(numbers), owners[batch.index], batch.time, np.where(marks, HAS_SIZE, batch.value))
        return dataclasses.replace(marked, counters=batch.counters).take(
            ~marks | (batch.value > 0), batch.clock
        )

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        rule, limit = self.records[slot]["rule"], policy.limit or Limit()
        rule["min"], rule["max"], rule["ahead"] = limit.min, limit.max, limit.ahead

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        series = self.records[slot]
        upward = row["value"] >= series["rule"]["max"]
        value, limit = self._figures(slot, row, upward)
        beyond = "at" if value == limit else "above" if upward else "below"
        return self._readings(slot, row) | {
            "summary": f"Limit reached: {self.keys[slot]} is {value}, {beyond} its limit of {limit}.",
            "shape": "crossed",
            "reaches_at": to_datetime(series["incident"]["starts_at"]),
        }

    def report(self, slot: int, change: int, row: np.void, result: Result) -> None:
        series, time = self.records[slot], int(row["time"])
        if series["crossing_change"] == Change.FIRED:
            self.fire(slot, "limit", time, result, **self.explain(slot, row))
        elif series["crossing_change"]:
            self._end(slot, "limit", time, "recovered", result, shape="crossed", **self._readings(slot, row))
        if series["forecast_change"] == Change.FIRED:
            self._warn(slot, row, result)
        elif series["forecast_change"]:
            summary = f"{self.keys[slot]} is no longer heading for its limit."
            self._end_warning(slot, time, "recovered", result, summary=summary, **self._readings(slot, row))

    def policy(self, slot: int) -> Policy:
        """For the crossing. A forecast is only a warning, unless a rule says otherwise."""
        policy = super().policy(slot)
        return policy if policy.severity else replace(policy, severity="critical")

    def resolve(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        super().resolve(slot, at, resolution, result)
        if self.records[slot]["forecast"]["firing"]:
            self._end_warning(slot, at, resolution, result)
        close_incident(self.records[slot]["forecast"])

    def open_incidents(self) -> Iterator[str]:
        yield from super().open_incidents()
        forecasts = self.records["forecast"]
        for slot in np.flatnonzero(forecasts["firing"]).tolist():
            yield incident_id("limit", self.keys[slot], int(forecasts["starts_at"][slot]))

    def _warn(self, slot: int, row: np.void, result: Result) -> None:
        series, key, time = self.records[slot], self.keys[slot], int(row["time"])
        value, limit = self._figures(slot, row, series["upward"])
        evidence = self._readings(slot, row) | {"shape": "forecast"}
        trend, reaches_at = "rising" if series["upward"] else "falling", int(series["told_at"])
        if reaches_at == PAUSED:
            evidence["summary"] = f"Limit ahead: {key} is {value}. For now it is not {trend} towards {limit}."
        else:
            left, evidence["reaches_at"] = in_words(reaches_at - time), to_datetime(reaches_at)
            evidence["summary"] = (
                f"Limit ahead: {key} is {value} and {trend}. It will reach {limit} in about {left}."
            )
        policy = super().policy(slot)
        result.events.append(alerts.firing("limit", key, policy, series["forecast"], time, **evidence))

    def _end_warning(self, slot: int, at: int, how: Resolution, result: Result, **seen: Any) -> None:
        key, policy, forecast = self.keys[slot], self.policy(slot), self.records[slot]["forecast"]
        result.events.append(
            alerts.resolved("limit", key, policy, forecast, at, how, shape="forecast", **seen)
        )

    def _figures(self, slot: int, row: np.void, upward: bool) -> list[str]:
        series = self.records[slot]
        figures = alerts.figures(float(row["value"]), float(series["rule"]["max" if upward else "min"]))
        return [figure + "/s" * is_counter(series["intake"]) for figure in figures]

    def _readings(self, slot: int, row: np.void) -> dict[str, Any]:
        rule = self.records[slot]["rule"]
        numbers = {"value": row["value"], "lower": rule["min"], "upper": rule["max"]}
        return {name: float(number) for name, number in numbers.items() if math.isfinite(number)}
