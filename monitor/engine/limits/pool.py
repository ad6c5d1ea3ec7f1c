"""All series that have a limit. Each has two incidents of the kind `limit`: the forecast and the crossing."""

import math
from typing import Any, ClassVar

import numpy as np

from monitor.config.rules import Limit, Policy
from monitor.core.batch import Batch
from monitor.core.clock import in_words, to_datetime
from monitor.core.counters import is_counter
from monitor.core.events import Resolution
from monitor.core.scores import Result
from monitor.core.series import split_key
from monitor.core.text import figures
from monitor.engine.limits.loop import HAS_SIZE, LIMITED, PAUSED, run
from monitor.engine.runtime.incidents import Change
from monitor.engine.runtime.single import SinglePool
from monitor.engine.runtime.table import Alarm


class LimitPool(SinglePool):
    kind, layout = "limit", LIMITED
    incidents: ClassVar[dict[str, Alarm]] = {
        "incident": Alarm("limit", "critical", "crossed"),
        "forecast": Alarm("limit", "warning", "forecast"),
    }
    run = staticmethod(run)

    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        return bool(policy.limit) and not policy.ignore

    def units_of(self, key: str) -> list[str]:
        return super().units_of(self._limited(key))

    def process(self, batch: Batch) -> Result:
        return _alerts_in(super().process(batch))

    def score(self, batch: Batch, result: Result) -> None:
        """Most series have no limit, and must cost next to nothing here."""
        others = np.fromiter(map(self._passed_over.__contains__, batch.keys), np.bool_, len(batch.keys))
        if not others.all() and len(ours := self._with_sizes(batch.take(~others[batch.index]))):
            super().score(ours, result)
            result.rows = result.rows[:0]

    def drop(self, key: str, how: Resolution | None) -> Result:
        return _alerts_in(super().drop(key, how))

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
        owners = list(map(self._limited, batch.keys))
        if owners == batch.keys:
            return batch
        numbers: dict[str, int] = {}
        index = np.array([numbers.setdefault(key, len(numbers)) for key in owners], np.int32)[batch.index]
        marks = np.array([owner != key for owner, key in zip(owners, batch.keys, strict=True)])[batch.index]
        values = np.where(marks, HAS_SIZE, batch.value)
        marked = Batch(list(numbers), index, batch.time, values, batch.clock, batch.counters)
        return marked.take(~marks | (batch.value > 0))

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        rule, limit = self.records[slot]["rule"], policy.limit or Limit()
        rule["min"], rule["max"], rule["ahead"] = limit.min, limit.max, limit.ahead

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        series = self.records[slot]
        upward = row["value"] >= series["rule"]["max"]
        value, limit = self._figures(slot, row, upward)
        beyond = "at" if value == limit else "above" if upward else "below"
        return {
            "summary": f"Limit reached: {self.keys[slot]} is {value}, {beyond} its limit of {limit}.",
            "reaches_at": to_datetime(series["incident"]["starts_at"]),
        }

    def report(self, slot: int, change: int, row: np.void, result: Result) -> None:
        series, time = self.records[slot], int(row["time"])
        numbers = {"value": row["value"], "lower": series["rule"]["min"], "upper": series["rule"]["max"]}
        seen: dict[str, Any] = {name: float(size) for name, size in numbers.items() if math.isfinite(size)}
        if series["crossing_change"] == Change.FIRED:
            self.announce(slot, "incident", time, None, result, **seen, **self.explain(slot, row))
        elif series["crossing_change"]:
            self.announce(slot, "incident", time, "recovered", result, **seen)
        if series["forecast_change"] == Change.FIRED:
            self.announce(slot, "forecast", time, None, result, **seen, **self._explain_forecast(slot, row))
        elif series["forecast_change"]:
            summary = f"{self.keys[slot]} is no longer heading for its limit."
            self.announce(slot, "forecast", time, "recovered", result, summary=summary, **seen)

    def _explain_forecast(self, slot: int, row: np.void) -> dict[str, Any]:
        series = self.records[slot]
        value, limit = self._figures(slot, row, series["upward"])
        opening = f"Limit ahead: {self.keys[slot]} is {value}"
        trend, reaches_at = "rising" if series["upward"] else "falling", int(series["told_at"])
        if reaches_at == PAUSED:
            return {"summary": f"{opening}. For now it is not {trend} towards {limit}."}
        left = in_words(reaches_at - int(row["time"]))
        return {
            "summary": f"{opening} and {trend}. It will reach {limit} in about {left}.",
            "reaches_at": to_datetime(reaches_at),
        }

    def _figures(self, slot: int, row: np.void, upward: bool) -> list[str]:
        series = self.records[slot]
        texts = figures(float(row["value"]), float(series["rule"]["max" if upward else "min"]))
        return [text + "/s" * is_counter(series["intake"]) for text in texts]


def _alerts_in(result: Result) -> Result:
    """A series' rows, refusals and comings and goings are its own unit's to report."""
    return Result(events=result.events, dropped=result.dropped, failed=result.failed)
