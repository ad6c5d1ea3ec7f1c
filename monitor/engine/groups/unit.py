"""One group."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from monitor.config.settings import Settings
from monitor.core.events import Resolution, Severity
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.engine.composite.tail import TAIL
from monitor.engine.composite.unit import HEAD, NAMED, WORDED, Delivery, Unit, grown, shares
from monitor.engine.groups.fit import fit
from monitor.engine.groups.loop import blame, is_fit_due, run, update_limits
from monitor.engine.groups.state import CHANNEL, GROUP, LAYOUT_VERSION, SPANS, VIEWS
from monitor.engine.runtime.alerts import figures
from monitor.engine.runtime.incidents import Change, close_incident
from monitor.engine.runtime.slots import seed_of
from monitor.engine.series.pool import SeriesPool

NOTABLE = 0.25
"""The share of the leading channel's blame that gets another one named."""


class GroupUnit(Unit):
    """`forecasts` holds the channels' own models, which take their seasons out."""

    version, head_record, member_record = LAYOUT_VERSION, GROUP, CHANNEL
    arrays = (*Unit.arrays, "precisions", "tails", "columns")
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
        model = self.heads, self.members, self.precisions, self.tails, self.columns
        return run(*model, delivery.slots, points, position, delivery.clock, delivery.rows)

    def _grow(self, extra: int) -> None:
        super()._grow(extra)
        self.tails = grown(self.tails.ravel(), extra * VIEWS * SPANS).reshape(-1, VIEWS, SPANS)

    def _apply_policy(self, slot: int) -> None:
        super()._apply_policy(slot)
        if slot != HEAD:
            own, ours = self._policy(slot), self._policy(HEAD)
            rank = get_args(Severity).index
            as_severe = rank(own.severity or "warning") >= rank(ours.severity or "warning")
            self.members[slot]["may_cover"] = as_severe and not (own.ignore or own.categories or self._joint)

    def _report(self, delivery: Delivery) -> None:
        head = self.heads[0]
        if head["covered"]:
            head["change"] = Change.NONE
        super()._report(delivery)
        if is_fit_due(head):
            seed = seed_of(self.key) + int(head["remembered"])
            self.precisions, self.columns = fit(head, self.members, seed)
            update_limits(self.tails.ravel(), int(head["frame"]["time"]))
            delivery.result.refits["group"] += 1

    def _resolve(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        if self.heads["covered"][0]:
            close_incident(self.heads[0]["incident"])
        super()._resolve(slot, at, resolution, result)

    def _explain(self, slot: int, row: np.void) -> dict[str, Any]:
        head = self.heads[0]
        blames = np.array([blame(head, channel) for channel in self.members])
        ranked = np.argsort(-blames, kind="stable")
        ranked = ranked[blames[ranked] >= NOTABLE * blames.max()].tolist()
        diverged = head["by_relations"] >= head["by_neighbours"]
        source = "the others suggest" if diverged else "expected"
        findings = []
        for place in ranked[:WORDED]:
            channel = self.members[place]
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
        modelled = (key for key in self.slot_of if self._forecasts.holds(key))
        return {key: self._forecasts.dump(f"series:{key}") for key in modelled}

    def _restore(self, extra: Any) -> None:
        for key, state in dict(extra).items():
            self._forecasts.load(f"series:{key}", state)
