"""All groups."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.groups import Selection
from monitor.config.rules import Rule
from monitor.config.settings import Settings
from monitor.core.batch import Batch
from monitor.core.jit import kernel
from monitor.core.scores import Result
from monitor.core.series import series_key, split_key
from monitor.engine.composite.members import UNKNOWN
from monitor.engine.composite.pool import CompositePool
from monitor.engine.composite.unit import Delivery
from monitor.engine.groups.unit import GroupUnit
from monitor.engine.runtime.dormant import DormantPool
from monitor.engine.scoring.combiner import Combiner, trained
from monitor.engine.series.pool import SeriesPool

_FORECAST_ALL = Rule(ignore=False, mute=False, categories=(), plugins=())


class GroupPool(CompositePool[GroupUnit]):
    """With `joint`, all series that no rule ignores make one group of that name, and there is no other.

    Each configured group has single-series models of its own for its channels, so that it depends on no
    other unit and can move between replicas whole.
    """

    kind = "group"

    def __init__(self, settings: Settings, owns: Callable[[str], bool], joint: str | None = None) -> None:
        self._joint, self.combiner = joint, Combiner.of(trained("groups"), settings.detectors)
        self._forecasts: dict[str, DormantPool] = {}
        super().__init__(settings, owns)

    def process(self, batch: Batch) -> Result:
        result = super().process(batch)
        for forecasts in self._forecasts.values():
            forecasts.process(Batch.tick(batch.clock))
        return result

    def _adopt(self, settings: Settings) -> None:
        self._groups = settings.groups if self._joint is None else (Selection(name=self._joint),)
        super()._adopt(settings)
        private, old = replace(settings, rules=(*settings.rules, _FORECAST_ALL)), self._forecasts
        self._forecasts = {
            group.name: old.get(group.name) or DormantPool(SeriesPool(private), lambda unit: True)
            for group in self._groups
        }
        for forecasts in self._forecasts.values():
            forecasts.reconfigure(private)

    def _selections(self) -> int:
        return len(self._groups)

    def _keys_fed_by(self, name: str, labels: dict[str, str]) -> list[str | None]:
        if self._joint is not None and self._settings.policies.of(name, labels).ignore:
            return [None]
        found = ((group.name, group.labels_of(name, labels)) for group in self._groups)
        return [None if shared is None else series_key(group, shared) for group, shared in found]

    def _is_judged_alone(self, name: str, labels: dict[str, str]) -> bool:
        return self._joint is None and super()._is_judged_alone(name, labels)

    def _new_unit(self, key: str) -> GroupUnit:
        forecasts = self._forecasts.get(split_key(key)[0])
        if forecasts is None:
            raise ValueError("the configuration no longer has this group")
        return GroupUnit(key, self._settings, self._census, forecasts, self.combiner, self._joint is not None)

    def _prepare(self, lane: int, delivery: Delivery, points: NDArray) -> None:
        modelled = points[self._have_room(lane, delivery, points["series"])]
        index, time, value = (np.ascontiguousarray(modelled[field]) for field in ("series", "time", "value"))
        batch = Batch(delivery.batch.keys, index, time, value, counters=delivery.batch.counters)
        forecast = self._forecasts[self._groups[lane].name].process(batch)
        _attach(points, forecast.rows)
        delivery.result.refits += forecast.refits

    def _have_room(self, lane: int, delivery: Delivery, series: NDArray) -> NDArray | slice:
        """The points of the channels that are members, or that their group can still take in."""
        unknown = series[delivery.slots[series] == UNKNOWN]
        if not len(unknown):
            return slice(None)
        room: dict[str | None, int] = {}
        fits = delivery.slots != UNKNOWN
        for newcomer in dict.fromkeys(unknown.tolist()):
            key = self._route(delivery.batch.keys[newcomer]).units[lane]
            if key not in room:
                unit = self._units.get(key or "")
                taken = len(unit.slot_of) - len(unit.evictable()) if unit else 0
                room[key] = self._settings.limits.group_channels - taken
            fits[newcomer], room[key] = room[key] > 0, room[key] - 1
        return fits[series]

    def _finish(self, lane: int, delivery: Delivery) -> None:
        for key in (*delivery.evicted, *map(delivery.batch.keys.__getitem__, delivery.refusals)):
            self._forecasts[self._groups[lane].name].drop(f"series:{key}", None)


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
