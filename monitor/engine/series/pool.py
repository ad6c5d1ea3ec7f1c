"""All single series: what their compiled loop needs from Python."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.clock import DAY, NEVER
from monitor.core.scores import Description, Result
from monitor.engine.plugins import Ensemble
from monitor.engine.runtime.incidents import Change
from monitor.engine.runtime.policy import period_at
from monitor.engine.runtime.saving import Saved
from monitor.engine.runtime.single import SinglePool
from monitor.engine.runtime.table import seed_of
from monitor.engine.scoring.combiner import Combiner, trained
from monitor.engine.series import migration, planning, rehearsal
from monitor.engine.series.explain import explain, past_and_future
from monitor.engine.series.forecast.history import RINGS, lay_grid
from monitor.engine.series.judge import fill_windows
from monitor.engine.series.loop import NEW_STEP, PLUGIN, run
from monitor.engine.series.planning import Outlook
from monitor.engine.series.state import SERIES, WARM_UP
from monitor.engine.traces import sketch_of


class SeriesPool(SinglePool):
    kind, layout, version = "series", SERIES, 4

    def __init__(self, settings: Settings, owns: Callable[[str], bool] = lambda unit: True) -> None:
        super().__init__(settings, owns)
        self._plugins: dict[int, Ensemble] = {}
        self.combiner = Combiner.of(trained("series"), settings.detectors)
        rehearsal.begin()

    def reconfigure(self, settings: Settings) -> Result:
        self.combiner = Combiner.of(trained("series"), settings.detectors)
        return super().reconfigure(settings)

    def run(self, *arguments: Any) -> tuple[int, int]:
        return run(*self.combiner, *arguments)

    def selects(self, policy: Policy, labels: dict[str, str]) -> bool:
        return not policy.ignore and not policy.is_categorical(labels)

    def begin(self, slot: int) -> None:
        series = self.records[slot]
        series["seed"], series["asked_at"] = seed_of(self.keys[slot]), NEVER
        series["level"]["moved_at"] = NEVER

    def clear(self, slot: int) -> None:
        super().clear(slot)
        self._plugins.pop(slot, None)

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        series, detectors = self.records[slot], self.settings.detectors
        rule = series["rule"]
        rule["use_features"] = "features" in detectors
        rule["plugged"] = bool(policy.plugins)
        if policy.plugins:
            self._plugins.setdefault(slot, Ensemble(self.keys[slot])).configure(policy.plugins)
        else:
            self._plugins.pop(slot, None)
            series["vote"] = 0
        if series["intake"]["received"]:  # a new time zone must not shift the seasons already learned
            offset = period_at(policy, int(series["intake"]["last_time"])).offset
            series["history"]["origin"] += offset - rule["offset"]
            rule["offset"] = offset

    def attend(self, need: int, slot: int, row: np.void, result: Result) -> None:
        series = self.records[slot]
        if need == PLUGIN:
            series["vote"] = self._plugins[slot].vote(float(row["score"]), result.refits)
        elif need == NEW_STEP:
            self._adopt_step(slot)
        else:
            planned = self._plan(slot, int(row["time"]))
            result.refits.update(stl=int(planned), forest=int(self.combiner.scorers["forests"][0]))
            self.combiner.scorers["forests"] = 0

    def report(self, slot: int, change: int, row: np.void, result: Result) -> None:
        super().report(slot, change, row, result)
        if change == Change.FIRED:
            result.sightings.append(sketch_of(self.keys[slot], self.records[slot]["trace"]))

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        return explain(self.keys[slot], self.records[slot], row)

    def description(self, slot: int) -> Description:
        known = past_and_future(self.records[slot : slot + 1].copy(), self._outlook(slot))
        return replace(super().description(slot), **known)

    def migrate(self, slot: int, saved: Saved) -> None:
        series, old = self.records[slot], saved.arrays["records"].array()[0]
        time = int(series["intake"]["last_time"])
        series["finest_step"], series["new_step"] = series["intake"]["step"], False
        if saved.version == 1:
            migration.history_from_version_1(series, old)
        elif saved.version == 3:
            migration.model_from_version_3(series, old)
        series["spread"]["change"] = series["spread"]["swing"]
        series["level"]["former"] = series["level"]["offset"]
        if series["warm_points"] < WARM_UP:
            return
        if saved.version == 1:
            cyclic = old["model"]["short"]["period"] or old["model"]["long"]["period"] % DAY
            for _ in range(3 if cyclic else 1):  # a cycle is trusted once its fits agree
                series["plan"]["end"] = series["plan"]["made"] = 0
                self._plan(slot, time)
        moment = time + int(series["rule"]["offset"] - series["history"]["origin"])
        fill_windows(series, time, moment, self.combiner.scorers[0])
        if saved.version == 3:
            migration.windows_from_version_3(series, old)

    def extra(self, slot: int) -> Any:
        return self._plugins[slot].dump() if slot in self._plugins else None

    def restore(self, slot: int, extra: Any) -> None:
        if extra and slot in self._plugins:
            self._plugins[slot].load(extra)

    def _outlook(self, slot: int) -> Outlook:
        policy = self.policy(slot)
        likes = dict(window.like_day() for window in policy.calendar or () if window.like)
        return Outlook(policy.seasons if "season" in self.settings.detectors else (), likes)

    def _plan(self, slot: int, time: int) -> bool:
        """The history's bins follow the finest step of the past day, so uneven points never disturb them."""
        series = self.records[slot]
        history, local = series["history"], time + int(series["rule"]["offset"])
        width, step = int(history["means"]["width"]), int(series["finest_step"] or series["intake"]["step"])
        lay_grid(history, step, int(series["intake"]["last_time"] + series["rule"]["offset"]))
        series["finest_step"] = series["intake"]["step"]
        if history["means"]["width"] != width:
            series["plan"]["end"] = 0
        rehearsal.finish()
        return planning.make_plan(series, local - int(history["origin"]), self._outlook(slot))

    def _adopt_step(self, slot: int) -> None:
        series = self.records[slot]
        history, plan = series["history"], series["plan"]
        local = int(series["intake"]["last_time"] + series["rule"]["offset"])
        if len(first := series["first_residuals"][: series["warm_points"]]):  # the very first may be absurd
            centre = np.median(first)
            for ring in RINGS:  # so that rounding does not depend on the unit
                history[ring]["unit"] = np.median(np.abs(first - centre))
            history["anchor"], plan["level"] = history["anchor"] + centre, plan["level"] + centre
            first -= centre
        lay_grid(history, int(series["intake"]["step"]), local)
        series["new_step"], series["finest_step"] = False, series["intake"]["step"]
        plan["due"] = planning.young_due(series, local)
