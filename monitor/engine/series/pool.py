"""All single series: what their compiled loop needs from Python."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.clock import DAY, NEVER
from monitor.core.scores import Description, Result
from monitor.engine.plugins import Plugins
from monitor.engine.runtime.saving import Saved
from monitor.engine.runtime.schedule import period_at
from monitor.engine.runtime.single import SinglePool
from monitor.engine.runtime.table import seed_of
from monitor.engine.series import planning, rehearsal
from monitor.engine.series.describe import past_and_future
from monitor.engine.series.explain import explain
from monitor.engine.series.forecast.history import lay_grid
from monitor.engine.series.forecast.seasons import Seasons
from monitor.engine.series.loop import NEW_STEP, PLUGIN, run
from monitor.engine.series.migration import from_version_1, from_version_2
from monitor.engine.series.signals import score
from monitor.engine.series.signals.units import reset_yardsticks
from monitor.engine.series.state import SERIES


class SeriesPool(SinglePool):
    kind, layout, version = "series", SERIES, 3
    run = staticmethod(run)

    def __init__(self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True) -> None:
        super().__init__(settings, owns)
        self._plugins = Plugins()
        rehearsal.begin()

    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        return not policy.ignore and not policy.is_categorical(labels)

    def begin(self, slot: int) -> None:
        series = self.records[slot]
        series["seed"], series["asked_at"] = seed_of(self.keys[slot]), NEVER
        series["level"]["moved_at"] = NEVER
        reset_yardsticks(series)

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
        if not rule["plugged"]:
            series["evidence"]["scores"][score.PLUGIN] = 0
        if series["intake"]["received"]:  # a new time zone must not shift the seasons already learned
            offset = period_at(policy, int(series["intake"]["last_time"])).offset
            series["history"]["origin"] += offset - rule["offset"]
            rule["offset"] = offset

    def attend(self, need: int, slot: int, row: np.void, result: Result) -> None:
        series = self.records[slot]
        if need == PLUGIN:
            series["evidence"]["scores"][score.PLUGIN] = self._plugins.vote(
                slot, float(row["score"]), result.refits
            )
        elif need == NEW_STEP:
            self._adopt_step(slot)
        else:
            result.refits.update(
                stl=int(self._plan(slot, int(row["time"]))), forest=int(series["new_forests"])
            )
            series["new_forests"] = 0

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        return explain(self.keys[slot], self.records[slot], row)

    def description(self, slot: int) -> Description:
        return replace(super().description(slot), **past_and_future(self.records[slot], self._seasons(slot)))

    def migrate(self, slot: int, saved: Saved) -> None:
        series, old = self.records[slot], saved.arrays["records"].array()[0]
        if saved.version == 2:
            from_version_2(series, old)
            return
        from_version_1(series, old)
        if series["warm_points"]:
            for _ in range(3):  # a cycle is trusted once its fits agree, and the release had trusted this one
                series["plan"]["end"] = series["plan"]["made"] = 0
                self._plan(slot, int(series["intake"]["last_time"]))
                if not (old["model"]["short"]["period"] or old["model"]["long"]["period"] % DAY):
                    break

    def extra(self, slot: int) -> Any:
        return self._plugins.dump(slot)

    def restore(self, slot: int, extra: Any) -> None:
        self._plugins.load(slot, extra)

    def _seasons(self, slot: int) -> Seasons:
        return self.policy(slot).seasons if "season" in self.settings.detectors else ()

    def _plan(self, slot: int, time: int) -> bool:
        series = self.records[slot]
        moment = time + int(series["rule"]["offset"] - series["history"]["origin"])
        rehearsal.finish()
        return planning.make_plan(series, moment, self._seasons(slot))

    def _adopt_step(self, slot: int) -> None:
        """The step has been found, or has changed. What was learned of the noise holds for one step only."""
        series = self.records[slot]
        history, plan, time = series["history"], series["plan"], int(series["intake"]["last_time"])
        if history["means"]["width"]:
            series["warm_points"] = 0
            reset_yardsticks(series)
        elif len(first := series["first_residuals"][: series["warm_points"]]):  # the very first may be absurd
            centre = np.median(first)
            for ring in (
                "minutes",
                "means",
                "extremes",
                "months",
            ):  # so that rounding does not depend on the unit
                history[ring]["unit"] = np.median(np.abs(first - centre))
            history["anchor"], plan["level"], first[:] = (
                history["anchor"] + centre,
                plan["level"] + centre,
                first - centre,
            )
        lay_grid(history, int(series["intake"]["step"]), time + int(series["rule"]["offset"]))
        series["new_step"], plan["due"] = (
            False,
            planning.young_due(series, time + int(series["rule"]["offset"])),
        )
        if plan["made"]:
            plan["end"] = plan["made"] = 0
            self._plan(slot, time)
