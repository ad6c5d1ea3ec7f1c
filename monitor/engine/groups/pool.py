"""All groups."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.rules import Policy, Rule, Selection
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.counters import is_counter
from monitor.core.events import graver
from monitor.core.jit import kernel
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.core.text import figures
from monitor.engine.composite.members import Feed
from monitor.engine.composite.pool import CompositePool, Router
from monitor.engine.composite.unit import NAMED, WORDED, Delivery, Unit, shares
from monitor.engine.groups.loop import is_fit_due, run
from monitor.engine.groups.relations import fit
from monitor.engine.groups.signals import CHANNEL, GROUP, MOST_FRAMES
from monitor.engine.runtime.dormant import DormantPool
from monitor.engine.runtime.intake import UNKNOWN
from monitor.engine.runtime.saving import Saved
from monitor.engine.scoring.combiner import Combiner, trained
from monitor.engine.scoring.neighbours import NEAREST
from monitor.engine.scoring.window import GRID
from monitor.engine.series.pool import SeriesPool

NOTABLE = 0.25
"""The share of the leading channel's blame that gets another one named."""
USUAL_MOVE, USUAL_PEAKS = 0.25, (300, 4, 3, 2.5, 2.5, 5, 3, 14, 2, 1.3, 2, 2)
"""Those of normal noise: a channel's move in half bands, and the signals' peaks. Old groups start there."""
_TRACE = 1e-9
"""The blame of any channel, so that a frame in which none has moved still has contributors."""
_FORECAST_ALL = Rule(ignore=False, mute=False, categories=(), plugins=())


class GroupUnit(Unit):
    layout, arrays, size_limit = CHANNEL, ("precision",), "group_channels"
    pool: "GroupPool"

    def __init__(self, pool: "GroupPool", place: int) -> None:
        super().__init__(pool, place)
        self.precision, self.forecasts = np.zeros((0, 0)), pool.forecasts[split_key(self.key)[0]]

    def run(self, heads: NDArray, feed: Feed, position: int) -> tuple[int, int]:
        return run(heads, self.records, self.precision, tuple(self.pool.combiner), feed, position)

    def adopt_policy(self, slot: int, policy: Policy) -> None:
        super().adopt_policy(slot, policy)
        own, ours = policy.severity or "warning", self.pool.policy(self.place).severity or "warning"
        alone = self.pool.joint is None and not (policy.ignore or policy.mute or policy.categories)
        self.records[slot]["may_cover"] = alone and graver(own, ours) == own

    def report_changes(self, delivery: Delivery) -> None:
        super().report_changes(delivery)
        if is_fit_due(head := self.heads[0]):
            self.precision = fit(head, self.records)
            delivery.result.refits["group"] += 1

    def turn_away(self, key: str) -> None:
        self.forecasts.drop(key, None)

    def wrong_with(self, slot: int, diverged: bool) -> str:
        """A channel is named without the labels that the whole group has."""
        (name, labels), common = split_key(self.keys[slot]), split_key(self.key)[1]
        name = series_key(name, {label: text for label, text in labels.items() if label not in common})
        channel = self.records[slot]
        unit = "/s" if is_counter(channel["intake"]) else ""
        value, wanted = figures(channel["value"], channel["predicted" if diverged else "expected"])
        return f"{name} is {value}{unit}, {'the others suggest' if diverged else 'expected'} {wanted}{unit}"


