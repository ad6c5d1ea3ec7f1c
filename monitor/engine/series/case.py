"""The rare things that happen to one series, which need its key, its policy or plain Python."""

from typing import Any

import numpy as np

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.clock import format_duration
from monitor.core.counters import Kind, is_counter
from monitor.core.events import Kind as EventKind
from monitor.core.events import Resolution
from monitor.core.scores import Result
from monitor.engine.runtime import alerts
from monitor.engine.runtime.incidents import close_incident
from monitor.engine.runtime.policy import write_rule
from monitor.engine.runtime.schedule import period_at
from monitor.engine.series import refit
from monitor.engine.series.explain import explain
from monitor.engine.series.history import lay_grid
from monitor.engine.series.tails import clear_tails

INCIDENTS: dict[EventKind, str] = {"anomaly": "incident", "no_data": "silence"}
"""The field of the record that holds each kind of incident."""
_DECLARED = {"counter": Kind.COUNTER, "gauge": Kind.GAUGE}


class Case:
    """A short-lived handle on a series' record. Events and counts go to `result`."""

    def __init__(self, key: str, series: np.void, policy: Policy, result: Result) -> None:
        self.key, self.series, self.policy, self.result = key, series, policy, result

    def adopt_policy(self, settings: Settings) -> None:
        """Write the policy into the record, for compiled code to read."""
        series, policy, rule = self.series, self.policy, self.series["rule"]
        write_rule(rule, policy, settings.sensitivity)
        rule["use_lof"], rule["use_forest"] = "lof" in settings.detectors, "iforest" in settings.detectors
        rule["use_features"] = "features" in settings.detectors
        if series["intake"]["received"]:  # a new time zone must not shift the seasons already learned
            offset = period_at(policy, int(series["intake"]["last_time"])).offset
            series["history"]["origin"] += offset - rule["offset"]
            rule["offset"] = offset
        elif policy.type:
            series["intake"]["kind"] = _DECLARED[policy.type]

    def contradicts_policy(self) -> bool:
        """Whether it is judged as a counter but declared a gauge, or the reverse."""
        if not self.policy.type:
            return False
        intake = self.series["intake"]
        was_counter, intake["kind"] = is_counter(intake), _DECLARED[self.policy.type]
        return was_counter != is_counter(intake)

    def follow_schedule(self, time: int) -> None:
        rule = self.series["rule"]
        rule["offset"], rule["muted"], rule["until"] = period_at(self.policy, time)

    def adopt_step(self) -> None:
        """The step has been found, or has changed. What was learned of the noise holds for one step only."""
        series, intake = self.series, self.series["intake"]
        time, changed = int(intake["last_time"]), bool(series["history"]["coarse"]["width"])
        local = time + int(series["rule"]["offset"])
        lay_grid(series["history"], int(intake["step"]), local, float(series["trackers"]["last_value"]))
        series["new_step"] = False
        if changed:
            clear_tails(series["tails"])
            refit.start_over(series)
        else:
            refit.plan(series, time)

    def consider_refit(self, time: int, settings: Settings) -> None:
        seasons = self.policy.seasons if "season" in settings.detectors else ()
        if cause := refit.check(self.series, time, seasons):
            self.result.refits[f"stl_{cause}"] += 1

    def fire(self, row: np.void) -> None:
        evidence = alerts.readings(row) | explain(self.key, self.series, row)
        self._fire("anomaly", int(row["time"]), **evidence)

    def resolve(self, row: np.void, resolution: Resolution) -> None:
        self._resolve("anomaly", int(row["time"]), resolution, **alerts.readings(row))

    def resolve_all(self, at: int, resolution: Resolution) -> None:
        for kind, field in INCIDENTS.items():
            if self.series[field]["firing"]:
                self._resolve(kind, at, resolution)
            close_incident(self.series[field])

    def fall_silent(self, at: int) -> None:
        """Retire the series, with an alert if a rule asks for one or an incident is open."""
        series = self.series
        period = period_at(self.policy, at)
        if period.muted:  # the wait begins again when the window ends
            series["heard"] = period.until
            return
        wanted = series["incident"]["firing"] if self.policy.no_data is None else self.policy.no_data
        self.resolve_all(at, "data_stopped")
        if wanted:
            last = int(series["intake"]["last_time"])
            series["silence"]["starts_at"], series["silence"]["firing"] = last, True
            waited = format_duration(round(at - last, -3))
            self._fire("no_data", at, summary=f"No data: {self.key} has sent nothing for {waited}.")
        series["retired"] = True
        self.result.retired.append(self.key)

    def wake(self, time: int) -> None:
        self.series["silence"]["calm_since"], self.series["retired"] = time, False
        self.resolve_all(time, "recovered")

    def _fire(self, kind: EventKind, at: int, **evidence: Any) -> None:
        incident = self.series[INCIDENTS[kind]]
        self.result.events.append(alerts.firing(kind, self.key, self.policy, incident, at, **evidence))

    def _resolve(self, kind: EventKind, at: int, resolution: Resolution, **evidence: Any) -> None:
        incident = self.series[INCIDENTS[kind]]
        event = alerts.resolved(kind, self.key, self.policy, incident, at, resolution, **evidence)
        self.result.events.append(event)
