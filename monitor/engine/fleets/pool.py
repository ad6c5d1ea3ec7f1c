"""Fleets as units. Each peer has rows and incidents of its own, under the name `metric:fleet`."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.rules import Policy
from monitor.config.settings import Settings
from monitor.core.counters import is_counter
from monitor.core.series import series_key, split_key
from monitor.engine.composite.pool import CompositePool
from monitor.engine.composite.unit import HEAD, Delivery, Unit
from monitor.engine.fleets.loop import FLEET, PEER, run
from monitor.engine.runtime.alerts import figures


class FleetUnit(Unit):
    layout, arrays = PEER, {"heads": FLEET}
    size_limit = "series"

    def __init__(self, key: str, settings: Settings, census: Counter[str]) -> None:
        super().__init__(key, settings, census)
        self._shown: dict[int, str] = {}

    def subjects(self) -> list[int]:
        return list(self.slot_of.values())

    def awake_keys(self) -> list[str]:
        return [self.shown_key(slot) for slot in np.flatnonzero(self.records["live"]).tolist()]

    def shown_key(self, slot: int) -> str:
        if slot not in self._shown:
            self._shown[slot] = series_key(split_key(self.key)[0], split_key(self.keys[slot])[1])
        return self._shown[slot]

    def _joined(self, slot: int) -> None:
        self._shown.pop(slot, None)

    def _silenced_with(self, slot: int) -> list[int]:
        return [slot]

    def policy(self, slot: int) -> Policy:
        """A peer follows its own series' rules, and those that match its name in the fleet."""
        if slot == HEAD or not self.settings.rules:
            return Policy()
        names = self.keys[slot], self.shown_key(slot)
        return self._policy_where(lambda rule: any(map(rule.match.matches_key, names)))

    def _run(self, delivery: Delivery, points: NDArray, position: int) -> tuple[int, int]:
        return run(self.heads, self.records, delivery.slots, points, position, delivery.clock, delivery.rows)

    def _name_rows(self, delivery: Delivery, series: NDArray[np.int32]) -> None:
        used, shown = np.flatnonzero(np.bincount(series)), delivery.shown
        places = np.zeros(len(self.keys), np.int32)
        places[used] = [shown.setdefault(self.shown_key(slot), len(shown)) for slot in used.tolist()]
        series[:] = places[series]

    def explain(self, slot: int, row: np.void) -> dict[str, Any]:
        peer, others = self.records[slot], int(self.heads["compared"][0]) - 1
        departure = float(np.median(peer["departures"]))
        value, lower, upper = figures(float(row["value"]), float(row["lower"]), float(row["upper"]))
        unit, side = "/s" if is_counter(peer["intake"]) else "", "above" if departure > 0 else "below"
        return {
            "summary": f"Outlier: {self.shown_key(slot)} has stayed {side} its {others} peers. "
            f"It is {value}{unit}; going by them, expected {lower} to {upper}{unit}.",
            "shape": "outlier",
            "detectors": {"sequential": round(abs(departure), 3)},
        }


class FleetPool(CompositePool[FleetUnit]):
    """Only series of one metric are peers, so a fleet that selects several metrics is several units."""

    kind = "fleet"

    def _selections(self) -> int:
        return len(self._settings.fleets)

    def _keys_fed_by(self, name: str, labels: dict[str, str]) -> list[str | None]:
        found = ((f"{name}:{fleet.name}", fleet.labels_of(name, labels)) for fleet in self._settings.fleets)
        return [None if shared is None else series_key(fleet, shared) for fleet, shared in found]

    def _new_unit(self, key: str) -> FleetUnit:
        return FleetUnit(key, self._settings, self._census)
