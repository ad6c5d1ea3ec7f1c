"""One group."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.events import Resolution, Severity
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.detectors.lof import UNKNOWN
from monitor.engine.composite.unit import HEAD, NAMED, WORDED, Delivery, Unit, grown, shares
from monitor.engine.groups.fit import fit
from monitor.engine.groups.loop import blame, is_fit_due, run, update_limits
from monitor.engine.groups.state import CHANNEL, GROUP, SPANS, VIEWS
from monitor.engine.runtime.alerts import figures
from monitor.engine.runtime.incidents import Change, close_incident
from monitor.engine.runtime.saving import Layout
from monitor.engine.runtime.table import seed_of
from monitor.engine.runtime.tail import TAIL
from monitor.engine.series.pool import SeriesPool

NOTABLE = 0.25
"""The share of the leading channel's blame that gets another one named."""
_ARRAYS = {"heads": GROUP, "precisions": Layout(float), "tails": Layout(TAIL), "columns": Layout(np.int8)}


class GroupUnit(Unit):
    """`forecasts` holds the channels' own models, which take their seasons out."""

    layout, arrays = CHANNEL, _ARRAYS
    size_limit = "group_channels"

    def __init__(
        self, key: str, settings: Settings, census: Counter[str], forecasts: SeriesPool, joint: bool
    ) -> None:
        super().__init__(key, settings, census)
        self._forecasts, self._joint = forecasts, joint
        self.precisions = np.zeros((VIEWS, 0, 0))
        self.tails = np.zeros((0, VIEWS, SPANS), TAIL)
        self.columns = np.zeros((0, 0), np.int8)

    def end(self, clock: int, resolution: Resolution | None, result: Result) -> None:
        super().end(clock, resolution, result)
        for key in self.slot_of:
            self._forecasts.drop(f"series:{key}", None)

    def open_incidents(self) -> Iterator[str]:
        return iter(()) if self.heads["covered"][0] else super().open_incidents()

    def _run(self, delivery: Delivery, points: NDArray, position: int) -> tuple[int, int]:
        model = self.heads, self.records, self.precisions, self.tails, self.columns
        return run(*model, delivery.slots, points, position, delivery.clock, delivery.rows)

    def grow(self, extra: int) -> None:
        super().grow(extra)
        self.tails = grown(self.tails.ravel(), extra * VIEWS * SPANS).reshape(-1, VIEWS, SPANS)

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
            seed = seed_of(self.key) + int(head["remembered"])
            self.precisions, self.columns = fit(head, self.records, seed)
            update_limits(self.tails.ravel(), int(head["frame"]["time"]))
            delivery.result.refits["group"] += 1

    def resolve(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        if self.heads["covered"][0]:
            close_incident(self.heads[0]["incident"])
        super().resolve(slot, at, resolution, result)

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        head = self.heads[0]
        blames = np.array([blame(head, channel) for channel in self.records])
        ranked = np.argsort(-blames, kind="stable")
        ranked = ranked[blames[ranked] >= NOTABLE * blames.max()].tolist()
        diverged = head["by_relations"] >= head["by_neighbours"]
        source = "the others suggest" if diverged else "expected"
        findings = []
        for place in ranked[:WORDED]:
            channel = self.records[place]
            value, expected = figures(channel["value"], channel["predicted" if diverged else "expected"])
            findings.append(f"{self._short_name(place)} is {value}, {source} {expected}")
        if len(ranked) > WORDED:
            findings.append(f"and {len(ranked) - WORDED} more")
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
        modelled = (key for key in self.slot_of if key in self._forecasts.slot_of)
        return {key: self._forecasts.dump(f"series:{key}") for key in modelled}

    def _restore(self, extra: Any) -> None:
        self.heads["k_distances"] = UNKNOWN
        for key, state in dict(extra).items():
            self._forecasts.load(f"series:{key}", state)
