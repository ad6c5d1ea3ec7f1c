"""All single series: what their compiled loop needs from Python."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.clock import NEVER
from monitor.core.scores import Description, Result
from monitor.detectors.lof import UNKNOWN
from monitor.engine.plugins import Plugins
from monitor.engine.runtime.schedule import FOREVER, period_at
from monitor.engine.runtime.single import SinglePool
from monitor.engine.runtime.table import seed_of
from monitor.engine.series import refit
from monitor.engine.series.explain import explain
from monitor.engine.series.fitting import periods
from monitor.engine.series.history import grid_of, lay_grid
from monitor.engine.series.loop import NEW_STEP, PLUGIN, run
from monitor.engine.series.state import SERIES
from monitor.engine.series.tails import clear_tails


class SeriesPool(SinglePool):
    kind, layout = "series", SERIES
    run = staticmethod(run)

    def __init__(self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True) -> None:
        super().__init__(settings, owns)
        self._plugins = Plugins()

    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        return not policy.ignore and not policy.is_categorical(labels)

    def begin(self, slot: int) -> None:
        series = self.records[slot]
        series["seed"], series["check_at"], series["asked_at"] = seed_of(self.keys[slot]), FOREVER, NEVER
        series["memory"]["k_distances"] = UNKNOWN

    def clear(self, slot: int) -> None:
        super().clear(slot)
        self._plugins.forget(slot)

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        series, detectors = self.records[slot], self.settings.detectors
        rule = series["rule"]
        rule["use_lof"], rule["use_forest"] = "lof" in detectors, "iforest" in detectors
        rule["use_features"] = "features" in detectors
        rule["plugged"] = self._plugins.configure(slot, self.keys[slot], policy.plugins)
        series["evidence"] = 0  # or a detector that is now off would keep its last verdict
        if series["intake"]["received"]:  # a new time zone must not shift the seasons already learned
            offset = period_at(policy, int(series["intake"]["last_time"])).offset
            series["history"]["origin"] += offset - rule["offset"]
            rule["offset"] = offset

    def attend(self, need: int, slot: int, row: np.void, result: Result) -> None:
        series = self.records[slot]
        if need == PLUGIN:
            series["evidence"]["plugin"] = self._plugins.vote(slot, float(row["score"]), result.refits)
        elif need == NEW_STEP:
            _adopt_step(series)
        else:
            seasons = self.policy(slot).seasons if "season" in self.settings.detectors else ()
            if cause := refit.check(series, int(row["time"]), seasons):
                result.refits[f"stl_{cause}"] += 1

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        return explain(self.keys[slot], self.records[slot], row)

    def description(self, slot: int) -> Description:
        series = self.records[slot]
        history = series["history"]
        grid = grid_of(history["coarse"])
        return replace(
            super().description(slot),
            seasons=periods(series["model"]),
            history_time=grid.moments + history["origin"] - series["rule"]["offset"],
            history_value=grid.values + history["anchor"],
        )

    def extra(self, slot: int) -> Any:
        return self._plugins.dump(slot)

    def restore(self, slot: int, extra: Any) -> None:
        self._plugins.load(slot, extra)


def _adopt_step(series: np.void) -> None:
    """The step has been found, or has changed. What was learned of the noise holds for one step only."""
    intake = series["intake"]
    time, changed = int(intake["last_time"]), bool(series["history"]["coarse"]["width"])
    local = time + int(series["rule"]["offset"])
    lay_grid(series["history"], int(intake["step"]), local, float(series["trackers"]["last_value"]))
    series["new_step"] = False
    if changed:
        clear_tails(series["tails"])
        refit.start_over(series)
    else:
        refit.plan(series, time)