class GroupPool(CompositePool[GroupUnit]):
    """With `joint`, all series that no rule ignores make one group of that name, and there is no other.

    Each configured group has single-series models of its own for its channels, so that it depends on no
    other unit and can move between replicas whole.
    """

    kind, layout, unit_class, version = "group", GROUP, GroupUnit, 3

    def __init__(self, settings: Settings, owns: Callable[[str], bool], joint: str | None = None) -> None:
        self.joint, self.combiner = joint, Combiner.of(trained("groups"), settings.detectors)
        super().__init__(settings, owns)
        self.forecasts = defaultdict[str, DormantPool](
            lambda: DormantPool(SeriesPool(_private(self.settings)))
        )

    def selections(self, settings: Settings) -> list[Router]:
        self._groups = settings.groups if self.joint is None else (Selection(name=self.joint),)
        return [partial(self._key_in, group) for group in self._groups]

    def process(self, batch: Batch) -> Result:
        result = super().process(batch)
        for group in self._groups:
            result.failed += self.forecasts[group.name].process(Batch.tick(batch.clock)).failed
        return result

    def reconfigure(self, settings: Settings) -> Result:
        self.combiner = Combiner.of(trained("groups"), settings.detectors)
        result = super().reconfigure(settings)
        for name in self.forecasts.keys() - {group.name for group in self._groups}:
            del self.forecasts[name]
        for forecasts in self.forecasts.values():
            forecasts.reconfigure(_private(settings))
        return result

    def clear(self, slot: int) -> None:
        for key in self.members[slot].slot_of:
            self.members[slot].turn_away(key)
        super().clear(slot)

    def is_told(self, slot: int) -> bool:
        return not self.records[slot]["covered"]

    def is_judged_alone(self, key: str) -> bool:
        return self.joint is None and super().is_judged_alone(key)

    def extra(self, slot: int) -> dict[str, bytes]:
        forecasts, keys = self.members[slot].forecasts, self.members[slot].slot_of
        return {key: forecasts.dump(key) for key in keys if forecasts.holders(key)}

    def restore(self, slot: int, extra: Any) -> None:
        for key, state in dict(extra).items():
            self.members[slot].forecasts.load(key, state)

    def migrate(self, slot: int, saved: Saved) -> None:
        """Earlier versions had no window, and kept several features, of which the first was the level."""
        head, unit = self.records[slot], self.members[slot]
        unit.records["levels"] = saved.arrays["records"].array()["memory"][:, 0]
        unit.records["usual_move"], window = USUAL_MOVE, head["window"]
        window["peaks"], window["blocks"] = (GRID * np.log2(USUAL_PEAKS))[:, None], NEAREST + 1
        window["points"] = min(head["learned"], MOST_FRAMES)
        if head["fitted_on"]:
            unit.precision = fit(head, unit.records)

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        head, unit = self.records[slot], self.members[slot]
        diverged = bool(head["diverged"])
        weights = unit.records["blame"] + _TRACE * unit.records["present"]
        ranked = np.argsort(-weights, kind="stable")
        ranked = ranked[weights[ranked] >= NOTABLE * weights.max()].tolist()
        findings = [unit.wrong_with(at, diverged) for at in ranked[:WORDED]]
        if len(ranked) > WORDED:
            findings.append(f"and {len(ranked) - WORDED} more")
        opening = "Divergence" if diverged else "Unusual combination"
        seen = {"lof": row["lof"], "iforest": row["iforest"], "mahalanobis": head["mahalanobis"]}
        return {
            "summary": f"{opening} in {unit.key}: {'; '.join(findings)}.",
            "shape": "divergence" if diverged else "combination",
            "detectors": {name: round(float(size), 3) for name, size in seen.items() if np.isfinite(size)},
            "contributors": shares({unit.keys[place]: float(weights[place]) for place in ranked[:NAMED]}),
        }

    def prepare(self, lane: int, delivery: Delivery, points: NDArray) -> None:
        modelled = points[self._have_room(lane, delivery, points["series"])]
        index, time, value = (np.ascontiguousarray(modelled[field]) for field in ("series", "time", "value"))
        batch = Batch(delivery.batch.keys, index, time, value, counters=delivery.batch.counters)
        self.forecasts[self._groups[lane].name].score(batch, forecast := Result())
        _attach(points, forecast.rows)
        delivery.result.extend(Result(refits=forecast.refits, failed=forecast.failed))

    def _have_room(self, lane: int, delivery: Delivery, series: NDArray) -> NDArray | slice:
        """The points of the channels that are members, or that their group can still take in."""
        unknown = series[delivery.slots[series] == UNKNOWN]
        if not len(unknown):
            return slice(None)
        room: dict[str, int] = {}
        fits = delivery.slots != UNKNOWN
        for newcomer in dict.fromkeys(unknown.tolist()):
            key = self._routes[delivery.batch.keys[newcomer]][lane]
            if key not in room:
                unit = self.members.get(self.slot_of.get(key, UNKNOWN))
                taken = len(unit.slot_of) - len(unit.evictable()) if unit else 0
                room[key] = self.settings.limits.group_channels - taken
            fits[newcomer], room[key] = room[key] > 0, room[key] - 1
        return fits[series]

    def _key_in(self, group: Selection, name: str, labels: dict[str, str]) -> str | None:
        ignored = self.joint is not None and self.settings.policies.of(name, labels).ignore
        shared = None if ignored else group.labels_of(name, labels)
        return None if shared is None else series_key(group.name, shared)


def _private(settings: Settings) -> Settings:
    return replace(settings, rules=(*settings.rules, _FORECAST_ALL))


@kernel
def _attach(points: NDArray, rows: NDArray) -> None:
    """The rows are in the points' order, but a point that was refused has none."""
    taken = 0
    for point in points:
        point.expected = point.value
        if taken < len(rows) and rows[taken].series == point.series and rows[taken].time == point.time:
            row, taken = rows[taken], taken + 1
            point.expected, point.firing, point.score = row.expected, row.firing, row.score
            room = max(row.upper - row.expected, row.expected - row.lower)
            point.stray = (row.value - row.expected) / room if room > 0 else 0.0
