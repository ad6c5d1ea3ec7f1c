"""One group."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.counters import is_counter
from monitor.core.events import Resolution, Severity
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.detectors.lof import UNKNOWN
from monitor.engine.composite.unit import HEAD, NAMED, WORDED, Delivery, Unit, shares
from monitor.engine.groups.fit import fit
from monitor.engine.groups.loop import is_fit_due, run, strongest
from monitor.engine.groups.state import BY_BREADTH, BY_RELATIONS, CHANNEL, GROUP, LEVEL, UNREST
from monitor.engine.runtime.alerts import figures
from monitor.engine.runtime.incidents import Change, close_incident
from monitor.engine.runtime.saving import Layout, Saved
from monitor.engine.runtime.single import SinglePool
from monitor.engine.runtime.table import seed_of

NOTABLE = 0.25
"""The share of the leading channel's blame that gets another one named."""
_TRACE = 1e-9
"""The blame of any channel, so that a frame in which none has moved still has contributors."""
_ARRAYS = {"heads": GROUP, "precision": Layout(float), "columns": Layout(np.int8)}


class GroupUnit(Unit):
    """`forecasts` holds the channels' own models."""

    layout, arrays = CHANNEL, _ARRAYS
    size_limit = "group_channels"
    version = 2

    def __init__(
        self, key: str, settings: Settings, census: Counter[str], forecasts: SinglePool, joint: bool
    ) -> None:
        super().__init__(key, settings, census)
        self._forecasts, self._joint = forecasts, joint
        self.precision = np.zeros((0, 0))
        self.columns = np.zeros((0, 0), np.int8)

    def end(self, clock: int, resolution: Resolution | None, result: Result) -> None:
        super().end(clock, resolution, result)
        for key in self.slot_of:
            self._forecasts.drop(f"series:{key}", None)

    def open_incidents(self) -> Iterator[str]:
        return iter(()) if self.heads["covered"][0] else super().open_incidents()

    def _run(self, delivery: Delivery, points: NDArray, position: int) -> tuple[int, int]:
        model = self.heads, self.records, self.precision, self.columns
        return run(*model, delivery.slots, points, position, delivery.clock, delivery.rows)

    def migrate(self, slot: int, saved: Saved) -> None:
        """Version 1 kept four features, of which the first was the level and the last the unrest."""
        old = saved.arrays["records"].array()
        for field in ("memory", "features"):
            self.records[field][:, [LEVEL, UNREST]] = old[field][:, [0, -1]]
        if self.heads["fitted_on"][0]:
            self._fit()

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        if slot != HEAD:
            own, ours = policy, self.policy(HEAD)
            rank = get_args(Severity).index
            as_severe = rank(own.severity or "warning") >= rank(ours.severity or "warning")
            self.records[slot]["may_cover"] = as_severe and not (
                own.ignore or own.mute or own.categories or self._joint
            )

    def _report(self, delivery: Delivery) -> None:
        head = self.heads[0]
        if head["covered"]:
            head["change"] = Change.NONE
        super()._report(delivery)
        if is_fit_due(head):
            self._fit()
            delivery.result.refits["group"] += 1

    def _fit(self) -> None:
        seed = seed_of(self.key) + int(self.heads["remembered"][0])
        self.precision, self.columns = fit(self.heads[0], self.records, seed)

    def resolve(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        if self.heads["covered"][0]:
            close_incident(self.heads[0]["incident"])
        super().resolve(slot, at, resolution, result)

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        head = self.heads[0]
        finding = strongest(head)
        blames = self.records["blame"][:, finding] + _TRACE * self.records["present"]
        ranked = np.argsort(-blames, kind="stable")
        ranked = ranked[blames[ranked] >= NOTABLE * blames.max()].tolist()
        findings = [
            f"{self._short_name(at)} {_wrong_with(self.records[at], finding)}" for at in ranked[:WORDED]
        ]
        if len(ranked) > WORDED:
            findings.append(f"and {len(ranked) - WORDED} more")
        diverged = finding == BY_RELATIONS
        opening = "Divergence" if diverged else "Unusual combination"
        seen = {"lof": row["lof"], "iforest": row["iforest"], "mahalanobis": head["mahalanobis"]}
        return {
            "summary": f"{opening} in {self.key}: {'; '.join(findings)}.",
            "shape": "divergence" if diverged else "combination",
            "detectors": {name: round(float(size), 3) for name, size in seen.items() if np.isfinite(size)},
            "contributors": shares({self.keys[place]: float(blames[place]) for place in ranked[:NAMED]}),
        }

    def _short_name(self, slot: int) -> str:
        """Without the labels that the whole group has."""
        name, labels = split_key(self.keys[slot])
        common = split_key(self.key)[1]
        return series_key(name, {label: text for label, text in labels.items() if label not in common})

    def _extra(self) -> dict[str, bytes]:
        modelled = (key for key in self.slot_of if self._forecasts.holds(key))
        return {key: self._forecasts.dump(f"series:{key}") for key in modelled}

    def _restore(self, extra: Any) -> None:
        self.heads["k_distances"] = UNKNOWN
        for key, state in dict(extra).items():
            self._forecasts.load(f"series:{key}", state)


def _wrong_with(channel: np.void, finding: int) -> str:
    unit = "/s" if is_counter(channel["intake"]) else ""
    if finding == BY_BREADTH:
        value, expected = figures(channel["value"], channel["expected"])
        return f"is {value}{unit}, expected {expected}{unit}"
    if finding == BY_RELATIONS:
        value, predicted = figures(channel["value"], channel["predicted"])
        return f"is {value}{unit}, the others suggest {predicted}{unit}"
    before, value = figures(channel["value"] - channel["move"], channel["value"])
    [usual] = figures(channel["usual_move"])
    return f"went from {before} to {value}{unit}, against a usual move of about {usual}"
