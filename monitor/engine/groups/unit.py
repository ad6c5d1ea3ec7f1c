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
from monitor.engine.composite.unit import HEAD, NAMED, WORDED, Delivery, Unit, shares
from monitor.engine.groups.fit import fit
from monitor.engine.groups.loop import blames, is_fit_due, run
from monitor.engine.groups.signals import MOST_FRAMES
from monitor.engine.groups.state import CHANNEL, GROUP
from monitor.engine.runtime.alerts import figures
from monitor.engine.runtime.incidents import Change, close_incident
from monitor.engine.runtime.saving import Layout, Saved
from monitor.engine.runtime.single import SinglePool
from monitor.engine.scoring.combiner import Combiner
from monitor.engine.scoring.neighbours import NEAREST
from monitor.engine.scoring.window import GRID

NOTABLE = 0.25
"""The share of the leading channel's blame that gets another one named."""
USUAL_MOVE, USUAL_PEAKS = 0.25, (300, 4, 3, 2.5, 2.5, 5, 3, 14, 2, 1.3, 2, 2)
"""Those of normal noise: a channel's move in half bands, and the signals' peaks. Old groups start there."""
_TRACE = 1e-9
"""The blame of any channel, so that a frame in which none has moved still has contributors."""
_ARRAYS = {"heads": GROUP, "precision": Layout(float)}


class GroupUnit(Unit):
    """`forecasts` holds the channels' own models."""

    layout, arrays = CHANNEL, _ARRAYS
    size_limit = "group_channels"
    version = 3

    def __init__(
        self,
        key: str,
        settings: Settings,
        census: Counter[str],
        forecasts: SinglePool,
        combiner: Combiner,
        joint: bool,
    ) -> None:
        super().__init__(key, settings, census)
        self._forecasts, self._combiner, self._joint = forecasts, combiner, joint
        self.precision = np.zeros((0, 0))

    def end(self, clock: int, resolution: Resolution | None, result: Result) -> None:
        super().end(clock, resolution, result)
        for key in self.slot_of:
            self._forecasts.drop(f"series:{key}", None)

    def open_incidents(self) -> Iterator[str]:
        return iter(()) if self.heads["covered"][0] else super().open_incidents()

    def _run(self, delivery: Delivery, points: NDArray, position: int) -> tuple[int, int]:
        model = self.heads, self.records, self.precision, *self._combiner
        return run(*model, delivery.slots, points, position, delivery.clock, delivery.rows)

    def migrate(self, slot: int, saved: Saved) -> None:
        """Earlier versions had no window, and kept several features, of which the first was the level."""
        self.records["levels"] = saved.arrays["records"].array()["memory"][:, 0]
        self.records["usual_move"], window = USUAL_MOVE, self.heads["window"]
        window["peaks"], window["blocks"] = (GRID * np.log2(USUAL_PEAKS))[:, None], NEAREST + 1
        window["points"] = np.minimum(self.heads["learned"], MOST_FRAMES)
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
        self.precision = fit(self.heads[0], self.records)

    def resolve(self, slot: int, at: int, resolution: Resolution, result: Result) -> None:
        if self.heads["covered"][0]:
            close_incident(self.heads[0]["incident"])
        super().resolve(slot, at, resolution, result)

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        head = self.heads[0]
        diverged = bool(head["diverged"])
        weights = blames(self.heads, self.records) + _TRACE * self.records["present"]
        ranked = np.argsort(-weights, kind="stable")
        ranked = ranked[weights[ranked] >= NOTABLE * weights.max()].tolist()
        findings = [
            f"{self._short_name(at)} {_wrong_with(self.records[at], diverged)}" for at in ranked[:WORDED]
        ]
        if len(ranked) > WORDED:
            findings.append(f"and {len(ranked) - WORDED} more")
        opening = "Divergence" if diverged else "Unusual combination"
        seen = {"lof": row["lof"], "iforest": row["iforest"], "mahalanobis": head["mahalanobis"]}
        return {
            "summary": f"{opening} in {self.key}: {'; '.join(findings)}.",
            "shape": "divergence" if diverged else "combination",
            "detectors": {name: round(float(size), 3) for name, size in seen.items() if np.isfinite(size)},
            "contributors": shares({self.keys[place]: float(weights[place]) for place in ranked[:NAMED]}),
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


def _wrong_with(channel: np.void, diverged: bool) -> str:
    unit = "/s" if is_counter(channel["intake"]) else ""
    value, wanted = figures(channel["value"], channel["predicted" if diverged else "expected"])
    return f"is {value}{unit}, {'the others suggest' if diverged else 'expected'} {wanted}{unit}"
